//! A user's WASM step, through the one in `tests/step-probe`.

mod projects;
mod reload;

use keylane_harness::{Database, Endpoint, Event, Pipeline, Reply, Server, Topic};
use serde_json::{Value, json};

use crate::{appended, appending, calling, record, repository, table};

const COLUMNS: &str = "id BIGINT PRIMARY KEY, v BIGINT, x VARCHAR(200), n TEXT";

fn probe_wasm() -> Vec<u8> {
    std::fs::read(repository("tests/step-probe/step_probe.wasm")).unwrap()
}

/// Copies the probe beside the pipeline, as `step.wasm`, and makes it the only step.
fn with_probe(pipeline: Pipeline, config: Value) -> Pipeline {
    std::fs::write(pipeline.file.with_file_name("step.wasm"), probe_wasm()).unwrap();
    pipeline.set("transform", json!([{ "use": "step.wasm", "config": config }]))
}

fn act(id: u64, version: u64, act: &str) -> Value {
    json!({ "id": id, "v": version, "act": act })
}

fn rows(database: &Database) -> String {
    database.rows("SELECT id, v, x FROM t ORDER BY id").join(" ")
}

#[test]
fn a_step_changes_drops_or_holds_each_record_alone() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = with_probe(pipeline, json!({ "tag": "seen" })).set("limits/plugin_memory", "16MiB");
    let held = [
        (11, "reject", "step.wasm: told to reject"),
        (12, "panic", "told to panic"),
        (13, "grow", "needs more than limits.plugin_memory, 16 MiB"),
        (14, "key", "it changed `value.id`"),
        (15, "keyless", "it changed `value.id`"),
        (16, "version", "it changed `value.v`"),
        (17, "garbage", "step.wasm: its result is"),
        (18, "absent", "it returned no value"),
    ];
    let mut lines =
        vec![r#"{"id":1,"v":1,"n":9007199254740993.010}"#.to_owned(), act(2, 1, "drop").to_string()];
    lines.extend(held.map(|(id, word, _)| act(id, 1, word).to_string()));
    // Together these leak more than an instance may have, but none of them is at fault.
    lines.extend((1..=8).map(|version| act(version + 20, version, "leak").to_string()));
    lines.push(json!({ "id": 3, "v": 1, "x": "mine", "act": "same" }).to_string());
    assert_eq!(pipeline.feed(&lines), "10 applied, 1 ignored, 8 held");

    assert_eq!(
        database.rows("SELECT id, x, n FROM t WHERE id < 20 ORDER BY id"),
        ["1|seen|9007199254740993.010", "3|mine|NULL"]
    );
    let starts = held.map(|(id, ..)| format!("failed {id}"));
    let expected: Vec<_> =
        starts.iter().zip(held).map(|(start, (_, _, error))| (start.as_str(), error)).collect();
    pipeline.expect_held(&expected);

    let pipeline = with_probe(pipeline, json!({ "tag": "fixed", "pardon": held.map(|(_, word, _)| word) }));
    pipeline.command("held retry {} --all").expect(0, "");
    assert_eq!(pipeline.feed(&[record(1, 2)]), "9 applied");
    assert_eq!(database.rows("SELECT COUNT(*) FROM t WHERE x = 'fixed'"), ["9"]);
}

#[test]
fn a_step_that_never_returns_holds_its_record_and_the_topic_is_read_on() {
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = with_probe(pipeline.reading(&topic), json!({})).set("limits/call_timeout", "3s");
    topic.send([record(1, 1), act(2, 1, "spin"), record(3, 1)].map(Event::new));
    assert_eq!(pipeline.catch_up(), "2 applied, 1 held");
    pipeline.expect_held(&[("failed 2", "it ran for longer than limits.call_timeout, 3s")]);
    assert_eq!((rows(&database).as_str(), topic.committed()), ("1|1|build-a 3|1|build-a", vec![3]));
}

