name: price-cache
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-prices}']
store:
  url: ${MYSQL_URL}
plugin:
  use: redis
  config:
    url: ${REDIS_URL}
    name: "price:{value.sku}"
    ttl: 7d
    key: [value.sku]
    version: [value.revision]
