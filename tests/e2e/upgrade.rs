//! A fleet of the last release of format 1 is replaced under load. `scripts/upgrade` supplies that release's binary.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use keylane_harness::history::{self, Effect};
use keylane_harness::{Database, Event, Pipeline, Process, Server, Topic, service, until};
use serde_json::{Value, json};

use crate::BINARY;
use crate::disorder::{SetOnDrop, await_more, send_disorder};

const KEYS: u64 = 60;

/// Keys from this number up are written only before the upgrade, so the replay finds the old release's guard
/// rows for them.
const SETTLED: u64 = 1_000;

const TABLES: [&str; 3] = ["states", "events", "replica"];

fn plain(key: u64, version: u64) -> Event {
    Event::new(json!({ "id": key, "n": version })).header("version", version)
}

/// What Debezium sends from PostgreSQL. A row is first read in a snapshot, and some rows are deleted and come back.
fn change(key: u64, version: u64) -> Event {
    let operation = match (version, (key + version) % 7) {
        (1, _) => "r",
        (_, 0) => "d",
        (_, 1) => "c",
        _ => "u",
    };
    let lsn = if operation == "r" { 1_000_000 } else { version * 1_000_000 + key * 100 };
    let source = json!({
        "connector": "postgresql", "name": "shop", "db": "shop", "schema": "public", "table": "orders",
        "snapshot": (operation == "r").to_string(), "ts_ms": 1_700_000_000_000 + lsn / 100, "txId": lsn / 100,
        "lsn": lsn, "sequence": json!([(operation != "r").then(|| (lsn - 50).to_string()), lsn.to_string()]).to_string(),
    });
    // Values whose decoding has been corrected since: a logical type in an array, and an unchanged TOASTed column.
    let note = if operation == "u" { "__debezium_unavailable_value" } else { "long" };
    let row = json!({ "id": key, "n": version, "days": [20_000 + version], "note": note });
    let (before, after) = match operation {
        "d" => (json!({ "id": key, "n": 0, "days": [], "note": "" }), Value::Null),
        _ => (Value::Null, row),
    };
    let image = |field: &str| {
        json!({ "field": field, "type": "struct", "optional": true, "fields": [
            { "field": "id", "type": "int32" },
            { "field": "n", "type": "int32" },
            { "field": "days", "type": "array", "items": { "type": "int32", "name": "io.debezium.time.Date" } },
            { "field": "note", "type": "string" },
        ] })
    };
    let schema = json!({ "type": "struct", "name": "shop.public.orders.Envelope", "fields": [image("before"), image("after")] });
    let payload = json!({ "op": operation, "before": before, "after": after, "source": source, "ts_ms": source["ts_ms"] });
    Event::new(json!({ "schema": schema, "payload": payload })).key(json!({ "id": key }))
}

/// The rows that the source table ends with.
fn source_rows(sent: &BTreeSet<Effect>) -> BTreeSet<Effect> {
    let is_last = |(key, version): &&Effect| !sent.contains(&(key.clone(), version + 1));
    let exists = |(key, version): &&Effect| {
        *version == 1 || !(key.parse::<u64>().unwrap() + version).is_multiple_of(7)
    };
    sent.iter().filter(is_last).filter(exists).cloned().collect()
}

/// A pipeline for each of `TABLES`, all in the database's folder.
fn pipelines(database: &Database, topics: &[Topic; 3]) -> [Pipeline; 3] {
    for table in ["states", "replica"] {
        database.create_watched_table(table);
    }
    database.run(&format!("CREATE TABLE events (serial {}, id INT, n INT)", database.server.serial()));

    let [states, events, replica] = [0, 1, 2].map(|index| {
        let pipeline = Pipeline::new(BINARY, database).reading(&topics[index]).set("name", TABLES[index]);
        pipeline.config("table", TABLES[index]).config("version", "header.version")
    });
    [
        states,
        events.config("write", "append").config("mode", "sequence"),
        replica.set("source/format", "debezium").config("version", "source.position"),
    ]
}

