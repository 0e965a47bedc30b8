name: inventory
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-stock-movements}']
store:
  url: ${MYSQL_URL}
plugin:
  use: plugin.wasm
allow:
  tables: [stock]
  raw_sql: true
limits:
  concurrency: 4
