//! Foreign keys that the order of the stream satisfies. With one attempt, any violation would hold a record.

use keylane_harness::{Database, Event, Pipeline, Server, Topic, on_servers, until};
use serde_json::{Value, json};

use super::run_counting;
use crate::{BINARY, probe};

on_servers!(all: joined_rows_are_written_in_arrival_order);

/// Each message names its table in a header, and has its row's id as its key.
fn routing(database: &Database) -> Pipeline {
    Pipeline::new(BINARY, database)
        .config("table", "{header.table}")
        .config("key", ["key"])
        .config("version", ["offset"])
        .config("columns", json!({ "id": "key" }))
        .set("errors/attempts", 1)
}

fn upsert(table: &str, id: u64, parent: impl Into<Value>) -> Event {
    Event::new(json!({ "parent": parent.into() })).key(id).header("table", table)
}

fn delete(table: &str, id: u64) -> Event {
    Event::tombstone(id).header("table", table)
}

fn joined_rows_are_written_in_arrival_order(server: Server) {
    let database = Database::new(server);
    // Children sort before their parents, by table and by key.
    database.run(
        "CREATE TABLE orders (id INT PRIMARY KEY, parent INT);
         CREATE TABLE items (id INT PRIMARY KEY, parent INT NOT NULL, FOREIGN KEY (parent) REFERENCES orders (id));
         CREATE TABLE nodes (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES nodes (id))",
    );
    let mut events = Vec::new();
    for id in (0..150).rev() {
        events.extend([upsert("orders", id, Value::Null), upsert("items", id, id), upsert("orders", id, 1)]);
        events.push(upsert("nodes", id, (id < 149).then_some(id + 1)));
    }
    for id in 0..50 {
        // An item moves to a new order, and a node to a new parent. Then a child goes, and then its parent.
        events.extend([upsert("orders", 200 + id, 1), upsert("items", id, 200 + id), delete("orders", id)]);
        events.extend([delete("items", 50 + id), delete("orders", 50 + id)]);
        events.extend([upsert("nodes", 200 + id, Value::Null), upsert("nodes", 149, 200 + id)]);
    }
    events.extend((300..350).map(|id| upsert("nodes", id, (id > 300).then(|| id - 1))));
    events.extend((300..350).rev().chain(0..50).map(|id| delete("nodes", id)));
    let count = events.len();

    // A small buffer makes several batches.
    let (_, outcomes, transactions) = run_counting(routing(&database).set("limits/buffer", "4MiB"), events);
    assert_eq!(outcomes, format!("{count} applied"));
    let rows = |table: &str| database.rows(&format!("SELECT COUNT(*), SUM(id), SUM(parent) FROM {table}"));
    assert_eq!(rows("orders"), ["100|17450|100"]);
    assert_eq!(rows("items"), ["100|7450|17450"]);
    assert_eq!(rows("nodes"), ["150|21175|10149"]);
    assert!(transactions <= 20, "{transactions}");
}

#[test]
fn raw_sql_is_run_in_arrival_order_once_it_has_broken_a_foreign_key() {
    let (database, pipeline) = probe(Server::usual());
    database.run(
        "CREATE TABLE nodes (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES nodes (id))",
    );
    database.run("INSERT INTO nodes VALUES (300, NULL)");
    let insert = |id: u64| format!("execute INSERT INTO nodes VALUES ({id}, {id} + 1)");
    let events = (100..300).rev().map(|id| Event::new(json!({ "id": id, "v": 1, "act": insert(id) })));
    let (_, outcomes, transactions) = run_counting(pipeline.set("errors/attempts", 1), events);
    assert_eq!(outcomes, "200 applied");
    assert!(transactions <= 12, "{transactions}");
}

/// PostgreSQL, unlike MySQL, reports a violation where the delete of a parent meets a locked child.
#[test]
fn in_postgres_the_delete_of_a_parent_waits_for_the_delete_of_its_locked_child() {
    let database = Database::new(Server::Postgres);
    database.run(
        "CREATE TABLE nodes (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES nodes (id));
         INSERT INTO nodes VALUES (1, NULL), (2, 1), (3, NULL)",
    );
    let mut client = database.session();
    client.run("BEGIN; UPDATE nodes SET parent = 1 WHERE id = 2");
    let topic = Topic::new(1);
    topic.send([2, 1, 3].map(|id| delete("nodes", id)));
    let instance = routing(&database).reading(&topic).start();
    until("the unrelated row is deleted", || database.rows("SELECT id FROM nodes ORDER BY id") == ["1", "2"]);

    client.run("COMMIT");
    topic.await_committed();
    assert_eq!(instance.terminate().outcomes(), "3 applied");
    assert_eq!(database.number("SELECT COUNT(*) FROM nodes"), 0);
}
