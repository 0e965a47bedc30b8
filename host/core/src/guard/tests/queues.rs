//! `sequence`, `every`, and what an operator does to held records. Most tests run with both effects.

use std::time::Duration;

use super::world::World;
use crate::contract::{Declaration, Effect, Mode};
use crate::guard::held::Reason::{Conflict, Early, Failed, Late, Waiting};
use crate::guard::held::Request;
use crate::guard::operator::RowChange;

const EFFECTS: [Effect; 2] = [Effect::Transactional, Effect::External];

fn worlds(mode: Mode) -> [World; 2] {
    EFFECTS.map(|effect| World::new(mode, effect))
}

#[test]
fn whichever_instance_fills_a_gap_releases_what_is_behind_it() {
    for mut world in worlds(Mode::Sequence) {
        world.send(1, "a3 a5 a3 a4").expect("", "a3:early a4:early a5:early").expect_idempotent();
        assert_eq!(world.committable(1), 4);
        world.send(0, "a1").expect("a1", "a3:early a4:early a5:early");
        assert_eq!(world.store.open().next().unwrap().error, "version 2 has not arrived");
        world.send(0, "a2").expect("a1 a2 a3 a4 a5", "").expect_idempotent();
        assert!(world.store.held.is_empty() && world.store.rows.values().all(|row| !row.has_queue));
    }
}

#[test]
fn a_batch_repairs_its_own_disorder_without_holding() {
    let mut world = World::new(Mode::Sequence, Effect::Transactional);
    world.send(0, "a3 a1 a2 a1").expect("a1 a2 a3", "");
    assert_eq!((world.counts(0).held, world.counts(0).duplicate), (0, 1));
}

#[test]
fn a_sequence_starts_at_first() {
    let declared =
        Declaration { mode: Mode::Sequence, first: Some(5), ..Declaration::new(&["value.k"], &["value.v"]) };
    World::with(declared, usize::MAX).send(0, "a6 a4 a5 a6x").expect("a5 a6", "a4:invalid a6x:conflict");
}

#[test]
fn a_failed_record_stops_its_own_key_until_it_is_retried() {
    for mut world in worlds(Mode::Sequence).into_iter().chain(worlds(Mode::Every)) {
        world
            .send(0, "a1 a2! a3 a2! a3")
            .work()
            .send(0, "b1")
            .expect("a1 b1", "a2!:failed a3:waiting")
            .expect_idempotent();
        world.store.change_rows(Failed, RowChange::SetRequest(Request::Retry));
        world.expect("a1 b1", "a2!:failed a3:waiting").is_fixed = true;
        world.store.change_rows(Failed, RowChange::SetRequest(Request::Retry));
        world.expect("a1 b1 a2! a3", "").expect_idempotent();
    }
}

#[test]
fn a_skipped_record_advances_its_key_and_is_never_applied() {
    for mut world in worlds(Mode::Sequence).into_iter().chain(worlds(Mode::Every)) {
        world.send(0, "a1 a2! a2! a3").work().is_fixed = true;
        world.store.change_rows(Failed, RowChange::Skip);
        world.expect("a1 a3", "").expect_idempotent().send(1, "a2!").expect("a1 a3", "");
    }
}

#[test]
fn a_corrected_copy_replaces_a_skipped_record() {
    for mut world in worlds(Mode::Sequence) {
        world.send(0, "a2! a2! a3 a2").expect("", "a2!:early a2:early a3:early");
        world.store.change_rows_where(Early, |row| row.address.offset.0 == 0, RowChange::Skip);
        world.send(0, "a1").expect("a1 a2 a3", "").expect_idempotent();
    }
}

#[test]
fn rows_say_what_their_key_now_waits_for() {
    for mut world in worlds(Mode::Sequence) {
        world.send(0, "a2 a4 a5 a6 a7 a8").work().send(0, "a1!");
        world.expect("", "a1!:failed a2:waiting a4:waiting a5:waiting a6:waiting a7:waiting a8:waiting");
        world.store.change_rows(Failed, RowChange::Skip);
        world.expect("a2", "a4:early a5:early a6:early a7:early a8:early");
    }
}

