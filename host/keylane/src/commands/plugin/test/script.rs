//! Scripts: the ways in which a sample can be delivered, and how a failing script is made simpler.

use std::collections::{BTreeSet, HashMap, HashSet};

use fastrand::Rng;
use serde::Serialize;

const BATCH_SIZES: [usize; 5] = [1, 2, 3, 10, 1_000];

/// A fault happens once, and then the batch runs again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// The effect is not committed, and the instance lives on, as after a deadlock or a lost answer.
    Rollback,
    /// The effect is not committed, and the instance's memory is lost.
    Crash,
    /// The server answers 503.
    Outage,
}

/// Records that arrive together, by their indexes in the sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub records: Vec<usize>,
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script(pub Vec<Step>);

/// A chain number for each record of the sample. The records of one chain must first arrive in the sample's order,
/// since the contract promises nothing otherwise.
pub type Chains = [usize];

impl Script {
    /// Each record once, alone and in order.
    pub fn clean(records: impl IntoIterator<Item = usize>) -> Self {
        Self(records.into_iter().map(|record| Step { records: vec![record], fault: None }).collect())
    }

    pub fn random(chains: &Chains, faults: &[Fault], random: &mut Rng) -> Self {
        let mut order = if random.bool() { shuffled(chains, random) } else { (0..chains.len()).collect() };
        for _ in 0..random.usize(..=chains.len().div_ceil(2)) {
            let original = random.usize(..order.len());
            order.insert(random.usize(original + 1..=order.len()), order[original]);
        }
        let largest = BATCH_SIZES[random.usize(..BATCH_SIZES.len())];
        let has_faults = random.bool();
        let mut steps = Vec::new();
        let mut order = order.into_iter().peekable();
        while order.peek().is_some() {
            // Kafka delivers an offset again only to a later batch.
            let mut seen = HashSet::new();
            let records = std::iter::from_fn(|| order.next_if(|record| seen.insert(*record)));
            let records = records.take(random.usize(1..=largest)).collect();
            let fault = faults.get(random.usize(..2 * faults.len())).copied();
            steps.push(Step { records, fault: fault.filter(|_| has_faults) });
        }
        Self(steps)
    }

    fn deliveries(&self) -> impl Iterator<Item = usize> {
        self.0.iter().flat_map(|step| step.records.iter().copied())
    }

    pub fn records(&self) -> BTreeSet<usize> {
        self.deliveries().collect()
    }

    pub fn is_reordered(&self) -> bool {
        !self.first_deliveries().is_sorted()
    }

    fn first_deliveries(&self) -> impl Iterator<Item = usize> {
        let mut seen = HashSet::new();
        self.deliveries().filter(move |record| seen.insert(*record))
    }

    fn keeps_order(&self, chains: &Chains) -> bool {
        let mut last = HashMap::new();
        self.first_deliveries().all(|record| last.insert(chains[record], record) < Some(record))
    }

    /// Simpler scripts, with the largest simplifications first: fewer records, then fewer duplicates, faults,
    /// shared batches and changes of order.
    pub fn simpler<'a>(&'a self, chains: &'a Chains) -> impl Iterator<Item = Self> + 'a {
        let records: Vec<usize> = self.records().into_iter().collect();
        // The simplest script that shows state in a plugin's memory: one record, whose commit fails once.
        let alone = Step { records: records[..1].to_vec(), fault: Some(Fault::Rollback) };
        let repeated = (records.len() > 1).then(|| Self(vec![alone]));
        let widths = std::iter::successors(Some(records.len() / 2), |width| Some(width / 2));
        let spans = widths.take_while(|width| *width > 0).flat_map(move |width| {
            records.chunks(width).rev().map(|span| span[0]..=span[span.len() - 1]).collect::<Vec<_>>()
        });
        let fewer = spans.map(move |span| {
            self.edited(|steps| {
                steps.iter_mut().for_each(|step| step.records.retain(|record| !span.contains(record)))
            })
        });
        let positions = || {
            self.0
                .iter()
                .enumerate()
                .flat_map(|(at, step)| (0..step.records.len()).map(move |index| (at, index)))
        };
        let undelivered =
            positions().map(|(at, index)| self.edited(|steps| _ = steps[at].records.remove(index)));
        let fewer_faults = (0..self.0.len()).map(|at| self.edited(|steps| steps[at].fault = None));
        let split = positions().map(|(at, index)| {
            self.edited(|steps| {
                let rest = Step { records: steps[at].records.split_off(index), fault: steps[at].fault };
                steps.insert(at + 1, rest);
            })
        });
        let sorted = self.edited(|steps| {
            steps.iter_mut().for_each(|step| step.records.sort_unstable());
            steps.sort_by_key(|step| step.records[0]);
        });
        (repeated
            .into_iter()
            .chain(fewer)
            .chain(undelivered)
            .chain(fewer_faults)
            .chain(split)
            .chain([sorted]))
        .filter(move |script| script != self && !script.0.is_empty() && script.keeps_order(chains))
    }

    fn edited(&self, edit: impl FnOnce(&mut Vec<Step>)) -> Self {
        let mut steps = self.0.clone();
        edit(&mut steps);
        steps.retain(|step| !step.records.is_empty());
        Self(steps)
    }
}

/// A random order in which the records of each chain stay in order.
fn shuffled(chains: &Chains, random: &mut Rng) -> Vec<usize> {
    let mut order = chains.to_vec();
    let mut waiting = HashMap::<usize, Vec<usize>>::new();
    random.shuffle(&mut order);
    chains
        .iter()
        .enumerate()
        .rev()
        .for_each(|(record, chain)| waiting.entry(*chain).or_default().push(record));
    order.iter().filter_map(|chain| waiting.get_mut(chain)?.pop()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHAINS: [usize; 8] = [0, 1, 0, 2, 1, 0, 3, 4];

    fn scripts() -> impl Iterator<Item = Script> {
        (0..300).map(|seed| Script::random(&CHAINS, &[Fault::Crash], &mut Rng::with_seed(seed)))
    }

    #[test]
    fn every_script_delivers_all_records_and_keeps_each_chain() {
        for script in scripts() {
            assert!(script.records().len() == CHAINS.len() && script.keeps_order(&CHAINS), "{script:?}");
        }
        assert!(scripts().any(|script| script.is_reordered()));
        assert!(!Script::clean([2, 0]).keeps_order(&CHAINS));
    }

    #[test]
    fn shrinking_ends_at_the_least_that_shows_a_fault() {
        let shows = |script: &Script| {
            script
                .0
                .iter()
                .any(|step| step.fault.is_some() && [2, 6].iter().all(|record| step.records.contains(record)))
        };
        assert!(scripts().filter(shows).count() > 10);
        for mut script in scripts().filter(shows) {
            while let Some(simpler) = { script.simpler(&CHAINS).find(shows) } {
                script = simpler;
            }
            assert_eq!(script.deliveries().collect::<Vec<_>>(), [2, 6]);
        }
    }
}
