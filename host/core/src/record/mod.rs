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
    /// A tombstone may have no version of its own.
    Delete {
        version: Option<Version>,
        /// A flattened change stream may send a delete as a row with a flag. Plugins get that row as an upsert,
        /// since a target may store the flag. The guard orders it as the delete that it is.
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

    /// What a plugin is told.
    pub fn operation(&self) -> Operation {
        match self {
            Self::Upsert { .. } | Self::Delete { flagged_row: Some(_), .. } => Operation::Upsert,
            Self::Delete { .. } => Operation::Delete,
        }
    }

    /// A delete supersedes anything. An upsert supersedes only an upsert whose fields it all has.
    pub(crate) fn supersedes(&self, older: &Record) -> bool {
        match (self, &older.body) {
            (Self::Delete { flagged_row, .. }, _) => flagged_row.is_none(),
            (
                Self::Upsert { fields, .. },
                Body::Valid { change: Self::Upsert { fields: theirs, .. }, .. },
            ) => fields.covers(theirs),
            (Self::Upsert { .. }, _) => false,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Body {
    Valid {
        key: Key,
        /// The event's own, where the contract has a selector for it.
        id: Option<Box<str>>,
        change: Change,
    },
    /// It can't be decoded, or has no key or no version.
    Invalid { key: Option<Key>, error: String },
    /// The format or the configuration says to drop it.
    Ignored,
    /// A held row of this key whose message is gone, or no longer decodes to that key.
    Unread { key: Key },
}

#[derive(Clone, Debug)]
pub struct Record {
    pub message: Arc<Message>,
    /// Its place among the records of its message.
    pub index: u32,
    pub body: Body,
    pub context: Option<Arc<Context>>,
    /// The filter drops it, yet it has a number in its key's sequence, and so takes its turn.
    pub filtered: bool,
}

impl Record {
    /// One that the format has no more to say about.
    pub fn bare(message: Arc<Message>, index: u32, body: Body) -> Self {
        Self { message, index, body, context: None, filtered: false }
    }

    /// A held record that its message no longer gives.
    pub(crate) fn unread(message: Arc<Message>, index: u32, lane: Option<Key>) -> Self {
        let invalid = || Body::Invalid { key: None, error: "its message no longer decodes to it".into() };
        Self::bare(message, index, lane.map_or_else(invalid, |key| Body::Unread { key }))
    }

    /// The key whose lane and guard row it belongs to. Invalid and ignored records have none.
    pub fn lane(&self) -> Option<&Key> {
        match &self.body {
            Body::Valid { key, .. } | Body::Unread { key } => Some(key),
            Body::Invalid { .. } | Body::Ignored => None,
        }
    }

    pub fn payload(&self) -> Option<&Payload> {
        match &self.body {
            Body::Valid { change: Change::Upsert { value, .. }, .. }
            | Body::Valid { change: Change::Delete { flagged_row: Some((value, _)), .. }, .. } => Some(value),
            _ => None,
        }
    }

    /// What decides where positions don't compare, in milliseconds since 1970.
    pub(crate) fn clock(&self) -> Option<i64> {
        let sent = self.context.as_ref().and_then(|context| context.source.as_ref()?.sent);
        sent.or(self.message.timestamp)
    }

    pub(crate) fn objection(&self) -> Option<&str> {
        self.context.as_ref()?.objection.as_deref()
    }
}
