//! Under a light load, keeps to one transaction at a time. Each has a fixed cost, so several small ones
//! at once all finish later than one after another.

use std::time::Duration;

use keylane_core::Backlog;

/// A second transaction starts once so many records have arrived, or the first has taken this long.
const ENOUGH_RECORDS: u64 = 1_024;
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Gathering {
    until: Duration,
    /// How many records had been read when it began.
    read: u64,
}

impl Gathering {
    /// There is none if the batch left work behind.
    pub fn after_a_batch(backlog: &Backlog, now: Duration) -> Self {
        match backlog.next_ready() {
            Some(ready) if ready <= now => Self::default(),
            _ => Self { until: now + PATIENCE, read: backlog.tally().read },
        }
    }

    /// No batch should start before this. A call's answer never waits.
    pub fn until(&self, backlog: &Backlog) -> Duration {
        let has_enough = backlog.tally().read - self.read >= ENOUGH_RECORDS;
        if has_enough || backlog.is_idle() || backlog.has_calls() { Duration::ZERO } else { self.until }
    }
}
