//! keylane into a table, and the database's own speed with no guard and no Kafka.

use std::collections::BTreeMap;
use std::time::Instant;

use keylane_harness::{Database, Pipeline, Server, until};
use serde_json::json;

use crate::data::{Load, NAMES, Record, as_sql};
use crate::report::{Measure, Results};
use crate::{BINARY, KEYLANE, READY_MADE, REDUCED, unguarded};

/// The unguarded writer's statements are as large as keylane's batches.
const ROWS_PER_STATEMENT: usize = 2_048;

/// With every setting at its default.
pub fn pipeline(database: &Database, load: &Load) -> Pipeline {
    let pipeline =
        Pipeline::new(BINARY, database).reading(&load.topic).set("source/group", database.name.as_str());
    let pipeline = pipeline.set("source/kafka", json!({}));
    if load.appends { pipeline.config("mode", "sequence").config("write", "append") } else { pipeline }
}

/// Runs a pipeline until it has read the whole load.
pub fn drain(
    work: &'static str,
    writer: &'static str,
    pipeline: &Pipeline,
    load: &Load,
    results: &mut Results,
) {
    let started = Instant::now();
    let run = pipeline.command("run {} --until-caught-up --json").expect(0, "");
    let seconds = started.elapsed().as_secs_f64();
    let records = load.records.len() as f64;
    results.add(work, writer, Measure::Rate, records / seconds);
    results.add(work, writer, Measure::Memory, run.peak_megabytes as f64);
    results.add(work, writer, Measure::Cpu, 1e6 * run.cpu_seconds / records);
}

pub fn keylane(work: &'static str, server: Server, load: &Load, results: &mut Results) {
    let database = load.database(server);
    drain(work, KEYLANE, &pipeline(&database, load), load, results);
    assert_eq!(load.wrong_rows(&database), 0);
    if work.starts_with("unique") {
        let sizes = if server == Server::Postgres {
            "SELECT pg_total_relation_size('keylane_guard')"
        } else {
            database.run("ANALYZE TABLE keylane_guard");
            "SELECT data_length + index_length FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'keylane_guard'"
        };
        results.add(
            work,
            KEYLANE,
            Measure::StoreBytes,
            database.number(sizes) as f64 / load.records.len() as f64,
        );
    }
}

pub fn ready_made(work: &'static str, server: Server, load: &Load, results: &mut Results) {
    results.add(work, READY_MADE, Measure::Rate, write_ready_made(server, load, usize::MAX));
    if work == "skewed-postgres" {
        results.add(work, REDUCED, Measure::Rate, write_ready_made(server, load, 1));
    }
}

/// PostgreSQL refuses an upsert that has one key twice. So there a transaction has a statement of each
/// key's first row, one of each key's second, and so on, for no more than a key's last `most` rows.
fn rounds(rows: &[Record], most: usize) -> Vec<Vec<Record>> {
    let (mut by_key, mut rounds) = (BTreeMap::<u64, Vec<Record>>::new(), Vec::<Vec<Record>>::new());
    rows.iter().for_each(|row| by_key.entry(row.0).or_default().push(*row));
    for rows in by_key.values().map(|rows| &rows[rows.len().saturating_sub(most)..]) {
        rounds.resize(rounds.len().max(rows.len()), Vec::new());
        rounds.iter_mut().zip(rows).for_each(|(round, row)| round.push(*row));
    }
    rounds
}

fn write_ready_made(server: Server, load: &Load, most: usize) -> f64 {
    let database = load.database(server);
    let mut records = load.records.clone();
    let tail = if load.appends { String::new() } else { server.overwriting(&NAMES[1..]) };
    if load.appends {
        records.sort_unstable();
    }
    let statement = |rows: &[Record]| {
        format!(
            "INSERT INTO t ({}) VALUES {} {tail};",
            NAMES.join(","),
            rows.iter().map(as_sql).collect::<Vec<_>>().join(",")
        )
    };
    let transaction = |rows: &[Record]| match server {
        Server::Postgres if !load.appends => {
            rounds(rows, most).iter().map(|round| statement(round)).collect()
        }
        _ => statement(rows),
    };
    let rate = unguarded::rate(&records, ROWS_PER_STATEMENT, transaction, |statements: &[String]| {
        let mut session = database.session();
        if server.speaks_mysql() {
            session.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED");
        }
        statements.iter().for_each(|statement| session.run(statement));
    });
    assert_eq!(load.wrong_rows(&database), 0);
    rate
}

/// A writer is killed once this returns.
pub fn await_a_third(load: &Load, group: &str) {
    until("a third is committed", || {
        3 * load.topic.committed_by(group).iter().sum::<i64>() >= load.records.len() as i64
    });
}

pub fn keylane_killed(load: &Load, results: &mut Results) {
    let database = load.database(Server::Mysql);
    let pipeline = pipeline(&database, load)
        .set("source/kafka", json!({ "session.timeout.ms": 3_000, "heartbeat.interval.ms": 500 }));
    let first = pipeline.start();
    await_a_third(load, &database.name);
    drop(first);
    pipeline.catch_up();
    results.add("disorder", KEYLANE, Measure::WrongRows, load.wrong_rows(&database) as f64);
}
