//! keylane beside its peers, on one broker, database and set of records. docs/reference/performance.md has the method.
//!
//! Arguments choose works by name. `KEYLANE_BENCH_RUNS` and `KEYLANE_BENCH_RECORDS` change the sizes.

mod calls;
mod connect;
mod data;
mod idle;
mod latency;
mod opensearch;
mod report;
mod tables;
mod unguarded;
mod valkey;

use std::path::PathBuf;
use std::sync::LazyLock;

use keylane_harness::Server;

use crate::connect::Worker;
use crate::data::Load;
use crate::opensearch::OpenSearch;
use crate::report::Results;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BINARY: &str = env!("CARGO_BIN_EXE_keylane");

const KEYLANE: &str = "keylane";
const CONNECT: &str = "Kafka Connect";
const READY_MADE: &str = "ready-made SQL";
const REDUCED: &str = "reduced SQL";
const READY_MADE_BULKS: &str = "ready-made bulks";
const READY_MADE_PIPELINES: &str = "ready-made pipelines";
const TABLE_PLUGIN: &str = "the table plugin";
const BARE_LOOP: &str = "a bare rdkafka loop";

fn size(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

fn repository(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", path].iter().collect()
}

type Writer<'a> = &'a dyn Fn(&'static str, &Load, &mut Results);

/// Runs each writer once. A different writer goes first in each run.
fn take_turns(run: u64, writers: &[Writer<'_>], work: &'static str, load: &Load, results: &mut Results) {
    for writer in writers.iter().cycle().skip(run as usize).take(writers.len()) {
        writer(work, load, results);
    }
}

fn main() {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wants = |work: &str| chosen.is_empty() || chosen.iter().any(|word| word == work);
    let has_peers = std::env::var_os("KEYLANE_BENCH_NO_PEERS").is_none();
    let records = size("KEYLANE_BENCH_RECORDS", 1_000_000);
    let lazily = |make: fn(u64) -> Load, records| LazyLock::new(move || make(records));
    let [skewed, unique, cyclic, sequence, disordered] =
        [Load::skewed, Load::unique, Load::cyclic, Load::sequence, Load::disordered]
            .map(|make| lazily(make, records));
    // OpenSearch needs several times as long as a table for each new key.
    let target_unique = lazily(Load::unique, size("KEYLANE_BENCH_RECORDS", 300_000));
    let search = LazyLock::new(OpenSearch::warmed_up);
    let mut results = Results::default();
    let mut worker = None;

    for run in 0..size("KEYLANE_BENCH_RUNS", 3) {
        for (work, load) in
            [("skewed", &skewed), ("unique", &unique)].into_iter().filter(|(work, _)| wants(work))
        {
            tables::ready_made(work, Server::Mysql, load, &mut results);
            tables::keylane(work, Server::Mysql, load, &mut results);
            if has_peers {
                worker.get_or_insert_with(Worker::warmed_up).drain(work, load, &mut results);
            }
        }
        if wants("fewer-keys") {
            tables::keylane("fewer-keys", Server::Mysql, &cyclic, &mut results);
        }
        for (work, server, load) in [
            ("sequence", Server::Mysql, &sequence),
            ("skewed-postgres", Server::Postgres, &skewed),
            ("unique-postgres", Server::Postgres, &unique),
            ("sequence-postgres", Server::Postgres, &sequence),
        ] {
            if wants(work) {
                tables::ready_made(work, server, load, &mut results);
                tables::keylane(work, server, load, &mut results);
            }
        }
        for (work, load) in [("skewed-valkey", &skewed), ("unique-valkey", &target_unique)] {
            if wants(work) {
                take_turns(
                    run,
                    &[&valkey::keylane, &valkey::table, &valkey::ready_made],
                    work,
                    load,
                    &mut results,
                );
            }
        }
        for (work, load) in [("skewed-opensearch", &skewed), ("unique-opensearch", &target_unique)] {
            if wants(work) {
                let writers: [Writer<'_>; 2] =
                    [&|work, load, results| search.keylane(work, load, results), &|work, load, results| {
                        search.ready_made(work, load, results)
                    }];
                take_turns(run, &writers, work, load, &mut results);
            }
        }
        if wants("calls") {
            calls::run(has_peers, &mut results);
        }
        if wants("idle") {
            idle::run(&unique, &mut results);
        }
        if wants("steady") {
            latency::run(has_peers.then(|| &*worker.get_or_insert_with(Worker::warmed_up)), &mut results);
        }
        if wants("start") {
            latency::start(has_peers, &mut results);
        }
        if wants("disorder") {
            tables::keylane_killed(&disordered, &mut results);
            if has_peers {
                connect::killed(&disordered, &mut results);
            }
        }
    }
    drop(worker);
    let chart = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("performance.svg");
    std::fs::write(&chart, results.chart()).unwrap();
    let (table, all_met) = results.table();
    println!("\n{table}\nThe chart is {}", chart.display());
    assert!(all_met, "a target is missed");
}
