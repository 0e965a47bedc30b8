name: product-search
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-catalog}']
store:
  url: ${MYSQL_URL}
plugin:
  use: opensearch
  config:
    url: ${OPENSEARCH_URL}
    index: ${INDEX:-products}
    write: merge
    key: [value.sku]
    version: [value.revision]
