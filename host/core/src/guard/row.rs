//! Guard rows, and how a record compares with one.

use std::cmp::Ordering;

use crate::record::Operation;
use crate::record::content::Content;
use crate::{LogId, Message, Offset, Record, Version};

/// The content of a seed.
const UNKNOWN: Content = Content([0; 16]);

/// What the store keeps for one key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GuardRow {
    /// How far the key has come. It has none while all of its records have failed.
    pub applied: Option<AppliedVersion>,
    /// Whether it has open `failed` records outside a queue, so that other keys cost no look-up.
    pub has_failed: bool,
    /// Whether it has held records that wait their turn, or a claim.
    pub has_queue: bool,
}

/// What a record leaves in its guard row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AppliedVersion {
    pub version: Version,
    /// A delete has none.
    pub content: Option<Content>,
    pub log: LogId,
    pub offset: Offset,
    /// In a guard row, the highest of all that the key has applied.
    pub timestamp: Option<i64>,
    /// It is a delete that had no version, and so deletes whatever was read before it.
    pub by_offset: bool,
    /// It is a delete that came as a flagged row, which the target may have kept.
    pub flagged: bool,
}

impl AppliedVersion {
    pub(super) fn new(record: &Record, version: Version, content: Option<Content>) -> Self {
        let Message { log, offset, .. } = &*record.message;
        let flagged = content.is_none() && record.payload().is_some();
        Self {
            version,
            content,
            log: log.id,
            offset: *offset,
            timestamp: record.clock(),
            by_offset: false,
            flagged,
        }
    }

    /// Of a delete that has no version of its own, and counts as one at `version`.
    pub(super) fn versionless(record: &Record, version: Version) -> Self {
        Self { by_offset: true, ..Self::new(record, version, None) }
    }

    /// From a table, which has neither the record's content nor where it was read.
    pub(super) fn seed(version: Version) -> Self {
        Self {
            version,
            content: Some(UNKNOWN),
            log: LogId(0),
            offset: Offset(-1),
            timestamp: None,
            by_offset: false,
            flagged: false,
        }
    }

    pub fn is_seed(&self) -> bool {
        self.content == Some(UNKNOWN)
    }

    pub fn operation(&self) -> Operation {
        if self.content.is_some() { Operation::Upsert } else { Operation::Delete }
    }

    /// Compares by version. `None` is a tie between logs.
    ///
    /// A delete sorts just after the upsert at its version, since it deletes that version. At one position in a source's
    /// log it sorts just before: Debezium sends an update of the primary key as a delete and then a create.
    pub(super) fn compare(&self, other: &Self) -> Option<Ordering> {
        let by_operation = self.operation().cmp(&other.operation());
        match self.version.compare(&other.version) {
            Some(Ordering::Equal) if self.version.source_position().is_some() => Some(by_operation.reverse()),
            // A tombstone removes the row that a flag has only marked.
            Some(order) => Some(order.then(by_operation).then(other.flagged.cmp(&self.flagged))),
            None => self.compare_clocks(other),
        }
    }

    /// Of two marks of one key, the one that is applied later.
    pub fn later(self, other: Self) -> Self {
        if other.compare(&self) == Some(Ordering::Greater) { other } else { self }
    }

    /// Compares by where the two were read. `None` is a tie between logs.
    pub(super) fn compare_arrival(&self, other: &Self) -> Option<Ordering> {
        if self.log == other.log { Some(self.offset.cmp(&other.offset)) } else { self.compare_clocks(other) }
    }

    pub(super) fn is_earlier_in_partition(&self, other: &Self) -> bool {
        self.log == other.log && self.offset < other.offset
    }

    fn compare_clocks(&self, other: &Self) -> Option<Ordering> {
        Some(self.timestamp.cmp(&other.timestamp)).filter(|order| order.is_ne())
    }
}
