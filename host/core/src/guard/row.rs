//! The guard row: what the store remembers about each key.

use std::cmp::Ordering;

use super::{Fence, PendingRecord};
use crate::record::content::Content;
use crate::record::{Change, Operation};
use crate::{LogId, Message, Offset, Record, Version};

/// What the store keeps for one key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GuardRow {
    /// `None` until a record of the key has been applied.
    pub applied: Option<AppliedVersion>,
    /// The record whose external call is under way, unless that record has a held row.
    pub pending: Option<Box<PendingRecord>>,
    /// The last fence that a record of the key was given. Only a fenced plugin's keys have one.
    pub fence: Option<Fence>,
    /// Whether the key has open `failed` or `lost` records outside its queue. If not, the store need not look for any.
    pub has_failed: bool,
    /// Whether one of those records is `lost`.
    pub has_lost: bool,
    /// Whether the key has a queue of held records. If not, the store need not look for one.
    pub has_queue: bool,
    /// Whether a record of the key was ever held as a `jump`. If not, no record with a higher version is a copy of one.
    pub had_jump: bool,
    /// The target may have a version that `guard forget` declared wrong, so the next record must overwrite it.
    pub overwrites_target: bool,
}

/// A record as a guard row describes it: its version, what it does to its key, and where it was read.
///
/// In a guard row, it is the last record that the key has applied, and variables call it `applied`. The type also
/// describes records that are not applied: a held record, and the record being judged, which is called `incoming`.
///
/// There are three comparisons, and they can disagree:
///
/// | call | compares | an upsert and a later delete, both at version 5 |
/// | --- | --- | --- |
/// | `a.version.compare(&b.version)` | only the versions | equal |
/// | `a.compare_with_tiebreaks(b)` | the versions, then the kind of change | the upsert is less |
/// | `a.compare_arrival(b)` | offsets, or timestamps across partitions | the upsert is less |
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AppliedVersion {
    pub version: Version,
    pub change: AppliedChange,
    pub log: LogId,
    pub offset: Offset,
    /// In a guard row, this is the highest timestamp of all records that the key has applied.
    pub timestamp: Option<i64>,
}

/// What was done to a key at its applied version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppliedChange {
    Upsert(Content),
    /// `keylane guard seed` took the version from a table, so the record's content and offset are unknown.
    Seed,
    /// `deletes.rs` has a table of the kinds of delete.
    Delete {
        /// The saved version is not the delete's own: the delete had none, or `extend_delete` has raised it.
        /// Such a delete removes whatever was read before it, at any version.
        by_offset: bool,
        /// The delete came as a row with a flag, and the target may have kept that row.
        flagged: bool,
    },
}

/// Stored as the content of a seed.
const SEED_CONTENT: Content = Content([0; 16]);

/// The stored encoding, which must not change.
impl AppliedChange {
    pub fn from_columns(content: Option<Content>, by_offset: bool, flagged: bool) -> Self {
        match content {
            Some(SEED_CONTENT) => Self::Seed,
            Some(content) => Self::Upsert(content),
            None => Self::Delete { by_offset, flagged },
        }
    }

    pub fn content_column(self) -> Option<Content> {
        match self {
            Self::Upsert(content) => Some(content),
            Self::Seed => Some(SEED_CONTENT),
            Self::Delete { .. } => None,
        }
    }

    pub fn is_by_offset(self) -> bool {
        matches!(self, Self::Delete { by_offset: true, .. })
    }

    pub fn is_flagged(self) -> bool {
        matches!(self, Self::Delete { flagged: true, .. })
    }
}

impl AppliedVersion {
    pub(super) fn upsert(record: &Record, version: Version, content: Content) -> Self {
        Self::new(record, version, AppliedChange::Upsert(content))
    }

    pub(super) fn delete(record: &Record, version: Version) -> Self {
        let flagged = record.payload().is_some();
        Self::new(record, version, AppliedChange::Delete { by_offset: false, flagged })
    }

    /// For a delete that has no version of its own, and counts as a delete at `version`.
    pub(super) fn versionless_delete(record: &Record, version: Version) -> Self {
        let flagged = record.payload().is_some();
        Self::new(record, version, AppliedChange::Delete { by_offset: true, flagged })
    }

