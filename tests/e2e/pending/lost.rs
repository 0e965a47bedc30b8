//! A pending record that can't come again, when the target is not fenced.

use keylane_harness::{AdminInstance, Server, Topic, on_servers, until};
use serde_json::json;

use super::{Setup, accepted, explain, follow_advice, result, send};
use crate::records;

const LOST: (&str, &str) = ("lost a", "may have taken effect");
const BEHIND: (&str, &str) = ("waiting a", "is behind");

/// The record is listed before its key has another one. That one then waits until the advice is followed.
fn expect_found_and_freed(Setup { endpoint, topic, pipeline, .. }: &Setup) {
    let mut instance = pipeline.start();
    instance.await_log("held as lost");
    pipeline.expect_held(&[LOST]);
    send(topic, 0, "a3");
    topic.await_committed();
    pipeline.expect_held(&[LOST, BEHIND]);

    follow_advice(pipeline, "a");
    until("the next record is sent", || accepted(endpoint, "a") == [1, 3]);
}

fn a_reset_past_the_record_lists_its_key(server: Server) {
    let setup = Setup::with_pending(server, 1);
    for command in ["pause {}", "offsets reset {} --to latest --yes", "resume {}"] {
        result(&setup.pipeline, command);
    }
    expect_found_and_freed(&setup);
}

on_servers!(all: a_reset_past_the_record_lists_its_key);

#[test]
fn a_recreated_topic_lists_the_key() {
    let mut setup = Setup::with_pending(Server::usual(), 1);
    setup.topic.recreate(1);
    expect_found_and_freed(&setup);
}

#[test]
fn a_new_group_that_starts_after_the_record_lists_its_key() {
    let Setup { database: _database, topic, pipeline, .. } = Setup::with_pending(Server::usual(), 1);
    let pipeline = pipeline.set("source/group", format!("{}-new", topic.name)).set("source/start", "latest");
    pipeline.catch_up();
    pipeline.expect_held(&[LOST]);
}

#[test]
fn the_next_record_finds_the_loss_if_the_topic_is_no_longer_read() {
    let Setup { endpoint, database: _database, topic: _topic, pipeline, .. } =
        Setup::with_pending(Server::usual(), 1);
    let other = Topic::new(1);
    let pipeline = pipeline.reading(&other);
    send(&other, 0, "a3");
    let mut instance = pipeline.start();
    instance.await_log("held as lost");
    pipeline.expect_held(&[LOST, BEHIND]);
    follow_advice(&pipeline, "a");
    until("the next record is sent", || accepted(&endpoint, "a") == [1, 3]);
}

#[test]
fn a_lost_record_that_does_come_again_is_sent_and_frees_its_key() {
    let Setup { endpoint, database: _database, topic, pipeline, .. } =
        Setup::with_pending(Server::usual(), 1);
    topic.reset_to(3, "");
    send(&topic, 0, "a3");
    assert_eq!(pipeline.catch_up(), "1 held");
    pipeline.expect_held(&[LOST, BEHIND]);
    topic.reset_to(2, "");
    pipeline.catch_up();
    assert_eq!(accepted(&endpoint, "a"), [1, 2, 3]);
    pipeline.expect_held(&[]);
}

/// A skip would drop a record that Kafka still has.
fn a_run_on_a_file_ends_and_does_not_call_kafkas_record_lost(server: Server) {
    let Setup { endpoint, database: _database, topic: _topic, pipeline, .. } = Setup::with_pending(server, 1);
    assert_eq!(pipeline.feed(&records("a3")), "1 held");
    pipeline.expect_held(&[BEHIND]);
    assert_eq!(pipeline.catch_up(), "2 applied");
    assert_eq!(accepted(&endpoint, "a"), [1, 2, 3]);
}

on_servers!(all: a_run_on_a_file_ends_and_does_not_call_kafkas_record_lost);

#[test]
fn a_run_that_catches_up_does_not_call_the_record_of_another_instance_lost() {
    let Setup { endpoint, database: _database, topic, pipeline, .. } =
        Setup::with_pending(Server::usual(), 1);
    result(&pipeline, "pause {}");
    let owner = AdminInstance::start(&pipeline);
    until("it has the partition", || owner.process.partitions() == 1);
    owner.ask("PUT /connectors/{}/pause");
    result(&pipeline, "resume {}");
    assert_eq!(pipeline.feed(&records("a3")), "1 held");

    // Either of the two may get the partition.
    let log = pipeline.command("run {} --until-caught-up").stderr;
    assert!(!log.contains("held as lost"), "{log}");
    assert!(log.contains("that this run doesn't read") || accepted(&endpoint, "a") == [1, 2, 3], "{log}");
    owner.ask("PUT /connectors/{}/resume");
    until("all are sent", || accepted(&endpoint, "a") == [1, 2, 3]);
    topic.await_committed();
}

#[test]
fn after_a_commit_by_another_tool_every_view_shows_the_lost_record() {
    let Setup { database: _database, topic, pipeline, .. } = Setup::with_pending(Server::usual(), 1);
    topic.reset_to(3, "");
    let dead_letters = Topic::new(1);
    let pipeline = pipeline.set("errors/dead_letter_topic", dead_letters.name.as_str());
    send(&topic, 0, "a3");
    let instance = AdminInstance::start(&pipeline);
    until("the metric has it", || instance.metric("held_records", r#"reason="lost""#) == Some(1.0));
    topic.await_committed();
    assert_eq!(dead_letters.ends(), [0]);
    assert_eq!(result(&pipeline, "status {}")["held"], json!({ "lost": 1, "waiting": 1 }));
    assert_eq!(explain(&pipeline, "a")["records"][0]["reason"], "lost");

    let summary = result(&pipeline, "held list {} --summary --reason lost");
    let (_, list) = summary["advice"].as_str().unwrap().rsplit_once(": keylane ").unwrap();
    let row = result(&pipeline, list)["row"].clone();
    let on_page = instance.ask(&format!("GET /page/pipelines/{{}}/held/{row}")).json();
    for shown in [result(&pipeline, &format!("held show {{}} --row {row}")), on_page] {
        assert_eq!(
            [&shown["reason"], &shown["offset"], &shown["message"]],
            [&json!("lost"), &json!(2), &json!(null)]
        );
    }
    let text = pipeline.command(&format!("held show {{}} --row {row}")).expect(0, "").stdout;
    assert!(text.contains("(the message is lost)") && text.contains("to free its key"), "{text}");
    let listed = instance.ask("GET /page/pipelines/{}/held?reason=lost").json();
    assert_eq!([&listed[0]["actions"], &listed[0]["value"]], [&json!(["skip"]), &json!(null)]);

    let retried = pipeline.command("held retry {} --reason lost --force").expect(0, "").stdout;
    assert!(retried.contains("can only be skipped"), "{retried}");
    let skipped = result(&pipeline, "held skip {} --key a");
    assert_eq!([&skipped["skipped"], &skipped["left"]], [1, 1]);
    until("the key has moved on", || explain(&pipeline, "a")["version"] == json!(["3"]));
}
