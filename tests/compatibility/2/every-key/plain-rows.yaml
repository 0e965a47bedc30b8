name: every-key.plain-rows
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC}']
  format: connect-json
  key_field: id
  delete_flag: keep
  envelopes: keep
store:
  url: ${STORE_URL}
plugin:
  use: table
  config:
    table: 'copy_{topic}'
    key: [key.id]
    version: [offset]
