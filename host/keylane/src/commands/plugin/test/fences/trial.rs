//! Sends a sample's records to a plugin with chosen fences, past the guard, and judges what the plugin reports.

use std::ops::RangeInclusive;

use keylane_core::guard::{Admitted, Fence};
use keylane_core::record::Operation;
use keylane_core::{Cause, Failure};
use keylane_runtime::delivery::InstanceSlot;
use keylane_wasm::{NoDatabase, Plugin};

use super::super::bench::TestBench;

/// The most records in the batch that has one late record.
const MIXED_BATCH: usize = 3;

/// What the plugin reported of one record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Refused { found: u64 },
    Failed(Failure),
}

pub struct Trial<'a> {
    bench: &'a TestBench,
    plugin: &'a Plugin,
    instance: InstanceSlot,
}

impl<'a> Trial<'a> {
    pub fn new(bench: &'a TestBench, plugin: &'a Plugin) -> Self {
        Self { bench, plugin, instance: InstanceSlot::default() }
    }

    /// The sample's records that can reach the plugin. Each one's `entry` is its index in the sample.
    pub fn records(&self) -> impl Iterator<Item = Admitted<'a>> + use<'a> {
        let records = self.bench.sample.records.iter().enumerate();
        records.filter_map(|(index, record)| Admitted::for_trial(index, record))
    }

    /// The last records of different keys, in order, for one call. `None` unless there can be at least two.
    pub fn mixed_batch<'r>(&self, records: &'r [Admitted<'a>]) -> Option<Vec<&'r Admitted<'a>>> {
        let mut batch = Vec::<&Admitted<'a>>::new();
        for record in records.iter().rev() {
            let has_room = batch.len() < MIXED_BATCH.min(self.plugin.contract().max_batch);
            if has_room && batch.iter().all(|other| other.key() != record.key()) {
                batch.insert(0, record);
            }
        }
        (batch.len() > 1).then_some(batch)
    }

    pub async fn send_one(&mut self, record: &Admitted<'_>, fence: u64) -> Outcome {
        self.send(&[(record, fence)]).await.remove(0)
    }

    /// Makes one call.
    pub async fn send(&mut self, batch: &[(&Admitted<'_>, u64)]) -> Vec<Outcome> {
        let admitted: Vec<_> =
            batch.iter().map(|(record, fence)| (*record).clone().with_trial_fence(Fence(*fence))).collect();
        let writing = async {
            self.instance.open_for_calls(self.plugin).await?;
            self.instance.instance()?.write(&admitted, self.bench.registration.epoch, &mut NoDatabase).await
        };
        let failures = writing.await.err().unwrap_or_default();
        let outcome = |record: &Admitted<'_>| {
            let failed =
                failures.iter().find(|failed| failed.entry.is_none_or(|entry| entry == record.entry()));
            match failed.map(|failed| &failed.failure) {
                None => Outcome::Done,
                Some(Failure { cause: Cause::FenceRefused { found }, .. }) => {
                    Outcome::Refused { found: *found }
                }
                Some(failure) => Outcome::Failed(failure.clone()),
            }
        };
        admitted.iter().map(outcome).collect()
    }

    /// `flaw`, after the line of its record.
    pub fn at_line(&self, record: &Admitted<'_>, flaw: &str) -> String {
        format!("line {}: {flaw}", self.bench.sample.line(record.entry()))
    }

    /// Judges a call in which only the last record was late. The target has `found` for that record's key.
    pub fn judge_mixed(&self, batch: &[&Admitted<'_>], outcomes: &[Outcome], found: u64) -> Vec<String> {
        let judge = |(index, (record, outcome)): (usize, (&&Admitted<'_>, &Outcome))| {
            let judged = if index + 1 == batch.len() {
                outcome.of_lower(found..=found)
            } else {
                outcome.of_accepted("a higher")
            };
            Some(self.at_line(record, &format!("in a batch of {}, {}", batch.len(), judged.err()?)))
        };
        batch.iter().zip(outcomes).enumerate().filter_map(judge).collect()
    }
}

/// A plugin may also delete the key of a row that is flagged as deleted.
pub fn is_delete(record: &Admitted<'_>) -> bool {
    let is_flagged = record.record().context.as_ref().is_some_and(|context| context.flagged_deleted);
    is_flagged || record.operation() == Operation::Delete
}

/// Gives the last record of `batch` the fence `late`, and the others `on_time`.
pub fn with_last_late<'r, 'a>(
    batch: &[&'r Admitted<'a>],
    on_time: u64,
    late: u64,
) -> Vec<(&'r Admitted<'a>, u64)> {
    let fences = std::iter::repeat_n(on_time, batch.len() - 1).chain([late]);
    batch.iter().copied().zip(fences).collect()
}

impl Outcome {
    /// Judges the outcome of a fence that the target must accept: `which` is "an equal" or "a higher".
    pub fn of_accepted(&self, which: &str) -> Result<(), String> {
        match self {
            Self::Done => Ok(()),
            Self::Refused { .. } => {
                Err(format!("it is reported as refused with {which} fence, which must be accepted"))
            }
            Self::Failed(failure) => {
                Err(format!("it fails with {which} fence, which must be accepted: {failure}"))
            }
        }
    }

    /// Judges the outcome of a fence that is lower than the target's, which is within `expected`.
    pub fn of_lower(&self, expected: RangeInclusive<u64>) -> Result<(), String> {
        let wrong = match self {
            Self::Refused { found } if expected.contains(found) => return Ok(()),
            Self::Refused { found } => {
                format!("is refused with the number {found}, but the target has {}", expected.end())
            }
            Self::Done => "is reported as done, and not as refused".to_owned(),
            Self::Failed(failure) => format!("is reported as failed, and not as refused: {failure}"),
        };
        Err(format!("a late request with a lower fence {wrong}"))
    }
}
