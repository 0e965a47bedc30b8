//! The `table` plugin and its target.

use keylane_harness::{Event, Server, Topic, on_servers, until};
use serde_json::{Value, json};

use crate::{COLUMNS, record, table};

fn a_row_that_was_newer_before_keylane_ran_is_left_alone(server: Server) {
    let (database, pipeline) = table(server, "id INT PRIMARY KEY, v INT, x VARCHAR(9), a VARCHAR(9)");
    database.run("INSERT INTO t VALUES (1, 10, 'old', 'old'), (2, 3, 'old', 'old')");
    pipeline.feed(&[1, 2].map(|id| json!({ "id": id, "v": 5, "x": "new", "a": "new" })));
    assert_eq!(database.rows("SELECT * FROM t ORDER BY id"), ["1|10|old|old", "2|5|new|new"]);
}

fn a_table_that_an_upsert_cannot_keep_correct_is_refused(server: Server) {
    let (database, pipeline) = table(server, "id INT, v INT, UNIQUE (id, v)");
    let refused = |message| drop(pipeline.start_on(&[record(1, 1)]).wait().expect(2, message));
    refused("has no unique index on exactly the key, (id)");
    database.run("DROP TABLE t");
    refused("create it first");
    database.run("CREATE TABLE t (user_id INT PRIMARY KEY)");
    refused("as in `columns: { user_id: value.id }`");
    if server == Server::Postgres {
        database.run("DROP TABLE t; CREATE UNLOGGED TABLE t (id INT PRIMARY KEY)");
        refused("is unlogged");
    }
    if server.speaks_mysql() {
        database.run("DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY) ENGINE = MyISAM");
        refused("is a MyISAM table, which can't roll back");
        assert_eq!(database.rows("SHOW TABLES"), ["t"]);
    }
}

fn a_used_email_holds_the_new_row_and_leaves_the_other_row_alone(server: Server) {
    let (database, pipeline) = table(server, "id INT PRIMARY KEY, v INT, email VARCHAR(20) UNIQUE");
    let pipeline = pipeline.set("errors/attempts", 2);
    let user = |id, version, email| json!({ "id": id, "v": version, "email": email });
    pipeline.feed(&[user(1, 1, "a@example.com")]);
    assert_eq!(
        pipeline.feed(&[user(2, 9, "a@example.com"), user(3, 1, "c@example.com")]),
        "1 applied, 1 held"
    );
    assert_eq!(database.rows("SELECT * FROM t ORDER BY id"), ["1|1|a@example.com", "3|1|c@example.com"]);
    pipeline.expect_held(&[("failed 2", "email")]);

    assert_eq!(pipeline.feed(&[user(2, 10, "b@example.com")]), "1 applied");
    pipeline.expect_held(&[]);
}

fn every_column_may_be_part_of_the_key(server: Server) {
    for more in ["", ", UNIQUE (b), CHECK (a < b)"] {
        let (database, pipeline) = table(server, &format!("a INT, b INT, PRIMARY KEY (a, b){more}"));
        let pipeline = pipeline.config("key", ["value.a", "value.b"]);
        for version in [1, 2] {
            assert_eq!(pipeline.feed(&[json!({ "a": 1, "b": 2, "v": version })]), "1 applied");
        }
        assert_eq!(database.rows("SELECT * FROM t"), ["1|2"]);
    }
}

fn null_is_null_and_absent_is_left_alone_however_records_are_batched(server: Server) {
    let lines = [
        json!({ "id": 1, "v": 1, "name": "Ada", "city": "Oslo", "level": null }),
        json!({ "id": 2, "v": 1, "name": "Bo" }),
        json!({ "id": 1, "v": 2, "city": "Rome" }),
        json!({ "id": 1, "v": 3 }),
    ];
    for size in [1, 4] {
        let (database, pipeline) = table(
            server,
            "id INT PRIMARY KEY, v INT, name VARCHAR(9) NOT NULL, city VARCHAR(9), level INT DEFAULT 7",
        );
        lines.chunks(size).for_each(|batch| assert_eq!(pipeline.feed(batch), format!("{size} applied")));
        assert_eq!(database.rows("SELECT * FROM t ORDER BY id"), ["1|3|Ada|Rome|NULL", "2|1|Bo|NULL|7"]);
    }
}

