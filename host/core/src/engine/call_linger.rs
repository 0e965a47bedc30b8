//! The linger of an external plugin: how long a record waits for others, so that its call is fuller.
//!
//! Records wait in their lanes, before they are claimed. So no lease runs meanwhile, and a pause, a stop or a revoke has
//! nothing to undo. A record waits only once. If its key has many records, each of which needs a call of its own, they
//! have all waited together.

use std::time::Duration;

use super::backlog::{Backlog, Linger};

/// Records are counted in the order that they were read.
#[derive(Debug, Default)]
pub(super) struct CallLinger {
    /// This many records have waited long enough.
    released: u64,
    /// This many records had been read when a worker last asked.
    seen: u64,
    /// When the present wait ends, if there is one.
    until: Option<Duration>,
}

impl CallLinger {
    /// Ends the wait if it is over, and starts one for the records that are new.
    pub fn advance(&mut self, backlog: &Backlog, now: Duration) {
        let Some(Linger { time, .. }) = backlog.linger() else { return };
        if self.until.take_if(|until| now >= *until).is_some() {
            self.released = self.seen;
        }
        self.seen = backlog.counts().read;
        if time.is_zero() {
            self.released = self.seen;
        } else if self.seen > self.released {
            self.until = Some(self.until.unwrap_or(Duration::MAX).min(now + time));
        }
    }

    /// No record that has been read waits any longer.
    pub fn release_all(&mut self, backlog: &Backlog) {
        let read = backlog.counts().read;
        *self = Self { released: read, seen: read, until: None };
    }

    /// How many lanes a batch may take now: enough for whole calls, or all if some record can't wait.
    pub fn lanes(&self, backlog: &Backlog, now: Duration) -> usize {
        let Some(Linger { records_per_call, .. }) = backlog.linger() else { return usize::MAX };
        let ready = backlog.lanes().ready_count();
        if ready >= records_per_call {
            return ready - ready % records_per_call;
        }
        let must_go = backlog.is_nearly_full()
            || backlog.lanes().next_retry().is_some_and(|retry_at| retry_at <= now)
            || backlog.lanes().has_ready_record_before(self.released);
        if must_go { usize::MAX } else { 0 }
    }

    /// No batch can take a lane before this time, unless more records arrive.
    pub fn until(&self, backlog: &Backlog, now: Duration) -> Duration {
        if self.lanes(backlog, now) > 0 {
            return Duration::ZERO;
        }
        self.until.into_iter().chain(backlog.lanes().next_retry()).min().unwrap_or_default()
    }
}
