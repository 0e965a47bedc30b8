//! An external plugin's calls. A worker commits claims and leaves them here; callers, each with an
//! instance of the plugin, make the calls and hand the answers back for the worker to confirm.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use keylane_core::Failure;
use keylane_core::engine::backlog::Answer;
use keylane_core::engine::batch::RetryAction;
use keylane_core::failure::Action;
use keylane_core::guard::{CLAIM_FRESH_FOR, Claim};
use keylane_wasm::{Instance, NoDatabase};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::shift::PluginGeneration;

pub(super) struct Calls {
    /// Each with a time from before the store's clock was read for its lease.
    waiting: Mutex<VecDeque<(Claim, Instant)>>,
    /// A permit for each of them.
    permits: Semaphore,
    callers: usize,
    max_batch: usize,
}

impl Calls {
    pub fn new(callers: usize, max_batch: usize) -> Self {
        Self { waiting: Mutex::default(), permits: Semaphore::new(0), callers, max_batch }
    }

    pub fn push(&self, claims: Vec<Claim>, claimed_at: Instant) {
        let count = claims.len();
        self.waiting.lock().extend(claims.into_iter().map(|claim| (claim, claimed_at)));
        self.permits.add_permits(count);
    }

    /// The claims of one call, which is one caller's share of what is waiting, and when the oldest was made.
    async fn next(&self) -> Option<(Vec<Claim>, Instant)> {
        self.permits.acquire().await.ok()?.forget();
        let mut waiting = self.waiting.lock();
        let share = waiting.len().div_ceil(self.callers).min(self.max_batch);
        let (first, claimed_at) = waiting.pop_front()?;
        let mut claims = vec![first];
        while claims.len() < share
            && !claims[0].is_repeat()
            && let Some((claim, _)) =
                waiting.pop_front_if(|(next, _)| !next.is_repeat() && self.permits.forget_permits(1) == 1)
        {
            claims.push(claim);
        }
        Some((claims, claimed_at))
    }
}

impl PluginGeneration {
    /// Ends the callers. The claims that none has taken go back, for the next shift to renew.
    pub(super) fn end_calls(&self) {
        self.calls.permits.close();
        let claims: Vec<Claim> = self.calls.waiting.lock().drain(..).map(|(claim, _)| claim).collect();
        let answers = vec![Answer::Unsent; claims.len()];
        self.running.queue.answer(claims, answers);
    }
    /// One caller.
    pub(super) async fn make_calls(self: Arc<Self>) {
        let mut instance = None;
        while let Some((claims, claimed_at)) = self.calls.next().await {
            let mut answers = match self.call(&mut instance, &claims, claimed_at).await {
                Ok(answers) => answers,
                Err(failure) => vec![Answer::Failed(failure); claims.len()],
            };
            // A plugin that has been replaced can't make the others wait.
            for answer in answers.iter_mut().filter(|_| self.retired.is_cancelled()) {
                if matches!(answer, Answer::Failed(failure) if matches!(failure.action(), Action::Wait { .. }))
                {
                    *answer = Answer::Unsent;
                }
            }
            for next in self.running.queue.answer(claims, answers) {
                self.pipeline.monitor.count_setback(&next);
                match next {
                    RetryAction::Continue { resting } => self.running.warn_of_retries(resting),
                    RetryAction::Wait { why, .. } | RetryAction::Yield { why, .. } => {
                        self.running.retries.say(format!("waiting: {why}"))
                    }
                    RetryAction::Stop { why } => self.fail(why),
                }
            }
        }
    }

    async fn call(
        &self,
        slot: &mut Option<Instance>,
        claims: &[Claim],
        claimed_at: Instant,
    ) -> Result<Vec<Answer>, Failure> {
        let instance = match slot.take().filter(|instance| !instance.is_broken()) {
            Some(instance) => slot.insert(instance),
            None => slot.insert(self.pipeline.plugin.open(&mut NoDatabase).await?),
        };
        if self.running.queue.is_stopping()
            || self.running.queue.is_paused()
            || claimed_at.elapsed() > CLAIM_FRESH_FOR
        {
            return Ok(vec![Answer::Unsent; claims.len()]);
        }
        let admitted: Vec<_> =
            claims.iter().enumerate().map(|(place, claim)| claim.admitted(place)).collect();
        let _timer = self.pipeline.monitor.call_latency.start_timer();
        let failures = instance.write(&admitted, self.running.token_epoch, &mut NoDatabase).await.err();
        Ok(Answer::of_call(claims.len(), failures.unwrap_or_default()))
    }
}
