//! The promise under random schedules: disorder over two instances, crashes, timeouts and operators.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::*;

use super::world::World;
use crate::contract::{Effect, Mode};
use crate::held::{Reason, Request};

const VERSIONS: u32 = 6;

#[derive(Clone, Debug)]
enum Step {
    Send { at: usize, key: char, version: u32 },
    Batch { at: usize, bytes: usize },
    Call { at: usize, timing_out: bool },
    Sweep { at: usize, eagerly: bool },
    Crash(usize),
    Rebalance(usize),
    Wait(u64),
    Outage(bool),
    Retry,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => (0..2_usize, prop::char::range('a', 'b'), 1..=VERSIONS).prop_map(|(at, key, version)| Step::Send { at, key, version }),
        10 => (0..2_usize, 1..6_000_usize).prop_map(|(at, bytes)| Step::Batch { at, bytes }),
        6 => (0..2_usize, prop::bool::weighted(0.2)).prop_map(|(at, timing_out)| Step::Call { at, timing_out }),
        4 => (0..2_usize, any::<bool>()).prop_map(|(at, eagerly)| Step::Sweep { at, eagerly }),
        1 => (0..2_usize).prop_map(Step::Crash),
        1 => (0..2_usize).prop_map(Step::Rebalance),
        3 => (0..30_u64).prop_map(Step::Wait),
        1 => any::<bool>().prop_map(Step::Outage),
        1 => Just(Step::Retry),
    ]
}

/// `b3` is poison until the end.
fn event(key: char, version: u32) -> String {
    format!("{key}{version}{}", if (key, version) == ('b', 3) { "!" } else { "" })
}

fn take(world: &mut World, step: &Step) {
    match *step {
        Step::Send { at, key, version } => drop(world.send(at, &event(key, version))),
        Step::Batch { at, bytes } => drop(world.batch(at, bytes)),
        Step::Call { at, timing_out } => world.call(at, timing_out),
        Step::Sweep { at, eagerly } => world.sweep(at, eagerly),
        Step::Crash(at) => drop(world.restart(at, world.committable(at))),
        Step::Rebalance(at) => world.rebalance(at),
        Step::Wait(seconds) => {
            // A caller never starts a call whose lease is near its end.
            (0..2).for_each(|at| world.call(at, false));
            world.wait(Duration::from_secs(seconds));
        }
        Step::Outage(down) => world.down = down.then_some('a').into_iter().collect(),
        Step::Retry => world.store.order(Reason::Failed, Some(Request::Retry)),
    }
}

proptest! {
    #![proptest_config(crate::fixtures::seeded())]

    #[test]
    fn effects_are_in_order_and_nothing_is_lost_or_stuck(
        mode in prop::sample::select(&[Mode::Latest, Mode::Every, Mode::Sequence][..]),
        effect in prop::sample::select(&[Effect::Transactional, Effect::External][..]),
        steps in prop::collection::vec(step(), 0..120),
    ) {
        let mut world = World::new(mode, effect);
        steps.iter().for_each(|step| take(&mut world, step));
        (0..2).for_each(|at| world.call(at, false));
        (world.mended, world.down) = (true, Default::default());
        if mode == Mode::Sequence {
            for key in ['a', 'b'] {
                (1..=VERSIONS).for_each(|version| { world.send(0, &event(key, version)); });
            }
        }
        world.settle().store.order(Reason::Failed, Some(Request::Retry));
        world.settle();

        let mut effects = world.effects.clone();
        effects.sort_by_key(|(event, _)| event.chars().next());
        if effect == Effect::External {
            // A repeat follows its original at once, with the same token.
            effects.dedup();
        }
        prop_assert!(effects.is_sorted_by(|(a, _), (b, _)| a < b), "{}", world.effects());

        let (held, sent) = (world.held(), world.partitions.iter().flatten().collect::<BTreeSet<_>>());
        prop_assert!(held.split_whitespace().all(|row| mode == Mode::Every && row.ends_with(":late")), "{held}");
        let newest: BTreeMap<&str, &String> = sent.iter().map(|event| (&event[..1], *event)).collect();
        for event in sent.iter().filter(|event| mode != Mode::Latest || newest[&event[..1]] == **event) {
            prop_assert!(effects.iter().any(|(done, _)| done == *event) || held.contains(&format!("{event}:late")), "{event} is lost");
        }
        for at in 0..2 {
            prop_assert!(world.instances[at].backlog.bytes() == 0 && world.instances[at].backlog.is_idle());
        }
        prop_assert!(world.store.held.values().all(|row| row.standing.turn.is_none() && row.standing.due.is_none()));
        world.expect_idempotent().store.prune();
        world.expect_idempotent();
    }
}
