//! Everything that one schedule has, and the history that the checker is given of it.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use keylane_checker::{self as checker, Event, History};
use keylane_core::contract::Effect;
use keylane_core::guard::OnConflict;
use keylane_core::guard::held::Reason;
use keylane_core::guard::memory::{Row, Store};
use keylane_formats::{Decoder, Settings};

use crate::instance::Instance;
use crate::plan::{Flaw, Plan};
use crate::producer::Producer;
use crate::report::Trace;
use crate::target::Target;
use crate::topic::Topic;

pub struct World {
    pub random: Rng,
    pub plan: Plan,
    pub decoder: Decoder,
    pub producer: Producer,
    pub topic: Topic,
    pub instances: Vec<Instance>,
    /// Its clock is everyone's.
    pub store: Store,
    pub target: Target,
    pub skipped: BTreeSet<Event>,
    pub forced: BTreeSet<Event>,
    /// Versions in a skipped gap, or below a pruned receipt.
    pub excused: BTreeSet<Event>,
    /// The faults are over.
    pub is_calm: bool,
    pub trace: Trace,
}

impl World {
    pub fn new(seed: u64, trace: Trace) -> Self {
        let (mut random, mut topic) = (Rng::with_seed(seed), Topic::default());
        let plan = Plan::new(&mut random);
        for _ in 0..random.u8(1..=2) {
            topic.grow();
        }
        let producer = Producer::new(&plan, topic.partitions.len(), &mut random);
        let decoder = Decoder::new(Settings::default(), plan.contract()).unwrap();
        let (instances, store, target, skipped, forced, excused, is_calm) = Default::default();
        let mut world = Self {
            random,
            plan,
            decoder,
            producer,
            topic,
            instances,
            store,
            target,
            skipped,
            forced,
            excused,
            is_calm,
            trace,
        };
        world.instances = (0..world.plan.instances).map(|_| world.new_instance()).collect();
        world
    }

    pub fn now(&self) -> Duration {
        Duration::from_millis(self.store.now as u64)
    }

    pub fn strikes(&mut self, flaw: Flaw, times: u32) -> bool {
        !self.is_calm && self.plan.strikes(flaw, times, &mut self.random)
    }

    pub fn history(&self) -> History {
        let held = |row: &Row| {
            let reason = match row.columns.reason {
                Reason::Early => checker::Reason::Early,
                Reason::Waiting => checker::Reason::Waiting,
                Reason::Failed => checker::Reason::Failed,
                Reason::Invalid => checker::Reason::Invalid,
                Reason::Late => checker::Reason::Late,
                Reason::Conflict => checker::Reason::Conflict,
            };
            (self.event_of(row).clone(), reason)
        };
        History {
            promise: self.plan.promise(),
            sent: self.topic.events().map(|(event, partition)| (event.clone(), partition)).collect(),
            effects: self.target.effects.clone(),
            overlapping: self.target.overlapping.clone(),
            state: None,
            held: self.store.open().map(held).collect(),
            holds_conflicts: self.plan.on_conflict == OnConflict::Hold,
            bad: &self.target.refused | &self.target.unreadable,
            dropped: &self.skipped | &self.excused,
            forced: self.forced.clone(),
        }
    }

    /// The same for a target that knows no tokens, at which calls must still start in order.
    pub fn history_of_calls(&self) -> Option<History> {
        // A call that an operator skipped before its answer is made again, with its token, if a copy comes.
        let started = &self.target.started;
        let was_abandoned = |place: usize| {
            let call @ (event, _) = &started[place];
            self.skipped.contains(event) && self.forced.contains(event) && started[place + 1..].contains(call)
        };
        let calls =
            (0..started.len()).filter(|place| !was_abandoned(*place)).map(|place| started[place].clone());
        let effects = || checker::without_repeats(calls);
        (self.plan.effect == Effect::External).then(|| History { effects: effects(), ..self.history() })
    }
}
