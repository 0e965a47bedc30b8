//! The time and the peak memory of `keylane verify`. `KEYLANE_VERIFY_KEYS` sets the number of keys.

use std::time::{Duration, Instant};

use keylane_harness::{Database, Event, Pipeline, Server, Topic};
use serde_json::{Value, json};

use crate::BINARY;

const DEFAULT_KEYS: u64 = 5_000_000;
const MAX_MEGABYTES: u64 = 300;
const TIMEOUT: Duration = Duration::from_secs(3_600);

pub fn run() {
    let keys = std::env::var("KEYLANE_VERIFY_KEYS").map_or(DEFAULT_KEYS, |keys| keys.parse().unwrap());
    println!("     keys  case                      seconds  µs per key  peak MB");
    // The time for each key should be about the same at both sizes.
    let peak = measure(keys / 10).max(measure(keys));
    assert!((1..MAX_MEGABYTES).contains(&peak), "the target of {MAX_MEGABYTES} MB is missed");
}

/// Returns the highest peak in megabytes.
fn measure(keys: u64) -> u64 {
    let topic = Topic::new(6);
    let event = |id: u64| Event::new(json!({ "id": id, "v": 1, "note": "x".repeat(60) })).key(id);
    topic.send((0..keys).map(|id| event(id).on((id % 6) as i32)));
    let database = Database::new(Server::usual());
    database.run("CREATE TABLE t (id BIGINT PRIMARY KEY, v BIGINT, note VARCHAR(200))");
    let pipeline = Pipeline::new(BINARY, &database).reading(&topic).set("source/kafka", json!({}));
    pipeline.spawn("run {} --until-caught-up", "").wait_within(TIMEOUT).expect(0, "");

    let verify = |case: &str, flags: &str, different: u64| {
        let started = Instant::now();
        let finished =
            pipeline.spawn(&format!("verify {{}} --json{flags}"), "").wait_within(TIMEOUT).expect(0, "");
        let seconds = started.elapsed().as_secs_f64();
        let result: Value = serde_json::from_str(&finished.stdout).unwrap();
        assert_eq!([result["keys"].as_u64(), result["different"].as_u64()], [Some(keys), Some(different)]);
        let micros = seconds * 1e6 / keys as f64;
        println!("{keys:>9}  {case:<24} {seconds:>8.1} {micros:>11.1} {:>8}", finished.peak_megabytes);
        finished.peak_megabytes
    };
    let equal = verify("equal", "", 0);
    database.run("UPDATE t SET note = 'changed' WHERE id % 100 = 0");
    equal.max(verify("1% changed, and repaired", " --repair --yes", keys.div_ceil(100)))
}
