//! A plugin's requests. Upserts take one of two routes, so most tests run with a second unique index and a check too.

use keylane_core::Failure;
use keylane_core::sql::{Reply, Request, Row, Value};
use keylane_harness::{Database, Server, block_on, on_servers};
use keylane_store::Access;

use crate::connect;

const ROUTES: [&str; 2] = ["", ", other INT UNIQUE CHECK (other > 0)"];

pub fn serve(database: &Database, request: Request) -> Result<Reply, Failure> {
    block_on(async {
        let mut connection = connect(database, Access::Write);
        let mut transaction = connection.begin().await?;
        let reply = transaction.serve(request).await?;
        transaction.commit().await.map(|()| reply)
    })
}

pub fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(str::to_owned).collect()
}

pub fn texts(rows: &[&str]) -> Vec<Row> {
    rows.iter()
        .map(|row| row.split('|').map(|cell| Some(cell).filter(|cell| *cell != "NULL").into()).collect())
        .collect()
}

/// Into the table `t`, whose key is `id`.
pub fn upsert(database: &Database, columns: &str, version: &str, rows: Vec<Row>) -> Result<Reply, Failure> {
    serve(
        database,
        Request::Upsert {
            table: "t".into(),
            columns: names(columns),
            key: names("id"),
            version: names(version),
            rows,
        },
    )
}

pub fn create(server: Server, columns: &str) -> Database {
    let database = Database::new(server);
    database.run(&format!("CREATE TABLE t ({columns})"));
    database
}

fn versions_compare_as_tuples_and_never_go_down(server: Server) {
    for route in ROUTES {
        let database =
            create(server, &format!("major INT, minor VARCHAR(9), id INT PRIMARY KEY, x VARCHAR(9){route}"));
        database.run("INSERT INTO t (id, major, minor, x) VALUES (1,2,'b','old'), (2,2,'b','old'), (3,2,'b','old'), (4,2,'b','old'), (5,NULL,NULL,'old')");
        let rows = texts(&["1|1|z|new", "2|2|C|new", "3|2|c|new", "4|10|a|new", "5|0|a|new", "6|0|a|new"]);
        upsert(&database, "id major minor x", "major minor", rows).unwrap();
        let all = || database.rows("SELECT id, major, minor, x FROM t ORDER BY id");
        assert_eq!(all(), ["1|2|b|old", "2|2|b|old", "3|2|c|new", "4|10|a|new", "5|0|a|new", "6|0|a|new"]);

        let delete = |version, rows| Request::Delete {
            table: "t".into(),
            key: names("id"),
            version: names(version),
            rows: texts(rows),
        };
        serve(&database, delete("major minor", &["1|2|a", "2|2|b", "3|3|a", "4|9|z", "7|1|a"])).unwrap();
        serve(&database, delete("", &["5", "6"])).unwrap();
        assert_eq!(all(), ["1|2|b|old", "4|10|a|new"]);
    }
}

fn neighbouring_keys_stay_apart(server: Server) {
    let mut keys = vec![("BIGINT", "9007199254740992", "9007199254740993"), ("VARBINARY(9)", "a", "A")];
    if server != Server::Sqlite {
        keys.push(("DECIMAL(30,2)", "123456789012345678901234.01", "123456789012345678901234.02"));
        keys.push(("DATETIME(6)", "2026-03-01 00:00:00.000001", "2026-03-01 00:00:00.000002"));
    }
    if server == Server::Postgres {
        keys.push(("UUID", "00000000-0000-4000-8000-00000000000a", "00000000-0000-4000-8000-00000000000b"));
    }
    if server.speaks_mysql() {
        keys.push(("BIGINT UNSIGNED", "18446744073709551614", "18446744073709551615"));
        keys.push(("VARCHAR(9) COLLATE utf8mb4_bin", "a", "A"));
        keys.push(("VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_bin", "e", "é"));
    }
    for ((kind, low, high), route) in keys.into_iter().flat_map(|key| ROUTES.map(|route| (key, route))) {
        let database = create(server, &format!("id {kind} PRIMARY KEY, x INT{route}"));
        for row in [format!("{low}|1"), format!("{high}|2"), format!("{high}|3")] {
            upsert(&database, "id x", "", texts(&[&row])).unwrap();
        }
        assert_eq!(
            database.rows("SELECT id, x FROM t ORDER BY x"),
            [format!("{low}|1"), format!("{high}|3")],
            "{kind}{route}"
        );
        serve(
            &database,
            Request::Delete { table: "t".into(), key: names("id"), version: vec![], rows: texts(&[high]) },
        )
        .unwrap();
        assert_eq!(database.rows("SELECT x FROM t"), ["1"], "{kind}{route}");
    }
}

