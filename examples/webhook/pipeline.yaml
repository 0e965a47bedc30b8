name: shipment-notices
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-shipments}']
store:
  url: ${MYSQL_URL}
plugin:
  use: webhook
  config:
    url: ${WEBHOOK_URL:-http://127.0.0.1:8080/shipments}
    headers:
      Authorization: Bearer ${WEBHOOK_TOKEN:-example}
      X-Parcel-Status: "{value.status}"
    mode: sequence
    key: [value.parcel]
    version: [value.step]
limits:
  rate: 100
