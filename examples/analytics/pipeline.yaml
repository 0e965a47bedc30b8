name: analytics
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-user-actions}']
store:
  url: ${MYSQL_URL}
plugin:
  use: plugin.wasm
  config:
    url: ${SERVER_URL:-http://127.0.0.1:8080}/v1/batch
allow:
  hosts: [127.0.0.1]
limits:
  concurrency: 4
