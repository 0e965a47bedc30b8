//! What only PostgreSQL has.

use keylane_core::failure::Action;
use keylane_core::sql::{Reply, Request, Value};
use keylane_harness::{Database, Server, block_on};
use keylane_store::{Access, SeedSource};

use crate::connect;
use crate::target::{create, names, serve, texts, upsert};

#[test]
fn schemas_and_quoted_names_keep_their_case_and_punctuation() {
    let database = Database::new(Server::Postgres);
    database.run(
        r#"CREATE SCHEMA "Shop"; CREATE TYPE "Shop"."Mood?" AS ENUM ('glad');
           CREATE TABLE "Shop"."a.b ?" ("Id" INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id TEXT, "x""y" "Shop"."Mood?")"#,
    );
    let write = |table: &str, row| {
        let columns = names(r#"Id id x"y"#);
        let key = names("Id");
        serve(
            &database,
            Request::Upsert { table: table.into(), columns, key, version: vec![], rows: texts(&[row]) },
        )
    };
    write(r#"Shop."a.b ?""#, "1|a|NULL").unwrap();
    write(r#""Shop"."a.b ?""#, "1|b|glad").unwrap();
    assert_eq!(database.rows(r#"SELECT * FROM "Shop"."a.b ?""#), ["1|b|glad"]);
    assert!(
        matches!(write(r#"shop."a.b ?""#, "1|c|NULL"), Err(failure) if failure.action() == Action::Stop && failure.message.contains(r#"letter case: "shop"."a.b ?""#))
    );
}

#[test]
fn partitioned_tables_and_deferred_indexes_are_upserted() {
    let database = Database::new(Server::Postgres);
    for table in [
        "(id INT PRIMARY KEY, v INT) PARTITION BY LIST (id); CREATE TABLE a PARTITION OF t FOR VALUES IN (1);
         CREATE TABLE b PARTITION OF t DEFAULT",
        "(id INT PRIMARY KEY, v INT CHECK (v > 0)) PARTITION BY LIST (id); CREATE TABLE a PARTITION OF t FOR VALUES IN (1);
         CREATE TABLE b PARTITION OF t DEFAULT",
        "(id INT PRIMARY KEY DEFERRABLE, v INT)",
    ] {
        database.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t {table}"));
        upsert(&database, "id v", "v", texts(&["1|2", "2|2"])).unwrap();
        upsert(&database, "id v", "v", texts(&["1|1", "2|3", "3|1"])).unwrap();
        assert_eq!(database.rows("SELECT * FROM t ORDER BY id"), ["1|2", "2|3", "3|1"]);
    }
}

#[test]
fn raw_sql_takes_and_returns_every_kind_of_value() {
    let database = Database::new(Server::Postgres);
    let decimals = ["0", "-0.00001", "10000", "123456789012345678901234.5", "0.1234"]
        .map(|text| ("?", Value::Decimal(text.into())));
    let others = [
        ("?", Value::Boolean(true)),
        ("?::int2", Value::Integer(-7)),
        ("?", Value::Float(0.1)),
        ("?", Value::Bytes(vec![0, 0xFF])),
        ("?::uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11".into()),
        ("?::jsonb", Value::Json(r#"{"a": 1}"#.into())),
        ("?", Value::Date("1200-03-01".into())),
        ("?", Value::Time("10:00:00.5".into())),
        ("?", Value::Timestamp("1999-03-01T02:00:00.000001Z".into())),
        ("?::int", Value::Null),
    ];
    for (expression, value) in decimals.into_iter().chain(others) {
        let statement = format!(r#"SELECT {expression} WHERE '{{"?": 1}}'::jsonb ?? '?'"#);
        let found = serve(&database, Request::Query { statement, parameters: vec![value.clone()] });
        assert!(
            matches!(&found, Ok(Reply::Rows(rows)) if rows.rows == [[value.clone()]]),
            "{value:?}: {found:?}"
        );
    }
    let unreadable =
        serve(&database, Request::Query { statement: "SELECT point(1, 2)".into(), parameters: vec![] });
    assert!(
        matches!(unreadable, Err(failure) if failure.action() == Action::Stop && failure.message.contains("cast it to text"))
    );
}

#[test]
fn a_missing_table_leaves_the_transaction_usable_and_any_other_error_fails_its_commit() {
    let database = create(Server::Postgres, "id INT NOT NULL CHECK (id <> 13)");
    let mut connection = connect(&database, Access::Write);
    let insert = |row| Request::Insert { table: "t".into(), columns: names("id"), rows: texts(&[row]) };
    let missing = Request::Describe { table: "no.such".into() };
    for (failing, commits) in [(missing, true), (insert("NULL"), false), (insert("13"), false)] {
        let mut transaction = block_on(connection.begin()).unwrap();
        block_on(transaction.serve(insert("1"))).unwrap();
        assert!(block_on(transaction.serve(failing)).is_err());
        assert_eq!(block_on(transaction.commit()).is_ok(), commits);
        assert_eq!(database.rows("SELECT id FROM t"), ["1"]);
    }
}

#[test]
fn an_identity_outside_the_key_is_inserted_and_never_changed() {
    let database =
        create(Server::Postgres, "n INT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, id TEXT UNIQUE, v INT");
    for rows in [&["7|a|1"][..], &["7|a|2", "9|b|1"], &["8|a|1"]] {
        upsert(&database, "n id v", "v", texts(rows)).unwrap();
    }
    upsert(&database, "n id", "", texts(&["7|a"])).unwrap();
    let changed = upsert(&database, "n id v", "v", texts(&["8|a|3"]));
    assert!(
        matches!(changed, Err(failure) if failure.action() == Action::Hold && failure.message.contains("column `n`") && failure.message.contains("identity"))
    );
    assert_eq!(database.rows("SELECT * FROM t ORDER BY n"), ["7|a|2", "9|b|1"]);

    database.run("ALTER TABLE t ALTER n SET GENERATED BY DEFAULT");
    upsert(&database, "n id v", "v", texts(&["8|a|3"])).unwrap();
    assert_eq!(database.rows("SELECT * FROM t ORDER BY n"), ["8|a|3", "9|b|1"]);
}

#[test]
fn an_update_meets_no_rule_of_an_insert_and_uses_no_serial() {
    let database = create(
        Server::Postgres,
        "n SERIAL, id INT PRIMARY KEY, a TEXT, b TEXT, c TEXT NOT NULL GENERATED ALWAYS AS (a || b) STORED",
    );
    upsert(&database, "id a b", "", texts(&["1|A|B"])).unwrap();
    upsert(&database, "id b", "", texts(&["1|b"])).unwrap();
    assert_eq!(database.rows("SELECT c, nextval('t_n_seq') FROM t"), ["Ab|2"]);

    database.run(
        "DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY, a TEXT); INSERT INTO t VALUES (1, 'old');
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no' USING ERRCODE = '45000'; END$$;
         CREATE TRIGGER refuse BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION refuse()",
    );
    upsert(&database, "id a", "", texts(&["1|new"])).unwrap();
    assert!(
        matches!(upsert(&database, "id a", "", texts(&["2|new"])), Err(ref failure) if failure.action() == Action::Hold)
    );
}

#[test]
fn a_renamed_type_is_followed() {
    let database = Database::new(Server::Postgres);
    database.run("CREATE TYPE old AS ENUM ('a'); CREATE TABLE t (x old)");
    let mut connection = connect(&database, Access::Write);
    for change in ["ALTER TYPE old RENAME TO new", "SELECT"] {
        let mut transaction = block_on(connection.begin()).unwrap();
        block_on(transaction.serve(Request::Insert {
            table: "t".into(),
            columns: names("x"),
            rows: texts(&["a"]),
        }))
        .unwrap();
        block_on(transaction.commit()).unwrap();
        database.run(change);
    }
    assert_eq!(database.rows("SELECT x FROM t"), ["a", "a"]);
}

#[test]
fn a_seed_reads_keys_as_records_spell_them() {
    let database = create(Server::Postgres, "a BOOLEAN, b CHAR(8), c INET, v INT, PRIMARY KEY (a, b, c)");
    database.run("INSERT INTO t VALUES (false, 'ab', '10.0.0.1', 1), (true, 'ab', '10.0.0.1', 5)");
    let source = SeedSource { table: "t".into(), key: names("a b c"), version: names("v") };
    let (rows, _) =
        block_on(connect(&database, Access::Write).seed_page(&source, &names("false ab 10.0.0.1"))).unwrap();
    assert_eq!(rows, [[Value::Boolean(true), "ab".into(), "10.0.0.1".into(), 5.into()]]);
}
