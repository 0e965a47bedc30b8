//! A batch: the records of some lanes, which one worker takes through the guard.
//!
//! A batch starts as one transaction. If that fails, its [`Search`](crate::failure::Search) has usually named every bad
//! record, and the transaction runs again without their effects. After any other failure it is cut in two, and the
//! halves run in order. Either way, every good record is applied.

use std::time::Duration;

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use super::retry_state::RetryState;
use crate::failure::{Action, Cause, EntryFailure, backoff, delay};
use crate::guard::{Claim, Entry, Fence, Handling, LaneId, LastAttempt};
use crate::{Failure, Key};

/// A transaction that lost a race waits this many times less than the backoff of an outage.
const RACE_BACKOFF_DIVISOR: u32 = 25;

/// What the engine does after a failed transaction or call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RetryAction {
    /// Work goes on at once, except for these keys, which wait for their retry delays.
    Continue {
        delayed_keys: Vec<(Key, Failure)>,
    },
    /// The transaction lost a race with another writer. The worker goes on after a random part of `max_delay`.
    RunAgain {
        max_delay: Duration,
        failure: Failure,
    },
    /// The whole pipeline waits.
    Wait {
        delay: Duration,
        failure: Failure,
    },
    Stop(Failure),
}

#[derive(Debug)]
pub(crate) struct Batch {
    pub(super) lanes: Vec<LaneId>,
    pub(super) retry_states: HashMap<LaneId, RetryState>,
    /// The entries of each transaction that is still to run. The next transaction is last.
    transactions: Vec<Vec<Entry>>,
    /// The lanes that have failed, each with its delay. They take no part in the batch's later transactions.
    pub(super) retry_delays: HashMap<LaneId, Duration>,
    /// The lanes that have a claim. They take no further part either.
    pub(super) claimed_lanes: HashSet<LaneId>,
    pub(super) claims: Vec<Claim>,
    /// The lanes whose keys may have more held rows that are due.
    pub(super) lanes_awaiting_rows: HashSet<LaneId>,
    /// The remaining entries of the failed and claimed lanes, in order.
    pub(super) deferred: Vec<Entry>,
    /// The lanes that have had a record rejected.
    rejected_lanes: HashSet<LaneId>,
    /// Lost races and outages since the batch's last commit.
    failures_in_a_row: u32,
}

impl Batch {
    pub(super) fn new(
        lanes: Vec<LaneId>,
        entries: Vec<Entry>,
        retry_states: HashMap<LaneId, RetryState>,
    ) -> Self {
        Self {
            lanes,
            retry_states,
            transactions: vec![entries],
            retry_delays: HashMap::new(),
            claimed_lanes: HashSet::new(),
            claims: Vec::new(),
            lanes_awaiting_rows: HashSet::new(),
            deferred: Vec::new(),
            rejected_lanes: HashSet::new(),
            failures_in_a_row: 0,
        }
    }

    /// Prepares the next transaction, and returns its entries. `None` when the batch is over.
    pub fn next_transaction(&mut self) -> Option<&[Entry]> {
        while let Some(entries) = self.transactions.last_mut() {
            if !self.retry_delays.is_empty() || !self.claimed_lanes.is_empty() {
                let is_deferred =
                    |id| self.retry_delays.contains_key(&id) || self.claimed_lanes.contains(&id);
                self.deferred.extend(entries.extract_if(.., |entry| is_deferred(entry.lane())));
            }
            if !entries.is_empty() {
                break;
            }
            self.transactions.pop();
        }
        self.transactions.last().map(Vec::as_slice)
    }

    /// What [`Batch::next_transaction`] last returned.
    pub(super) fn current_transaction(&self) -> &[Entry] {
        self.transactions.last().map_or(&[], Vec::as_slice)
    }

    /// The entries of a batch that has not started.
    pub(super) fn entries_mut(&mut self) -> &mut [Entry] {
        self.transactions.last_mut().map(Vec::as_mut_slice).unwrap_or_default()
    }

    /// The current transaction has committed. Returns its entries.
    pub(super) fn committed(&mut self) -> Vec<Entry> {
        self.failures_in_a_row = 0;
        self.transactions.pop().unwrap_or_default()
    }

