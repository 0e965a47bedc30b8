//! The database or service that the effects go to.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use keylane_checker::Event;
use keylane_core::contract::Effect;
use keylane_core::failure::EntryFailure;
use keylane_core::guard::{Admitted, Epoch, Fence};
use keylane_core::{Cause, Failure};

use crate::fences::Fences;
use crate::plan::{Flaw, pick};
use crate::producer::KEYS;
use crate::world::World;

const EPOCH: Epoch = Epoch([0; 16]);

/// The version that each of a key's fields is from. A deleted key has no fields.
pub type Document = BTreeMap<char, u64>;

#[derive(Clone)]
pub struct Request {
    pub event: Event,
    pub token: String,
    pub fence: Option<Fence>,
    /// What a fenced plugin writes. It has read and merged the key's document before it sends the request.
    pub document: Document,
    pub started_at: Duration,
    /// How many guard resets there had been.
    pub epoch: u32,
    pub is_replay: bool,
}

#[derive(Default)]
pub struct Target {
    pub poison: BTreeSet<Event>,
    pub unreadable: BTreeSet<Event>,
    /// A fixed target accepts poison events too.
    pub is_fixed: bool,
    /// The events that it has rejected or trapped on since it was last fixed.
    pub refused: BTreeSet<Event>,
    pub ever_refused: BTreeSet<Event>,
    /// It asks for a retry of these keys' records.
    pub down: BTreeSet<&'static str>,
    pub effects: Vec<Event>,
    /// The fields of each upsert that was sent.
    pub fields: BTreeMap<Event, BTreeSet<char>>,
    pub marked_partial: BTreeSet<Event>,
    pub documents: BTreeMap<String, Document>,
    pub fences: Fences,
    /// The external calls that it accepts, with their tokens, in the order that they started.
    pub started: Vec<(Event, String)>,
    /// The calls that started while another call of their key was running.
    pub overlapping: Vec<Event>,
    /// Requests that have started and not arrived. They may outlive their call, and their instance.
    pub in_flight: Vec<Request>,
    tokens: HashSet<String>,
}

impl Target {
    fn refuse(&mut self, event: &Event) {
        self.refused.insert(event.clone());
        self.ever_refused.insert(event.clone());
    }

    /// The key's document after `event`. An upsert that has all fields replaces it.
    fn merged(&self, event: &Event) -> Document {
        let Some(fields) = self.fields.get(event) else { return Document::new() };
        let mut document = self.documents.get(&event.key).cloned().unwrap_or_default();
        document.extend(fields.iter().map(|field| (*field, event.version)));
        document
    }
}

impl World {
    /// What the plugin reports of one call. Each event comes with the index of its entry.
    pub fn failures<'a>(&mut self, events: impl Iterator<Item = (usize, &'a Event)>) -> Vec<EntryFailure> {
        let mut failures = Vec::new();
        let mut called = Vec::new();
        for (index, event) in events {
            called.push(event);
            let failure = if self.target.down.contains(event.key.as_str()) {
                let after = pick(&mut self.random, &[None, None, None, Some(2), Some(40)]);
                let asked = Cause::PluginAskedToRetry { after: after.map(Duration::from_secs) };
                Failure::new(self.perhaps_from_http(Cause::HttpNotFound, asked), "down")
            } else if self.target.poison.contains(event) && !self.target.is_fixed {
                self.target.refuse(event);
                Failure::new(
                    self.perhaps_from_http(Cause::HttpConflict, Cause::PluginRejectedRecord),
                    "poison",
                )
            } else {
                continue;
            };
            self.trace.note("target refused", || format!("{event}: {failure}"));
            failures.push(EntryFailure { entry: Some(index), failure });
        }
        if called.is_empty() || !self.happens(Flaw::FlakyTarget, 6) {
            return failures;
        }
        self.trace.note("call failed whole", || {
            called.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
        });
        if self.random.bool() {
            return Failure::new(Cause::PluginAskedToWait { after: None }, "unavailable").into();
        }
        called.into_iter().for_each(|event| self.target.refuse(event));
        Failure::new(Cause::PluginTrapped, "trap").into()
    }

    /// Half of the external plugins give the cause that `http.check` would.
    fn perhaps_from_http(&self, from_http: Cause, from_plugin: Cause) -> Cause {
        if self.plan.effect == Effect::External && self.plan.flaws.contains(&Flaw::HttpStatuses) {
            from_http
        } else {
            from_plugin
        }
    }

    pub fn request_for(&self, admitted: &Admitted<'_>) -> Request {
        let event = self.topic.event_of(&admitted.record().message).clone();
        Request {
            token: admitted.token(EPOCH),
            fence: admitted.fence(),
            document: self.target.merged(&event),
            started_at: self.now(),
            epoch: self.target.fences.epoch,
            is_replay: false,
            event,
        }
    }

    /// A request arrives. A target that is not fenced honours tokens.
    pub fn receive(&mut self, request: Request) -> Result<(), Failure> {
        if self.plan.is_fenced {
            return self.receive_fenced(request);
        }
        if self.target.tokens.insert(request.token) {
            self.take_effect(request.event);
        } else {
            self.trace.note("repeat received", || request.event.to_string());
        }
        Ok(())
    }

    /// The request's call has timed out. It is lost, or has arrived, or will arrive later.
    pub fn leave_unanswered(&mut self, request: Request) {
        match self.random.u8(..if self.plan.is_fenced { 6 } else { 3 }) {
            0 => self.trace.count("request lost"),
            1 => _ = self.receive(request),
            _ => self.target.in_flight.push(request),
        }
    }

    pub fn receive_late_request(&mut self) {
        if let Some(index) = self.random.choice(0..self.target.in_flight.len()) {
            let request = self.target.in_flight.swap_remove(index);
            self.trace.note("late call", || request.event.to_string());
            _ = self.receive(request);
        }
    }

    pub fn take_effect(&mut self, event: Event) {
        self.trace.note("effect", || event.to_string());
        self.target.documents.insert(event.key.clone(), self.target.merged(&event));
        self.target.effects.push(event);
    }

    /// With so few keys, a circuit breaker opens only if its target has never answered.
    pub fn start_with_outage_if_planned(&mut self) {
        let plan = &self.plan;
        if plan.effect == Effect::External && plan.keys > 1 && plan.flaws.contains(&Flaw::HttpStatuses) {
            self.target.down = KEYS[..plan.keys].iter().copied().collect();
        }
    }

    /// Takes one key or the whole target down, or brings it back.
    pub fn toggle_outage(&mut self) {
        if self.random.u8(..4) == 0 {
            let is_down = self.target.down.len() == self.plan.keys;
            self.target.down = KEYS[..if is_down { 0 } else { self.plan.keys }].iter().copied().collect();
            return;
        }
        let key = KEYS[self.random.usize(..self.plan.keys)];
        if !self.target.down.remove(key) {
            self.target.down.insert(key);
        }
    }
}