fn one_long_string_is_held_and_the_rest_are_applied(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let lines: Vec<_> = (0..200)
        .map(|id| json!({ "id": id, "v": 1, "x": "x".repeat(if id == 77 { 21 } else { 20 }) }))
        .collect();
    assert_eq!(pipeline.feed(&lines), "199 applied, 1 held");
    assert_eq!(database.rows("SELECT COUNT(*), SUM(CASE WHEN id = 77 THEN 1 ELSE 0 END) FROM t"), ["199|0"]);
    pipeline.expect_held(&[("failed 77", "too long for")]);
}

fn wide_rows_and_large_rows_are_split_into_statements_that_fit(server: Server) {
    let names: Vec<String> = (0..38).map(|number| format!("c{number}")).collect();
    // With one worker, a batch of these has more values than a statement can take, and more bytes than MySQL's packet.
    let wide_rows = 2_048;
    let large_rows = 80;
    for more in ["", ", UNIQUE (c0), CHECK (c0 > 0)"] {
        let (database, pipeline) =
            table(server, &format!("id INT PRIMARY KEY, v INT, {} INT{more}", names.join(" INT, ")));
        let pipeline = pipeline.set("limits/concurrency", 1);
        for version in [1, 2] {
            let wide = |id: i64| {
                let mut row = record(id, version);
                names.iter().for_each(|name| row[name] = (id * version).into());
                row
            };
            database.run("UPDATE t SET c0 = NULL");
            assert_eq!(
                pipeline.feed(&(1..=wide_rows).map(wide).collect::<Vec<_>>()),
                format!("{wide_rows} applied")
            );
        }
        assert_eq!(
            database.number("SELECT COUNT(*) FROM t WHERE c0 = 2 * id AND c37 = 2 * id"),
            wide_rows as u64
        );
    }

    let (database, pipeline) = table(server, "id INT PRIMARY KEY, v INT, x LONGTEXT");
    let text = "x".repeat(900_000);
    let lines: Vec<_> = (0..large_rows).map(|id| format!(r#"{{"id":{id},"v":1,"x":"{text}"}}"#)).collect();
    assert_eq!(pipeline.set("limits/concurrency", 1).feed(&lines), format!("{large_rows} applied"));
    assert_eq!(database.number("SELECT SUM(LENGTH(x)) FROM t"), large_rows * 900_000);
}

fn text_stays_text(server: Server) {
    let (database, pipeline) =
        table(server, "id VARCHAR(40) PRIMARY KEY, v INT, `order` VARCHAR(40), `a``b?` VARCHAR(9), `:c` INT");
    let attack = "'); DROP TABLE t;--";
    let line = json!({ "id": attack, "v": 1, "order": "😀\\", "a`b?": "?", ":c": 1, "x` = 1;\nforged": 1 });
    let run = pipeline.start_on(&[line]).wait().expect(0, r#"no column for the fields ["x` = 1;\nforged"]"#);
    assert_eq!(run.outcomes(), "1 applied");
    assert_eq!(database.rows("SELECT * FROM t"), [format!("{attack}|1|😀\\|?|1")]);
}

fn a_new_column_is_written_with_no_restart(server: Server) {
    let (database, pipeline) = table(server, "id INT PRIMARY KEY, v INT");
    let topic = Topic::new(1);
    let instance = pipeline.reading(&topic).set("limits/concurrency", 1).start();
    let send = |id: i64| {
        topic.send([Event::new(json!({ "id": id, "v": 1, "city": "Oslo" }))]);
        until("the row is written", || database.number("SELECT COUNT(*) FROM t") == id as u64);
    };
    send(1);
    send(2);
    database.run("ALTER TABLE t ADD COLUMN city VARCHAR(9)");
    send(3);
    assert_eq!(database.rows("SELECT id, city FROM t ORDER BY id"), ["1|NULL", "2|NULL", "3|Oslo"]);
    assert_eq!(instance.terminate().stderr.matches("has no column").count(), 1);
}

fn instants_are_stored_in_utc_whatever_the_servers_zone(server: Server) {
    let (database, pipeline) = table(server, "id INT PRIMARY KEY, v INT, a DATETIME, b TIMESTAMP NULL");
    let (set, zone) = match server {
        Server::Postgres => (format!("ALTER DATABASE {} SET TimeZone", database.name), "UTC".to_owned()),
        _ => ("SET GLOBAL time_zone".to_owned(), database.rows("SELECT @@global.time_zone").remove(0)),
    };
    database.run(&format!("{set} = '-05:00'"));
    let run = pipeline
        .start_on(&[
            json!({ "id": 1, "v": 1, "a": "2026-03-01T10:00:00+08:00", "b": "2026-03-01T10:00:00+08:00" }),
        ])
        .wait();
    database.run(&format!("{set} = '{zone}'"));
    assert_eq!(run.outcomes(), "1 applied");
    assert_eq!(database.rows("SELECT a, b FROM t"), ["2026-03-01 02:00:00|2026-03-01 02:00:00"]);
}

fn decimals_and_json_are_exact(server: Server) {
    let (database, pipeline) =
        table(server, "id INT PRIMARY KEY, v INT, big DECIMAL(30,0), small DECIMAL(5,2), doc JSON");
    pipeline.feed(&[r#"{"id": 1, "v": 1, "big": 123456789012345678901234, "small": 0.10, "doc": {"a": [9007199254740993]}}"#]);
    assert_eq!(
        database.rows("SELECT big, small, doc FROM t"),
        [r#"123456789012345678901234|0.10|{"a": [9007199254740993]}"#]
    );
}

on_servers!(all:
    a_row_that_was_newer_before_keylane_ran_is_left_alone,
    a_table_that_an_upsert_cannot_keep_correct_is_refused,
    a_used_email_holds_the_new_row_and_leaves_the_other_row_alone,
    every_column_may_be_part_of_the_key,
    null_is_null_and_absent_is_left_alone_however_records_are_batched,
    wide_rows_and_large_rows_are_split_into_statements_that_fit,
    text_stays_text,
    a_new_column_is_written_with_no_restart,
);
on_servers!(remote:
    one_long_string_is_held_and_the_rest_are_applied,
    instants_are_stored_in_utc_whatever_the_servers_zone,
    decimals_and_json_are_exact,
);

#[test]
fn columns_can_come_from_any_part_of_a_message() {
    let columns = "`user` VARCHAR(9) PRIMARY KEY, rev INT, city VARCHAR(9), Name VARCHAR(9), origin VARCHAR(9), at BIGINT";
    let (database, pipeline) = table(Server::usual(), columns);
    let topic = Topic::new(1);
    let mapping = json!({ "user": "key", "rev": "header.rev", "city": "value.address.city", "origin": "header.from", "at": "offset" });
    let pipeline = pipeline
        .reading(&topic)
        .config("key", "key")
        .config("version", "header.rev")
        .config("columns", mapping);
    let event = |value: Value| Event::new(value).header("rev", 4).header("from", "web");
    topic.send([
        event(json!({ "name": "Ada", "address": { "city": "Oslo" } })).key("a"),
        event(json!({ "age": 3 })).key("b"),
    ]);
    let pipeline = pipeline.config("unknown_fields", "fail");
    assert_eq!(pipeline.catch_up(), "1 applied, 1 held");
    assert_eq!(database.rows("SELECT * FROM t"), ["a|4|Oslo|Ada|web|0"]);
    pipeline.expect_held(&[("failed b", r#"no column for the fields ["age"]"#)]);
}

#[test]
fn raw_values_go_whole_into_a_column() {
    let (database, pipeline) = table(Server::usual(), "id INT PRIMARY KEY, body BLOB");
    let topic = Topic::new(1);
    let pipeline =
        pipeline.reading(&topic).set("source/format", "raw").config("key", "key").config("version", "offset");
    topic.send([Event { value: Some(vec![0xFF, 0]), ..Event::default() }.key(1), Event::new("").key(2)]);
    assert_eq!(pipeline.config("columns", json!({ "id": "key", "body": "value" })).catch_up(), "2 applied");
    assert_eq!(database.rows("SELECT id, HEX(body) FROM t ORDER BY id"), ["1|FF00", "2|"]);
}
