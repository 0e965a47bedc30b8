name: cdc-replica
source:
  brokers: ${KAFKA_BROKERS}
  topic_pattern: ${TOPIC:-shop\.shop\..*}
  format: debezium
store:
  url: ${MYSQL_URL}
plugin:
  use: table
  config:
    table: "replica_{source.table}"
    key: [value.id]
    version: [source.position]
