//! Held records: poison, an operator's commands, the limits, and the dead-letter topic.

use std::collections::BTreeMap;

use keylane_harness::{Event, Server, Topic, on_servers, until};
use rdkafka::Message;
use rdkafka::message::Headers;
use serde_json::json;

use crate::{COLUMNS, appended, appending, effects, probe, record, records, table};

fn a_skipped_record_is_neither_applied_nor_held_by_a_replay(server: Server) {
    for mode in ["sequence", "every"] {
        let (database, pipeline) = appending(server, mode);
        let topic = Topic::new(1);
        let pipeline = pipeline.reading(&topic);
        topic.send(records("a1 a2! a2! a3 a4 b1").into_iter().map(Event::new));
        assert_eq!(pipeline.catch_up(), "2 applied, 1 duplicate, 3 held");
        assert_eq!(topic.committed(), [6]);
        pipeline.expect_held(&[
            ("failed a", "short"),
            ("waiting a", "is behind"),
            ("waiting a", "is behind"),
        ]);

        pipeline.command("held skip {}").expect(2, "--key, --reason, --row or --all");
        let skipped = pipeline.command("held skip {} --key a --json").json().remove(0);
        assert_eq!((&skipped["skipped"], &skipped["left"]), (&json!(1), &json!(2)));
        assert_eq!(pipeline.catch_up(), "2 applied, 1 ignored");
        topic.rewind();
        assert_eq!(pipeline.catch_up(), "6 duplicate");
        assert_eq!(appended(&database), "a1 a3 a4 b1");
        assert_eq!(database.rows("SELECT state, kafka_value FROM keylane_held"), ["skipped|NULL"]);
    }
}

fn a_skipped_state_is_not_applied_by_a_replay_even_once_it_would_fit(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).config("unknown_fields", "fail");
    topic.send([record(1, 1), json!({ "id": 1, "v": 2, "y": 1 })].map(Event::new));
    assert_eq!(pipeline.catch_up(), "1 applied, 1 held");
    pipeline.command("held skip {} --reason failed").expect(0, "");
    database.run("ALTER TABLE t ADD COLUMN y INT");
    topic.rewind();
    assert_eq!(pipeline.catch_up(), "2 duplicate");
    pipeline.expect_held(&[]);
}

fn a_running_instance_retries_what_an_operator_asks_for(server: Server) {
    let (database, pipeline) = appending(server, "sequence");
    let topic = Topic::new(1);
    let pipeline = pipeline
        .reading(&topic)
        .config("unknown_fields", "fail")
        .config("columns", json!({ "x": "header.h" }));
    let key = "ключ 🔑";
    topic.send(
        [json!({ "id": key, "v": 1, "y": 1 }), record(key, 2)]
            .map(|value| Event::new(value).header("h", "kept")),
    );
    let instance = pipeline.start();
    topic.await_committed();
    pipeline.command("held retry {} --all").expect(0, "");
    until("it has failed again", || database.number("SELECT COUNT(request) FROM keylane_held") == 0);
    assert_eq!(pipeline.held().len(), 2);

    database.run("ALTER TABLE t ADD COLUMN y INT");
    pipeline.command("held retry {} --reason failed").expect(0, "");
    until("both are applied", || database.rows("SELECT v, x FROM t ORDER BY n") == ["1|kept", "2|kept"]);
    assert_eq!(instance.terminate().outcomes(), "2 applied, 3 held");
    assert_eq!(database.rows("SELECT state, kafka_value FROM keylane_held"), ["released|NULL"]);
}

fn what_was_held_before_a_reset_is_judged_again_on_request(server: Server) {
    let (database, pipeline) = appending(server, "sequence");
    assert_eq!(pipeline.feed(&records("a0 a2 a3 b")), "4 held");
    pipeline.command("guard reset {} --yes").expect(0, "");
    let pipeline = pipeline.config("first", 0);
    pipeline.command("held retry {} --all").expect(2, "run the pipeline once");
    assert_eq!(pipeline.feed(&records("c0")), "1 applied");
    assert!(pipeline.command("held list {}").stdout.contains("held before a guard reset"));

    assert_eq!(pipeline.command("held retry {} --all --json").json()[0]["retried"], 4);
    pipeline.feed(&records("a1"));
    assert_eq!(appended(&database), "a0 a1 a2 a3 c0");
    pipeline.expect_held(&[("invalid b", "no version")]);
}

fn only_records_that_need_an_operator_stop_the_pipeline(server: Server) {
    let (database, pipeline) = appending(server, "sequence");
    let pipeline = pipeline.set("errors/max_held", 2);
    assert_eq!(pipeline.feed(&records("a1! a2 a3 b2 b3")), "5 held");
    pipeline.start_on(&records("c1!")).wait().expect(1, "errors.max_held is 2");
    pipeline.start_on(&records("d1")).wait().expect(2, "errors.max_held is 2");
    pipeline.command("held skip {} --key c").expect(0, "");
    pipeline.feed(&records("c2"));
    assert_eq!(appended(&database), "c2");
}

