//! Everything that one schedule has, and the history that the checker is given of it.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use keylane_checker::{self as checker, Event, History, Merges};
use keylane_core::Offset;
use keylane_core::contract::Effect;
use keylane_core::guard::OnConflict;
use keylane_core::guard::held::Reason;
use keylane_core::guard::memory::{Row, Store};
use keylane_formats::{Decoder, Settings};

use crate::fleet::Resets;
use crate::instance::Instance;
use crate::plan::{Flaw, Plan, Upserts};
use crate::producer::Producer;
use crate::replay::Replay;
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
    /// The store's clock is the only clock.
    pub store: Store,
    pub resets: Resets,
    pub target: Target,
    pub skipped: BTreeSet<Event>,
    pub forced: BTreeSet<Event>,
    /// Versions in a skipped gap, or below a pruned receipt.
    pub excused: BTreeSet<Event>,
    /// Events that retention or a reset of the offsets has passed.
    pub missed: BTreeSet<Event>,
    pub counted_applied: BTreeSet<Event>,
    pub counted_outdated: BTreeSet<Event>,
    pub has_pruned: bool,
    pub replay: Option<Replay>,
    /// The first violation that was seen in the middle of a step.
    pub violation: Option<String>,
    /// The faults are over.
    pub is_calm: bool,
    pub has_busy_key: bool,
    pub trace: Trace,
}

impl World {
    pub fn new(seed: u64, trace: Trace) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut topic = Topic::default();
        let plan = Plan::new(&mut random);
        for _ in 0..random.u8(1..=2) {
            topic.grow();
        }
        let producer = Producer::new(&plan, topic.partitions.len(), &mut random);
        let decoder = Decoder::new(Settings::default(), plan.contract()).unwrap();

        let mut world = Self {
            random,
            plan,
            decoder,
            producer,
            topic,
            instances: Vec::new(),
            store: Store::default(),
            resets: Resets::default(),
            target: Target::default(),
            skipped: BTreeSet::new(),
            forced: BTreeSet::new(),
            excused: BTreeSet::new(),
            missed: BTreeSet::new(),
            counted_applied: BTreeSet::new(),
            counted_outdated: BTreeSet::new(),
            has_pruned: false,
            replay: None,
            violation: None,
            is_calm: false,
            has_busy_key: false,
            trace,
        };
        world.start_with_outage_if_planned();
        world.instances = (0..world.plan.instances).map(|_| world.new_instance()).collect();
        world
    }

    pub fn now(&self) -> Duration {
        Duration::from_millis(self.store.now as u64)
    }

    pub fn happens(&mut self, flaw: Flaw, times: u32) -> bool {
        !self.is_calm && self.plan.happens(flaw, times, &mut self.random)
    }

    pub fn violate(&mut self, violation: String) {
        self.violation.get_or_insert(violation);
    }

    /// After a guard reset, every record that can still be read is new.
    pub fn forget_history(&mut self) {
        self.target.effects.clear();
        self.skipped.clear();
        self.forced.clear();
        self.excused.clear();
        self.counted_applied.clear();
        self.counted_outdated.clear();
        let partitions = self.topic.partitions.iter();
        self.missed = partitions
            .flat_map(|partition| partition.events_between(Offset(0), partition.start))
            .cloned()
            .collect();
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
                Reason::Jump => checker::Reason::Jump,
                Reason::Lost => checker::Reason::Lost,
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
            correctable: self.target.ever_refused.clone(),
            max_jump: self.plan.max_version_jump.map(|numbers| 2 * numbers),
            dropped: &self.skipped | &self.excused,
            forced: self.forced.clone(),
            missed: self.missed.clone(),
            is_fenced: self.plan.is_fenced,
            counted_applied: self.counted_applied.clone(),
            counted_outdated: self.counted_outdated.clone(),
            merges: (self.plan.upserts != Upserts::Replace).then(|| Merges {
                fields: self.target.fields.clone(),
                marked_partial: self.target.marked_partial.clone(),
                documents: self.target.documents.clone(),
            }),
        }
    }

    /// The history at a target that ignores tokens. Calls must still start in order there, unless it is fenced.
    pub fn history_of_calls(&self) -> Option<History> {
        // If an operator skips a call before its answer, a copy of that record repeats the call, with the same token.
        let started = &self.target.started;
        let was_abandoned = |index: usize| {
            let call @ (event, _) = &started[index];
            self.skipped.contains(event) && self.forced.contains(event) && started[index + 1..].contains(call)
        };
        let calls =
            (0..started.len()).filter(|index| !was_abandoned(*index)).map(|index| started[index].clone());
        let effects = || checker::without_repeats(calls);
        (self.plan.effect == Effect::External && !self.plan.is_fenced)
            .then(|| History { effects: effects(), ..self.history() })
    }
}
