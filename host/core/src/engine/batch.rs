//! A batch on its way through the guard, and the one place that decides what follows a failure.
//!
//! A batch starts as one transaction. Whatever fails is cut in two, and the halves run in order, so
//! `k` bad records among `n` cost about `k log n` transactions and hold back no good one.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::Key;
use crate::engine::retry_state::RetryState;
use crate::failure::{Action, EntryFailure, backoff, delay};
use crate::guard::{Claim, Entry, LaneId, LastAttempt};

/// What the driver of a batch does after a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RetryAction {
    /// Run the next transaction. These keys sit the rest of the batch out, for these reasons.
    Continue {
        resting: Vec<(Key, String)>,
    },
    /// Another writer was in the way: step aside for up to `delay`.
    Yield {
        delay: Duration,
        why: String,
    },
    /// The whole pipeline waits.
    Wait {
        delay: Duration,
        why: String,
    },
    Stop {
        why: String,
    },
}

/// Whole lanes, or their beginnings, taken for one worker.
#[derive(Debug)]
pub struct Batch {
    pub(crate) lanes: Vec<LaneId>,
    pub(crate) trouble: HashMap<LaneId, RetryState>,
    /// The transactions still to run, the next one last.
    parts: Vec<Vec<Entry>>,
    /// How long each lane that sits out must wait.
    pub(crate) rests: HashMap<LaneId, Duration>,
    /// The lanes that have a claim, which sit out too.
    pub(crate) calling: HashSet<LaneId>,
    pub(crate) claims: Vec<Claim>,
    /// The other entries of the lanes that sit out, in order.
    pub(crate) deferred: Vec<Entry>,
    /// Races and outages since the last commit.
    setbacks: u32,
}

impl Batch {
    pub(crate) fn new(lanes: Vec<LaneId>, entries: Vec<Entry>, trouble: HashMap<LaneId, RetryState>) -> Self {
        Self {
            lanes,
            trouble,
            parts: vec![entries],
            rests: HashMap::new(),
            calling: HashSet::new(),
            claims: Vec::new(),
            deferred: Vec::new(),
            setbacks: 0,
        }
    }

    /// The entries of the next transaction, or `None` when the batch is over.
    pub fn next_transaction(&mut self) -> Option<&[Entry]> {
        while let Some(part) = self.parts.last_mut() {
            if !self.rests.is_empty() || !self.calling.is_empty() {
                let sits_out = |id| self.rests.contains_key(&id) || self.calling.contains(&id);
                self.deferred.extend(part.extract_if(.., |entry| sits_out(entry.lane())));
            }
            if !part.is_empty() {
                break;
            }
            self.parts.pop();
        }
        self.parts.last().map(Vec::as_slice)
    }

    /// That transaction committed. Returns its entries.
    pub(crate) fn committed(&mut self) -> Vec<Entry> {
        self.setbacks = 0;
        self.parts.pop().unwrap_or_default()
    }

    /// That transaction was rolled back, or may have been. `max_attempts` is `errors.attempts`.
    pub fn failed(&mut self, failures: Vec<EntryFailure>, max_attempts: u32) -> RetryAction {
        let mut part = self.parts.pop().unwrap_or_default();
        let only = (part.len() == 1).then_some(0);
        let (mut resting, mut waiting, mut stopping) = (Vec::new(), None, None);
        for EntryFailure { entry, failure } in failures {
            let why = failure.to_string();
            match (failure.action(), entry.or(only).and_then(|index| part.get_mut(index))) {
                (Action::Stop, _) => stopping = Some(RetryAction::Stop { why }),
                (Action::RunAgain, _) => {
                    self.setbacks = self.setbacks.saturating_add(1);
                    waiting = Some(RetryAction::Yield { delay: backoff(self.setbacks) / 25, why });
                }
                (Action::Wait { after }, _) => {
                    self.setbacks = self.setbacks.saturating_add(1);
                    waiting = Some(RetryAction::Wait { delay: delay(after, self.setbacks), why });
                }
                (_, None) => {}
                (Action::Hold, Some(entry)) => {
                    entry.last_attempt = Some(Box::new(LastAttempt::Rejected(why)))
                }
                (Action::RetryKey { after }, Some(entry)) => {
                    let rest = self.trouble.entry(entry.lane()).or_default().retry(entry, why.clone(), after);
                    resting.extend(self.rest(entry, Some(rest), why));
                }
                (Action::RetryThenHold, Some(entry)) => {
                    let rest =
                        self.trouble.entry(entry.lane()).or_default().doubt(entry, why.clone(), max_attempts);
                    resting.extend(self.rest(entry, rest, why));
                }
            }
        }
        let second = part.split_off(part.len() / 2);
        self.parts.extend([second, part]);
        stopping.or(waiting).unwrap_or(RetryAction::Continue { resting })
    }

