//! `errors.max_version_jump` and `guard forget`.

use super::world::World;
use crate::contract::{Declaration, Effect, Mode};
use crate::guard::forget::{ForgetRule, WrongVersions};
use crate::guard::held::{Reason, Request};
use crate::guard::memory::Store;
use crate::guard::operator::{OperatorCommand, RowChange, SelectedRow};
use crate::record::version::Part;
use crate::{Key, Log, Offset, Version};

const EFFECTS: [Effect; 2] = [Effect::Transactional, Effect::External];

fn version(number: i128) -> Version {
    Version::from_iter([Part::Integer(number)])
}

impl World {
    /// Sends each event when the one before it is finished, so that none is superseded.
    fn send_each(&mut self, events: &str) -> &mut Self {
        for event in events.split(' ') {
            self.send(0, event).work();
        }
        self
    }

    fn rule(&self, versions: WrongVersions) -> ForgetRule {
        let end = Offset(self.partitions[0].len() as i64);
        ForgetRule { versions, ends: [(Log::new("events", 1, 0).id, end)].into() }
    }

    fn forget_above(&mut self, number: i128, mode: Mode) -> &mut Self {
        self.store.forget(self.rule(WrongVersions::Above(version(number))), mode);
        self
    }

    fn accept_jumps(&mut self) -> &mut Self {
        let row =
            SelectedRow { reason: Reason::Jump, orphaned: false, by_reason: true, is_retried_call: false };
        let change = OperatorCommand::Retry { force: true }.change_for(row).unwrap();
        self.store.change_rows(Reason::Jump, change);
        self
    }
}

#[test]
fn a_jump_is_held_and_its_key_goes_on() {
    for (mode, effect) in [Mode::Latest, Mode::Every].into_iter().flat_map(|mode| EFFECTS.map(|e| (mode, e)))
    {
        let mut world = World::new(mode, effect).with_max_jump(100);
        world.send_each("a1 a101 a202 a102 b5000").expect("a1 a101 a102 b5000", "a202:jump");
        world.expect_idempotent().accept_jumps().expect("a1 a101 a102 b5000 a202", "");
        // The key has moved to the accepted version.
        world.send_each("a300").expect("a1 a101 a102 b5000 a202 a300", "").expect_idempotent();
    }
}

#[test]
fn accepted_jumps_are_still_applied_in_order() {
    let mut world = World::new(Mode::Latest, Effect::External).with_max_jump(10);
    world.send_each("a1 a900 a800").accept_jumps().expect("a1 a900", "");
}

#[test]
fn a_copy_of_a_jump_is_held_once() {
    for mode in [Mode::Latest, Mode::Every] {
        let mut world = World::new(mode, Effect::Transactional).with_max_jump(10);
        world.send_each("a1").send(0, "a900 a900").work().send_each("a900");
        world.expect("a1", "a900:jump").expect_idempotent();
    }
}

#[test]
fn a_copy_of_a_skipped_jump_is_not_applied_when_the_key_has_caught_up() {
    for mode in [Mode::Latest, Mode::Every] {
        let mut world = World::new(mode, Effect::Transactional).with_max_jump(10);
        world.send_each("a1 a15").store.change_rows(Reason::Jump, RowChange::Skip);
        world.send_each("a8 a15").expect("a1 a8", "");
    }
}

#[test]
fn in_every_an_overtaken_jump_is_late_even_after_pruning() {
    let mut world = World::new(Mode::Every, Effect::Transactional).with_max_jump(10);
    world.send_each("a1 a15 a8 a16").store.prune();
    world.accept_jumps().expect("a1 a8 a16", "a15:late");
}

#[test]
fn in_every_a_late_record_that_is_forced_before_forgetting_is_applied_once() {
    let force =
        |world: &mut World| world.store.change_rows(Reason::Late, RowChange::SetRequest(Request::Force));
    let mut world = World::new(Mode::Every, Effect::Transactional);
    force(world.send_each("a1 a900 a2"));
    force(world.work().send_each("a3"));
    world.forget_above(500, Mode::Every).send_each("a2 a3").expect("a1 a900 a2 a3", "").expect_idempotent();
}

#[test]
fn a_long_queue_is_no_jump() {
    let mut world = World::new(Mode::Every, Effect::Transactional).with_max_jump(10);
    world.send_each("a1 a10! a20 a30").is_fixed = true;
    world.store.change_rows(Reason::Failed, RowChange::SetRequest(Request::Retry));
    world.expect("a1 a10! a20 a30", "");
}

