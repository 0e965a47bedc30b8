//! Settings that change how a stream becomes rows: deletes, updates, change logs, letter case and time zones.

mod change_logs;
mod deletes;
mod letter_case;
mod time_zones;
mod updates;

use keylane_harness::{Database, Event, Pipeline, Server, Topic};
use serde_json::{Value, json};

use crate::table;

const NONE: Value = Value::Null;

/// 2026-03-01 10:00:00 UTC, in milliseconds.
const TEN: i64 = 1_772_359_200_000;
const HOUR: i64 = 3_600_000;

/// A pipeline that reads a topic of one partition. Its database has the table `t`.
struct Setup {
    pipeline: Pipeline,
    topic: Topic,
    database: Database,
}

impl Setup {
    fn new(server: Server, columns: &str) -> Self {
        let topic = Topic::new(1);
        let (database, pipeline) = table(server, columns);
        Self { pipeline: pipeline.reading(&topic), topic, database }
    }

    /// Each source table goes to the table of its name.
    fn replicating(self, format: &str) -> Self {
        let setup = self.set("source/format", format).config("table", "{source.table}");
        setup.config("key", "source.key").config("version", "offset")
    }

    fn set(self, path: &str, value: impl Into<Value>) -> Self {
        Self { pipeline: self.pipeline.set(path, value), ..self }
    }

    fn config(self, key: &str, value: impl Into<Value>) -> Self {
        Self { pipeline: self.pipeline.config(key, value), ..self }
    }

    #[track_caller]
    fn apply(&self, events: impl IntoIterator<Item = Event>) -> String {
        self.topic.send(events);
        self.pipeline.catch_up()
    }

    #[track_caller]
    fn retry(&self, reason: &str) -> String {
        self.pipeline.command(&format!("held retry {{}} --reason {reason}")).expect(0, "");
        self.pipeline.catch_up()
    }

    /// The counts of `verify` that are not zero.
    #[track_caller]
    fn verify(&self, flags: &str) -> String {
        let finished = self.pipeline.command(&format!("verify {{}} --json{flags}"));
        let result: Value = serde_json::from_str(&finished.stdout).expect(&finished.stderr);
        let show = |name: &str| Some(format!("{} {name}", result[name].as_u64().filter(|count| *count > 0)?));
        let names =
            ["keys", "missing", "extra", "different", "unverified", "unknown_rows", "repaired", "remaining"];
        names.into_iter().filter_map(show).collect::<Vec<_>>().join(", ")
    }

    #[track_caller]
    fn rows(&self, columns: &str) -> Vec<String> {
        self.database.rows(&format!("SELECT {columns} FROM t ORDER BY id"))
    }
}

/// The type of a column that stores local times.
fn local_type(server: Server) -> &'static str {
    if server == Server::Postgres { "TIMESTAMP" } else { "DATETIME" }
}

fn upsert(id: u32, version: u32, x: &str) -> Event {
    Event::new(json!({ "id": id, "v": version, "x": x }))
}

fn tombstone(id: u32) -> Event {
    Event::tombstone(json!({ "id": id }))
}

/// Debezium's envelope, for a change that the source made at [`TEN`]. A row's `id` is its primary key.
fn change(table: &str, operation: &str, before: Value, after: Value) -> Event {
    let id = after.get("id").or(before.get("id")).cloned();
    let source = json!({ "db": "shop", "table": table, "ts_ms": TEN });
    let event = Event::new(json!({ "op": operation, "before": before, "after": after, "source": source }));
    match id {
        Some(id) => event.key(json!({ "id": id })),
        None => event,
    }
}
