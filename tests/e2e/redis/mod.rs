//! The `redis` plugin and the host's Redis interface, on real servers.

mod access;
mod checks;
mod cluster;
mod outages;
mod records;

use std::collections::BTreeMap;

use keylane_harness::{Database, Event, Pipeline, Process, Server};
use serde_json::{Value, json};

use crate::BINARY;

/// A new store, and a pipeline that writes each record to the hash `u:ID`.
fn caching(url: &str) -> (Database, Pipeline) {
    let database = Database::new(Server::usual());
    let pipeline = (Pipeline::new(BINARY, &database).set("plugin/use", "redis").config("table", Value::Null))
        .config("url", url)
        .config("name", "u:{value.id}");
    (database, pipeline)
}

fn fields<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
}

fn tombstone(id: impl Into<Value>) -> Value {
    json!({ "$message": { "key": { "id": id.into() }, "value": null } })
}

fn events(ids: std::ops::Range<u32>, version: u32) -> impl Iterator<Item = Event> {
    ids.map(move |id| Event::new(crate::record(id, version)))
}

/// A record that had to wait may also be read again as a duplicate, so the other counts depend on timing.
#[track_caller]
fn stop_with_nothing_held(instance: Process) {
    let outcomes = instance.terminate().outcomes();
    assert!(outcomes.contains("applied") && !outcomes.contains("held"), "{outcomes}");
}
