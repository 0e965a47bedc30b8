//! Lanes: one in-memory queue for each key that has unfinished records.
//!
//! A lane is always in exactly one of five states. So no two tasks ever work on one key, and that keeps the key's order.
//!
//! | state | the lane | is listed in |
//! | --- | --- | --- |
//! | ready | waits for a free worker | `ready` |
//! | in a batch | belongs to one worker | that worker's [`Batch`] |
//! | claimed | waits for the answer to its first record's call | nothing: the [`Claim`](crate::guard::Claim) brings it back |
//! | answered | has that answer, or the call's error, which the next batch saves | `answered` |
//! | delayed | has failed, and waits for its retry delay to end; or [waits for held rows](held_rows) | `delayed` |
//!
//! New records can join a lane in any state. A lane is removed when it would become ready with no records.

mod arrival_order;
mod held_rows;
mod next_state;
mod records;

use std::collections::hash_map::Entry as MapEntry;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use foldhash::{HashMap, HashMapExt};

use self::records::{take_answer, take_records};
use super::batch::Batch;
use super::breaker::ProbeChoice;
use super::retry_state::{Pressure, RetryState};
use crate::guard::{Entry, LaneId, Origin};

/// If fewer lanes than this are delayed, their own keys are at fault. With more, the target may be down.
const FEW_DELAYED_LANES: usize = 16;

/// The most that one batch takes, not counting answers. A batch always takes one record, however large.
#[derive(Clone, Copy, Debug)]
pub(super) struct Quota {
    pub lanes: usize,
    pub bytes: usize,
    pub records: usize,
    pub records_per_lane: usize,
    /// Whether a lane whose retry delay has ended stays out of the ready lanes' batches. Such a lane is likely to fail
    /// again, and would roll back the other lanes of its transaction.
    pub retries_go_alone: bool,
    /// Whether the newest record of a lane goes before those that it supersedes.
    pub newest_first: bool,
}

#[derive(Debug, Default)]
pub(super) struct Lanes {
    /// The records of every lane, except those that a batch or a claim has.
    queues: HashMap<LaneId, VecDeque<Entry>>,
    /// The lane that has waited longest is first.
    ready: VecDeque<LaneId>,
    answered: Vec<LaneId>,
    /// By the time at which each lane's delay ends.
    delayed: BTreeSet<(Duration, LaneId)>,
    delayed_bytes_by_lane: HashMap<LaneId, usize>,
    delayed_bytes: usize,
    /// Of the lanes that are delayed, or claimed after a delay. A batch carries those of its own lanes.
    retry_states: HashMap<LaneId, RetryState>,
    /// For each lane whose call has failed and whose error is being saved, when the delay that follows will end.
    coming_delays: HashMap<LaneId, Duration>,
    /// Whether the circuit breaker is open.
    is_target_down: bool,
    /// Retries and ready lanes alternate, so that neither kind starves the other.
    last_was_a_retry: bool,
    /// The size of the buffer, if it has one.
    buffer: Option<usize>,
}

/// Adding and dropping records.
impl Lanes {
    pub fn set_buffer(&mut self, bytes: usize) {
        self.buffer = Some(bytes);
    }

    pub fn push(&mut self, entry: Entry) {
        match self.queues.entry(entry.lane()) {
            MapEntry::Occupied(queue) => {
                if let Some(bytes) = self.delayed_bytes_by_lane.get_mut(queue.key()) {
                    *bytes += entry.cost();
                    self.delayed_bytes += entry.cost();
                }
                queue.into_mut().push_back(entry);
            }
            MapEntry::Vacant(new_lane) => {
                self.ready.push_back(new_lane.key().clone());
                new_lane.insert(VecDeque::from([entry]));
            }
        }
    }

    /// Puts a record back at the front of its lane. The caller then gives that lane its next state.
    pub fn push_front(&mut self, entry: Entry) -> LaneId {
        let id = entry.lane();
        self.queues.entry(id.clone()).or_default().push_front(entry);
        id
    }

    /// From a lane that is in a batch, takes the queued held rows that have no claim and no earlier attempt.
    pub fn take_untried_held_rows(&mut self, id: &LaneId) -> Vec<Entry> {
        let Some(queue) = self.queues.get_mut(id) else { return Vec::new() };
        let is_untried_held_row =
            |entry: &Entry| entry.held_row().is_some() && !entry.claimed && entry.last_attempt.is_none();
        let (taken, others): (Vec<_>, Vec<_>) = queue.drain(..).partition(is_untried_held_row);
        *queue = others.into();
        taken
    }

    /// The records that no batch or claim has.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.queues.values().flatten()
    }

    /// Drops the queued records for which `keep` is false.
    pub fn retain(&mut self, mut keep: impl FnMut(&Entry) -> bool) {
        for (id, queue) in &mut self.queues {
            queue.retain(&mut keep);
            if let Some(bytes) = self.delayed_bytes_by_lane.get_mut(id) {
                *bytes = queue.iter().map(Entry::cost).sum();
            }
        }
        self.delayed_bytes_by_lane.retain(|_, bytes| *bytes > 0);
        self.delayed_bytes = self.delayed_bytes_by_lane.values().sum();

        let mut remove_if_empty = |id: &LaneId| {
            let is_empty = self.queues.get(id).is_none_or(VecDeque::is_empty);
            if is_empty {
                self.queues.remove(id);
                self.retry_states.remove(id);
            }
            is_empty
        };
        self.ready.retain(|id| !remove_if_empty(id));
        self.delayed.retain(|(_, id)| !remove_if_empty(id));
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        let listed = self.ready.len() + self.delayed.len() + self.answered.len();
        self.queues.is_empty() && self.retry_states.is_empty() && listed + self.delayed_bytes == 0
    }
}

