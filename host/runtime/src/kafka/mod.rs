//! Kafka: the consumer that feeds a pipeline, the producers, and read-only views of topics and groups.
//!
//! - `client` wraps librdkafka: settings, metadata, offsets and errors. All the other folders import it.
//! - `observer` reads metadata, offsets and messages without joining a group.
//! - `offsets` decides where the group continues in each partition, and moves it for an operator.
//! - `consumer` is the member of the consumer group. Its entry point is [`read`].
//! - `producers` send dead letters, and the messages of `keylane produce` and the demo.

mod client;
mod consumer;
mod embedded;
mod observer;
mod offsets;
mod producers;

pub use self::client::commit_epoch::{CommitEpoch, KnownEpochs};
pub use self::consumer::{SavedOffsets, read};
pub use self::embedded::EmbeddedBroker;
pub use self::observer::{Observer, PartitionOffsets, Survey, topic_settings};
pub use self::offsets::{Destination, Move, Progress, StoredOffsets};
pub use self::producers::{DeadLetters, Producer};