    fn new(record: &Record, version: Version, change: AppliedChange) -> Self {
        let Message { log, offset, .. } = &*record.message;
        Self { version, change, log: log.id, offset: *offset, timestamp: record.clock() }
    }

    /// A seed was not read from Kafka, so it gets a log and an offset that no record has.
    pub(super) fn seed(version: Version) -> Self {
        Self { version, change: AppliedChange::Seed, log: LogId(0), offset: Offset(-1), timestamp: None }
    }

    /// A seed below all versions, which keeps the offset of this record.
    pub(super) fn without_version(&self) -> Self {
        Self { version: Version::default(), change: AppliedChange::Seed, ..self.clone() }
    }

    /// Whether this is what `guard forget` leaves of a version in `every` and `sequence`.
    pub fn is_forgotten(&self) -> bool {
        self.is_seed() && self.version.0.is_empty()
    }

    pub fn is_seed(&self) -> bool {
        self.change == AppliedChange::Seed
    }

    /// Whether the target kept this record out, because its row has a higher version. As after a seed, the key has
    /// reached this version and the row's content is unknown. Unlike a seed, the record has an offset.
    pub fn is_kept_out(&self) -> bool {
        self.is_seed() && self.offset >= Offset(0) && !self.is_forgotten()
    }

    pub fn is_delete(&self) -> bool {
        matches!(self.change, AppliedChange::Delete { .. })
    }

    pub fn operation(&self) -> Operation {
        if self.is_delete() { Operation::Delete } else { Operation::Upsert }
    }

    /// Whether both are deletes, or both are upserts of the same content.
    pub(super) fn has_same_content(&self, other: &Self) -> bool {
        self.change.content_column() == other.change.content_column()
    }

    /// Whether this was sent after `earlier`, with other content.
    pub(super) fn revises(&self, earlier: &Self) -> bool {
        !self.has_same_content(earlier) && earlier.compare_arrival(self) == Some(Ordering::Less)
    }

    pub(super) fn is_at_version_of(&self, other: &Self) -> bool {
        self.version.compare(&other.version) == Some(Ordering::Equal)
    }

    /// Whether `change` is a flagged delete, and this is an upsert of its row.
    ///
    /// Store format 1 saved a row with `__deleted: true` as an upsert. When that record is redelivered, it is now
    /// decoded as a delete, and must still be recognised as a duplicate.
    pub(super) fn is_upsert_of_flagged_row(&self, change: &Change) -> bool {
        matches!(change, Change::Delete { flagged_row: Some((_, content)), .. }
            if self.change == AppliedChange::Upsert(*content))
    }

    /// Compares by version, and breaks a tie by the kind of change. `None` means that the two come from different
    /// logs and have the same timestamp.
    ///
    /// A delete sorts just after the upsert with the same version, because it deletes that version. If the
    /// version is a position in a source database's log, the delete sorts just before the upsert: Debezium
    /// sends an update of a primary key as a delete and then a create.
    pub(super) fn compare_with_tiebreaks(&self, other: &Self) -> Option<Ordering> {
        let by_operation = self.operation().cmp(&other.operation());
        // A tombstone sorts after a flagged delete, because it removes the row that the flag left in the target.
        let by_flag = other.change.is_flagged().cmp(&self.change.is_flagged());
        match self.version.compare(&other.version) {
            Some(Ordering::Equal) if self.version.source_position().is_some() => Some(by_operation.reverse()),
            Some(by_version) => Some(by_version.then(by_operation).then(by_flag)),
            None => self.compare_timestamps(other),
        }
    }

    /// The newer of two versions of one key.
    pub fn later(self, other: Self) -> Self {
        if other.compare_with_tiebreaks(&self) == Some(Ordering::Greater) { other } else { self }
    }

    /// Compares by offset within one partition, and otherwise by timestamp. `None` means equal timestamps.
    pub(super) fn compare_arrival(&self, other: &Self) -> Option<Ordering> {
        if self.log == other.log {
            Some(self.offset.cmp(&other.offset))
        } else {
            self.compare_timestamps(other)
        }
    }

    pub(super) fn is_earlier_in_partition(&self, other: &Self) -> bool {
        self.log == other.log && self.offset < other.offset
    }

    fn compare_timestamps(&self, other: &Self) -> Option<Ordering> {
        Some(self.timestamp.cmp(&other.timestamp)).filter(|order| order.is_ne())
    }
}
