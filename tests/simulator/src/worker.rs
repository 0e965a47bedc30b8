//! Workers, and the store's locks. Taking a batch, judging it, and committing are separate steps.

use std::time::Duration;

use keylane_checker::Event;
use keylane_core::contract::Effect;
use keylane_core::engine::backlog::BatchLimits;
use keylane_core::engine::batch::RetryAction;
use keylane_core::failure::EntryFailure;
use keylane_core::guard::{Disposition, Epoch, Verdicts, Writes, judge};
use keylane_core::{Batch, Cause, Failure, Key};

use crate::plan::{CALL_TIMEOUT, Flaw, pick};
use crate::world::World;

pub const EPOCH: Epoch = Epoch([0; 16]);
const WORKERS: usize = 3;
const ATTEMPTS: u32 = 3;

/// The store drops a transaction that is idle for this long.
const IDLE_TIMEOUT: Duration = CALL_TIMEOUT.saturating_add(Duration::from_secs(5));

pub struct Work {
    batch: Batch,
    taken_at: Duration,
    transaction: Option<Transaction>,
    pub is_retired: bool,
}

struct Transaction {
    began_at: Duration,
    /// Only a guard row that exists can be locked.
    locked: Vec<Key>,
    writes: Writes,
    dispositions: Vec<Disposition>,
    /// Each with its place among the entries.
    admitted: Vec<(usize, Event)>,
}

impl World {
    fn open_transactions(&self) -> impl Iterator<Item = &Transaction> {
        let all = self.instances.iter().flat_map(|instance| &instance.work);
        all.filter_map(|work| work.transaction.as_ref())
            .filter(|open| self.now() < open.began_at + IDLE_TIMEOUT)
    }

    /// An operator's order waits for that, and so does pruning.
    pub fn is_unlocked(&self) -> bool {
        self.open_transactions().next().is_none()
    }

    pub fn take_batch(&mut self, at: usize) {
        let (now, instance) = (self.now(), &mut self.instances[at]);
        let limits = BatchLimits {
            lanes: self.random.usize(1..=4),
            bytes: pick(&mut self.random, &[1, 2_500, 1 << 20]),
        };
        let workers = if self.plan.effect == Effect::External { 1 } else { WORKERS };
        if instance.work.iter().filter(|work| !work.is_retired).count() < workers
            && let Some(batch) = instance.backlog.take(now, limits)
        {
            instance.work.push(Work { batch, taken_at: now, transaction: None, is_retired: false });
        }
    }

    /// The next step of one of the instance's workers.
    pub fn work(&mut self, at: usize) {
        let Some(place) = self.random.choice(0..self.instances[at].work.len()) else { return };
        let mut work = self.instances[at].work.swap_remove(place);
        let goes_on = match work.transaction.take() {
            None => self.begin(at, &mut work),
            Some(transaction) => match self.end(at, transaction) {
                Ok(dispositions) => {
                    self.instances[at].backlog.finish(&mut work.batch, dispositions);
                    true
                }
                Err(failures) => self.set_back(at, &mut work, failures),
            },
        };
        let (now, instance) = (self.now(), &mut self.instances[at]);
        if goes_on {
            return instance.work.push(work);
        }
        let claims = instance.backlog.give_back(work.batch, now);
        instance.claims.extend(claims.into_iter().map(|claim| (claim, work.taken_at)));
    }

    /// Returns whether the batch has a transaction left. One that meets a lock waits.
    fn begin(&mut self, at: usize, work: &mut Work) -> bool {
        let Some(entries) = work.batch.next_transaction() else { return false };
        let keys = entries.iter().filter_map(|entry| entry.record.lane());
        let locked: Vec<Key> = keys.filter(|key| self.store.rows.contains_key(key)).cloned().collect();
        if self.open_transactions().any(|open| open.locked.iter().any(|key| locked.contains(key))) {
            self.trace.count("lock waited for");
            return true;
        }
        let Verdicts { dispositions, admitted, writes, .. } =
            judge(entries, self.store.snapshot(entries, self.plan.mode), &self.instances[at].rules);
        let event = |place: usize| self.topic.event_of(&entries[place].record.message);
        for (place, disposition) in dispositions.iter().enumerate() {
            let source = if entries[place].held_row().is_some() { "swept" } else { "read" };
            self.trace
                .note(name(disposition), || format!("{} as {source} by #{at}, uncommitted", event(place)));
        }
        let admitted =
            admitted.iter().map(|admitted| (admitted.entry(), event(admitted.entry()).clone())).collect();
        work.transaction = Some(Transaction { began_at: self.now(), locked, writes, dispositions, admitted });
        true
    }

    /// Writes, calls a transactional plugin, and commits.
    fn end(&mut self, at: usize, transaction: Transaction) -> Result<Vec<Disposition>, Vec<EntryFailure>> {
        let Transaction { began_at, writes, dispositions, admitted, .. } = transaction;
        let outage = || Failure::new(Cause::StoreUnavailable, "the connection is gone").into();
        if self.now() >= began_at + IDLE_TIMEOUT || self.strikes(Flaw::FlakyStore, 12) {
            self.trace.note("transaction dropped", || format!("#{at}"));
            return Err(outage());
        }
        if self.store.is_raced(&writes) {
            self.trace.note("race lost", || format!("#{at}"));
            return Err(Failure::new(Cause::DuplicateGuardRow, "a row exists").into());
        }
        let mut failures = self.failures(admitted.iter().map(|(place, event)| (*place, event)));
        if !failures.is_empty() {
            // A database names no record, and a plugin may stop at its first.
            failures.truncate(self.random.usize(1..=failures.len()));
            failures.iter_mut().filter(|_| self.random.bool()).for_each(|blame| blame.entry = None);
            return Err(failures);
        }
        self.trace.note("transaction committed", || format!("#{at}"));
        self.store.write(writes);
        admitted.into_iter().for_each(|(_, event)| self.take_effect(event));
        if self.strikes(Flaw::FlakyStore, 12) {
            self.trace.note("commit unanswered", || format!("#{at}"));
            return Err(outage());
        }
        Ok(dispositions)
    }

    /// Returns whether the worker keeps its batch.
    fn set_back(&mut self, at: usize, work: &mut Work, failures: Vec<EntryFailure>) -> bool {
        match work.batch.failed(failures, ATTEMPTS) {
            RetryAction::Continue { .. } => true,
            RetryAction::Yield { .. } | RetryAction::Wait { .. } if work.is_retired => false,
            RetryAction::Yield { .. } => true,
            RetryAction::Wait { delay, .. } => {
                let until = self.now() + delay;
                self.instances[at].backlog.pause(until);
                true
            }
            RetryAction::Stop { why } => panic!("the pipeline stopped: {why}"),
        }
    }
}

fn name(disposition: &Disposition) -> &'static str {
    use keylane_core::Outcome::*;
    match disposition {
        Disposition::Done(Applied) => "applied",
        Disposition::Done(Duplicate) => "duplicate",
        Disposition::Done(Stale) => "stale",
        Disposition::Done(Superseded) => "superseded",
        Disposition::Done(Ignored) => "ignored",
        Disposition::Done(Held(reason)) => reason.name(),
        Disposition::Dropped => "left in the store",
        Disposition::Claimed(_) => "claimed",
        Disposition::Later => "deferred",
    }
}
