apiVersion: apps/v1
kind: Deployment
metadata:
  name: stipend
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: stipend}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stipend}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      automountServiceAccountToken: false
      # Otherwise a Service named stipend would set STIPEND_PORT and more, which look like settings.
      enableServiceLinks: false
      # The pause (5 s), STIPEND_SHUTDOWN_GRACE, 12 s to store the last counts, and a margin.
      terminationGracePeriodSeconds: 85
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: stipend}
      containers:
        - name: stipend
          image: stipend
          envFrom:
            - secretRef: {name: stipend}
          env:
            - {name: STIPEND_GRPC_ADDR, value: ":50051"}
            - {name: STIPEND_HTTP_ADDR, value: ":8080"}
            - {name: STIPEND_METRICS_ADDR, value: ":9090"}
            - {name: STIPEND_SHUTDOWN_GRACE, value: 60s}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          # A replica answers once it has migrated the database.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 2
            failureThreshold: 2
          lifecycle:
            # Proxies learn that the pod is terminating before it refuses questions.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            # Allows for STIPEND_MAX_BUFFERED_MIB (512) and the copies made of it.
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
