//! Values that don't fit, and rows that the database rejects.

use keylane_harness::{Database, Event, Pipeline, Server, on_servers};
use serde_json::{Value, json};

use super::{run_counting, with_released_plugin};
use crate::{effects, probe, table};

on_servers!(all: values_that_do_not_fit_are_found_together, rows_that_the_database_rejects_are_found_together);

const TYPED_COLUMNS: &str = "id BIGINT PRIMARY KEY, v BIGINT, n INT, day DATE";

/// The keys of the held records, which must all be `failed`.
fn failed_keys(pipeline: &Pipeline) -> Vec<u64> {
    let key_of = |row: &String| row.strip_prefix("failed ")?.split_once(':')?.0.parse().ok();
    let mut keys: Vec<u64> = pipeline.held().iter().map(|row| key_of(row).expect(row)).collect();
    keys.sort_unstable();
    keys
}

fn stored_keys(database: &Database) -> Vec<u64> {
    database.rows("SELECT id FROM t ORDER BY id").iter().map(|id| id.parse().unwrap()).collect()
}

/// Every tenth record has a bad value. The records set different columns, so they need several statements.
fn with_misfits(id: u64) -> Value {
    let (field, value) = match id % 30 {
        0 => ("n", json!("many")),
        10 => ("n", json!(1e30)),
        20 => ("day", json!("2026-02-30")),
        _ if id.is_multiple_of(2) => ("n", json!(id)),
        _ => ("day", json!("2026-02-28")),
    };
    json!({ "id": id, "v": 1, field: value })
}

fn expect_misfits_to_be_held(database: &Database, pipeline: Pipeline) {
    let (pipeline, outcomes, transactions) =
        run_counting(pipeline, (0..600).map(with_misfits).map(Event::new));
    assert_eq!(outcomes, "540 applied, 60 held");
    let (bad, good): (Vec<u64>, Vec<u64>) = (0..600).partition(|id| id % 10 == 0);
    assert_eq!((failed_keys(&pipeline), stored_keys(database)), (bad, good));
    let held = pipeline.held();
    for (key, column) in [("0", "`n`"), ("10", "`n`"), ("20", "`day`")] {
        assert!(
            held.iter().any(|row| row.starts_with(&format!("failed {key}: column {column}"))),
            "{held:#?}"
        );
    }
    assert!(transactions <= 12, "{transactions}");
}

fn values_that_do_not_fit_are_found_together(server: Server) {
    let (database, pipeline) = table(server, TYPED_COLUMNS);
    expect_misfits_to_be_held(&database, pipeline);
}

#[test]
fn the_misfits_of_a_plugin_that_does_not_name_its_records_are_found_together() {
    let (database, pipeline) = table(Server::usual(), TYPED_COLUMNS);
    expect_misfits_to_be_held(&database, with_released_plugin(pipeline));
}

#[test]
fn a_key_whose_newest_records_are_all_bad_keeps_its_last_good_one() {
    let (database, pipeline) = table(Server::usual(), TYPED_COLUMNS);
    let record = |v: u64| json!({ "id": 1, "v": v, "n": if v <= 5 { json!(v) } else { json!("many") } });
    let (_, outcomes, transactions) = run_counting(pipeline, (1..=100).map(record).map(Event::new));
    assert_eq!(outcomes, "5 applied, 95 held");
    assert_eq!(database.rows("SELECT v, n FROM t"), ["5|5"]);
    assert!(transactions <= 12, "{transactions}");
}

fn rows_that_the_database_rejects_are_found_together(server: Server) {
    let (database, pipeline) = table(server, "id INT");
    database.run(
        "DROP TABLE t; CREATE TABLE parent (id INT PRIMARY KEY); INSERT INTO parent VALUES (1);
         CREATE TABLE t (id BIGINT PRIMARY KEY, v BIGINT, n INT NOT NULL, code INT UNIQUE, parent INT,
             CONSTRAINT positive CHECK (n > 0), FOREIGN KEY (parent) REFERENCES parent (id));
         INSERT INTO t VALUES (1000, 1, 1, -1, 1)",
    );
    let trigger = match server {
        Server::Sqlite => "WHEN NEW.n = 13 BEGIN SELECT RAISE(ABORT, 'unlucky'); END",
        Server::Postgres => "IF NEW.n = 13 THEN RAISE ''unlucky''; END IF",
        _ => "IF NEW.n = 13 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'unlucky'; END IF",
    };
    database.after_each("INSERT", "t", trigger);
    let record = |id: u64| {
        let mut record = json!({ "id": id, "v": 1, "n": 1, "code": id, "parent": 1 });
        match id % 100 {
            0 => record["n"] = json!(0),
            20 => record["n"] = json!(13),
            40 => record["n"] = Value::Null,
            60 => record["code"] = json!(-1),
            80 => record["parent"] = json!(2),
            _ => {}
        }
        Event::new(record)
    };
    let (pipeline, outcomes, transactions) =
        run_counting(pipeline.set("errors/attempts", 3), (0..500).map(record));
    assert_eq!(outcomes, "475 applied, 25 held");
    let (bad, good): (Vec<u64>, Vec<u64>) = (0..500).partition(|id| id % 20 == 0);
    assert_eq!((failed_keys(&pipeline), stored_keys(&database)), (bad, [good, vec![1000]].concat()));
    assert_eq!(pipeline.held().iter().filter(|row| row.contains("unlucky")).count(), 5);
    assert!(transactions <= 20, "{transactions}");
}

#[test]
fn rows_that_postgres_would_reject_at_the_commit_are_found_together() {
    let columns = "id BIGINT PRIMARY KEY, v BIGINT, code INT UNIQUE DEFERRABLE INITIALLY DEFERRED";
    let (database, pipeline) = table(Server::Postgres, columns);
    database.run("INSERT INTO t VALUES (1000, 1, -1)");
    let record =
        |id: i64| Event::new(json!({ "id": id, "v": 1, "code": if id % 20 == 0 { -1 } else { id } }));
    let (_, outcomes, transactions) = run_counting(pipeline.set("errors/attempts", 1), (0..400).map(record));
    assert_eq!(outcomes, "380 applied, 20 held");
    assert!(transactions <= 12, "{transactions}");
}

#[test]
fn raw_sql_that_fails_for_some_records_has_one_effect_for_each_of_the_others() {
    let (database, pipeline) = probe(Server::usual());
    database.run("CREATE TABLE strict (n INT NOT NULL)");
    let act = |id: u64| if id % 10 == 3 { "execute INSERT INTO strict VALUES (NULL)" } else { "" };
    let record = |id: u64| Event::new(json!({ "id": id, "v": 1, "act": act(id) }));
    let (_, outcomes, transactions) = run_counting(pipeline, (100..300).map(record));
    assert_eq!(outcomes, "180 applied, 20 held");
    assert_eq!(
        effects(&database),
        Vec::from_iter((100..300).filter(|id| id % 10 != 3).map(|id| format!("{id}|1")))
    );
    assert!(transactions <= 12, "{transactions}");
}
