//! A copy of a pipeline's file that keeps its `name` is refused, and a pipeline that moves is not.

use keylane_harness::{Database, Endpoint, Event, Pipeline, Reply, Server, Topic, on_servers};

use crate::{BINARY, COLUMNS, calling, record, table};

const REFUSAL: &str = "seems to belong to another pipeline";

/// A new topic with the keys 1 to 3, at `version`.
fn topic_at(version: i64) -> Topic {
    let topic = Topic::new(1);
    topic.send((1..=3).map(|id| Event::new(record(id, version))));
    topic
}

/// A pipeline that has filled the table `t` from the topic. The table `u` is empty.
fn original(server: Server, topic: &Topic) -> (Database, Pipeline) {
    let (database, pipeline) = table(server, COLUMNS);
    database.run(&format!("CREATE TABLE u ({COLUMNS})"));
    let pipeline = pipeline.reading(topic);
    assert_eq!(pipeline.catch_up(), "3 applied");
    (database, pipeline)
}

#[track_caller]
fn expect_refusal(pipeline: &Pipeline) {
    pipeline.command("validate {}").expect(2, REFUSAL);
    pipeline.command("run {} --until-caught-up").expect(2, REFUSAL).expect(2, "give it its own `name`");
}

fn a_copy_with_another_topic_and_table_is_refused_until_it_has_its_own_name(server: Server) {
    let (database, pipeline) = original(server, &topic_at(1));
    let other = topic_at(1);
    let copy = pipeline.reading(&other).config("table", "u");
    expect_refusal(&copy);
    assert_eq!(copy.set("name", "copy").catch_up(), "3 applied");
    assert_eq!(database.number("SELECT COUNT(*) FROM u"), 3);
}

on_servers!(all: a_copy_with_another_topic_and_table_is_refused_until_it_has_its_own_name);

#[test]
fn another_file_with_another_table_is_a_copy_unless_the_table_was_renamed() {
    let topic = topic_at(1);
    let (database, _pipeline) = original(Server::usual(), &topic);
    let copy = Pipeline::new(BINARY, &database).reading(&topic).config("table", "u");
    expect_refusal(&copy);

    database.run("ALTER TABLE t RENAME TO renamed");
    topic.send([Event::new(record(1, 2))]);
    assert_eq!(copy.config("table", "renamed").catch_up(), "1 applied");
}

#[test]
fn a_pipeline_moves_one_step_at_a_time_and_keeps_its_versions() {
    let (_database, pipeline) = original(Server::usual(), &topic_at(1));
    let next = topic_at(1);
    next.send([Event::new(record(4, 1))]);
    let pipeline = pipeline.reading(&next);
    pipeline.command("validate {}").expect(0, "has moved to other topics");
    let run = pipeline.command("run {} --until-caught-up --json").expect(0, "has moved to other topics");
    assert_eq!(run.outcomes(), "1 applied, 3 duplicate");

    let pipeline = pipeline.config("table", "u");
    pipeline.command("run {} --until-caught-up").expect(0, "has moved to another target");
    assert!(!pipeline.command("validate {}").expect(0, "").stderr.contains("has moved"));
}

#[test]
fn a_copy_with_another_url_is_refused_until_the_guard_is_reset_and_no_url_is_shown_or_stored() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = topic_at(1);
    let pipeline = pipeline.reading(&topic).config("url", format!("{}/hunter2", endpoint.url));
    assert_eq!(pipeline.catch_up(), "3 applied");
    assert!(!database.rows("SELECT binding FROM keylane_pipelines")[0].contains("hunter2"));

    let other = topic_at(1);
    let copy = pipeline.reading(&other).config("url", format!("{}/hunter3", endpoint.url));
    let refusal = copy.command("run {}").expect(2, REFUSAL).expect(2, "`keylane guard reset ");
    assert!(!refusal.stderr.contains("hunter"), "{}", refusal.stderr);
    copy.command("guard reset {} --yes").expect(0, "");
    assert_eq!(copy.catch_up(), "3 applied");
}

/// A migration from format 1 leaves the column empty.
#[test]
fn a_pipeline_with_no_saved_binding_starts_and_is_protected_from_then_on() {
    let topic = topic_at(1);
    let (database, pipeline) = original(Server::usual(), &topic);
    database.run("UPDATE keylane_pipelines SET binding = NULL");
    assert_eq!(pipeline.catch_up(), "");
    expect_refusal(&pipeline.reading(&topic_at(2)).config("table", "u"));
}
