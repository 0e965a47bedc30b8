//! The commands and routes that act on all instances of a pipeline.

mod connect;
mod offsets;
mod pause;
mod rebuild;

use std::ops::Range;

use keylane_harness::{Database, Event, Pipeline, Process, Topic, until};
use serde_json::Value;

use crate::record;

/// Version 1 of each key, on partition 0 or 1.
fn send(topic: &Topic, keys: Range<i32>) {
    topic.send(keys.map(|key| Event::new(record(key, 1)).on(key % 2)));
}

fn rows(database: &Database) -> u64 {
    database.number("SELECT COUNT(*) FROM t")
}

#[track_caller]
fn result(pipeline: &Pipeline, words: &str) -> Value {
    pipeline.command(&format!("{words} --json")).json().remove(0)
}

/// Where each partition continues.
#[track_caller]
fn offsets(pipeline: &Pipeline) -> Vec<i64> {
    let partitions = pipeline.command("offsets show {} --json").json();
    partitions.iter().map(|partition| partition["offset"].as_i64().unwrap_or(-1)).collect()
}

/// Two instances, each with one of the topic's two partitions.
fn start_two(pipeline: &Pipeline) -> [Process; 2] {
    let instances = [pipeline.start(), pipeline.start()];
    until("both have a partition", || instances.iter().all(|instance| instance.partitions() == 1));
    instances
}

#[track_caller]
fn await_instances(pipeline: &Pipeline, states: &[&str]) {
    until(&format!("the instances are {states:?}"), || {
        let status = result(pipeline, "status {}");
        status["instances"]
            .as_array()
            .unwrap()
            .iter()
            .map(|instance| instance["state"].as_str().unwrap())
            .eq(states.iter().copied())
    });
}
