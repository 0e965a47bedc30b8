//! Keys whose records arrive faster than their calls end, and that have a queue in the store.

use super::world::{LEASE, World};
use crate::contract::{Effect, Mode};

const ALL: usize = usize::MAX;

/// Each group of `events` has joined the queue behind a call that a dead instance had made, and that call is now done.
fn with_queue(events: &[&str]) -> World {
    let mut world = World::new(Mode::Latest, Effect::External);
    world.send(0, "a1").batch(0, ALL);
    world.restart(0, 0).work();
    for group in events {
        world.send(0, group).work();
    }
    world.wait(LEASE);
    world.poll(0, false);
    world.batch(0, ALL);
    world.call(0, false);
    world.batch(0, ALL);
    assert_eq!(world.effects(), "a1");
    world
}

fn work_without_polling(world: &mut World) {
    while world.batch(0, ALL) {
        world.call(0, false);
    }
}

#[test]
fn the_newest_of_a_queue_goes_first_although_lanes_have_saved_their_newest_first() {
    let mut world = with_queue(&["a2 a3 a4", "a5 a6 a7", "a8 a9"]);
    world.poll(0, true);
    world.expect("a1 a9", "");
}

#[test]
fn records_from_kafka_stay_in_their_lane_while_the_poller_brings_the_rest_of_the_queue() {
    let mut world = with_queue(&["a2", "a3"]);
    world.send(0, "a4 a5").poll(0, false);
    work_without_polling(&mut world);
    assert_eq!((world.effects().as_str(), world.held().as_str()), ("a1 a2", "a3:waiting"));
    world.poll(0, false);
    work_without_polling(&mut world);
    assert_eq!((world.effects().as_str(), world.held().as_str()), ("a1 a2 a3 a5", ""));
}

#[test]
fn a_lane_goes_on_if_another_instance_takes_the_rows_that_it_waits_for() {
    let mut world = with_queue(&["a2", "a3"]);
    world.send(0, "a4").poll(0, false);
    work_without_polling(&mut world);
    world.poll(1, false);
    world.batch(1, ALL);
    world.call(1, false);
    world.batch(1, ALL);
    world.drain().expect("a1 a2 a3 a4", "");
}