fn values_of_every_kind_are_stored_exactly(server: Server) {
    let long = "é".repeat(300_000);
    let mut cases: Vec<(&str, Value, &str, &str)> = vec![
        ("BOOLEAN", Value::Boolean(true), "CASE WHEN x THEN 1 END", "1"),
        ("BIGINT", Value::Integer(i64::MIN), "x", "-9223372036854775808"),
        ("DOUBLE", Value::Decimal("0.1".into()), "x", "0.1"),
        ("DECIMAL(10,2)", Value::Decimal("-19.99".into()), "x", "-19.99"),
        ("VARCHAR(20)", Value::Decimal("0.10".into()), "x", "0.10"),
        ("VARCHAR(20)", "😀\\'?".into(), "x", "😀\\'?"),
        ("LONGTEXT", long.as_str().into(), "x", &long),
        ("BLOB", Value::Bytes(vec![0, 0xFF, 0xC3]), "HEX(x)", "00FFC3"),
        ("JSON", Value::Json(r#"{"a": [1, "😀"]}"#.into()), "x", r#"{"a": [1, "😀"]}"#),
        ("JSON", "plain".into(), "x", r#""plain""#),
        ("DATE", "1200-03-01".into(), "x", "1200-03-01"),
        ("TIME", "10:00:01".into(), "x", "10:00:01"),
        ("DATETIME(3)", "2026-03-01T10:00:00.125+08:00".into(), "x", "2026-03-01 02:00:00.125"),
        ("INT DEFAULT 5", Value::Null, "x", "NULL"),
    ];
    if server == Server::Postgres {
        cases.extend([
            (
                "UUID",
                "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11".into(),
                "x",
                "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
            ),
            (
                "JSONB",
                Value::Json(r#"{"b":1.10,"a":9007199254740993}"#.into()),
                "x",
                r#"{"a": 9007199254740993, "b": 1.10}"#,
            ),
            (
                "NUMERIC",
                Value::Decimal("123456789012345678901234.000001".into()),
                "x",
                "123456789012345678901234.000001",
            ),
            ("TIMESTAMPTZ", "2026-03-01T10:00:00.9999999+08:00".into(), "x", "2026-03-01 02:00:00.999999+00"),
            ("TIME", "23:59:59.9999999".into(), "x", "23:59:59.999999"),
            ("CHAR(3)", "abc".into(), "x", "abc"),
            ("BIT(3)", "101".into(), "x", "101"),
            ("INET", "10.0.0.1".into(), "x", "10.0.0.1"),
            (
                "TIMESTAMP[]",
                Value::Json(r#"["2026-03-01T10:00:00+08:00"]"#.into()),
                "x[1]",
                "2026-03-01 02:00:00",
            ),
            ("JSONB[]", Value::Json(r#"["1", 1]"#.into()), "x[1], x[2]", r#""1"|1"#),
            ("INTERVAL", "PT90S".into(), "x", "00:01:30"),
            ("INT[]", Value::Json("[1, null]".into()), "x", "{1,NULL}"),
            ("TEXT[]", Value::Json(r#"["a\"\\,}", "NULL"]"#.into()), "x[1], x[2] IS NULL", r#"a"\,}|f"#),
        ]);
    }
    if server.speaks_mysql() {
        cases.extend([
            ("ENUM('b','a')", "a".into(), "x", "a"),
            ("SET('b','a')", "a,b".into(), "x", "b,a"),
            ("BIT(1)", Value::Boolean(true), "x + 0", "1"),
            ("BIT(16)", Value::Integer(258), "x + 0", "258"),
            ("YEAR", Value::Integer(2_026), "x", "2026"),
            ("VARCHAR(9) CHARACTER SET latin1", "é".into(), "x", "é"),
        ]);
    }
    for route in ROUTES {
        let database = Database::new(server);
        for (kind, value, read, expected) in &cases {
            database.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, x {kind}{route}); INSERT INTO t (id) VALUES (1)"));
            upsert(&database, "id x", "", [1, 2].map(|id| vec![id.into(), value.clone()]).into())
                .expect(kind);
            assert!(database.rows(&format!("SELECT {read} FROM t")) == [*expected; 2], "{kind}{route}");
        }
    }
}

fn a_value_that_does_not_fit_is_rejected_and_never_bent(server: Server) {
    let long = "a".repeat(256);
    let everywhere = [
        ("VARCHAR(3)", "abcd"),
        ("CHAR(3)", "abcd"),
        ("SMALLINT", "32768"),
        ("BIGINT", "1e70"),
        ("DECIMAL(4,2)", "100"),
        ("DECIMAL(4,2)", "0.125"),
        ("DECIMAL(65,30)", "1e40"),
        ("FLOAT(9)", "1e300"),
        ("TIME", "25:61"),
        ("INT NOT NULL DEFAULT 0", "NULL"),
        ("INT CHECK (x < 5)", "5"),
    ];
    let own: &[_] = match server {
        Server::Postgres => &[
            ("TEXT", "a\0b"),
            ("UUID", "7"),
            ("TSVECTOR", "it's: 'x"),
            ("MONEY", "1.239"),
            ("NUMERIC(6,-2)", "1234"),
            ("TIME", "23:59:60"),
            ("BOOLEAN", "2"),
            ("BIT(3)", "1010"),
            ("VARCHAR(3)[]", "{abcd}"),
            ("information_schema.yes_or_no", "YESS"),
        ],
        _ => &[
            ("TINYTEXT", &long),
            ("VARBINARY(3)", "abcd"),
            ("VARCHAR(9) CHARACTER SET latin1", "😀"),
            ("INT UNSIGNED", "-1"),
            ("ENUM('a')", "b"),
            ("TIMESTAMP NULL", "1900-01-01T00:00:00Z"),
        ],
    };
    for route in ROUTES {
        let database = Database::new(server);
        for (kind, value) in everywhere.iter().chain(own) {
            database.run(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, x {kind}{route}); INSERT INTO t (id) VALUES (1)"));
            for id in [1, 2] {
                let result = upsert(&database, "id x", "", texts(&[&format!("{id}|{value}")]));
                assert!(matches!(result, Err(Failure::Reject(_))), "{kind}{route}, row {id}: {result:?}");
            }
        }
    }
}

fn a_rule_over_several_columns_sees_the_whole_row(server: Server) {
    let database = create(server, "id INT PRIMARY KEY, a INT, b INT, CHECK (a IS NOT NULL OR b IS NOT NULL)");
    upsert(&database, "id a b", "", texts(&["1|1|1"])).unwrap();
    upsert(&database, "id b", "", texts(&["1|NULL"])).unwrap();
    assert_eq!(database.rows("SELECT * FROM t"), ["1|1|NULL"]);
}

fn raw_sql_returns_typed_rows_and_counts_matches(server: Server) {
    let database = create(server, "id INT PRIMARY KEY, x VARCHAR(9)");
    serve(
        &database,
        Request::Insert { table: "t".into(), columns: names("id x"), rows: texts(&["1|a", "2|NULL"]) },
    )
    .unwrap();
    let unchanged =
        Request::Execute { statement: " update t SET x = x WHERE id > ?".into(), parameters: vec![0.into()] };
    assert_eq!(serve(&database, unchanged), Ok(Reply::Matched(2)));
    let query = Request::Query { statement: "SELECT id, x FROM t ORDER BY id".into(), parameters: vec![] };
    let Ok(Reply::Rows(found)) = serve(&database, query) else { panic!() };
    assert_eq!(
        (found.columns, found.rows),
        (names("id x"), vec![vec![1.into(), "a".into()], vec![2.into(), Value::Null]])
    );
}

fn arithmetic_on_a_decimal_parameter_is_exact(server: Server) {
    let database = create(server, "x DECIMAL(30,2)");
    database.run("INSERT INTO t VALUES (123456789012345678901234.00)");
    serve(
        &database,
        Request::Execute {
            statement: "UPDATE t SET x = x + ?".into(),
            parameters: vec![Value::Decimal("0.01".into())],
        },
    )
    .unwrap();
    assert_eq!(database.rows("SELECT x FROM t"), ["123456789012345678901234.01"]);
}

fn a_plugin_can_neither_end_the_transaction_nor_reach_the_guard(server: Server) {
    let database = create(server, "id INT");
    database.run("CREATE TABLE keylane_guard (id INT)");
    let statements =
        ["COMMIT", "/*! COMMIT */", "SELECT 1; COMMIT", "DROP TABLE t", "SET autocommit = 1", "SELECT ?"];
    let raw =
        statements.map(|statement| Request::Execute { statement: statement.into(), parameters: vec![] });
    let own = ["keylane_guard".into(), "KEYLANE_GUARD".into(), format!("{}.keylane_guard", database.name)];
    for request in raw.into_iter().chain(own.map(|table| Request::Describe { table })) {
        assert!(matches!(serve(&database, request.clone()), Err(Failure::Fatal(_))), "{request:?}");
    }
}

on_servers!(all:
    versions_compare_as_tuples_and_never_go_down,
    neighbouring_keys_stay_apart,
    values_of_every_kind_are_stored_exactly,
    a_rule_over_several_columns_sees_the_whole_row,
    raw_sql_returns_typed_rows_and_counts_matches,
    a_plugin_can_neither_end_the_transaction_nor_reach_the_guard,
);
on_servers!(remote: a_value_that_does_not_fit_is_rejected_and_never_bent, arithmetic_on_a_decimal_parameter_is_exact);
