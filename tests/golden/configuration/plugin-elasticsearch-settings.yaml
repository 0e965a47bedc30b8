name: products
source:
  brokers: ${KAFKA_BROKERS}
  topics: products
store:
  url: sqlite://shop.db
plugin:
  use: elasticsearch
  config:
    url: [https://search.invalid, "https://app:${SECRET}@search.invalid"]
    index: Products-*
    index_case: lower
    routing: "{tenant}"
    key: value.id
    version: value.version
    mode: every
    write: upsert
    basic_auth: { username: app, password: "${SECRET}" }
    api_key: ${SECRET}
    batch: { max_records: 5000, lingr: 1s }
