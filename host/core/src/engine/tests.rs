//! Stop, reload and the batching delay, step by step. `tests/simulator` explores their combinations.

mod lingering;

use super::*;
use crate::Contract;
use crate::contract::{Declaration, Effect};
use crate::failure::Cause;
use crate::fixtures::{identify, message};
use crate::guard::held::Owner;
use crate::guard::memory::Store;
use crate::guard::{OnConflict, Rules, judge};

const NOW: Duration = Duration::ZERO;
const WAIT: WorkerStep = WorkerStep::WaitForWork { until: None };

struct Fixture {
    engine: Engine,
    settings: Settings,
    contract: Contract,
    store: Store,
    assignment_id: AssignmentId,
    next_offset: i64,
}

impl Fixture {
    fn new(effect: Effect, concurrency: usize) -> Self {
        let contract =
            Contract::new(Declaration { effect, ..Declaration::new(&["value.id"], &["offset"]) }).unwrap();
        let limits = UserLimits {
            call_timeout: Duration::from_secs(30),
            buffer: 64 << 20,
            concurrency: Some(concurrency),
            interval: None,
            max_attempts: 5,
            limits_jumps: false,
            max_writers: usize::MAX,
        };
        let settings = match effect {
            Effect::Transactional => Settings::transactional(limits, &contract),
            Effect::External => Settings::external(limits, &contract),
        };
        let mut engine = Engine::new(settings, 0);
        let assignment_id = engine.assign(Offset(0));
        Self { engine, settings, contract, store: Store::default(), assignment_id, next_offset: 0 }
    }

    /// Reads one record of a new key.
    fn read(&mut self) {
        self.read_key(self.next_offset);
    }