#[test]
fn a_dropped_record_takes_its_number_and_a_failed_one_blocks_its_key() {
    let (database, pipeline) = appending(Server::usual(), "sequence");
    let pipeline = with_probe(pipeline, json!({}));
    let lines =
        [record(1, 3), record(1, 1), act(1, 2, "drop"), record(2, 1), act(2, 2, "reject"), record(2, 3)];
    pipeline.feed(&lines);
    assert_eq!(appended(&database), "11 13 21");

    let pipeline = with_probe(pipeline, json!({ "pardon": "reject" }));
    pipeline.command("held retry {} --reason failed").expect(0, "");
    pipeline.feed(&[record(3, 1)]);
    assert_eq!((appended(&database).as_str(), pipeline.held()), ("11 13 21 22 23 31", Vec::new()));
}

#[test]
fn a_step_runs_among_the_others_for_kafka_a_dry_run_verify_and_replay() {
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let steps = |tag: &str| {
        json!([
            { "route": { "match": ".*", "to": "routed" } },
            { "use": "step.wasm", "config": { "tag": tag } },
            { "rename": { "uid": "id" } },
        ])
    };
    let pipeline = with_probe(pipeline.reading(&topic), json!({})).set("transform", steps("first"));
    topic.send([
        Event::new(json!({ "uid": 1, "v": 1, "act": "describe" })).key("k").header("h", "1"),
        Event::new(json!({ "uid": 2, "v": 1 })),
        Event::new(json!({ "uid": 3, "v": 1, "act": "drop" })),
        Event::new(json!({ "uid": 4, "v": 1 })),
        Event::tombstone(json!({ "uid": 4 })),
    ]);
    assert!(pipeline.command("run {} --dry-run").expect(0, "").stdout.contains("upsert routed/0@0 k h"));
    pipeline.catch_up();
    assert_eq!(rows(&database), "1|1|upsert routed/0@0 k h 2|1|first");
    pipeline.command("verify {}").expect(0, "");

    let pipeline = pipeline.set("transform", steps("second"));
    pipeline.command("verify {}").expect(1, "");
    pipeline.command("replay {} --from 1h").expect(0, "");
    assert_eq!(rows(&database), "1|1|upsert routed/0@0 k h 2|1|second");
    pipeline.command("verify {}").expect(0, "");
}

#[test]
fn a_step_changes_the_bytes_of_a_raw_message() {
    let topic = Topic::new(1);
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = calling(Server::Sqlite, &endpoint);
    let pipeline =
        pipeline.reading(&topic).set("source/format", "raw").config("key", "key").config("version", "offset");
    topic.send([Event::new("plain text").key("k")]);
    assert_eq!(with_probe(pipeline, json!({})).catch_up(), "1 applied");
    assert_eq!(endpoint.calls()[0].body, b"PLAIN TEXT"[..]);
}

#[test]
fn a_wrong_file_or_setting_is_refused_at_its_line() {
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let pipeline = with_probe(pipeline, json!({ "tga": "x" }));
    let text = std::fs::read_to_string(&pipeline.file).unwrap();
    let line = text.lines().position(|line| line.contains("tga")).unwrap() + 1;
    let error = format!(":{line}: `transform.use`: step.wasm: unknown key `tga`; did you mean `tag`?");
    pipeline.command("validate {}").expect(2, &error);

    std::fs::copy(repository("tests/probe/probe.wasm"), database.folder().join("sink.wasm")).unwrap();
    let pipeline = pipeline.set("transform", json!([{ "use": "sink.wasm" }, { "use": "missing.wasm" }]));
    (pipeline.set("plugin/use", "step.wasm").command("validate {}"))
        .expect(2, "sink.wasm: it is a plugin, not a transform step")
        .expect(2, "Name a path from this file to a step's .wasm")
        .expect(2, "`step.wasm`: it is a transform step, not a plugin");
}

#[test]
fn inspect_shows_a_step_alone_and_in_its_pipeline() {
    let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
    let pipeline = with_probe(pipeline, json!({}));
    let alone = pipeline.command("plugin inspect step.wasm --json").json().remove(0);
    assert_eq!(alone["world"], "transform");
    assert_eq!(alone["imports"], json!(["keylane:sink/log@1.0.0", "keylane:sink/types@1.0.0"]));
    let listed = pipeline.command("plugin inspect {} --json").json().remove(0);
    assert_eq!(
        listed["steps"],
        json!([{ "use": "step.wasm", "hash": alone["hash"], "imports": alone["imports"] }])
    );
    pipeline.command(r#"plugin inspect step.wasm --config {"tag":[]}"#).expect(2, "`tag` must be text");
}
