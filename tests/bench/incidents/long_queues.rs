//! A key that keeps failing, and the release of a long queue. Ten times the records should take ten times as long.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use keylane_harness::{Database, Endpoint, Pipeline, Reply, Server, until};
use serde_json::{Value, json};

const SIZES: [u64; 2] = [10_000, 100_000];

type Scenario = fn(Server, u64) -> Duration;

const SCENARIOS: &[(&str, Scenario)] = &[
    ("`latest`: the database rejects every record of a key", every_record_is_rejected),
    ("`every`: a key's first record fails, is skipped, and the rest follow", behind_a_failed_record),
    ("`held skip --gap` and the release, records in order", |server, size| gap(server, (1..=size).collect())),
    ("`held skip --gap` and the release, records reversed", |server, size| {
        gap(server, (1..=size).rev().collect())
    }),
    ("webhook: `held skip --gap` and the release", gap_with_calls),
    ("webhook: a key gets 500 until all its records are in the store, then 200", behind_a_failing_call),
];

pub fn run() {
    let server = Server::usual();
    println!("| on {} | {} records | {} records | ratio |", server.name(), SIZES[0], SIZES[1]);
    println!("| --- | --- | --- | --- |");
    for (name, scenario) in SCENARIOS {
        let [small, large] = SIZES.map(|size| scenario(server, size).as_secs_f64());
        println!("| {name} | {small:.1} s | {large:.1} s | {:.1} |", large / small);
    }
}

fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

fn record(key: u64, version: u64, x: &str) -> Value {
    json!({ "id": key, "v": version, "x": x })
}

/// A pipeline on a table with this primary key, which refuses an `x` of `bad`.
fn table(server: Server, primary_key: &str) -> (Database, Pipeline) {
    let database = Database::new(server);
    database.run(&format!(
        "CREATE TABLE t (id BIGINT, v BIGINT, x VARCHAR(20), PRIMARY KEY ({primary_key}), CHECK (x <> 'bad'))"
    ));
    let pipeline = Pipeline::new(crate::BINARY, &database).set("errors/max_held", 1_000_000);
    (database, pipeline)
}

/// Another key has a good record now and then, since 1,000 bad records in a row would stop the pipeline.
fn every_record_is_rejected(server: Server, size: u64) -> Duration {
    let (_database, pipeline) = table(server, "id");
    let event = |version| if version % 100 == 0 { record(1, version, "") } else { record(0, version, "bad") };
    let events = Vec::from_iter((1..=size).map(event));
    timed(|| assert_eq!(pipeline.feed(&events), format!("{} applied, {} held", size / 100, size / 100 * 99)))
}

fn behind_a_failed_record(server: Server, size: u64) -> Duration {
    let (database, pipeline) = table(server, "id, v");
    let pipeline = pipeline.config("write", "append").config("mode", "every");
    let events =
        Vec::from_iter((0..=size).map(|version| record(0, version, if version == 0 { "bad" } else { "" })));
    let time = timed(|| {
        pipeline.feed(&events);
        pipeline.command("held skip {} --reason failed").expect(0, "");
        pipeline.feed(&events[..1]);
    });
    assert_eq!(database.number("SELECT COUNT(*) FROM t"), size);
    time
}

/// Every other version is missing.
fn gap(server: Server, order: Vec<u64>) -> Duration {
    let (database, pipeline) = table(server, "id, v");
    let pipeline = pipeline.config("write", "append").config("mode", "sequence");
    let events = Vec::from_iter(order.iter().map(|index| record(0, 2 * index, "")));
    pipeline.feed(&events);
    let time = timed(|| {
        pipeline.command("held skip {} --gap --key 0").expect(0, "");
        pipeline.feed(&events[..1]);
    });
    assert_eq!(database.number("SELECT COUNT(*) FROM t"), order.len() as u64);
    time
}

fn gap_with_calls(server: Server, size: u64) -> Duration {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let database = Database::new(server);
    let pipeline = Pipeline::new(crate::BINARY, &database).calling(&endpoint.url).config("mode", "sequence");
    let events = Vec::from_iter((1..=size).map(|index| record(0, 2 * index, "")));
    pipeline.feed(&events);
    let time = timed(|| {
        pipeline.command("held skip {} --gap --key 0").expect(0, "");
        pipeline.feed(&events[..1]);
    });
    assert_eq!(endpoint.accepted().len() as u64, size);
    time
}

fn behind_a_failing_call(server: Server, size: u64) -> Duration {
    let fixed = Arc::new(AtomicBool::new(false));
    let is_fixed = Arc::clone(&fixed);
    let endpoint =
        Endpoint::new(move |_| Reply::status(if is_fixed.load(Ordering::Relaxed) { 200 } else { 500 }));
    let database = Database::new(server);
    let pipeline =
        Pipeline::new(crate::BINARY, &database).calling(&endpoint.url).set("limits/buffer", "8MiB");
    let events = Vec::from_iter((1..=size).map(|version| record(0, version, "")));
    let time = timed(|| {
        let mut instance = pipeline.start_on(&events);
        instance.await_log("will be tried again");
        until("the key is in the store", || database.number("SELECT COUNT(*) FROM keylane_held") == size);
        fixed.store(true, Ordering::Relaxed);
        instance.wait().expect(0, "");
    });
    assert_eq!(endpoint.accepted().len() as u64, size);
    time
}
