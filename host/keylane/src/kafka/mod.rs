//! Kafka: the consumer group that feeds a pipeline, and producers.

mod assignment;
mod dead_letters;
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
use parking_lot::Mutex;
pub use producer::Producer;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext, Message as _};
pub use reader::read;
pub use stamp::{Lineage, Stamp, check_stamps};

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
    Arc::new(Message {
        log: Arc::clone(log),
        offset: Offset(message.offset()),
        timestamp: message.timestamp().to_millis(),
        key: message.key().map(Bytes::copy_from_slice),
        value: message.payload().map(Bytes::copy_from_slice),
        headers: ffi::headers(message),
    })
}

/// Keeps librdkafka's last explanation, since a request that fails says only that it timed out.
#[derive(Default)]
struct Diagnosis(Mutex<Option<(KafkaError, String)>>);

impl Diagnosis {
    fn explain(&self, error: &KafkaError) -> String {
        let code = || error.rdkafka_error_code().map_or_else(|| error.to_string(), |code| code.to_string());
        self.0.lock().take().map_or_else(code, |(_, reason)| reason)
    }

    fn was_turned_away(&self) -> bool {
        let last = self.0.lock();
        last.as_ref().and_then(|(error, _)| error.rdkafka_error_code())
            == Some(RDKafkaErrorCode::Authentication)
    }
}

impl ClientContext for Diagnosis {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut last = self.0.lock();
        if last.is_none() || error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            // The end of a reason is timings, which would make every repeat look new.
            let reason = reason.split(" (after ").next().unwrap_or(reason);
            *last = Some((error, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Diagnosis {}
