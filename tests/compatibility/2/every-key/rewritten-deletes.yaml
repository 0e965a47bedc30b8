name: every-key.rewritten-deletes
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC}']
  format: debezium
  deletes: rewrite
store:
  url: ${STORE_URL}
plugin:
  use: table
  config:
    table: 'copy_{source.table}'
    key: [source.key]
    version: [offset]
