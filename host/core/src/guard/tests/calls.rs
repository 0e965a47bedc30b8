//! Claims, which only external calls have.

use super::world::{LEASE, World};
use crate::contract::{Declaration, Effect, Mode};
use crate::engine::backlog::Answer;
use crate::guard::held::{Owner, Reason, Request};
use crate::guard::memory::Row;
use crate::guard::operator::RowChange;
use crate::{Cause, Failure};

const ALL: usize = usize::MAX;

fn world(mode: Mode) -> World {
    World::new(mode, Effect::External)
}

#[test]
fn others_wait_on_a_live_claim_and_repeat_an_expired_one_first() {
    let mut world = world(Mode::Every);
    world.send(0, "a1 a2").batch(0, ALL);
    world.call(0, false);
    world.restart(0, 0).expect("a1", "a2:waiting").wait(LEASE);
    world.expect("a1 a1 a2", "").expect_idempotent();
    assert!(world.effects[0].1 == world.effects[1].1 && world.effects[1].1 != world.effects[2].1);
}

#[test]
fn another_instance_sends_what_a_dead_one_had_released() {
    let mut world = world(Mode::Sequence);
    world.send(1, "a1 a3").work().send(0, "a2").batch(0, ALL);
    world.call(0, false);
    world.batch(0, ALL);
    world.restart(0, 1).expect("a1 a2 a3", "");
}

#[test]
fn an_answer_under_a_lost_claim_is_ignored() {
    let mut world = world(Mode::Every);
    world.send(0, "a1!").batch(0, ALL);
    world.call(0, false);
    world.is_fixed = true;
    world.wait(LEASE);
    world.send(1, "a1!").batch(1, ALL);
    world.batch(0, ALL);
    assert_eq!(world.held(), "a1!:waiting");
    world.expect("a1!", "");
}

#[test]
fn a_call_that_timed_out_is_repeated_before_a_newer_version() {
    let mut world = world(Mode::Latest);
    world.send(0, "a1").batch(0, ALL);
    world.call(0, true);
    world.send(0, "a2").send(1, "a3").drain().expect("a1 a1 a3", "");
}

#[test]
fn the_newest_overtakes_and_the_others_are_still_there_if_it_is_rejected() {
    let mut world = world(Mode::Latest);
    world.send(0, "a1 a2 a3").expect("a3", "");
    assert_eq!(world.counts(0).superseded, 2);
    world.send(0, "a4 a5!").expect("a3 a4", "a5!:failed");
}

#[test]
fn a_claim_outlives_a_rebalance_and_is_called_once() {
    let mut world = world(Mode::Every);
    world.send(0, "a1 a2").batch(0, ALL);
    world.rebalance(0);
    world.expect("a1 a2", "");
    assert_eq!(world.committable(0), 2);
}

#[test]
fn a_rejection_of_a_whole_batch_is_no_answer_for_any_one_record() {
    let answers = Answer::of_call(2, Failure::new(Cause::PluginRejectedRecord, "bad").into());
    assert_eq!(answers, vec![Answer::Failed(Failure::new(Cause::PluginRejectedCall, "bad")); 2]);
}

#[test]
fn an_instance_that_loses_a_queue_to_another_drops_all_its_rows_at_once() {
    let mut world = World::new(Mode::Sequence, Effect::External);
    world.send(0, "a2 a3 a4 a5 a6 a7 a8 a9").work().send(0, "a1").batch(0, usize::MAX);
    world.poll(1, true);
    assert_eq!(world.instances[1].backlog.held_rows().len(), 8);
    world.batch(1, usize::MAX);
    assert_eq!(world.instances[1].backlog.bytes(), 0);
    world.expect("a1 a2 a3 a4 a5 a6 a7 a8 a9", "");
}

#[test]
fn a_record_that_arrives_while_a_claim_and_skipped_rows_hide_the_queue_ends_as_early() {
    let mut world = world(Mode::Sequence);
    world.send(0, "a4 a5 a6 a8 a9 a10 a11 a12").work();
    let offset = |row: &Row| row.address.offset.0;
    world.store.change_rows_where(Reason::Early, |row| offset(row) == 0, RowChange::SetRequest(Request::Gap));
    world.poll(0, false);
    world.batch(0, ALL);
    world.store.change_rows_where(Reason::Early, |row| matches!(offset(row), 1 | 2), RowChange::Skip);
    world.send(1, "a20").batch(1, ALL);
    world.expect("a4", "a10:early a11:early a12:early a20:early a8:early a9:early");
}

#[test]
fn a_skipped_call_blocks_its_key_on_other_instances_until_its_lease_ends() {
    let mut world = world(Mode::Every);
    world.unavailable.insert('a');
    world.send(0, "a1").expect("", "a1:waiting").unavailable.clear();
    world.store.change_rows(Reason::Waiting, RowChange::Skip);
    world.restart(0, 0).send(1, "a2").expect("", "a2:waiting").wait(LEASE);
    world.expect("a2", "").expect_idempotent();
}

#[test]
fn no_row_stays_due_behind_a_lost_record() {
    let mut world = world(Mode::Every);
    world.send(0, "a1").batch(0, ALL);
    world.restart(0, 1).send(0, "a2").expect("", "a2:waiting").wait(LEASE);
    world.send(0, "a3").batch(0, ALL);
    assert_eq!(world.held(), "a1:lost a2:waiting a3:waiting");
    assert!(world.store.due_rows(false).is_empty());
}

#[test]
fn an_older_copy_of_the_pending_event_is_not_held_as_late() {
    let declared = Declaration {
        mode: Mode::Every,
        effect: Effect::External,
        id: Some("value.e".to_owned()),
        ..Declaration::new(&["value.k"], &["offset"])
    };
    let mut world = World::with(declared, ALL);
    world.send(0, "a1 a2").work().send(0, "a3").batch(0, ALL);
    world.send(1, "a3").batch(1, ALL);
    world.expect("a1 a2 a3", "");
}

#[test]
fn a_record_and_its_redelivery_in_one_batch_get_one_row() {
    let mut world = world(Mode::Latest);
    world.send(0, "b2").work().send(0, "a1").batch(0, ALL);
    let unsent = world.instances[0].claims.remove(0);
    // A stale record makes the next batch look further into each lane.
    world.send(0, "b1").batch(0, ALL);
    world.instances[0].backlog.return_unsent(unsent);
    world.rebalance(0);
    let pending = world.store.rows.values_mut().find_map(|row| row.pending.as_mut());
    pending.unwrap().owner = Owner(99);
    world.batch(0, ALL);
    assert_eq!(world.store.held.len(), 1);
    world.drain().expect("b2 a1", "");
}

#[test]
fn a_copy_of_a_record_that_is_below_a_lost_one_gets_no_row() {
    let declared = Declaration {
        effect: Effect::External,
        is_fenced: true,
        ..Declaration::new(&["value.k"], &["value.v"])
    };
    let mut world = World::with(declared, ALL);
    world.send(0, "a5").batch(0, ALL);
    world.restart(0, 1).send(0, "a4").work().send(0, "a4").expect("", "a4:conflict a5:lost");
}