#[test]
fn a_skipped_gap_drops_the_missing_version_and_stays_skipped() {
    for mut world in worlds(Mode::Sequence) {
        world.send(0, "a1 a3! a4 a6").work().store.change_rows(Early, RowChange::SetRequest(Request::Gap));
        world.expect("a1", "a3!:failed a4:waiting a6:waiting").is_fixed = true;
        world.store.change_rows(Failed, RowChange::SetRequest(Request::Retry));
        world
            .send(1, "a8")
            .expect("a1 a3! a4 a6", "a8:early")
            .send(0, "a2 a5")
            .expect("a1 a3! a4 a6", "a8:early");
    }
}

#[test]
fn a_skipped_early_record_does_not_skip_its_gap() {
    for mut world in worlds(Mode::Sequence) {
        world.send(0, "a2").work().store.change_rows(Early, RowChange::Skip);
        world.send(0, "a3").expect("", "a3:early").send(1, "a1").expect("a1 a3", "");
    }
}

#[test]
fn a_gap_behind_many_skipped_records_shows_as_one() {
    for mut world in worlds(Mode::Sequence) {
        world.send(0, "a3 a4 a5 a6 a7 a8").work().store.change_rows(Early, RowChange::Skip);
        world.send(0, "a9").expect("", "a9:early");
    }
}

#[test]
fn every_tells_a_repeat_from_a_late_event_until_its_receipt_is_pruned() {
    for mut world in worlds(Mode::Every) {
        world.send(0, "a1 a5 a3 a1 a5 a5x").expect("a1 a5", "a3:late a5x:conflict").expect_idempotent();
        world.store.prune();
        world.expect_idempotent().send(0, "a9 a4 a7").expect("a1 a5 a9", "a3:late a5x:conflict a7:late");
        assert_eq!(world.counts(0).stale, 3);
    }
}

#[test]
fn a_copy_of_a_waiting_record_that_turns_out_late_is_not_held_in_a_replay() {
    for mut world in worlds(Mode::Every) {
        world.send(0, "a3! a1 a1").work().is_fixed = true;
        world.store.change_rows(Failed, RowChange::SetRequest(Request::Retry));
        world.expect("a3!", "a1:late").expect_idempotent();
    }
}

#[test]
fn with_an_id_a_receipt_decides_whatever_the_version() {
    for effect in EFFECTS {
        let id = Some("value.e".into());
        let mut world = World::with(
            Declaration { mode: Mode::Every, effect, id, ..Declaration::new(&["value.k"], &["offset"]) },
            usize::MAX,
        );
        world.send(0, "ax ay ax a! az az").expect("ax ay", "a!:failed az:waiting").store.prune();
        world.store.change_rows(Failed, RowChange::Skip);
        world.send(0, "ay a! az").expect("ax ay az", "").expect_idempotent();
    }
}

#[test]
fn with_an_id_a_copy_of_a_late_record_is_not_applied_under_its_newer_offset() {
    for effect in EFFECTS {
        let id = Some("value.e".into());
        let mut world = World::with(
            Declaration { mode: Mode::Every, effect, id, ..Declaration::new(&["value.k"], &["offset"]) },
            usize::MAX,
        );
        world.send(0, "b").work().send(0, "ax").work().send(1, "ay").expect("b ax", "ay:late");
        world.send(0, "ay").expect("b ax", "ay:late").expect_idempotent();
    }
}

#[test]
fn a_forced_record_has_a_token_of_its_own_and_leaves_the_guard_row_alone() {
    for mut world in worlds(Mode::Every) {
        world.send(0, "a5 a3 a3 a5x a6!").expect("a5", "a3:late a5x:conflict a6!:failed");
        let before = world.store.rows.clone();
        world.store.change_rows(Late, RowChange::SetRequest(Request::Force));
        world.store.change_rows(Conflict, RowChange::SetRequest(Request::Force));
        world
            .expect("a5 a3 a5x", "a6!:failed")
            .expect_idempotent()
            .send(1, "a3")
            .expect("a5 a3 a5x", "a6!:failed");
        assert_ne!(world.effects[0].1, world.effects[2].1);
        assert_eq!(world.store.rows, before);
    }
}

