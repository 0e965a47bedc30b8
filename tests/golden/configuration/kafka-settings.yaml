name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
  kafka:
    bootstrap.servers: other:9092
    group.id: orders
    auto.offset.reset: latest
    enable.auto.commit: true
    isolation.level: read_uncommitted
    offset.store.method: file
    enable.partition.eof: true
    enable.idempotence: false
    sesion.timeout.ms: 10000
    security.protocol: ${SECRET}
    fetch.max.bytes: ''
    client.id:
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
