//! Kafka: the consumer group that feeds a pipeline, and producers.

mod assignment;
mod dead_letters;
mod diagnosis;
mod embedded;
mod ffi;
mod observer;
mod producer;
mod reader;
mod stamp;
mod start;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use keylane_core::{Log, Message, Offset};
use rdkafka::message::BorrowedMessage;

pub use dead_letters::DeadLetters;
pub use embedded::EmbeddedBroker;
pub use observer::{Extent, Observer, Survey};
pub use producer::Producer;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::{ClientConfig, Message as _};
pub use reader::read;
pub use stamp::{Lineage, Stamp, check_stamps};

use self::diagnosis::Diagnosis;
use crate::config::Source;

/// For every request that is waited for.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// `defaults`, overlaid with the pipeline's own settings.
fn client_config(source: &Source, defaults: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &source.brokers).set("client.id", "keylane");
    for (name, value) in defaults {
        config.set(*name, *value);
    }
    for (name, value) in &source.kafka {
        config.set(name, value);
    }
    config.set_log_level(RDKafkaLogLevel::Info);
    config
}

/// Out of librdkafka's buffer, all of which one borrowed message would keep alive.
fn copy(message: &BorrowedMessage<'_>, log: &Arc<Log>) -> Arc<Message> {
    let (key, value) = (message.key(), message.payload());
    let mut both = Bytes::from([key, value].map(Option::unwrap_or_default).concat());
    Arc::new(Message {
        log: Arc::clone(log),
        offset: Offset(message.offset()),
        timestamp: message.timestamp().to_millis(),
        key: key.map(|key| both.split_to(key.len())),
        value: value.map(|_| both),
        headers: ffi::headers(message),
    })
}