    /// The current transaction was rolled back, or may have been. Carries out each failure's [`Action`], and cuts
    /// the transaction in two unless each failure was that of one record. `max_attempts` is `errors.attempts`.
    pub fn failed(&mut self, failures: Vec<EntryFailure>, max_attempts: u32) -> RetryAction {
        let mut entries = self.transactions.pop().unwrap_or_default();
        let only_entry = (entries.len() == 1).then_some(0);
        let mut delayed_keys = Vec::new();
        let mut wait = None;
        let mut stop = None;
        let mut is_explained = !failures.is_empty();
        let mut rejected_lanes = HashSet::new();
        for EntryFailure { entry, failure } in failures {
            match (failure.action(), entry.or(only_entry).and_then(|index| entries.get_mut(index))) {
                (Action::Stop, _) => stop = Some(RetryAction::Stop(failure)),
                // Only a replay calls a fenced plugin in a transaction.
                (_, Some(entry)) if let Cause::FenceRefused { found } = failure.cause => {
                    // After a second refusal, another writer keeps raising the target's number.
                    if entry.refused.replace(Fence(found)).is_some() {
                        let delay = self.retry_state(entry, &failure).retry(entry, &failure, None);
                        self.retry_delays.insert(entry.lane(), delay);
                        delayed_keys.extend(entry.lane().map(|key| (key, failure)));
                    }
                }
                (Action::RunAgain, _) => {
                    self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
                    let max_delay = backoff(self.failures_in_a_row) / RACE_BACKOFF_DIVISOR;
                    wait = Some(RetryAction::RunAgain { max_delay, failure });
                }
                (Action::Wait { after }, _) => {
                    self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
                    wait = Some(RetryAction::Wait { delay: delay(after, self.failures_in_a_row), failure });
                }
                // The failure names no record. Smaller transactions will find the record.
                (_, None) => is_explained = false,
                // The guard holds the record when it next judges it.
                (Action::Hold, Some(entry)) => {
                    entry.last_attempt = Some(Box::new(LastAttempt::Rejected(failure.to_string())));
                    rejected_lanes.insert(entry.lane());
                }
                (Action::RetryKey { after }, Some(entry)) => {
                    let delay = self.retry_state(entry, &failure).retry(entry, &failure, after);
                    self.retry_delays.insert(entry.lane(), delay);
                    delayed_keys.extend(entry.lane().map(|key| (key, failure)));
                }
                (Action::RetryThenHold, Some(entry)) => {
                    match self.retry_state(entry, &failure).retry_or_reject(entry, &failure, max_attempts) {
                        Some(delay) => {
                            self.retry_delays.insert(entry.lane(), delay);
                            delayed_keys.extend(entry.lane().map(|key| (key, failure)));
                        }
                        None => _ = rejected_lanes.insert(entry.lane()),
                    }
                }
            }
        }
        self.note_rejections(rejected_lanes, &mut entries);
        // Races and outages are cut too. A smaller transaction takes fewer locks, and is less likely to time out.
        if !is_explained || wait.is_some() {
            self.transactions.push(entries.split_off(entries.len() / 2));
        }
        self.transactions.push(entries);
        stop.or(wait).unwrap_or(RetryAction::Continue { delayed_keys })
    }

    /// A rejection uncovers the record that the rejected one had superseded. If that is rejected too, all of the lane's
    /// records are tried at once, and not one in each transaction.
    fn note_rejections(&mut self, lanes: HashSet<LaneId>, entries: &mut [Entry]) {
        let repeated: HashSet<LaneId> =
            lanes.into_iter().filter(|lane| !self.rejected_lanes.insert(lane.clone())).collect();
        for entry in entries.iter_mut().filter(|entry| repeated.contains(&entry.lane())) {
            entry.handling = entry.handling.max(Handling::EachRecord);
        }
    }

    /// The state of the lane whose `entry` has had this `failure`.
    fn retry_state(&mut self, entry: &Entry, failure: &Failure) -> &mut RetryState {
        let retry_state = self.retry_states.entry(entry.lane()).or_default();
        retry_state.was_refused_by_database = matches!(
            failure.cause,
            Cause::ConstraintViolated | Cause::UnknownTargetError | Cause::TargetLocked
        );
        retry_state
    }

