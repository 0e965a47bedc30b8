//! Connects the [circuit breaker](crate::engine::breaker) to the calls and the lanes.

use std::time::Duration;

use super::{Answer, Backlog};
use crate::Failure;
use crate::engine::breaker::{CircuitBreaker, FailedCall};
use crate::failure::{Action, Cause};
use crate::guard::Claim;

/// What the breaker says of a call that is about to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Permit {
    Ordinary,
    Probe,
}

impl Backlog {
    /// Why the target is taken to be down, if it is. The pipeline is then `waiting`.
    pub fn outage(&self) -> Option<&Failure> {
        self.breaker.outage()
    }

    /// Since when every call has failed, unless other work is under way or waiting that may yet succeed.
    pub(crate) fn stuck_since(&self) -> Option<Duration> {
        let has_other_work = self.running_batches > 0 || self.open_claims > 0 || self.lanes.has_ready_lanes();
        self.breaker.failing_since().filter(|_| self.outage().is_some() || !has_other_work)
    }

    /// `None` if the call must not start.
    pub(crate) fn permit_call(&mut self, claims: &[Claim], now: Duration) -> Option<Permit> {
        if !self.breaker.is_open() {
            return Some(Permit::Ordinary);
        }
        claims.iter().find(|claim| self.is_chosen_probe(claim))?;
        self.breaker.start_probe(now);
        Some(Permit::Probe)
    }

    /// A repeated call has only one claim, so that a failure is known to be that record's own. But an outage fails every
    /// call, so a plugin that asks for full calls gets one more such call after it. So does a fenced plugin after any
    /// failure: its calls are large, and one that timed out must not turn into a call for each record.
    pub(crate) fn goes_alone(&self, claim: &Claim) -> bool {
        if !claim.is_repeat() {
            return false;
        }
        let lane = claim.entry.lane();
        let follows_outage = self.policy.linger.is_some() && self.lanes.was_in_outage(&lane);
        let is_first_fenced_retry = claim.entry.fence.is_some() && self.lanes.is_on_first_retry(&lane);
        !follows_outage && !is_first_fenced_retry
    }

    pub(super) fn is_chosen_probe(&self, claim: &Claim) -> bool {
        self.breaker.chosen_probe().is_some_and(|lane| lane.as_ref() == Some(claim.key()))
    }

    /// Tells the breaker what a call has shown about the target. It comes before [`Backlog::answer`]. Returns the
    /// cause of a stall, if the call shows one.
    pub(crate) fn note_call(
        &mut self,
        claims: &[Claim],
        answers: &[Answer],
        permit: Permit,
        now: Duration,
    ) -> Option<Failure> {
        let is_answer = |answer: &Answer| match answer {
            Answer::Done => true,
            Answer::Failed(failure) => {
                failure.action() == Action::Hold
                    || matches!(
                        failure.cause,
                        Cause::HttpConflict | Cause::PluginRejectedCall | Cause::FenceRefused { .. }
                    )
            }
            Answer::Unsent => false,
        };
        if answers.iter().any(is_answer) {
            self.change_breaker(|breaker| breaker.note_answer(claims.iter().map(Claim::key)));
            return None;
        }
        // The other actions already stop the whole pipeline, or make it wait.
        if let (Some(claim), Some(Answer::Failed(failure))) = (claims.first(), answers.first())
            && !matches!(failure.action(), Action::Wait { .. } | Action::Stop)
        {
            let is_probe = permit == Permit::Probe;
            let call = FailedCall { key: claim.key(), failure, is_repeat: claim.is_repeat(), is_probe };
            self.change_breaker(|breaker| breaker.note_failure(call, now));
            return self.breaker.stall(failure, now);
        }
        None
    }

    /// With no records there is nothing to probe with, and nothing waits.
    pub(super) fn close_breaker_if_empty(&mut self) {
        if self.bytes == 0 && self.breaker.is_open() {
            self.change_breaker(CircuitBreaker::close);
        }
    }

    pub(super) fn change_breaker(&mut self, change: impl FnOnce(&mut CircuitBreaker)) {
        change(&mut self.breaker);
        self.lanes.set_target_down(self.breaker.is_open());
    }
}
