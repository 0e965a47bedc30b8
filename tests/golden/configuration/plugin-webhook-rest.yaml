name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: sqlite://shop.db
plugin:
  use: webhook
  config:
    url: https://{value.tenant}.api.invalid/${SECRET}
    key: value.id
    version: value.v
    delete: { metod: PUT }
    statuses: { 40x: hold, 404: skip }
    batch: { max_records: 0, linger: 1h }
http:
  proxy: https://app:${SECRET}@proxy.invalid
  oauth:
    token_url: login.invalid/token
    client_id: app
    parameters: { client_secret: "${SECRET}" }
