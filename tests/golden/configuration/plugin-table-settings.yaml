name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    tabel: orders
    key: id
    version: value.version as date
    mode: newest
    write: merge
