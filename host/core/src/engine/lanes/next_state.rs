//! Gives a lane its next state, after a batch or a call.

use std::collections::hash_map::Entry as MapEntry;
use std::time::Duration;

use super::Lanes;
use crate::engine::batch::Batch;
use crate::engine::retry_state::RetryState;
use crate::guard::{ENTRY_OVERHEAD, Entry, LaneId};

/// A lane with this many records would fill the buffer while it waited behind all other lanes.
const LONG_LANE: usize = 256;

/// A long lane waits behind at least this many other lanes.
const MIN_LANES_BEFORE_A_LONG_LANE: usize = 16;

impl Lanes {
    /// Ends a batch. Its `unfinished` records go back to the front of their lanes.
    pub fn give_back(&mut self, mut batch: Batch, unfinished: Vec<Entry>, now: Duration, applied_count: u64) {
        for entry in unfinished.into_iter().rev() {
            self.queues.entry(entry.lane()).or_default().push_front(entry);
        }
        for id in batch.lanes {
            let retry_state = batch.retry_states.remove(&id);
            let coming_delay = self.coming_delays.remove(&id);
            if batch.claimed_lanes.contains(&id) {
                self.retry_states.extend(retry_state.map(|retry_state| (id, retry_state)));
            } else if let Some(until) = coming_delay {
                let retry_state = self.take_retry_state(&id);
                self.set_delayed(id, retry_state, until, applied_count);
            } else if let Some(delay) = batch.retry_delays.get(&id) {
                self.set_delayed(id, retry_state.unwrap_or_default(), now + *delay, applied_count);
            } else if batch.lanes_awaiting_rows.contains(&id) {
                self.await_held_rows(id, now, applied_count);
            } else {
                self.set_ready(id);
            }
        }
    }

    pub fn retry_state(&mut self, id: LaneId) -> &mut RetryState {
        self.retry_states.entry(id).or_default()
    }

    pub fn take_retry_state(&mut self, id: &LaneId) -> RetryState {
        self.retry_states.remove(id).unwrap_or_default()
    }

    pub fn clear_retry_state(&mut self, id: &LaneId) {
        self.retry_states.remove(id);
        self.coming_delays.remove(id);
    }

    pub fn set_answered(&mut self, id: LaneId) {
        self.answered.push(id);
    }

    /// The lane's call has failed. The next batch saves the error, and the lane is then delayed.
    pub fn set_failed(&mut self, id: LaneId, retry_state: RetryState, until: Duration) {
        self.retry_states.insert(id.clone(), retry_state);
        self.coming_delays.insert(id.clone(), until);
        self.answered.push(id);
    }

    /// While the target is down, no lane moves to the store.
    pub fn set_target_down(&mut self, is_down: bool) {
        if self.is_target_down && !is_down {
            self.retry_states.values_mut().for_each(RetryState::end_outage);
        }
        self.is_target_down = is_down;
    }

    /// Whether the lane has been delayed at most once since its last answer.
    pub fn is_on_first_retry(&self, id: &LaneId) -> bool {
        self.retry_states.get(id).is_some_and(RetryState::is_first_retry)
    }

    pub fn was_in_outage(&self, id: &LaneId) -> bool {
        self.retry_states.get(id).is_some_and(|retry_state| retry_state.was_in_outage)
    }

    pub fn set_delayed(&mut self, id: LaneId, retry_state: RetryState, until: Duration, applied_count: u64) {
        let bytes = self.queues.get(&id).into_iter().flatten().map(Entry::cost).sum();
        if bytes == 0 {
            return self.set_ready(id);
        }
        self.delayed_bytes_by_lane.insert(id.clone(), bytes);
        self.delayed_bytes += bytes;
        self.retry_states.insert(id.clone(), retry_state.delayed_at(applied_count));
        self.delayed.insert((until, id));
    }

    /// Queues the lane behind the other ready lanes, or removes it if it has no records.
    pub fn set_ready(&mut self, id: LaneId) {
        match self.queues.entry(id) {
            MapEntry::Occupied(queue) if queue.get().is_empty() => drop(queue.remove()),
            MapEntry::Occupied(queue) if queue.get().len() >= LONG_LANE => {
                // A long lane is inserted near the front, so that a hot key drains. Enough lanes stay ahead of it that
                // short lanes get at least half of the slots, even if the buffer is full of long lanes.
                let max_long_lanes = self.buffer.unwrap_or(usize::MAX) / (LONG_LANE * ENTRY_OVERHEAD);
                let index = (2 * max_long_lanes).max(MIN_LANES_BEFORE_A_LONG_LANE).min(self.ready.len());
                self.ready.insert(index, queue.key().clone());
            }
            lane => self.ready.push_back(lane.key().clone()),
        }
    }
}
