//! Key lanes: a queue for each key that has records, served by whichever worker is free.
//!
//! A lane is in exactly one place: ready, resting, answered, in a batch, or out on a call.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use crate::Batch;
use crate::engine::retry_state::{RetryState, Surroundings};
use crate::guard::{ENTRY_OVERHEAD, Entry, LaneId};

/// How far along a lane a newer version is looked for.
const MAX_OVERTAKEN: usize = 1_024;

/// A lane with so many records would fill the buffer while it waited behind all others. It waits behind
/// twice as many lanes as could be this long, so those still get at least every other turn.
const LONG_LANE: usize = 256;

/// So few resting lanes point at their keys, and not at a target that is down.
const FEW_LANES: usize = 16;

/// The most that one batch takes, beside answers. It takes a record whatever its bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quota {
    pub lanes: usize,
    pub bytes: usize,
    pub records: usize,
    pub records_of_a_lane: usize,
    /// Whether a lane that is back from a rest goes alone. It is likely to fail again, and in one
    /// transaction with others it would take them down with it.
    pub isolate: bool,
    /// Whether a record goes before the older ones that it supersedes.
    pub overtake: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Lanes {
    queues: foldhash::HashMap<LaneId, VecDeque<Entry>>,
    ready: VecDeque<LaneId>,
    /// Their first records are back from a call.
    answered: Vec<LaneId>,
    /// By the time at which each is due.
    resting: BTreeSet<(Duration, LaneId)>,
    /// What each resting lane holds, and all of them.
    resting_bytes: (HashMap<LaneId, usize>, usize),
    /// Of the lanes that are resting, or out on a call after a rest.
    trouble: HashMap<LaneId, RetryState>,
    /// Due and ready lanes take turns, so that neither starves the other.
    due_went_last: bool,
    /// Resting lanes that hold this many bytes are in the way of the others.
    crowd: Option<usize>,
}

impl Lanes {
    pub fn set_crowd(&mut self, bytes: usize) {
        self.crowd = Some(bytes);
    }

    pub fn push(&mut self, entry: Entry) {
        match self.queues.entry(entry.lane()) {
            Slot::Occupied(queue) => {
                if let Some(bytes) = self.resting_bytes.0.get_mut(queue.key()) {
                    *bytes += entry.cost();
                    self.resting_bytes.1 += entry.cost();
                }
                queue.into_mut().push_back(entry);
            }
            Slot::Vacant(slot) => {
                self.ready.push_back(slot.key().clone());
                slot.insert(VecDeque::from([entry]));
            }
        }
    }

    pub fn has_answers(&self) -> bool {
        !self.answered.is_empty()
    }

    /// When there is next something to take beside answers, if no more is pushed or given back.
    pub fn next_ready(&self) -> Option<Duration> {
        if self.ready.is_empty() { self.next_due() } else { Some(Duration::ZERO) }
    }

    /// A few lanes that crowd the others out don't finish their rests, but move to the store at once.
    fn next_due(&self) -> Option<Duration> {
        self.resting.first().map(|(due, _)| if self.is_hogged() { Duration::ZERO } else { *due })
    }

    fn is_crowded(&self) -> bool {
        self.crowd.is_some_and(|crowd| self.resting_bytes.1 >= crowd)
    }

    fn is_hogged(&self) -> bool {
        self.is_crowded() && self.resting.len() < FEW_LANES
    }

    /// The answers, and the lanes that have waited longest. Returns the batch and how many of its
    /// records are not answers. `applied` counts the pipeline's effects so far.
    pub fn take(&mut self, now: Duration, mut quota: Quota, applied: u64) -> Option<(Batch, usize)> {
        let mut lanes = std::mem::take(&mut self.answered);
        let mut entries: Vec<Entry> =
            lanes.iter().filter_map(|id| self.queues.get_mut(id)?.pop_front()).collect();
        let (answers, mut bytes, mut trouble) = (entries.len(), 0, HashMap::new());
        while lanes.len() - answers < quota.lanes && bytes < quota.bytes && quota.records > 0 {
            let (crowded, hogged) = (self.is_crowded(), self.is_hogged());
            let Some(id) = self.next_lane(now, !quota.isolate || lanes.is_empty()) else { break };
            let (start, queue) = (entries.len(), self.queues.entry(id.clone()).or_default());
            if quota.overtake {
                overtake(queue);
            }
            // What was overtaken is only to be told so, which needs no call.
            while let Some(entry) = queue.pop_front_if(|entry| {
                let is_wanted = entries.len() - start < quota.records_of_a_lane
                    || (entry.overtaken && entries[start].overtaken);
                is_wanted && bytes < quota.bytes && quota.records > 0
            }) {
                bytes += entry.cost();
                quota.records -= 1;
                entries.push(entry);
            }
            // A queue's capacity would otherwise stay at its peak for as long as its key is busy.
            queue.shrink_to(2 * queue.len());
            if let Some((id, so_far)) = self.trouble.remove_entry(&id) {
                let surroundings = Surroundings { applied, crowded, hogged };
                entries[start..].iter_mut().for_each(|entry| so_far.park_if_hopeless(entry, surroundings));
                trouble.insert(id, so_far);
                quota.lanes = if quota.isolate { 0 } else { quota.lanes };
            }
            lanes.push(id);
        }
        let taken = entries.len() - answers;
        (!lanes.is_empty()).then(|| (Batch::new(lanes, entries, trouble), taken))
    }

