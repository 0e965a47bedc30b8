name: my orders
source:
  brokers: ''
  topics: [orders, 'orders/eu']
  group: "a\tb"
  start: 2026-03-01 10:00
  key_format: xml
  tombstones: keep
store:
  url: sqlite://shop.db
  keep_receipts: 14
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
allow:
  raw_sql: maybe
errors:
  attempts: 0
  max_held: many
  on_conflict: ${SECRET}
  dead_letter_topic: dead letters
limits:
  buffer: 64
  concurrency: 2.5
  rate: 100/day
  plugin_memory: 8GiB
  call_timeout: 30
