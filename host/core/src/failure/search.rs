//! Finds all bad records of a transaction, without leaving that transaction.
//!
//! The driver gives the plugin the records of [`Search::next_attempt`], and undoes an attempt that fails. The first
//! attempt has all records. Attempts go from the first record to the last, and the effects of those that pass stay. So
//! a record is blamed only if it fails after all good records before it.
//!
//! A database's error names no record, so the search halves a failed attempt until one record is left. The next attempt
//! is as long as the average gap between bad records. So `k` bad records among `n` take about `k log(n / k)` attempts.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

use super::{Action, Failure};

/// The attempts that follow the first failure start at this length, and double while they pass. Halving a long batch from
/// the top would send its records several times if many are bad.
const FIRST_WINDOW: usize = 64;

/// Why an attempt failed. Records are given by their indexes in that attempt.
#[derive(Clone, Debug)]
pub enum Refusal {
    /// These records are bad. If the list `is_complete`, the attempt's other records were examined too.
    Named { failures: Vec<(usize, Failure)>, is_complete: bool },
    /// Any record may be the cause. The `suspects` are the likely ones.
    Unnamed { failure: Failure, suspects: Vec<usize> },
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::Unnamed { failure, suspects: Vec::new() }
    }
}

impl Refusal {
    pub fn failures(&self) -> Vec<&Failure> {
        match self {
            Self::Named { failures, .. } => failures.iter().map(|(_, failure)| failure).collect(),
            Self::Unnamed { failure, .. } => vec![failure],
        }
    }
}

/// Records are known by their indexes in the list that the search began with. `K` is their key.
pub struct Search<K> {
    /// The records that have neither passed nor been blamed, in order.
    pending: VecDeque<(usize, K)>,
    /// The most records in the next attempt.
    window: usize,
    /// This many of the first pending records are known to fail together.
    failing: usize,
    /// Each of these records gets an attempt of its own.
    suspects: HashSet<usize>,
    passed: usize,
    last_failure: Option<Failure>,
    found: Vec<(Option<usize>, Failure)>,
}

impl<K: Eq + Hash> Search<K> {
    /// `keys` has the key of each record.
    pub fn new(keys: impl IntoIterator<Item = K>) -> Self {
        Self {
            pending: keys.into_iter().enumerate().collect(),
            window: usize::MAX,
            failing: 0,
            suspects: HashSet::new(),
            passed: 0,
            last_failure: None,
            found: Vec::new(),
        }
    }

    /// The records to try next. `None` when the search is over.
    pub fn next_attempt(&self) -> Option<Vec<usize>> {
        let attempt = self.pending.iter().take(self.attempt_length()).map(|(record, _)| *record);
        (!self.pending.is_empty()).then(|| attempt.collect())
    }

    /// The attempt has passed, and its effects stay.
    pub fn passed(&mut self) {
        let length = self.attempt_length();
        self.pending.drain(..length);
        self.passed += length;
        self.failing = self.failing.saturating_sub(length);
        let most = if self.failing > 0 { half(self.failing) } else { usize::MAX };
        self.window = self.window.saturating_mul(2).min(most);
    }

    /// The attempt has failed, and the driver undoes it.
    pub fn failed(&mut self, refusal: Refusal) {
        let length = self.attempt_length();
        self.last_failure = refusal.failures().first().copied().cloned();
        match refusal {
            Refusal::Named { failures, is_complete } => {
                let has_found_all = is_complete && length == self.pending.len();
                self.blame(failures);
                // The other records would only be written and rolled back.
                if has_found_all {
                    self.pending.clear();
                }
            }
            Refusal::Unnamed { failure, .. } if length == 1 => self.blame(vec![(0, failure)]),
            Refusal::Unnamed { failure, .. } if !is_about_a_record(&failure) => self.give_up(),
            Refusal::Unnamed { suspects, .. } if suspects.is_empty() => {
                self.failing = length;
                self.window = half(length).min(if self.passed == 0 { FIRST_WINDOW } else { usize::MAX });
            }
            Refusal::Unnamed { suspects, .. } => {
                self.failing = 0;
                self.suspects.extend(suspects.into_iter().map(|index| self.pending[index].0));
            }
        }
    }

    /// Ends the search early. If records are left, the last failure counts as a failure of the whole transaction.
    pub fn give_up(&mut self) {
        if !self.pending.is_empty() {
            self.pending.clear();
            self.found.extend(self.last_failure.take().map(|failure| (None, failure)));
        }
    }

    /// The failures, each with its record if that is known. If there are none, every record has had its effect.
    pub fn into_failures(self) -> Vec<(Option<usize>, Failure)> {
        self.found
    }

    fn attempt_length(&self) -> usize {
        let length = self.window.min(self.pending.len());
        let is_suspect = |(record, _): &(usize, K)| self.suspects.contains(record);
        self.pending.iter().take(length).position(is_suspect).map_or(length, |index| index.max(1))
    }

