//! What follows an external call. Only success and a record's own rejection are definite answers;
//! after any other the claim stands, and the call is repeated before anything else for that key.

use std::time::Duration;

use super::Backlog;
use crate::engine::batch::RetryAction;
use crate::failure::{Action, EntryFailure, delay};
use crate::guard::{Claim, Entry, LastAttempt};
use crate::{Cause, Failure};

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
                (None, failure) if failure.action() == Action::Hold => {
                    answers.fill(Self::Failed(Failure::new(Cause::PluginRejectedCall, failure.to_string())))
                }
                (None, failure) => answers.fill(Self::Failed(failure)),
            }
        }
        answers
    }

    fn failure(&self) -> Option<(Action, String)> {
        match self {
            Self::Failed(failure) => Some((failure.action(), failure.to_string())),
            Self::Done | Self::Unsent => None,
        }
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
        let (why, after) = match answer.failure() {
            None if answer == Answer::Unsent => return self.release(entry, answer, now),
            None | Some((Action::Hold, _)) => {
                entry.last_attempt = Some(Box::new(match answer {
                    Answer::Failed(rejection) => LastAttempt::Rejected(rejection.to_string()),
                    _ => LastAttempt::Done,
                }));
                self.outages = 0;
                let lane = self.lanes.take_back(entry);
                self.lanes.confirm(lane);
                return None;
            }
            Some((Action::RetryKey { after }, why)) => (why, after),
            Some((Action::RetryThenHold | Action::RunAgain, why)) => (why, None),
            Some((Action::Wait { .. } | Action::Stop, _)) => return self.release(entry, answer, now),
        };
        let rest = trouble.retry(&mut entry, why.clone(), after);
        let lane = self.lanes.take_back(entry);
        self.lanes.rest(lane.clone(), trouble, now + rest, self.counts.applied);
        Some(RetryAction::Continue { resting: lane.map(|key| (key, why)).into_iter().collect() })
    }

    /// For an answer that says nothing about its record.
    fn release(&mut self, entry: Entry, answer: Answer, now: Duration) -> Option<RetryAction> {
        let lane = self.lanes.take_back(entry);
        self.lanes.free(lane);
        match answer.failure() {
            Some((Action::Wait { after }, why)) => {
                // The calls that were under way together count as one.
                self.outages = self.outages.saturating_add((!self.is_paused(now)).into());
                let delay = delay(after, self.outages);
                self.pause(now + delay);
                Some(RetryAction::Wait { delay, why })
            }
            Some((_, why)) => Some(RetryAction::Stop { why }),
            None => {
                self.pace.refund(1);
                None
            }
        }
    }
}
