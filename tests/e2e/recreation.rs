//! A topic is deleted and created again. `tests/cluster` adds leader changes and the other group protocols.

use keylane_harness::{AdminInstance, Database, Event, Pipeline, Server, Topic, until};

use crate::kafka::{events, lock_table};
use crate::{COLUMNS, appended, appending, record, table};

/// With `start: latest`, a pipeline that mistook the new topic for a new group's would skip it all.
fn five_applied(topic: &Topic) -> (Database, Pipeline) {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(topic).set("source/start", "latest");
    assert_eq!(pipeline.catch_up(), "");
    topic.send(events(0..5));
    assert_eq!(pipeline.catch_up(), "5 applied");
    (database, pipeline)
}

fn count(database: &Database) -> u64 {
    database.number("SELECT COUNT(*) FROM t")
}

#[test]
fn a_topic_recreated_while_stopped_is_read_whole_even_after_a_late_commit_of_the_old_one() {
    let mut topic = Topic::new(1);
    let (_database, pipeline) = five_applied(&topic);
    topic.recreate(1);
    topic.send(events(100..108));
    assert_eq!(pipeline.catch_up(), "8 applied");

    let metadata = topic.commit_metadata();
    topic.recreate(1);
    topic.send(events(200..210));
    topic.reset_to(8, &metadata);
    assert_eq!(pipeline.catch_up(), "10 applied");
}

#[test]
fn a_topic_recreated_while_paused_or_running_is_read_whole() {
    let mut topic = Topic::new(1);
    let (database, pipeline) = five_applied(&topic);
    let instance = AdminInstance::start(&pipeline);
    topic.send(events(5..6));
    topic.await_committed();

    instance.ask("PUT /connectors/{}/pause");
    topic.recreate(2);
    topic.send(events(100..110).chain(events(110..112).map(|event| event.on(1))));
    instance.ask("PUT /connectors/{}/resume");
    topic.await_committed();
    assert_eq!(count(&database), 6 + 12);

    // The old offset is now past the end.
    topic.recreate(1);
    topic.send(events(200..202));
    topic.await_committed();
    assert_eq!(count(&database), 6 + 12 + 2);

    topic.delete();
    instance.await_waiting(&format!("the topic `{}` doesn't exist", topic.name));
    assert_eq!(instance.process.terminate().outcomes(), "15 applied");
}

/// The instance can't see the deletion, and its next fetch is at an offset that also exists in the new topic.
#[test]
fn no_record_of_a_new_topic_is_mistaken_for_a_record_of_the_old_topic() {
    let mut topic = Topic::new(1);
    let (database, pipeline) = appending(Server::usual(), "every");
    let instance = pipeline.reading(&topic).set("source/kafka/session.timeout.ms", 60_000).start();
    let versions = |range: std::ops::Range<i64>| range.map(|version| Event::new(record("a", version)));
    topic.send(versions(1..4));
    topic.await_committed();

    instance.signal("STOP");
    topic.recreate(1);
    topic.send(versions(4..10));
    instance.signal("CONT");
    topic.await_committed();
    assert_eq!(instance.terminate().outcomes(), "9 applied");
    assert_eq!(appended(&database), "a1 a2 a3 a4 a5 a6 a7 a8 a9");
}

#[test]
fn records_in_the_buffer_outlive_their_topic_and_their_offsets_are_not_committed() {
    let mut topic = Topic::new(1);
    let (database, pipeline) = five_applied(&topic);
    let mut blocker = database.session();
    blocker.run(lock_table(&database));
    let mut instance = AdminInstance::start(&pipeline);
    topic.send(events(5..50));
    until("the records are in the buffer", || {
        let metrics = instance.ask("GET /metrics").body;
        metrics.lines().any(|line| line.starts_with("keylane_records_read_total") && line.ends_with(" 45"))
    });

    topic.recreate(1);
    instance.process.await_log("belongs to a re-created topic");
    blocker.run("COMMIT");
    until("they are applied", || count(&database) == 50);
    assert_eq!(instance.process.terminate().outcomes(), "45 applied");
    assert_eq!(topic.committed(), [0]);
}
