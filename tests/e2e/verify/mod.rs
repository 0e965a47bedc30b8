//! `keylane verify`.

mod false_alarms;
mod repairs;

use keylane_harness::{Database, Event, Pipeline, Server, Topic};
use serde_json::{Value, json};

use crate::{appending, probe, table};

const COLUMNS: &str =
    "id BIGINT PRIMARY KEY, v BIGINT, x VARCHAR(20) CHECK (x <> 'refused'), y VARCHAR(20), note VARCHAR(20)";

/// The counts of a result, in the order in which [`Setup::verify`] shows them.
const COUNTS: [&str; 11] = [
    "keys",
    "missing",
    "extra",
    "different",
    "pending",
    "held",
    "unverified",
    "unknown_rows",
    "repaired",
    "incomplete",
    "remaining",
];

struct Setup {
    pipeline: Pipeline,
    topic: Topic,
    database: Database,
}

impl Setup {
    fn new(server: Server) -> Self {
        Self::with(server, COLUMNS, 1)
    }

    fn with(server: Server, columns: &str, partitions: i32) -> Self {
        let topic = Topic::new(partitions);
        let (database, pipeline) = table(server, columns);
        Self { pipeline: pipeline.reading(&topic), topic, database }
    }

    fn set(self, path: &str, value: impl Into<Value>) -> Self {
        Self { pipeline: self.pipeline.set(path, value), ..self }
    }

    #[track_caller]
    fn apply(&self, events: impl IntoIterator<Item = Event>) {
        self.topic.send(events);
        self.pipeline.catch_up();
    }

    #[track_caller]
    fn result(&self, flags: &str, code: i32) -> Value {
        let finished = self.pipeline.command(&format!("verify {{}} --json{flags}"));
        assert_eq!(finished.code, Some(code), "{}\n{}", finished.stdout, finished.stderr);
        serde_json::from_str(&finished.stdout).unwrap()
    }

    /// Expects the exit `code`, and returns the counts that are not zero.
    #[track_caller]
    fn verify(&self, code: i32) -> String {
        counts(&self.result("", code))
    }

    #[track_caller]
    fn repair(&self, code: i32) -> String {
        counts(&self.result(" --repair --yes", code))
    }

    fn rows(&self, columns: &str) -> String {
        self.database.rows(&format!("SELECT {columns} FROM t ORDER BY id")).join(" ")
    }
}

fn counts(result: &Value) -> String {
    let show = |name: &str| Some(format!("{} {name}", result[name].as_u64().filter(|count| *count > 0)?));
    COUNTS.into_iter().filter_map(show).collect::<Vec<_>>().join(", ")
}

fn set_x(id: u64, version: u64, x: &str) -> Event {
    Event::new(json!({ "id": id, "v": version, "x": x }))
}

fn set_y(id: u64, version: u64, y: &str) -> Event {
    Event::new(json!({ "id": id, "v": version, "y": y }))
}

fn delete(id: u64) -> Event {
    Event::tombstone(json!({ "id": id }))
}

#[test]
fn other_plugins_and_modes_are_refused_with_the_cause() {
    let refuse = |pipeline: &Pipeline, cause: &str| drop(pipeline.command("verify {}").expect(2, cause));
    let (_database, pipeline) = probe(Server::usual());
    refuse(&pipeline, "only with the bundled plugin `table`");
    let (_database, pipeline) = appending(Server::Sqlite, "every");
    refuse(&pipeline, "only in mode `latest`");
    refuse(&pipeline.config("mode", "latest"), "`write: append` adds a row for each record");
    refuse(&Setup::new(Server::Sqlite).pipeline, "has never run");
}
