//! Records: decoded messages whose key and version the contract has identified.

pub mod content;
pub mod context;
pub mod key;
pub mod message;
pub mod position;
pub mod version;

use std::sync::Arc;

use bytes::Bytes;

use crate::record::content::{Content, Fields};
use crate::record::context::Context;
use crate::{Key, Message, Version};

/// The value that a plugin gets.
#[derive(Clone, Debug)]
pub enum Payload {
    Json(Bytes),
    Raw(Bytes),
}

/// Deletes sort after upserts of the same version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Upsert,
    Delete,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Upsert => "upsert",
            Self::Delete => "delete",
        }
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    Upsert {
        version: Version,
        value: Payload,
        content: Content,
        fields: Fields,
    },
    /// Only a tombstone or a flagged row in mode `latest` may have no version.
    Delete {
        version: Option<Version>,
        /// A flattened change stream may send a delete as a row with a flag. Plugins get that row as an upsert,
        /// because a target may store the flag. The guard still orders the record as a delete.
        flagged_row: Option<(Payload, Content)>,
    },
}

impl Change {
    pub fn version(&self) -> Option<&Version> {
        match self {
            Self::Upsert { version, .. } => Some(version),
            Self::Delete { version, .. } => version.as_ref(),
        }
    }

    /// The operation that a plugin sees.
    pub fn operation(&self) -> Operation {
        match self {
            Self::Upsert { .. } | Self::Delete { flagged_row: Some(_), .. } => Operation::Upsert,
            Self::Delete { .. } => Operation::Delete,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Body {
    Valid {
        key: Key,
        /// The event's ID, if the contract has a selector for one.
        id: Option<Box<str>>,
        change: Change,
    },
    /// The record can't be decoded, or has no key or no version.
    Invalid { key: Option<Key>, error: String },
    /// The format or the configuration says to drop the record.
    Ignored,
    /// The record is from a held row of this key. Its message was deleted, or no longer decodes to this key.
    Placeholder { key: Key },
}

#[derive(Clone, Debug)]
pub struct Record {
    pub message: Arc<Message>,
    /// The record's index in its message. One message may have several records.
    pub index: u32,
    pub body: Body,
    pub context: Option<Arc<Context>>,
    /// The filter rejects the record, but it has a number in its key's sequence. So the guard still orders it.
    pub filtered: bool,
}

impl Record {
    /// A record with no [`Context`].
    pub fn bare(message: Arc<Message>, index: u32, body: Body) -> Self {
        Self { message, index, body, context: None, filtered: false }
    }

    /// Stands in for a held record that can no longer be decoded from its message.
    pub(crate) fn placeholder(message: Arc<Message>, index: u32, lane: Option<Key>) -> Self {
        let invalid = || Body::Invalid {
            key: None,
            error: "its message no longer contains this record when it is decoded".into(),
        };
        Self::bare(message, index, lane.map_or_else(invalid, |key| Body::Placeholder { key }))
    }

    /// The key whose lane and guard row the record belongs to. Invalid and ignored records have none.
    pub fn lane(&self) -> Option<&Key> {
        match &self.body {
            Body::Valid { key, .. } | Body::Placeholder { key } => Some(key),
            Body::Invalid { .. } | Body::Ignored => None,
        }
    }

    /// See [`Context::topic`].
    pub fn topic(&self) -> &str {
        Context::topic(self.context.as_deref(), &self.message)
    }

    pub fn payload(&self) -> Option<&Payload> {
        match &self.body {
            Body::Valid { change: Change::Upsert { value, .. }, .. }
            | Body::Valid { change: Change::Delete { flagged_row: Some((value, _)), .. }, .. } => Some(value),
            _ => None,
        }
    }

    /// A delete supersedes any record. An upsert supersedes an older upsert only if it has all of the older one's
    /// fields. A flagged delete or a soft delete supersedes nothing, because the row may stay.
    pub(crate) fn supersedes(&self, older: &Self) -> bool {
        let Body::Valid { change, .. } = &self.body else { return false };
        match (change, &older.body) {
            (Change::Delete { flagged_row, .. }, _) => {
                flagged_row.is_none() && !self.context.as_ref().is_some_and(|context| context.is_soft_delete)
            }
            (
                Change::Upsert { fields, .. },
                Body::Valid { change: Change::Upsert { fields: older_fields, .. }, .. },
            ) => fields.covers(older_fields),
            (Change::Upsert { .. }, _) => false,
        }
    }

    /// The time that orders two records whose positions can't be compared, in milliseconds since 1970.
    pub(crate) fn clock(&self) -> Option<i64> {
        let sent = self.context.as_ref().and_then(|context| context.source.as_ref()?.sent);
        sent.or(self.message.timestamp)
    }

    /// Why a record that has a key and a version must not be applied: see [`Context::invalid_reason`], and
    /// [`context::Transformed::failure`].
    pub fn invalid_reason(&self) -> Option<&str> {
        self.step_failure().or(self.context.as_ref()?.invalid_reason.as_deref())
    }

    pub(crate) fn step_failure(&self) -> Option<&str> {
        self.context.as_ref()?.transformed.as_ref()?.failure.as_deref()
    }
}
