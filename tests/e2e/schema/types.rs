//! The columns that each database gets, and how they grow.

use keylane_harness::{Event, Server, Topic, on_servers};
use serde_json::{Value, json};

use super::{columns, connect, decimal, evolving, typed, varchar};

on_servers!(all: a_schema_gives_the_types_and_widens_them, plain_json_stays_exact_and_names_stay_names);
on_servers!(mysql: long_keys_and_wide_rows_stay_within_the_limits, canal_keeps_bits_and_padding);
on_servers!(remote: a_widened_column_keeps_its_other_properties);

fn a_schema_gives_the_types_and_widens_them(server: Server) {
    let (database, pipeline) = evolving(server);
    let pipeline = pipeline.set("source/format", "connect-json");
    let row = |id: u32, n: (&str, Value), name: (u32, &str), price: (Value, f64), last: &str| {
        connect(&[
            ("id", "int32".into(), id.into()),
            ("v", "int64".into(), 1.into()),
            ("n", n.0.into(), n.1),
            ("name", varchar(name.0), name.1.into()),
            ("price", price.0, price.1.into()),
            (last, json!({ "type": "int64", "name": "io.debezium.time.Timestamp" }), 1_500.into()),
            ("raw", "bytes".into(), Value::Null),
        ])
    };
    assert_eq!(
        pipeline.feed(&[row(1, ("int16", 7.into()), (4, "abcd"), (decimal(6, 2), 1.25), "at")]),
        "1 applied"
    );
    let created = match server {
        Server::Postgres => {
            "id integer, v bigint, n smallint, name character varying(4), price numeric(6,2), \
             at timestamp(3) without time zone, raw bytea"
        }
        Server::Sqlite => {
            "id integer, v integer, n integer, name text, price numeric, at timestamp, raw blob"
        }
        _ => {
            "id int, v bigint, n smallint, name varchar(4), price decimal(6,2), at datetime(3), raw longblob"
        }
    };
    assert_eq!(columns(&database, "t"), created);

    let run = pipeline.start_on(&[
        row(2, ("int64", (1_i64 << 40).into()), (9, "123456789"), (decimal(6, 4), 0.0625), "since"),
        row(3, ("int8", 1.into()), (2, "ab"), (decimal(3, 1), 0.5), "since"),
        row(4, ("string", "seven".into()), (9, ""), (decimal(6, 4), 1.0), "since"),
    ]);
    let run = run.wait().expect(0, "running ALTER TABLE");
    let merge =
        run.stderr.split_once("To merge the two, run: ").unwrap().1.lines().next().unwrap().to_owned();
    let merge = merge.split(" pipeline=").next().unwrap();
    assert_eq!(run.outcomes(), "2 applied, 1 held");
    pipeline.expect_held(&[("failed 4", "`n`")]);
    let widened = created.replace("smallint", "bigint").replace("(4)", "(9)").replace("(6,2)", "(8,4)");
    assert!(columns(&database, "t").starts_with(&(widened + ", since ")), "{}", columns(&database, "t"));
    assert_eq!(database.rows("SELECT n, name FROM t WHERE price = 0.0625"), ["1099511627776|123456789"]);

    assert_eq!(database.number("SELECT COUNT(since) FROM t"), 2);
    database.run(merge);
    assert_eq!(database.number("SELECT COUNT(since) FROM t"), 3);
}

