# A Prometheus rule file. Scrape the webhook with honor_labels, so that `namespace` stays that of the workload.
groups:
  - name: yk-shim-webhook
    rules:
      - alert: YkShimWebhookDown
        expr: absent(yk_shim_admission_config_valid)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the webhook answers.
          description: >-
            Under the failure policy Ignore, new pods are stored unchecked and go to the default scheduler unless they
            name this one. Under Fail they are refused.
      - alert: YkShimWebhookConfigInvalid
        expr: min(yk_shim_admission_config_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The webhook cannot read its settings.
          description: >-
            A running replica keeps the last good settings, but a new one does not become ready. The log and /health
            give the cause.
      - alert: YkShimMetadataConflicts
        # A namespace's series is born with its first conflict, which increase() does not see.
        expr: >-
          sum by (namespace, verdict) (
          (yk_shim_admission_verdicts_total{verdict!="ok"} unless yk_shim_admission_verdicts_total offset 30m)
          or increase(yk_shim_admission_verdicts_total{verdict!="ok"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Workloads disagree with themselves on their application id or queue.
          description: >-
            About {{ $value | printf "%.0f" }} pods or workloads in namespace {{ $labels.namespace }} got the verdict
            {{ $labels.verdict }} in 30 minutes. `yk-shim check --live` lists those that were admitted.
      - alert: YkShimWebhookSlow
        expr: >-
          1 - sum(rate(yk_shim_admission_review_seconds_bucket{le="0.25", route!="validate-conf"}[5m]))
          / sum(rate(yk_shim_admission_review_seconds_count{route!="validate-conf"}[5m])) > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook slows down the creation of pods.
          description: >-
            {{ $value | humanizePercentage }} of reviews take more than 250 ms. Give it more CPU or more replicas.
      - alert: YkShimCertificateExpiring
        expr: min(yk_shim_admission_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within 14 days.
          description: >-
            It has {{ $value | humanizeDuration }} left; after that the API server cannot call the webhook. Check the
            webhook's log, or whatever issues the certificate.
