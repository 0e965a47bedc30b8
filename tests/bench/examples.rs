//! Each language's example plugin on 100,000 records: its memory must stay level, and its result be right.
//! docs/reference/performance.md has the method.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use keylane_harness::{Endpoint, Event, Example, Reply, Session, Write, until};
use serde_json::{Value, json};

const RECORDS: u64 = 100_000;
const KEYS: u64 = 5_000;

fn main() {
    let (example, endpoint) = calling("audit-export");
    expect_level_memory(
        "Rust",
        &example,
        |key, n| json!({ "event_id": format!("{key}-{n}"), "actor": key, "action": "read" }),
    );
    assert_eq!(endpoint.values().len() as u64, RECORDS);

    // Each has a key of its own, or most would be superseded.
    let (example, endpoint) = calling("search-index");
    expect_level_memory(
        "Python",
        &example,
        |key, n| json!({ "sku": format!("{key}-{n}"), "revision": 1, "title": "Cup" }),
    );
    assert_eq!(endpoint.values().iter().filter(|line| line["title"] == "Cup").count() as u64, RECORDS);

    let (example, endpoint) = calling("analytics");
    expect_level_memory(
        "TypeScript",
        &example,
        |key, seq| json!({ "user": key, "seq": seq, "name": "Viewed", "properties": { "page": seq } }),
    );
    let events: usize = endpoint.values().iter().map(|body| body["batch"].as_array().unwrap().len()).sum();
    assert_eq!(events as u64, RECORDS);

    let example = built("inventory");
    expect_level_memory(
        "Go",
        &example,
        |key, seq| json!({ "sku": key, "seq": seq, "change": if seq % 2 == 1 { 3 } else { -2 } }),
    );
    assert_eq!(example.database.number("SELECT COUNT(*) FROM stock WHERE on_hand = 10"), KEYS);

    let example = built("sensor-stats");
    expect_level_memory(
        "C",
        &example,
        |key, n| json!({ "sensor": key, "at": format!("2026-03-01T10:{n:02}:00Z"), "reading": n }),
    );
    let right = "SELECT COUNT(*) FROM sensor_stats WHERE (readings, total, highest) = (20, 210, 20)";
    assert_eq!(example.database.number(right), KEYS);
}

fn built(name: &str) -> Example {
    let scratch = Path::new(concat!(env!("CARGO_TARGET_TMPDIR"), "/bench"));
    let example = Example::new(env!("CARGO_BIN_EXE_keylane"), name, scratch);
    example.project.build();
    example
}

/// With a server that accepts everything.
fn calling(name: &str) -> (Example, Endpoint) {
    let example = built(name);
    let gate = Mutex::new(Gate { store: example.database.session(), calls: 0, last_claims: String::new() });
    let endpoint = Endpoint::new(move |call| {
        if call.body.len() > 10_000 {
            gate.lock().unwrap().await_next_batch();
        }
        Reply::with_body(200, "{}")
    });
    (example.calling(&endpoint), endpoint)
}

/// Delays the answer to a large call until the next batch is claimed, which makes that one full.
struct Gate {
    store: Session,
    calls: u64,
    /// A checksum of the keys that were pending at the last answer.
    last_claims: String,
}

impl Gate {
    fn await_next_batch(&mut self) {
        self.calls += 1;
        // Near the end there may be too few records left.
        if self.calls > RECORDS / 1_000 - 10 {
            return;
        }
        // The plugins' requests time out after 10 s, and would then be repeated.
        let deadline = Instant::now() + Duration::from_secs(5);
        // A first byte from 32 to 63 marks a pending record. See docs/internals/storage.md.
        let pending = "SELECT COUNT(*), BIT_XOR(CRC32(guard_key)) FROM keylane_guard WHERE ORD(version) BETWEEN 32 AND 63";
        until("two batches are claimed", || {
            let row = self.store.rows(pending).remove(0);
            let (count, claims) = row.split_once('|').unwrap();
            let is_claimed = claims != self.last_claims && count.parse::<u64>().unwrap() >= 2_000;
            if is_claimed {
                self.last_claims = claims.to_owned();
            }
            is_claimed || Instant::now() > deadline
        });
    }
}

/// Sends `RECORDS` records, each `event(key, version)`, to one instance of the plugin.
fn expect_level_memory(language: &str, example: &Example, event: impl Fn(u64, u64) -> Value) {
    example.project.write(
        "pipeline.yaml",
        example.project.read("pipeline.yaml").replace("concurrency: 4", "concurrency: 1"),
    );
    example.topic.send((0..RECORDS).map(|n| Event::new(event(100 + n % KEYS, 1 + n / KEYS))));
    let run = example.keylane("run pipeline.yaml --until-caught-up --json --verbose");
    let writes = Write::in_log(&run.stderr);
    assert_eq!(run.outcomes(), format!("{RECORDS} applied"));
    let full: Vec<u64> =
        writes.iter().filter(|write| write.records == 1_000).map(|write| write.kibibytes).collect();
    assert!(full.len() >= 50, "too few batches were full: {writes:?}");
    // A collected heap finds its size in a few steps. A leak makes most batches one.
    let late = &full[full.len() / 2..];
    let steps = late.windows(2).filter(|pair| pair[1] > pair[0]).count();
    println!(
        "{language:<10} {:>6} KiB after half of the full batches, {:>6} KiB after all",
        late[0],
        late[late.len() - 1]
    );
    assert!(steps <= late.len() / 5 && late[late.len() - 1] < 2 * late[0], "its memory grows: {full:?}");
}
