# Prometheus alert rules for keylane. docs/how-to/operations.md says what to do for each alert.
groups:
  - name: keylane
    rules:
      - alert: KeylaneDown
        expr: max by (pipeline) (max_over_time(keylane_pipeline_state[1h])) unless max by (pipeline) (keylane_pipeline_state)
        for: 2m
        labels: { severity: page }
        annotations: { summary: "No instance of {{ $labels.pipeline }} is reporting." }
      - alert: KeylaneFailed
        expr: keylane_pipeline_state{state="failed"} == 1
        labels: { severity: page }
        annotations: { summary: "{{ $labels.pipeline }} has stopped on {{ $labels.instance }}." }
      - alert: KeylaneWaiting
        expr: keylane_pipeline_state{state=~"waiting|starting"} == 1
        for: 10m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.pipeline }} has been waiting for a service for over 10 minutes." }
      - alert: KeylaneStalled
        expr: >-
          sum by (pipeline) (max by (pipeline, topic, partition) (keylane_lag_records)) > 0
          and sum by (pipeline) (rate(keylane_records_total[5m])) == 0
        for: 5m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.pipeline }} has lag, but is not finishing any records." }
      - alert: KeylaneBehind
        expr: histogram_quantile(0.5, sum by (pipeline, le) (rate(keylane_record_latency_seconds_bucket[5m]))) > 60
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.pipeline }} is more than a minute behind." }
      # A held record's offset is committed, so lag can be zero while a key is blocked.
      - alert: KeylaneHeldTooLong
        expr: max by (pipeline) (keylane_oldest_held_seconds) > 900
        labels: { severity: page }
        annotations: { summary: "{{ $labels.pipeline }} has held a record for over 15 minutes." }
      - alert: KeylaneNeedsOperator
        expr: max by (pipeline, reason) (keylane_held_records{reason!~"early|waiting"}) > 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.pipeline }} holds {{ $labels.reason }} records, which need an operator." }
      - alert: KeylaneStaleAfterDelete
        expr: sum by (pipeline) (increase(keylane_stale_after_delete_total[1h])) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.pipeline }} has skipped updates of deleted keys." }
      - alert: KeylaneFrozenKeys
        expr: sum by (pipeline) (keylane_frozen_keys) > 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Every update of {{ $value }} keys of {{ $labels.pipeline }} is stale." }
      - alert: KeylaneReloadRefused
        expr: increase(keylane_reloads_total{result="refused"}[15m]) > 0 unless ignoring (result) increase(keylane_reloads_total{result="swapped"}[15m]) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.pipeline }} is still running its old plugin or settings." }
      - alert: KeylaneRebalancing
        expr: increase(keylane_rebalances_total[15m]) > 10
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.pipeline }} keeps rebalancing." }
