# Run with: promtool test rules alerts_test.yml
# In each case one series must alert, and a harmless one beside it must not.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="atomgate",instance="a"}', values: 1 0 0 0 0}
      - {series: 'up{job="atomgate",instance="restarted"}', values: 1 1 1 0 1}
    alert_rule_test:
      - {alertname: AtomgateDown, eval_time: 2m}
      - alertname: AtomgateDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: atomgate, instance: a}
            exp_annotations: &down {summary: "A sidecar does not answer scrapes, or none is found."}

  - interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    alert_rule_test:
      - alertname: AtomgateDown
        eval_time: 3m
        exp_alerts:
          - {exp_labels: {severity: critical, job: atomgate}, exp_annotations: *down}

  - interval: 1m
    input_series:
      - {series: 'atomgate_ready{instance="a"}', values: 1x3}
      - {series: 'atomgate_upstream_up{instance="a",node="dead"}', values: 1 0 0 0}
      - {series: 'atomgate_upstream_up{instance="a",node="back"}', values: 1 0 1 1}
      - {series: 'atomgate_ready{instance="never-connected"}', values: 0x3}
    alert_rule_test:
      - alertname: AtomgateUpstreamDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, node: dead}
            exp_annotations: {summary: a cannot reach a Redis master.}
          - exp_labels: {severity: critical, instance: never-connected}
            exp_annotations: {summary: never-connected cannot reach a Redis master.}

  - interval: 1m
    input_series:
      - {series: 'atomgate_commands_total{instance="a",command="GET",result="ok"}', values: 0+1000x10}
      - {series: 'atomgate_commands_total{instance="a",command="GET",result="unavailable"}', values: 0+20x10}
      - {series: 'atomgate_commands_total{instance="b",command="GET",result="ok"}', values: 0+1000x10}
      - {series: 'atomgate_commands_total{instance="b",command="GET",result="unavailable"}', values: 0+5x10}
    alert_rule_test:
      - alertname: AtomgateUnavailable
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a answers UNAVAILABLE to over 1% of commands.}

  - interval: 1m
    input_series:
      - {series: 'atomgate_commands_total{command="TRYSPIN",result="uncertain"}', values: 0 0 1x20}
      - {series: 'atomgate_commands_total{command="INCR",result="error"}', values: 0+1x20}
    alert_rule_test:
      - alertname: AtomgateUncertainWrites
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, command: TRYSPIN}
            exp_annotations: {summary: Replies to TRYSPIN were lost; the calls may have taken effect.}
      - {alertname: AtomgateUncertainWrites, eval_time: 15m}

  - interval: 1m
    input_series:
      - {series: 'atomgate_budget_exceeded_total{script="WALLET.SPEND"}', values: 0+5x15}
      - {series: 'atomgate_budget_exceeded_total{script="TRYSPIN"}', values: 1x7 3x7}
    alert_rule_test:
      - alertname: AtomgateOverBudget
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, script: WALLET.SPEND}
            exp_annotations: {summary: WALLET.SPEND keeps blocking Redis for longer than its budget. See SLOWLOG GET.}

  - interval: 1m
    input_series:
      - {series: atomgate_locks_lost_total, values: 7 7 7 8x5}
    alert_rule_test:
      - {alertname: AtomgateLocksLost, eval_time: 2m}
      - alertname: AtomgateLocksLost
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: A hold was ended or extended by a non-holder. A job may have outlived its lock or claim.}

  - interval: 1m
    input_series:
      - {series: 'atomgate_policy_violations_total{rule="cross_slot",action="deny"}', values: 0+1x15}
      - {series: 'atomgate_policy_violations_total{rule="dangerous",action="deny"}', values: 0 1x14}
      - {series: 'atomgate_policy_violations_total{rule="raw_script",action="warn"}', values: 0+9x15}
    alert_rule_test:
      - alertname: AtomgatePolicyRefusals
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, rule: cross_slot}
            exp_annotations: {summary: The rule cross_slot keeps refusing commands. See GATE.REPORT.}

  - interval: 1m
    input_series:
      - {series: 'atomgate_clients_dropped_total{instance="a",reason="max_clients"}', values: 0 0 4 4}
      - {series: 'atomgate_clients_dropped_total{instance="a",reason="protocol"}', values: 0+1x3}
    alert_rule_test:
      - alertname: AtomgateClientsDropped
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: max_clients}
            exp_annotations: {summary: "a dropped clients: max_clients."}

  - interval: 1m
    input_series:
      - {series: 'atomgate_config_refused{instance="a"}', values: 0 1x60}
      - {series: 'atomgate_config_refused{instance="mended"}', values: 0 1x57 0 0}
    alert_rule_test:
      - alertname: AtomgateReloadFailed
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refused a new config, and may fail at its next start. See its log."}

  - interval: 1m
    input_series:
      - {series: 'atomgate_config_info{instance="a",fleet="shop",hash="1"}', values: 1x60}
      - {series: 'atomgate_config_info{instance="b",fleet="shop",hash="2"}', values: 1x60}
      - {series: 'atomgate_config_info{instance="c",fleet="rolled",hash="1"}', values: 1x40 stale}
      - {series: 'atomgate_config_info{instance="d",fleet="rolled",hash="2"}', values: 1x60}
      - {series: 'atomgate_config_info{instance="e",hash="3"}', values: 1x60}
      - {series: 'atomgate_config_info{instance="f",hash="4"}', values: 1x60}
      - {series: 'atomgate_failed_logins_total{user="app"}', values: 0+5x60}
      - {series: 'atomgate_failed_logins_total{user="typo"}', values: 0+1x60}
      - {series: 'atomgate_quota_unchecked_total{quota="llm",result="allowed"}', values: 0+1x60}
    alert_rule_test:
      - alertname: AtomgateConfigDrift
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, fleet: shop}
            exp_annotations: {summary: "The sidecars of shop disagree on their limits, boards or commands. See GATE.FLEET."}
      - alertname: AtomgateLoginsFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, user: app}
            exp_annotations: {summary: Logins as app keep failing. The log names a client.}
      - alertname: AtomgateQuotasUnchecked
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, quota: llm}
            exp_annotations: {summary: "Takes of llm are answered by on_unavailable, without Redis."}
