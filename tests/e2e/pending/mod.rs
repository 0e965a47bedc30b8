//! The pending record of an external call, records that are `lost`, and what the commands do with fences.

mod fenced;
mod lost;
mod repairs;
mod usual;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use keylane_harness::{Call, Database, Endpoint, Event, Pipeline, Reply, Server, Topic, until};
use serde_json::Value;

use crate::{calling, records};

/// Keeps a receiver from answering until the test opens it.
#[derive(Clone, Default)]
struct Gate(Arc<AtomicBool>);

impl Gate {
    fn open(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn pass(&self) {
        until("the gate is open", || self.0.load(Ordering::Relaxed));
    }
}

/// A webhook whose calls for the key `x` wait at the gate. Its leases last an hour, so no test can wait for one.
struct Setup {
    gate: Gate,
    endpoint: Endpoint,
    database: Database,
    topic: Topic,
    pipeline: Pipeline,
}

impl Setup {
    fn new(server: Server, partitions: i32) -> Self {
        let gate = Gate::default();
        let receivers_gate = gate.clone();
        let endpoint = Endpoint::new(move |call| {
            if call.key == "x" {
                receivers_gate.pass();
            }
            Reply::status(200)
        });
        let (database, pipeline) = calling(server, &endpoint);
        let topic = Topic::new(partitions);
        let pipeline = (pipeline.reading(&topic).set("limits/concurrency", 1))
            .set("limits/call_timeout", "1h")
            .config("timeout", "1h");
        Self { gate, endpoint, database, topic, pipeline }
    }

    /// `a1` is applied, and `a2` is pending at offset 2 of partition 0. Its instance stopped before making that call.
    fn with_pending(server: Server, partitions: i32) -> Self {
        let setup = Self::new(server, partitions);
        let Self { gate, endpoint, topic, pipeline, .. } = &setup;
        let mut instance = pipeline.start();
        send(topic, 0, "a1");
        topic.await_committed();
        send(topic, 0, "x1");
        until("the only caller is busy", || endpoint.arrivals() == 2);
        send(topic, 0, "a2");
        await_pending(pipeline, "a");
        instance.signal("TERM");
        instance.await_log("stopping once");
        gate.open();
        assert_eq!(instance.wait().outcomes(), "2 applied");
        setup
    }
}

fn send(topic: &Topic, partition: i32, words: &str) {
    topic.send(records(words).into_iter().map(|record| Event::new(record).on(partition)));
}

/// The calls for records, without the plugin's checks of its target.
fn writes(endpoint: &Endpoint) -> Vec<Call> {
    endpoint.calls().into_iter().filter(|call| !call.key.is_empty()).collect()
}

/// The versions of `key` that the receiver has accepted, in the order that they arrived.
fn accepted(endpoint: &Endpoint, key: &str) -> Vec<u64> {
    let calls = writes(endpoint).into_iter().filter(|call| call.key == key && call.status == Some(200));
    calls.map(|call| call.version.parse().unwrap()).collect()
}

#[track_caller]
fn result(pipeline: &Pipeline, words: &str) -> Value {
    pipeline.command(&format!("{words} --json")).json().remove(0)
}

#[track_caller]
fn explain(pipeline: &Pipeline, key: &str) -> Value {
    result(pipeline, &format!("explain {{}} {key}"))
}

#[track_caller]
fn await_pending(pipeline: &Pipeline, key: &str) {
    until("the record is pending", || !explain(pipeline, key)["pending"].is_null());
}

/// Runs the command at the end of the advice for the `lost` record of `key`.
#[track_caller]
fn follow_advice(pipeline: &Pipeline, key: &str) {
    let row = result(pipeline, &format!("held list {{}} --reason lost --key {key}"));
    let (_, command) = row["advice"].as_str().unwrap().rsplit_once(": keylane ").unwrap();
    assert_eq!(result(pipeline, command)["skipped"], 1);
}
