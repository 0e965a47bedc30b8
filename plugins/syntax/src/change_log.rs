//! A source table that has no primary key is kept as a log of its changes. A change's key is its place in Kafka.

/// The names of the parts of such a change's `source.key`: the topic, partition and offset of its message, and the
/// number of its row in that message.
pub const PLACE: [&str; 4] = ["_topic", "_partition", "_offset", "_row"];
