//! When a transaction waits for more records, although another could start.
//!
//! Under a light load there is one at a time. Each has a fixed cost, so several small ones at once all
//! finish later than one after another. Far behind Kafka, the buffer fills first: a key is written once
//! for all of its records that are there together.

use std::time::Duration;

use keylane_core::Backlog;

/// A second transaction starts once so many records have arrived, or the first has taken this long.
const ENOUGH_RECORDS: u64 = 1_024;
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct BatchLinger {
    until: Duration,
    /// How many records had been read when it began.
    read: u64,
    /// Until then, Kafka is known to have more.
    filling_until: Duration,
}

impl BatchLinger {
    /// There is no wait for more if the batch left work behind.
    pub fn note_batch(&mut self, backlog: &Backlog, now: Duration) {
        let left_work = backlog.next_ready().is_some_and(|ready| ready <= now);
        (self.until, self.read) =
            (if left_work { Duration::ZERO } else { now + PATIENCE }, backlog.counts().read);
    }

    pub fn note_far_behind(&mut self, now: Duration) {
        self.filling_until = now + PATIENCE;
    }

    /// No batch should start before this. A call's answer never waits.
    pub fn until(&self, backlog: &Backlog) -> Duration {
        if backlog.is_idle() || backlog.has_calls() {
            return Duration::ZERO;
        }
        let wants_more = backlog.counts().read - self.read < ENOUGH_RECORDS;
        let has_room = backlog.bytes() < backlog.capacity() / 16 * 15;
        let waits = [(wants_more, self.until), (has_room, self.filling_until)];
        waits.into_iter().filter_map(|(applies, until)| applies.then_some(until)).max().unwrap_or_default()
    }
}