#[test]
fn a_forgotten_key_takes_its_next_record_and_may_later_reach_the_version_honestly() {
    for effect in EFFECTS {
        let mut world = World::new(Mode::Latest, effect);
        world.send_each("a1 b1 a900 a2").expect("a1 b1 a900", "");
        world.forget_above(500, Mode::Latest);
        assert!(world.store.rows[&Key::new(&["a"])].overwrites_target);
        world.send_each("a3").expect("a1 b1 a900 a3", "").expect_idempotent();
        assert!(world.store.rows.values().all(|row| !row.overwrites_target));
        world.send_each("a900").expect("a1 b1 a900 a3 a900", "").expect_idempotent();
    }
}

#[test]
fn after_a_reset_the_record_that_follows_a_forgotten_one_overwrites_the_target() {
    let mut world = World::new(Mode::Latest, Effect::Transactional);
    world.send_each("a1 a900 b900");
    let rule = world.rule(WrongVersions::OfKeys([(Key::new(&["a"]), version(900))].into()));
    world.store = Store::default();
    world.store.forget(rule, Mode::Latest);
    world.effects.clear();
    world.restart(0, 0).expect("a1 b900", "");
    let overwrites = |key| world.store.rows[&Key::new(&[key])].overwrites_target;
    assert_eq!((overwrites("a"), overwrites("b"), world.counts(0).ignored), (true, false, 1));
}

#[test]
fn in_every_a_forgotten_key_returns_to_its_last_right_version() {
    for is_pruned in [false, true] {
        let mut world = World::new(Mode::Every, Effect::Transactional);
        world.send_each("a1 a3");
        if is_pruned {
            world.store.prune();
        }
        world.send_each("a900 a4").expect("a1 a3 a900", "a4:late");
        world.forget_above(500, Mode::Every).send(0, "a3 a5");
        world.expect("a1 a3 a900 a4 a5", "").expect_idempotent();
    }
}

#[test]
fn in_every_a_forgotten_key_repeats_nothing_although_its_receipts_were_pruned() {
    let mut world = World::new(Mode::Every, Effect::Transactional);
    world.send_each("a1 a2 a900").store.prune();
    world.forget_above(500, Mode::Every).expect_idempotent();
    world.send_each("a3").expect("a1 a2 a900 a3", "");
}

#[test]
fn in_a_sequence_a_forgotten_key_repeats_nothing_and_continues_from_the_skipped_records() {
    let mut world = World::new(Mode::Sequence, Effect::Transactional);
    world.send_each("a1 a2 a900").store.change_rows(Reason::Early, RowChange::SetRequest(Request::Gap));
    world.work().send_each("a3 a4").expect("a1 a2 a900", "");
    world.forget_above(500, Mode::Sequence).restart(0, 0).expect("a1 a2 a900 a3 a4", "");
    world.send_each("a6").expect("a1 a2 a900 a3 a4", "a6:early").expect_idempotent();
}

#[test]
fn in_a_sequence_the_records_that_overtook_the_forgotten_one_are_not_applied_again() {
    let mut world = World::new(Mode::Sequence, Effect::Transactional);
    world.send_each("a1 a900 a2").store.change_rows(Reason::Early, RowChange::SetRequest(Request::Gap));
    world.work().send_each("a3").forget_above(500, Mode::Sequence);
    world.restart(0, 0).expect("a1 a2 a900 a3", "a2:conflict");
}

#[test]
fn a_held_record_that_a_rule_covers_is_never_applied() {
    for mode in [Mode::Latest, Mode::Every] {
        let mut world = World::new(mode, Effect::Transactional);
        world.send_each("a1 a900!").forget_above(500, mode).is_fixed = true;
        world.store.change_rows(Reason::Failed, RowChange::SetRequest(Request::Retry));
        world.work().send_each("a2").expect("a1 a2", "");
    }
    let mut world = World::new(Mode::Every, Effect::Transactional);
    world.send_each("a1 a900!").forget_above(500, Mode::Every);
    world.store.change_rows(Reason::Failed, RowChange::Skip);
    world.work().send_each("a2").expect("a1 a2", "");
}

#[test]
fn a_lost_record_whose_version_is_forgotten_makes_no_conflict() {
    let declared = Declaration {
        effect: Effect::External,
        is_fenced: true,
        ..Declaration::new(&["value.k"], &["value.v"])
    };
    let mut world = World::with(declared, usize::MAX);
    world.send(0, "a900").batch(0, usize::MAX);
    world.restart(0, 1).forget_above(500, Mode::Latest).send(0, "a2").expect("a2", "");
}
