//! Callers. Taking a call, starting it and getting its answer are separate steps. A request may arrive after all three.

use std::time::Duration;

use keylane_core::engine::{Answer, Call, CallerStep, GenerationId};
use keylane_core::guard::{Epoch, LEASE_MARGIN};
use keylane_core::{Cause, Failure};

use crate::plan::{CALL_TIMEOUT, Flaw};
use crate::target::Request;
use crate::world::World;

pub const LEASE: Duration = CALL_TIMEOUT.saturating_add(LEASE_MARGIN);
const EPOCH: Epoch = Epoch([0; 16]);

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
    /// The requests that the target will accept.
    requests: Vec<Request>,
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
        if let State::Calling(running) = self.state { running.requests } else { Vec::new() }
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
        let mut requests = self.requests_of(&call);
        let busy_keys = self.keys_with_running_calls();
        for (event, _) in &requests {
            self.trace.note("call started", || format!("{event} by #{at}"));
            if busy_keys.contains(&event.key) {
                self.target.overlapping.push(event.clone());
            }
        }
        let failures = self.failures(requests.iter().map(|(event, _)| event).enumerate());
        let answers = Answer::of_call(call.record_count(), failures);
        let mut is_accepted = answers.iter().map(|answer| *answer == Answer::Done);
        requests.retain(|_| is_accepted.next() == Some(true));
        self.target.started.extend(requests.iter().cloned());
        State::Calling(RunningCall { call, started_at: now, answers, requests })
    }

    fn requests_of(&self, call: &Call) -> Vec<Request> {
        let admitted = call.admitted();
        admitted
            .iter()
            .map(|record| (self.topic.event_of(&record.record().message).clone(), record.token(EPOCH)))
            .collect()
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
        let has_timed_out = self.happens(Flaw::Timeouts, 4);
        if has_timed_out {
            self.trace.note("call timed out", || format!("#{at}"));
            answers.fill(Answer::Failed(Failure::new(Cause::PluginTimedOut, "timed out")));
        }
        for request in requests {
            match self.random.u8(..3) {
                0 if has_timed_out => self.trace.count("request lost"),
                1 if has_timed_out => self.target.in_flight.push(request),
                _ => self.receive(request),
            }
        }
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
