//! Moving off another consumer: `source.start` and `guard seed`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use keylane_harness::{Database, Event, Server, Topic, on_servers, service, until};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{ClientConfig, Message};
use serde_json::Value;

use crate::{COLUMNS, appended, appending, record, records, table};

on_servers!(all: a_seed_raises_each_key_to_its_highest_version_and_lowers_none, a_seed_continues_from_where_it_was_interrupted);

/// A typical consumer that keylane replaces: it appends each record, and commits periodically.
fn plain_consumer(topic: &Topic, database: &Database, stop: &AtomicBool) {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", service("KAFKA_BROKERS")).set("group.id", &topic.name);
    let consumer: BaseConsumer =
        config.set("auto.offset.reset", "earliest").set("enable.auto.commit", "false").create().unwrap();
    consumer.subscribe(&[&topic.name]).unwrap();
    let mut session = database.session();
    while !stop.load(Ordering::SeqCst) {
        if let Some(Ok(message)) = consumer.poll(Duration::from_millis(20)) {
            let value: Value = serde_json::from_slice(message.payload().unwrap()).unwrap();
            session.run(&format!("INSERT INTO t (id, v) VALUES ('{}', {})", value["id"], value["v"]));
            if message.offset() % 50 == 10 {
                consumer.commit_message(&message, CommitMode::Sync).unwrap();
            }
        }
    }
}

#[test]
fn the_documented_steps_take_over_from_a_running_consumer_with_no_event_lost_or_repeated() {
    let topic = Topic::new(2);
    let (database, pipeline) = appending(Server::usual(), "sequence");
    let pipeline = pipeline
        .reading(&topic)
        .set("source/group", database.name.as_str())
        .set("source/start", format!("group:{}", topic.name));
    let send = |version: u64| topic.send((0..20).map(|id| Event::new(record(id, version)).on(id % 2)));
    let rows = || database.number("SELECT COUNT(*) FROM t");
    let stop = AtomicBool::new(false);
    send(1);
    pipeline.command("run {}").expect(1, "has committed no offsets");

    let mut version = 1;
    let mut more = |versions: u64| (0..versions).for_each(|_| (version += 1, send(version)).1);
    std::thread::scope(|scope| {
        scope.spawn(|| plain_consumer(&topic, &database, &stop));
        more(4);
        until("the old consumer is at work", || rows() >= 60);
        let seeding = pipeline.spawn("guard seed {} --json", "");
        more(4);
        let seeded = seeding.wait();
        until("it has written what it hasn't committed", || rows() == 180);
        stop.store(true, Ordering::SeqCst);
        assert!(seeded.json()[0]["raised"].as_u64() >= Some(10));
    });
    more(2);
    pipeline.command("guard seed {}").expect(0, "");
    let uncommitted = 180 - topic.committed().iter().sum::<i64>();
    assert_eq!(pipeline.catch_up(), format!("40 applied, {uncommitted} stale"));
    let each_in_order: Vec<String> =
        (0..20).flat_map(|id| (1..=11).map(move |version| format!("{id}|{version}"))).collect();
    assert_eq!(database.rows("SELECT id, v FROM t ORDER BY CAST(id AS DECIMAL), n"), each_in_order);
}

#[test]
fn a_new_group_can_start_at_a_time() {
    let topic = Topic::new(2);
    let (database, pipeline) = table(Server::Sqlite, COLUMNS);
    let at = |id: i64, second: i64| Event::new(record(id, 1)).at(1_700_000_000_000 + 1_000 * second);
    topic.send([at(1, -1), at(2, 0), at(3, 1), at(4, -1).on(1)]);
    let pipeline = pipeline.reading(&topic).set("source/start", "2023-11-14 22:13:20");
    pipeline.command("run {}").expect(2, "a time with its zone");
    assert_eq!(pipeline.set("source/start", "2023-11-15 06:13:20+08:00").catch_up(), "2 applied");
    assert_eq!(database.rows("SELECT id FROM t ORDER BY id"), ["2", "3"]);
}

fn a_seed_raises_each_key_to_its_highest_version_and_lowers_none(server: Server) {
    let (database, pipeline) = appending(server, "every");
    assert_eq!(pipeline.feed(&records("b9")), "1 applied");
    database.run("DELETE FROM t; INSERT INTO t (id, v) VALUES ('a', 3), ('a', 5), ('b', 1), ('c', NULL)");
    pipeline.command("guard seed {} --version nope").expect(2, "has no column");
    assert_eq!(pipeline.command("guard seed {} --json").json()[0]["raised"], 1);
    assert!(pipeline.command("explain {} a").stdout.contains("was seeded at version 5"));
    assert_eq!(pipeline.feed(&records("a5 a6 a4 a5 c1")), "2 applied, 3 stale");
    assert_eq!(pipeline.feed(&records("b5")), "1 held");

    let (database, pipeline) = appending(server, "sequence");
    assert_eq!(pipeline.feed(&records("a2 a4")), "2 held");
    database.run("INSERT INTO t (id, v) VALUES ('a', 3)");
    pipeline.command("guard seed {}").expect(0, "");
    assert_eq!(
        (pipeline.feed(&[""]).as_str(), appended(&database).as_str()),
        ("1 applied, 1 stale", "a3 a4")
    );
}

fn a_seed_continues_from_where_it_was_interrupted(server: Server) {
    let (database, pipeline) =
        table(server, "region VARCHAR(9), code INT, at VARCHAR(30), PRIMARY KEY (region, code)");
    let pipeline =
        (pipeline.config("key", ["value.r", "value.code"]).config("version", "value.at as timestamp"))
            .config("columns", serde_json::json!({ "region": "value.r" }));
    let rows: Vec<String> = (0..5_000)
        .map(|n| {
            format!("('r{}', {n}, '{}')", n / 3_000, if n == 4_500 { "soon" } else { "2026-03-01 10:00:00" })
        })
        .collect();
    database.run(&format!("INSERT INTO t VALUES {}", rows.join(",")));
    pipeline.command("guard seed {}").expect(1, r#"the version of key ["r1","4500"]"#);
    database.run("UPDATE t SET at = '2026-03-01 10:00:00'");
    let seed = || {
        let result = pipeline.command("guard seed {} --json").json().remove(0);
        format!("{} {} {}", result["resumed"], result["rows"], result["raised"])
    };
    assert_eq!([seed(), seed()], ["true 904 904", "false 5000 0"]);
    assert!(pipeline.command("explain {} r1 4500").stdout.contains("seeded at version 2026-03-01T10:00:00Z"));
    pipeline.config("version", "offset").command("guard seed {}").expect(2, "a position in a log");
}
