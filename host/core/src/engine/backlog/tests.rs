//! Lanes and offsets, whatever the order in which batches finish.

use std::collections::{BTreeSet, HashMap, HashSet};

use proptest::prelude::*;

use super::*;
use crate::Outcome;
use crate::fixtures::{contract, identify, message};
use crate::guard::Disposition;
use crate::{Cause, Failure, Key};

const ANY: BatchLimits = BatchLimits { lanes: 100, bytes: usize::MAX };
const START: Duration = Duration::ZERO;

fn push(backlog: &mut Backlog, assignment_id: AssignmentId, offset: i64, key: u8) {
    let value = format!(r#"{{"id":{key}}}"#);
    let record = identify(&contract(&["value.id"], &["offset"]), message(0, offset, 0, Some(&value)));
    backlog.push(assignment_id, Offset(offset), vec![record]);
}

fn commit(backlog: &mut Backlog, batch: &mut Batch) -> Vec<Entry> {
    let count = batch.next_transaction().map_or(0, <[Entry]>::len);
    backlog.finish(batch, vec![Disposition::Done(Outcome::Applied); count])
}

#[test]
fn a_delayed_key_delays_no_other_and_stops_the_commit() {
    let mut backlog = Backlog::default();
    let assignment_id = backlog.assign();
    push(&mut backlog, assignment_id, 0, 1);
    let mut slow = backlog.take(START, ANY).unwrap();
    slow.failed(
        Failure::new(Cause::PluginAskedToRetry { after: Some(Duration::from_secs(20)) }, "later").into(),
        5,
    );
    backlog.give_back(slow, START);

    push(&mut backlog, assignment_id, 1, 1);
    push(&mut backlog, assignment_id, 2, 2);
    let mut other = backlog.take(START, ANY).unwrap();
    assert_eq!(commit(&mut backlog, &mut other).len(), 1);
    backlog.give_back(other, START);
    assert_eq!(backlog.committable(assignment_id), Some(Offset(0)));
    assert_eq!(backlog.next_ready(), Some(Duration::from_secs(20)));
    assert!(backlog.take(Duration::from_secs(19), ANY).is_none());

    let mut slow = backlog.take(Duration::from_secs(20), ANY).unwrap();
    assert_eq!(commit(&mut backlog, &mut slow).len(), 2);
    assert_eq!(backlog.committable(assignment_id), Some(Offset(3)));
}

#[test]
fn a_result_from_an_earlier_assignment_moves_no_offset() {
    let mut backlog = Backlog::default();
    let first = backlog.assign();
    push(&mut backlog, first, 0, 1);
    let mut late = backlog.take(START, ANY).unwrap();
    backlog.revoke(&[first]);
    let second = backlog.assign();
    push(&mut backlog, second, 0, 1);
    commit(&mut backlog, &mut late);
    assert_eq!(backlog.committable(second), Some(Offset(0)));
}

#[test]
fn a_long_lane_goes_sooner_and_starves_no_other() {
    let mut backlog = Backlog::new(Policy { buffer: 1 << 20, ..Policy::default() });
    let assignment_id = backlog.assign();
    (0..1_000).for_each(|offset| push(&mut backlog, assignment_id, offset, 0));
    (1..=100).for_each(|key| push(&mut backlog, assignment_id, 1_000 + i64::from(key), key));
    let mut next_offset = || {
        let mut batch = backlog.take(START, BatchLimits { lanes: 1, bytes: 1 }).unwrap();
        let offset = commit(&mut backlog, &mut batch)[0].record.message.offset.0;
        backlog.give_back(batch, START);
        offset
    };
    let others: Vec<i64> = (0..107).map(|_| next_offset()).filter(|offset| *offset > 1_000).collect();
    assert_eq!(others, (1_001..=1_100).collect::<Vec<_>>());
    assert_eq!(next_offset(), 7);
}

#[derive(Clone, Debug)]
enum Step {
    Read { key: u8, gap: i64 },
    Take { lanes: usize, bytes: usize },
    Commit(usize),
    Fail(usize),
    Abandon(usize),
    Rebalance,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => (0..5_u8, 1..3_i64).prop_map(|(key, gap)| Step::Read { key, gap }),
        4 => (1..4_usize, 1..5_000_usize).prop_map(|(lanes, bytes)| Step::Take { lanes, bytes }),
        4 => (0..4_usize).prop_map(Step::Commit),
        2 => (0..4_usize).prop_map(Step::Fail),
        1 => (0..4_usize).prop_map(Step::Abandon),
        1 => Just(Step::Rebalance),
    ]
}

