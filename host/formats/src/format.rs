//! What a pipeline says about how its messages are read.

use keylane_core::contract::filter::Filter;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Json,
    /// What Kafka Connect's `JsonConverter` writes.
    ConnectJson,
    /// Debezium's envelope, in [`Format::ConnectJson`] or [`Format::Avro`].
    Debezium,
    Canal,
    Maxwell,
    Avro,
    Protobuf,
    /// Any bytes. The key and version come from the rest of the message.
    Raw,
}

impl Format {
    pub const NAMES: &[(&str, Self)] = &[
        ("json", Self::Json),
        ("connect-json", Self::ConnectJson),
        ("debezium", Self::Debezium),
        ("canal", Self::Canal),
        ("maxwell", Self::Maxwell),
        ("avro", Self::Avro),
        ("protobuf", Self::Protobuf),
        ("raw", Self::Raw),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, format)| *format == self).map_or("", |(name, _)| name)
    }

    pub fn captures_changes(self) -> bool {
        matches!(self, Self::Debezium | Self::Canal | Self::Maxwell)
    }

    pub fn needs_registry(self) -> bool {
        matches!(self, Self::Avro | Self::Protobuf)
    }
}

/// What a message with no value means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tombstones {
    #[default]
    Delete,
    Ignore,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub format: Format,
    /// Without one, a key is in the value's format if it has that format's frame, and is otherwise text.
    pub key_format: Option<Format>,
    pub tombstones: Tombstones,
    pub filter: Filter,
}
