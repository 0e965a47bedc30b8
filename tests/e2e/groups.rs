//! The consumer group: offsets that it loses, static members, and look-ups that fail.

use keylane_harness::{AdminInstance, Database, Event, Pipeline, Proxy, Server, Topic, on_servers, until};
use serde_json::{Value, json};

use crate::kafka::events;
use crate::{COLUMNS, record, table};

const ASSIGNORS: [&str; 2] = ["range", "cooperative-sticky"];

/// A pipeline that has skipped offsets 0 and 1, and applied 2 and 3.
fn started_at_the_end(server: Server, topic: &Topic) -> (Database, Pipeline) {
    let (database, pipeline) = table(server, COLUMNS);
    let pipeline = pipeline.reading(topic).set("source/start", "latest");
    topic.send(events(0..2));
    assert_eq!(pipeline.catch_up(), "");
    topic.send(events(2..4));
    assert_eq!(pipeline.catch_up(), "2 applied");
    (database, pipeline)
}

fn a_group_that_lost_its_offsets_continues_from_the_store(server: Server) {
    let topic = Topic::new(1);
    let (_database, mut pipeline) = started_at_the_end(server, &topic);
    for (first, start) in [(4, "latest"), (6, "2100-01-01T00:00:00Z"), (8, "earliest")] {
        topic.delete_group();
        topic.send(events(first..first + 2));
        pipeline = pipeline.set("source/start", start);
        let run = pipeline.command("run {} --until-caught-up --json");
        assert_eq!(run.expect(0, &format!("continuing from {first}")).outcomes(), "2 applied");
    }
    assert_eq!(topic.committed(), [10]);
}

on_servers!(all: a_group_that_lost_its_offsets_continues_from_the_store);

#[test]
fn a_group_that_was_killed_before_its_first_record_is_not_new() {
    let topic = Topic::new(1);
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline =
        pipeline.reading(&topic).set("source/start", "latest").set("source/kafka/session.timeout.ms", 2_000);
    topic.send(events(0..2));
    let instance = pipeline.start();
    until("the instance has committed its start", || topic.commit_metadata().starts_with("keylane:"));
    drop(instance);
    topic.delete_group();
    topic.send(events(2..5));
    assert_eq!(pipeline.set("source/kafka", Value::Null).catch_up(), "3 applied");
}

fn latest_skips_nothing_of_a_topic_that_was_created_between_two_runs(server: Server) {
    for setting in ["source/topics", "source/topic_pattern"] {
        let (_database, pipeline) = table(server, COLUMNS);
        let name = pipeline.name().to_owned();
        let pipeline = waiting_for(pipeline, setting, &name);
        let topic = Topic::named(name, 1, &[]);
        topic.send(events(0..3));
        assert_eq!(pipeline.catch_up(), "3 applied", "{setting}");
    }
}

on_servers!(all: latest_skips_nothing_of_a_topic_that_was_created_between_two_runs);

#[test]
fn a_group_that_only_waited_for_a_misspelled_topic_is_still_new() {
    let topic = Topic::new(1);
    topic.send(events(0..3));
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = waiting_for(pipeline, "source/topics", &format!("{}x", topic.name));
    assert_eq!(pipeline.set("source/topics", topic.name.as_str()).catch_up(), "");
}

/// Runs the pipeline once with `start: latest`, on a topic that doesn't exist.
fn waiting_for(pipeline: Pipeline, setting: &str, topic: &str) -> Pipeline {
    let pipeline =
        pipeline.set("source/topics", Value::Null).set(setting, topic).set("source/start", "latest");
    let mut instance = pipeline.start();
    let subject = if setting == "source/topics" { "the topic" } else { "a topic" };
    instance.await_log(&format!("waiting: {subject}"));
    instance.terminate().expect(0, "");
    pipeline
}

#[test]
fn an_offset_past_the_end_stops_the_pipeline_and_names_each_possible_cause() {
    let topic = Topic::new(1);
    let (_database, pipeline) = started_at_the_end(Server::usual(), &topic);
    topic.reset_to(9, "");
    pipeline
        .command("run {}")
        .expect(1, &format!("9, is past the end of {}/0, which is 4", topic.name))
        .expect(1, "offset was set too high")
        .expect(1, "unclean leader election");
    topic.reset_to(4, "");
    topic.send(events(4..5));
    assert_eq!(pipeline.catch_up(), "1 applied");
}

