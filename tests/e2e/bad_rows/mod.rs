//! Rows that a database refuses, keeps out or has locked. They cost few transactions, and delay no other key.

mod foreign_keys;
mod kept_out;
mod locked;
mod refused;

use keylane_harness::{AdminInstance, Event, Pipeline, Topic};
use serde_json::json;

use crate::repository;

/// Runs the pipeline on a topic that has the `events`. Returns the outcomes, and the number of transactions.
fn run_counting(pipeline: Pipeline, events: impl IntoIterator<Item = Event>) -> (Pipeline, String, u64) {
    let topic = Topic::new(1);
    topic.send(events);
    let pipeline = pipeline.reading(&topic);
    let instance = AdminInstance::start(&pipeline);
    topic.await_committed();
    let transactions = instance.metric("transaction_seconds_count", "").unwrap() as u64;
    (pipeline, instance.process.terminate().outcomes(), transactions)
}

/// The first release's `table` stands for a user's plugin: it doesn't say which record a row comes from.
fn with_released_plugin(pipeline: Pipeline) -> Pipeline {
    pipeline
        .set("plugin/use", repository("tests/compatibility/1/table.wasm").to_str())
        .set("allow", json!({ "tables": ["t"] }))
}
