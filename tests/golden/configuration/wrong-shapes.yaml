name: [orders]
source: localhost:9092
store:
  url: { host: localhost }
plugin:
  use: table
  config: [table, orders]
allow:
  tables: [orders, null, [payments]]
