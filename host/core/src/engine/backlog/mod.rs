//! The backlog: every record that has been read and has no outcome yet.
//!
//! It keeps three accounts of those records in step: their [lanes](super::lanes), their partitions'
//! [offsets](super::offsets), and their bytes in the buffer.

mod answers;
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
use super::lanes::{Lanes, Quota};
use super::offsets::PartitionOffsets;
use super::rate_limiter::RateLimiter;
use crate::guard::held::{Reason, RowId};
use crate::guard::{AssignmentId, Claim, Disposition, Entry, Origin};
use crate::{Key, Offset, Outcome, OutcomeCounts, Record};

/// The most held rows that are in the backlog at once.
const MAX_HELD_ROWS: usize = 4_096;

/// The limit of [`Backlog::lookahead`].
const MAX_LOOKAHEAD: usize = 256;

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

/// Handing records out in batches, and taking those back.
impl Backlog {
    /// A batch of waiting records, which must come back through [`Backlog::give_back`]. Answers are handed out
    /// whatever the limits.
    pub(crate) fn take(&mut self, now: Duration, limits: BatchLimits) -> Option<Batch> {
        let calls = self.policy.calls;
        let lanes = if self.is_waiting(now) { 0 } else { limits.lanes.min(self.room_for_claims()) };
        let probe = self.breaker.due_probe(now).filter(|_| lanes > 0);
        if let Some(choice) = probe {
            self.lanes.prefer(choice);
        }
        let answered_lanes = self.lanes.answered_count();
        // A rate limit would otherwise let the records of a call through one by one.
        let records = match (self.rate_limiter.allowance(now), self.policy.linger) {
            (allowed @ 1.., Some(linger)) => allowed.max(linger.records_per_call),
            (allowed, _) => allowed,
        };
        let quota = Quota {
            lanes: if self.breaker.is_open() { usize::from(probe.is_some()) } else { lanes },
            bytes: limits.bytes,
            records,
            records_per_lane: calls.map_or(usize::MAX, |_| 1 + self.lookahead),
            retries_go_alone: calls.is_none(),
            newest_first: self.sends_newest_first(),
        };
        let (batch, records) = match self.keeps_arrival_order {
            true if self.running_batches > 0 => return None,
            true => self.lanes.take_in_arrival_order(now, quota, self.counts.applied)?,
            false => self.lanes.take(now, quota, self.counts.applied)?,
        };
        if let Some(lane) = batch.lanes.get(answered_lanes).filter(|_| probe.is_some()) {
            self.breaker.choose_probe(lane.clone());
        }
        self.rate_limiter.charge(now, records);
        self.running_batches += 1;
        Some(batch)
    }

    /// Foreign keys join the rows of the target. From now on, records reach it in the order that they were read.
    pub(crate) fn keep_arrival_order(&mut self) {
        self.keeps_arrival_order = true;
    }

    fn room_for_claims(&self) -> usize {
        self.policy.calls.map_or(usize::MAX, |calls| calls.max_claims.saturating_sub(self.open_claims))
    }

    /// When [`Backlog::take`] will next have a batch, if nothing else happens.
    pub(crate) fn next_ready(&self) -> Option<Duration> {
        if self.lanes.has_answers() {
            return Some(Duration::ZERO);
        }
        if self.keeps_arrival_order && self.running_batches > 0 {
            return None;
        }
        let ready_at = self.lanes.next_ready().filter(|_| self.room_for_claims() > 0)?;
        Some(ready_at.max(self.breaker.next_call_at()?).max(self.waiting_until).max(self.rate_limiter.next()))
    }

    /// There is an outage: start nothing before `until`.
    pub(crate) fn wait_until(&mut self, until: Duration) {
        self.waiting_until = self.waiting_until.max(until);
    }

    pub(crate) fn is_waiting(&self, now: Duration) -> bool {
        now < self.waiting_until
    }