    fn read_key(&mut self, id: i64) {
        let offset = self.next_offset;
        self.next_offset += 1;
        let record = identify(&self.contract, message(0, offset, 0, Some(&format!(r#"{{"id":{id}}}"#))));
        self.engine.push(self.assignment_id, Offset(offset), vec![record]);
    }

    /// A new worker, which has taken a batch with one new record.
    fn busy_worker(&mut self) -> Worker {
        self.read();
        let mut worker = Worker::new(self.engine.generation());
        assert_eq!(self.poll(&mut worker), WorkerStep::Transact);
        worker
    }

    fn poll(&mut self, worker: &mut Worker) -> WorkerStep {
        self.engine.poll_worker(worker, NOW)
    }

    fn commit(&mut self, worker: &mut Worker) {
        let rules = Rules::new(&self.contract, OnConflict::Hold, Owner(1), Duration::from_secs(40));
        let entries = worker.entries();
        let judgement = judge(entries, self.store.snapshot(entries, self.contract.mode), &rules);
        let dispositions = judgement.dispositions;
        self.store.write(judgement.writes);
        self.engine.committed(worker, dispositions, false);
    }

    fn start_call(&mut self) -> Call {
        let CallerStep::Call(call) = self.engine.poll_caller(self.engine.generation()) else {
            panic!("no claim waits")
        };
        self.engine.start_call(call, NOW).unwrap()
    }

    fn committable(&self) -> i64 {
        self.engine.backlog().committable(self.assignment_id).unwrap().0
    }
}

#[test]
fn a_stop_ends_although_one_worker_exits_while_another_commits_claims() {
    let mut fixture = Fixture::new(Effect::External, 129);
    assert_eq!(fixture.settings.workers, 2);
    let mut claiming = fixture.busy_worker();
    fixture.engine.stop();
    assert_eq!(fixture.poll(&mut Worker::new(fixture.engine.generation())), WorkerStep::Exit);
    assert!(matches!(fixture.engine.poll_caller(fixture.engine.generation()), CallerStep::Exit));

    fixture.commit(&mut claiming);
    assert_eq!(fixture.poll(&mut claiming), WorkerStep::Exit);
    assert!(fixture.engine.backlog().is_idle());
    assert_eq!(fixture.committable(), 0);
}

#[test]
fn a_stop_confirms_the_answer_of_a_running_call_and_starts_nothing_else() {
    let mut fixture = Fixture::new(Effect::External, 1);
    let mut worker = fixture.busy_worker();
    fixture.commit(&mut worker);
    assert_eq!(fixture.poll(&mut worker), WAIT);
    let call = fixture.start_call();
    fixture.read();
    fixture.engine.stop();
    assert_eq!(fixture.poll(&mut worker), WAIT);

    fixture.engine.answered(call, vec![Answer::Done], NOW);
    assert_eq!(fixture.poll(&mut worker), WorkerStep::Transact);
    assert_eq!(worker.entries().len(), 1);
    fixture.commit(&mut worker);
    assert_eq!(fixture.poll(&mut worker), WorkerStep::Exit);
    assert_eq!(fixture.committable(), 1);
}

#[test]
fn a_replaced_plugin_can_neither_stop_nor_delay_the_new_one() {
    for cause in [Cause::PluginAskedToStop, Cause::PluginAskedToWait { after: None }] {
        let mut fixture = Fixture::new(Effect::Transactional, 1);
        let mut old = fixture.busy_worker();
        let mut new = Worker::new(fixture.engine.reload(fixture.settings));
        assert_eq!(fixture.poll(&mut new), WAIT, "the old worker still has the lane");

        fixture.engine.rolled_back(&mut old, Failure::new(cause, "").into(), NOW);
        assert_eq!(fixture.poll(&mut old), WorkerStep::Exit);
        assert!(fixture.engine.take_wakeups().one_worker);
        assert_eq!(fixture.poll(&mut new), WorkerStep::Transact);
    }
}

#[test]
fn under_light_load_a_second_transaction_waits_for_the_first() {
    let mut fixture = Fixture::new(Effect::Transactional, 2);
    let mut first = fixture.busy_worker();
    let mut second = Worker::new(fixture.engine.generation());
    fixture.read();
    assert_eq!(
        fixture.poll(&mut second),
        WorkerStep::WaitForWork { until: Some(Duration::from_millis(100)) }
    );

    fixture.commit(&mut first);
    assert_eq!(fixture.poll(&mut first), WorkerStep::Transact);
    (0..1_024).for_each(|_| fixture.read());
    assert_eq!(fixture.poll(&mut second), WorkerStep::Transact);
}

#[test]
fn once_foreign_keys_are_met_one_batch_runs_at_a_time_with_the_earliest_records() {
    let mut fixture = Fixture::new(Effect::Transactional, 2);
    fixture.settings.batch.lanes = 2;
    let generation = fixture.engine.reload(fixture.settings);
    for (offset, id) in (0..).zip([1, 2, 1, 3, 1]) {
        let record = identify(&fixture.contract, message(0, offset, 0, Some(&format!(r#"{{"id":{id}}}"#))));
        fixture.engine.push(fixture.assignment_id, Offset(offset), vec![record]);
    }
    let offsets =
        |worker: &Worker| Vec::from_iter(worker.entries().iter().map(|entry| entry.record.message.offset.0));
    let mut worker = Worker::new(generation);
    fixture.poll(&mut worker);
    assert_eq!(offsets(&worker), [0, 2, 4, 1]);

    fixture.engine.rolled_back(&mut worker, Failure::new(Cause::NeedsArrivalOrder, "").into(), NOW);
    for expected in [&[0, 1, 2][..], &[3, 4]] {
        assert_eq!(fixture.poll(&mut worker), WorkerStep::Transact);
        assert_eq!(offsets(&worker), expected);
        assert_eq!(fixture.poll(&mut Worker::new(generation)), WAIT);
        fixture.commit(&mut worker);
    }
    assert_eq!(fixture.engine.backlog().counts().applied, 5);
}

#[test]
fn records_that_the_database_refused_are_retried_in_one_batch_and_those_that_trapped_alone() {
    for (cause, retried_together) in [(Cause::ConstraintViolated, 2), (Cause::PluginTrapped, 1)] {
        let mut fixture = Fixture::new(Effect::Transactional, 1);
        (0..2).for_each(|_| fixture.read());
        let mut worker = fixture.busy_worker();
        let failed = |entry| crate::failure::EntryFailure {
            entry: Some(entry),
            failure: Failure::new(cause.clone(), ""),
        };
        fixture.engine.rolled_back(&mut worker, vec![failed(0), failed(2)], NOW);
        fixture.poll(&mut worker);
        fixture.commit(&mut worker);
        assert_ne!(fixture.poll(&mut worker), WorkerStep::Transact);

        fixture.engine.poll_worker(&mut worker, Duration::from_secs(1));
        assert_eq!(worker.entries().len(), retried_together);
    }
}
