//! A database that keylane keeps equal to a source.

use std::collections::{BTreeMap, BTreeSet};

use keylane_harness::{Database, Pipeline, Process, Server, Topic, until};
use serde_json::Value;

use crate::BINARY;
use crate::schema::{self, Table};

pub struct Replica {
    running: Option<Process>,
    pipeline: Pipeline,
    database: Database,
    tables: Vec<Table>,
    format: &'static str,
}

impl Replica {
    /// `config` is the table plugin's.
    pub fn new(
        server: Server,
        tables: &[Table],
        topics: &[Topic],
        format: &'static str,
        config: Value,
    ) -> Self {
        let database = schema::create(server, tables);
        let names: Value = topics.iter().map(|topic| topic.name.as_str()).collect();
        let pipeline = (Pipeline::new(BINARY, &database).set("source/topics", names))
            .set("source/kafka/session.timeout.ms", 2_000)
            .set("source/format", format)
            .set("plugin/config", config);
        Self { running: None, pipeline, database, tables: tables.to_vec(), format }
    }

    /// Kills keylane if it is running, and starts it.
    pub fn restart(&mut self) {
        self.running = None;
        self.running = Some(self.pipeline.start());
    }

    pub fn await_marker(&self, marker: u64) {
        until(&format!("the replica of the format {} has the marker {marker}", self.format), || {
            self.database.number(&format!("select count(*) from markers where id = {marker}")) == 1
        });
    }

    /// Compares the replica with the source. The connector must have sent all of the source's changes.
    pub fn expect_equal_to(&mut self, source: &Database) {
        self.running.take().unwrap().terminate().expect(0, "");
        self.pipeline.catch_up();
        self.compare_with(source);
        self.restart();
    }

    pub fn expect_a_replay_to_change_nothing(mut self, source: &Database) {
        self.running = None;
        self.pipeline = self.pipeline.set("source/group", format!("{}-again", self.database.name));
        let outcomes = self.pipeline.catch_up();
        assert!(outcomes.contains("stale") && !outcomes.contains("applied"), "{outcomes}");
        self.compare_with(source);
    }

    fn compare_with(&self, source: &Database) {
        let held: BTreeSet<_> = self.pipeline.held().iter().map(|row| clip(row)).collect();
        let differences: BTreeSet<_> =
            self.tables.iter().flat_map(|table| differences(table, source, &self.database)).collect();
        assert!(
            held.is_empty() && differences.is_empty(),
            "in the format {}\nheld: {held:#?}\ndifferent: {differences:#?}",
            self.format
        );
    }
}

fn differences(table: &Table, source: &Database, replica: &Database) -> Vec<String> {
    let [source_rows, replica_rows] = [source, replica].map(|database| read(table, database));
    assert!(!source_rows.is_empty(), "the source's table {} is empty", table.name);
    let keys: BTreeSet<_> = source_rows.keys().chain(replica_rows.keys()).collect();
    let mut differences = Vec::new();
    for key in keys {
        let Some((expected, found)) = source_rows.get(key).zip(replica_rows.get(key)) else {
            let side = if source_rows.contains_key(key) { "source" } else { "replica" };
            differences.push(format!("{}: only the {side} has the row {key:?}", table.name));
            continue;
        };
        for (((name, column), expected), found) in table.columns.iter().zip(expected).zip(found) {
            if expected != found {
                differences.push(format!(
                    "{}.{name} ({}): {} became {}",
                    table.name,
                    column.sql_type,
                    clip(expected),
                    clip(found)
                ));
            }
        }
    }
    differences
}

/// Each row's cells, by the cells of its key.
fn read(table: &Table, database: &Database) -> BTreeMap<Vec<String>, Vec<String>> {
    let shown = table.columns.iter().map(|(name, column)| column.shown(database.server, name));
    // Quote each cell, so that NULL differs from the text "NULL" and no cell contains the separator `|`.
    let cells: Vec<_> = shown
        .map(|cell| {
            format!("case when {cell} is not null then concat('<', replace({cell}, '|', '(bar)'), '>') end")
        })
        .collect();
    let rows = database.rows(&format!("select {} from {}", cells.join(", "), table.name));
    let by_key = |row: &String| {
        let cells: Vec<String> = row.split('|').map(str::to_owned).collect();
        assert_eq!(cells.len(), table.columns.len());
        (cells[..table.key.len()].to_vec(), cells)
    };
    rows.iter().map(by_key).collect()
}

fn clip(text: &str) -> String {
    text.chars().take(240).collect()
}
