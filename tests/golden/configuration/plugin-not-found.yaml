name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: sqlite://shop.db
plugin:
  use: tabel