/// Making a batch.
impl Lanes {
    pub fn has_answers(&self) -> bool {
        !self.answered.is_empty()
    }

    /// When a ready or delayed lane can next be taken, if nothing else happens.
    pub fn next_ready(&self) -> Option<Duration> {
        if self.ready.is_empty() { self.next_retry() } else { Some(Duration::ZERO) }
    }

    /// Takes the answer of every answered lane, and then records of the lanes that have waited longest.
    ///
    /// Returns the batch, and how many of its records are not answers. `applied_count` is the pipeline's count of applied
    /// records, which shows whether other keys made progress while a lane was delayed.
    pub fn take(&mut self, now: Duration, mut quota: Quota, applied_count: u64) -> Option<(Batch, usize)> {
        let mut lanes = std::mem::take(&mut self.answered);
        let answer_count = lanes.len();
        let new_lanes = self.ready.len().min(quota.lanes).min(quota.records);
        let mut entries = Vec::with_capacity(answer_count + new_lanes);
        for id in &lanes {
            take_answer(self.queues.entry(id.clone()).or_default(), &mut entries);
        }
        let mut retry_states = HashMap::new();
        let mut takes_only_retries = false;

        while quota.lanes > 0 && quota.bytes > 0 && quota.records > 0 {
            let pressure = self.pressure();
            let may_be_a_retry = !quota.retries_go_alone || lanes.is_empty();
            let next = if takes_only_retries {
                self.next_refused_lane(now)
            } else {
                self.next_lane(now, may_be_a_retry)
            };
            let Some(id) = next else { break };
            quota.lanes -= 1;

            let first = entries.len();
            take_records(self.queues.entry(id.clone()).or_default(), &mut quota, &mut entries);
            let retry = self.retry_states.remove_entry(&id);
            lanes.push(id);
            if let Some((id, retry_state)) = retry {
                for entry in &mut entries[first..] {
                    retry_state.move_to_store_if_stuck(entry, pressure, applied_count);
                }
                retry_states.insert(id, retry_state);
                takes_only_retries = quota.retries_go_alone;
                if takes_only_retries && !retry_state.was_refused_by_database {
                    break;
                }
            }
        }
        let record_count = entries.len().saturating_sub(answer_count);
        (!lanes.is_empty()).then(|| (Batch::new(lanes, entries, retry_states), record_count))
    }

    /// Makes the next lane that is taken the one that `choice` names, if there is such a lane.
    pub fn prefer(&mut self, choice: ProbeChoice) {
        self.last_was_a_retry = choice != ProbeChoice::Retry;
        if let ProbeChoice::Ready(position) = choice {
            let index = (position * self.ready.len().saturating_sub(1) as f64) as usize;
            if let Some(id) = self.ready.remove(index) {
                self.ready.push_front(id);
            }
        }
    }

    pub fn answered_count(&self) -> usize {
        self.answered.len()
    }

    pub fn has_ready_lanes(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn ready_count(&self) -> usize {
        self.ready.len()
    }

    /// Whether a ready lane starts with one of the first `count` records that were read, or with a record that is in
    /// the store.
    pub fn has_ready_record_before(&self, count: u64) -> bool {
        let mut firsts = self.ready.iter().filter_map(|id| self.queues.get(id)?.front());
        firsts.any(|entry| match entry.origin {
            Origin::Read { serial, .. } => serial < count || entry.claimed,
            Origin::Held(_) => true,
        })
    }

    fn next_lane(&mut self, now: Duration, may_be_a_retry: bool) -> Option<LaneId> {
        if may_be_a_retry {
            let has_retry = self.next_retry().is_some_and(|retry_at| retry_at <= now);
            let takes_retry = has_retry && (self.ready.is_empty() || !self.last_was_a_retry);
            self.last_was_a_retry = takes_retry;
            if takes_retry {
                return self.end_first_delay();
            }
        }
        self.ready.pop_front()
    }

    /// The next lane whose delay has ended, if the database refused its record.
    fn next_refused_lane(&mut self, now: Duration) -> Option<LaneId> {
        let (retry_at, id) = self.delayed.first()?;
        let is_taken = *retry_at <= now && self.retry_states.get(id)?.was_refused_by_database;
        if is_taken { self.end_first_delay() } else { None }
    }

    fn end_first_delay(&mut self) -> Option<LaneId> {
        let (_, id) = self.delayed.pop_first()?;
        self.delayed_bytes -= self.delayed_bytes_by_lane.remove(&id).unwrap_or(0);
        Some(id)
    }

    /// When a few delayed lanes fill the buffer, their delays end at once, so that they can move to the store.
    pub fn next_retry(&self) -> Option<Duration> {
        let (retry_at, _) = self.delayed.first()?;
        Some(if self.pressure() == Pressure::FromFewLanes { Duration::ZERO } else { *retry_at })
    }

    fn pressure(&self) -> Pressure {
        if self.is_target_down {
            Pressure::TargetDown
        } else if self.buffer.is_none_or(|buffer| self.delayed_bytes < buffer / 2) {
            Pressure::Low
        } else if self.delayed.len() < FEW_DELAYED_LANES {
            Pressure::FromFewLanes
        } else {
            Pressure::FromManyLanes
        }
    }
}
