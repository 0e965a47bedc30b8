//! A fenced plugin, whose target refuses a late request.

use super::world::World;
use crate::contract::{Declaration, Effect};
use crate::fixtures::entries;
use crate::guard::held::{Reason, Request};
use crate::guard::operator::RowChange;
use crate::guard::{Claim, Disposition, Fence, Snapshot, replay};
use crate::{Key, Outcome};

const ALL: usize = usize::MAX;

fn world() -> World {
    let declared = Declaration::new(&["value.k"], &["value.v"]);
    World::with(Declaration { effect: Effect::External, is_fenced: true, ..declared }, ALL)
}

fn key() -> Key {
    Key::new(&["a"])
}

/// Has instance 0 claim `event`, and keeps its request back.
fn delayed_request(world: &mut World, event: &str) -> Claim {
    world.send(0, event).batch(0, ALL);
    world.instances[0].claims.pop().unwrap()
}

#[test]
fn a_takeover_waits_for_no_lease_and_the_late_request_is_refused() {
    let mut world = world();
    let late = delayed_request(&mut world, "a1");
    world.restart(0, 0).expect("a1", "");
    assert_eq!(Some(world.fences[&key()]), late.admitted(0).fence());
    assert!(world.store.held.is_empty());
    world.send(0, "a2").expect("a1 a2", "");
    assert!(world.receive(&late).is_err());
}

#[test]
fn the_first_answer_counts_when_two_instances_send_one_record() {
    let mut world = world();
    world.send(0, "a1").batch(0, ALL);
    world.send(1, "a1").batch(1, ALL);
    world.expect("a1 a1", "");
    assert_eq!((world.counts(0).applied, world.counts(1).duplicate), (1, 1));
}

#[test]
fn a_refusal_raises_the_fence_and_is_no_outcome() {
    let mut world = world();
    world.fences.insert(key(), Fence(900));
    world.send(0, "a1").expect("a1", "");
    assert_eq!((world.fences[&key()], world.counts(0).applied), (Fence(901), 1));
    assert_eq!(world.store.rows[&key()].fence, Some(Fence(901)));
}

#[test]
fn a_refused_record_that_is_no_longer_pending_is_judged_again() {
    let mut world = world();
    let late = delayed_request(&mut world, "a1");
    world.send(1, "a1").work().send(1, "a2").expect("a1 a2", "");
    world.instances[0].claims.push(late);
    world.expect("a1 a2", "");
    assert_eq!(world.counts(0).stale, 1);
}

#[test]
fn a_number_that_no_fence_can_pass_holds_the_record() {
    let mut world = world();
    world.fences.insert(key(), Fence::MAX);
    world.send(0, "a1").expect("", "a1:failed");
}

#[test]
fn fences_start_above_the_floor() {
    let mut world = world();
    world.store.fence_floor = Fence(70);
    world.send(0, "a1").expect("a1", "");
    assert_eq!(world.fences[&key()], Fence(71));
}

#[test]
fn a_newer_record_waits_for_a_pending_one_that_can_come_again() {
    let mut world = world();
    delayed_request(&mut world, "a1");
    let unread = world.partitions[0].pop().unwrap();
    world.restart(0, 0).send(1, "a2").drain().expect("", "a2:waiting");
    world.send(0, &unread).expect("a1 a2", "");
}

#[test]
fn a_higher_version_replaces_a_lost_record_and_a_lower_one_is_a_conflict() {
    let mut world = world();
    let late = delayed_request(&mut world, "a5");
    world.restart(0, 1).send(0, "a4").expect("", "a4:conflict a5:lost");
    world.send(0, "a7!").work().send(0, "a3").expect("", "a3:conflict a4:conflict a5:lost a7!:failed");
    world.send(0, "a6").expect("a6", "a3:conflict a4:conflict a7!:failed");
    assert!(world.receive(&late).is_err() && !world.store.rows[&key()].has_lost);
}

#[test]
fn a_forced_record_gets_a_new_fence() {
    let mut world = world();
    world.send(0, "a1").work().send(0, "a1x").expect("a1", "a1x:conflict");
    world.store.change_rows(Reason::Conflict, RowChange::SetRequest(Request::Force));
    world.expect("a1 a1x", "");
    assert_eq!(world.fences[&key()], Fence(2));
}

#[test]
fn a_replay_commits_a_new_fence_before_it_sends_it_and_skips_a_pending_key() {
    let mut world = world();
    world.send(0, "a1").work();
    let mut entries = entries(&[r#"{"id":"a","v":1}"#.to_owned()]);
    entries[0].record = world.record(0, 0);
    let snapshot = |world: &World| Snapshot { rows: world.store.rows.clone(), ..Snapshot::default() };

    for (refused, fence) in [(None, Fence(2)), (Some(Fence(50)), Fence(51))] {
        entries[0].refused = refused;
        let first = replay(&entries, snapshot(&world), true);
        assert!(first.admitted.is_empty() && first.dispositions == [Disposition::Deferred]);
        world.store.write(first.writes);
        entries[0].was_deferred = true;
        let second = replay(&entries, snapshot(&world), true);
        assert_eq!((second.admitted[0].fence(), second.writes.guard_updates.len()), (Some(fence), 0));
    }

    delayed_request(&mut world, "a2");
    assert_eq!(replay(&entries, snapshot(&world), true).dispositions, [Disposition::Done(Outcome::Stale)]);
}

#[test]
fn a_partial_record_after_a_lost_one_is_held_with_advice_that_works() {
    let mut world = world();
    delayed_request(&mut world, "a5");
    world.restart(0, 1).send(0, "a6~").expect("", "a5:lost a6~:failed");
    assert!(
        world.store.open().any(|row| row.error.ends_with("skip the lost change and then retry this one"))
    );
    world.store.change_rows(Reason::Lost, RowChange::Skip);
    world.store.change_rows(Reason::Failed, RowChange::SetRequest(Request::Retry));
    world.expect("a6~", "");
}

#[test]
fn each_copy_of_a_partial_record_behind_a_failed_one_is_held_so_that_reading_it_again_sends_nothing() {
    let mut world = world();
    world.send(0, "a1!").work().send(0, "a2~").work().send(0, "a2~");
    world.expect("", "a1!:failed a2~:failed a2~:failed");
    world.store.change_rows_where(Reason::Failed, |row| row.address.offset.0 == 0, RowChange::Skip);
    world.restart(0, 0).expect("", "a2~:failed a2~:failed");
}

#[test]
fn two_failed_copies_of_a_partial_record_are_not_duplicates_of_each_other() {
    let mut world = world().with_max_jump(10);
    for event in ["a1", "a900", "a2!", "a3~", "a3~"] {
        world.send(0, event).work();
    }
    world.store.change_rows_where(Reason::Failed, |row| row.address.offset.0 == 2, RowChange::Skip);
    world.store.change_rows(Reason::Failed, RowChange::SetRequest(Request::Retry));
    world.expect("a1 a3~", "a900:jump");
}

#[test]
fn a_record_that_is_lost_twice_in_one_millisecond_gets_two_rows() {
    let mut world = world();
    delayed_request(&mut world, "a5");
    world.restart(0, 1).send(1, "a4").work();
    world.restart(0, 0).batch(0, ALL);
    world.restart(0, 1).send(1, "a3").expect("", "a3:conflict a4:conflict a5:lost a5:lost");
}
