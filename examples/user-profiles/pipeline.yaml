name: user-profiles
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-user-events}']
  format: json
store:
  url: ${MYSQL_URL}
plugin:
  use: table
  config:
    table: user_profile
    key: [value.user_id]
    version: [value.version]
