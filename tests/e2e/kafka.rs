//! Messages, offsets and backpressure.

use std::time::Duration;

use keylane_harness::{AdminInstance, Database, Event, Server, Topic, until};
use rdkafka::Message;
use rdkafka::producer::Producer;
use serde_json::json;

use crate::{COLUMNS, effects, probe, record, table};

const TIMEOUT: Duration = Duration::from_secs(60);

pub fn events(ids: std::ops::Range<i64>) -> impl Iterator<Item = Event> {
    ids.map(|id| Event::new(record(id, 1)))
}

/// The statement that keeps every writer of the table `t` waiting until COMMIT.
pub fn lock_table(database: &Database) -> &'static str {
    if database.server.speaks_mysql() {
        "BEGIN; SELECT * FROM t FOR UPDATE"
    } else {
        "BEGIN; LOCK t IN SHARE MODE"
    }
}

#[test]
fn odd_messages_are_applied_or_held_and_never_crash_the_host() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    topic.send_with_header_name(&record(1, 1).to_string(), c"\xff\xfe");
    topic.send_with_header_name("{", c"\xff\xfe");
    topic.send([
        Event { key: Some(vec![0xFF]), ..Event::new(record(2, 1)) },
        Event::new(""),
        Event::new(format!(r#"{{"id":3,"v":1,"x":{}{}}}"#, "[".repeat(10_000), "]".repeat(10_000))),
        Event::new(json!({ "id": 4, "v": "soon" })),
        Event::default(),
    ]);
    assert_eq!(pipeline.catch_up(), "2 applied, 5 held");
    assert_eq!(database.rows("SELECT id FROM t ORDER BY id"), ["1", "2"]);
    pipeline.expect_held(&[
        ("invalid -", "a tombstone has no value"),
        ("invalid -", "nested deeper than 128 levels"),
        ("invalid -", "the value is empty"),
        ("invalid -", "not JSON"),
        ("invalid 4", r#""soon" is not an integer"#),
    ]);
    assert_eq!(topic.committed(), topic.ends());
}

#[test]
fn every_compression_is_read() {
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    for (first, codec) in (0..).step_by(100).zip(["zstd", "lz4", "snappy", "gzip"]) {
        topic.send_with(&Topic::producer(&[("compression.type", codec)]), events(first..first + 100));
    }
    assert_eq!(pipeline.reading(&topic).catch_up(), "400 applied");
}

#[test]
fn aborted_and_open_transactions_are_never_applied_and_commits_pass_their_markers() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    let producer = Topic::producer(&[("transactional.id", &topic.name)]);
    producer.init_transactions(TIMEOUT).unwrap();
    for (id, commit) in [(1, true), (2, false), (3, true), (4, false)] {
        producer.begin_transaction().unwrap();
        topic.send_with(&producer, events(id..id + 1));
        if commit { producer.commit_transaction(TIMEOUT) } else { producer.abort_transaction(TIMEOUT) }
            .unwrap();
    }
    producer.begin_transaction().unwrap();
    topic.send_with(&producer, events(5..6));

    assert_eq!(pipeline.catch_up(), "2 applied");
    assert_eq!(database.rows("SELECT id FROM t ORDER BY id"), ["1", "3"]);
    assert_eq!(topic.committed(), [8]);
}

#[test]
fn commits_pass_the_gaps_of_a_compacted_topic() {
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")];
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::with_settings(1, &settings);
    let keyed = |id: i64, version: i64| Event::new(record(id, version)).key(id);
    let mut version = 0;
    topic.send([keyed(0, 1)]);
    until("the topic has a gap", || {
        version += 1;
        topic.send([keyed(1, version)]);
        topic.read(2)[1].offset() > 1
    });
    pipeline.reading(&topic).catch_up();
    assert_eq!(database.rows("SELECT id, v FROM t ORDER BY id"), ["0|1".to_owned(), format!("1|{version}")]);
    assert_eq!(topic.committed(), topic.ends());
}

#[test]
fn a_commit_never_passes_an_unfinished_record() {
    let (database, pipeline) = probe(Server::usual());
    let topic = Topic::new(2);
    let pipeline = pipeline.reading(&topic);
    database.run("CREATE TABLE gate (open INT)");
    let stuck = json!({ "id": 2, "v": 1, "act": "await SELECT * FROM gate" });
    topic.send([record(1, 1), stuck, record(1, 1), record(3, 1)].map(Event::new));
    let mut instance = pipeline.start();
    instance.await_log(r#"key "2" will be tried again: no row yet"#);
    until("the other keys are done", || effects(&database) == ["1|1", "3|1"]);

    // A commit that includes this later record would also have advanced the first partition, if it could.
    topic.send([Event::new(record(4, 1)).on(1)]);
    until("the other partition is committed", || topic.committed()[1] == 1);
    assert_eq!(instance.terminate().outcomes(), "3 applied, 1 duplicate");
    assert_eq!(topic.committed(), [1, 1]);

    database.run("INSERT INTO gate VALUES (1)");
    assert_eq!(pipeline.catch_up(), "1 applied, 2 duplicate");
}

/// Most partitions are paused with messages prefetched and none delivered. Some are then revoked and assigned again.
#[test]
fn a_full_buffer_pauses_reading_and_loses_nothing() {
    for strategy in ["range", "cooperative-sticky"] {
        let (database, pipeline) = table(Server::usual(), COLUMNS);
        let topic = Topic::new(6);
        let pipeline = pipeline
            .reading(&topic)
            .set("limits/buffer", "1MiB")
            .set("source/kafka/partition.assignment.strategy", strategy);
        topic.send(events(0..12_000).zip((0..6).cycle()).map(|(event, partition)| event.on(partition)));
        let mut blocker = database.session();
        blocker.run(lock_table(&database));

        let mut first = pipeline.spawn("run {} --verbose", "");
        first.await_log("reading is paused");
        let second = pipeline.start();
        until("the paused partitions are shared out", || second.partitions() == 3);
        let assignments = || first.log().matches("partitions assigned").count();
        until("both instances have partitions", || assignments() >= 2);
        let shared = assignments();
        second.signal("TERM");
        until("they have come back, still paused", || assignments() > shared && first.partitions() >= 3);
        blocker.run("COMMIT");
        topic.await_committed();
        // Keys that have met the lock may still wait in the store, although their offsets are committed.
        until("every row is written", || database.number("SELECT COUNT(*) FROM t") == 12_000);
    }
}

#[test]
fn a_new_group_can_start_at_the_end_and_still_reads_new_partitions_whole() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("source/start", "latest");
    topic.send(events(0..3));
    assert_eq!(pipeline.catch_up(), "");
    topic.grow_to(2);
    topic.send([Event::new(record(3, 1)), Event::new(record(4, 1)).on(1)]);
    assert_eq!(pipeline.catch_up(), "2 applied");
    assert_eq!(database.rows("SELECT id FROM t ORDER BY id"), ["3", "4"]);
}

#[test]
fn an_emptied_partition_that_ended_in_a_transaction_marker_has_missed_nothing() {
    let topic = Topic::new(1);
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic);
    let mut instance = AdminInstance::start(&pipeline);
    topic.send_in_transaction(events(0..2));
    until("the marker is committed", || topic.committed() == [3]);

    instance.ask("PUT /connectors/{}/pause");
    instance.process.await_log("reading is paused");
    topic.delete_before(3);
    instance.ask("PUT /connectors/{}/resume");
    topic.send_in_transaction(events(2..3));
    until("the second marker is committed", || topic.committed() == [5]);
    assert_eq!(instance.process.terminate().outcomes(), "3 applied");

    topic.delete_before(5);
    topic.send(events(3..4));
    assert_eq!(pipeline.catch_up(), "1 applied");
}

#[test]
fn records_that_retention_deleted_stop_the_pipeline() {
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    topic.send(events(0..2));
    pipeline.catch_up();
    topic.send(events(2..6));
    topic.delete_before(5);
    pipeline.command("run {}").expect(1, "records were missed: Kafka has deleted offsets 2 to 4");
    assert_eq!(topic.committed(), [2]);
    topic.reset_to(5, "");
    assert_eq!(pipeline.catch_up(), "1 applied");
}

#[test]
fn records_that_retention_deletes_from_a_running_pipeline_stop_it() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let instance = pipeline.reading(&topic).set("source/kafka/session.timeout.ms", 60_000).start();
    topic.send(events(0..2));
    topic.await_committed();
    instance.signal("STOP");
    // A fetch that is already in flight may still return the first of these records.
    (2..5).for_each(|id| topic.send(events(id..id + 1)));
    topic.delete_before(4);
    instance.signal("CONT");
    instance.wait().expect(1, "records may have been missed: Kafka has deleted offsets");
    assert!(topic.committed()[0] <= 3 && database.number("SELECT MAX(id) FROM t") <= 2);
}
