//! Workers, and the store's locks. Polling the engine, judging and committing are separate steps.

use std::time::Duration;

use keylane_checker::Event;
use keylane_core::engine::{GenerationId, Worker, WorkerStep};
use keylane_core::failure::{EntryFailure, Refusal, Search};
use keylane_core::guard::{Disposition, Entry, Judgement, Writes, judge};
use keylane_core::{Cause, Failure, Key};

use crate::plan::{CALL_TIMEOUT, Flaw};
use crate::replay::Replay;
use crate::world::World;

/// The store rolls back a transaction that is idle for this long.
pub const IDLE_TIMEOUT: Duration = CALL_TIMEOUT.saturating_add(Duration::from_secs(5));

pub struct WorkerTask {
    worker: Worker,
    state: State,
}

enum State {
    Awake,
    /// What the engine last told it to do.
    Told(WorkerStep),
    InTransaction(Box<Transaction>),
}

/// The guard rows that a transaction has locked. Only a row that exists can be locked.
pub struct Locks {
    pub taken_at: Duration,
    pub keys: Vec<Key>,
}

struct Transaction {
    locks: Locks,
    writes: Writes,
    /// Each entry's event and disposition.
    judged: Vec<(Event, Disposition)>,
    made_rows_due: bool,
    /// Each admitted event, with the index of its entry.
    admitted: Vec<(usize, Event)>,
}

impl WorkerTask {
    pub fn new(generation: GenerationId) -> Self {
        Self { worker: Worker::new(generation), state: State::Awake }
    }

    pub fn wake(&mut self) {
        if let State::Told(WorkerStep::WaitForWork { .. } | WorkerStep::BackOff { .. }) = self.state {
            self.state = State::Awake;
        }
    }

    pub fn waits_for_work(&self) -> bool {
        matches!(self.state, State::Told(WorkerStep::WaitForWork { .. }))
    }

    pub fn sleeps_indefinitely(&self) -> bool {
        matches!(self.state, State::Told(WorkerStep::WaitForWork { until: None }))
    }

    fn can_run(&self, now: Duration) -> bool {
        match self.state {
            State::Told(WorkerStep::WaitForWork { until }) => until.is_some_and(|until| until <= now),
            State::Told(WorkerStep::BackOff { until }) => until <= now,
            _ => true,
        }
    }
}

impl World {
    fn open_transactions(&self) -> impl Iterator<Item = &Locks> {
        let tasks = self.instances.iter().flat_map(|instance| &instance.workers);
        let of_workers = tasks.filter_map(|task| match &task.state {
            State::InTransaction(open) => Some(&open.locks),
            _ => None,
        });
        let all = of_workers.chain(self.replay.as_ref().and_then(Replay::locks));
        all.filter(|locks| self.now() < locks.taken_at + IDLE_TIMEOUT)
    }

    /// `None` if another transaction has one of the locks.
    pub fn lock(&mut self, entries: &[Entry]) -> Option<Locks> {
        let keys = entries.iter().filter_map(|entry| entry.record.lane());
        let keys: Vec<Key> = keys.filter(|key| self.store.rows.contains_key(key)).cloned().collect();
        if self.open_transactions().any(|open| open.keys.iter().any(|key| keys.contains(key))) {
            self.trace.count("lock waited for");
            return None;
        }
        Some(Locks { taken_at: self.now(), keys })
    }

    /// Whether no transaction is open. An operator's command waits for that, and so does pruning.
    pub fn is_unlocked(&self) -> bool {
        self.open_transactions().next().is_none()
    }

    /// The next step of one of the instance's workers.
    pub fn step_worker(&mut self, at: usize) {
        let now = self.now();
        let workers = &mut self.instances[at].workers;
        let runnable: Vec<usize> = (0..workers.len()).filter(|index| workers[*index].can_run(now)).collect();
        let Some(index) = self.random.choice(runnable) else { return };
        let WorkerTask { mut worker, state } = workers.swap_remove(index);
        let state = match state {
            State::Told(WorkerStep::Transact) => self.begin(at, &worker),
            State::InTransaction(transaction) => {
                self.end(at, &mut worker, *transaction);
                State::Awake
            }
            State::Awake | State::Told(_) => match self.instances[at].engine.poll_worker(&mut worker, now) {
                WorkerStep::Exit => return,
                step => State::Told(step),
            },
        };
        self.instances[at].workers.push(WorkerTask { worker, state });
    }