    fn next_lane(&mut self, now: Duration, may_be_rested: bool) -> Option<LaneId> {
        if may_be_rested {
            let is_due = self.next_due().is_some_and(|due| due <= now);
            self.due_went_last = is_due && (self.ready.is_empty() || !self.due_went_last);
            if self.due_went_last {
                let (_, id) = self.resting.pop_first()?;
                self.resting_bytes.1 -= self.resting_bytes.0.remove(&id).unwrap_or(0);
                return Some(id);
            }
        }
        self.ready.pop_front()
    }

    /// Frees a batch's lanes, but for those that are now out on a call, with `unfinished` back at their heads.
    pub fn give_back(&mut self, mut batch: Batch, unfinished: Vec<Entry>, now: Duration, applied: u64) {
        for entry in unfinished.into_iter().rev() {
            self.queues.entry(entry.lane()).or_default().push_front(entry);
        }
        for id in batch.lanes {
            let trouble = batch.trouble.remove(&id);
            match batch.rests.get(&id) {
                _ if batch.calling.contains(&id) => self.trouble.extend(trouble.map(|trouble| (id, trouble))),
                Some(rest) => self.rest(id, trouble.unwrap_or_default(), now + *rest, applied),
                None => self.free(id),
            }
        }
    }

    /// Takes back the first record of a lane that was out on a call. Returns the lane,
    /// for one of [`Lanes::confirm`], [`Lanes::rest`] or [`Lanes::free`].
    pub fn take_back(&mut self, entry: Entry) -> LaneId {
        let id = entry.lane();
        self.queues.entry(id.clone()).or_default().push_front(entry);
        id
    }

    pub fn take_trouble(&mut self, id: &LaneId) -> RetryState {
        self.trouble.remove(id).unwrap_or_default()
    }

    pub fn confirm(&mut self, id: LaneId) {
        self.answered.push(id);
    }

    pub fn rest(&mut self, id: LaneId, trouble: RetryState, until: Duration, applied: u64) {
        match self.queues.get(&id).into_iter().flatten().map(Entry::cost).sum() {
            0 => self.free(id),
            bytes => {
                self.resting_bytes.0.insert(id.clone(), bytes);
                self.resting_bytes.1 += bytes;
                self.trouble.insert(id.clone(), trouble.resting_from(applied));
                self.resting.insert((until, id));
            }
        }
    }

    pub fn free(&mut self, id: LaneId) {
        match self.queues.entry(id) {
            Slot::Occupied(queue) if queue.get().is_empty() => drop(queue.remove()),
            Slot::Occupied(queue) if queue.get().len() >= LONG_LANE => {
                let ahead = self.crowd.map_or(usize::MAX, |crowd| 4 * crowd / (LONG_LANE * ENTRY_OVERHEAD));
                self.ready.insert(ahead.max(FEW_LANES).min(self.ready.len()), queue.key().clone());
            }
            lane => self.ready.push_back(lane.key().clone()),
        }
    }

    /// Takes the swept rows that are still queued out of a lane that is in a batch.
    pub fn take_swept(&mut self, id: &LaneId) -> Vec<Entry> {
        let Some(queue) = self.queues.get_mut(id) else { return Vec::new() };
        let is_idle =
            |entry: &Entry| entry.held_row().is_some() && !entry.claimed && entry.last_attempt.is_none();
        let (swept, others): (Vec<_>, Vec<_>) = queue.drain(..).partition(is_idle);
        *queue = others.into();
        swept
    }

    /// Drops the queued entries that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&Entry) -> bool) {
        for (id, queue) in &mut self.queues {
            queue.retain(&mut keep);
            if let Some(bytes) = self.resting_bytes.0.get_mut(id) {
                *bytes = queue.iter().map(Entry::cost).sum();
            }
        }
        self.resting_bytes.0.retain(|_, bytes| *bytes > 0);
        self.resting_bytes.1 = self.resting_bytes.0.values().sum();
        let mut lives = |id: &LaneId| {
            let empty = self.queues.get(id).is_none_or(VecDeque::is_empty);
            if empty {
                self.queues.remove(id);
                self.trouble.remove(id);
            }
            !empty
        };
        self.ready.retain(&mut lives);
        self.resting.retain(|(_, id)| lives(id));
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        let waiting = self.ready.len() + self.resting.len() + self.answered.len();
        self.queues.is_empty() && self.trouble.is_empty() && waiting + self.resting_bytes.1 == 0
    }
}

/// Moves the last of a run of records that each supersede the one before to the front. The others
/// keep their lane, since they are still needed if that one is rejected.
fn overtake(queue: &mut VecDeque<Entry>) {
    let pairs = queue.iter().zip(queue.iter().skip(1)).take(MAX_OVERTAKEN);
    let run = pairs.take_while(|(older, newer)| newer.may_overtake(older)).count();
    if let Some(newest) = queue.remove(run) {
        queue.iter_mut().take(run).for_each(|entry| entry.overtaken = true);
        queue.push_front(newest);
    }
}
