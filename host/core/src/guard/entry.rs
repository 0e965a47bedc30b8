//! What the guard judges: a record, where it came from, and what its last attempt gave.

use std::cmp::Ordering;
use std::time::Duration;

use super::held::RowId;
use super::source_order::may_be_misordered;
use super::{ClaimedRow, Fence};
use crate::record::Body;
use crate::record::context::Context;
use crate::record::message::Header;
use crate::{Key, Record};

/// Names one assignment of one partition. Work from an earlier assignment can't move a later assignment's offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AssignmentId(pub(crate) u64);

/// What a buffered record costs beyond its message's bytes: its entry, lane, key and version, and its share of a
/// transaction.
pub(crate) const ENTRY_OVERHEAD: usize = 1_024;

/// A record that has been read and has no outcome yet. The engine queues entries, and the guard judges them.
#[derive(Clone, Debug)]
pub struct Entry {
    pub record: Record,
    pub(crate) origin: Origin,
    pub(crate) cost: usize,
    pub(crate) last_attempt: Option<Box<LastAttempt>>,
    /// The error of a call that has just failed. The guard saves it in the record's claim, and defers the entry.
    pub(crate) unsaved_error: Option<Box<str>>,
    /// A batch has given the entry back with no outcome.
    pub(crate) was_deferred: bool,
    /// This instance has claimed the record in the store. It finishes the record even if it loses the partition.
    pub(crate) claimed: bool,
    /// The fence of the record's last claim by this instance.
    pub(crate) fence: Option<Fence>,
    /// What that claim left in the store, if it has a ticket.
    pub(crate) claimed_row: Option<Box<ClaimedRow>>,
    /// The number that a fenced target has last refused the record with.
    pub(crate) refused: Option<Fence>,
    /// A newer record of the same lane was moved in front of this one. External `latest` only; see
    /// `engine/lanes/records.rs`.
    pub(crate) overtaken: bool,
    pub(crate) handling: Handling,
}

/// How freely a transaction may combine and reorder a record with the other records of its batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Handling {
    Usual,
    /// The record supersedes no other. So one attempt shows all bad records of its key.
    EachRecord,
    /// Like `EachRecord`, and its batch is in arrival order, because foreign keys join the target's rows.
    ArrivalOrder,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    /// From the source. `serial` numbers all records in the order that the pipeline read them.
    Read { assignment_id: AssignmentId, serial: u64 },
    /// From a held row that was due.
    Held(RowId),
}

/// The result of the last attempt to apply a record. The engine sets it, and the guard acts on it when it next judges
/// the record.
#[derive(Clone, Debug)]
pub(crate) enum LastAttempt {
    /// The external call succeeded. The guard stores the record as applied.
    Done,
    /// The record is bad, for this reason. The guard holds it as `failed`.
    Rejected(String),
    /// The attempt failed, and the record waits in memory. The guard admits it again.
    Retrying { error: String, delay: Duration },
    /// The attempt failed, and the record should wait in the store. The guard holds it as `waiting`, due after `delay`.
    MoveToStore { error: String, delay: Duration },
}

impl Entry {
    pub(crate) fn new(record: Record, origin: Origin) -> Self {
        let message_bytes = record.message.size() + record.message.headers.len() * size_of::<Header>();
        let key_bytes = record.lane().map_or(0, |key| key.as_bytes().len());
        let decoded_bytes =
            record.context.as_ref().map_or(0, |context| size_of::<Context>() + context.added_bytes);
        let cost = ENTRY_OVERHEAD + message_bytes + key_bytes + decoded_bytes;
        let handling = Handling::Usual;
        Self {
            record,
            origin,
            cost,
            last_attempt: None,
            unsaved_error: None,
            was_deferred: false,
            claimed: false,
            fence: None,
            claimed_row: None,
            refused: None,
            overtaken: false,
            handling,
        }
    }

    /// Whether the entry's batch is in arrival order, and no later batch runs beside it.
    pub fn is_in_arrival_order(&self) -> bool {
        self.handling == Handling::ArrivalOrder
    }

    pub(crate) fn may_supersede(&self) -> bool {
        self.handling == Handling::Usual
    }

    /// The held row that the record was read from, if any.
    pub fn held_row(&self) -> Option<RowId> {
        match self.origin {
            Origin::Held(row) => Some(row),
            Origin::Read { .. } => None,
        }
    }

    /// Whether the record is known to be in the store, as a held record or as a claim.
    pub fn has_row(&self) -> bool {
        self.claimed || matches!(self.origin, Origin::Held(_))
    }

    /// For a successful call to a fenced target: the guard row that its claim left. A store may put this in the snapshot
    /// without reading the row, if it then finds the ticket still open.
    pub fn expected_row(&self) -> Option<&ClaimedRow> {
        self.claimed_row
            .as_deref()
            .filter(|_| matches!(self.last_attempt.as_deref(), Some(LastAttempt::Done)))
    }

    /// The assignment whose end drops this entry. An entry that has a row in the store is never dropped.
    pub(crate) fn assignment_id(&self) -> Option<AssignmentId> {
        match self.origin {
            Origin::Read { assignment_id, .. } if !self.claimed => Some(assignment_id),
            _ => None,
        }
    }

    /// What the entry counts against the buffer.
    pub(crate) fn cost(&self) -> usize {
        self.cost
    }

    pub(crate) fn lane(&self) -> LaneId {
        self.record.lane().cloned()
    }

    /// Whether this record is newer than `older` and supersedes it, and neither has a row in the store or has been
    /// overtaken.
    pub(crate) fn may_overtake(&self, older: &Self) -> bool {
        let may_be_reordered = |entry: &Self| !entry.has_row() && !entry.overtaken;
        may_be_reordered(self) && may_be_reordered(older) && self.replaces(older)
    }

    /// Like [`Entry::may_overtake`], for two held records at which this instance has made no attempt. Only the guard
    /// can reorder those, because it knows their queue.
    pub(crate) fn may_overtake_in_queue(&self, older: &Self) -> bool {
        let is_untried = |entry: &Self| entry.held_row().is_some() && !entry.claimed;
        is_untried(self) && is_untried(older) && self.replaces(older)
    }

    fn replaces(&self, older: &Self) -> bool {
        let (Body::Valid { change, .. }, Body::Valid { change: theirs, .. }) =
            (&self.record.body, &older.record.body)
        else {
            return false;
        };
        let Some((version, older_version)) = change.version().zip(theirs.version()) else { return false };
        version.compare(older_version) == Some(Ordering::Greater)
            && !may_be_misordered(&self.record, version, older_version)
            && self.record.invalid_reason().is_none()
            && self.record.supersedes(&older.record)
    }
}

/// A lane's key. Records that have no key share one lane.
pub(crate) type LaneId = Option<Key>;