    fn blame(&mut self, failures: Vec<(usize, Failure)>) {
        let ends_search = failures.iter().any(|(_, failure)| !is_about_a_record(failure));
        let mut blamed = HashSet::new();
        // The first record of each key that will be retried. The key's later records wait for that one.
        let mut retried: HashMap<&K, usize> = HashMap::new();
        for (index, failure) in failures {
            let (record, key) = &self.pending[index];
            if failure.action() != Action::Hold {
                retried.entry(key).and_modify(|first| *first = index.min(*first)).or_insert(index);
            }
            self.suspects.remove(record);
            if blamed.insert(index) {
                self.found.push((Some(*record), failure));
            }
        }
        if !ends_search && retried.is_empty() && blamed.len() == 1 && blamed.contains(&0) {
            // The usual end of a halving. A pass over all pending records each time would be quadratic.
            self.pending.pop_front();
        } else {
            let stays = |(index, (_, key)): (usize, &(usize, K))| {
                !ends_search
                    && !blamed.contains(&index)
                    && retried.get(key).is_none_or(|first| index < *first)
            };
            let mut stays = Vec::from_iter(self.pending.iter().enumerate().map(stays)).into_iter();
            self.pending.retain(|_| stays.next().unwrap_or_default());
        }
        self.failing = 0;
        if self.suspects.is_empty() {
            self.window = half(self.passed / self.found.len().max(1) + 1);
        }
    }
}

fn is_about_a_record(failure: &Failure) -> bool {
    matches!(failure.action(), Action::Hold | Action::RetryThenHold | Action::RetryKey { .. })
}

/// The largest power of two below `length`, or 1. With so few different lengths, prepared statements are reused.
fn half(length: usize) -> usize {
    (length.next_power_of_two() / 2).max(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Cause;

    /// What the failure of an attempt says about its bad records.
    #[derive(Clone, Copy, Debug)]
    enum Report {
        Nothing,
        NamesAll,
        NamesFirst,
        SuspectsAll,
        SuspectsAnother,
    }

    struct Searched {
        blamed: Vec<usize>,
        passed: Vec<usize>,
        attempts: usize,
    }

    fn search(
        keys: impl IntoIterator<Item = usize>,
        bad: &[usize],
        cause: &Cause,
        report: Report,
    ) -> Searched {
        let failure = || Failure::new(cause.clone(), "");
        let mut search = Search::new(keys);
        let mut passed = Vec::new();
        let mut attempts = 0;
        while let Some(attempt) = search.next_attempt() {
            attempts += 1;
            let hits: Vec<usize> =
                (0..attempt.len()).filter(|index| bad.contains(&attempt[*index])).collect();
            if hits.is_empty() {
                passed.extend(attempt);
                search.passed();
                continue;
            }
            let named = |hits: &[usize]| hits.iter().map(|index| (*index, failure())).collect();
            search.failed(match report {
                Report::Nothing => failure().into(),
                Report::NamesAll => Refusal::Named { failures: named(&hits), is_complete: true },
                Report::NamesFirst => Refusal::Named { failures: named(&hits[..1]), is_complete: false },
                Report::SuspectsAll => Refusal::Unnamed { failure: failure(), suspects: hits },
                Report::SuspectsAnother => Refusal::Unnamed { failure: failure(), suspects: vec![0] },
            });
        }
        let mut blamed: Vec<usize> = search.into_failures().into_iter().filter_map(|found| found.0).collect();
        blamed.sort_unstable();
        Searched { blamed, passed, attempts }
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded())]

        #[test]
        fn exactly_the_bad_records_are_blamed_and_the_others_pass_in_order(
            is_bad in prop::collection::vec(prop::bool::weighted(0.2), 0..60),
            report in prop::sample::select(
                vec![Report::Nothing, Report::NamesFirst, Report::SuspectsAll, Report::SuspectsAnother]
            ),
        ) {
            let (bad, good): (Vec<_>, Vec<_>) = (0..is_bad.len()).partition(|record| is_bad[*record]);
            let searched = search(0..is_bad.len(), &bad, &Cause::ValueDoesNotFit, report);
            prop_assert_eq!((searched.blamed, searched.passed), (bad, good));
        }
    }

    #[test]
    fn attempts_grow_with_the_bad_records() {
        let attempts = |step, report| {
            let bad: Vec<usize> = (step / 2..2_000).step_by(step).collect();
            let searched = search(0..2_000, &bad, &Cause::ValueDoesNotFit, report);
            assert_eq!(searched.blamed, bad);
            searched.attempts
        };
        assert_eq!(attempts(10, Report::NamesAll), 1);
        assert!(attempts(10, Report::SuspectsAll) <= 2 * 200 + 2);
        assert!(attempts(100, Report::Nothing) <= 11 * 20);
        assert!(attempts(1, Report::Nothing) <= 2_000 + 12);
    }

    #[test]
    fn records_behind_one_that_will_be_retried_are_not_tried() {
        let searched = search([1, 2, 2, 2, 3], &[2, 3], &Cause::TargetLocked, Report::Nothing);
        assert_eq!((searched.blamed, searched.passed), (vec![2], vec![0, 1, 4]));
    }

    #[test]
    fn an_outage_ends_the_search_and_blames_no_record() {
        let searched = search(0..9, &[4], &Cause::StoreUnavailable, Report::Nothing);
        assert_eq!((searched.blamed, searched.attempts), (vec![], 1));
    }
}
