name: order-events
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-order-events}']
store:
  url: ${MYSQL_URL}
plugin:
  use: table
  config:
    table: order_event
    write: append
    mode: sequence
    key: [value.order_id]
    version: [value.seq]
