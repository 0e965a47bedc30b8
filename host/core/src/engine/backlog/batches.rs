//! Hands the backlog's records out in batches, and takes those back.

use std::time::Duration;

use super::{Backlog, BatchLimits};
use crate::Outcome;
use crate::engine::batch::Batch;
use crate::engine::lanes::Quota;
use crate::guard::held::Reason;
use crate::guard::{Claim, Disposition, Entry, Origin};

/// The limit of [`Backlog::lookahead`].
const MAX_LOOKAHEAD: usize = 256;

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
