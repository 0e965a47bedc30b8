//! Key lanes: a queue for each key that has records, served by whichever worker is free.
//!
//! A lane is in exactly one of three places: the ready queue, the resting set, or a batch.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use crate::Batch;
use crate::batch::{Entry, LaneId, Trouble};

/// The most that one batch takes. It always takes one record.
#[derive(Clone, Copy, Debug)]
pub struct BatchLimits {
    pub lanes: usize,
    pub bytes: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Lanes {
    queues: HashMap<LaneId, VecDeque<Entry>>,
    ready: VecDeque<LaneId>,
    /// By the time at which each is due.
    resting: BTreeSet<(Duration, LaneId)>,
    trouble: HashMap<LaneId, Trouble>,
    /// Due and ready lanes take turns, so that neither starves the other.
    due_went_last: bool,
}

impl Lanes {
    pub fn push(&mut self, entry: Entry) {
        match self.queues.entry(entry.lane()) {
            Slot::Occupied(queue) => queue.into_mut().push_back(entry),
            Slot::Vacant(slot) => {
                self.ready.push_back(slot.key().clone());
                slot.insert(VecDeque::from([entry]));
            }
        }
    }

    /// When there is next something to take, if no more is pushed or given back.
    pub fn next_ready(&self) -> Option<Duration> {
        if self.ready.is_empty() { self.resting.first().map(|(due, _)| *due) } else { Some(Duration::ZERO) }
    }

    /// The lanes that have waited longest. One that is back from a rest goes alone, since it is
    /// likely to fail again and would take a batch down with it.
    pub fn take(&mut self, now: Duration, limits: BatchLimits) -> Option<Batch> {
        let due = self.resting.first().is_some_and(|(due, _)| *due <= now);
        self.due_went_last = due && (self.ready.is_empty() || !self.due_went_last);
        let mut rested = self.due_went_last.then(|| self.resting.pop_first()).flatten().map(|(_, id)| id);
        let trouble = rested.iter().filter_map(|id| self.trouble.remove_entry(id)).collect();
        let max_lanes = if rested.is_some() { 1 } else { limits.lanes };

        let (mut lanes, mut entries, mut bytes) = (Vec::new(), Vec::new(), 0);
        while lanes.len() < max_lanes
            && bytes < limits.bytes
            && let Some(id) = rested.take().or_else(|| self.ready.pop_front())
            && let Some(queue) = self.queues.get_mut(&id)
        {
            while bytes < limits.bytes
                && let Some(entry) = queue.pop_front()
            {
                bytes += entry.cost();
                entries.push(entry);
            }
            // A queue's capacity would otherwise stay at its peak for as long as its key is busy.
            queue.shrink_to(2 * queue.len());
            lanes.push(id);
        }
        (!lanes.is_empty()).then(|| Batch::new(lanes, entries, trouble))
    }

    /// Frees a batch's lanes, with `unfinished` back at their heads.
    pub fn give_back(&mut self, mut batch: Batch, unfinished: Vec<Entry>, now: Duration) {
        for entry in unfinished.into_iter().rev() {
            self.queues.entry(entry.lane()).or_default().push_front(entry);
        }
        for id in batch.lanes {
            let Slot::Occupied(queue) = self.queues.entry(id) else { continue };
            if queue.get().is_empty() {
                queue.remove();
            } else if let Some(rest) = batch.rests.get(queue.key()) {
                self.trouble.extend(batch.trouble.remove_entry(queue.key()));
                self.resting.insert((now + *rest, queue.key().clone()));
            } else {
                self.ready.push_back(queue.key().clone());
            }
        }
    }

    /// Drops the queued entries that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&Entry) -> bool) {
        self.queues.values_mut().for_each(|queue| queue.retain(&mut keep));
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
        self.queues.is_empty() && self.ready.is_empty() && self.resting.is_empty() && self.trouble.is_empty()
    }
}
