//! External calls. Starting one and getting its answer are separate steps, and its request may land after both.

use std::time::Duration;

use keylane_core::engine::backlog::Answer;
use keylane_core::guard::{CLAIM_FRESH_FOR, Claim, LEASE_MARGIN};
use keylane_core::{Cause, Failure};

use crate::plan::{CALL_TIMEOUT, Flaw};
use crate::target::Request;
use crate::worker::EPOCH;
use crate::world::World;

pub const LEASE: Duration = CALL_TIMEOUT.saturating_add(LEASE_MARGIN);

pub struct Call {
    started_at: Duration,
    claims: Vec<Claim>,
    answers: Vec<Answer>,
    /// Those that the target will take.
    pub requests: Vec<Request>,
}

impl World {
    pub fn start_call(&mut self, at: usize) {
        let (now, instance) = (self.now(), &mut self.instances[at]);
        let Some(first) = self.random.choice(0..instance.claims.len()) else { return };
        let mut taken = vec![instance.claims.remove(first)];
        if !taken[0].0.is_repeat() {
            taken.extend(
                instance.claims.extract_if(.., |(claim, _)| !claim.is_repeat() && self.random.bool()),
            );
        }
        let is_stale = taken.iter().any(|(_, claimed_at)| now - *claimed_at > CLAIM_FRESH_FOR);
        let claims: Vec<Claim> = taken.into_iter().map(|(claim, _)| claim).collect();
        if is_stale || instance.backlog.is_paused(now) {
            self.trace.count("claim to renew");
            return claims
                .into_iter()
                .for_each(|claim| drop(instance.backlog.answer(claim, Answer::Unsent, now)));
        }

        let request = |claim: &Claim| {
            let admitted = claim.admitted(0);
            (self.topic.event_of(&admitted.record().message).clone(), admitted.token(EPOCH))
        };
        let mut requests: Vec<Request> = claims.iter().map(request).collect();
        requests
            .iter()
            .for_each(|(event, _)| self.trace.note("call started", || format!("{event} by #{at}")));
        // A call that is older than its time limit belongs to a frozen instance, which nothing can stop.
        let calls = self.instances.iter().flat_map(|instance| &instance.calls);
        let running = calls.filter(|call| now < call.started_at + CALL_TIMEOUT).flat_map(|call| &call.claims);
        let busy: Vec<String> = running.map(|claim| request(claim).0.key).collect();
        let overlapping = requests.iter().map(|(event, _)| event).filter(|event| busy.contains(&event.key));
        self.target.overlapping.extend(overlapping.cloned());
        let answers =
            Answer::of_call(claims.len(), self.failures(requests.iter().map(|(event, _)| event).enumerate()));
        let mut taken = answers.iter().map(|answer| *answer == Answer::Done);
        requests.retain(|_| taken.next() == Some(true));
        self.target.started.extend(requests.iter().cloned());
        self.instances[at].calls.push(Call { started_at: now, claims, answers, requests });
    }

    pub fn end_call(&mut self, at: usize) {
        let Some(place) = self.random.choice(0..self.instances[at].calls.len()) else { return };
        let Call { claims, mut answers, requests, .. } = self.instances[at].calls.swap_remove(place);
        let has_timed_out = self.strikes(Flaw::Timeouts, 4);
        if has_timed_out {
            self.trace.note("call timed out", || format!("#{at}"));
            answers.fill(Answer::Failed(Failure::new(Cause::PluginTimedOut, "timed out")));
        }
        for request in requests {
            match self.random.u8(..3) {
                0 if has_timed_out => self.trace.count("request lost"),
                1 if has_timed_out => self.target.in_flight.push(request),
                _ => self.land(request),
            }
        }
        let now = self.now();
        for (claim, answer) in claims.into_iter().zip(answers) {
            self.instances[at].backlog.answer(claim, answer, now);
        }
    }
}
