//! End-to-end tests: the `keylane` binary, on real Kafka and real databases.

mod admin;
mod audit;
mod bad_rows;
mod binary_keys;
mod calls;
mod changes;
mod commands;
mod compatibility;
mod connect_clients;
mod copies;
mod cutover;
mod database_errors;
mod debezium;
mod disorder;
mod docs;
mod epochs;
mod every;
mod examples;
mod failing_calls;
mod fenced_plugins;
mod fleet;
mod groups;
mod held;
mod held_in_bulk;
mod import;
mod init;
mod kafka;
mod keys;
mod languages;
mod limits;
mod long_queues;
mod migration;
mod outages;
mod page;
mod pending;
mod plugins;
mod projects;
mod recreation;
mod redis;
mod registry;
mod reload;
mod repair;
mod rest;
mod samples;
mod schema;
mod search;
mod secrets;
mod secured_kafka;
mod secured_store;
mod sequence;
mod states;
mod steps;
mod streams;
mod table;
mod table_settings;
mod too_high;
mod transforms;
mod trials;
mod upgrade;
mod values;
mod verify;
mod webhook;

use std::path::PathBuf;

use keylane_harness::{Database, Endpoint, Pipeline, Server};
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

/// Like [`table`], for the plugin in `tests/probe` and its table `effects`.
fn probe(server: Server) -> (Database, Pipeline) {
    let database = Database::new(server);
    database.run(&format!("CREATE TABLE effects (n {}, k VARCHAR(50), v VARCHAR(50))", server.serial()));
    let pipeline = (Pipeline::new(BINARY, &database).config("table", Value::Null))
        .set("plugin/use", repository("tests/probe/probe.wasm").to_str())
        .set("allow", json!({ "tables": ["effects"], "raw_sql": true }));
    (database, pipeline)
}

/// Like [`table`], for a table that is appended to and whose `n` numbers the rows. An `x` of over 20
/// characters doesn't fit.
fn appending(server: Server, mode: &str) -> (Database, Pipeline) {
    let columns = format!(
        "n {}, id VARCHAR(20), v BIGINT, x VARCHAR(30), CONSTRAINT short CHECK (LENGTH(x) <= 20)",
        server.serial()
    );
    let (database, pipeline) = table(server, &columns);
    (database, pipeline.config("write", "append").config("mode", mode))
}

/// The appended rows as `a1 a2 b1`: sorted by key, and within a key in the order that they were written.
fn appended(database: &Database) -> String {
    database.rows("SELECT id, v FROM t ORDER BY id, n").join(" ").replace('|', "")
}

/// Records from words such as `a2`, which is the key `a` at version 2. The rest of a word goes into `x`, and
/// `!` is a value that doesn't fit.
fn records(words: &str) -> Vec<Value> {
    let record = |word: &str| {
        let (id, rest) = word.split_at(1);
        let (version, x) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
        json!({ "id": id, "v": version.parse::<u64>().ok(), "x": x.replace('!', &"poison".repeat(4)) })
    };
    words.split(' ').map(record).collect()
}

/// A new database, and a pipeline that calls `endpoint`.
fn calling(server: Server, endpoint: &Endpoint) -> (Database, Pipeline) {
    let database = Database::new(server);
    let pipeline = Pipeline::new(BINARY, &database).calling(&endpoint.url);
    (database, pipeline)
}

fn effects(database: &Database) -> Vec<String> {
    database.rows("SELECT k, v FROM effects ORDER BY k, n")
}

fn record(id: impl Into<Value>, version: impl Into<Value>) -> Value {
    json!({ "id": id.into(), "v": version.into() })
}
