//! keylane into Valkey, beside the server's own speed and beside the `table` plugin on the same store.

use std::collections::BTreeMap;

use keylane_harness::{Database, Redis, Server, Valkey, resp};
use serde_json::{Value, json};

use crate::data::{Load, Record, as_json};
use crate::report::{Measure, Results};
use crate::{KEYLANE, READY_MADE_PIPELINES, TABLE_PLUGIN, tables, unguarded};

const COMMANDS_PER_PIPELINE: usize = 1_000;

/// Without snapshots, which would start at different points of each writer's run.
fn empty_server() -> Valkey {
    Valkey::start(&["--save", ""])
}

pub fn keylane(work: &'static str, load: &Load, results: &mut Results) {
    let server = empty_server();
    let store = Database::new(Server::Mysql);
    let config =
        json!({ "url": server.url, "name": "user:{value.id}", "key": "value.id", "version": "value.v" });
    let pipeline = tables::pipeline(&store, load).set("plugin", json!({ "use": "redis", "config": config }));
    // This puts the plugin in the compile cache.
    pipeline.command("validate {}").expect(0, "");
    tables::drain(work, KEYLANE, &pipeline, load, results);
    check(&server.client(), load);
}

pub fn table(work: &'static str, load: &Load, results: &mut Results) {
    let database = load.database(Server::Mysql);
    let pipeline = tables::pipeline(&database, load);
    pipeline.command("validate {}").expect(0, "");
    tables::drain(work, TABLE_PLUGIN, &pipeline, load, results);
    assert_eq!(load.wrong_rows(&database), 0);
}

pub fn ready_made(work: &'static str, load: &Load, results: &mut Results) {
    let server = empty_server();
    let command = |record: &Record| {
        let fields = fields(record).into_iter().flat_map(<[String; 2]>::from);
        resp::encode(&["HSET".to_owned(), name(record)].into_iter().chain(fields).collect::<Vec<_>>())
    };
    let pipeline =
        |records: &[Record]| (records.iter().flat_map(command).collect::<Vec<u8>>(), records.len());
    let rate = unguarded::rate(&load.records, COMMANDS_PER_PIPELINE, pipeline, |pipelines| {
        let client = Redis::at(&server.url);
        for (commands, count) in pipelines {
            assert!(client.pipeline(commands, *count).iter().all(Value::is_number));
        }
    });
    results.add(work, READY_MADE_PIPELINES, Measure::Rate, rate);
    check(&server.client(), load);
}

fn name((id, _): &Record) -> String {
    format!("user:{id}")
}

fn fields(record: &Record) -> BTreeMap<String, String> {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let fields: BTreeMap<String, Value> = serde_json::from_str(&as_json(record)).unwrap();
    fields.into_iter().map(|(name, value)| (name, text(value))).collect()
}

/// The server must have each key's newest record, and no other hash.
fn check(client: &Redis, load: &Load) {
    let newest = load.newest();
    assert_eq!(client.keys("user:*").len(), newest.len());
    for records in newest.chunks(COMMANDS_PER_PIPELINE) {
        let reads: Vec<u8> =
            records.iter().flat_map(|record| resp::encode(&["HGETALL", &name(record)])).collect();
        for (record, reply) in records.iter().zip(client.pipeline(&reads, records.len())) {
            assert_eq!(Redis::fields_of(reply), fields(record));
        }
    }
}
