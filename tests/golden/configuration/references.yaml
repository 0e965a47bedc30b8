name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
    columns:
      a: ${KEYLANE_UNSET_VARIABLE}
      b: ${file:missing.txt}
      c: '${UNCLOSED'
      d: ${not a name}
      e: ${OUTER:-${INNER}}