    /// The batch's current transaction has committed, with these dispositions. Returns the entries that are finished.
    pub(crate) fn finish(&mut self, batch: &mut Batch, dispositions: Vec<Disposition>) -> Vec<Entry> {
        let claims = dispositions.iter().filter(|done| matches!(done, Disposition::Claimed(_))).count();
        batch.claims.reserve(claims);
        batch.claimed_lanes.reserve(claims);
        let mut finished = Vec::with_capacity(dispositions.len() - claims);
        // Stale, duplicate and held records, for example.
        let mut never_reached_plugin = 0;
        let mut overtaken = 0;
        let mut deferred = 0;
        let mut lanes_left_in_store = foldhash::HashSet::default();
        for (mut entry, disposition) in batch.committed().into_iter().zip(dispositions) {
            match disposition {
                Disposition::Deferred => {
                    // Saving an error is not charged to the rate.
                    deferred += usize::from(entry.unsaved_error.is_none());
                    entry.was_deferred = true;
                    batch.deferred.push(entry);
                }
                Disposition::Claimed(admission) => {
                    batch.claimed_lanes.insert(entry.lane());
                    batch.claims.push(Claim::new(entry, *admission));
                }
                Disposition::Done(_) | Disposition::LeftInStore => {
                    if disposition != Disposition::Done(Outcome::Applied) && entry.last_attempt.is_none() {
                        never_reached_plugin += 1;
                        overtaken += usize::from(entry.overtaken);
                    }
                    if disposition == Disposition::LeftInStore {
                        lanes_left_in_store.insert(entry.lane());
                    }
                    // The call won't be repeated, so the lane's next record needs no delay.
                    if entry.unsaved_error.is_some() {
                        self.lanes.clear_retry_state(&entry.lane());
                    }
                    self.remove(&entry, &disposition);
                    finished.push(entry);
                }
            }
        }
        // If a held row stayed in the store, so will the rows behind it. Judging them would only lock their key,
        // which another instance may be working on.
        for lane in lanes_left_in_store.difference(&batch.claimed_lanes) {
            for entry in self.lanes.take_untried_held_rows(lane) {
                self.remove(&entry, &Disposition::LeftInStore);
            }
        }
        self.rate_limiter.refund(never_reached_plugin + deferred);
        // Twice what the average lane skipped, so the lookahead doubles with each batch for as long as all is skipped.
        // Overtaken records are taken without it.
        self.lookahead =
            (2 * (never_reached_plugin - overtaken) / batch.lanes.len().max(1)).min(MAX_LOOKAHEAD);
        finished
    }

    /// Takes a finished entry out of the accounts.
    fn remove(&mut self, entry: &Entry, disposition: &Disposition) {
        self.bytes -= entry.cost();
        if let Disposition::Done(outcome) = disposition {
            self.counts.count(*outcome);
        }
        match entry.origin {
            Origin::Held(row) => {
                self.held_rows.remove(&row);
                self.held_row_bytes -= entry.cost();
            }
            Origin::Read { assignment_id, serial } => {
                if let Some(offsets) = self.partitions.get_mut(&assignment_id) {
                    offsets.finish(entry.record.message.offset);
                }
                if let Disposition::Done(Outcome::Held(Reason::Failed | Reason::Invalid)) = disposition {
                    let in_a_row = self.bad_records.add(serial);
                    self.most_bad_records_in_a_row = self.most_bad_records_in_a_row.max(in_a_row);
                }
            }
        }
    }

    /// Frees a batch's lanes. Its unfinished records are queued again, unless their partition has been revoked.
    /// Returns the batch's claims, each of which must come back through [`Backlog::answer`].
    pub(crate) fn give_back(&mut self, mut batch: Batch, now: Duration) -> Vec<Claim> {
        let is_assigned =
            |entry: &Entry| entry.assignment_id().is_none_or(|id| self.partitions.contains_key(&id));
        let (mut unfinished, revoked): (Vec<_>, Vec<_>) =
            batch.take_unfinished().into_iter().partition(is_assigned);
        // If the batch could not save an error, the claim's renewal does.
        unfinished.iter_mut().for_each(|entry| entry.unsaved_error = None);
        if self
            .breaker
            .chosen_probe()
            .is_some_and(|lane| batch.lanes.contains(lane) && !batch.claimed_lanes.contains(lane))
        {
            self.breaker.cancel_probe();
        }
        let claims = std::mem::take(&mut batch.claims);
        self.bytes -= revoked.iter().map(Entry::cost).sum::<usize>();
        self.running_batches -= 1;
        self.open_claims += claims.len();
        self.lanes.give_back(batch, unfinished, now, self.counts.applied);
        self.close_breaker_if_empty();
        claims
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
