//! The tables that a source and its replicas both have.

use keylane_harness::{Database, Server};

use crate::columns::{self, Column};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Connector {
    Debezium,
    Canal,
    Maxwell,
}

#[derive(Clone)]
pub struct Table {
    pub name: &'static str,
    /// The first columns are the primary key's.
    pub key: Vec<&'static str>,
    /// Each column with its name.
    pub columns: Vec<(String, Column)>,
    /// Whether the workload updates its primary key.
    pub updates_key: bool,
    /// Whether PostgreSQL logs its rows' old values.
    pub has_full_identity: bool,
}

/// Few enough that transactions collide.
const IDS: &[&str] = &["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12"];

pub fn tables(server: Server, connector: Connector) -> Vec<Table> {
    let id = [("id", Column::new("int", IDS))];
    let large = columns::large(server);
    let mut tables = vec![
        Table::new("kinds", &id, &columns::every_type(server, connector)),
        Table::new(
            "pairs",
            &columns::compound_key(server),
            &[Column::new("int not null", &["0", "1", "2", "3"])],
        ),
        Table { has_full_identity: true, ..Table::new("documents", &id, &large) },
    ];
    if server == Server::Postgres {
        // Under the default replica identity, the connector loses a TOASTed value when its row's key changes.
        tables.push(Table { updates_key: false, ..Table::new("toasted", &id, &large) });
    }
    tables
}

/// A new database with these tables, and the table of [markers](crate::workload::Workload::insert_marker).
pub fn create(server: Server, tables: &[Table]) -> Database {
    let database = Database::new(server);
    if server == Server::Postgres {
        database.run(columns::POSTGRES_TYPES);
    }
    for table in tables {
        let columns: Vec<_> =
            table.columns.iter().map(|(name, column)| format!("{name} {}", column.sql_type)).collect();
        let name = table.name;
        database.run(&format!(
            "create table {name} ({}, primary key ({}))",
            columns.join(", "),
            table.key.join(", ")
        ));
        if server == Server::Postgres && table.has_full_identity {
            database.run(&format!("alter table {name} replica identity full"));
        }
    }
    database.run("create table markers (id int primary key)");
    database
}

impl Table {
    fn new(name: &'static str, key: &[(&'static str, Column)], others: &[Column]) -> Self {
        let key_columns = key.iter().map(|(name, column)| (name.to_string(), *column));
        let others = others.iter().enumerate().map(|(index, column)| (format!("c{index}"), *column));
        Self {
            name,
            key: key.iter().map(|(name, _)| *name).collect(),
            columns: key_columns.chain(others).collect(),
            updates_key: true,
            has_full_identity: false,
        }
    }
}
