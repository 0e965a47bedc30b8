# For `promtool test rules`.
rule_files: [alerts.yml]
tests:
  - name: an order waits at a gap while lag is zero
    interval: 1m
    input_series:
      - { series: 'keylane_lag_records{pipeline="p",topic="t",partition="0"}', values: 0x30 }
      - { series: 'keylane_records_total{pipeline="p",outcome="held"}', values: 1x30 }
      - { series: 'keylane_oldest_held_seconds{pipeline="p"}', values: 0+60x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="KeylaneHeldTooLong"}', value: 1 }]
  - name: one pipeline is stuck, and another has gone
    interval: 1m
    input_series:
      - { series: 'keylane_lag_records{pipeline="p",topic="t",partition="0"}', values: 7x30 }
      - { series: 'keylane_records_total{pipeline="p",outcome="applied"}', values: 5x30 }
      - { series: 'keylane_pipeline_state{pipeline="q",state="running"}', values: 1 1 stale }
    promql_expr_test:
      - expr: count by (alertname, pipeline) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="KeylaneStalled",pipeline="p"}', value: 1 }
          - { labels: '{alertname="KeylaneDown",pipeline="q"}', value: 1 }
