//! The batching delay: when a free worker waits for more records, although it could start a batch.
//!
//! There are two reasons to wait, and neither applies while no batch is running:
//!
//! - **Light load.** A transaction has a fixed cost, so several small ones at once all finish later than they would one
//!   after another. A second one starts only when enough records have arrived.
//! - **High lag.** A key is written once for all of its records in a batch. So when the source is far behind, the
//!   buffer fills first.
//!
//! While calls are under way, only high lag is a reason, and only for a plugin that lets its records wait.

use std::time::Duration;

use super::backlog::Backlog;

/// Under light load, a second transaction starts when this many records have arrived since the last batch.
const ENOUGH_RECORDS: u64 = 1_024;

/// The longest wait, for either reason.
const MAX_LINGER: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct BatchLinger {
    /// When the wait for [`ENOUGH_RECORDS`] ends.
    light_load_until: Duration,
    /// How many records had been read when the last batch was taken.
    read_at_last_batch: u64,
    /// When the wait for a full buffer ends, unless the source reports high lag again.
    high_lag_until: Duration,
}

impl BatchLinger {
    /// A batch was taken. If it left work behind, the load is not light.
    pub fn note_batch(&mut self, backlog: &Backlog, now: Duration) {
        let left_work = backlog.next_ready().is_some_and(|ready_at| ready_at <= now);
        self.light_load_until = if left_work { Duration::ZERO } else { now + MAX_LINGER };
        self.read_at_last_batch = backlog.counts().read;
    }

    pub fn note_high_lag(&mut self, now: Duration) {
        self.high_lag_until = now + MAX_LINGER;
    }

    /// No batch should start before this time, except to confirm answers.
    pub fn until(&self, backlog: &Backlog) -> Duration {
        let mut until = Duration::ZERO;
        if backlog.is_idle() || (backlog.has_calls() && !backlog.collects_newer_records()) {
            return until;
        }
        if !backlog.has_calls() && backlog.counts().read - self.read_at_last_batch < ENOUGH_RECORDS {
            until = self.light_load_until;
        }
        if !backlog.is_nearly_full() {
            until = until.max(self.high_lag_until);
        }
        until
    }
}
