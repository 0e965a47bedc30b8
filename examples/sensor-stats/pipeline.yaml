name: sensor-stats
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-sensor-readings}']
store:
  url: ${MYSQL_URL}
plugin:
  use: plugin.wasm
allow:
  tables: [sensor_stats]
  raw_sql: true
limits:
  concurrency: 4