fn plain_json_stays_exact_and_names_stay_names(server: Server) {
    let (database, pipeline) = evolving(server);
    let topic = Topic::new(1);
    let pipeline = (pipeline.reading(&topic).config("key", ["key"]).config("columns", json!({ "k": "key" })))
        .config("version", ["value.v as timestamp"])
        .config("unknown_fields", "fail");
    let event =
        |key: &str, fields: &str| Event::new(format!(r#"{{"v":"2026-01-01T00:00:00Z",{fields}}}"#)).key(key);
    topic.send([Event::tombstone("gone")]);
    assert_eq!(pipeline.catch_up(), "1 applied");
    assert_eq!(columns(&database, "t"), "");
    pipeline.command("verify {}").expect(0, "");

    topic.send([event("a", r#""n":1,"later":null"#)]);
    assert_eq!(pipeline.catch_up(), "1 applied");
    let created = columns(&database, "t");
    assert!(created.contains("time") && !created.contains("later"), "{created}");

    topic.send([
        event("A", r#""n":1234567890.0123456789,"later":5"#),
        event("a ", r#""x`\"; DROP TABLE t; --?":"kept","N":2"#),
        event("long", &format!(r#""{}":1"#, "x".repeat(300))),
        event("twice", r#""city":1,"City":2"#),
        event("zip", r#""n":"01234""#),
    ]);
    assert_eq!(pipeline.catch_up(), "2 applied, 3 held");
    pipeline.expect_held(&[
        ("failed long", "xxx"),
        ("failed twice", "letter case"),
        ("failed zip", r#"field "n""#),
    ]);
    let rows = database.rows("SELECT k, later, n FROM t ORDER BY k");
    assert!(rows.len() == 3 && rows[0].starts_with("A|5|1234567890.0123456789"), "{rows:?}");
    assert!(database.rows("SELECT * FROM t WHERE k = 'a '")[0].contains("kept"));
    assert!(columns(&database, "t").contains("x`\"; DROP TABLE t; --? "));
    pipeline.command("verify {}").expect(0, "");
}

fn long_keys_and_wide_rows_stay_within_the_limits(server: Server) {
    let (database, pipeline) = evolving(server);
    let pipeline =
        pipeline.set("source/format", "connect-json").config("key", ["value.c", "value.a", "value.b"]);
    let names = Vec::from_iter((0..90).map(|index| format!("f{index}")));
    let mut fields = vec![
        ("a", varchar(2_000), "a".into()),
        ("b", "string".into(), "b".into()),
        ("c", varchar(20), "c".into()),
        ("v", "int32".into(), 1.into()),
    ];
    let lengths = [60, 60, 4_000].into_iter().cycle();
    fields.extend(
        names
            .iter()
            .zip(lengths)
            .map(|(name, length)| (name.as_str(), varchar(length), "é".repeat(60).into())),
    );
    assert_eq!(pipeline.feed(&[connect(&fields)]), "1 applied");
    let created = columns(&database, "t");
    assert!(
        created.contains("c varchar(20), v int, f0 varchar(60)") && created.ends_with("f89 longtext"),
        "{created}"
    );
    assert!(database.rows("SHOW CREATE TABLE t")[0].contains("PRIMARY KEY (`c`,`a`,`b`)"));
}

#[test]
fn mysql_takes_hundreds_of_text_columns_and_holds_only_a_row_that_is_too_large() {
    let (database, pipeline) = evolving(Server::Mysql);
    let row = |id: u32, fields: u32, length: usize| {
        let mut row = json!({ "id": id, "v": 1 });
        (0..fields).for_each(|index| row[format!("c{index}")] = "x".repeat(length).into());
        row
    };
    assert_eq!(pipeline.feed(&[row(1, 300, 3)]), "1 applied");
    assert_eq!(pipeline.feed(&[row(2, 310, 3), row(3, 310, 35)]), "1 applied, 1 held");
    pipeline.expect_held(&[("failed 3", "Row size too large")]);
    assert_eq!(database.rows("SELECT id FROM t WHERE c309 = 'xxx'"), ["2"]);
}

fn canal_keeps_bits_and_padding(server: Server) {
    let (database, pipeline) = evolving(server);
    let pipeline = pipeline.set("source/format", "canal");
    // Canal leaves out the zeros at the end of a BINARY.
    let insert = |id: &str, token: &str| {
        json!({ "type": "INSERT", "isDdl": false, "database": "d", "table": "t", "pkNames": ["id"],
            "mysqlType": { "id": "int", "v": "int", "token": token, "flag": "bit(1)", "mask": "bit(10)" },
            "data": [{ "id": id, "v": "1", "token": "a", "flag": "1", "mask": "513" }] })
    };
    assert_eq!(pipeline.feed(&[insert("1", "binary(2)")]), "1 applied");
    assert_eq!(database.rows("SELECT HEX(token), flag, mask FROM t"), ["6100|1|513"]);
    assert!(columns(&database, "t").contains("mask smallint unsigned"));
    assert_eq!(pipeline.feed(&[insert("2", "binary(3)")]), "1 applied");
    assert_eq!(database.rows("SELECT HEX(token) FROM t"), ["610000"; 2]);
}

fn a_widened_column_keeps_its_other_properties(server: Server) {
    let (database, pipeline) = evolving(server);
    let pipeline = pipeline.set("source/format", "connect-json");
    let (collation, quote) = if server == Server::Postgres { ("C", "\"") } else { ("utf8mb4_bin", "") };
    database.run(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, v INT, x VARCHAR(2) COLLATE {quote}{collation}{quote} NOT NULL DEFAULT 'no')"
    ));
    assert_eq!(pipeline.feed(&[typed(1, "string", "ok")]), "1 applied");
    assert!(columns(&database, "t").ends_with("(2)"));
    assert_eq!(pipeline.feed(&[typed(2, "string", "longer")]), "1 applied");
    database.run("INSERT INTO t (id) VALUES (3)");
    assert_eq!(database.rows("SELECT x FROM t ORDER BY id"), ["ok", "longer", "no"]);
    let own = if server == Server::Postgres { "'public'" } else { "DATABASE()" };
    let properties = database.rows(&format!(
        "SELECT is_nullable, collation_name FROM information_schema.columns
         WHERE table_schema = {own} AND table_name = 't' AND column_name = 'x'"
    ));
    assert_eq!(properties, [format!("NO|{collation}")]);
}

#[test]
fn create_makes_every_column_once_and_never_alters() {
    let (database, pipeline) = evolving(Server::Sqlite);
    let pipeline = (pipeline.config("schema", "create").config("soft_delete", "deleted_at"))
        .config("columns", json!({ "at": "offset", "full_name": "value.name" }));
    assert_eq!(pipeline.feed(&[r#"{"id":1,"v":1,"name":"a","note":null,"__deleted":"false"}"#]), "1 applied");
    let created = "at integer, full_name text, id integer, v integer, deleted_at timestamp, note text";
    assert_eq!(columns(&database, "t"), created);
    let run = pipeline.start_on(&[r#"{"id":2,"v":1,"note":5,"new":1}"#]).wait();
    assert_eq!(run.expect(0, r#"no column for the fields ["new"]"#).outcomes(), "1 applied");
    assert_eq!(columns(&database, "t"), created);
}

#[test]
fn a_named_column_is_made_although_no_record_has_a_value_for_it() {
    let (database, pipeline) = evolving(Server::Sqlite);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).config("columns", json!({ "city": "value.address.city" }));
    topic.send([Event::new(r#"{"id":1,"v":1,"removed_at":null}"#)]);
    assert_eq!(pipeline.catch_up(), "1 applied");
    assert_eq!(columns(&database, "t"), "id integer, v integer, city text");

    topic.send([Event::tombstone(r#"{"id":1}"#)]);
    assert_eq!(pipeline.config("soft_delete", "removed_at").catch_up(), "1 applied");
    assert_eq!(database.number("SELECT COUNT(removed_at) FROM t"), 1);
}

#[test]
fn columns_follow_the_steps() {
    let (database, pipeline) = evolving(Server::Sqlite);
    let steps = json!([
        { "rename": { "ms": "at", "price": "cost" } },
        { "cast": { "at": "epoch_millis" } },
        { "mask": { "pin": "***" } },
        { "drop": ["secret"] },
        { "flatten": "_" },
        { "set": { "origin": "crm" } },
    ]);
    let pipeline = pipeline.set("source/format", "connect-json").set("transform", steps);
    let home = json!({ "type": "struct", "fields": [{ "field": "zip", "type": "int32" }] });
    let row = connect(&[
        ("id", "int32".into(), 1.into()),
        ("v", "int32".into(), 1.into()),
        ("ms", "int64".into(), 1.into()),
        ("price", decimal(30, 2), Value::Null),
        ("pin", "int32".into(), 1_234.into()),
        ("secret", "string".into(), "x".into()),
        ("home", home, json!({ "zip": null })),
    ]);
    assert_eq!(pipeline.feed(&[row]), "1 applied");
    let created = columns(&database, "t");
    let mut created = Vec::from_iter(created.split(", "));
    created.sort_unstable();
    let expected =
        "at timestamp, cost decimal_text, home_zip integer, id integer, origin text, pin text, v integer";
    assert_eq!(created.join(", "), expected);
}
