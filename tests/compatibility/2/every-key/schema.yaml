name: every-key.schema
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC}']
store:
  url: ${STORE_URL}
plugin:
  use: table
  config: { table: t, key: [value.id], version: [value.v], schema: evolve }
allow: { tables: [t], ddl: true }
limits: { tables: 10, columns: 50 }
