//! Input past a limit gets a clear error, from a process whose memory and CPU time are limited.

use keylane_harness::{Event, Server, Topic};
use serde_json::json;

use crate::{COLUMNS, record, table};

#[test]
fn records_past_a_limit_are_held_and_those_after_them_applied() {
    const LARGE: &str = "50000000";
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::with_settings(1, &[("max.message.bytes", LARGE)]);
    let with_extra = |id: u64, extra: String| format!(r#"{{"id":{id},"v":1,"extra":{extra}}}"#);
    let values = [
        with_extra(1, format!(r#""{}""#, "x".repeat(32 << 20))),
        with_extra(2, "[".repeat(1_000_000)),
        with_extra(3, format!("[{}0]", "0,".repeat(4_000_000))),
        record("k".repeat((1 << 20) + 1), 1).to_string(),
        r#"{"id":5,"v":1e2000000000}"#.to_owned(),
        with_extra(6, format!(r#""{}""#, "x".repeat(31 << 20))),
        with_extra(7, "[".repeat(127) + &"]".repeat(127)),
    ];
    topic.send_with(&Topic::producer(&[("message.max.bytes", LARGE)]), values.map(Event::new));

    let pipeline = pipeline.reading(&topic);
    let run = pipeline.capped(800, 60, "run {} --until-caught-up --json");
    assert_eq!(run.outcomes(), "2 applied, 5 held");
    assert_eq!(database.rows("SELECT id FROM t ORDER BY id"), ["6", "7"]);
    pipeline.expect_held(&[
        ("invalid -", "no key at `value.id`: it is longer than 1 MiB"),
        ("invalid -", "the limit is 32 MiB"),
        ("invalid -", "nested deeper than 128 levels"),
        ("invalid -", "more than 1000000 values"),
        ("invalid 5", "is too long"),
    ]);
    assert!(database.number("SELECT MAX(LENGTH(kafka_value)) FROM keylane_held") > 32 << 20);
}

#[test]
fn files_past_a_limit_are_refused() {
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let pipeline = pipeline.config("note", json!("@"));
    let clean = std::fs::read_to_string(&pipeline.file).unwrap();
    std::fs::write(database.folder().join("large"), "x".repeat(1 << 20)).unwrap();
    std::fs::write(database.folder().join("too-large"), "x".repeat(2 << 20)).unwrap();

    let repeated = |value: &str| format!("[&a {value}{}]", ", *a".repeat(20_000));
    let tripled: String =
        (1..30).map(|level| format!(", &a{level} [*a{0}, *a{0}, *a{0}]", level - 1)).collect();
    let anchors: String = (0..25).map(|level| format!("&b{level} [")).collect();
    let chained: String = (1..200).map(|level| format!(", &a{level} [*a{}]", level - 1)).collect();
    for (note, cause) in [
        ("x".repeat(1 << 20), "larger than 1 MiB"),
        ("[".repeat(100), "nested deeper than 32 levels"),
        (format!("[&a0 x{chained}]"), "nested deeper than 32 levels"),
        (format!("[&a0 x{tripled}]"), "expands to more than 8 MiB"),
        (format!("{anchors}{}{}", repeated(&"x".repeat(300)), "]".repeat(25)), "expands to more than 8 MiB"),
        (repeated("'${file:large}'"), "references expand to more than 8 MiB"),
        (repeated("'${file:too-large}'"), "100 errors, and there may be more"),
    ] {
        std::fs::write(&pipeline.file, clean.replace(r#""@""#, &note)).unwrap();
        pipeline.capped(150, 10, "validate {}").expect(2, cause);
    }
}
