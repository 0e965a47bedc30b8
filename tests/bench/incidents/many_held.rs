//! The time and memory of the `held` commands on a million records.

use std::time::Instant;

use keylane_harness::{Database, Pipeline, Server};
use serde_json::json;

const DOUBLINGS: u32 = 20;
const MAX_MEGABYTES: u64 = 100;

const COPIED: &str = "pipeline, epoch_id, state, reason, error, held_at, log_id, topic, kafka_partition, record_index, \
    fingerprint, kafka_value, message_bytes";

pub fn run() {
    let database = Database::new(Server::usual());
    database.run("CREATE TABLE t (id BIGINT PRIMARY KEY, v BIGINT)");
    let pipeline = Pipeline::new(crate::BINARY, &database);
    // A run stops long before it holds a million records, so one held row is copied.
    assert_eq!(pipeline.feed(&[json!({ "id": 1, "v": "one" })]), "1 held");
    for step in (0..DOUBLINGS).map(|doubling| 1_u64 << doubling) {
        database.run(&format!(
            "INSERT INTO keylane_held ({COPIED}, kafka_offset) SELECT {COPIED}, kafka_offset + {step} FROM keylane_held"
        ));
    }

    for (words, field) in [
        ("list {} --summary", "count"),
        ("retry {} --error version", "retried"),
        ("skip {} --since 1d", "skipped"),
    ] {
        let started = Instant::now();
        let finished = pipeline.command(&format!("held {words} --json"));
        let megabytes = finished.peak_megabytes;
        println!("held {words:<26} {:>6.1} s {megabytes:>4} MB", started.elapsed().as_secs_f64());
        assert_eq!(finished.json()[0][field], 1_u64 << DOUBLINGS);
        assert!(megabytes < MAX_MEGABYTES, "the target of {MAX_MEGABYTES} MB is missed");
    }
}
