//! Parts of real change streams that are easy to misread: positions, old rows, and flattened rows.

mod flattened;
mod old_rows;
mod positions;
mod tombstones;
mod warnings;

use keylane_harness::{Database, Event, Pipeline, Server, Topic};
use serde_json::{Value, json};

use crate::table;

const COLUMNS: &str = "id BIGINT PRIMARY KEY, v BIGINT, x VARCHAR(40), y VARCHAR(40)";

/// A pipeline that reads a topic of one partition into the table `t`.
struct Stream {
    pipeline: Pipeline,
    topic: Topic,
    database: Database,
}

impl Stream {
    fn new(format: &str, version: &str) -> Self {
        Self::into_columns(COLUMNS, format, version)
    }

    fn into_columns(columns: &str, format: &str, version: &str) -> Self {
        let topic = Topic::new(1);
        let (database, pipeline) = table(Server::usual(), columns);
        let pipeline = pipeline.reading(&topic).set("source/format", format).config("version", version);
        Self { pipeline, topic, database }
    }

    fn set(self, path: &str, value: impl Into<Value>) -> Self {
        Self { pipeline: self.pipeline.set(path, value), ..self }
    }

    /// Sends the events, runs the pipeline until it has caught up, and returns the outcomes.
    #[track_caller]
    fn apply(&self, events: impl IntoIterator<Item = Event>) -> String {
        self.topic.send(events);
        self.pipeline.catch_up()
    }

    #[track_caller]
    fn expect_rows(&self, columns: &str, expected: &[&str]) {
        assert_eq!(self.database.rows(&format!("SELECT {columns} FROM t ORDER BY id")), expected);
    }

    #[track_caller]
    fn expect_a_replay_to_change_nothing(&self) {
        self.topic.rewind();
        let outcomes = self.pipeline.catch_up();
        assert!(!outcomes.contains("applied") && !outcomes.contains("held"), "{outcomes}");
    }
}

/// Debezium's envelope, with the row's `id` as its Kafka key. It is sent at the source's time.
fn envelope(source: Value, before: Value, after: Value) -> Event {
    let op = match (before.is_null(), after.is_null()) {
        (_, true) => "d",
        (true, false) => "c",
        (false, false) => "u",
    };
    envelope_of(op, source, before, after)
}

fn envelope_of(op: &str, source: Value, before: Value, after: Value) -> Event {
    let key = json!({ "id": after.get("id").unwrap_or(&before["id"]) });
    let sent = source["ts_ms"].clone();
    Event::new(json!({ "op": op, "before": before, "after": after, "source": source, "ts_ms": sent }))
        .key(key)
}

/// The `source` of a change in PostgreSQL's transaction `txid`, which commits in that millisecond.
fn wal(txid: i64, previous_commit: i64, lsn: i64) -> Value {
    let sequence = json!([previous_commit.to_string(), lsn.to_string()]).to_string();
    json!({ "name": "shop", "table": "t", "ts_ms": txid, "txId": txid, "sequence": sequence, "lsn": lsn })
}

/// The `source` of a change in MySQL's binary log.
fn binlog(file: u32, pos: i64, row: u32, seconds: i64) -> Value {
    json!({ "table": "t", "server_id": 1, "file": format!("bin.{file:06}"), "pos": pos, "row": row, "ts_ms": seconds * 1_000 })
}

fn maxwell(kind: &str, position: &str, seconds: i64, data: Value, old: Value) -> Event {
    let mut event =
        json!({ "database": "d", "table": "t", "type": kind, "ts": seconds, "commit": true, "data": data });
    event["position"] = position.into();
    if !old.is_null() {
        event["old"] = old;
    }
    Event::new(event)
}

fn row(id: u32, x: &str) -> Value {
    json!({ "id": id, "x": x })
}

const NONE: Value = Value::Null;
