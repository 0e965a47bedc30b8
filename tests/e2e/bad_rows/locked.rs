//! Rows of the target that another client has locked.

use keylane_harness::{Database, Event, Server, Session, Topic, on_servers, until};
use serde_json::json;

use crate::{COLUMNS, probe, record, table};

on_servers!(remote: only_the_keys_of_locked_rows_wait);

fn fill(database: &Database, count: u64) {
    let rows = Vec::from_iter((0..count).map(|id| format!("({id}, 1)")));
    database.run(&format!("INSERT INTO t (id, v) VALUES {}", rows.join(",")));
}

/// A client with an open transaction that has changed these rows.
fn lock(database: &Database, ids: impl IntoIterator<Item = u64>) -> Session {
    let mut client = database.session();
    client.run("BEGIN");
    ids.into_iter().for_each(|id| client.run(&format!("UPDATE t SET x = 'other' WHERE id = {id}")));
    client
}

#[track_caller]
fn await_rows_left(database: &Database, count: u64) {
    until(&format!("{count} rows are left"), || {
        database.number("SELECT COUNT(*) FROM t WHERE v = 1") == count
    });
}

fn only_the_keys_of_locked_rows_wait(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    fill(&database, 500);
    let mut one = lock(&database, [7]);
    let mut many = lock(&database, (0..500).step_by(5));
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    topic.send((0..500).map(|id| Event::new(record(id, 2))));
    let instance = pipeline.start();
    await_rows_left(&database, 101);

    many.run("COMMIT");
    await_rows_left(&database, 1);
    assert_eq!(database.rows("SELECT id FROM t WHERE v = 1"), ["7"]);
    instance.terminate().expect(0, "will be tried again");

    one.run("COMMIT");
    let instance = pipeline.start();
    await_rows_left(&database, 0);
    topic.await_committed();
    instance.terminate().expect(0, "");
    pipeline.expect_held(&[]);
}

#[test]
fn with_raw_sql_too_only_the_key_of_a_locked_row_waits() {
    let (database, pipeline) = probe(Server::usual());
    database.run(&format!("CREATE TABLE t ({COLUMNS})"));
    fill(&database, 100);
    let mut client = lock(&database, [7]);
    let update =
        |id| json!({ "id": id, "v": 2, "act": format!("execute UPDATE t SET v = v + 1 WHERE id = {id}") });
    let instance = pipeline.start_on(&Vec::from_iter((0..100).map(update)));
    await_rows_left(&database, 1);

    client.run("COMMIT");
    assert_eq!(instance.wait().outcomes(), "100 applied");
    assert_eq!(database.rows("SELECT DISTINCT v FROM t"), ["2"]);
}