    /// Takes the entries that have no outcome. Each lane's entries are in order.
    pub(super) fn take_unfinished(&mut self) -> Vec<Entry> {
        self.deferred.drain(..).chain(self.transactions.drain(..).rev().flatten()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::entries;

    fn batch(keys: impl IntoIterator<Item = u32>) -> Batch {
        let values: Vec<String> =
            keys.into_iter().enumerate().map(|(v, id)| format!(r#"{{"id":{id},"v":{v}}}"#)).collect();
        Batch::new(Vec::new(), entries(&values), HashMap::new())
    }

    /// Runs a batch in which the `bad` offsets fail with `cause` until they are rejected. Returns the committed
    /// entries, and the number of transactions.
    fn run(batch: &mut Batch, bad: &[i64], cause: &Cause, max_attempts: u32) -> (Vec<Entry>, usize) {
        let mut committed = Vec::new();
        let mut transactions = 0;
        while let Some(entries) = batch.next_transaction() {
            transactions += 1;
            if entries.iter().any(|entry| !is_rejected(entry) && bad.contains(&entry.record.message.offset.0))
            {
                batch.failed(Failure::new(cause.clone(), "").into(), max_attempts);
            } else {
                committed.extend(batch.committed());
            }
        }
        (committed, transactions)
    }

    fn is_rejected(entry: &Entry) -> bool {
        matches!(entry.last_attempt.as_deref(), Some(LastAttempt::Rejected(_)))
    }

    fn offsets(entries: &[Entry]) -> Vec<i64> {
        entries.iter().map(|entry| entry.record.message.offset.0).collect()
    }

    #[test]
    fn bisecting_finds_exactly_the_bad_records_in_few_transactions() {
        let (committed, transactions) = run(&mut batch(0..1024), &[7, 900], &Cause::ValueDoesNotFit, 5);
        assert_eq!(offsets(&committed), (0..1024).collect::<Vec<_>>());
        let rejected: Vec<_> = committed.into_iter().filter(is_rejected).collect();
        assert_eq!(offsets(&rejected), [7, 900]);
        assert!(transactions <= 2 * 2 * 11, "{transactions}");
    }

    fn rejections(entries: &[usize]) -> Vec<EntryFailure> {
        let failure = Failure::new(Cause::ValueDoesNotFit, "");
        entries.iter().map(|entry| EntryFailure { entry: Some(*entry), failure: failure.clone() }).collect()
    }

    #[test]
    fn a_transaction_whose_failures_all_name_their_records_runs_again_whole() {
        let mut batch = batch(0..8);
        batch.failed(rejections(&[2, 5]), 5);
        let entries = batch.next_transaction().unwrap();
        assert_eq!((entries.len(), entries.iter().filter(|entry| is_rejected(entry)).count()), (8, 2));
    }

    #[test]
    fn after_its_second_rejection_a_keys_records_no_longer_supersede_each_other() {
        let mut batch = batch([1, 1, 1, 2]);
        for (rejected, may_supersede) in [(2, [true; 4]), (1, [false, false, false, true])] {
            batch.failed(rejections(&[rejected]), 5);
            let entries = batch.next_transaction().unwrap();
            assert_eq!(Vec::from_iter(entries.iter().map(Entry::may_supersede)), may_supersede);
        }
    }

    #[test]
    fn a_retry_delays_the_later_records_of_its_key_and_nothing_else() {
        let mut batch = batch([1, 2, 2, 2, 3]);
        let (committed, _) = run(&mut batch, &[2], &Cause::PluginAskedToRetry { after: None }, 1);
        assert_eq!(offsets(&committed), [0, 1, 4]);
        assert_eq!(offsets(&batch.take_unfinished()), [2, 3]);
    }

    #[test]
    fn a_record_that_traps_is_rejected_only_on_its_last_attempt() {
        let mut batch = batch([1]);
        for attempt in 1..=3 {
            let (committed, _) = run(&mut batch, &[0], &Cause::PluginTrapped, 3);
            assert_eq!(
                committed.iter().filter(|entry| is_rejected(entry)).count(),
                usize::from(attempt == 3)
            );
            batch = Batch::new(Vec::new(), batch.take_unfinished(), batch.retry_states);
        }
    }

    #[test]
    fn an_outage_never_rejects_and_backs_off_to_a_limit() {
        let mut batch = batch([1]);
        let mut delays = Vec::new();
        for _ in 0..100 {
            assert!(!is_rejected(&batch.next_transaction().unwrap()[0]));
            let RetryAction::Wait { delay, .. } =
                batch.failed(Failure::new(Cause::StoreUnavailable, "").into(), 1)
            else {
                panic!("an outage means waiting")
            };
            delays.push(delay.as_millis());
        }
        assert_eq!(delays[..7], [250, 500, 1000, 2000, 4000, 5000, 5000]);
        assert_eq!(delays[99], 5000);
    }

    #[test]
    fn a_key_backs_off_from_its_second_refused_fence() {
        let mut batch = batch([1]);
        for (found, is_delayed) in [(5, false), (6, true)] {
            assert!(batch.next_transaction().is_some());
            batch.failed(Failure::new(Cause::FenceRefused { found }, "refused").into(), 1);
            assert_eq!(batch.retry_delays.values().any(|delay| !delay.is_zero()), is_delayed);
        }
        assert!(batch.next_transaction().is_none());
    }
}
