# The job has no provider key, database password or signing secret: only a token
# that allows ForgetOldFigures.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: stipend-retention
spec:
  schedule: "17 0 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 4
      activeDeadlineSeconds: 21600
      template:
        metadata:
          labels: {app.kubernetes.io/name: stipend-retention}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          containers:
            - name: forget
              image: stipend
              args: [forget]
              env:
                - {name: STIPEND_ADDR, value: "http://stipend:50051"}
                - name: STIPEND_TOKEN
                  valueFrom:
                    secretKeyRef: {name: stipend-retention, key: token}
              resources:
                requests: {cpu: 10m, memory: 32Mi}
                limits: {memory: 128Mi}
              securityContext:
                runAsNonRoot: true
                readOnlyRootFilesystem: true
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
