//! Values that a column can't keep, many of which the database would change with no error.

use keylane_core::failure::Action;
use keylane_core::sql::{Request, Value};
use keylane_harness::{Server, on_servers};

use super::{ROUTES, Sandbox, json, names, number, serve_on, texts};

/// A column's type, a value, and a part of the error.
type Case = (&'static str, Value, &'static str);

fn everywhere() -> Vec<Case> {
    vec![
        ("VARCHAR(3)", "abcd".into(), "too long"),
        ("VARCHAR(3)", "abc ".into(), "too long"),
        ("CHAR(3)", "abcd".into(), "too long"),
        ("SMALLINT", "32768".into(), "range"),
        ("BIGINT", "1e70".into(), "range"),
        ("BIGINT", "1.5".into(), "not a whole number"),
        ("BIGINT", "12abc".into(), "not a number"),
        ("DECIMAL(4,2)", "100".into(), ""),
        ("DECIMAL(4,2)", "0.125".into(), "after the point"),
        ("DECIMAL(65,30)", "1e40".into(), ""),
        ("FLOAT(9)", "1e300".into(), "range"),
        ("FLOAT(9)", "1e-50".into(), "range"),
        ("DOUBLE", number("1e999"), "range"),
        ("DOUBLE", number("1e-999"), "range"),
        ("TIME", "25:61".into(), "not a time"),
        ("TIME", "1030".into(), "not a time"),
        ("TIME", "23:59:60".into(), "not a time"),
        ("TIME", 1_030.into(), "could count days"),
        ("DATE", 20_412.into(), "could count days"),
        ("DATE", "2026-02-30".into(), "not a date"),
        ("DATETIME", "2016-12-31T23:59:60Z".into(), "leap second"),
        ("JSON", json("{"), ""),
        ("INT NOT NULL DEFAULT 0", Value::Null, "null"),
    ]
}

