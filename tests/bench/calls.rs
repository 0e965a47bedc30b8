//! Calls a slow endpoint from one partition, and sets the rate beside what its concurrency allows.
//! docs/benchmarks.md has the method.

use std::time::Duration;

use keylane_harness::{Database, Endpoint, Event, Pipeline, Reply, Server, Topic, history};
use serde_json::json;

const KEYS: u64 = 2_000;
const VERSIONS: u64 = 15;
const LATENCY: Duration = Duration::from_millis(50);
const CONCURRENCY: u32 = 64;
const TARGET: f64 = 900.0;

fn main() {
    let (database, topic) = (Database::new(Server::Mysql), Topic::new(1));
    let endpoint = Endpoint::new(|_| {
        std::thread::sleep(LATENCY);
        Reply::status(200)
    });
    let events = || (1..=VERSIONS).flat_map(|version| (0..KEYS).map(move |key| (key.to_string(), version)));
    topic.send(
        events()
            .map(|(key, version)| Event::new(json!({ "id": key, "v": version, "note": "x".repeat(170) }))),
    );
    println!("{} records over {KEYS} keys, to an endpoint that takes {LATENCY:?}", KEYS * VERSIONS);

    let pipeline =
        Pipeline::new(env!("CARGO_BIN_EXE_keylane"), &database).calling(&endpoint.url).reading(&topic);
    let run = pipeline.set("limits/concurrency", CONCURRENCY).command("run {} --until-caught-up --json");
    let calls = endpoint.calls();
    let rate =
        calls.len() as f64 / (calls[calls.len() - 1].arrived + LATENCY - calls[0].arrived).as_secs_f64();
    let limit = f64::from(CONCURRENCY) / LATENCY.as_secs_f64();
    println!(
        "keylane, from first call to last {rate:>5.0} calls/s, {:.0}% of the limit of {limit:.0}",
        100.0 * rate / limit
    );
    println!("keylane used {} connections, and at most {} MB", endpoint.connections(), run.peak_megabytes);

    assert_eq!(run.outcomes(), format!("{} applied", KEYS * VERSIONS));
    assert_eq!(
        (history::check_every(&events().collect(), &endpoint.accepted()), endpoint.overlaps()),
        (vec![], 0)
    );
    assert!(rate >= TARGET, "the target of {TARGET} calls a second is missed");
}
