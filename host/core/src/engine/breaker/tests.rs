//! The breaker in a whole engine, against targets that fail in different ways.

use std::time::Duration;

use crate::contract::{Declaration, Effect, Mode};
use crate::engine::{Answer, CallerStep, Engine, RetryAction, Settings, UserLimits, Worker, WorkerStep};
use crate::fixtures::{identify, message};
use crate::guard::held::{Owner, Reason};
use crate::guard::memory::Store;
use crate::guard::{AssignmentId, OnConflict, Rules, judge};
use crate::{Cause, Contract, Failure, Offset};

const TICK: Duration = Duration::from_millis(100);
const SERVER_ERROR: Cause = Cause::HttpServerError { after: None };

struct Pipeline {
    engine: Engine,
    worker: Worker,
    contract: Contract,
    store: Store,
    assignment_id: AssignmentId,
    next_offset: i64,
    calls: usize,
    had_outage: bool,
    had_stall: bool,
}

impl Pipeline {
    fn new(buffer: usize) -> Self {
        let declared = Declaration::new(&["value.id"], &["offset"]);
        let contract =
            Contract::new(Declaration { effect: Effect::External, mode: Mode::Every, ..declared }).unwrap();
        let limits = UserLimits {
            call_timeout: Duration::from_secs(30),
            buffer,
            concurrency: Some(4),
            interval: None,
            max_attempts: 5,
            limits_jumps: false,
            max_writers: 1,
        };
        let settings = Settings::external(limits, &Contract { max_batch: 1, ..contract.clone() });
        let mut engine = Engine::new(settings, 0);
        Self {
            worker: Worker::new(engine.generation()),
            assignment_id: engine.assign(Offset(0)),
            engine,
            contract,
            store: Store::default(),
            next_offset: 0,
            calls: 0,
            had_outage: false,
            had_stall: false,
        }
    }

