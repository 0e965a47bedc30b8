//! A pipeline's settings for decoding its messages.

use keylane_core::contract::filter::Filter;

use crate::formats::Format;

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
    /// By default, a key is in the value's format if it has that format's frame or envelope, and is otherwise text.
    pub key_format: Option<Format>,
    pub tombstones: Tombstones,
    /// Whether a captured delete is an upsert of the deleted row.
    pub rewrites_deletes: bool,
    /// Whether `__deleted` is an ordinary field.
    pub keeps_delete_flag: bool,
    /// Whether a change stream's envelope is an ordinary value.
    pub keeps_envelopes: bool,
    /// The name of the field that a Kafka key with no fields is read as.
    pub key_field: Option<String>,
    pub filter: Filter,
}
