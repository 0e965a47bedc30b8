//! What follows an external call. Only success and a record's own rejection are definite answers;
//! after any other the claim stands, and the call is repeated before anything else for that key.

use std::time::Duration;

use super::Backlog;
use crate::Failure;
use crate::engine::batch::RetryAction;
use crate::failure::{EntryFailure, delay};
use crate::guard::{Claim, LastAttempt};

/// What came of one claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Failed(Failure),
    /// The plugin was not called.
    Unsent,
}

impl Answer {
    /// One for each of a call's `records`, from the failures that the plugin reported.
    pub fn of_call(records: usize, failures: Vec<EntryFailure>) -> Vec<Self> {
        let mut answers = vec![Self::Done; records];
        for EntryFailure { entry, failure } in failures {
            match (entry.and_then(|place| answers.get_mut(place)), failure) {
                (Some(answer), failure) => *answer = Self::Failed(failure),
                // Each is now repeated alone, which shows the bad one.
                (None, Failure::Reject(why)) => answers.fill(Self::Failed(Failure::Doubtful(why))),
                (None, failure) => answers.fill(Self::Failed(failure)),
            }
        }
        answers
    }
}

impl Backlog {
    /// Takes a claim back, and says what the operator should know.
    pub fn answer(
        &mut self,
        Claim { mut entry, .. }: Claim,
        answer: Answer,
        now: Duration,
    ) -> Option<RetryAction> {
        self.calls -= 1;
        let mut trouble = self.lanes.take_trouble(&entry.lane());
        let (why, after) = match answer {
            Answer::Done | Answer::Failed(Failure::Reject(_)) => {
                entry.last_attempt = Some(Box::new(match answer {
                    Answer::Failed(rejection) => LastAttempt::Rejected(rejection.to_string()),
                    _ => LastAttempt::Done,
                }));
                self.outages = 0;
                let lane = self.lanes.take_back(entry);
                self.lanes.confirm(lane);
                return None;
            }
            Answer::Failed(Failure::Retry { why, after }) => (why, after),
            Answer::Failed(Failure::Doubtful(why) | Failure::Race(why)) => (why, None),
            Answer::Unsent | Answer::Failed(Failure::Outage { .. } | Failure::Fatal(_)) => {
                let lane = self.lanes.take_back(entry);
                self.lanes.free(lane);
                return self.set_back(answer, now);
            }
        };
        let rest = trouble.retry(&mut entry, why.clone(), after);
        let lane = self.lanes.take_back(entry);
        self.lanes.rest(lane.clone(), trouble, now + rest, self.counts.applied);
        Some(RetryAction::Continue { resting: lane.map(|key| (key, why)).into_iter().collect() })
    }

    /// For an answer that says nothing about its record.
    fn set_back(&mut self, answer: Answer, now: Duration) -> Option<RetryAction> {
        match answer {
            Answer::Failed(Failure::Outage { why, after }) => {
                // The calls that were under way together count as one.
                self.outages = self.outages.saturating_add((!self.is_paused(now)).into());
                let delay = delay(after, self.outages);
                self.pause(now + delay);
                Some(RetryAction::Wait { delay, why })
            }
            Answer::Failed(failure) => Some(RetryAction::Stop { why: failure.to_string() }),
            Answer::Unsent | Answer::Done => {
                self.pace.refund(1);
                None
            }
        }
    }
}