fn in_mysql() -> Vec<Case> {
    vec![
        ("TINYTEXT", "a".repeat(256).as_str().into(), "too long"),
        ("TINYTEXT", " ".repeat(256).as_str().into(), "too long"),
        ("VARBINARY(3)", "abcd".into(), "too long"),
        ("VARCHAR(9) CHARACTER SET latin1", "😀".into(), ""),
        ("INT UNSIGNED", "-1".into(), "range"),
        ("BIGINT UNSIGNED", (-1).into(), "bigint.unsigned.handling.mode=precise"),
        ("BIT(64)", (-1).into(), "negative"),
        ("ENUM('a')", "b".into(), ""),
        ("ENUM('1','5')", 2.into(), "position"),
        ("ENUM('a')", " +1".into(), "position"),
        ("ENUM('a')", number("1.0"), ""),
        ("SET('a','b')", 3.into(), "position"),
        ("SET('a','b')", "0".into(), "position"),
        ("SET('a','b')", "a,2".into(), ""),
        ("YEAR", 26.into(), "not a year"),
        ("YEAR", "69".into(), "not a year"),
        ("YEAR", Value::Boolean(true), "not a year"),
        ("DOUBLE(7,2)", number("0.001"), "after the point"),
        ("DOUBLE(7,2)", number("1e-20"), "after the point"),
        ("FLOAT(7,2)", number("1.235"), "after the point"),
        ("TIMESTAMP NOT NULL DEFAULT '2026-01-01'", Value::Null, "null"),
        ("POINT", json(r#"{"wkb":"AQEAAAAAAAAAAADwPwAAAAAAAABA","z":3}"#), "whole"),
        ("DOUBLE", "NaN".into(), "this database"),
        ("DECIMAL(4,2)", "Infinity".into(), "this database"),
        ("DATE", "infinity".into(), "this database"),
        ("DATE", "+010000-01-01".into(), "range"),
        ("TIMESTAMP NULL", "1900-01-01T00:00:00Z".into(), ""),
        ("JSON", json(&("[".repeat(200) + &"]".repeat(200))), ""),
        ("POINT", "LINESTRING(0 0, 1 1)".into(), ""),
        ("POINT", "(1, 2)".into(), "not a geometry"),
        ("GEOMETRY", json(r#"{"wkb":"AQID"}"#), ""),
        ("GEOMETRY", json(r#"{"x":1}"#), "not a geometry"),
    ]
}

/// MariaDB keeps JSON as text.
fn in_mysql_json() -> Vec<Case> {
    vec![
        ("JSON", json(r#"{"a\"1": [1, 18446744073709551616]}"#), "rounded"),
        ("JSON", json("[0.1234567890123456789]"), "rounded"),
        ("JSON", json("[9007199254740993.0]"), "rounded"),
        ("JSON", number("1e-400"), "rounded"),
    ]
}

fn in_postgres() -> Vec<Case> {
    vec![
        ("TEXT", "a\0b".into(), "0x00"),
        ("JSONB", json(r#""\u0000""#), "escape"),
        ("UUID", "7".into(), "uuid"),
        ("INET", "host".into(), "inet"),
        ("XML", "<a>".into(), "xml"),
        ("TSVECTOR", "it's: 'x".into(), "tsvector"),
        ("mood", 3.into(), "enum"),
        ("hstore", "a=>".into(), ""),
        ("MONEY", "1.239".into(), "rounded"),
        ("MONEY", "1e30".into(), "range"),
        ("MONEY", "NaN".into(), "not a number"),
        ("MONEY", Value::Float(f64::INFINITY), "not a number"),
        ("MONEY[]", json(r#"["-Infinity"]"#), "not a number"),
        ("REGCLASS", "nope".into(), "does not exist"),
        ("REGCLASS[]", json(r#"["no.such"]"#), "does not exist"),
        ("REGTYPE", "nope".into(), "does not exist"),
        ("REGPROC", "sum".into(), "more than one"),
        ("BIT(3)", "x1F".into(), "length"),
        ("BIT(3)", "".into(), "length"),
        ("VARBIT(3)", "b1010".into(), "length"),
        ("VARBIT", "2".into(), "not a bit string"),
        ("INTERVAL", "PT0.1234567S".into(), "rounded"),
        ("INTERVAL[]", json(r#"["1.01 years"]"#), "rounded"),
        ("POINT", json(r#"{"x":1,"y":2,"z":3}"#), "whole"),
        ("POINT", json(r#"{"x":1,"y":2,"wkb":"AQEAAIAAAAAAAADwPwAAAAAAAABAAAAAAAAACEA="}"#), "whole"),
        ("CIRCLE", json(r#"{"center":{"x":1,"y":2,"z":3},"radius":1}"#), "whole"),
        ("DATERANGE", "[2026-01-01 10:00,)".into(), "would be lost"),
        ("DATERANGE", "[today,)".into(), "not a date"),
        ("DATEMULTIRANGE", "{[2026-01-01,2026-01-02), [today,)}".into(), "not a date"),
        ("TSRANGE[]", json(r#"["[now,)"]"#), "not a date"),
        ("INT4RANGE", "[1,5".into(), "not a range"),
        ("price_range", "[1.239,2)".into(), "after the point"),
        ("line_item", "(1.239,a)".into(), "after the point"),
        ("line_item", "(1,123456789 )".into(), "too long"),
        ("line_item", "(1,a,b)".into(), "malformed"),
        ("line_item", json(r#"{"amount":1}"#), "not a composite"),
        ("invoice", r#"("{""(1.239,a)""}",,,,,)"#.into(), "after the point"),
        ("invoice", "(,1.239,,,,)".into(), "after the point"),
        ("invoice", "(,,$1.239,,,)".into(), "rounded"),
        ("invoice", "(,,,,,nope)".into(), "does not exist"),
        ("NUMERIC(6,-2)", "1234".into(), "rounded"),
        ("NUMERIC(6,2)", "Infinity".into(), "overflow"),
        ("price", (-1).into(), "check"),
        ("OID", (-1).into(), "negative"),
        ("BOOLEAN", "2".into(), "boolean"),
        ("BIT(3)", "1010".into(), "length"),
        ("BIT(3)", "1".into(), "length"),
        ("VARBIT", 10.into(), "ambiguous"),
        ("INTERVAL", 90_000_000.into(), "ambiguous"),
        ("INTERVAL", "90".into(), "ambiguous"),
        ("INTERVAL DAY", "PT36H".into(), "rounded"),
        ("INTERVAL(1)", "PT0.25S".into(), "rounded"),
        ("TIMETZ", "now".into(), "not a time"),
        ("DATE", "0000-00-00".into(), "not a date"),
        ("DATE", "+5874898-01-01".into(), "range"),
        ("NAME", "n".repeat(64).as_str().into(), "too long"),
        (r#""char""#, "ab".into(), "too long"),
        ("POINT", json(r#"{"x":1,"y":2,"srid":4326}"#), "whole"),
        ("information_schema.yes_or_no", "YESS".into(), "too long"),
        ("VARCHAR(3)[]", "{abcd}".into(), "too long"),
        ("NUMERIC(6,2)[]", json("[1.239]"), "after the point"),
        ("NUMERIC(6,2)[]", "{1.239}".into(), "after the point"),
        ("MONEY[]", json("[1.239]"), "rounded"),
        ("fee[]", json("[1.239]"), "after the point"),
        ("prices", json("[1.239]"), "after the point"),
        ("code[]", json(r#"["abc "]"#), "too long"),
        ("DATE[]", json(r#"["today"]"#), "not a date"),
        ("BYTEA[]", json(r#"["AAEC"]"#), "no known encoding"),
        ("INT[]", "{1".into(), "neither a list"),
    ]
}

fn a_value_that_does_not_fit_is_rejected_with_its_column_and_never_changed(server: Server) {
    let cases = match server {
        Server::Postgres => [everywhere(), in_postgres()].concat(),
        Server::Mysql => [everywhere(), in_mysql(), in_mysql_json()].concat(),
        Server::Mariadb | Server::Sqlite => [everywhere(), in_mysql()].concat(),
    };
    let mut sandbox = Sandbox::new(server);
    let mut failures = Vec::new();
    for route in ROUTES {
        sandbox.create_numbered(cases.iter().map(|case| case.0), route);
        for ((number, (sql_type, value, part)), id) in
            cases.iter().enumerate().flat_map(|case| [(case, 1), (case, 2)])
        {
            let column = format!("c{number}");
            let is_clear = |error: &str| {
                error.split(|c: char| !c.is_ascii_alphanumeric()).any(|word| word == column)
                    && error.to_lowercase().contains(part)
            };
            match sandbox.upsert(&format!("id {column}"), vec![vec![id.into(), value.clone()]]) {
                Err(failure) if failure.action() == Action::Hold && is_clear(&failure.message) => {}
                other => failures.push(format!("{column} {sql_type}{route}, row {id}: {other:?}")),
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

fn a_value_that_a_check_refuses_is_rejected(server: Server) {
    let mut sandbox = Sandbox::new(server);
    for route in ROUTES {
        sandbox.create_numbered(["INT CHECK (c0 < 5)"].into_iter(), route);
        for id in [1, 2] {
            let result = sandbox.upsert("id c0", vec![vec![id.into(), 5.into()]]);
            assert!(
                matches!(result, Err(ref failure) if failure.action() == Action::Hold),
                "{route}, row {id}: {result:?}"
            );
        }
    }
}

fn null_asks_for_the_next_number_only_in_an_insert(server: Server) {
    let serial = match server {
        Server::Sqlite => "INTEGER PRIMARY KEY",
        _ => "INT AUTO_INCREMENT PRIMARY KEY",
    };
    let mut sandbox = Sandbox::new(server);
    sandbox.create(&format!("n {serial}, id INT UNIQUE"));
    let insert = Request::Insert { table: "t".into(), columns: names("n id"), rows: texts(&["NULL|1"]) };
    serve_on(&mut sandbox.connection, insert).unwrap();
    for row in ["NULL|1", "NULL|2"] {
        let result = sandbox.upsert("n id", texts(&[row]));
        assert!(
            matches!(&result, Err(failure) if failure.action() == Action::Hold && failure.message.contains("column `n`")),
            "{result:?}"
        );
    }
    assert_eq!(sandbox.session.rows("SELECT n, id FROM t"), ["1|1"]);
}

#[test]
fn null_asks_for_the_next_row_id_only_in_an_insert() {
    null_asks_for_the_next_number_only_in_an_insert(Server::Sqlite);
}

on_servers!(mysql: null_asks_for_the_next_number_only_in_an_insert);
on_servers!(remote:
    a_value_that_does_not_fit_is_rejected_with_its_column_and_never_changed,
    a_value_that_a_check_refuses_is_rejected,
);