fn upgrade(server: Server) {
    let database = Database::new(server);
    let topics = [(); 3].map(|()| Topic::new(4));
    let pipelines = pipelines(&database, &topics);
    let release = service("KEYLANE_RELEASE");
    let start = |binary: &str| {
        Process::start(Command::new(binary).args(["run", "--json"]).arg(database.folder()), "")
    };
    let await_load =
        || ["states_log", "events", "replica_log"].map(|table| await_more(&database, table, 5 * KEYS));
    let events = [plain, plain, change];

    let old = [start(&release), start(&release)];
    until("both have partitions", || old.iter().all(|instance| instance.partitions() == 2));
    let settled: Vec<(u64, u64)> =
        (0..28).flat_map(|key| (1..=1 + key % 4).map(move |n| (SETTLED + key, n))).collect();
    for (topic, event) in topics.iter().zip(events) {
        topic.send(settled.iter().map(|&(key, version)| event(key, version).on(key as i32 % 4)));
        topic.await_committed();
    }

    let done = AtomicBool::new(false);
    let (mut sent, new) = std::thread::scope(|scope| {
        let topics = &topics;
        let done = &done;
        let producers = [
            scope.spawn(move || send_disorder(&topics[0], KEYS, done, plain)),
            scope.spawn(move || send_disorder(&topics[1], KEYS, done, plain)),
            scope.spawn(move || send_changes(&topics[2], done)),
        ];
        let stop_producer = SetOnDrop(done);
        await_load();
        let new = [start(BINARY), start(BINARY)];
        for instance in old {
            instance.wait().expect(1, "the guard was reset, or the store replaced");
        }
        start(&release).wait().expect(2, "upgrade keylane");
        await_load();
        drop(stop_producer);
        (producers.map(|producer| producer.join().unwrap()), new)
    });
    topics.iter().for_each(Topic::await_committed);
    until("nothing stays held", || database.number("SELECT COUNT(*) FROM keylane_held") == 0);
    for instance in new {
        instance.terminate().expect(0, "");
    }

    sent.iter_mut()
        .for_each(|sent| sent.extend(settled.iter().map(|(key, version)| (key.to_string(), *version))));
    let effects = |rows: &str| history::parse(database.rows(&format!("SELECT id, n FROM {rows}")));
    let logs =
        || ["states_log", "events", "replica_log"].map(|log| effects(&format!("{log} ORDER BY serial")));
    let written = logs();
    assert_eq!(history::check_latest(&sent[0], &written[0]), []);
    assert_eq!(history::check_every(&sent[1], &written[1]), []);
    assert_eq!(history::check_latest(&written[2].iter().cloned().collect(), &written[2]), []);

    for (topic, pipeline) in topics.iter().zip(&pipelines) {
        topic.rewind();
        let outcomes = pipeline.catch_up();
        println!("{}: {} records, replayed as {outcomes}", server.name(), topic.ends().iter().sum::<i64>());
        assert!(!outcomes.contains("applied") && !outcomes.contains("held"), "{outcomes}");
    }
    assert_eq!(database.number("SELECT COUNT(*) FROM keylane_held"), 0);
    assert_eq!(logs(), written);
    assert_eq!(BTreeSet::from_iter(effects("replica")), source_rows(&sent[2]));
}

/// Sends changes as a connector does: in order for each key, and the last round again after a restart.
fn send_changes(topic: &Topic, done: &AtomicBool) -> BTreeSet<Effect> {
    let mut sent = BTreeSet::new();
    for version in (1..).take_while(|_| !done.load(Ordering::Relaxed)) {
        let rounds = if version % 5 == 0 { vec![version, version - 1, version] } else { vec![version] };
        for round in rounds {
            topic.send((0..KEYS).map(|key| change(key, round).on(key as i32 % 4)));
        }
        sent.extend((0..KEYS).map(|key| (key.to_string(), version)));
        // This only sets the pace of the load.
        std::thread::sleep(Duration::from_millis(200));
    }
    sent
}

macro_rules! on {
    ($($name:ident $server:ident),+) => {$(
        #[test]
        #[ignore = "it needs the binary of an earlier release; run scripts/upgrade"]
        fn $name() {
            upgrade(Server::$server);
        }
    )+};
}

on!(mysql Mysql, mariadb Mariadb, postgres Postgres);
