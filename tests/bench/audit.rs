//! Audits a topic with more keys than fit in memory. docs/reference/performance.md has the method.

use std::time::Instant;

use keylane_harness::{Database, Event, Pipeline, Server, Topic};

const RECORDS: u64 = 3_000_000;
const TARGET: f64 = 100_000.0;
const MAX_MEGABYTES: u64 = 200;

fn main() {
    let note = "x".repeat(165);
    for keys in [100_000, RECORDS] {
        let database = Database::new(Server::Sqlite);
        let topic = Topic::new(6);
        // Every hundredth record is sent twice.
        let numbers = (0..RECORDS).flat_map(|n| std::iter::repeat_n(n, 1 + usize::from(n % 101 == 0)));
        let event = |n: u64| {
            Event::new(format!(r#"{{"id":{},"v":{},"note":"{note}"}}"#, n % keys, 1 + n / keys)).key(n % keys)
        };
        topic.send(numbers.map(|n| event(n).on(-1)));

        let pipeline = Pipeline::new(env!("CARGO_BIN_EXE_keylane"), &database).reading(&topic);
        let started = Instant::now();
        let run = pipeline.command("audit {} --json");
        let seconds = started.elapsed().as_secs_f64();
        let megabytes = run.peak_megabytes;
        let report = run.json().remove(0);
        let rate = report["records"].as_f64().unwrap() / seconds;
        let duplicates = report["findings"][0]["rate"].as_f64().unwrap();
        println!(
            "{keys} keys: {rate:.0} records/s, {megabytes} MB, 1 key in {}, {:.3}% duplicates",
            report["one_key_in"],
            100.0 * duplicates
        );
        assert!((0.009..0.011).contains(&duplicates) && report["findings"][1].is_null(), "{report}");
        assert!(rate >= TARGET && megabytes < MAX_MEGABYTES, "the target is missed");
    }
}
