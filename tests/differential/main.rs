//! The differential test: a replica that keylane fills from a real change stream equals its source.
//!
//! A seeded random workload runs on a real database, in rounds. A real connector captures the changes. The
//! connector and keylane are both killed during the run. `scripts/differential` runs many rounds.

mod binlog;
mod canal;
mod columns;
mod debezium;
mod import;
mod maxwell;
mod replica;
mod schema;
mod shop;
mod workload;

use keylane_harness::{Database, Server, on_servers};
use serde_json::json;

use crate::replica::Replica;
use crate::schema::{Connector, Table};
use crate::workload::Workload;

const BINARY: &str = env!("CARGO_BIN_EXE_keylane");

/// Options for a JVM that runs for only seconds.
const JAVA_OPTIONS: [&str; 5] =
    ["-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC", "-Dfile.encoding=UTF-8"];

on_servers!(remote: debezium_as_envelopes_and_flattened);

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

fn debezium_as_envelopes_and_flattened(server: Server) {
    let tables = schema::tables(server, Connector::Debezium);
    let source = schema::create(server, &tables);
    let keyed_by_id: Vec<Table> = tables.iter().filter(|table| table.key == ["id"]).cloned().collect();
    let debezium = debezium::Debezium::new(&source, &tables, &keyed_by_id);
    let mut workload = Workload::new(&source, &tables);
    // These rows are read by the connectors' snapshots.
    workload.run_round();

    let by_position = json!({ "table": "{source.table}", "key": "source.key", "version": "source.position" });
    let by_offset = json!({ "table": "{value.__table}", "key": "value.id", "version": "offset" });
    let replicas = [
        Replica::new(server, &tables, &debezium.envelopes.topics, "debezium", by_position),
        Replica::new(server, &keyed_by_id, &debezium.flattened.topics, "connect-json", by_offset),
    ];
    replicate(&source, workload, replicas, server == Server::Mysql, || debezium.start());
}

#[test]
fn canal() {
    let tables = schema::tables(Server::Mysql, Connector::Canal);
    let source = schema::create(Server::Mysql, &tables);
    let canal = canal::Canal::new(&source);
    let config = json!({ "table": "{source.table}", "key": "source.key", "version": "offset" });
    let replica = Replica::new(Server::Mysql, &tables, std::slice::from_ref(&canal.topic), "canal", config);
    replicate(&source, Workload::new(&source, &tables), [replica], false, || canal.start());
}

#[test]
fn maxwell() {
    let tables = schema::tables(Server::Mysql, Connector::Maxwell);
    let source = schema::create(Server::Mysql, &tables);
    let maxwell = maxwell::Maxwell::new(&source);
    let config = json!({ "table": "{source.table}", "key": "source.key", "version": "source.position" });
    let replica =
        Replica::new(Server::Mysql, &tables, std::slice::from_ref(&maxwell.topic), "maxwell", config);
    replicate(&source, Workload::new(&source, &tables), [replica], false, || maxwell.start());
}

/// The replicas are compared after each round. keylane is killed in every round. The connector is killed in
/// every second round, after it has sent changes and before it has saved their position.
fn replicate<C, const N: usize>(
    source: &Database,
    mut workload: Workload<'_>,
    mut replicas: [Replica; N],
    reads_compressed: bool,
    start_connector: impl Fn() -> C,
) {
    let mut connector = start_connector();
    replicas.iter_mut().for_each(Replica::restart);
    let last_round = setting("KEYLANE_DIFFERENTIAL_ROUNDS", 3);
    for round in 1..=last_round {
        // A compressed transaction that is sent twice may be held, so the connector is not killed after one.
        workload.compresses = reads_compressed && round == last_round;
        let halfway = workload.next_marker();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                workload.run_round();
                workload.insert_marker();
                workload.run_round();
            });
            for replica in &mut replicas {
                replica.await_marker(halfway);
                replica.restart();
            }
        });
        if round % 2 == 0 && round < last_round {
            drop(connector);
            connector = start_connector();
        }
        let marker = workload.insert_marker();
        replicas.iter().for_each(|replica| replica.await_marker(marker));
        replicas.iter_mut().for_each(|replica| replica.expect_equal_to(source));
    }
    drop(connector);
    replicas.into_iter().for_each(|replica| replica.expect_a_replay_to_change_nothing(source));
}
