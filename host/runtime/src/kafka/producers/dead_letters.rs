//! Copies held records that need an operator to `errors.dead_letter_topic`, with Kafka Connect's headers.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use keylane_config::Source;
use keylane_core::guard::HeldNotice;
use keylane_core::guard::held::Reason;
use keylane_core::text::clip;
use keylane_core::{Cause, Failure};
use parking_lot::Mutex;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{DeliveryFuture, FutureProducer, FutureRecord};

use crate::kafka::client::REQUEST_TIMEOUT;
use crate::kafka::client::diagnosis::Diagnosis;
use crate::kafka::client::settings::client_config;

/// The copy is sent inside the store's transaction, which must not be idle for long.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(4);

/// Higher than the brokers' usual limit, so that the brokers' limit applies.
const MAX_MESSAGE_BYTES: &str = "100000000";
const MAX_ERROR_BYTES: usize = 4_000;

/// A producer ignores the leaders of a re-created topic until their epochs exceed the old topic's epochs. So
/// the producer is replaced after this many consecutive failures.
const MAX_FAILURES_PER_PRODUCER: u32 = 3;

pub struct DeadLetters {
    config: ClientConfig,
    producer: Mutex<FutureProducer<Diagnosis>>,
    consecutive_failures: AtomicU32,
    topic: String,
    pipeline: String,
}

impl DeadLetters {
    /// Creates the topic if it is missing and the ACLs allow that. Otherwise the first copy waits for the
    /// topic.
    pub async fn open(source: &Source, topic: &str, pipeline: &str) -> Result<Self, Failure> {
        let invalid_config =
            |error: KafkaError| Failure::new(Cause::InvalidConfig, format!("`source.kafka`: {error}"));
        let admin: AdminClient<Diagnosis> =
            client_config(source, &[]).create_with_context(Diagnosis::default()).map_err(invalid_config)?;
        let new = NewTopic::new(topic, 1, TopicReplication::Fixed(-1));
        let options = AdminOptions::new();
        match admin.create_topics([&new], &options.request_timeout(Some(REQUEST_TIMEOUT))).await.as_deref() {
            Ok([Ok(_)]) => tracing::info!("created the dead-letter topic `{topic}`"),
            other => tracing::debug!("the dead-letter topic was not created: {other:?}"),
        }
        let timeout = DELIVERY_TIMEOUT.as_millis().to_string();
        let defaults = [
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", &timeout),
            ("message.max.bytes", MAX_MESSAGE_BYTES),
            // A broker refuses a whole batch for one message that is too large.
            ("batch.num.messages", "1"),
        ];
        let config = client_config(source, &defaults);
        let producer = Mutex::new(config.create_with_context(Diagnosis::default()).map_err(invalid_config)?);
        Ok(Self {
            config,
            producer,
            consecutive_failures: AtomicU32::new(0),
            topic: topic.to_owned(),
            pipeline: pipeline.to_owned(),
        })
    }

    /// Returns once Kafka has acknowledged every copy. If a copy is too large for the topic, only its error
    /// headers are sent. The store has the whole message. A `lost` record has no message to copy.
    pub async fn copy(&self, notices: &[HeldNotice]) -> Result<(), Failure> {
        let notices = notices.iter().filter(|notice| notice.reason != Reason::Lost);
        let sent: Vec<_> = notices.map(|notice| (notice, self.send(notice, true))).collect();
        for (notice, sent) in sent {
            let delivered = match delivery(sent).await {
                Err(RDKafkaErrorCode::MessageSizeTooLarge | RDKafkaErrorCode::MessageBatchTooLarge) => {
                    delivery(self.send(notice, false)).await
                }
                other => other,
            };
            self.count(delivered.is_ok());
            delivered.map_err(|code| {
                let reason = format!("can't copy a record to the dead-letter topic `{}`: {code}", self.topic);
                match code {
                    RDKafkaErrorCode::TopicAuthorizationFailed
                    | RDKafkaErrorCode::ClusterAuthorizationFailed
                    | RDKafkaErrorCode::InvalidRecord
                    | RDKafkaErrorCode::MessageSizeTooLarge
                    | RDKafkaErrorCode::Fatal => Failure::new(Cause::DeadLetterRefused, reason),
                    _ => Failure::new(Cause::KafkaUnavailable, reason),
                }
            })?;
        }
        Ok(())
    }

    fn count(&self, was_delivered: bool) {
        if was_delivered {
            return self.consecutive_failures.store(0, Ordering::Relaxed);
        }
        let failures = self.consecutive_failures.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        if failures.is_multiple_of(MAX_FAILURES_PER_PRODUCER)
            && let Ok(new) = self.config.create_with_context(Diagnosis::default())
        {
            let old = std::mem::replace(&mut *self.producer.lock(), new);
            tokio::task::spawn_blocking(move || drop(old));
        }
    }

    fn send(&self, notice: &HeldNotice, whole: bool) -> Result<DeliveryFuture, KafkaError> {
        let message = &notice.record.message;
        let mut headers = OwnedHeaders::new();
        for header in message.headers.iter().filter(|_| whole) {
            headers = headers.insert(Header {
                key: &String::from_utf8_lossy(&header.name),
                value: header.value.as_deref(),
            });
        }
        for (name, value) in [
            ("topic", message.log.topic.as_str()),
            ("partition", &message.log.partition.to_string()),
            ("offset", &message.offset.0.to_string()),
            ("connector.name", &self.pipeline),
            ("task.id", "0"),
            ("stage", if notice.reason == Reason::Invalid { "VALUE_CONVERTER" } else { "TASK_PUT" }),
            ("class.name", "keylane"),
            ("exception.class.name", notice.reason.name()),
            ("exception.message", &clip(&notice.error, MAX_ERROR_BYTES)),
        ] {
            headers = headers.insert(Header { key: &format!("__connect.errors.{name}"), value: Some(value) });
        }
        let mut record = FutureRecord::<[u8], [u8]>::to(&self.topic).headers(headers);
        if whole {
            record.key = message.key.as_deref();
            record.payload = message.value.as_deref();
        }
        self.producer.lock().send_result(record).map_err(|(error, _)| error)
    }
}

async fn delivery(sent: Result<DeliveryFuture, KafkaError>) -> Result<(), RDKafkaErrorCode> {
    let code = |error: KafkaError| error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown);
    let delivered = sent.map_err(code)?.await.map_err(|_| RDKafkaErrorCode::Unknown)?;
    delivered.map(drop).map_err(|(error, _)| code(error))
}
