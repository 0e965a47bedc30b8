//! A pipeline that can't progress is `waiting` with its cause, and only for as long as the cause lasts.

use std::process::Command;
use std::time::Duration;

use keylane_harness::{AdminInstance, Event, Process, Proxy, Server, Topic, request, until};
use rdkafka::producer::Producer;
use serde_json::{Value, json};

use crate::{BINARY, COLUMNS, record, table};

fn events(ids: std::ops::Range<i64>) -> impl Iterator<Item = Event> {
    ids.map(|id| Event::new(record(id, 1)))
}

/// Waits until the status, `/readyz`, the page's data, the metrics and the log all show the wait.
#[track_caller]
fn await_cause(instance: &mut AdminInstance, cause: &str) {
    instance.await_waiting(cause);
    for line in ["GET /readyz", "GET /page/pipelines"] {
        until(line, || instance.ask(line).body.contains(cause));
    }
    assert_eq!(instance.metric("pipeline_state", "waiting"), Some(1.0));
    let log = instance.process.log();
    assert!(log.lines().any(|line| line.contains("waiting: ") && line.contains(cause)), "{log}");
}

#[test]
fn one_missing_topic_is_waited_for_while_the_other_is_read() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let name = format!("{}-late", topic.name);
    let pipeline = (pipeline.reading(&topic).set("source/topics", [topic.name.as_str(), &name]))
        .set("source/kafka/topic.metadata.refresh.interval.ms", 500);
    let mut instance = AdminInstance::start(&pipeline);
    let cause = format!("the topic `{name}` doesn't exist");
    topic.send(events(0..2));
    until("the other topic is read", || {
        assert_eq!(instance.ask("GET /readyz").status, 503);
        database.number("SELECT COUNT(*) FROM t") == 2
    });
    await_cause(&mut instance, &cause);

    let late = Topic::named(name, 1, &[]);
    late.send(events(2..3));
    until("the new topic is read", || database.number("SELECT COUNT(*) FROM t") == 3);
    instance.await_ready();
    instance.process.await_log("the wait is over");

    let cause = format!("the topic `{}` doesn't exist", topic.name);
    topic.delete();
    await_cause(&mut instance, &cause);
}

#[test]
fn a_pattern_that_matches_nothing_is_named_only_to_a_client_with_the_token() {
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let pipeline = (pipeline.set("source/topics", Value::Null))
        .set("source/topic_pattern", format!("{}-.*", database.name))
        .set("source/kafka/topic.metadata.refresh.interval.ms", 500);
    let mut command = Command::new(BINARY);
    command.arg("run").arg(&pipeline.file).args(["--admin", "0"]).env("KEYLANE_ADMIN_TOKEN", "s3cret");
    let instance = AdminInstance::of(Process::start(&mut command, ""), &database.name);
    let with_token = || request(&instance.address, "GET /readyz", &[("Authorization", "Bearer s3cret")], "");
    until("the cause is shown", || {
        with_token().body.contains("is waiting: a topic whose whole name matches")
    });
    let anonymous = instance.ask("GET /readyz");
    assert!(anonymous.status == 503 && !anonymous.body.contains(&database.name), "{}", anonymous.body);

    let _topic = Topic::named(format!("{}-a", database.name), 1, &[]);
    instance.await_ready();
}

#[test]
fn a_rebalance_that_a_frozen_member_blocks_is_waited_for() {
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(2);
    let pipeline = pipeline.reading(&topic).set("source/kafka/session.timeout.ms", 90_000);
    let frozen = pipeline.start();
    until("the first instance has joined", || frozen.partitions() == 2);
    frozen.signal("STOP");

    let mut instance = AdminInstance::start(&pipeline);
    await_cause(&mut instance, "doesn't finish its rebalance");
    frozen.signal("CONT");
    instance.await_ready();
    until("it has a partition", || instance.process.partitions() == 1);
}

