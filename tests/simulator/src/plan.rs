//! What a seed decides before its first step: the pipeline, and which faults there are.
//!
//! Each fault is left out of some schedules. If all faults were always on, the frequent ones would hide the
//! states that only a calm period reaches.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use fastrand::Rng;
use keylane_checker::Promise;
use keylane_core::Contract;
use keylane_core::contract::{Declaration, Effect, Mode};
use keylane_core::guard::OnConflict;

use crate::schedule::{STEPS, Step};
use crate::too_high::MAX_JUMP;

pub const CALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Versions {
    Counted,
    /// Like `Counted`, but some deletes are tombstones with no version.
    CountedOrNone,
    Offsets,
    OffsetsWithIds,
}

/// What an upsert does to its key's document.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upserts {
    Replace,
    /// Some upserts have only some of the fields.
    Merge,
    /// Like `Merge`, and those upserts say that they are partial.
    MergeMarked,
}

/// What is wrong with the events or the target, beside the faults that are steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    Reordering,
    Resends,
    Conflicts,
    Gaps,
    Garbage,
    TooHighVersions,
    Poison,
    FlakyTarget,
    FlakyStore,
    Timeouts,
    HttpStatuses,
    /// A transaction may find that the target needs its records in arrival order.
    ForeignKeys,
}

pub struct Plan {
    pub mode: Mode,
    pub effect: Effect,
    pub is_fenced: bool,
    pub versions: Versions,
    pub upserts: Upserts,
    /// The schedule has no fault and no flaw.
    pub is_quiet: bool,
    pub on_conflict: OnConflict,
    pub max_version_jump: Option<u64>,
    pub instances: usize,
    pub keys: usize,
    pub events_per_key: u64,
    pub steps: usize,
    /// Each step is in this list as often as its weight says.
    pub weighted_steps: Vec<Step>,
    pub flaws: BTreeSet<Flaw>,
}

impl Plan {
    pub fn new(random: &mut Rng) -> Self {
        use Flaw::*;
        use Versions::*;
        let is_fenced = random.u8(..4) == 0;
        let is_quiet = random.u8(..40) == 0;
        let latest = [(Mode::Latest, Counted), (Mode::Latest, CountedOrNone), (Mode::Latest, Offsets)];
        let all = [
            (Mode::Latest, Counted),
            (Mode::Latest, CountedOrNone),
            (Mode::Latest, Offsets),
            (Mode::Every, Counted),
            (Mode::Every, Counted),
            (Mode::Every, Offsets),
            (Mode::Every, OffsetsWithIds),
            (Mode::Sequence, Counted),
            (Mode::Sequence, Counted),
            (Mode::Sequence, Counted),
        ];
        let (mode, versions) = pick(random, if is_fenced { &latest } else { &all });
        let effect = if is_fenced || random.bool() { Effect::External } else { Effect::Transactional };
        // A tombstone without a version takes one from the records before it, so none of those may be missed.
        let misses_records = effect == Effect::External && versions != CountedOrNone && random.u8(..3) == 0;
        // Fences matter only if many calls are made during the faults, and some of them time out.
        let has_late_requests = is_fenced && !is_quiet && random.u8(..3) > 0;
        let mut weighted_steps = Vec::new();
        for &(step, weight) in STEPS {
            let is_wanted = match step {
                _ if is_quiet => !step.is_fault(),
                // A tombstone without a version is safe only while its key stays in one partition.
                Step::MoveKey => versions != CountedOrNone,
                Step::Retention | Step::SkipAhead | Step::Sweep => misses_records,
                Step::OtherWriter | Step::Replay | Step::ResetGuard => is_fenced,
                Step::Pause | Step::PauseFleet | Step::Stop | Step::Reload | Step::Outage | Step::Freeze => {
                    !has_late_requests
                }
                _ => true,
            };
            let factor = if step.is_fault() { random.usize(0..3) } else { random.usize(1..4) };
            weighted_steps.extend(std::iter::repeat_n(step, if is_wanted { weight * factor } else { 0 }));
        }
        let flaws = [
            Reordering,
            Resends,
            Conflicts,
            Gaps,
            Garbage,
            TooHighVersions,
            Poison,
            FlakyTarget,
            FlakyStore,
            Timeouts,
            HttpStatuses,
            ForeignKeys,
        ];
        Self {
            mode,
            versions,
            weighted_steps,
            effect,
            is_fenced,
            is_quiet,
            upserts: match mode == Mode::Latest && versions != CountedOrNone {
                true => pick(random, &[Upserts::Replace, Upserts::Merge, Upserts::MergeMarked]),
                false => Upserts::Replace,
            },
            on_conflict: if random.u8(..5) == 0 { OnConflict::Skip } else { OnConflict::Hold },
            max_version_jump: (versions == Counted && random.u8(..3) > 0).then_some(MAX_JUMP),
            instances: random.usize(1..=3),
            keys: random.usize(1..=3),
            events_per_key: random.u64(3..=10),
            steps: random.usize(100..1_500),
            flaws: flaws
                .into_iter()
                .filter(|flaw| (has_late_requests && *flaw == Timeouts) || (!is_quiet && random.bool()))
                .collect(),
        }
    }

    pub fn contract(&self) -> Contract {
        let version = if self.is_counted() { "header.version" } else { "offset" };
        let id = (self.versions == Versions::OffsetsWithIds).then(|| "header.id".to_owned());
        let Self { mode, effect, is_fenced, .. } = *self;
        Contract::new(Declaration { mode, effect, is_fenced, id, ..Declaration::new(&["key"], &[version]) })
            .unwrap()
    }

    pub fn is_counted(&self) -> bool {
        matches!(self.versions, Versions::Counted | Versions::CountedOrNone)
    }

    /// In a sequence, such a version is only a gap.
    pub fn has_too_high_versions(&self) -> bool {
        self.flaws.contains(&Flaw::TooHighVersions)
            && self.versions == Versions::Counted
            && self.mode != Mode::Sequence
    }

    pub fn promise(&self) -> Promise {
        match (self.mode, self.versions) {
            (Mode::Latest, _) => Promise::Latest,
            (Mode::Every, Versions::OffsetsWithIds) => Promise::EveryId,
            (Mode::Every, _) => Promise::Every,
            (Mode::Sequence, _) => Promise::Sequence,
        }
    }

    /// Whether the flaw happens now. If the plan has that flaw, it happens once in `times`.
    pub fn happens(&self, flaw: Flaw, times: u32, random: &mut Rng) -> bool {
        self.flaws.contains(&flaw) && random.u32(..times) == 0
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mode, effect, versions, upserts, instances, .. } = self;
        let fenced = if self.is_fenced { ", fenced" } else { "" };
        write!(f, "{mode:?}, {effect:?}{fenced}, versions {versions:?}, {upserts:?}, {instances} instances")
    }
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
