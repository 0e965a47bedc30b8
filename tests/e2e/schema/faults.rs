//! Races, locks, missing privileges, refused statements and limits.

use keylane_harness::{AdminInstance, Event, Server, Topic, on_servers, until};
use serde_json::json;
use url::Url;

use super::{columns, evolving, typed};
use crate::{probe, record};

on_servers!(remote: a_blocked_change_waits_and_survives_its_instance);
on_servers!(all: instances_race_to_create_and_alter);

fn instances_race_to_create_and_alter(server: Server) {
    let (database, pipeline) = evolving(server);
    let pipeline = pipeline.config("table", "t{value.t}");
    pipeline.command("migrate {} --yes").expect(0, "");
    let rows = |first: u32| {
        Vec::from_iter(
            (first..first + 12)
                .map(|id| json!({ "id": id, "v": 1, "t": id % 3, format!("c{}", id % 4): id })),
        )
    };
    for run in [0, 100, 200].map(|first| pipeline.start_on(&rows(first))) {
        assert_eq!(run.wait().outcomes(), "12 applied");
    }
    for table in ["t0", "t1", "t2"] {
        assert_eq!(
            database.number(&format!("SELECT COUNT(*) FROM {table} WHERE COALESCE(c0, c1, c2, c3) = id")),
            12
        );
    }
}

fn a_blocked_change_waits_and_survives_its_instance(server: Server) {
    let (database, pipeline) = evolving(server);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    database.run("CREATE TABLE t (id INT PRIMARY KEY, v INT)");
    let mut reader = database.session();
    reader.run("BEGIN; SELECT * FROM t");
    topic.send([Event::new(json!({ "id": 1, "v": 1, "x": "new" }))]);
    let instance = AdminInstance::start(&pipeline);
    instance.await_waiting("waits for a lock");
    until("the change is tried again", || database.is_running("ALTER TABLE%"));
    drop(instance);
    reader.run("COMMIT");

    assert_eq!(pipeline.set("source/group", format!("{}_next", topic.name)).catch_up(), "1 applied");
    assert_eq!(database.rows("SELECT id, x FROM t"), ["1|new"]);
}

#[test]
fn a_missing_privilege_stops_the_pipeline_and_the_printed_statements_cure_it() {
    let (database, pipeline) = evolving(Server::Mysql);
    let topic = Topic::new(1);
    topic.send([Event::new(record(1, 1))]);
    pipeline.command("migrate {} --yes").expect(0, "");
    let name = &database.name;
    database.run(&format!("CREATE USER {name}; GRANT SELECT, INSERT, UPDATE, DELETE ON {name}.* TO {name}"));
    let mut url = Url::parse(&database.url).unwrap();
    url.set_username(name).unwrap();
    url.set_password(None).unwrap();
    let pipeline = pipeline.reading(&topic).set("store/url", url.as_str());

    pipeline.command("validate {}").expect(2, "lacks the privilege CREATE: `t`");
    pipeline.command("run {} --until-caught-up").expect(1, "is denied").expect(1, "`keylane ddl`");
    database.run(&pipeline.command("ddl {}").expect(0, "").stdout);
    assert_eq!(pipeline.catch_up(), "1 applied");
    database.run(&format!("DROP USER {name}"));
}

#[test]
fn a_widening_that_postgres_refuses_holds_only_the_records_that_need_it() {
    let (database, pipeline) = evolving(Server::Postgres);
    let pipeline = pipeline.set("source/format", "connect-json");
    database.run("CREATE TABLE t (id INT PRIMARY KEY, v INT, x INT); CREATE VIEW shown AS SELECT x FROM t");
    assert_eq!(pipeline.feed(&[typed(1, "int64", 5), typed(2, "int64", 1_i64 << 40)]), "1 applied, 1 held");
    pipeline.expect_held(&[("failed 2", r#"ALTER COLUMN "x" TYPE bigint"#)]);

    database.run("DROP VIEW shown");
    pipeline.command("held retry {} --all").expect(0, "");
    pipeline.feed(&[typed(3, "int64", 6)]);
    assert_eq!(database.rows("SELECT x FROM t ORDER BY id"), ["5", "1099511627776", "6"]);
}

#[test]
fn a_stream_creates_only_so_many_tables_and_columns() {
    let (database, pipeline) = evolving(Server::Sqlite);
    let pipeline =
        pipeline.config("table", "t_{value.t}").set("limits", json!({ "tables": 2, "columns": 4 }));
    database.run("CREATE TABLE unrelated (id INT)");
    let row = |table: &str| json!({ "id": 1, "v": 1, "t": table });
    assert_eq!(pipeline.feed(&[row("a"), row("b")]), "2 applied");
    let wide = json!({ "id": 2, "v": 1, "t": "a", "x": 1, "y": 1 });
    assert_eq!(
        pipeline.feed(&[row("c"), wide, json!({ "id": 2, "v": 1, "t": "b", "x": 1 })]),
        "1 applied, 2 held"
    );
    let held = pipeline.held().join("\n");
    assert!(held.contains("limits.tables, 2") && held.contains("limits.columns, 4"), "{held}");
    assert_eq!(["t_a", "t_c"].map(|table| columns(&database, table)), ["id integer, t text, v integer", ""]);
}

#[test]
fn a_custom_plugin_changes_only_its_own_tables_and_only_under_a_grant() {
    let (database, pipeline) = probe(Server::Sqlite);
    let wants = |id: u32, table: &str| json!({ "id": id, "v": 1, "act": format!("ensure {table}") });
    pipeline.start_on(&[wants(1, "effects")]).wait().expect(1, "`ddl` is not among its contract's needs");

    let pipeline = pipeline.config("creates", "made_*");
    pipeline.command("validate {}").expect(2, "  ddl: true");
    let pipeline =
        pipeline.set("allow", json!({ "tables": ["effects", "made_*"], "raw_sql": true, "ddl": true }));
    assert_eq!(pipeline.feed(&[wants(2, "made_here")]), "1 applied");
    assert_eq!(columns(&database, "made_here"), "act text, id integer, v integer");
    pipeline.start_on(&[wants(3, "other")]).wait().expect(1, r#"the table "other", which is not among"#);
    assert_eq!(columns(&database, "other"), "");
}

#[test]
fn a_table_named_like_a_new_index_of_postgres_holds_only_its_own_records() {
    let (_database, pipeline) = evolving(Server::Postgres);
    let pipeline = pipeline.config("table", "t_{value.t}");
    assert_eq!(pipeline.feed(&[json!({ "id": 1, "v": 1, "t": "a" })]), "1 applied");
    let rows = ["b", "b_pkey", "a_pkey"].map(|table| json!({ "id": 1, "v": 1, "t": table }));
    assert_eq!(pipeline.feed(&rows), "1 applied, 2 held");
}
