//! What the backlog does with the answer to an external call.
//!
//! Only a success, or the rejection of the record itself, is a definite answer. After any other answer the claim
//! stays in the store, and the call is repeated before any other record of that key.

use std::time::Duration;

use super::Backlog;
use crate::Failure;
use crate::engine::batch::RetryAction;
use crate::failure::{Action, Cause, EntryFailure, delay};
use crate::guard::{Claim, Entry, LastAttempt};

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
                None if failure.action() == Action::Hold => {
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
        match failure.action() {
            Action::Hold => {
                self.confirm_later(claim, LastAttempt::Rejected(failure.to_string()));
                None
            }
            Action::RetryKey { after } => Some(self.retry_key(claim, failure, after, now)),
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
                self.requeue(claim);
                Some(RetryAction::Stop(failure))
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
        let delay = retry_state.retry(&mut entry, &failure, after);
        let lane = self.lanes.push_front(entry);
        self.lanes.set_delayed(lane.clone(), retry_state, now + delay, self.counts.applied);
        RetryAction::Continue { delayed_keys: lane.map(|key| (key, failure)).into_iter().collect() }
    }

    /// The answer says nothing about the record, so its lane is ready again at once.
    fn requeue(&mut self, claim: Claim) {
        let entry = self.close_claim(claim);
        self.lanes.clear_retry_state(&entry.lane());
        let lane = self.lanes.push_front(entry);
        self.lanes.set_ready(lane);
    }

    fn close_claim(&mut self, claim: Claim) -> Entry {
        self.open_claims -= 1;
        claim.entry
    }
}
