groups:
  - name: atomgate
    rules:
      - alert: AtomgateDown
        expr: up{job="atomgate"} == 0 or absent(up{job="atomgate"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A sidecar does not answer scrapes, or none is found.

      - alert: AtomgateUpstreamDown
        # A sidecar that has never reached Redis knows no masters to report on.
        expr: atomgate_upstream_up == 0 or on (instance) atomgate_ready == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach a Redis master."

      - alert: AtomgateUnavailable
        expr: >-
          sum by (instance) (rate(atomgate_commands_total{result="unavailable"}[5m]))
          / sum by (instance) (rate(atomgate_commands_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers UNAVAILABLE to over 1% of commands."

      - alert: AtomgateUncertainWrites
        expr: sum by (command) (increase(atomgate_commands_total{result="uncertain"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Replies to {{ $labels.command }} were lost; the calls may have taken effect.

      - alert: AtomgateOverBudget
        expr: sum by (script) (increase(atomgate_budget_exceeded_total[10m])) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.script }} keeps blocking Redis for longer than its budget. See SLOWLOG GET."

      - alert: AtomgateLocksLost
        expr: sum(increase(atomgate_locks_lost_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A hold was ended or extended by a non-holder. A job may have outlived its lock or claim.

      - alert: AtomgatePolicyRefusals
        expr: sum by (rule) (rate(atomgate_policy_violations_total{action="deny"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The rule {{ $labels.rule }} keeps refusing commands. See GATE.REPORT.

      - alert: AtomgateClientsDropped
        # Port scanners cause protocol errors, and AtomgateUpstreamDown covers subscriptions.
        expr: sum by (instance, reason) (increase(atomgate_clients_dropped_total{reason!~"protocol|subscription"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} dropped clients: {{ $labels.reason }}."

      - alert: AtomgateReloadFailed
        expr: atomgate_config_refused == 1
        # A certificate that is replaced before its key fails one reload, and the next mends it.
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a new config, and may fail at its next start. See its log."

      - alert: AtomgateConfigDrift
        expr: count by (fleet) (count by (fleet, hash) (atomgate_config_info{fleet!=""})) > 1
        # A rolling change has two configs for a while.
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The sidecars of {{ $labels.fleet }} disagree on their limits, boards or commands. See GATE.FLEET."

      - alert: AtomgateLoginsFailing
        expr: sum by (user) (increase(atomgate_failed_logins_total[10m])) > 20
        labels: {severity: warning}
        annotations:
          summary: Logins as {{ $labels.user }} keep failing. The log names a client.

      - alert: AtomgateQuotasUnchecked
        expr: sum by (quota) (rate(atomgate_quota_unchecked_total[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Takes of {{ $labels.quota }} are answered by on_unavailable, without Redis.
