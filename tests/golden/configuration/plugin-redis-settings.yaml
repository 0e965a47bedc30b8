name: products
source:
  brokers: ${KAFKA_BROKERS}
  topics: products
store:
  url: sqlite://shop.db
plugin:
  use: redis
  config:
    url: redis://keylane:hunter2@localhost
    key: [value.id]
    version: [value.version]
    mode: every
    name: "user:{id}"
    type: json
    ttl: 3600
    password: hunter2
    batch: { max_records: 0 }