    pub fn judge<'a>(&self, at: usize, entries: &'a [Entry]) -> Judgement<'a> {
        let mut snapshot = self.store.snapshot(entries, self.plan.mode);
        snapshot.positions = self.positions(at, &snapshot);
        judge(entries, snapshot, &self.instances[at].rules)
    }

    /// Locks the guard rows and judges the entries. If another transaction has one of the locks, the worker waits.
    fn begin(&mut self, at: usize, worker: &Worker) -> State {
        let entries = worker.entries();
        let Some(locks) = self.lock(entries) else { return State::Told(WorkerStep::Transact) };
        let Judgement { dispositions, admitted, writes, made_rows_due, .. } = self.judge(at, entries);
        let event = |index: usize| self.topic.event_of(&entries[index].record.message);
        for (index, disposition) in dispositions.iter().enumerate() {
            let origin = if entries[index].held_row().is_some() { "a held row" } else { "Kafka" };
            self.trace
                .note(name(disposition), || format!("{} from {origin} by #{at}, uncommitted", event(index)));
        }
        let admitted =
            admitted.iter().map(|admitted| (admitted.entry(), event(admitted.entry()).clone())).collect();
        let judged = (0..entries.len()).map(|index| event(index).clone()).zip(dispositions).collect();
        State::InTransaction(Box::new(Transaction { locks, writes, judged, made_rows_due, admitted }))
    }

    fn end(&mut self, at: usize, worker: &mut Worker, transaction: Transaction) {
        let made_rows_due = transaction.made_rows_due;
        let is_in_arrival_order = worker.entries().iter().all(Entry::is_in_arrival_order);
        let result = self.apply_and_commit(at, transaction, is_in_arrival_order);
        let now = self.now();
        let engine = &mut self.instances[at].engine;
        match result {
            Ok(dispositions) => drop(engine.committed(worker, dispositions, made_rows_due)),
            Err(failures) => drop(engine.rolled_back(worker, failures, now)),
        }
    }

    /// Writes the guard's rows, calls a transactional plugin, and commits.
    fn apply_and_commit(
        &mut self,
        at: usize,
        Transaction { locks, writes, judged, admitted, .. }: Transaction,
        is_in_arrival_order: bool,
    ) -> Result<Vec<Disposition>, Vec<EntryFailure>> {
        let outage = || Failure::new(Cause::StoreUnavailable, "the connection is gone").into();
        if self.now() >= locks.taken_at + IDLE_TIMEOUT || self.happens(Flaw::FlakyStore, 12) {
            self.trace.note("transaction dropped", || format!("#{at}"));
            return Err(outage());
        }
        if self.store.is_raced(&writes) {
            self.trace.note("race lost", || format!("#{at}"));
            return Err(Failure::new(Cause::DuplicateGuardRow, "a row exists").into());
        }
        if !admitted.is_empty() && !is_in_arrival_order && self.happens(Flaw::ForeignKeys, 4) {
            self.trace.note("foreign key met", || format!("#{at}"));
            return Err(Failure::new(Cause::NeedsArrivalOrder, "joined tables").into());
        }
        let failures = self.search(&admitted);
        if !failures.is_empty() {
            return Err(failures);
        }
        self.trace.note("transaction committed", || format!("#{at}"));
        self.check_writes(&writes, &judged);
        self.store.write(writes);
        admitted.into_iter().for_each(|(_, event)| self.take_effect(event));
        if self.happens(Flaw::FlakyStore, 12) {
            self.trace.note("commit unanswered", || format!("#{at}"));
            return Err(outage());
        }
        Ok(judged.into_iter().map(|(_, disposition)| disposition).collect())
    }

    /// Calls a transactional plugin until every record has passed or failed, or the search is cut short.
    fn search(&mut self, admitted: &[(usize, Event)]) -> Vec<EntryFailure> {
        let mut search = Search::new(admitted.iter().map(|(_, event)| &event.key));
        while let Some(attempt) = search.next_attempt() {
            let mut failures = self.failures(attempt.iter().map(|record| &admitted[*record].1).enumerate());
            if failures.is_empty() {
                search.passed();
                continue;
            }
            // A plugin may stop at its first failure, and a database's error names no record.
            failures.truncate(self.random.usize(1..=failures.len()));
            let named = failures.iter().map(|failed| Some((failed.entry?, failed.failure.clone())));
            search.failed(match named.collect::<Option<Vec<_>>>() {
                Some(failures) if self.random.bool() => {
                    Refusal::Named { failures, is_complete: self.random.bool() }
                }
                _ => {
                    let suspects =
                        self.random.choice(0..2 * attempt.len()).filter(|index| *index < attempt.len());
                    Refusal::Unnamed {
                        failure: failures.remove(0).failure,
                        suspects: Vec::from_iter(suspects),
                    }
                }
            });
            if self.random.u8(..4) == 0 {
                search.give_up();
            }
        }
        let of_entry = |(record, failure): (Option<usize>, Failure)| EntryFailure {
            entry: record.map(|record| admitted[record].0),
            failure,
        };
        search.into_failures().into_iter().map(of_entry).collect()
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
        Disposition::LeftInStore => "left in the store",
        Disposition::Claimed(_) => "claimed",
        Disposition::Deferred => "deferred",
    }
}