/// The broker holds each fetch until it has `fetch.min.bytes`.
#[test]
fn records_that_fetches_do_not_return_are_waited_for() {
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let pipeline = (pipeline.reading(&topic).set("source/kafka/fetch.min.bytes", 100_000))
        .set("source/kafka/fetch.wait.max.ms", 200_000)
        .set("source/kafka/socket.timeout.ms", 300_000);
    topic.send(events(0..1));
    let mut instance = AdminInstance::start(&pipeline);
    let cause = format!("{}/0 has records from offset 0 on, but fetches return none", topic.name);
    await_cause(&mut instance, &cause);

    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(400_000).collect();
    topic.send([Event::new(json!({ "id": 1, "v": 1, "noise": noise }))]);
    topic.await_committed();
    instance.await_ready();
}

#[test]
fn a_transaction_that_a_producer_leaves_open_is_waited_for() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    let timeout = Duration::from_secs(60);
    let producer =
        Topic::producer(&[("transactional.id", &topic.name), ("transaction.timeout.ms", "300000")]);
    producer.init_transactions(timeout).and_then(|()| producer.begin_transaction()).unwrap();
    topic.send_with(&producer, events(0..1));
    topic.send(events(1..2));

    let mut instance = AdminInstance::start(&pipeline.reading(&topic).with_short_waits());
    await_cause(&mut instance, "transaction is still open at offset 0");
    producer.abort_transaction(timeout).unwrap();
    instance.await_ready();
    until("the later record is applied", || database.rows("SELECT id FROM t") == ["1"]);
}

#[test]
fn a_target_whose_rows_are_all_locked_is_waited_for() {
    let (database, pipeline) = table(Server::Mysql, COLUMNS);
    let topic = Topic::new(1);
    let mut instance = AdminInstance::start(&pipeline.reading(&topic));
    topic.send(events(0..3));
    topic.await_committed();

    let mut blocker = database.session();
    blocker.run("BEGIN; SELECT * FROM t FOR UPDATE");
    topic.send((0..3).map(|id| Event::new(record(id, 2))));
    await_cause(&mut instance, "every transaction is failing");
    blocker.run("COMMIT");
    topic.await_committed();
    instance.await_ready();
}

#[test]
fn a_wait_for_the_store_ends_although_no_record_follows() {
    let (database, pipeline) = table(Server::Mysql, COLUMNS);
    let topic = Topic::new(1);
    let proxy = Proxy::to(&database.url);
    let mut instance = AdminInstance::start(&pipeline.reading(&topic).set("store/url", proxy.url.as_str()));
    instance.await_ready();
    proxy.go_down();
    await_cause(&mut instance, "the store");
    proxy.come_up();
    instance.process.await_log("the wait is over");
    instance.await_ready();
}

#[test]
fn a_start_that_has_no_effect_is_reported_with_advice_that_moves_the_group() {
    const WARNING: &str = "`source.start` has no effect";
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(1);
    topic.send(events(0..3));
    let pipeline = pipeline.reading(&topic).set("source/start", "latest");
    let first = pipeline.command("run {} --until-caught-up").expect(0, "");
    assert!(!first.stderr.contains(WARNING), "{}", first.stderr);

    let pipeline = pipeline.set("source/start", Value::Null);
    assert!(!pipeline.command("validate {}").expect(0, "").stderr.contains(WARNING));
    let pipeline = pipeline.set("source/start", "earliest");
    pipeline.command("run {} --until-caught-up").expect(0, WARNING);
    assert_eq!(database.number("SELECT COUNT(*) FROM t"), 0);

    let validation = pipeline.command("validate {} --json").json().remove(0);
    let warning = validation["warnings"][0].as_str().unwrap();
    let commands: Vec<&str> =
        warning.split('`').filter_map(|quoted| quoted.strip_prefix("keylane ")).collect();
    assert_eq!(commands.len(), 3, "{warning}");
    for command in commands {
        pipeline.spawn(command, "yes\n").wait().expect(0, "");
    }
    assert_eq!(pipeline.catch_up(), "3 applied");
}
