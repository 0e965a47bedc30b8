//! An idempotent producer that partitions keys in the same way as the Java client.

use std::time::Duration;

use anyhow::{Context, bail};
use keylane_config::Source;
use keylane_core::Message;
use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

use crate::kafka::client::settings::{client_config, rejected};

/// How long a message may take to be acknowledged.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Producer(BaseProducer<FirstFailure>);

#[derive(Default)]
struct FirstFailure(Mutex<Option<KafkaError>>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.lock().get_or_insert_with(|| error.clone());
        }
    }
}

impl Producer {
    pub fn new(source: &Source) -> anyhow::Result<Self> {
        let timeout = DELIVERY_TIMEOUT.as_millis().to_string();
        let defaults = [
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", &timeout),
            ("queue.buffering.max.kbytes", "65536"),
        ];
        let producer = client_config(source, &defaults).create_with_context(FirstFailure::default());
        Ok(Self(producer.map_err(|error| rejected(source, &error))?))
    }

    /// Queues a message. If the queue is full, waits for room.
    pub fn send(&self, topic: &str, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        self.enqueue(|| BaseRecord::to(topic).key(key).payload(value))
    }

    /// Queues the key, value, headers and timestamp of `message`. With no `partition`, the key chooses the partition.
    pub fn send_message(&self, topic: &str, partition: Option<i32>, message: &Message) -> anyhow::Result<()> {
        let add = |headers: OwnedHeaders, header: &keylane_core::record::message::Header| {
            headers.insert(Header {
                key: &String::from_utf8_lossy(&header.name),
                value: header.value.as_deref(),
            })
        };
        self.enqueue(|| BaseRecord {
            partition,
            key: message.key.as_deref(),
            payload: message.value.as_deref(),
            timestamp: message.timestamp,
            headers: (!message.headers.is_empty())
                .then(|| message.headers.iter().fold(OwnedHeaders::new(), add)),
            ..BaseRecord::to(topic)
        })
    }

    fn enqueue<'a>(&self, record: impl Fn() -> BaseRecord<'a, [u8], [u8]>) -> anyhow::Result<()> {
        loop {
            let sent = self.0.send(record()).map_err(|(error, _)| error);
            let full = sent == Err(KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull));
            self.0.poll(if full { Duration::from_millis(10) } else { Duration::ZERO });
            self.check()?;
            if !full {
                return Ok(sent?);
            }
        }
    }

    /// Waits until the brokers have everything that was sent.
    pub fn flush(&self) -> anyhow::Result<()> {
        self.0.flush(2 * DELIVERY_TIMEOUT).context("Kafka didn't acknowledge every message")?;
        self.check()
    }

    fn check(&self) -> anyhow::Result<()> {
        match self.0.context().0.lock().take() {
            Some(error) => bail!("Kafka didn't accept a message: {error}"),
            None => Ok(()),
        }
    }
}
