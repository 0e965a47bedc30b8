//! Mode `latest`, with a transactional plugin.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;

use crate::Outcome::{Applied, Duplicate, Held, Stale, Superseded};
use crate::contract::Mode;
use crate::fixtures::{contract, entries, entry, identify, message};
use crate::guard::held::{HeldColumns, Owner, Reason, RecordAddress, Request, RowId};
use crate::guard::memory::{Row, Store};
use crate::guard::operator::RowChange;
use crate::guard::{
    AssignmentId, Disposition, Entry, Epoch, GuardRow, Judgement, LastAttempt, OnConflict, Origin, Rules,
    Snapshot, judge,
};
use crate::record::{Operation, Payload};
use crate::{Outcome, Version};

fn rules(on_conflict: OnConflict) -> Rules {
    Rules::new(&contract(&["key"], &["offset"]), on_conflict, Owner(1), Duration::ZERO)
}

/// A message of the only key: partition, offset, timestamp and value. A value that contains `bad` is rejected.
type Event = (i32, i64, i64, Option<String>);

type Fields = BTreeMap<String, String>;

fn at(offset: i64, value: &str) -> Event {
    (0, offset, offset, Some(value.to_owned()))
}

fn v(offset: i64, version: i64) -> Event {
    at(offset, &format!(r#"{{"v":{version}}}"#))
}

fn tombstone(offset: i64) -> Event {
    (0, offset, offset, None)
}

#[derive(Clone, Debug, Default, PartialEq)]
struct World {
    store: Store,
    /// The fields of the key's row in the target.
    target: Option<Fields>,
    effects: Vec<(Version, Operation)>,
    on_conflict: OnConflict,
}

impl World {
    fn run(&mut self, version: &str, events: &[Event]) -> Vec<Outcome> {
        let contract = contract(&["key"], &[version]);
        let entries: Vec<Entry> = (events.iter())
            .map(|(partition, offset, timestamp, value)| Entry {
                last_attempt: value
                    .clone()
                    .filter(|value| value.contains("bad"))
                    .map(LastAttempt::Rejected)
                    .map(Box::new),
                ..entry(identify(&contract, message(*partition, *offset, *timestamp, value.as_deref())))
            })
            .collect();
        let Judgement { dispositions, admitted, writes, .. } =
            judge(&entries, self.store.snapshot(&entries, Mode::Latest), &rules(self.on_conflict));
        for admitted in admitted {
            self.effects.push((admitted.version().clone(), admitted.operation()));
            match admitted.record().payload() {
                Some(Payload::Json(text)) => {
                    let fields: BTreeMap<String, serde_json::Value> = serde_json::from_slice(text).unwrap();
                    self.target
                        .get_or_insert_default()
                        .extend(fields.into_iter().map(|(name, value)| (name, value.to_string())));
                }
                _ => self.target = None,
            }
        }
        self.store.write(writes);
        let outcome = |disposition| match disposition {
            Disposition::Done(outcome) => outcome,
            other => panic!("{other:?}"),
        };
        dispositions.into_iter().map(outcome).collect()
    }

    fn open(&self) -> Vec<i64> {
        self.store.open().map(|row| row.address.offset.0).collect()
    }

    /// Everything that is saved, except the IDs of held rows.
    fn state(self) -> (Option<GuardRow>, BTreeMap<RecordAddress, HeldColumns>, Option<Fields>) {
        let held = self.store.held.into_values().map(|row| (row.address, row.columns)).collect();
        (self.store.rows.into_values().next(), held, self.target)
    }
}

#[test]
fn the_newest_is_applied_and_each_other_record_has_its_outcome() {
    let mut world = World::default();
    assert_eq!(
        world.run("value.v", &[v(0, 1), v(1, 3), v(2, 2), v(3, 3)]),
        [Superseded, Applied, Stale, Duplicate]
    );
    assert_eq!(world.run("value.v", &[v(4, 3), v(5, 4)]), [Duplicate, Applied]);
    assert_eq!(world.effects.len(), 2);
}

#[test]
fn the_same_version_with_other_content_is_a_conflict() {
    let events = [at(0, r#"{"v":1,"a":1}"#), at(1, r#"{ "a": 1.0, "v": 1 }"#), at(2, r#"{"v":1,"a":2}"#)];
    assert_eq!(World::default().run("value.v", &events), [Applied, Duplicate, Held(Reason::Conflict)]);
    let mut skipping = World { on_conflict: OnConflict::Skip, ..World::default() };
    assert_eq!(skipping.run("value.v", &events), [Applied, Duplicate, Duplicate]);
}

#[test]
fn an_upsert_is_superseded_only_by_one_that_has_its_fields_and_follows_it() {
    let events = [r#"{"v":1,"a":1}"#, r#"{"v":2,"b":1}"#, r#"{"v":3,"a":1}"#, r#"{"v":4,"a":1,"c":1}"#];
    let events: Vec<_> = (0..).zip(events).map(|(offset, value)| at(offset, value)).collect();
    assert_eq!(World::default().run("value.v", &events), [Applied, Applied, Superseded, Applied]);
}

#[test]
fn a_delete_is_superseded_only_by_a_delete() {
    let outcomes = World::default().run("value.v", &[v(0, 1), tombstone(1), v(2, 2), tombstone(3), v(4, 3)]);
    assert_eq!(outcomes, [Superseded, Superseded, Superseded, Applied, Applied]);
}

#[test]
fn a_deleted_row_stays_deleted() {
    let mut world = World::default();
    assert_eq!(world.run("value.v", &[v(0, 5), tombstone(1)]), [Superseded, Applied]);
    assert_eq!(
        world.run("value.v", &[v(0, 5), tombstone(1), v(2, 5), tombstone(3)]),
        [Stale, Duplicate, Stale, Duplicate]
    );
    assert_eq!(world.target, None);
    assert_eq!(world.run("value.v", &[v(4, 6)]), [Applied]);
    assert_eq!(world.run("value.v", &[tombstone(3)]), [Stale]);
}

#[test]
fn a_held_tombstone_deletes_an_older_version_that_was_applied_meanwhile() {
    let contract = contract(&["key"], &["value.v"]);
    let judge_tombstone = |world: &mut World, origin, last_attempt: Option<LastAttempt>| {
        let record = identify(&contract, message(0, 1, 1, None));
        let entries = [Entry { last_attempt: last_attempt.map(Box::new), ..Entry::new(record, origin) }];
        let judgement =
            judge(&entries, world.store.snapshot(&entries, Mode::Latest), &rules(OnConflict::Hold));
        world.store.write(judgement.writes);
        judgement.dispositions
    };
    let mut world = World::default();
    world.run("value.v", &[at(0, r#"{"v":5,"bad":1}"#)]);
    let from_kafka = Origin::Read { assignment_id: AssignmentId(0), serial: 0 };
    judge_tombstone(&mut world, from_kafka, Some(LastAttempt::Rejected("bad".into())));
    assert_eq!(world.run("value.v", &[v(2, 3)]), [Applied]);

    // The retry meets an outage, which moves the tombstone into the key's queue.
    let row = Origin::Held(RowId(2));
    let is_tombstone = |row: &Row| row.address.offset.0 == 1;
    world.store.change_rows_where(Reason::Failed, is_tombstone, RowChange::SetRequest(Request::Retry));
    judge_tombstone(
        &mut world,
        row,
        Some(LastAttempt::MoveToStore { error: "down".into(), delay: Duration::ZERO }),
    );
    assert_eq!(judge_tombstone(&mut world, row, None), [Disposition::Done(Applied)]);
    assert!(world.open().is_empty());
}

#[test]
fn a_tombstone_releases_the_failed_versions_before_it() {
    let mut world = World::default();
    assert_eq!(
        world.run("value.v", &[v(0, 5), at(1, r#"{"v":6,"bad":1}"#)]),
        [Applied, Held(Reason::Failed)]
    );
    assert_eq!(world.run("value.v", &[tombstone(2), v(3, 6)]), [Applied, Stale]);
    assert!(world.open().is_empty());
}

#[test]
fn a_newer_version_releases_a_failed_one_and_an_older_does_not() {
    let mut world = World::default();
    world.run("value.v", &[at(0, r#"{"v":6,"bad":1}"#), v(1, 5)]);
    assert_eq!(world.open(), [0]);
    world.run("value.v", &[v(2, 7)]);
    assert!(world.open().is_empty() && !world.state().0.unwrap().has_failed);
}

#[test]
fn between_logs_the_clock_decides_and_a_tie_is_a_conflict() {
    let mut world = World::default();
    let mut run = |partition, offset, timestamp| {
        world.run("offset", &[(partition, offset, timestamp, Some("{}".into()))])[0]
    };
    assert_eq!(run(3, 900, 1_000), Applied);
    assert_eq!(run(7, 2, 2_000), Applied);
    assert_eq!(run(3, 901, 1_500), Stale);
    assert_eq!(run(7, 3, 1_200), Applied);
    assert_eq!(run(3, 902, 1_500), Stale);
    assert_eq!(run(3, 903, 2_000), Held(Reason::Conflict));
}

#[test]
fn keys_do_not_supersede_each_other_and_invalid_records_are_held() {
    let entries = entries(&[r#"{"id":1,"v":1}"#, r#"{"id":2,"v":2}"#, r#"{"id":3}"#].map(String::from));
    let judgement = judge(&entries, Snapshot::default(), &rules(OnConflict::Hold));
    assert_eq!(judgement.dispositions, [Applied, Applied, Held(Reason::Invalid)].map(Disposition::Done));
    assert_eq!(judgement.writes.guard_inserts.len(), 2);
}

#[test]
fn the_token_never_changes() {
    let entries = entries(&[r#"{"id":42,"v":7}"#.to_owned()]);
    let judgement = judge(&entries, Snapshot::default(), &rules(OnConflict::Hold));
    assert_eq!(
        judgement.admitted[0].token(Epoch([1; 16])),
        "fb79bb1c59a636952877f94c043d64c455afa751abef572aff056124fc28b8d9"
    );
}

/// Disorder, repeats, conflicts, partial updates, bad and invalid records and tombstones.
fn events(partitions: i32, tombstones: bool) -> impl Strategy<Value = Vec<Event>> {
    let field = prop::sample::select(
        &["", r#","a":1"#, r#","a":2"#, r#","b":1"#, r#","a":3,"b":3"#, r#","bad":1"#][..],
    );
    let value = (0..8, field, 0..10).prop_map(move |(version, field, kind)| match kind {
        0 | 1 if tombstones => None,
        2 => Some(format!(r#"{{"x":0{field}}}"#)),
        _ => Some(format!(r#"{{"v":{version}{field}}}"#)),
    });
    prop::collection::vec((0..partitions, 0..6_i64, value), 0..20).prop_map(|events| {
        (0..)
            .zip(events)
            .map(|(offset, (partition, timestamp, value))| (partition, offset, timestamp, value))
            .collect()
    })
}

fn stream() -> impl Strategy<Value = (&'static str, Vec<Event>)> {
    prop_oneof![
        (Just("value.v"), events(1, true)),
        (Just("value.v"), events(3, false)),
        (Just("offset"), events(3, true))
    ]
}

fn run_in_batches(world: &mut World, version: &str, events: &[Event], size: usize) {
    for batch in events.chunks(size) {
        assert_eq!(world.run(version, batch).len(), batch.len());
    }
}

proptest! {
    #![proptest_config(crate::fixtures::seeded())]

    #[test]
    fn results_do_not_depend_on_batching((version, events) in stream(), size in 2..20_usize) {
        let mut single = World::default();
        let mut batched = World::default();
        run_in_batches(&mut single, version, &events, 1);
        run_in_batches(&mut batched, version, &events, size);
        prop_assert_eq!(single.state(), batched.state());
    }

    #[test]
    fn a_replay_changes_nothing_and_holds_nothing_new((version, events) in stream(), from in 0..20_usize, size in 1..20_usize) {
        let mut world = World::default();
        run_in_batches(&mut world, version, &events, size);
        let before = world.clone();
        run_in_batches(&mut world, version, &events[from.min(events.len())..], 3);
        prop_assert_eq!(world, before);
    }

    #[test]
    fn effects_rise_strictly_whatever_is_redelivered(events in events(1, true), reads in prop::collection::vec((0..20_usize, 1..8_usize), 0..12)) {
        // Each read starts at or before the furthest point reached, as a new owner or a zombie does.
        let mut world = World::default();
        let mut reached = 0;
        for (from, count) in reads {
            let from = from.min(reached);
            let to = (from + count).min(events.len());
            world.run("value.v", &events[from..to]);
            reached = reached.max(to);
        }
        for pair in world.effects.windows(2) {
            prop_assert!(pair[0].0.compare(&pair[1].0).unwrap().then(pair[0].1.cmp(&pair[1].1)).is_lt());
        }
        let mut once = World::default();
        run_in_batches(&mut once, "value.v", &events[..reached], 1);
        prop_assert_eq!(world.state(), once.state());
    }
}
