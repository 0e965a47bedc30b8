//! Lets a busy key's queue in the store end, in mode `latest` with an external plugin.
//!
//! While a key has a queue, each record from Kafka that is judged joins it. If those records were judged as they come,
//! the queue would never be empty. So held rows go before them, and they stay in their lane while the poller reads the
//! next rows.

use std::time::Duration;

use super::Lanes;
use crate::engine::retry_state::RetryState;
use crate::guard::{Entry, LaneId};

/// No rows may come, for example because another instance has taken them.
const MAX_WAIT_FOR_ROWS: Duration = Duration::from_millis(500);

impl Lanes {
    /// Adds a held row's record to its lane, before the records that are not in the store.
    pub fn push_before_unsaved(&mut self, entry: Entry) {
        let id = entry.lane();
        self.push(entry);
        let queue = self.queues.entry(id.clone()).or_default();
        if let Some(first_unsaved) = queue.iter().position(|entry| !entry.has_row())
            && let Some(entry) = queue.pop_back()
        {
            queue.insert(first_unsaved, entry);
        }
        if let Some(until) = self.retry_states.get(&id).and_then(|state| state.awaits_rows_until)
            && self.delayed.remove(&(until, id.clone()))
        {
            self.delayed_bytes -= self.delayed_bytes_by_lane.remove(&id).unwrap_or(0);
            self.retry_states.remove(&id);
            self.set_ready(id);
        }
    }

    /// Delays a lane whose key has more rows that are due, unless some of them are here.
    pub(super) fn await_held_rows(&mut self, id: LaneId, now: Duration, applied_count: u64) {
        if self.queues.get(&id).and_then(|queue| queue.front()).is_some_and(Entry::has_row) {
            return self.set_ready(id);
        }
        let until = now + MAX_WAIT_FOR_ROWS;
        self.set_delayed(id, RetryState::awaiting_rows(until), until, applied_count);
    }
}
