//! Held records: what cannot be applied now, and is kept in the store with a reason.

use crate::guard::Mark;
use crate::{Key, Offset, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The plugin or the database rejected it.
    Failed,
    /// It can't be decoded, or has no key or version.
    Invalid,
    /// Its version was applied with other content, or nothing says which of the two is newer.
    Conflict,
}

impl Reason {
    pub const ALL: [Self; 3] = [Self::Failed, Self::Invalid, Self::Conflict];

    /// What stores keep and people see.
    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Invalid => "invalid",
            Self::Conflict => "conflict",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.name().eq_ignore_ascii_case(name))
    }
}

/// Names one delivery of a record, so that a redelivery finds its row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HeldId {
    pub topic: String,
    pub partition: i32,
    pub offset: Offset,
    pub index: u32,
    /// A digest of the message, because a recreated topic uses the same offsets again.
    pub fingerprint: [u8; 16],
}

impl HeldId {
    pub fn of(record: &Record) -> Self {
        let message = &record.message;
        Self {
            topic: message.log.topic.clone(),
            partition: message.log.partition,
            offset: message.offset,
            index: record.index,
            fingerprint: message.fingerprint(),
        }
    }
}

/// A record for the store to hold.
#[derive(Clone, Debug)]
pub struct Hold {
    pub record: Record,
    pub key: Option<Key>,
    pub reason: Reason,
    pub error: String,
    /// What it would have left in its guard row. Invalid records have none.
    pub mark: Option<Mark>,
}

/// A held `failed` record, which a newer version releases.
#[derive(Clone, Debug)]
pub struct Failed {
    pub id: HeldId,
    pub mark: Mark,
}
