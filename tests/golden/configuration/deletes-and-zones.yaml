name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
  deletes: false
  filter: { source.operation: { not: d } }
  time_zone: Berlin
  ambiguous_times: first
store:
  url: sqlite://shop.db
  time_zone: +25:00
plugin:
  use: table
  config:
    table: orders
    table_case: lower
    key: value.id
    version: offset
    write: append
    soft_delete: deleted_at
    keyless: log
