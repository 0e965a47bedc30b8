name: every-key.deletes-and-zones
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC}']
  format: debezium
  deletes: ignore
  time_zone: Asia/Shanghai
  ambiguous_times: earlier
store:
  url: ${STORE_URL}
  time_zone: '+08:00'
plugin:
  use: table
  config:
    table: 'copy_{source.table}'
    table_case: lower
    key: [source.key]
    version: [source.position]
    columns: { operation: source.operation }
    write: update
    soft_delete: deleted_at
    keyless: log
