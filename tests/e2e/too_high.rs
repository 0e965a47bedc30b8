//! A far-too-high version: noticing it, preventing it, and `guard forget`.

use keylane_harness::{AdminInstance, Event, Pipeline, Server, Topic, on_servers, until};
use serde_json::json;

use crate::{COLUMNS, appended, appending, record, records, table};

on_servers!(all: forgetting_frees_frozen_keys_beside_a_running_instance, in_every_forgetting_repeats_no_event);

const TOO_HIGH: u64 = 9_000_000_000_000;

fn send(topic: &Topic, records: &[(u64, u64)]) {
    topic.send(records.iter().map(|(id, version)| Event::new(record(*id, *version))));
}

fn forget(pipeline: &Pipeline, flags: &str) -> u64 {
    pipeline.command(&format!("guard forget {{}} {flags} --yes --json")).json()[0]["forgotten"]
        .as_u64()
        .unwrap()
}

fn forgetting_frees_frozen_keys_beside_a_running_instance(server: Server) {
    let topic = Topic::new(1);
    let (database, pipeline) = table(server, COLUMNS);
    let pipeline = pipeline.reading(&topic);
    let rows = || database.rows("SELECT id, v FROM t ORDER BY id").join(" ");
    let mut instance = AdminInstance::start(&pipeline);
    send(&topic, &[(1, 1), (2, 1), (3, 1), (4, 1), (1, TOO_HIGH), (2, TOO_HIGH), (3, TOO_HIGH)]);
    send(&topic, &[(1, 2), (1, 3), (1, 4)]);
    instance.process.await_log(r#"the last 3 updates of key "1" were all stale"#);
    assert_eq!(instance.metric("frozen_keys", ""), Some(1.0));
    topic.await_committed();

    pipeline.spawn("guard forget {} --above 1000", "no\n").wait().expect(2, "the version of 3 keys");
    pipeline.command("guard forget {} --key 1 9 --yes").expect(2, r#"key "9" has no version to forget"#);
    pipeline.command("guard forget {} --above soon --yes").expect(2, "is not an integer");
    assert_eq!((forget(&pipeline, "--key 1"), forget(&pipeline, "--above 1000")), (1, 3));
    assert!(pipeline.command("explain {} 2").stdout.contains("forget the version"));
    send(&topic, &[(1, 5), (2, 2), (4, 2)]);
    topic.send([Event::tombstone(json!({ "id": 3 }))]);
    until("the keys are free", || rows() == "1|5 2|2 4|2");
    until("the alert ends", || instance.metric("frozen_keys", "") == Some(0.0));
    topic.await_committed();
    instance.process.terminate().expect(0, "");

    let replayed = pipeline.command("replay {} --from 1h --json").json().remove(0);
    assert_eq!((&replayed["replayed"], rows().as_str()), (&json!(4), "1|5 2|2 4|2"));
    pipeline.command("guard reset {} --yes").expect(0, "");
    database.run("DELETE FROM t");
    topic.rewind();
    assert_eq!((pipeline.catch_up().as_str(), rows().as_str()), ("11 applied, 3 ignored", "1|5 2|2 4|2"));
}

#[test]
fn after_a_guard_reset_forgetting_finds_the_wrong_versions_in_the_target() {
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic);
    pipeline.command("guard forget {} --above 1000 --yes").expect(2, "has never run");
    send(&topic, &[(1, TOO_HIGH), (2, TOO_HIGH)]);
    pipeline.catch_up();
    pipeline.command("guard reset {} --yes").expect(0, "");
    assert_eq!(forget(&pipeline, "--key 1"), 1);
    send(&topic, &[(1, 2), (2, 2)]);
    assert_eq!(pipeline.catch_up(), "1 applied, 1 stale");
    assert_eq!(forget(&pipeline, "--above 1000"), 1);
    send(&topic, &[(2, 3)]);
    assert_eq!(pipeline.catch_up(), "1 applied");
    assert_eq!(database.rows("SELECT id, v FROM t ORDER BY id"), ["1|2", "2|3"]);

    let rules = || pipeline.command("guard rules {} --json").json();
    assert_eq!(rules()[0]["keys"], json!([{ "key": "1", "version": [TOO_HIGH.to_string()] }]));
    pipeline.command("guard rules {} --remove 1 --yes").expect(0, "");
    pipeline.command("guard rules {} --remove 1 --yes").expect(2, "has no rule 1");
    assert_eq!(rules().iter().map(|rule| &rule["above"]).collect::<Vec<_>>(), [&json!(["1000"])]);
}

fn in_every_forgetting_repeats_no_event(server: Server) {
    let topic = Topic::new(1);
    let (database, pipeline) = appending(server, "every");
    let pipeline = pipeline.reading(&topic);
    topic.send(records("a1 a2 a9000 a3").iter().map(Event::new));
    assert_eq!(pipeline.catch_up(), "3 applied, 1 held");
    // The second run must not take the restored version for a wrong one.
    assert_eq!([forget(&pipeline, "--key a"), forget(&pipeline, "--key a")], [1, 1]);
    assert_eq!(pipeline.feed(&[""]), "1 applied");
    assert_eq!(pipeline.feed(&records("a2 a3 a4")), "1 applied, 2 duplicate");
    assert_eq!(appended(&database), "a1 a2 a9000 a3 a4");
}

#[test]
fn a_jump_is_held_until_an_operator_accepts_it() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.set("errors/max_version_jump", 1_000).set("errors/on_conflict", "skip");
    assert_eq!(pipeline.feed(&[record(1, 1), record(1, TOO_HIGH), record(1, 2)]), "2 applied, 1 held");
    pipeline.expect_held(&[("jump 1", "jumps from 1 to 9000000000000")]);
    pipeline.command("held retry {} --reason jump --force").expect(0, "");
    assert_eq!(pipeline.feed(&[""]), "1 applied");
    assert_eq!(pipeline.feed(&[record(1, 3), record(1, TOO_HIGH + 1)]), "1 applied, 1 stale");
    assert_eq!(database.number("SELECT v FROM t"), TOO_HIGH + 1);
    pipeline.config("version", "offset").command("validate {}").expect(2, "a version that is one integer");
}

#[test]
fn verify_does_not_expect_a_copy_of_a_held_jump() {
    let topic = Topic::new(1);
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic).set("errors/max_version_jump", 1_000);
    send(&topic, &[(1, 1), (1, TOO_HIGH), (1, TOO_HIGH)]);
    assert_eq!(pipeline.catch_up(), "1 applied, 1 duplicate, 1 held");
    assert_eq!(pipeline.command("verify {} --json").json()[0]["different"], 0);
}

#[test]
fn a_corrected_record_closes_the_failed_one() {
    for mode in ["latest", "every", "sequence"] {
        let (database, pipeline) = appending(Server::usual(), mode);
        let pipeline = pipeline.set("errors/attempts", 1);
        let topic = Topic::new(1);
        let pipeline = pipeline.reading(&topic);
        topic.send(records("a1!").iter().map(Event::new));
        assert_eq!(pipeline.catch_up(), "1 held");
        topic.send(records("a1fixed").iter().map(Event::new));
        assert_eq!((pipeline.catch_up().as_str(), appended(&database).as_str()), ("1 applied", "a1"));
        pipeline.expect_held(&[]);
    }
}
