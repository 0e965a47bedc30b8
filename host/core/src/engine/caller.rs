//! A caller's part of the engine. Only an external plugin has callers.
//!
//! A worker commits claims, and they wait here. A caller takes some, calls the plugin, and reports the answers.
//! Each answer goes back to its lane, and a worker confirms it in a later transaction.

use std::time::Duration;

use super::backlog::Permit;
use super::{Answer, Engine, GenerationId, RetryAction};
use crate::Failure;
use crate::failure::{Action, Cause, MAX_BACKOFF};
use crate::guard::{Admitted, Claim};

/// How long a run that must end goes on while its calls only get a 404.
const NOT_FOUND_LASTS_AFTER: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub(super) struct WaitingClaim {
    claim: Claim,
    /// The claim's lease started after this time.
    claimed_at: Duration,
}

/// The claims of one call of the plugin. It must come back through [`Engine::answered`].
#[derive(Debug)]
pub struct Call {
    generation: GenerationId,
    claims: Vec<Claim>,
    /// Of the oldest claim.
    claimed_at: Duration,
    /// `None` until the call has started.
    permit: Option<Permit>,
}

/// What a caller does next.
#[derive(Debug)]
pub enum CallerStep {
    /// Open the plugin if that is needed, and then ask [`Engine::start_call`].
    Call(Call),
    /// Sleep until woken by `callers` or `all_tasks`.
    WaitForClaims,
    Exit,
}

impl Call {
    /// The records to give the plugin.
    pub fn admitted(&self) -> Vec<Admitted<'_>> {
        self.claims.iter().enumerate().map(|(index, claim)| claim.admitted(index)).collect()
    }

    pub fn record_count(&self) -> usize {
        self.claims.len()
    }
}

impl Engine {
    /// A call gets one caller's share of the waiting claims, or as many as it can if the plugin has a linger.
    pub fn poll_caller(&mut self, generation: GenerationId) -> CallerStep {
        if !self.takes_claims(generation) {
            return CallerStep::Exit;
        }
        let sharers = if self.backlog.linger().is_some() { 1 } else { self.settings.callers.max(1) };
        let share = self.waiting_claims.len().div_ceil(sharers);
        let max_claims = share.min(self.settings.records_per_call);
        let Some(WaitingClaim { claim, mut claimed_at }) = self.waiting_claims.pop_front() else {
            return CallerStep::WaitForClaims;
        };
        let mut claims = Vec::with_capacity(max_claims);
        claims.push(claim);
        let mut passed_over = Vec::new();
        while claims.len() < max_claims
            && !self.backlog.goes_alone(&claims[0])
            && let Some(next) = self.waiting_claims.pop_front()
        {
            if self.backlog.goes_alone(&next.claim) {
                passed_over.push(next);
            } else {
                claims.push(next.claim);
                claimed_at = claimed_at.min(next.claimed_at);
            }
        }
        passed_over.into_iter().rev().for_each(|waiting| self.waiting_claims.push_front(waiting));
        CallerStep::Call(Call { generation, claims, claimed_at, permit: None })
    }

    /// The last check before the plugin is called. `None` if the call must not start: its claims then go back to their
    /// lanes, to be renewed. A call that starts with fresh claims ends well within their leases.
    pub fn start_call(&mut self, call: Call, now: Duration) -> Option<Call> {
        let is_fresh = now.saturating_sub(call.claimed_at) <= self.settings.claim_fresh_for;
        if is_fresh
            && self.is_running()
            && !self.backlog.is_waiting(now)
            && let Some(permit) = self.backlog.permit_call(&call.claims, now)
        {
            // A worker must now plan for the next probe.
            self.wakeups.one_worker |= permit == Permit::Probe;
            return Some(Call { permit: Some(permit), ..call });
        }
        self.return_unsent(call.claims);
        None
    }

    /// Takes back a call, with one answer for each of its records. Returns what the engine does about the failures
    /// among them, for the driver's logs and metrics.
    pub fn answered(&mut self, call: Call, answers: Vec<Answer>, now: Duration) -> Vec<RetryAction> {
        let is_replaced = self.is_replaced(call.generation);
        let permit = call.permit.filter(|_| !is_replaced);
        let stall = permit.and_then(|permit| self.backlog.note_call(&call.claims, &answers, permit, now));
        let mut actions = Vec::new();
        for (claim, answer) in call.claims.into_iter().zip(answers) {
            let answer = match answer {
                // A plugin that has been replaced can't make the new one wait.
                Answer::Failed(failure) if is_replaced && matches!(failure.action(), Action::Wait { .. }) => {
                    Answer::Unsent
                }
                answer => answer,
            };
            let action = self.backlog.answer(claim, answer, now);
            if let Some(RetryAction::Stop(failure)) = &action {
                self.fail_from(call.generation, failure.clone());
            }
            actions.extend(action);
        }
        // Each key has its own delay, so this only tells the driver what the pipeline waits for.
        actions.extend(stall.map(|failure| RetryAction::Wait { delay: MAX_BACKOFF, failure }));
        self.wakeups.one_worker = true;
        self.wakeups.source = true;
        actions
    }

    /// For a run that must end: stops if all that is left gets a 404. Such a run would otherwise never end.
    /// `actions` are those of the call that was just [answered](Engine::answered).
    pub fn fail_if_only_not_found(&mut self, actions: &[RetryAction], now: Duration) {
        if self.backlog.stuck_since().is_some_and(|since| now >= since + NOT_FOUND_LASTS_AFTER)
            && let Some(RetryAction::Continue { delayed_keys }) = actions.first()
            && let Some((key, failure)) = delayed_keys.first()
            && failure.cause == Cause::HttpNotFound
        {
            self.fail(Failure::new(
                Cause::HttpWrongUrl,
                format!("key {}, {}", key.quoted(), failure.message),
            ));
        }
    }

    /// Passes the claims that a worker of `generation` has committed to the callers of that generation.
    /// If those callers have exited, nobody would ever answer the claims, so they go back to their lanes.
    pub(super) fn offer_claims(
        &mut self,
        claims: Vec<Claim>,
        generation: GenerationId,
        claimed_at: Duration,
    ) {
        if !self.takes_claims(generation) {
            return self.return_unsent(claims);
        }
        self.wakeups.callers += claims.len().min(self.settings.callers);
        self.waiting_claims.extend(claims.into_iter().map(|claim| WaitingClaim { claim, claimed_at }));
    }

    pub(super) fn return_waiting_claims(&mut self) {
        let claims = self.waiting_claims.drain(..).map(|waiting| waiting.claim).collect();
        self.return_unsent(claims);
    }

    /// Whether the callers of `generation` are still there to take claims.
    fn takes_claims(&self, generation: GenerationId) -> bool {
        !self.is_replaced(generation) && !self.is_stopping()
    }

    fn return_unsent(&mut self, claims: Vec<Claim>) {
        for claim in claims {
            self.backlog.return_unsent(claim);
            self.wakeups.one_worker = true;
            self.wakeups.source = true;
        }
    }
}