    fn rest(&mut self, entry: &Entry, rest: Option<Duration>, why: String) -> Option<(Key, String)> {
        self.rests.insert(entry.lane(), rest?);
        entry.lane().map(|key| (key, why))
    }

    /// Takes the entries that have no outcome, each lane's in order.
    pub(crate) fn take_unfinished(&mut self) -> Vec<Entry> {
        self.deferred.drain(..).chain(self.parts.drain(..).rev().flatten()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::entries;
    use crate::{Cause, Failure};

    fn batch(keys: impl IntoIterator<Item = u32>) -> Batch {
        let values: Vec<String> =
            keys.into_iter().enumerate().map(|(v, id)| format!(r#"{{"id":{id},"v":{v}}}"#)).collect();
        Batch::new(Vec::new(), entries(&values), HashMap::new())
    }

    /// Runs a batch in which `bad` offsets fail unless rejected. Returns what committed, and the transactions.
    fn drive(batch: &mut Batch, bad: &[i64], failure: &Failure, attempts: u32) -> (Vec<Entry>, usize) {
        let (mut done, mut transactions) = (Vec::new(), 0);
        while let Some(part) = batch.next_transaction() {
            transactions += 1;
            if part.iter().any(|entry| !is_rejected(entry) && bad.contains(&entry.record.message.offset.0)) {
                batch.failed(failure.clone().into(), attempts);
            } else {
                done.extend(batch.committed());
            }
        }
        (done, transactions)
    }

    fn is_rejected(entry: &Entry) -> bool {
        matches!(entry.last_attempt.as_deref(), Some(LastAttempt::Rejected(_)))
    }

    fn offsets(entries: &[Entry]) -> Vec<i64> {
        entries.iter().map(|entry| entry.record.message.offset.0).collect()
    }

    #[test]
    fn bisecting_finds_exactly_the_bad_records_in_few_transactions() {
        let (done, transactions) =
            drive(&mut batch(0..1024), &[7, 900], &Failure::new(Cause::PluginRejectedRecord, "bad"), 5);
        assert_eq!(offsets(&done), (0..1024).collect::<Vec<_>>());
        let rejected: Vec<_> = done.into_iter().filter(is_rejected).collect();
        assert_eq!(offsets(&rejected), [7, 900]);
        assert!(transactions <= 2 * 2 * 11, "{transactions}");
    }

    #[test]
    fn a_retry_holds_back_the_rest_of_its_key_and_nothing_else() {
        let mut batch = batch([1, 2, 2, 2, 3]);
        let (done, _) =
            drive(&mut batch, &[2], &Failure::new(Cause::PluginAskedToRetry { after: None }, "later"), 1);
        assert_eq!(offsets(&done), [0, 1, 4]);
        assert_eq!(offsets(&batch.take_unfinished()), [2, 3]);
    }

    #[test]
    fn a_doubtful_record_is_rejected_only_on_its_last_attempt() {
        let mut batch = batch([1]);
        for attempt in 1..=3 {
            let (done, _) = drive(&mut batch, &[0], &Failure::new(Cause::PluginTrapped, "trap"), 3);
            assert_eq!(done.iter().filter(|entry| is_rejected(entry)).count(), usize::from(attempt == 3));
            batch = Batch::new(Vec::new(), batch.take_unfinished(), batch.trouble);
        }
    }

    #[test]
    fn an_outage_never_rejects_and_backs_off_to_a_limit() {
        let mut batch = batch([1]);
        let mut delays = Vec::new();
        for _ in 0..100 {
            assert!(!is_rejected(&batch.next_transaction().unwrap()[0]));
            let RetryAction::Wait { delay, .. } =
                batch.failed(Failure::new(Cause::PluginAskedToWait { after: None }, "away").into(), 1)
            else {
                panic!("an outage means waiting")
            };
            delays.push(delay.as_millis());
        }
        assert_eq!(delays[..7], [250, 500, 1000, 2000, 4000, 5000, 5000]);
        assert_eq!(delays[99], 5000);
    }
}
