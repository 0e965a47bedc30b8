//! A slow endpoint, from one partition.

use std::process::Command;
use std::time::Duration;

use keylane_harness::{Database, Endpoint, Pipeline, Process, Reply, Server, Topic, history, service, until};

use crate::data::{Record, event};
use crate::report::{Measure, Results};
use crate::{BINARY, KEYLANE, repository};

const KEYS: u64 = 5_000;
const VERSIONS: u64 = 12;
const LATENCY: Duration = Duration::from_millis(50);
const CONCURRENCY: u32 = 256;

/// The first calls warm a writer up, and are not counted.
const WARM_UP: usize = 20_000;

fn records() -> impl Iterator<Item = Record> {
    (1..=VERSIONS).flat_map(|version| (0..KEYS).map(move |key| (key, version)))
}

pub fn run(has_peers: bool, results: &mut Results) {
    let database = Database::new(Server::Mysql);
    let topic = Topic::new(1);
    topic.send(records().map(|record| event(&record).on(0).header("version", record.1)));
    results.add("calls", "the limit", Measure::Rate, f64::from(CONCURRENCY) / LATENCY.as_secs_f64());
    let keylane = |url: &str| {
        Pipeline::new(BINARY, &database)
            .calling(url)
            .reading(&topic)
            .set("limits/concurrency", CONCURRENCY)
            .start()
    };
    results.add("calls", KEYLANE, Measure::Rate, rate(keylane));
    let peer = |url: &str| {
        let mut java = Command::new("java");
        java.args(["-cp", &format!("{}/*", service("PARALLEL_CONSUMER_JARS"))])
            .arg(repository("tests/bench/peers/ParallelCalls.java"));
        Process::start(java.args([&service("KAFKA_BROKERS"), &topic.name, url, &CONCURRENCY.to_string()]), "")
    };
    if has_peers {
        results.add("calls", "Parallel Consumer", Measure::Rate, rate(peer));
    }
}

fn rate(start: impl FnOnce(&str) -> Process) -> f64 {
    let endpoint = Endpoint::new(|_| {
        std::thread::sleep(LATENCY);
        Reply::status(200)
    });
    let _writer = start(&endpoint.url);
    until("every call has come", || endpoint.arrivals() as u64 >= KEYS * VERSIONS);
    until("every call is answered", || endpoint.count(|call| call.status.is_none()) == 0);
    let sent = records().map(|(key, version)| (key.to_string(), version)).collect();
    assert_eq!((history::check_every(&sent, &endpoint.accepted()), endpoint.overlaps()), (vec![], 0));
    let calls = endpoint.calls();
    (calls.len() - WARM_UP) as f64 / (calls[calls.len() - 1].arrived - calls[WARM_UP].arrived).as_secs_f64()
}