fn copies_of_a_conflict_are_held_once(server: Server) {
    let (_database, pipeline) = appending(server, "latest");
    assert_eq!(pipeline.feed(&records("a1 a1x")), "1 applied, 1 held");
    assert_eq!(pipeline.feed(&records("a1x a1y")), "1 duplicate, 1 held");
}

on_servers!(all:
    copies_of_a_conflict_are_held_once,
    a_skipped_record_is_neither_applied_nor_held_by_a_replay,
    a_skipped_state_is_not_applied_by_a_replay_even_once_it_would_fit,
    a_running_instance_retries_what_an_operator_asks_for,
    what_was_held_before_a_reset_is_judged_again_on_request,
    only_records_that_need_an_operator_stop_the_pipeline,
);

#[test]
fn a_transactional_key_that_retries_for_long_frees_its_offsets() {
    let (database, pipeline) = probe(Server::usual());
    let topic = Topic::new(1);
    database.run("CREATE TABLE gate (open INT)");
    let pipeline = pipeline.reading(&topic).config("mode", "every").set("limits/buffer", "1MiB");
    topic.send([Event::new(json!({ "id": "a", "v": 1, "act": "await SELECT 1 FROM gate" }))]);
    topic.send((2..=2_000).map(|version| record("a", version)).chain([record("b", 1)]).map(Event::new));
    let _instance = pipeline.start();
    topic.await_committed();
    assert_eq!(effects(&database), ["b|1"]);
    assert_eq!(database.rows("SELECT reason, COUNT(*) FROM keylane_held GROUP BY reason"), ["waiting|2000"]);

    database.run("INSERT INTO gate VALUES (1)");
    until("nothing stays held", || database.number("SELECT COUNT(*) FROM keylane_held") == 0);
    assert_eq!(
        effects(&database)[..2_000],
        (1..=2_000).map(|version| format!("a|{version}")).collect::<Vec<_>>()
    );
}

#[test]
fn records_that_need_an_operator_are_copied_to_the_dead_letter_topic() {
    let (_database, pipeline) = appending(Server::usual(), "every");
    let topic = Topic::new(1);
    let dead = Topic::with_settings(1, &[("max.message.bytes", "20000")]);
    let pipeline = pipeline.reading(&topic).set("errors/dead_letter_topic", topic.name.as_str());
    pipeline.command("validate {}").expect(2, "the pipeline reads this topic");
    let pipeline = pipeline.set("errors/dead_letter_topic", dead.name.as_str());
    let values = records("a5 a3 a5other b1! b2").into_iter().map(|value| value.to_string());
    let values: Vec<String> = values.chain(["not JSON".to_owned(), "x".repeat(50_000)]).collect();
    topic.send(values.iter().map(|value| Event::new(value).key("k").header("trace", "t1")));
    assert_eq!(pipeline.catch_up(), "1 applied, 6 held");
    topic.rewind();
    pipeline.catch_up();
    assert_eq!(dead.ends(), [5]);

    let mut copies = BTreeMap::new();
    for copy in dead.read(5) {
        let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
        let headers: BTreeMap<_, _> = copy
            .headers()
            .unwrap()
            .iter()
            .map(|header| (header.key.to_owned(), text(header.value)))
            .collect();
        let error = |name: &str| headers[&format!("__connect.errors.{name}")].clone();
        let offset: usize = error("offset").parse().unwrap();
        assert_eq!([error("topic"), error("partition")], [topic.name.as_str(), "0"]);
        assert!(!error("exception.message").is_empty());
        let is_whole =
            [text(copy.key()), text(copy.payload())] == ["k", &values[offset]] && headers["trace"] == "t1";
        copies.insert(offset, format!("{} {} {is_whole}", error("exception.class.name"), error("stage")));
    }
    let expected = [
        "late TASK_PUT true",
        "conflict TASK_PUT true",
        "failed TASK_PUT true",
        "invalid VALUE_CONVERTER true",
        "invalid VALUE_CONVERTER false",
    ];
    assert_eq!(copies.into_values().collect::<Vec<_>>(), expected);
}

#[test]
fn one_record_with_no_key_is_skipped_alone() {
    let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
    assert_eq!(pipeline.feed(&["{", "["]), "2 held");
    let row = pipeline.command("held list {} --json").json()[0]["row"].clone();
    pipeline.command(&format!("held skip {{}} --row {row}")).expect(0, "");
    assert_eq!(pipeline.held().len(), 1);
}
