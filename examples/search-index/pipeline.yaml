name: search-index
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-products}']
store:
  url: ${MYSQL_URL}
plugin:
  use: plugin.wasm
  config:
    url: ${SERVER_URL:-http://127.0.0.1:9200}
    index: products
allow:
  hosts: [127.0.0.1]
limits:
  concurrency: 4