#[test]
fn a_target_is_refilled_by_rewinding_the_group_or_by_deleting_it_before_the_next_run() {
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic);
    let empty_the_target = || {
        database.run("DELETE FROM t");
        pipeline.command("guard reset {} --yes").expect(0, "");
    };
    topic.send(events(0..3));
    assert_eq!(pipeline.catch_up(), "3 applied");

    // A run after the reset saves its offsets in the store, so deleting the group then changes nothing.
    empty_the_target();
    assert_eq!(pipeline.catch_up(), "");
    topic.delete_group();
    assert_eq!(pipeline.catch_up(), "");
    topic.rewind();
    assert_eq!(pipeline.catch_up(), "3 applied");

    empty_the_target();
    topic.delete_group();
    assert_eq!(pipeline.catch_up(), "3 applied");
    assert_eq!(database.number("SELECT COUNT(*) FROM t"), 3);
}

#[test]
fn an_operators_reset_and_a_new_group_are_obeyed_and_added_topics_are_read_whole() {
    let topic = Topic::new(1);
    let (database, pipeline) = started_at_the_end(Server::usual(), &topic);
    topic.reset_to(1, "");
    assert_eq!(pipeline.catch_up(), "1 applied, 2 duplicate");
    topic.send(events(4..7));
    topic.reset_to(6, "");
    assert_eq!(pipeline.catch_up(), "1 applied");

    topic.delete_group();
    let added = Topic::new(1);
    added.send(events(100..102));
    topic.grow_to(2);
    topic.send(events(7..8).map(|event| event.on(1)));
    let pipeline = pipeline.set("source/topics", [topic.name.as_str(), &added.name]);
    assert_eq!(pipeline.catch_up(), "3 applied");

    topic.send(events(8..10));
    assert_eq!(pipeline.set("source/group", added.name.as_str()).catch_up(), "");
    assert_eq!(database.rows("SELECT id FROM t ORDER BY id"), ["1", "2", "3", "6", "7", "100", "101"]);
}

#[test]
fn after_a_guard_reset_a_deleted_group_skips_nothing_and_with_earliest_fills_the_target_again() {
    let topic = Topic::new(1);
    let (_database, mut pipeline) = started_at_the_end(Server::usual(), &topic);
    topic.send(events(4..5));
    for (start, outcomes) in [("latest", "1 applied"), ("earliest", "5 applied")] {
        pipeline = pipeline.set("source/start", start);
        pipeline.command("guard reset {} --yes").expect(0, "");
        topic.delete_group();
        assert_eq!(pipeline.catch_up(), outcomes);
    }
}

#[test]
fn records_that_retention_deleted_after_the_offsets_expired_stop_the_pipeline_until_a_reset() {
    let topic = Topic::new(1);
    let (_database, pipeline) = started_at_the_end(Server::usual(), &topic);
    topic.delete_group();
    topic.send(events(4..8));
    topic.delete_before(6);
    pipeline.command("run {}").expect(1, "records were missed: Kafka has deleted offsets 4 to 5");
    topic.reset_to(6, "");
    assert_eq!(pipeline.catch_up(), "2 applied");
}

#[test]
fn a_migrated_store_cannot_tell_lost_offsets_from_a_new_group_and_says_what_to_do() {
    let topic = Topic::new(1);
    let (database, pipeline) = started_at_the_end(Server::usual(), &topic);
    let lose_all_offsets = || {
        database.run("DELETE FROM keylane_offsets");
        database.run("UPDATE keylane_pipelines SET created_in_format = 1");
        topic.delete_group();
    };
    lose_all_offsets();
    topic.send(events(4..6));
    pipeline.command("run {}").expect(1, "`source.start` could skip records");
    topic.reset_to(5, "");
    assert_eq!(pipeline.catch_up(), "1 applied");

    lose_all_offsets();
    assert_eq!(pipeline.set("source/start", "earliest").catch_up(), "3 applied, 3 duplicate");
}

