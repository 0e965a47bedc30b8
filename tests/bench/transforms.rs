//! What five ordinary steps add to the CPU time of a record. docs/reference/performance.md has the method.

use keylane_harness::{Database, Event, Pipeline, Server, Topic};
use serde_json::{Value, json};

const RECORDS: u64 = 200_000;
const ROUNDS: usize = 9;
const TARGET: f64 = 1.25;

/// Both runs write nine columns, so that only the steps differ.
const COLUMNS: &str = "id BIGINT PRIMARY KEY, v BIGINT, name VARCHAR(40), email VARCHAR(60), balance DECIMAL(12,2), \
    ssn VARCHAR(20), note VARCHAR(100)";

fn main() {
    let topic = Topic::new(6);
    topic.send((0..RECORDS).map(event));
    let steps = json!([
        { "rename": { "created_ms": "created_at" } },
        { "cast": { "created_at": "epoch_millis" } },
        { "mask": { "ssn": "***" } },
        { "drop": ["password"] },
        { "set": { "origin": "crm" } },
    ]);
    let plain = || microseconds(&topic, Value::Null, "created_ms BIGINT, password VARCHAR(40)");
    let transformed = || {
        let instant = if Server::usual().speaks_mysql() { "DATETIME(3)" } else { "TIMESTAMP(3)" };
        microseconds(&topic, steps.clone(), &format!("created_at {instant}, origin VARCHAR(40)"))
    };

    let mut ratios = Vec::new();
    for round in 0..ROUNDS {
        let (without, with) = match round % 2 {
            0 => (plain(), transformed()),
            _ => {
                let with = transformed();
                (plain(), with)
            }
        };
        println!(
            "round {}: {without:.2} µs of CPU a record without the steps, {with:.2} µs with them",
            round + 1
        );
        ratios.push(with / without);
    }
    ratios.sort_by(f64::total_cmp);
    let median = ratios[ROUNDS / 2];
    println!(
        "five steps: {median:.3} times the CPU ({:.3} to {:.3}); the target is {TARGET}",
        ratios[0],
        ratios[ROUNDS - 1]
    );
    assert!(median <= TARGET, "the target is missed");
}

fn event(id: u64) -> Event {
    let created_ms = 1_700_000_000_000 + 1_237 * id;
    let balance = format!("{}.{:02}", id % 100_000, id % 100);
    let text = format!(
        r#"{{"id":{id},"v":1,"name":"Customer {id}","email":"customer{id}@example.com","balance":{balance},"created_ms":{created_ms},"ssn":"078-05-{:04}","password":"not a real one","note":"a line of text that brings the whole record to its size"}}"#,
        id % 10_000
    );
    Event::new(text).key(id).on(-1)
}

/// The whole process's CPU time for each record. A run on no records is subtracted, to leave out the start.
fn microseconds(topic: &Topic, steps: Value, own_columns: &str) -> f64 {
    let database = Database::new(Server::usual());
    database.run(&format!("CREATE TABLE t ({COLUMNS}, {own_columns})"));
    let pipeline = (Pipeline::new(env!("CARGO_BIN_EXE_keylane"), &database).reading(topic))
        .set("source/group", database.name.as_str())
        .set("transform", steps)
        .config("unknown_fields", "fail");
    // The first start compiles the plugin, and creates keylane's tables.
    let start = || pipeline.command("run {} --input -").expect(0, "").cpu_seconds;
    start();
    let start_seconds = start();
    let run = pipeline.command("run {} --until-caught-up --json");
    let seconds = run.cpu_seconds - start_seconds;
    assert_eq!(run.outcomes(), format!("{RECORDS} applied"));
    1e6 * seconds / RECORDS as f64
}
