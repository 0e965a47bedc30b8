//! Everything between reading and committing: lanes, offsets and the bytes that they hold.
//!
//! Times are durations since any fixed moment of the caller's choosing.

mod calls;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

pub use calls::Answer;

use crate::engine::consecutive_failures::ConsecutiveFailures;
use crate::engine::lanes::{Lanes, Quota};
use crate::engine::offsets::Progress;
use crate::engine::rate_limiter::RateLimiter;
use crate::guard::held::{Reason, RowId};
use crate::guard::{AssignmentId, Claim, Disposition, Entry, Origin};
use crate::{Batch, Offset, Outcome, OutcomeCounts, Record};

/// The most swept rows that are in the backlog at once.
const MAX_SWEPT: usize = 4_096;

/// The most records of one lane that are judged in search of one to call.
const MAX_STRIDE: usize = 256;

/// What a pipeline's backlog may hold and hand out.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub buffer: usize,
    /// The time between two records, on average. Zero is no limit.
    pub interval: Duration,
    /// For an external plugin, the most lanes that are out on calls.
    pub calls: Option<usize>,
    /// Whether, before a call, a record overtakes the older ones that it supersedes.
    pub overtake: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self { buffer: usize::MAX, interval: Duration::ZERO, calls: None, overtake: false }
    }
}

/// The most that one batch takes, beside answers. It takes a record whatever its bytes.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    pub lanes: usize,
    pub bytes: usize,
}

#[derive(Debug, Default)]
pub struct Backlog {
    policy: Policy,
    lanes: Lanes,
    partitions: BTreeMap<AssignmentId, Progress>,
    assignment_ids: u64,
    bytes: usize,
    swept: HashSet<RowId>,
    swept_bytes: usize,
    /// Batches that are out.
    batches: usize,
    /// Lanes that are out on calls.
    calls: usize,
    /// How many records of a lane an external plugin's batch takes, less one. One is enough while
    /// each needs a call, and it grows while they are skipped, as in a replay.
    stride: usize,
    pace: RateLimiter,
    paused_until: Duration,
    /// Pauses that calls have asked for since one was last done.
    outages: u32,
    counts: OutcomeCounts,
    streaks: ConsecutiveFailures,
    longest_bad_streak: u64,
}

impl Backlog {
    pub fn new(policy: Policy) -> Self {
        let mut backlog = Self::default();
        backlog.set_policy(policy);
        backlog
    }

    /// What is here stays, whatever the new limits. A pause ends, since a new plugin didn't ask for it.
    pub fn set_policy(&mut self, policy: Policy) {
        (self.policy, self.pace) = (policy, RateLimiter::new(policy.interval));
        (self.paused_until, self.outages) = (Duration::ZERO, 0);
        self.lanes.set_crowd(policy.buffer / 2);
    }

    /// Starts to track a partition.
    pub fn assign(&mut self) -> AssignmentId {
        self.assignment_ids += 1;
        let assignment_id = AssignmentId(self.assignment_ids);
        self.partitions.insert(assignment_id, Progress::default());
        assignment_id
    }

    /// Drops the queued work of these assignments. It stays unfinished, so no commit passes it.
    pub fn drop_queued(&mut self, assignment_ids: &[AssignmentId]) {
        self.lanes.retain(|entry| {
            let dropped =
                entry.assignment_id().is_some_and(|assignment_id| assignment_ids.contains(&assignment_id));
            self.bytes -= if dropped { entry.cost() } else { 0 };
            !dropped
        });
    }

    /// Ends these assignments. What their running work still achieves moves no offset.
    pub fn revoke(&mut self, assignment_ids: &[AssignmentId]) {
        self.drop_queued(assignment_ids);
        self.partitions.retain(|assignment_id, _| !assignment_ids.contains(assignment_id));
    }

    /// Takes in the records of the message at `offset`.
    pub fn push(&mut self, assignment_id: AssignmentId, offset: Offset, records: Vec<Record>) {
        let Some(progress) = self.partitions.get_mut(&assignment_id) else { return };
        progress.read(offset, records.len());
        for record in records {
            let entry = Entry::new(record, Origin::Read { assignment_id, serial: self.counts.read });
            self.counts.read += 1;
            self.bytes += entry.cost();
            self.lanes.push(entry);
        }
    }

    /// Takes in a held record, unless it is here already.
    pub fn push_swept(&mut self, row: RowId, record: Record) {
        if self.swept.insert(row) {
            let entry = Entry::new(record, Origin::Held(row));
            self.bytes += entry.cost();
            self.swept_bytes += entry.cost();
            self.lanes.push(entry);
        }
    }

    /// The held rows that are here.
    pub fn swept(&self) -> &HashSet<RowId> {
        &self.swept
    }

    /// How many more held rows, and bytes of them, it takes. They don't wait for room in the
    /// buffer, since what fills it may be waiting for them.
    pub fn room_for_swept(&self) -> (usize, usize) {
        (
            MAX_SWEPT.saturating_sub(self.swept.len()),
            (self.policy.buffer / 4).saturating_sub(self.swept_bytes),
        )
    }

    /// Nothing below `position` is still to come.
    pub fn skip_to(&mut self, assignment_id: AssignmentId, position: Offset) {
        if let Some(progress) = self.partitions.get_mut(&assignment_id) {
            progress.skip_to(position);
        }
    }

