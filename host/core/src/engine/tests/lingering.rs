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
        fixture.engine.answered(call, vec![Answer::Done; size], now);
    }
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
