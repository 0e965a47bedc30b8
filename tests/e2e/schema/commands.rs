//! `keylane ddl`, and what `validate` says about missing tables.

use keylane_harness::{Event, Server, Topic, on_servers};
use serde_json::json;

use super::{columns, evolving};
use crate::record;

on_servers!(all: the_printed_statements_let_a_pipeline_run_without_ddl);

fn the_printed_statements_let_a_pipeline_run_without_ddl(server: Server) {
    let (database, pipeline) = evolving(server);
    let topic = Topic::new(2);
    let pipeline = pipeline.reading(&topic).config("table", "t_{value.t}").config("unknown_fields", "fail");
    database.run("CREATE TABLE t_old (id INT PRIMARY KEY, v INT, t TEXT, n INT)");
    let rows = [
        json!({ "id": 1, "v": 1, "t": "a", "n": 1, "never": null }),
        json!({ "id": 2, "v": 1, "t": "a", "n": 1.5, "it's \"odd\\": "x" }),
        json!({ "id": "k", "v": 1, "t": "b" }),
        json!({ "id": 1, "v": 1, "t": "old", "n": 0.5, "more": true }),
    ];
    topic.send(rows.map(Event::new));
    pipeline.command("validate {}").expect(0, "will be created from their first records: `t_a`, `t_b`");

    let pipeline = pipeline.config("schema", "none");
    pipeline
        .command("validate {}")
        .expect(2, "tables that are missing: `t_a`, `t_b`; run the statements from `keylane ddl");
    let script = pipeline.command("ddl {}").expect(0, "").stdout;
    assert_eq!(columns(&database, "t_a"), "");
    database.run(&script);
    assert_eq!(pipeline.command("ddl {} --json").json()[0]["statements"], json!([]));
    pipeline.command("validate {}").expect(0, "");
    assert_eq!(pipeline.catch_up(), "4 applied");
    assert_eq!(database.number("SELECT COUNT(*) FROM t_old WHERE n = 0.5 AND more"), 1);
}

#[test]
fn a_rebuild_fills_a_dropped_table() {
    let (database, pipeline) = evolving(Server::usual());
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    topic.send([Event::new(record(1, 1))]);
    assert_eq!(pipeline.catch_up(), "1 applied");
    database.run("DROP TABLE t");
    pipeline.command("rebuild {} --yes").expect(0, "");
    assert_eq!(pipeline.catch_up(), "1 applied");
    assert_eq!(database.rows("SELECT id, v FROM t"), ["1|1"]);
}

#[test]
fn a_pipeline_that_only_updates_creates_no_table() {
    let (database, pipeline) = evolving(Server::Sqlite);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).config("table", "t{value.id}").config("write", "update");
    topic.send([Event::new(record(1, 1))]);
    pipeline.command("validate {}").expect(2, "tables that are missing: `t1`");
    assert_eq!(pipeline.catch_up(), "1 held");
    assert_eq!(columns(&database, "t1"), "");

    // The key's only part also chooses the table.
    assert_eq!(pipeline.config("write", "upsert").feed(&[record(2, 1)]), "1 applied");
}

#[test]
fn validate_warns_if_no_table_matches_or_a_pipeline_in_use_lacks_one() {
    let (database, pipeline) = evolving(Server::Sqlite);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).config("table", "t_{value.t}").config("schema", "none");
    pipeline.command("validate {}").expect(0, "the tables are missing: none matches `t_*`");

    database.run("CREATE TABLE t_a (id INT PRIMARY KEY, v INT)");
    assert!(!pipeline.command("validate {}").expect(0, "").stderr.contains("missing"));
    topic.send(["a", "b"].map(|table| Event::new(json!({ "id": 1, "v": 1, "t": table }))));
    assert_eq!(pipeline.catch_up(), "1 applied, 1 held");
    pipeline.command("validate {}").expect(0, "tables that are missing: `t_b`");
}