    /// A batch of what is waiting, which must come back through [`Backlog::give_back`]. Answers are
    /// handed out whatever the limits.
    pub fn take(&mut self, now: Duration, limits: BatchLimits) -> Option<Batch> {
        let quota = Quota {
            lanes: if now < self.paused_until { 0 } else { limits.lanes.min(self.free_calls()) },
            bytes: limits.bytes,
            records: self.pace.allowance(now),
            records_of_a_lane: self.policy.calls.map_or(usize::MAX, |_| self.stride + 1),
            isolate: self.policy.calls.is_none(),
            overtake: self.policy.overtake,
        };
        let (batch, records) = self.lanes.take(now, quota, self.counts.applied)?;
        self.pace.charge(now, records);
        self.batches += 1;
        Some(batch)
    }

    fn free_calls(&self) -> usize {
        self.policy.calls.map_or(usize::MAX, |most| most.saturating_sub(self.calls))
    }

    /// When [`Backlog::take`] will next have something, if nothing else happens.
    pub fn next_ready(&self) -> Option<Duration> {
        if self.lanes.has_answers() {
            return Some(Duration::ZERO);
        }
        let ready = self.lanes.next_ready().filter(|_| self.free_calls() > 0)?;
        Some(ready.max(self.paused_until).max(self.pace.next()))
    }

    /// Starts nothing before `until`.
    pub fn pause(&mut self, until: Duration) {
        self.paused_until = self.paused_until.max(until);
    }

    pub fn is_paused(&self, now: Duration) -> bool {
        now < self.paused_until
    }

    /// The batch's transaction has committed, with these fates. Returns the entries that are finished.
    pub fn finish(&mut self, batch: &mut Batch, dispositions: Vec<Disposition>) -> Vec<Entry> {
        let (mut finished, mut spared, mut later) = (Vec::with_capacity(dispositions.len()), 0, 0);
        let mut left = HashSet::new();
        for (mut entry, disposition) in batch.committed().into_iter().zip(dispositions) {
            match disposition {
                Disposition::Later => {
                    later += 1;
                    batch.deferred.push(entry);
                }
                Disposition::Claimed(pass) => {
                    (entry.claimed, entry.last_attempt) = (true, None);
                    batch.calling.insert(entry.lane());
                    batch.claims.push(Claim { entry, admission: *pass });
                }
                Disposition::Done(_) | Disposition::Dropped => {
                    spared += usize::from(
                        disposition != Disposition::Done(Outcome::Applied) && entry.last_attempt.is_none(),
                    );
                    left.extend((disposition == Disposition::Dropped).then(|| entry.lane()));
                    self.close(&entry, &disposition);
                    finished.push(entry);
                }
            }
        }
        // The swept rows behind one that didn't go would only lock their key, which another instance may be serving.
        for lane in left.difference(&batch.calling) {
            self.lanes.take_swept(lane).iter().for_each(|entry| self.close(entry, &Disposition::Dropped));
        }
        self.pace.refund(spared + later);
        self.stride = (2 * spared / batch.lanes.len().max(1)).min(MAX_STRIDE);
        finished
    }

    fn close(&mut self, entry: &Entry, disposition: &Disposition) {
        self.bytes -= entry.cost();
        if let Disposition::Done(outcome) = disposition {
            self.counts.count(*outcome);
        }
        match entry.origin {
            Origin::Held(row) => {
                self.swept.remove(&row);
                self.swept_bytes -= entry.cost();
            }
            Origin::Read { assignment_id, serial } => {
                if let Some(progress) = self.partitions.get_mut(&assignment_id) {
                    progress.finish(entry.record.message.offset);
                }
                if let Disposition::Done(Outcome::Held(Reason::Failed | Reason::Invalid)) = disposition {
                    self.longest_bad_streak = self.longest_bad_streak.max(self.streaks.add(serial));
                }
            }
        }
    }

    /// Frees a batch's lanes. What it didn't finish is queued again, unless it has been revoked.
    /// Each claim that it made must come back through [`Backlog::answer`].
    pub fn give_back(&mut self, mut batch: Batch, now: Duration) -> Vec<Claim> {
        let is_ours = |entry: &Entry| {
            entry.assignment_id().is_none_or(|assignment_id| self.partitions.contains_key(&assignment_id))
        };
        let (unfinished, revoked): (Vec<_>, Vec<_>) = batch.take_unfinished().into_iter().partition(is_ours);
        let claims = std::mem::take(&mut batch.claims);
        self.bytes -= revoked.iter().map(Entry::cost).sum::<usize>();
        self.batches -= 1;
        self.calls += claims.len();
        self.lanes.give_back(batch, unfinished, now, self.counts.applied);
        claims
    }

    /// The offset that may be committed for an assignment, once anything is known of it.
    pub fn committable(&self, assignment_id: AssignmentId) -> Option<Offset> {
        self.partitions.get(&assignment_id)?.committable()
    }

    pub fn capacity(&self) -> usize {
        self.policy.buffer
    }

    /// What all unfinished records count against the buffer.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether a call is out, or an answer is left to confirm.
    pub fn has_calls(&self) -> bool {
        self.calls > 0 || self.lanes.has_answers()
    }

    pub fn is_idle(&self) -> bool {
        self.batches == 0 && !self.has_calls()
    }

    /// Whether every record that was read has its outcome.
    pub fn is_read_out(&self) -> bool {
        self.bytes == self.swept_bytes
    }

    pub fn counts(&self) -> OutcomeCounts {
        self.counts
    }

    /// The most records in a row that were held as `failed` or `invalid`.
    pub fn longest_bad_streak(&self) -> u64 {
        self.longest_bad_streak
    }
}
