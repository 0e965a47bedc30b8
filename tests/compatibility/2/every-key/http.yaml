name: every-key.http
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC}']
store:
  url: ${STORE_URL}
plugin:
  use: ../table.wasm
  config: { table: t, key: [value.id], version: [value.v] }
allow: { tables: [t] }
http:
  proxy: { url: 'http://${ENDPOINT}', username: user, password: password }
  oauth:
    token_url: http://${ENDPOINT}/token
    client_id: id
    client_secret: secret
    scope: [read, write]
    audience: api
    parameters: { resource: api }
    credentials: body
    hosts: ['${ENDPOINT}']
