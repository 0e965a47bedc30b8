//! A corrected record, sent again, replaces the `failed` one.

use super::world::World;
use crate::contract::{Declaration, Effect, Mode};
use crate::guard::held::{Reason, Request};
use crate::guard::operator::RowChange;

fn worlds(modes: &[Mode]) -> Vec<World> {
    let effects = [Effect::Transactional, Effect::External];
    modes.iter().flat_map(|mode| effects.map(|effect| World::new(*mode, effect))).collect()
}

#[test]
fn in_latest_a_correction_closes_the_failed_record() {
    for mut world in worlds(&[Mode::Latest]) {
        world.send(0, "a1!").expect("", "a1!:failed");
        world.send(0, "a1fixed").expect("a1fixed", "").expect_idempotent();
    }
}

#[test]
fn a_correction_goes_before_the_records_that_waited_behind_the_failed_one() {
    for mut world in worlds(&[Mode::Every, Mode::Sequence]) {
        world.send(0, "a1 a2! a3 a4").expect("a1", "a2!:failed a3:waiting a4:waiting");
        world.send(0, "a2!").expect("a1", "a2!:failed a3:waiting a4:waiting");
        world.send(0, "a2fixed").expect("a1 a2fixed a3 a4", "").expect_idempotent();
    }
}

#[test]
fn a_correction_that_fails_too_keeps_the_front_of_the_queue() {
    for mut world in worlds(&[Mode::Every, Mode::Sequence]) {
        world.send(0, "a1! a2").expect("", "a1!:failed a2:waiting");
        world.send(0, "a1!again").expect("", "a1!again:failed a2:waiting");
        world.send(0, "a1!").expect("", "a1!again:failed a2:waiting");
        world.is_fixed = true;
        world.store.change_rows(Reason::Failed, RowChange::SetRequest(Request::Retry));
        world.expect("a1!again a2", "").expect_idempotent();
    }
}

#[test]
fn a_correction_that_is_already_queued_replaces_its_record_when_that_fails() {
    for mut world in worlds(&[Mode::Every, Mode::Sequence]) {
        world.send(0, "a1! a2! a3").work().send(0, "a2fixed").work().send(0, "a1fixed");
        world.expect("a1fixed a2fixed a3", "").expect_idempotent();
    }
}

#[test]
fn an_event_with_an_id_is_corrected_at_its_new_version() {
    let declared = Declaration {
        mode: Mode::Every,
        id: Some("value.v".into()),
        ..Declaration::new(&["value.k"], &["offset"])
    };
    let mut world = World::with(declared, usize::MAX);
    world.send(0, "a1! a2").expect("", "a1!:failed a2:waiting");
    world.send(0, "a1fixed").expect("a2 a1fixed", "");
    world.send(0, "a1!").expect("a2 a1fixed", "").expect_idempotent();
}
