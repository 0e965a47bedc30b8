//! What the backlog does with the answer to an external call.
//!
//! Only a success, or the rejection of the record itself, is a definite answer. After any other answer the claim
//! stays in the store, and the call is repeated before any other record of that key. If the failure may be the key's
//! own, its error is first saved in the claim, where an operator can see it.

use std::time::Duration;

use super::Backlog;
use crate::Failure;
use crate::engine::batch::RetryAction;
use crate::failure::{Action, Cause, EntryFailure, delay};
use crate::guard::{Claim, Entry, Fence, LastAttempt};

/// The result of a call for one claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Failed(Failure),
    /// The plugin was not called.
    Unsent,
}

impl Answer {
    /// One answer for each of a call's records, from the failures that the plugin reported.
    pub fn of_call(record_count: usize, failures: Vec<EntryFailure>) -> Vec<Self> {
        let mut answers = vec![Self::Done; record_count];
        for EntryFailure { entry, failure } in failures {
            match entry.and_then(|index| answers.get_mut(index)) {
                Some(answer) => *answer = Self::Failed(failure),
                // The plugin didn't say which record is bad. Each record is now repeated alone, which shows that.
                None if failure.action() == Action::Hold || failure.cause == Cause::HttpConflict => {
                    answers.fill(Self::Failed(Failure::new(Cause::PluginRejectedCall, failure.to_string())));
                }
                None => answers.fill(Self::Failed(failure)),
            }
        }
        answers
    }
}

impl Backlog {
    /// Puts a claim's record back at the front of its lane. Returns what follows, unless the answer is definite or
    /// the plugin was not called.
    pub(crate) fn answer(&mut self, claim: Claim, answer: Answer, now: Duration) -> Option<RetryAction> {
        let failure = match answer {
            Answer::Failed(failure) => failure,
            Answer::Done => {
                self.confirm_later(claim, LastAttempt::Done);
                return None;
            }
            Answer::Unsent => {
                self.return_unsent(claim);
                return None;
            }
        };
        if let Cause::FenceRefused { found } = failure.cause {
            return self.raise_fence(claim, Fence(found), failure, now);
        }
        match failure.action() {
            Action::Hold => {
                self.confirm_later(claim, LastAttempt::Rejected(failure.to_string()));
                None
            }
            Action::RetryKey { after } => Some(self.retry_key(claim, failure, after, now)),
            Action::RetryThenHold if failure.cause == Cause::HttpConflict => {
                self.retry_conflict(claim, failure, now)
            }
            // The call may have had its effect, so the record can't be held, however often it fails.
            Action::RetryThenHold | Action::RunAgain => Some(self.retry_key(claim, failure, None, now)),
            Action::Wait { after } => {
                self.requeue(claim);
                // Calls that were under way together count as one outage.
                if !self.is_waiting(now) {
                    self.outages_in_a_row = self.outages_in_a_row.saturating_add(1);
                }
                let delay = delay(after, self.outages_in_a_row);
                self.wait_until(now + delay);
                Some(RetryAction::Wait { delay, failure })
            }
            Action::Stop => {
                let key = claim.key().quoted();
                let mut entry = self.close_claim(claim);
                let message = format!("key {key}, {}", with_offset(&entry, &failure).message);
                entry.unsaved_error = Some(failure.to_string().into());
                self.lanes.clear_retry_state(&entry.lane());
                let lane = self.lanes.push_front(entry);
                self.lanes.set_answered(lane);
                Some(RetryAction::Stop(Failure::new(failure.cause, message)))
            }
        }
    }

    /// The plugin was not called. The record's next transaction renews the claim.
    pub(crate) fn return_unsent(&mut self, claim: Claim) {
        self.requeue(claim);
        self.rate_limiter.refund(1);
    }

    /// The answer is definite. The next batch takes the record first, and the guard stores the result.
    fn confirm_later(&mut self, claim: Claim, result: LastAttempt) {
        let mut entry = self.close_claim(claim);
        entry.last_attempt = Some(Box::new(result));
        self.outages_in_a_row = 0;
        self.lanes.clear_retry_state(&entry.lane());
        let lane = self.lanes.push_front(entry);
        self.lanes.set_answered(lane);
    }

    fn retry_key(
        &mut self,
        claim: Claim,
        failure: Failure,
        after: Option<Duration>,
        now: Duration,
    ) -> RetryAction {
        let mut entry = self.close_claim(claim);
        let mut retry_state = self.lanes.take_retry_state(&entry.lane());
        let delay = match self.breaker.is_open() {
            true => retry_state.retry_in_memory(&mut entry, &failure, after),
            false => retry_state.retry(&mut entry, &failure, after),
        };
        entry.unsaved_error = Some(failure.to_string().into());
        let failure = with_offset(&entry, &failure);
        let lane = self.lanes.push_front(entry);
        self.lanes.set_failed(lane.clone(), retry_state, now + delay);
        RetryAction::Continue { delayed_keys: lane.map(|key| (key, failure)).into_iter().collect() }
    }

    /// The guard sends the record again, above the target's number. If that is refused too, another writer keeps
    /// raising the number, and the key waits as after any failure.
    fn raise_fence(
        &mut self,
        mut claim: Claim,
        found: Fence,
        failure: Failure,
        now: Duration,
    ) -> Option<RetryAction> {
        if claim.entry.refused.replace(found).is_some() {
            return Some(self.retry_key(claim, failure, None, now));
        }
        self.requeue(claim);
        None
    }

    /// A 409 is a rejection only if it lasts.
    fn retry_conflict(&mut self, claim: Claim, failure: Failure, now: Duration) -> Option<RetryAction> {
        let max_attempts = self.policy.calls.map_or(1, |calls| calls.max_attempts);
        if self.lanes.retry_state(claim.entry.lane()).retries_conflict(claim.is_repeat(), max_attempts) {
            return Some(self.retry_key(claim, failure, None, now));
        }
        self.confirm_later(claim, LastAttempt::Rejected(failure.to_string()));
        None
    }

    /// The answer says nothing about the record, so its lane is ready again at once.
    fn requeue(&mut self, claim: Claim) {
        let entry = self.close_claim(claim);
        self.lanes.clear_retry_state(&entry.lane());
        let lane = self.lanes.push_front(entry);
        self.lanes.set_ready(lane);
    }

    fn close_claim(&mut self, claim: Claim) -> Entry {
        if self.is_chosen_probe(&claim) {
            self.breaker.cancel_probe();
        }
        self.open_claims -= 1;
        claim.entry
    }
}

/// `failure`, with a message that says where its record is.
fn with_offset(entry: &Entry, failure: &Failure) -> Failure {
    let message = &entry.record.message;
    let text = format!("{} offset {}: {}", message.log, message.offset.0, failure.message);
    Failure::new(failure.cause.clone(), text)
}
