//! Kafka: the consumer group that feeds a pipeline, and producers.
//!
//! [`read`] runs one `session` after another. A session polls a `member` of the group, whose `assignment`
//! holds each partition back until a `lookup` has found its start.

mod assignment;
mod background;
mod dead_letters;
mod describe;
mod diagnosis;
mod embedded;
mod ffi;
mod inspection;
mod intake;
mod lookup;
mod member;
mod observer;
mod obstacles;
mod out_of_range;
mod position;
mod producer;
mod reader;
mod sample;
mod saved;
mod session;
mod settings;
mod stamp;
mod start;
mod topic_ids;
mod topics;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub use dead_letters::DeadLetters;
pub use embedded::EmbeddedBroker;
use keylane_core::{Log, Message, Offset};
pub use observer::{Extent, Observer, Survey};
pub use producer::Producer;
use rdkafka::Message as _;
use rdkafka::message::BorrowedMessage;
pub use reader::read;
pub use sample::topic_settings;
pub use saved::SavedOffsets;
pub use stamp::{CommitEpoch, KnownEpochs, check_stamps};

use self::diagnosis::Diagnosis;
use self::settings::client_config;

/// For every request that is waited for.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// For a request to one broker that holds up other brokers' partitions, and is made again if it fails.
const SHORT_TIMEOUT: Duration = Duration::from_secs(3);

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
