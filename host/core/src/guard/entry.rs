//! What the guard judges: a record, where it came from, and what its last attempt gave.

use std::cmp::Ordering;
use std::time::Duration;

use super::held::RowId;
use super::source_order::may_be_misordered;
use crate::record::Body;
use crate::record::context::Context;
use crate::record::message::Header;
use crate::{Key, Record};

/// Names one assignment of one partition. Work of an earlier assignment can't move a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AssignmentId(pub(crate) u64);

/// What a buffered record costs beyond its message's bytes: its entry, lane, key and version, and
/// its share of a transaction.
pub(crate) const ENTRY_OVERHEAD: usize = 1_024;

/// A record between being read and having an outcome.
#[derive(Clone, Debug)]
pub struct Entry {
    pub record: Record,
    pub(crate) origin: Origin,
    pub(crate) cost: usize,
    pub(crate) last_attempt: Option<Box<LastAttempt>>,
    /// It has a claim in the store, so this instance sees it through even if it loses the partition.
    pub(crate) claimed: bool,
    /// A newer record of its lane has gone before it.
    pub(crate) overtaken: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Origin {
    /// `serial` is its place among all that the pipeline has read.
    Read {
        assignment_id: AssignmentId,
        serial: u64,
    },
    Held(RowId),
}

/// What came of the last try at a record. The guard acts on it when it is the record's turn.
#[derive(Clone, Debug)]
pub(crate) enum LastAttempt {
    /// Its external call was answered.
    Done,
    Rejected(String),
    /// It is to be tried again.
    Resting {
        why: String,
        delay: Duration,
    },
    /// It is to wait in the store.
    Parked {
        why: String,
        delay: Duration,
    },
}

impl Entry {
    pub(crate) fn new(record: Record, origin: Origin) -> Self {
        let (message, key) = (&record.message, record.lane().map_or(0, |key| key.as_bytes().len()));
        let decoded = record.context.as_ref().map_or(0, |context| size_of::<Context>() + context.added_bytes);
        let cost =
            ENTRY_OVERHEAD + message.size() + message.headers.len() * size_of::<Header>() + key + decoded;
        Self { record, origin, cost, last_attempt: None, claimed: false, overtaken: false }
    }

    /// Its row, if a sweep brought it.
    pub fn held_row(&self) -> Option<RowId> {
        match self.origin {
            Origin::Held(row) => Some(row),
            Origin::Read { .. } => None,
        }
    }

    /// Whether it is known to be in the store.
    pub fn has_row(&self) -> bool {
        self.assignment_id().is_none()
    }

    /// The assignment whose end drops it.
    pub(crate) fn assignment_id(&self) -> Option<AssignmentId> {
        match self.origin {
            Origin::Read { assignment_id, .. } if !self.claimed => Some(assignment_id),
            _ => None,
        }
    }

    /// What it counts against the buffer.
    pub(crate) fn cost(&self) -> usize {
        self.cost
    }

    pub(crate) fn lane(&self) -> LaneId {
        self.record.lane().cloned()
    }

    /// Whether both are untried records from Kafka, and this one is newer and supersedes `older`.
    pub(crate) fn may_overtake(&self, older: &Self) -> bool {
        let is_untried = |entry: &Self| !entry.has_row() && !entry.overtaken;
        let (Body::Valid { change, .. }, Body::Valid { change: theirs, .. }) =
            (&self.record.body, &older.record.body)
        else {
            return false;
        };
        let Some((version, older_version)) = change.version().zip(theirs.version()) else { return false };
        is_untried(self)
            && is_untried(older)
            && version.compare(older_version) == Some(Ordering::Greater)
            && !may_be_misordered(&self.record, version, older_version)
            && self.record.objection().is_none()
            && change.supersedes(&older.record)
    }
}

/// A lane's key. Records without one share a lane.
pub(crate) type LaneId = Option<Key>;
