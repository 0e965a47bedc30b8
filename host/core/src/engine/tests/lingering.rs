//! The linger of an external plugin.

use super::*;
use crate::contract::Mode;
use crate::engine::backlog::Linger;

const LINGER: Duration = Duration::from_secs(20);

/// Calls take up to three records, and every record needs a call.
fn lingering(adjust: impl FnOnce(&mut Settings)) -> (Fixture, Worker) {
    let mut fixture = Fixture::new(Effect::External, 8);
    fixture.contract.mode = Mode::Every;
    fixture.settings.records_per_call = 3;
    fixture.settings.backlog.linger = Some(Linger { time: LINGER, records_per_call: 3 });
    fixture.settings.backlog.calls.iter_mut().for_each(|calls| calls.newest_first = false);
    adjust(&mut fixture.settings);
    let worker = Worker::new(fixture.engine.reload(fixture.settings));
    (fixture, worker)
}

/// Does all that can be done at `now`. Returns the size of each call, and when the worker will next wake.
fn calls_at(fixture: &mut Fixture, worker: &mut Worker, now: Duration) -> (Vec<usize>, Option<Duration>) {
    calls_answered(fixture, worker, now, |_| Answer::Done)
}

/// Like [`calls_at`]. `answer` gets a call's size, and gives the answer for each of its records.
fn calls_answered(
    fixture: &mut Fixture,
    worker: &mut Worker,
    now: Duration,
    answer: impl Fn(usize) -> Answer,
) -> (Vec<usize>, Option<Duration>) {
    let mut sizes = Vec::new();
    loop {
        let WorkerStep::WaitForWork { until } = fixture.engine.poll_worker(worker, now) else {
            fixture.commit(worker);
            continue;
        };
        let CallerStep::Call(call) = fixture.engine.poll_caller(fixture.engine.generation()) else {
            return (sizes, until);
        };
        let call = fixture.engine.start_call(call, now).unwrap();
        let size = call.record_count();
        sizes.push(size);
        fixture.engine.answered(call, vec![answer(size); size], now);
    }
}

fn unavailable() -> Answer {
    Answer::Failed(Failure::new(Cause::HttpServerError { after: None }, "503"))
}

/// Two calls have failed, which opens the breaker of a target that has never answered.
fn in_an_outage() -> (Fixture, Worker) {
    let (mut fixture, mut worker) = lingering(|_| {});
    (0..6).for_each(|_| fixture.read());
    assert_eq!(calls_answered(&mut fixture, &mut worker, NOW, |_| unavailable()).0, [3, 3]);
    (fixture, worker)
}

#[test]
fn after_an_outage_the_repeats_share_calls() {
    let (mut fixture, mut worker) = in_an_outage();
    assert_eq!(calls_at(&mut fixture, &mut worker, LINGER).0, [1, 3, 2]);
}

#[test]
fn repeats_that_fail_together_again_go_alone() {
    let (mut fixture, mut worker) = in_an_outage();
    let only_alone = |size| if size == 1 { Answer::Done } else { unavailable() };
    assert_eq!(calls_answered(&mut fixture, &mut worker, LINGER, only_alone).0, [1, 3, 2]);
    assert_eq!(calls_answered(&mut fixture, &mut worker, 2 * LINGER, only_alone).0, [1; 5]);
}

#[test]
fn repeats_that_go_alone_do_not_split_the_calls_of_other_records() {
    let (mut fixture, mut worker) = lingering(|_| {});
    (0..3).for_each(|_| fixture.read());
    assert_eq!(calls_answered(&mut fixture, &mut worker, NOW, |_| unavailable()).0, [3]);
    (0..6).for_each(|_| fixture.read());
    let (mut sizes, _) = calls_at(&mut fixture, &mut worker, LINGER);
    sizes.sort();
    assert_eq!(sizes, [1, 1, 1, 3, 3]);
}

#[test]
fn full_calls_start_at_once_and_the_other_records_wait_with_no_claim() {
    let (mut fixture, mut worker) = lingering(|_| {});
    (0..7).for_each(|_| fixture.read());
    assert_eq!(calls_at(&mut fixture, &mut worker, NOW), (vec![3, 3], Some(LINGER)));
    assert!(fixture.engine.backlog().is_idle());
    fixture.read();
    assert_eq!(calls_at(&mut fixture, &mut worker, LINGER / 2), (vec![], Some(LINGER)));
    assert_eq!(calls_at(&mut fixture, &mut worker, LINGER), (vec![2], None));

    fixture.read();
    assert_eq!(calls_at(&mut fixture, &mut worker, 9 * LINGER), (vec![], Some(10 * LINGER)));
}

#[test]
fn the_records_of_one_key_wait_together_and_go_one_by_one() {
    let (mut fixture, mut worker) = lingering(|_| {});
    (0..4).for_each(|_| fixture.read_key(1));
    assert_eq!(calls_at(&mut fixture, &mut worker, NOW), (vec![], Some(LINGER)));
    assert_eq!(calls_at(&mut fixture, &mut worker, LINGER), (vec![1; 4], None));
}

#[test]
fn no_record_waits_once_no_other_can_come() {
    let (mut fixture, mut worker) = lingering(|settings| settings.backlog.buffer = 16);
    fixture.read();
    assert_eq!(calls_at(&mut fixture, &mut worker, NOW), (vec![1], None));

    let (mut fixture, mut worker) = lingering(|_| {});
    fixture.read();
    fixture.engine.note_end_of_source();
    assert_eq!(calls_at(&mut fixture, &mut worker, NOW), (vec![1], None));
}

#[test]
fn a_rate_limit_spaces_whole_calls() {
    let (mut fixture, mut worker) = lingering(|settings| settings.backlog.interval = Duration::from_secs(1));
    (0..6).for_each(|_| fixture.read());
    let next = Duration::from_secs(3);
    assert_eq!(calls_at(&mut fixture, &mut worker, NOW), (vec![3], Some(next)));
    assert_eq!(calls_at(&mut fixture, &mut worker, next), (vec![3], None));
}

#[test]
fn under_high_lag_new_claims_wait_for_a_full_buffer_but_answers_do_not() {
    let (mut fixture, mut worker) = lingering(|settings| {
        settings.backlog.calls.iter_mut().for_each(|calls| calls.newest_first = true);
    });
    fixture.engine.note_high_lag(NOW);
    (0..6).for_each(|_| fixture.read());
    assert_eq!(fixture.poll(&mut worker), WorkerStep::Transact, "an idle pipeline doesn't wait");
    fixture.commit(&mut worker);
    (0..3).for_each(|_| fixture.read());
    let waits = WorkerStep::WaitForWork { until: Some(Duration::from_millis(100)) };
    assert_eq!(fixture.poll(&mut worker), waits);

    let call = fixture.start_call();
    fixture.engine.answered(call, vec![Answer::Done; 3], NOW);
    assert_eq!(fixture.poll(&mut worker), WorkerStep::Transact);
    assert_eq!(worker.entries().len(), 3);
    fixture.commit(&mut worker);
    assert_eq!((fixture.poll(&mut worker), fixture.committable()), (waits, 3));

    fixture.settings.backlog.buffer = fixture.engine.backlog().bytes();
    let mut worker = Worker::new(fixture.engine.reload(fixture.settings));
    assert_eq!(fixture.poll(&mut worker), WorkerStep::Transact);
    assert_eq!(worker.entries().len(), 6, "three claims to renew, and three new records");
}
