//! A transform that has been checked against a contract.

use std::collections::BTreeSet;

use super::cast::Cast;
use super::lineage::{self, Input, Lineage};
use super::mask::Mask;
use super::typing::TypeCache;
use super::{Action, Step, StepProblem, Transform};
use crate::Contract;
use crate::contract::selector::{Selector, SourceField};
use crate::zones::Zones;

#[derive(Default)]
pub struct Plan {
    pub(super) transform: Transform,
    /// One for each step.
    pub(super) roles: Vec<StepRole>,
    pub(super) zones: Zones,
    pub(super) types: TypeCache,
    /// Whether a step may drop a record.
    pub(super) may_drop: bool,
    /// Whether a step may make a value deeper, or give it many more parts.
    pub(super) may_grow: bool,
    /// Whether the contract reads `source.key`.
    pub(super) reads_primary_key: bool,
    stored: Vec<String>,
    sent: SentSelectors,
}

/// What a step means for a record's identity.
#[derive(Clone, Default)]
pub(super) struct StepRole {
    pub feeds_key: bool,
    /// For a custom step, the fields of its input that feed the key, the version or the id.
    pub identifying: Vec<Vec<String>>,
}

/// The parts of a message, as it was sent, that a contract reads through the steps.
#[derive(Clone, Debug, Default)]
pub struct SentSelectors {
    /// What the key is normally made from.
    pub key: Vec<Selector>,
    /// Everything that the key may be made from.
    pub possible_key: Vec<Selector>,
    /// What the key, the version and the id are normally made from.
    pub identifying: Vec<Selector>,
    /// What `filter` steps normally read.
    pub filtered: Vec<Selector>,
}

impl Plan {
    /// Refuses a step that takes away the contract's key, version or id.
    pub fn new(transform: Transform, contract: &Contract) -> Result<Self, StepProblem> {
        let steps = &transform.steps;
        let mut roles = vec![StepRole::default(); steps.len()];
        let mut stored = BTreeSet::new();
        let mut sent = SentSelectors::default();
        for (number, selector) in contract.identifying().enumerate() {
            let is_key = number < contract.key.len();
            let is_routed = *selector != Selector::Topic || !contract.identifies_by_place();
            let lineage = Lineage::of(selector, if is_routed { steps } else { &[] });
            if let Some(problem) = lineage.problem {
                return Err(problem);
            }
            lineage.steps.iter().for_each(|(index, _)| roles[*index].feeds_key |= is_key);
            lineage.guarded.into_iter().for_each(|(index, path)| roles[index].identifying.push(path));
            stored.extend(lineage.steps);
            sent.identifying.extend(usual(&lineage.inputs));
            if is_key {
                sent.key.extend(usual(&lineage.inputs));
                sent.possible_key.extend(lineage.inputs.into_iter().map(|input| input.selector));
            }
        }
        let reads_times = stored.iter().map(|(index, _)| &steps[*index]).any(casts_times);
        if let Some(zone) = contract.zones.of_messages().filter(|_| reads_times) {
            stored.insert((steps.len(), format!("local times in {zone}")));
        }
        let primary_key = Selector::Source(SourceField::Key);
        for (index, step) in steps.iter().enumerate() {
            if let Action::Filter(when) = &step.action {
                let lineages = when.filter.selectors().map(|selector| Lineage::of(selector, &steps[..index]));
                lineages.for_each(|lineage| sent.filtered.extend(usual(&lineage.inputs)));
            }
            if contract.key.contains(&primary_key) {
                stored.extend(hashes(step).map(|hash| (index, hash)));
            }
        }
        Ok(Self {
            roles,
            zones: contract.zones.clone(),
            types: TypeCache::default(),
            may_drop: steps.iter().any(|step| matches!(step.action, Action::Filter(_) | Action::Use(_))),
            may_grow: steps.iter().any(may_grow),
            reads_primary_key: contract
                .identifying()
                .chain(&contract.select)
                .any(|selector| *selector == primary_key),
            stored: stored.into_iter().map(|(_, part)| part).collect(),
            sent,
            transform,
        })
    }

    pub fn without_steps(contract: &Contract) -> Self {
        let key = contract.key.clone();
        let identifying = contract.identifying().cloned().collect();
        Self {
            sent: SentSelectors { possible_key: key.clone(), key, identifying, filtered: Vec::new() },
            ..Self::default()
        }
    }

    pub fn transform(&self) -> &Transform {
        &self.transform
    }

    /// The parts of the steps that feed the key, the version or the id. They are saved with the contract.
    pub fn stored(&self) -> &[String] {
        &self.stored
    }

    pub fn sent(&self) -> &SentSelectors {
        &self.sent
    }
}

fn usual(inputs: &[Input]) -> impl Iterator<Item = Selector> {
    inputs.iter().filter(|input| input.is_usual).map(|input| input.selector.clone())
}

/// Only the messages say which columns `source.key` has, so any hash may feed it. Another hash would give each row a
/// second key, and leave the row under its first key behind.
fn hashes(step: &Step) -> impl Iterator<Item = String> {
    let masks = if let Action::Mask(masks) = &step.action { &masks[..] } else { &[] };
    masks.iter().filter_map(move |(field, mask)| match mask {
        Mask::Hash(hash) => {
            Some(format!("mask {field}: {hash}{} (may be in source.key)", lineage::condition(&step.when)))
        }
        Mask::Constant(_) | Mask::Empty => None,
    })
}

fn may_grow(step: &Step) -> bool {
    match &step.action {
        Action::Rename(pairs) => pairs.iter().any(|(_, new)| new.names().len() > 1),
        Action::Cast(casts) => casts.iter().any(|(_, cast)| *cast == Cast::Json),
        Action::Set(fields) => fields.iter().any(|(field, value)| {
            field.names().len() > 1
                || matches!(
                    value.selector(),
                    Some(Selector::Value(_) | Selector::Key(_) | Selector::Envelope(_))
                )
        }),
        Action::Wrap(_) => true,
        _ => false,
    }
}

fn casts_times(step: &Step) -> bool {
    matches!(&step.action, Action::Cast(casts) if casts.iter().any(|(_, cast)| matches!(cast, Cast::Time(cast) if cast.reads_text())))
}
