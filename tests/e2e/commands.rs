//! The commands, their output and their exit codes.

use std::process::Command;

use keylane_harness::{Event, Pipeline, Process, Server, Topic, until};
use rdkafka::Message;
use serde_json::json;

use crate::{BINARY, COLUMNS, record, table};

#[test]
fn the_demo_counts_wrong_rows_from_its_tables_and_its_next_step_works() {
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let result = pipeline.command("demo --json --keep shop").json().remove(0);
    let shop = rusqlite::Connection::open(database.folder().join("shop/shop.db")).unwrap();
    let wrong = |table| {
        shop.query_row(&format!("SELECT SUM(status <> 'shipped') FROM {table}"), [], |row| {
            row.get::<_, i64>(0)
        })
        .unwrap()
    };
    assert_eq!(
        (&result["unguarded_wrong"], &result["keylane_wrong"]),
        (&wrong("orders_unguarded").into(), &0.into())
    );
    assert!(wrong("orders_unguarded") > 0 && wrong("orders") == 0);
    let again = pipeline.command("run shop/pipeline.yaml --input shop/events.jsonl --json").json().remove(0);
    assert_eq!((&again["read"], &again["applied"]), (&result["events"], &0.into()));
}

/// An exit handler frees OpenSSL's state while librdkafka's threads use it, which crashes a few exits in a
/// hundred.
#[test]
fn the_process_ends_without_running_exit_handlers() {
    let traced = Process::start(Command::new(BINARY).arg("schema").env("LD_DEBUG", "files"), "").wait();
    let traced = traced.expect(0, "calling init");
    assert!(traced.stdout.ends_with("}\n") && !traced.stderr.contains("calling fini"), "{}", traced.stderr);
}

#[test]
fn json_lines_are_read_as_people_save_them() {
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let text = format!("\u{feff}{}\r\n\r\n  \n{}\r\n{{oops}}\n{}", record(1, 1), record(2, 1), record(3, 1));
    let summary = pipeline.spawn("run {} --input - --json", &text).wait().json().remove(0);
    let expected = json!({
        "pipeline": database.name, "read": 4, "applied": 3, "duplicate": 0, "stale": 0, "superseded": 0, "ignored": 0, "held": 1,
    });
    assert_eq!(summary, expected);
    assert_eq!(pipeline.command("held list {} --json").json()[0]["offset"], 5);
}

#[test]
fn validate_writes_nothing_and_never_shows_a_password() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    pipeline.command("validate {}").expect(2, "the topic `none` doesn't exist");
    let pipeline = pipeline.reading(&topic);
    assert_eq!(pipeline.command("validate {} --json").json()[0]["valid"], true);
    assert_eq!(database.rows("SHOW TABLES"), ["t"]);

    let pipeline = pipeline.set("store/url", database.url.replacen('@', "-wrong@", 1));
    let denied =
        if database.server == Server::Postgres { "password authentication failed" } else { "Access denied" };
    assert!(!pipeline.command("run {}").expect(2, denied).stderr.contains("-wrong"));
}

#[test]
fn a_changed_contract_is_refused_until_the_guard_is_reset() {
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    assert_eq!(pipeline.feed(&[record(1, 5)]), "1 applied");
    let mut old = pipeline.start();
    old.await_log("partitions assigned");

    let pipeline = pipeline.config("version", "value.v as text");
    let difference = "version: was [value.v], is now [value.v as text]";
    for answer in ["", "no\n"] {
        pipeline.spawn("guard reset {}", answer).wait().expect(2, "nothing was reset");
        pipeline.command("run {}").expect(2, difference);
    }
    assert_eq!(pipeline.spawn("guard reset {} --json", "Yes\n").wait().json()[0]["forgotten"], 1);
    assert_eq!(pipeline.feed(&[record(1, 5)]), "1 applied");
    topic.send([Event::new(record(1, 6))]);
    old.wait().expect(1, "the guard was reset");
}

