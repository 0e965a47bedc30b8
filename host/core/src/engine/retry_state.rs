//! A lane's failures so far, and when its record moves from memory to the store.
//!
//! A record that will be retried waits in memory. There it blocks its partition's commit, and its key's later records
//! fill the buffer. Moving it to the store, as a `waiting` held row, ends both problems. But while the whole target is
//! down, that would only copy the topic into the store.

use std::time::Duration;

use crate::Failure;
use crate::failure::{Cause, MAX_BACKOFF, delay};
use crate::guard::{Entry, LastAttempt};

/// After this many delays, a lane has been failing for over ten seconds.
const MAX_DELAYS: u32 = 6;

/// A record from a held row goes back to the store sooner, to make room for other rows that are due.
const MAX_DELAYS_OF_A_HELD_ROW: u32 = 3;

/// A record with a longer retry delay waits in the store.
pub(super) const MAX_DELAY_IN_MEMORY: Duration = Duration::from_secs(30);

/// Beyond `errors.attempts`, for a 409 that follows a call with no answer. They give that call 40 s more to end.
const EXTRA_ATTEMPTS_AFTER_NO_ANSWER: u32 = 8;

/// This state belongs to the lane, not to a record. A busy key has a different newest record at each attempt, and would
/// otherwise never use up its attempts.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RetryState {
    /// Counts toward `errors.attempts`.
    attempts: u32,
    delays: u32,
    /// How many records the pipeline had applied when the last delay began.
    applied_before_delay: u64,
    /// How many more attempts may get a 409. `None` until the first 409.
    conflicts_left: Option<u32>,
    /// The last failure was a 409.
    is_in_conflict: bool,
    /// The target was down during the last delay, so the lane's failures say nothing about its key.
    pub was_in_outage: bool,
    /// The database refused the last attempt. One transaction finds all such records, so their retries share a batch.
    pub was_refused_by_database: bool,
    /// Nothing has failed. The lane's delay ends at this time, or when the poller brings one of its key's rows.
    pub awaits_rows_until: Option<Duration>,
}

/// How much of the buffer the delayed lanes take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pressure {
    /// Less than half.
    Low,
    /// Half or more, in many lanes. The target may be down.
    FromManyLanes,
    /// Half or more, in a few lanes. Those lanes are blocking the others.
    FromFewLanes,
    /// The target is taken to be down, so the share doesn't matter.
    TargetDown,
}

impl RetryState {
    pub fn awaiting_rows(until: Duration) -> Self {
        Self { awaits_rows_until: Some(until), ..Self::default() }
    }

    /// Notes that `entry` will be retried, indefinitely if need be. Returns the lane's delay.
    pub fn retry(&mut self, entry: &mut Entry, failure: &Failure, after: Option<Duration>) -> Duration {
        let delay = self.retry_in_memory(entry, failure, after);
        if delay > MAX_DELAY_IN_MEMORY {
            entry.last_attempt =
                Some(Box::new(LastAttempt::MoveToStore { error: failure.to_string(), delay }));
            return Duration::ZERO;
        }
        delay
    }

    /// Like [`RetryState::retry`], however long the delay is.
    pub fn retry_in_memory(
        &mut self,
        entry: &mut Entry,
        failure: &Failure,
        after: Option<Duration>,
    ) -> Duration {
        self.delays = self.delays.saturating_add(1);
        self.is_in_conflict = failure.cause == Cause::HttpConflict;
        let delay = delay(after, self.delays);
        entry.last_attempt = Some(Box::new(LastAttempt::Retrying { error: failure.to_string(), delay }));
        delay
    }

    /// Notes a 409, and returns whether the call is repeated. If `follows_failure`, an earlier request for the record
    /// may still be running.
    pub fn retries_conflict(&mut self, follows_failure: bool, max_attempts: u32) -> bool {
        let extra = if follows_failure { EXTRA_ATTEMPTS_AFTER_NO_ANSWER } else { 0 };
        let attempts_left = self.conflicts_left.unwrap_or(max_attempts.saturating_add(extra));
        self.conflicts_left = Some(attempts_left.saturating_sub(1));
        attempts_left > 1
    }

    pub fn is_first_retry(&self) -> bool {
        self.delays <= 1
    }

    /// The lane gets another attempt before it can move to the store.
    pub fn end_outage(&mut self) {
        self.was_in_outage = true;
        self.delays = 0;
    }

    /// Notes a failure that may not be the record's fault. Returns the lane's delay, or `None` if that was the last
    /// attempt and the record is now rejected.
    pub fn retry_or_reject(
        &mut self,
        entry: &mut Entry,
        failure: &Failure,
        max_attempts: u32,
    ) -> Option<Duration> {
        self.attempts = self.attempts.saturating_add(1);
        self.delays = self.delays.saturating_add(1);
        if self.attempts >= max_attempts {
            entry.last_attempt = Some(Box::new(LastAttempt::Rejected(failure.to_string())));
            return None;
        }
        entry.last_attempt = None;
        Some(delay(None, self.delays))
    }

    /// A delay begins now, when the pipeline has applied this many records.
    pub fn delayed_at(self, applied_count: u64) -> Self {
        Self { applied_before_delay: applied_count, was_in_outage: false, ..self }
    }

    /// At the end of a delay, decides whether `entry` is tried again or moves to the store.
    pub fn move_to_store_if_stuck(&self, entry: &mut Entry, pressure: Pressure, applied_count: u64) {
        let Some(LastAttempt::Retrying { error, delay }) = entry.last_attempt.as_deref() else { return };
        let other_keys_succeed = applied_count > self.applied_before_delay;
        let is_stuck = match pressure {
            _ if self.was_in_outage => false,
            Pressure::TargetDown => false,
            Pressure::FromFewLanes => true,
            Pressure::FromManyLanes if other_keys_succeed => true,
            // The store doesn't count attempts, so a lasting 409 would never be held.
            _ if self.is_in_conflict => false,
            _ => {
                (other_keys_succeed && self.delays >= MAX_DELAYS)
                    || (entry.held_row().is_some() && self.delays >= MAX_DELAYS_OF_A_HELD_ROW)
            }
        };
        if is_stuck {
            let delay = MAX_BACKOFF.max(*delay);
            entry.last_attempt = Some(Box::new(LastAttempt::MoveToStore { error: error.clone(), delay }));
        }
    }
}
