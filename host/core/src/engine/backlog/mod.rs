//! The backlog: every record that has been read and has no outcome yet.
//!
//! It keeps three accounts of those records in step: their [lanes](super::lanes), their partitions'
//! [offsets](super::offsets), and their bytes in the buffer.

mod answers;
mod batches;
mod outages;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

pub use answers::Answer;
pub(super) use outages::Permit;

use super::batch::Batch;
use super::breaker::CircuitBreaker;
use super::consecutive_failures::ConsecutiveFailures;
use super::lanes::Lanes;
use super::offsets::PartitionOffsets;
use super::rate_limiter::RateLimiter;
use crate::guard::held::RowId;
use crate::guard::{AssignmentId, Entry, Origin};
use crate::{Key, Offset, OutcomeCounts, Record};

/// The most held rows that are in the backlog at once.
const MAX_HELD_ROWS: usize = 4_096;

/// What the backlog may keep and hand out.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// In bytes.
    pub buffer: usize,
    /// The average time between two records. Zero means no limit.
    pub interval: Duration,
    /// `None` if the plugin runs inside the transaction.
    pub calls: Option<CallPolicy>,
    /// `None` unless an external plugin asks for full calls.
    pub linger: Option<Linger>,
}

/// How long a record may wait for a call to fill.
#[derive(Clone, Copy, Debug)]
pub struct Linger {
    pub time: Duration,
    pub records_per_call: usize,
}

/// For an external plugin.
#[derive(Clone, Copy, Debug)]
pub struct CallPolicy {
    /// The most lanes that have a claim at once.
    pub max_claims: usize,
    /// Whether a lane's newest record goes before the older records that it supersedes, which then need no call.
    pub newest_first: bool,
    /// `errors.attempts`.
    pub max_attempts: u32,
}

impl Default for Policy {
    fn default() -> Self {
        Self { buffer: usize::MAX, interval: Duration::ZERO, calls: None, linger: None }
    }
}

/// The most that one batch takes, not counting answers. A batch always takes one record, however large.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    pub lanes: usize,
    pub bytes: usize,
}

/// How many more held rows the backlog takes.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub rows: usize,
    pub bytes: usize,
}

#[derive(Debug, Default)]
pub struct Backlog {
    policy: Policy,
    lanes: Lanes,
    partitions: BTreeMap<AssignmentId, PartitionOffsets>,
    last_assignment_id: u64,
    /// What all unfinished records count against the buffer.
    bytes: usize,
    /// The held rows whose records are here, and their part of `bytes`.
    held_rows: HashSet<RowId>,
    held_row_bytes: usize,
    /// How many held rows were here when the poller last brought one, or was last asked for more.
    held_rows_at_last_poll: usize,
    /// Batches that were taken and not given back.
    running_batches: usize,
    /// Whether batches are in arrival order, and run one at a time.
    keeps_arrival_order: bool,
    /// Claims that were handed out and not answered.
    open_claims: usize,
    /// For an external plugin, how many records a batch takes from a lane after the first. A lane has one call at a
    /// time, so this is zero while every record needs a call. It grows while records need none, as when a topic is read
    /// again.
    lookahead: usize,
    rate_limiter: RateLimiter,
    /// During an outage, nothing starts before this time.
    waiting_until: Duration,
    /// How many outages calls have reported since a call last got a definite answer.
    outages_in_a_row: u32,
    breaker: CircuitBreaker,
    counts: OutcomeCounts,
    bad_records: ConsecutiveFailures,
    most_bad_records_in_a_row: u64,
}

/// Taking records in.
impl Backlog {
    pub(crate) fn new(policy: Policy) -> Self {
        let mut backlog = Self::default();
        backlog.set_policy(policy);
        backlog
    }

    /// Every record stays, even above a lower limit. A wait for an outage ends, since the new plugin didn't ask for it.
    pub(crate) fn set_policy(&mut self, policy: Policy) {
        self.policy = policy;
        self.rate_limiter = RateLimiter::new(policy.interval);
        self.waiting_until = Duration::ZERO;
        self.outages_in_a_row = 0;
        self.change_breaker(|breaker| *breaker = CircuitBreaker::default());
        self.lanes.set_buffer(policy.buffer);
    }

    /// Starts to track a partition.
    pub(crate) fn assign(&mut self) -> AssignmentId {
        self.last_assignment_id += 1;
        let assignment_id = AssignmentId(self.last_assignment_id);
        self.partitions.insert(assignment_id, PartitionOffsets::default());
        assignment_id
    }

    /// Drops the records of these assignments that are in no batch. They stay unfinished, so no commit passes them.
    pub(crate) fn drop_queued(&mut self, assignment_ids: &[AssignmentId]) {
        self.lanes.retain(|entry| {
            let is_dropped = entry.assignment_id().is_some_and(|id| assignment_ids.contains(&id));
            self.bytes -= if is_dropped { entry.cost() } else { 0 };
            !is_dropped
        });
        self.close_breaker_if_empty();
    }

