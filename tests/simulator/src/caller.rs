//! Callers. Taking a call, starting it and getting its answer are separate steps. A request may arrive after all three.

use std::time::Duration;

use keylane_core::engine::{Answer, Call, CallerStep, GenerationId};
use keylane_core::guard::LEASE_MARGIN;
use keylane_core::{Cause, Failure};

use crate::plan::{CALL_TIMEOUT, Flaw};
use crate::target::Request;
use crate::world::World;

pub const LEASE: Duration = CALL_TIMEOUT.saturating_add(LEASE_MARGIN);

pub struct CallerTask {
    generation: GenerationId,
    state: State,
}

enum State {
    Awake,
    Asleep,
    OpeningPlugin(Call),
    Calling(RunningCall),
}

struct RunningCall {
    call: Call,
    started_at: Duration,
    answers: Vec<Answer>,
    /// For each record, its request, unless the target fails it whatever its fence.
    requests: Vec<Option<Request>>,
}

impl CallerTask {
    pub fn new(generation: GenerationId) -> Self {
        Self { generation, state: State::Awake }
    }

    pub fn is_asleep(&self) -> bool {
        matches!(self.state, State::Asleep)
    }

    pub fn wake(&mut self) {
        if self.is_asleep() {
            self.state = State::Awake;
        }
    }

    /// The requests that it has sent, and that have no answer yet.
    pub fn into_requests(self) -> Vec<Request> {
        let State::Calling(running) = self.state else { return Vec::new() };
        running.requests.into_iter().flatten().collect()
    }
}

impl World {
    /// The next step of one of the instance's callers.
    pub fn step_caller(&mut self, at: usize) {
        let callers = &mut self.instances[at].callers;
        let runnable: Vec<usize> = (0..callers.len()).filter(|index| !callers[*index].is_asleep()).collect();
        let Some(index) = self.random.choice(runnable) else { return };
        let CallerTask { generation, state } = callers.swap_remove(index);
        let state = match state {
            State::OpeningPlugin(call) => self.start_call(at, call),
            State::Calling(running) => {
                self.end_call(at, running);
                State::Awake
            }
            State::Awake | State::Asleep => match self.instances[at].engine.poll_caller(generation) {
                CallerStep::Call(call) => State::OpeningPlugin(call),
                CallerStep::WaitForClaims => State::Asleep,
                CallerStep::Exit => return,
            },
        };
        self.instances[at].callers.push(CallerTask { generation, state });
    }

    fn start_call(&mut self, at: usize, call: Call) -> State {
        let now = self.now();
        let Some(call) = self.instances[at].engine.start_call(call, now) else {
            self.trace.count("claim to renew");
            return State::Awake;
        };
        let requests: Vec<Request> = call.admitted().iter().map(|record| self.request_for(record)).collect();
        let busy_keys = self.keys_with_running_calls();
        for Request { event, fence, .. } in &requests {
            let fence = || fence.map(|fence| format!(" with fence {}", fence.0)).unwrap_or_default();
            self.trace.note("call started", || format!("{event} by #{at}{}", fence()));
            if busy_keys.contains(&event.key) && self.plan.is_fenced {
                self.trace.count("fenced calls overlap");
            } else if busy_keys.contains(&event.key) {
                self.target.overlapping.push(event.clone());
            }
        }
        let (answers, requests) = self.send_requests(requests);
        let accepted = requests.iter().flatten();
        self.target.started.extend(accepted.map(|request| (request.event.clone(), request.token.clone())));
        State::Calling(RunningCall { call, started_at: now, answers, requests })
    }

    /// Returns the answers as far as they don't depend on fences, and the requests that have not failed.
    pub fn send_requests(&mut self, requests: Vec<Request>) -> (Vec<Answer>, Vec<Option<Request>>) {
        requests.iter().for_each(|request| self.check_fence(request));
        let failures = self.failures(requests.iter().map(|request| &request.event).enumerate());
        for index in failures.iter().filter_map(|failed| failed.entry) {
            self.note_failed_request(&requests[index]);
        }
        let answers = Answer::of_call(requests.len(), failures);
        let sent = requests.into_iter().zip(&answers);
        let sent = sent.map(|(request, answer)| (*answer == Answer::Done).then_some(request)).collect();
        (answers, sent)
    }

    /// The requests of a call arrive, or the call times out.
    pub fn finish_requests(&mut self, answers: &mut [Answer], requests: Vec<Option<Request>>) {
        let has_timed_out = self.happens(Flaw::Timeouts, 4);
        if has_timed_out {
            self.trace.note("call timed out", String::new);
            answers.fill(Answer::Failed(Failure::new(Cause::PluginTimedOut, "timed out")));
        }
        for (answer, request) in answers.iter_mut().zip(requests) {
            let Some(request) = request else { continue };
            if has_timed_out {
                self.leave_unanswered(request);
            } else if let Err(failure) = self.receive(request) {
                *answer = Answer::Failed(failure);
            }
        }
    }

    /// A call that is past its time limit doesn't count. It belongs to a frozen instance, which nothing can stop.
    fn keys_with_running_calls(&self) -> Vec<String> {
        let mut keys = Vec::new();
        for task in self.instances.iter().flat_map(|instance| &instance.callers) {
            if let State::Calling(running) = &task.state
                && self.now() < running.started_at + CALL_TIMEOUT
            {
                keys.extend(running.call.admitted().iter().map(|record| record.key().to_string()));
            }
        }
        keys
    }

    fn end_call(&mut self, at: usize, RunningCall { call, mut answers, requests, .. }: RunningCall) {
        self.finish_requests(&mut answers, requests);
        let now = self.now();
        let engine = &mut self.instances[at].engine;
        let had_outage = engine.backlog().outage().is_some();
        engine.answered(call, answers, now);
        match (had_outage, engine.backlog().outage().is_some()) {
            (false, true) => self.trace.note("outage noticed", || format!("#{at}")),
            (true, false) => self.trace.note("outage over", || format!("#{at}")),
            _ => {}
        }
    }
}
