name: wallet
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-wallet-transactions}']
store:
  url: ${MYSQL_URL}
plugin:
  use: wallet.wasm
allow:
  raw_sql: true