#[test]
fn held_list_selects_and_shows_records() {
    let (_database, pipeline) = table(Server::Sqlite, "a INT, b TEXT, PRIMARY KEY (a, b)");
    let pipeline = pipeline.config("key", ["value.a", "value.b"]);
    assert_eq!(pipeline.command("held list {}").expect(0, "").stdout, "Nothing is held.\n");
    pipeline.feed(&[json!({ "a": 1, "b": "x" }), json!({ "a": "one", "b": "\u{1b}[2J", "v": 1 })]);

    let offsets =
        |words| pipeline.command(words).json().iter().map(|row| row["offset"].clone()).collect::<Vec<_>>();
    assert_eq!(offsets(r#"held list {} --json --key [1,"x"]"#), [1]);
    assert_eq!(offsets("held list {} --json --reason failed"), [2]);
    let shown = pipeline.command("held list {} --all").expect(0, "").stdout;
    assert!(
        shown.contains("no version at `value.v`")
            && shown.contains("is not a number")
            && !shown.contains('\u{1b}'),
        "{shown}"
    );
}

#[test]
fn too_many_held_records_stop_the_pipeline() {
    let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
    pipeline.start_on(&["{}"; 1_000]).wait().expect(1, "1000 records in a row");
    let pipeline = pipeline.set("errors/max_held", 1_002);
    pipeline.start_on(&["{}"; 2]).wait().expect(1, "1002 records are held");
    pipeline.start_on(&[record(1, 1)]).wait().expect(2, "1002 records are held");
}

#[test]
fn a_folder_of_pipelines_runs_together_and_one_that_stops_leaves_the_others() {
    let (database, first) = table(Server::usual(), COLUMNS);
    let topics = [Topic::new(1), Topic::new(1)];
    let second = Pipeline::new(BINARY, &database).reading(&topics[1]);
    let first = first.reading(&topics[0]).set("errors/max_held", 1);
    first.command("run .").expect(2, "are both named");
    let second = second.set("name", "z");

    let mut instance = second.spawn("run . --json", "");
    topics[0].send([Event::new("{}")]);
    instance.await_log("errors.max_held is 1");
    topics[1].send([Event::new(record(1, 1))]);
    until("the row is written", || database.number("SELECT COUNT(*) FROM t") == 1);
    let stdout = instance.terminate().expect(1, "").stdout;
    assert!(
        stdout.lines().count() == 2 && stdout.contains(r#""pipeline":"z","read":1,"applied":1"#),
        "{stdout}"
    );
    assert_eq!(topics.each_ref().map(Topic::committed), [[1], [1]]);
}

#[test]
fn produce_keys_by_the_contract_and_partitions_as_java_does() {
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let topic = Topic::new(7);
    let pipeline = pipeline.reading(&topic);
    let file = database.folder().join("events.jsonl");
    std::fs::write(&file, format!("{}\n{{}}", record(21, 1))).unwrap();
    pipeline.command("produce {} events.jsonl").expect(2, "events.jsonl:2: no key at `value.id`");
    pipeline.spawn("produce {} -", "{}\n").wait().expect(1, "standard input:1: no key at `value.id`");
    std::fs::write(&file, format!("{}\n{}", record(21, 1), record("foobar", 1))).unwrap();
    assert_eq!(pipeline.command("produce {} events.jsonl --json").json()[0]["produced"], 2);

    // Kafka's own tests give these murmur2 hashes for the two keys.
    let expected = [("21", -973_932_308), ("foobar", -790_332_482)]
        .map(|(key, hash)| (key.as_bytes().to_vec(), (hash & i32::MAX) % 7));
    let mut sent: Vec<_> =
        topic.read(2).iter().map(|message| (message.key().unwrap().to_vec(), message.partition())).collect();
    sent.sort();
    assert_eq!((sent, topic.ends().iter().sum()), (expected.into(), 2_i64));
}
