//! End-to-end tests: the `keylane` binary, on real Kafka and real databases.

mod chaos;
mod commands;
mod examples;
mod kafka;
mod keys;
mod outages;
mod plugins;
mod table;

use std::path::PathBuf;

use keylane_harness::{Database, Pipeline, Server};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_keylane");

/// The usual columns of the table `t`.
const COLUMNS: &str = "id BIGINT PRIMARY KEY, v BIGINT, x VARCHAR(20)";

fn repository(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", path].iter().collect()
}

/// A new database with the table `t`, and a pipeline that writes to it.
fn table(server: Server, columns: &str) -> (Database, Pipeline) {
    let database = Database::new(server);
    database.run(&format!("CREATE TABLE t ({columns})"));
    let pipeline = Pipeline::new(BINARY, &database);
    (database, pipeline)
}

/// The same for the plugin in `tests/probe`, and its table `effects`.
fn probe(server: Server) -> (Database, Pipeline) {
    let database = Database::new(server);
    database.run(&format!("CREATE TABLE effects (n {}, k VARCHAR(50), v VARCHAR(50))", server.serial()));
    let pipeline = (Pipeline::new(BINARY, &database).config("table", Value::Null))
        .set("plugin/use", repository("tests/probe/probe.wasm").to_str())
        .set("allow", json!({ "tables": ["effects"], "raw_sql": true }));
    (database, pipeline)
}

fn effects(database: &Database) -> Vec<String> {
    database.rows("SELECT k, v FROM effects ORDER BY k, n")
}

fn record(id: impl Into<Value>, version: impl Into<Value>) -> Value {
    json!({ "id": id.into(), "v": version.into() })
}
