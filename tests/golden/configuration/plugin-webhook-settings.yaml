name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: sqlite://shop.db
plugin:
  use: webhook
  config:
    url: https://app:${SECRET}@api.invalid/events
    method: FETCH
    timeout: 5
    headers: { X-Token: "${SECRET}\n${SECRET}", Idempotency-Key: "1" }
    key: value.id
limits:
  rate: fast
