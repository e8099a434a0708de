# Alert rules for Stipend. List this file under rule_files, and scrape each
# replica in a job named "stipend". After a change: promtool test rules alerts_test.yaml
groups:
  - name: stipend
    rules:
      # An outcome's series first appears at 1 or more, which increase() takes for no change.
      # So a new series counts in full, if its replica is new or was scraped without it.
      # After a gap in scraping it is neither, and its old count raises nothing.
      - record: stipend:calls:increase10m
        expr: |
          (stipend_calls_total unless stipend_calls_total offset 10m)
            and on (job, instance) (stipend_ready offset 10m or time() - process_start_time_seconds < 900)
          or increase(stipend_calls_total[10m])
      - record: stipend:questions:increase10m
        expr: |
          (stipend_questions_total unless stipend_questions_total offset 10m)
            and on (job, instance) (stipend_ready offset 10m or time() - process_start_time_seconds < 900)
          or increase(stipend_questions_total[10m])

      # Replicas

      - alert: StipendNotScraped
        expr: absent(up{job="stipend"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus knows no replica. Check that one runs, and that its scrape job is named "stipend".
      - alert: StipendReplicaDown
        expr: up{job="stipend"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read the end of its log, and start it again."
      - alert: StipendDatabaseAway
        expr: stipend_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready, and refuses questions. Check PostgreSQL and the network to it."
      - alert: StipendDatabaseFailingCalls
        expr: sum by (job, instance) (stipend:calls:increase10m{outcome="STORE_UNAVAILABLE"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "The database failed calls on {{ $labels.instance }}. Check for a failover, long locks or too few connections."
      - alert: StipendIssuerUnavailable
        expr: sum by (job, instance) (stipend:calls:increase10m{outcome="ISSUER_UNAVAILABLE"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused tokens since it could not fetch the issuer's keys. Run `stipend check` there."
      - alert: StipendInternalErrors
        expr: sum by (job, instance) (stipend:calls:increase10m{outcome="INTERNAL"}) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Calls ended in an internal error on {{ $labels.instance }}. Search its log for "a call failed".'
      - alert: StipendReplicaBusy
        expr: sum by (job, instance) (stipend:calls:increase10m{outcome="REPLICA_BUSY"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} was too full for some calls. Add a replica, or raise STIPEND_MAX_OPEN or STIPEND_MAX_BUFFERED_MIB."
      - alert: StipendReloadRefused
        expr: increase(stipend_reloads_total{outcome="refused"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused new settings within the hour. Fix what its log names before it next restarts."

      # Providers

      - alert: StipendAssistantFailing
        expr: max by (job, assistant) (stipend_assistant_failing) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.assistant }} gets no answers from its provider. `stipend setup` says why; give it a fallback if that will last."
      - alert: StipendKeysFailing
        expr: max by (job, assistant) (stipend_assistant_failing_keys unless stipend_assistant_failing == 1) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Some keys of {{ $labels.assistant }} keep failing. Find them with `stipend check`, and replace them."
      - alert: StipendProviderKeyRefused
        expr: sum by (job, assistant) (stipend:questions:increase10m{outcome="PROVIDER_KEY"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "The provider of {{ $labels.assistant }} refused its key. Check the key and the account's credit with `stipend check`."
      - alert: StipendProviderErrors
        expr: |
          (sum by (job, assistant) (stipend:questions:increase10m{outcome=~"PROVIDER_FAILED|PROVIDER_BUSY"}) >= 5)
            / sum by (job, assistant) (stipend:questions:increase10m{outcome=~"OK|PROVIDER_FAILED|PROVIDER_BUSY"}) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The provider fails {{ $value | humanizePercentage }} of the questions for {{ $labels.assistant }}. Search the log for "a provider failed", and check your rate limits.'

      # Budgets

      # No label says whose limit refused. The webhook's limit.reached does.
      - alert: StipendLimitsRefuseMostQuestions
        expr: |
          (sum by (job) (stipend:questions:increase10m{outcome="LIMIT_REACHED"}) >= 20)
            / sum by (job) (stipend:questions:increase10m) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Limits refuse {{ $value | humanizePercentage }} of all questions. See in the console whether the cap or a shared budget is used up."
      - alert: StipendManyEstimates
        expr: |
          (sum by (job, assistant) (increase(stipend_estimates_total[10m])) >= 5)
            / sum by (job, assistant) (stipend:questions:increase10m) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Many questions for {{ $labels.assistant }} are counted by estimate. Check that its provider reports usage, and that nothing cuts its streams."
      - alert: StipendOverruns
        expr: sum by (job, assistant) (increase(stipend_overruns_total[1h])) >= 5
        labels: {severity: warning}
        annotations:
          summary: "Questions for {{ $labels.assistant }} take more than was held, so limits can be passed. Check that its provider keeps to the output ceiling."
      - alert: StipendHoldsLapsing
        expr: sum by (job) (increase(stipend_lapsed_holds_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A replica fell silent with questions open, and they were counted by estimate. Look for one that was killed or lost the database.
      - alert: StipendUnknownClaims
        expr: sum by (job, claim) (increase(stipend_unknown_claims_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Tokens name a {{ $labels.claim }} that does not exist. Create it, or correct the claim at the identity provider."

      # The webhook

      - alert: StipendWebhookFailing
        # Retries come up to an hour apart, so the window is longer than that.
        expr: |
          sum by (job) (increase(stipend_alert_attempts_total{outcome="failed"}[70m])) > 0
            unless sum by (job) (increase(stipend_alert_attempts_total{outcome="delivered"}[70m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhook takes no alerts. Try it with `stipend check`; each alert is retried for a day.
      - alert: StipendWebhookGaveUp
        expr: sum by (job) (increase(stipend_alert_attempts_total{outcome="given_up"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: An alert was given up after a day of attempts. Fix the webhook, and read what it missed with ListAlerts.
