name: orders
source:
	brokers: ${KAFKA_BROKERS}
