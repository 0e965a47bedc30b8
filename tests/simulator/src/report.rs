//! What a schedule did: always counted, and printed if the schedule fails.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::producer::KEYS;
use crate::world::World;

const MAX_LINES: usize = 60;

/// How often each thing happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage(pub BTreeMap<&'static str, u64>);

impl Coverage {
    pub(crate) fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(f, "{count:>12}  {what}"))
    }
}

pub(crate) struct Trace {
    coverage: Coverage,
    lines: Option<Vec<String>>,
}

impl Trace {
    pub fn count(&mut self, what: &'static str) {
        *self.coverage.0.entry(what).or_default() += 1;
    }

    pub fn note(&mut self, what: &'static str, details: impl FnOnce() -> String) {
        self.count(what);
        if let Some(lines) = &mut self.lines {
            lines.push(format!("{what:<22}{}", details()));
        }
    }
}

/// Takes the first `steps` of a seed's schedule, or all. Returns the violation, if any.
fn run(seed: u64, steps: Option<usize>, is_traced: bool) -> (World, Option<String>) {
    let mut world =
        World::new(seed, Trace { coverage: Coverage::default(), lines: is_traced.then(Vec::new) });
    let steps = steps.unwrap_or(world.plan.steps);
    let violation = match catch_unwind(AssertUnwindSafe(|| world.run(steps))) {
        Ok(checked) => checked.err(),
        Err(_) => Some("the panic above".to_owned()),
    };
    (world, violation)
}

/// `None` if the seed fails.
pub(crate) fn attempt(seed: u64) -> Option<Coverage> {
    let (world, violation) = run(seed, None, false);
    violation.is_none().then_some(world.trace.coverage)
}

/// Every step of a seed's schedule.
pub fn trace(seed: u64) -> String {
    let (world, violation) = run(seed, None, true);
    let lines = world.trace.lines.unwrap_or_default().join("\n");
    format!("{}\n{lines}\n{}", world.plan, violation.as_deref().unwrap_or("no violation"))
}

/// A failing seed, cut to its fewest steps, with the last steps that concern the key that went wrong.
pub struct Counterexample(String);

impl Counterexample {
    pub(crate) fn of(seed: u64) -> Self {
        let mut passes = 0;
        let mut fails = run(seed, None, false).0.plan.steps;
        while passes + 1 < fails {
            let middle = passes.midpoint(fails);
            *if run(seed, Some(middle), false).1.is_some() { &mut fails } else { &mut passes } = middle;
        }
        let (world, violation) = run(seed, Some(fails), true);
        let violation = violation.unwrap_or_default();
        let mut lines = world.trace.lines.unwrap_or_default();
        let names =
            |text: &str, key: &str| text.split_whitespace().any(|word| word.starts_with(&format!("{key}:")));
        if let Some(key) = KEYS.into_iter().find(|key| names(&violation, key)) {
            lines.retain(|line| names(line, key) || !KEYS.iter().any(|other| names(line, other)));
        }
        lines.dedup();
        let steps = lines[lines.len().saturating_sub(MAX_LINES)..].join("\n  ");
        let plan = world.plan;
        Self(format!(
            "seed {seed} ({plan}), cut to {fails} steps:\n  {steps}\nviolation: {violation}\n`scripts/simulate --trace {seed}` shows all of it."
        ))
    }
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