    /// Ends these assignments. A batch that still has their records moves no offset.
    pub(crate) fn revoke(&mut self, assignment_ids: &[AssignmentId]) {
        self.drop_queued(assignment_ids);
        self.partitions.retain(|id, _| !assignment_ids.contains(id));
    }

    /// Takes in the records of the message at `offset`.
    pub(crate) fn push(&mut self, assignment_id: AssignmentId, offset: Offset, records: Vec<Record>) {
        let Some(offsets) = self.partitions.get_mut(&assignment_id) else { return };
        offsets.read(offset, records.len());
        for record in records {
            let entry = Entry::new(record, Origin::Read { assignment_id, serial: self.counts.read });
            self.counts.read += 1;
            self.bytes += entry.cost();
            self.lanes.push(entry);
        }
    }

    /// Takes in the record of a held row, unless that row is here already.
    pub(crate) fn push_due_row(&mut self, row: RowId, record: Record) {
        if self.held_rows.insert(row) {
            let entry = Entry::new(record, Origin::Held(row));
            self.bytes += entry.cost();
            self.held_row_bytes += entry.cost();
            self.held_rows_at_last_poll = self.held_rows.len();
            if self.sends_newest_first() {
                self.lanes.push_before_unsaved(entry)
            } else {
                self.lanes.push(entry)
            }
        }
    }

    fn sends_newest_first(&self) -> bool {
        self.policy.calls.is_some_and(|calls| calls.newest_first)
    }

    /// The transaction that has `finished` these entries has made held rows due. They may be the next rows of those keys.
    pub(crate) fn expect_held_rows(&self, batch: &mut Batch, finished: &[Entry]) {
        if self.sends_newest_first() {
            let held = finished.iter().filter(|entry| entry.held_row().is_some());
            batch.lanes_awaiting_rows.extend(held.map(Entry::lane));
        }
    }

    /// Whether to poll for due rows that the last poll had to leave in the store. A poll reads past all rows that are
    /// here, so it waits until half of them have gone. A poll for each row that goes would cost quadratic time.
    pub(crate) fn asks_for_held_rows(&mut self) -> bool {
        let asks = self.held_rows.len() <= self.held_rows_at_last_poll / 2;
        if asks {
            self.held_rows_at_last_poll = self.held_rows.len();
        }
        asks
    }

    /// The partition has no more messages below `offset`.
    pub(crate) fn skip_to(&mut self, assignment_id: AssignmentId, offset: Offset) {
        if let Some(offsets) = self.partitions.get_mut(&assignment_id) {
            offsets.skip_to(offset);
        }
    }
}

/// What drivers read.
impl Backlog {
    /// The offset that may be committed for an assignment. `None` until its start is known.
    pub fn committable(&self, assignment_id: AssignmentId) -> Option<Offset> {
        self.partitions.get(&assignment_id)?.committable()
    }

    /// The size of the buffer.
    pub fn capacity(&self) -> usize {
        self.policy.buffer
    }

    /// What all unfinished records count against the buffer.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn has_room(&self) -> bool {
        self.bytes < self.policy.buffer
    }

    /// Whether waiting for more records is pointless.
    pub(super) fn is_nearly_full(&self) -> bool {
        self.bytes >= self.policy.buffer / 16 * 15
    }

    /// Whether a lane that waits unclaimed may save calls, and the plugin lets records wait.
    pub(super) fn collects_newer_records(&self) -> bool {
        self.sends_newest_first() && self.policy.linger.is_some()
    }

    pub(super) fn linger(&self) -> Option<Linger> {
        self.policy.linger
    }

    pub(super) fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    /// The held rows whose records are here.
    pub fn held_rows(&self) -> &HashSet<RowId> {
        &self.held_rows
    }

    /// Held rows have room of their own, because the records that fill the buffer may be waiting for them.
    pub fn room_for_held_rows(&self) -> Room {
        Room {
            rows: MAX_HELD_ROWS.saturating_sub(self.held_rows.len()),
            bytes: (self.policy.buffer / 4).saturating_sub(self.held_row_bytes),
        }
    }

    /// Whether a claim has no answer yet, or an answer is not confirmed yet.
    pub fn has_calls(&self) -> bool {
        self.open_claims > 0 || self.lanes.has_answers()
    }

    /// The keys whose claims this instance has not ended, sorted. It is complete only while the backlog is idle.
    pub fn claimed_keys(&self) -> Vec<Key> {
        let claimed = self.lanes.entries().filter(|entry| entry.claimed);
        BTreeSet::from_iter(claimed.filter_map(Entry::lane)).into_iter().collect()
    }

    /// Whether no batch or call is under way. Records may still be waiting.
    pub fn is_idle(&self) -> bool {
        self.running_batches == 0 && !self.has_calls()
    }

    /// Whether every record from the source has its outcome.
    pub fn is_drained(&self) -> bool {
        self.bytes == self.held_row_bytes
    }

    pub fn counts(&self) -> OutcomeCounts {
        self.counts
    }

    /// The longest run of records, in the order that they were read, that were held as `failed` or `invalid`.
    pub(crate) fn most_bad_records_in_a_row(&self) -> u64 {
        self.most_bad_records_in_a_row
    }
}
