//! The pending record of a plugin that is not fenced.

use super::world::{LEASE, World};
use crate::Key;
use crate::contract::{Effect, Mode};
use crate::guard::held::{Owner, Reason};
use crate::guard::operator::RowChange;

const ALL: usize = usize::MAX;
const MODES: [Mode; 3] = [Mode::Latest, Mode::Every, Mode::Sequence];

/// Instance 0 has made the call for `a1`, and has not stored the answer.
fn after_call(mode: Mode) -> World {
    let mut world = World::new(mode, Effect::External);
    world.send(0, "a1").batch(0, ALL);
    world.call(0, false);
    world
}

#[test]
fn a_call_that_succeeds_writes_only_its_guard_row() {
    for mode in MODES {
        let mut world = after_call(mode);
        let row = &world.store.rows[&Key::new(&["a"])];
        assert!(row.pending.is_some() && row.applied.is_none() && !row.has_queue);
        assert!(world.store.held.is_empty());
        assert_eq!(world.committable(0), 0);

        world.expect("a1", "");
        let row = &world.store.rows[&Key::new(&["a"])];
        assert!(row.pending.is_none() && row.applied.is_some() && row.fence.is_none());
        assert_eq!(world.committable(0), 1);
    }
}

#[test]
fn a_record_that_is_read_during_anothers_lease_waits_in_the_store() {
    for mode in MODES {
        let mut world = after_call(mode);
        world.restart(0, 0).expect("a1", "");
        assert_eq!((world.store.held.len(), world.committable(0)), (1, 1));
        world.drain().expect("a1 a1", "").expect_idempotent();
        assert_eq!(world.effects[0].1, world.effects[1].1);
    }
}

#[test]
fn a_stop_ends_the_lease() {
    let mut world = after_call(Mode::Every);
    let keys = world.instances[0].backlog.claimed_keys();
    world.store.release_claims(Owner(2), &keys);
    assert_ne!(world.store.rows[&keys[0]].pending.as_ref().unwrap().lease_end, world.store.now);
    world.store.release_claims(Owner(1), &keys);
    world.restart(0, 0).expect("a1 a1", "");
}

#[test]
fn an_ended_lease_does_not_free_the_key() {
    for mode in MODES {
        let mut world = after_call(mode);
        let unread = world.partitions[0].pop().unwrap();
        world.restart(0, 0).send(1, "a2").drain().expect("a1", "a2:waiting");
        world.send(0, &unread).expect("a1 a1 a2", "").expect_idempotent();
    }
}

#[test]
fn a_copy_is_sent_in_its_place_when_the_lease_has_ended() {
    for mode in MODES {
        let mut world = after_call(mode);
        world.restart(0, 1).send(1, "a1").work().send(1, "a2").expect("a1", "a1:waiting a2:waiting");
        world.drain().expect("a1 a1 a2", "").expect_idempotent();
        assert_eq!(world.effects[0].1, world.effects[1].1);
    }
}

#[test]
fn a_record_that_cannot_come_again_blocks_its_key_until_it_is_skipped() {
    for mode in MODES {
        let mut world = after_call(mode);
        world.restart(0, 1).send(0, "a2").expect("a1", "a2:waiting");
        world.drain().expect("a1", "a1:lost a2:waiting");
        world.store.change_rows(Reason::Lost, RowChange::Skip);
        world.expect("a1 a2", "").expect_idempotent();
    }
}

#[test]
fn a_lost_record_goes_on_if_it_does_come_again() {
    for mode in MODES {
        let mut world = after_call(mode);
        world.restart(0, 1).send(0, "a2").drain().expect("a1", "a1:lost a2:waiting");
        world.restart(0, 0).expect("a1 a1 a2", "").expect_idempotent();
    }
}

#[test]
fn a_rejection_leaves_the_applied_version_where_it_was() {
    let mut world = World::new(Mode::Latest, Effect::External);
    world.send(0, "a2!").batch(0, ALL);
    world.send(1, "a1").batch(1, ALL);
    world.expect("a1", "a2!:failed");
}

#[test]
fn an_answer_is_stored_during_a_pause() {
    let mut world = after_call(Mode::Every);
    world.store.is_paused = true;
    world.batch(0, ALL);
    assert_eq!(world.counts(0).applied, 1);
}

#[test]
fn the_newest_record_of_a_queue_goes_first_and_the_others_are_needed_if_it_is_rejected() {
    for (queue, effects, held) in [("a2 a3 a4", "a1 a1 a4", ""), ("a2 a3 a4!", "a1 a1 a3", "a4!:failed")] {
        let mut world = after_call(Mode::Latest);
        world.restart(0, 0).work().instances.truncate(1);
        queue.split(' ').for_each(|event| _ = world.send(0, event).work());
        world.wait(LEASE);
        world.poll(0, true);
        world.expect(effects, held);
    }
}
