name: audit-export
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-audit-events}']
store:
  url: ${MYSQL_URL}
plugin:
  use: plugin.wasm
  config:
    url: ${SERVER_URL:-http://127.0.0.1:8080}/ingest
allow:
  hosts: [127.0.0.1]
limits:
  concurrency: 4