/// A backlog, and a simple model of what it was told.
struct World {
    backlog: Backlog,
    assignment_id: AssignmentId,
    batches: Vec<Batch>,
    now: Duration,
    last_offset: i64,
    unfinished: BTreeSet<i64>,
    last_finished: HashMap<Key, u64>,
}

impl World {
    fn run(&mut self, step: &Step) {
        self.now += Duration::from_millis(100);
        match *step {
            Step::Read { key, gap } => {
                self.last_offset += gap;
                self.unfinished.insert(self.last_offset);
                push(&mut self.backlog, self.assignment_id, self.last_offset, key);
            }
            Step::Take { lanes, bytes } => {
                self.batches.extend(self.backlog.take(self.now, BatchLimits { lanes, bytes }))
            }
            Step::Commit(index) | Step::Fail(index) | Step::Abandon(index) if index < self.batches.len() => {
                let mut batch = self.batches.remove(index);
                match step {
                    Step::Commit(_) => {
                        commit(&mut self.backlog, &mut batch).iter().for_each(|entry| self.finished(entry))
                    }
                    Step::Fail(_) => drop(
                        batch.failed(Failure::new(Cause::PluginAskedToRetry { after: None }, "").into(), 5),
                    ),
                    _ => return drop(self.backlog.give_back(batch, self.now)),
                }
                match batch.next_transaction() {
                    Some(_) => self.batches.push(batch),
                    None => drop(self.backlog.give_back(batch, self.now)),
                }
            }
            Step::Rebalance => {
                self.backlog.revoke(&[self.assignment_id]);
                self.assignment_id = self.backlog.assign();
                self.unfinished.clear();
            }
            _ => {}
        }
    }

    fn finished(&mut self, entry: &Entry) {
        let Origin::Read { serial, .. } = entry.origin else { panic!("no record comes from a held row") };
        let previous = self.last_finished.insert(entry.record.lane().unwrap().clone(), serial);
        assert!(previous < Some(serial), "a key's records finish once and in order");
        self.unfinished.remove(&entry.record.message.offset.0);
    }
}

proptest! {
    #![proptest_config(crate::fixtures::seeded())]

    #[test]
    fn keys_keep_order_and_commits_never_pass_unfinished_work(steps in prop::collection::vec(step(), 0..120)) {
        let mut backlog = Backlog::default();
        let assignment_id = backlog.assign();
        let (batches, unfinished, last_finished) = Default::default();
        let mut world = World { backlog, assignment_id, batches, now: START, last_offset: 0, unfinished, last_finished };
        let drain = [Step::Take { lanes: 5, bytes: usize::MAX }, Step::Commit(0)];
        for step in steps.iter().chain(drain.iter().cycle().take(400)) {
            world.run(step);
            let mut busy = HashSet::new();
            prop_assert!(world.batches.iter().flat_map(|batch| &batch.lanes).all(|lane| busy.insert(lane)));
            if let Some(committable) = world.backlog.committable(world.assignment_id) {
                prop_assert_eq!(committable.0, world.unfinished.first().copied().unwrap_or(world.last_offset + 1));
            }
        }
        prop_assert!(world.unfinished.is_empty() && world.backlog.lanes.is_empty());
        prop_assert_eq!((world.backlog.bytes(), world.backlog.is_idle()), (0, true));
    }
}