    fn read(&mut self, keys: impl IntoIterator<Item = u32>) {
        for key in keys {
            let offset = self.next_offset;
            self.next_offset += 1;
            let record = identify(&self.contract, message(0, offset, 0, Some(&format!(r#"{{"id":{key}}}"#))));
            self.engine.push(self.assignment_id, Offset(offset), vec![record]);
        }
    }

    /// `target` gives the cause with which a key's call fails, if it does.
    fn run_for(&mut self, seconds: i64, target: impl Fn(u32) -> Option<Cause>) {
        let end = self.store.now + seconds * 1_000;
        while self.store.now < end {
            let now = Duration::from_millis(self.store.now as u64);
            if let CallerStep::Call(call) = self.engine.poll_caller(self.engine.generation()) {
                let Some(call) = self.engine.start_call(call, now) else { continue };
                let cause = target(call.admitted()[0].key().to_string().parse().unwrap());
                let answer =
                    cause.map_or(Answer::Done, |cause| Answer::Failed(Failure::new(cause, "failed")));
                let actions = self.engine.answered(call, vec![answer], now);
                self.had_stall |= actions.iter().any(|action| matches!(action, RetryAction::Wait { .. }));
                self.calls += 1;
                self.had_outage |= self.is_waiting();
            } else if self.engine.poll_worker(&mut self.worker, now) == WorkerStep::Transact {
                self.transact();
            } else if !self.engine.backlog().has_calls() {
                self.store.now += TICK.as_millis() as i64;
                for due in self.store.due_rows(false) {
                    self.engine.push_due_row(
                        due.row,
                        due.into_record(|message| vec![identify(&self.contract, message)]),
                    );
                }
            }
        }
    }

    fn transact(&mut self) {
        let rules = Rules::new(&self.contract, OnConflict::Hold, Owner(1), Duration::from_secs(40));
        let entries = self.worker.entries();
        let judgement = judge(entries, self.store.snapshot(entries, self.contract.mode), &rules);
        let dispositions = judgement.dispositions;
        self.store.write(judgement.writes);
        self.engine.committed(&mut self.worker, dispositions, false);
    }

    fn is_waiting(&self) -> bool {
        self.engine.backlog().outage().is_some()
    }

    fn applied(&self) -> u64 {
        self.engine.backlog().counts().applied
    }
}

#[test]
fn a_target_that_is_down_gets_only_probes_and_then_everything_at_once() {
    let asks_for_a_minute = Cause::HttpServerError { after: Some(Duration::from_secs(60)) };
    for cause in
        [SERVER_ERROR, Cause::HttpNoResponse, Cause::PluginTimedOut, Cause::HttpNotFound, asks_for_a_minute]
    {
        let mut pipeline = Pipeline::new(64 << 20);
        pipeline.read([0]);
        pipeline.run_for(1, |_| None);
        pipeline.read(1..=200);
        pipeline.run_for(60, |_| Some(cause.clone()));
        assert!(pipeline.is_waiting() && pipeline.calls < 60, "{cause:?}: {} calls", pipeline.calls);

        let is_long = matches!(cause, Cause::HttpServerError { after: Some(_) });
        pipeline.run_for(if is_long { 70 } else { 6 }, |_| None);
        assert_eq!((pipeline.is_waiting(), pipeline.applied()), (false, 201), "{cause:?}");
    }
}

#[test]
fn a_few_bad_keys_cause_no_outage_even_while_no_other_key_has_records() {
    for cause in [SERVER_ERROR, Cause::HttpNotFound] {
        let mut pipeline = Pipeline::new(64 << 20);
        pipeline.read(0..50);
        pipeline.run_for(120, |key| (!(5..48).contains(&key)).then(|| cause.clone()));
        assert_eq!((pipeline.had_outage, pipeline.applied(), pipeline.store.open().count()), (false, 43, 7));
    }
}

#[test]
fn a_few_keys_stall_the_pipeline_unless_they_were_failing_while_another_key_succeeded() {
    for (healthy_key_comes_last, is_stall) in [(false, true), (true, false)] {
        let mut pipeline = Pipeline::new(64 << 20);
        let target = |key| (key > 0).then_some(SERVER_ERROR);
        pipeline.read(0..4);
        pipeline.run_for(8, target);
        assert!(!pipeline.had_stall);
        pipeline.read(healthy_key_comes_last.then_some(0));
        pipeline.run_for(60, target);
        assert_eq!((pipeline.had_stall, pipeline.had_outage), (is_stall, false));
    }
}

#[test]
fn a_long_run_of_bad_keys_does_not_keep_the_healthy_keys_behind_it_waiting() {
    let mut pipeline = Pipeline::new(64 << 20);
    pipeline.read(0..150);
    pipeline.run_for(20, |key| (!(100..140).contains(&key)).then_some(SERVER_ERROR));
    assert_eq!(pipeline.applied(), 40);
}

#[test]
fn a_wrong_url_moves_no_record_to_the_store_even_if_few_keys_fill_the_buffer() {
    let mut pipeline = Pipeline::new(100_000);
    pipeline.read((0..120).map(|index| index % 3));
    pipeline.run_for(60, |_| Some(Cause::HttpNotFound));
    assert_eq!((pipeline.is_waiting(), pipeline.engine.backlog().counts().held), (true, 0));
    pipeline.run_for(6, |_| None);
    assert_eq!((pipeline.applied(), pipeline.engine.backlog().counts().held), (120, 0));
}

#[test]
fn a_409_is_held_in_the_end_and_later_if_an_earlier_request_may_still_be_running() {
    for (follows_timeout, seconds_until_held) in [(false, 5), (true, 50)] {
        let mut pipeline = Pipeline::new(64 << 20);
        let is_held =
            |pipeline: &Pipeline| pipeline.store.open().any(|row| row.columns.reason == Reason::Failed);
        pipeline.read([0]);
        if follows_timeout {
            pipeline.run_for(1, |_| Some(Cause::HttpNoResponse));
        }
        for second in 1..=seconds_until_held + 10 {
            assert!(second > seconds_until_held * 3 / 4 || !is_held(&pipeline), "held after {second} s");
            pipeline.read([second]);
            pipeline.run_for(1, |key| (key == 0).then_some(Cause::HttpConflict));
        }
        assert!(is_held(&pipeline));
    }
}
