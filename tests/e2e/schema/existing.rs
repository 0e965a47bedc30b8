//! Tables that the user has made, or that have already been filled.

use keylane_harness::{Event, Server, Topic, on_servers};
use serde_json::{Value, json};

use super::{columns, connect, decimal, evolving, typed};

on_servers!(mysql: a_copy_of_the_sources_table_is_altered_only_for_a_value);

fn a_copy_of_the_sources_table_is_altered_only_for_a_value(server: Server) {
    let (database, pipeline) = evolving(server);
    let pipeline = pipeline.set("source/format", "connect-json");
    database.run("CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, v MEDIUMINT, n BIGINT UNSIGNED, x TEXT)");
    let row = |id: u32, v: u32, n: i64, text: &str| {
        connect(&[
            ("id", "int64".into(), id.into()),
            ("v", "int32".into(), v.into()),
            ("n", "int64".into(), n.into()),
            ("x", "string".into(), text.into()),
        ])
    };
    assert_eq!(pipeline.feed(&[row(1, 1, 1, "a"), row(2, 1, -1, "a")]), "1 applied, 1 held");
    pipeline.expect_held(&[("failed 2", "bigint.unsigned.handling.mode=precise")]);
    assert_eq!(columns(&database, "t"), "id bigint unsigned, v mediumint, n bigint unsigned, x text");

    // A TEXT holds 65,535 bytes.
    assert_eq!(pipeline.feed(&[row(3, 1 << 24, 1, &"é".repeat(40_000))]), "1 applied");
    assert_eq!(columns(&database, "t"), "id bigint unsigned, v int, n bigint unsigned, x longtext");
}

on_servers!(all: a_new_flag_for_soft_deletes_is_false_in_the_existing_rows);

fn a_new_flag_for_soft_deletes_is_false_in_the_existing_rows(server: Server) {
    let (database, pipeline) = evolving(server);
    database.run("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1)");
    assert_eq!(pipeline.config("soft_delete", "is_deleted").feed(&[json!({ "id": 2, "v": 1 })]), "1 applied");
    assert_eq!(database.rows("SELECT id FROM t WHERE NOT is_deleted ORDER BY id"), ["1", "2"]);
}

#[test]
fn a_null_that_clears_other_columns_is_reported_and_a_cast_prevents_that() {
    let (database, pipeline) = evolving(Server::Sqlite);
    database.run("CREATE TABLE t (id INT PRIMARY KEY, v INT, email_verified INT)");
    database.run("INSERT INTO t VALUES (1, 1, 1), (2, 1, 1)");
    let update = |id: u32| [json!({ "id": id, "v": 2, "email": null })];
    let pipeline = pipeline.set("transform", json!([{ "flatten": "_" }]));
    pipeline.start_on(&update(1)).wait().expect(0, "give it a type with a step such as `cast:");
    let pipeline = pipeline.set("transform", json!([{ "flatten": "_" }, { "cast": { "email": "text" } }]));
    assert_eq!(pipeline.feed(&update(2)), "1 applied");
    assert_eq!(database.rows("SELECT id FROM t WHERE email_verified = 1"), ["2"]);
}

#[test]
fn sqlite_copies_a_column_only_for_a_value_and_runs_no_trigger() {
    let (database, pipeline) = evolving(Server::Sqlite);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("source/format", "connect-json");
    let send = |id: u32, precision: u32, number: &str| {
        let text = typed(id, decimal(precision, 2), "NUMBER").to_string();
        topic.send([Event::new(text.replace(r#""NUMBER""#, number))]);
        pipeline.catch_up()
    };
    assert_eq!([send(1, 6, "1.50"), send(2, 30, "2.50")], ["1 applied"; 2]);
    assert_eq!(columns(&database, "t"), "id integer, v integer, x numeric");

    let long = "12345678901234567890.05";
    database.run("CREATE TRIGGER count_updates AFTER UPDATE ON t BEGIN UPDATE t SET v = v + 1; END");
    assert_eq!(send(3, 30, long), "1 held");
    pipeline.expect_held(&[("failed 3", "the table's triggers")]);

    database.run("DROP TRIGGER count_updates");
    assert_eq!(send(4, 30, long), "1 applied");
    assert_eq!(database.rows("SELECT v, x FROM t ORDER BY id"), ["1|1.5", "1|2.5", &format!("1|{long}")]);
    pipeline.command("verify {}").expect(0, "");
}

#[test]
fn a_json_column_in_sqlite_has_only_json() {
    let (database, pipeline) = evolving(Server::Sqlite);
    let row = |id: u32, x: Value| json!({ "id": id, "v": 1, "x": x });
    assert_eq!(pipeline.feed(&[row(1, json!([1]))]), "1 applied");
    assert_eq!(pipeline.feed(&[row(2, "a".into()), row(3, u64::MAX.into())]), "2 applied");
    assert_eq!(database.rows("SELECT x FROM t ORDER BY id"), ["[1]", r#""a""#, "18446744073709551615"]);
}
