name: "{{name}}"
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-orders}']
store:
  url: ${MYSQL_URL}
transform:
  - use: plugin.wasm
    config:
      region: eu
plugin:
  use: table
  config:
    table: orders
    key: [value.id]
    version: [value.version]
