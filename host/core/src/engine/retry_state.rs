//! A lane's bad luck so far, and when it has had enough to move to the store.
//!
//! A record that is to be tried again rests in memory, where it holds back its partition's commit and
//! its key's later records fill the buffer. Parking it, as `waiting`, frees both. That is no use
//! while the whole target is down: it would only copy the topic into the store.

use std::time::Duration;

use crate::failure::{MAX_BACKOFF, delay};
use crate::guard::{Entry, LastAttempt};

/// With these rests behind it a lane has been failing for over ten seconds.
const LONG_TROUBLE: u32 = 6;

/// A swept record goes back sooner, to make room for other rows that are due.
const LONG_TROUBLE_IF_SWEPT: u32 = 3;

/// A record that asks for a longer rest takes it in the store.
const LONG_REST: Duration = Duration::from_secs(30);

/// It belongs to the lane and not to a record, or a busy key, whose newest record is another each
/// time, would never use up its attempts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RetryState {
    attempts: u32,
    rests: u32,
    /// How many records the pipeline had applied when the last rest began.
    applied: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Surroundings {
    pub applied: u64,
    /// Resting lanes hold much of the buffer.
    pub crowded: bool,
    /// They do, and there are few of them.
    pub hogged: bool,
}

impl RetryState {
    /// Notes that `entry` is to be tried again, and returns how long its lane rests.
    pub fn retry(&mut self, entry: &mut Entry, why: String, after: Option<Duration>) -> Duration {
        self.rests = self.rests.saturating_add(1);
        let delay = delay(after, self.rests);
        let (last_attempt, rest) = match delay > LONG_REST {
            true => (LastAttempt::Parked { why, delay }, Duration::ZERO),
            false => (LastAttempt::Resting { why, delay }, delay),
        };
        entry.last_attempt = Some(Box::new(last_attempt));
        rest
    }

    /// Notes a failure that may not be the record's. Returns a rest, unless that was the last attempt.
    pub fn doubt(&mut self, entry: &mut Entry, why: String, max_attempts: u32) -> Option<Duration> {
        (self.attempts, self.rests) = (self.attempts.saturating_add(1), self.rests.saturating_add(1));
        entry.last_attempt = (self.attempts >= max_attempts).then(|| Box::new(LastAttempt::Rejected(why)));
        entry.last_attempt.is_none().then(|| delay(None, self.rests))
    }

    pub fn resting_from(self, applied: u64) -> Self {
        Self { applied, ..self }
    }

    /// At the end of a rest.
    pub fn park_if_hopeless(&self, entry: &mut Entry, around: Surroundings) {
        let Some(LastAttempt::Resting { why, delay }) = entry.last_attempt.as_deref() else { return };
        let others_go_on = around.applied > self.applied;
        if around.hogged
            || (others_go_on && (around.crowded || self.rests >= LONG_TROUBLE))
            || (entry.held_row().is_some() && self.rests >= LONG_TROUBLE_IF_SWEPT)
        {
            entry.last_attempt =
                Some(Box::new(LastAttempt::Parked { why: why.clone(), delay: MAX_BACKOFF.max(*delay) }));
        }
    }
}