#[test]
fn a_key_that_retries_for_long_moves_to_the_store_and_comes_back_by_itself() {
    for mut world in [Mode::Latest, Mode::Every, Mode::Sequence].into_iter().flat_map(worlds) {
        world.unavailable.insert('a');
        world.send(0, "a1").work().send(0, "a2");
        for version in 1..=8 {
            assert_eq!(world.committable(0) == 0, version <= 6);
            world.send(0, &format!("b{version}")).work().wait(Duration::from_secs(5));
            world.work();
        }
        assert!(world.held().contains("a2:waiting") && world.committable(0) == 10);
        world.unavailable.clear();
        world.drain();
        assert!(world.effects().ends_with("a2") && world.store.held.is_empty(), "{}", world.effects());
    }
}

#[test]
fn a_target_that_is_unavailable_for_all_keys_moves_nothing_to_the_store() {
    // An external plugin's claims are listed, but their offsets stay uncommitted.
    for (mut world, listed) in worlds(Mode::Every).into_iter().zip(["", "a1:waiting b1:waiting"]) {
        world.unavailable.extend(['a', 'b']);
        world.send(0, "a1 b1 a2");
        for _ in 0..20 {
            world.expect("", listed).wait(Duration::from_secs(5));
        }
        assert_eq!(world.committable(0), 0);
    }
}

#[test]
fn a_failing_key_that_fills_the_buffer_makes_room_at_once() {
    for effect in EFFECTS {
        let declared =
            Declaration { mode: Mode::Every, effect, ..Declaration::new(&["value.k"], &["value.v"]) };
        let mut world = World::with(declared, 6_000);
        world.unavailable.insert('a');
        assert_eq!(world.send(0, "a1").work().committable(0), 0);
        world.send(0, "a2 a3").expect("", "a1:waiting a2:waiting a3:waiting");
        assert_eq!(world.instances[0].backlog.bytes(), 0);
        world.store.change_rows(Waiting, RowChange::Skip);
        world.unavailable.clear();
        world.send(0, "a4").expect("a4", "");
    }
}

#[test]
fn copies_of_a_conflict_are_held_and_forced_once() {
    for mut world in [Mode::Latest, Mode::Every, Mode::Sequence].into_iter().flat_map(worlds) {
        world.send(0, "a1 a1x a1x").work().send(1, "a1x").expect("a1", "a1x:conflict");
        world.store.change_rows(Conflict, RowChange::SetRequest(Request::Force));
        world.work().send(1, "a1x").expect("a1 a1x", "").expect_idempotent();
    }
}

#[test]
fn rows_far_behind_a_failed_one_are_no_longer_early_once_their_gap_has_filled() {
    for mut world in worlds(Mode::Sequence) {
        world.send(0, "a7").work().unavailable.insert('a');
        world.send(1, "a1 a2! a3 a4 a5 a6").work().send(1, "b1");
        for _ in 0..8 {
            world.drain().send(1, "b1");
        }
        world.unavailable.clear();
        world.drain();
        assert_eq!(world.held(), "a2!:failed a3:waiting a4:waiting a5:waiting a6:waiting a7:waiting");
    }
}

#[test]
fn a_retry_does_not_wait_again_at_a_gap_that_was_skipped() {
    for mut world in worlds(Mode::Sequence) {
        world.send(0, "a4!").work().store.change_rows(Early, RowChange::SetRequest(Request::Gap));
        world.expect("", "a4!:failed").send(1, "a2").expect("", "a2:early a4!:failed");
        world.is_fixed = true;
        world.store.change_rows(Failed, RowChange::SetRequest(Request::Retry));
        world.expect("a2 a4!", "").expect_idempotent();
    }
}