#[test]
fn a_static_member_keeps_its_partitions_until_its_topics_change() {
    for assignor in ASSIGNORS {
        let first = Topic::new(1);
        let second = Topic::new(1);
        let (database, pipeline) = table(Server::usual(), COLUMNS);
        let settings = json!({
            "group.instance.id": "one",
            "partition.assignment.strategy": assignor,
            "session.timeout.ms": 200_000,
        });
        let pipeline = pipeline.reading(&first).set("source/kafka", settings);
        // Each run is killed, so the group still has the member when the next one starts.
        let run_until = |pipeline: &Pipeline, rows: u64| {
            let instance = pipeline.start();
            until("the rows are there", || database.number("SELECT COUNT(*) FROM t") == rows);
            instance
        };
        first.send(events(0..1));
        run_until(&pipeline, 1);

        second.send(events(1..2));
        let pipeline = pipeline.set("source/topics", [first.name.as_str(), &second.name]);
        run_until(&pipeline, 2);

        second.grow_to(2);
        second.send(events(2..3).map(|event| event.on(1)));
        run_until(&pipeline, 3);

        first.send(events(100..101));
        second.send(events(3..4));
        let pipeline = pipeline.set("source/topics", [second.name.as_str()]);
        let mut instance = run_until(&pipeline, 4);
        instance.await_log("partitions revoked");
        until("it has joined again", || instance.partitions() == 2);
        drop(instance);

        if assignor == "range" {
            let log = pipeline.command("run {} --until-caught-up").expect(0, "").stderr;
            assert!(!log.contains("joining the group again"), "{log}");
        }
        assert_eq!(database.rows("SELECT id FROM t ORDER BY id"), ["0", "1", "2", "3"]);
    }
}

#[test]
fn a_static_member_whose_id_another_takes_stops_and_says_so() {
    let topic = Topic::new(1);
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic).set("source/kafka/group.instance.id", "one");
    let mut first = pipeline.start();
    first.await_log("partitions assigned");
    let _second = pipeline.start();
    first.wait().expect(1, "another instance has joined with this `group.instance.id`");
}

/// Here the store fails the look-up of a partition's start. `tests/cluster` has look-ups that fail in Kafka.
#[test]
fn a_look_up_that_fails_at_assignment_is_retried() {
    for assignor in ASSIGNORS {
        let topic = Topic::new(2);
        let (database, pipeline) = table(Server::usual(), COLUMNS);
        let proxy = Proxy::to(&database.url);
        let pipeline = pipeline.reading(&topic).set("source/kafka/partition.assignment.strategy", assignor);
        let mut leaving = pipeline.start();
        leaving.await_log("partitions assigned");
        let staying = AdminInstance::start(&pipeline.set("store/url", proxy.url.as_str()));
        until("each has a partition", || staying.process.partitions() == 1);

        proxy.go_down();
        let assignments = || staying.process.log().matches("partitions assigned").count();
        let before = assignments();
        leaving.terminate().expect(0, "");
        until("it is given the other partition", || assignments() > before);
        staying.await_waiting("store");
        topic.send((0..2).map(|id| Event::new(record(id, 1)).on(id)));
        proxy.come_up();
        topic.await_committed();
        assert_eq!(staying.process.terminate().outcomes(), "2 applied");
    }
}

#[test]
fn a_short_poll_interval_needs_no_session_timeout() {
    let topic = Topic::new(1);
    let (_database, mut pipeline) = table(Server::usual(), COLUMNS);
    pipeline = pipeline.reading(&topic).set("source/kafka", Value::Null);
    for (id, interval) in [(0, 30_000), (1, 8_000)] {
        pipeline = pipeline.set("source/kafka/max.poll.interval.ms", interval);
        topic.send(events(id..id + 1));
        pipeline.command("validate {}").expect(0, "");
        assert_eq!(pipeline.catch_up(), "1 applied");
    }
}

#[test]
fn a_standby_is_ready_and_takes_over_under_the_newer_protocol() {
    let topic = Topic::new(1);
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic).set("source/kafka", json!({ "group.protocol": "consumer" }));
    let mut owner = pipeline.start();
    owner.await_log(&format!("partitions assigned: {}/0", topic.name));

    let standby = AdminInstance::start(&pipeline);
    standby.await_ready();
    owner.terminate().expect(0, "");
    topic.send(events(0..1));
    topic.await_committed();
    assert_eq!(standby.process.terminate().outcomes(), "1 applied");
}
