//! A topic of numbered records, and pipelines that must append each of them once and in order.

use std::collections::BTreeSet;

use keylane_harness::history::{self, Effect};
use keylane_harness::{Database, Event, Pipeline, Server, Topic, until};
use serde_json::{Value, json};

use crate::brokers::Brokers;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Eager,
    Cooperative,
    Consumer,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Eager, Self::Cooperative, Self::Consumer];

    fn settings(self) -> Value {
        let classic =
            |assignor| json!({ "partition.assignment.strategy": assignor, "heartbeat.interval.ms": 500 });
        match self {
            Self::Eager => classic("range"),
            Self::Cooperative => classic("cooperative-sticky"),
            Self::Consumer => json!({ "group.protocol": "consumer" }),
        }
    }
}

pub struct Stream {
    pub topic: Topic,
    brokers: String,
    /// Each key is the number of its partition.
    sent: BTreeSet<Effect>,
    version: u64,
}

/// A pipeline with its own group and database.
pub struct Sink {
    pub pipeline: Pipeline,
    pub protocol: Protocol,
    database: Database,
}

impl Stream {
    pub fn new(brokers: &Brokers, replicas: &[&[i32]], settings: &[(&str, &str)]) -> Self {
        let topic = Topic::replicated(&brokers.addresses, replicas, settings);
        Self { topic, brokers: brokers.addresses.clone(), sent: BTreeSet::new(), version: 0 }
    }

    /// The pipeline is in mode `every`, so a record that is read out of order is held, and
    /// [`Sink::await_all`] fails.
    pub fn sink(&self, protocol: Protocol) -> Sink {
        let database = Database::new(Server::usual());
        database.create_log("t");
        let pipeline = Pipeline::new(env!("CARGO_BIN_EXE_keylane"), &database)
            .set("source", json!({ "brokers": self.brokers, "topics": [self.topic.name] }))
            .set("source/kafka", protocol.settings())
            .config("table", "t_log")
            .config("version", "value.n")
            .config("write", "append")
            .config("mode", "every");
        Sink { pipeline, protocol, database }
    }

    /// Sends `count` records to each of `partitions`, and returns once Kafka has them.
    pub fn send(&mut self, partitions: &[i32], count: u64) {
        let mut events = Vec::new();
        for _ in 0..count {
            self.version += 1;
            for &partition in partitions {
                self.sent.insert((partition.to_string(), self.version));
                events.push(Event::new(json!({ "id": partition, "n": self.version })).on(partition));
            }
        }
        self.topic.send(events);
    }

    /// Waits until each partition has exactly these replicas in sync, and one of them is its leader.
    #[track_caller]
    pub fn await_in_sync(&self, brokers: &[i32]) {
        until(&format!("the replicas in sync are {brokers:?}"), || {
            self.topic
                .leaders()
                .iter()
                .all(|(leader, in_sync)| in_sync == brokers && brokers.contains(leader))
        });
    }
}

impl Sink {
    pub fn with(self, setting: &str, value: &str) -> Self {
        Self { pipeline: self.pipeline.set(&format!("source/kafka/{setting}"), value), ..self }
    }

    pub fn rows(&self) -> usize {
        self.database.number("SELECT COUNT(*) FROM t_log") as usize
    }

    #[track_caller]
    pub fn await_rows(&self, rows: usize) {
        until(&format!("{:?} has {rows} rows", self.protocol), || self.rows() >= rows);
    }

    /// Waits until the pipeline has applied everything that was sent, and asserts that it did so once and in
    /// order.
    #[track_caller]
    pub fn await_all(&self, stream: &Stream) {
        self.await_rows(stream.sent.len());
        let effects = self.database.logged("t");
        let violations = history::check_every(&stream.sent, &effects);
        assert!(violations.is_empty(), "{:?}: {violations:?}", self.protocol);
    }

    /// The offsets of the pipeline's group, which has the pipeline's name.
    pub fn committed(&self, stream: &Stream) -> Vec<i64> {
        stream.topic.committed_by(&self.database.name)
    }

    #[track_caller]
    pub fn await_committed(&self, stream: &Stream) {
        let ends = stream.topic.ends();
        until(&format!("{:?} has committed everything", self.protocol), || self.committed(stream) == ends);
    }

    pub fn rewind(&self, stream: &Stream) {
        stream.topic.rewind_group(&self.database.name);
    }
}
