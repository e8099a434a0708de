# Run with: promtool test rules alerts_test.yaml
# Samples are a minute apart. Each check lists all alerts that fire, so it also shows that the others are quiet.
rule_files: [alerts.yaml]
tests:
  - name: a healthy replica, with the usual few failures
    interval: 1m
    input_series:
      - &up {series: 'up{job="stipend", instance="a"}', values: 1x60}
      - &ready {series: 'stipend_ready{job="stipend", instance="a"}', values: 1x60}
      - &ok {series: 'stipend_questions_total{job="stipend", instance="a", assistant="claude", outcome="OK"}', values: 0+10x60}
      - {series: 'process_start_time_seconds{job="stipend", instance="a"}', values: -86400x60}
      - {series: 'stipend_calls_total{job="stipend", instance="a", method="Ask", outcome="OK"}', values: 0+10x60}
      - {series: 'stipend_calls_total{job="stipend", instance="a", method="Ask", outcome="INVALID_TOKEN"}', values: 0+1x60}
      - {series: 'stipend_calls_total{job="stipend", instance="a", method="Ask", outcome="INTERNAL"}', values: 3x60}
      - {series: 'stipend_questions_total{job="stipend", instance="a", assistant="claude", outcome="PROVIDER_FAILED"}', values: 0+1x60}
      - {series: 'stipend_questions_total{job="stipend", instance="a", assistant="claude", outcome="LIMIT_REACHED"}', values: 0+3x60}
      - {series: 'stipend_assistant_failing{job="stipend", instance="a", assistant="claude"}', values: 0x20 1 0x38}
      - {series: 'stipend_assistant_failing_keys{job="stipend", instance="a", assistant="claude"}', values: 0x20 1x3 0x35}
      - {series: 'stipend_estimates_total{job="stipend", instance="a", assistant="claude"}', values: 0+1x60}
      - {series: 'stipend_overruns_total{job="stipend", instance="a", assistant="claude"}', values: 0x20 1x39}
      - {series: 'stipend_lapsed_holds_total{job="stipend", instance="a"}', values: 2x60}
      - {series: 'stipend_unknown_claims_total{job="stipend", instance="a", claim="plan"}', values: 0x60}
      - {series: 'stipend_reloads_total{job="stipend", instance="a", outcome="refused"}', values: 0x60}
      - {series: 'stipend_reloads_total{job="stipend", instance="a", outcome="taken"}', values: 0x20 1x39}
      - {series: 'stipend_alert_attempts_total{job="stipend", instance="a", outcome="failed"}', values: 0x20 2x39}
      - {series: 'stipend_alert_attempts_total{job="stipend", instance="a", outcome="delivered"}', values: 0x21 1x38}
      - {series: 'stipend_alert_attempts_total{job="stipend", instance="a", outcome="given_up"}', values: 0x60}
    promql_expr_test:
      - {expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 22m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: []}
      - {expr: *firing, eval_time: 60m, exp_samples: []}

  - name: no job has the name
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="a"}', values: 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 6m, exp_samples: [{labels: '{alertname="StipendNotScraped"}', value: 1}]}

  - name: a replica goes down
    interval: 1m
    input_series:
      - {series: 'up{job="stipend", instance="a"}', values: 1x9 0x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="StipendReplicaDown"}', value: 1}]}

  - name: the database goes away
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_ready{job="stipend", instance="a"}', values: 1x9 0x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="StipendDatabaseAway"}', value: 1}]}

  - name: the database fails a call
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'stipend_calls_total{job="stipend", instance="a", method="Ask", outcome="STORE_UNAVAILABLE"}', values: _x20 1x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="StipendDatabaseFailingCalls"}', value: 1}]}

  - name: the issuer is away
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'stipend_calls_total{job="stipend", instance="a", method="Ask", outcome="ISSUER_UNAVAILABLE"}', values: _x20 1x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="StipendIssuerUnavailable"}', value: 1}]}

  - name: a replica is full
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'stipend_calls_total{job="stipend", instance="a", method="Ask", outcome="REPLICA_BUSY"}', values: _x20 1x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="StipendReplicaBusy"}', value: 1}]}

  - name: a first internal error, and a later one
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'stipend_calls_total{job="stipend", instance="a", method="Ask", outcome="INTERNAL"}', values: _x20 1x19 2x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 19m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="StipendInternalErrors"}', value: 1}]}
      - {expr: *firing, eval_time: 29m, exp_samples: [{labels: '{alertname="StipendInternalErrors"}', value: 1}]}
      - {expr: *firing, eval_time: 35m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="StipendInternalErrors"}', value: 1}]}

  - name: an error before a new replica's first scrape
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_ready{job="stipend", instance="a"}', values: _x20 1x40}
      - {series: 'process_start_time_seconds{job="stipend", instance="a"}', values: _x20 1170x40}
      - {series: 'stipend_calls_total{job="stipend", instance="a", method="Ask", outcome="INTERNAL"}', values: _x20 1x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="StipendInternalErrors"}', value: 1}]}
      - {expr: *firing, eval_time: 35m, exp_samples: []}

  - name: an old error after a gap in scraping
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_ready{job="stipend", instance="a"}', values: 1x9 _x30 1x20}
      - {series: 'process_start_time_seconds{job="stipend", instance="a"}', values: -86400x9 _x30 -86400x20}
      - {series: 'stipend_calls_total{job="stipend", instance="a", method="Ask", outcome="INTERNAL"}', values: 1x9 _x30 1x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 40m, exp_samples: []}
      - {expr: *firing, eval_time: 45m, exp_samples: []}

  - name: a reload is refused
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_reloads_total{job="stipend", instance="a", outcome="refused"}', values: 0x9 1x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="StipendReloadRefused"}', value: 1}]}

  - name: all keys fail
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_assistant_failing{job="stipend", instance="a", assistant="claude"}', values: 0x9 1x50}
      - {series: 'stipend_assistant_failing_keys{job="stipend", instance="a", assistant="claude"}', values: 0x9 2x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 11m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="StipendAssistantFailing"}', value: 1}]}

  - name: one key of two fails
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_assistant_failing{job="stipend", instance="a", assistant="claude"}', values: 0x60}
      - {series: 'stipend_assistant_failing_keys{job="stipend", instance="a", assistant="claude"}', values: 0x9 1x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 24m, exp_samples: []}
      - {expr: *firing, eval_time: 25m, exp_samples: [{labels: '{alertname="StipendKeysFailing"}', value: 1}]}

  - name: a key is refused once
    interval: 1m
    input_series:
      - *up
      - *ready
      - *ok
      - {series: 'stipend_questions_total{job="stipend", instance="a", assistant="claude", outcome="PROVIDER_KEY"}', values: _x20 1x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="StipendProviderKeyRefused"}', value: 1}]}

  - name: the provider fails a third of the questions
    interval: 1m
    input_series:
      - *up
      - *ready
      - *ok
      - {series: 'stipend_questions_total{job="stipend", instance="a", assistant="claude", outcome="PROVIDER_FAILED"}', values: 0+2x60}
      - {series: 'stipend_questions_total{job="stipend", instance="a", assistant="claude", outcome="PROVIDER_BUSY"}', values: 0+3x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="StipendProviderErrors"}', value: 1}]}
    alert_rule_test:
      - eval_time: 20m
        alertname: StipendProviderErrors
        exp_alerts:
          - exp_labels: {job: stipend, assistant: claude, severity: warning}
            exp_annotations:
              summary: The provider fails 33.33% of the questions for claude. Search the log for "a provider failed", and check your rate limits.

  - name: the night's only question fails
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'stipend_questions_total{job="stipend", instance="a", assistant="claude", outcome="OK"}', values: 0x60}
      - {series: 'stipend_questions_total{job="stipend", instance="a", assistant="claude", outcome="PROVIDER_FAILED"}', values: _x20 1x40}
      - {series: 'stipend_estimates_total{job="stipend", instance="a", assistant="claude"}', values: 0x19 1x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 28m, exp_samples: []}

  - name: the cap is used up
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'stipend_questions_total{job="stipend", instance="a", assistant="claude", outcome="OK"}', values: 0+10x19 200x40}
      - {series: 'stipend_questions_total{job="stipend", instance="a", assistant="claude", outcome="LIMIT_REACHED"}', values: _x20 10+10x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 22m, exp_samples: []}
      - {expr: *firing, eval_time: 35m, exp_samples: [{labels: '{alertname="StipendLimitsRefuseMostQuestions"}', value: 1}]}

  - name: a provider reports no usage
    interval: 1m
    input_series:
      - *up
      - *ready
      - *ok
      - {series: 'stipend_estimates_total{job="stipend", instance="a", assistant="claude"}', values: 0+10x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - {expr: *firing, eval_time: 40m, exp_samples: [{labels: '{alertname="StipendManyEstimates"}', value: 1}]}

  - name: questions overrun
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_overruns_total{job="stipend", instance="a", assistant="claude"}', values: 0+1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 3m, exp_samples: []}
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="StipendOverruns"}', value: 1}]}

  - name: holds lapse
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_lapsed_holds_total{job="stipend", instance="a"}', values: 0x9 4x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="StipendHoldsLapsing"}', value: 1}]}
      - {expr: *firing, eval_time: 45m, exp_samples: []}

  - name: a token names an unknown plan
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_unknown_claims_total{job="stipend", instance="a", claim="plan"}', values: 0x9 1x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="StipendUnknownClaims"}', value: 1}]}

  - name: the webhook fails, and then takes the alert
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_alert_attempts_total{job="stipend", instance="a", outcome="failed"}', values: 0x9 4 5x2 6x8 7x37}
      - {series: 'stipend_alert_attempts_total{job="stipend", instance="a", outcome="delivered"}', values: 0x54 1x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: []}
      - {expr: *firing, eval_time: 20m, exp_samples: [{labels: '{alertname="StipendWebhookFailing"}', value: 1}]}
      - {expr: *firing, eval_time: 54m, exp_samples: [{labels: '{alertname="StipendWebhookFailing"}', value: 1}]}
      - {expr: *firing, eval_time: 55m, exp_samples: []}

  - name: an alert is given up
    interval: 1m
    input_series:
      - *up
      - {series: 'stipend_alert_attempts_total{job="stipend", instance="a", outcome="given_up"}', values: 0x9 1x50}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: [{labels: '{alertname="StipendWebhookGaveUp"}', value: 1}]}
