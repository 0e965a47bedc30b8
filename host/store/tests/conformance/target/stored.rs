//! Values that are stored exactly, by an insert and by an update.

use keylane_core::sql::{Row, Value};
use keylane_core::verify::ExpectedRow;
use keylane_harness::{Server, block_on, on_servers};

use super::{ROUTES, Sandbox, json, number, upserting};

/// A column's type, a value, an expression of the column `#`, and what that gives.
type Case = (&'static str, Value, &'static str, String);

/// POINT(1 2), and LINESTRING(0 0, 1 2), as Debezium sends them.
const POINT: &str = r#"{"x":1.0,"y":2.0,"wkb":"AQEAAAAAAAAAAADwPwAAAAAAAABA","srid":null}"#;
const LINE: &str = "AQIAAAACAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAPA/AAAAAAAAAEA=";

/// POLYGON((1 2, 1 0, 0 0, 0 2, 1 2)).
const SQUARE: &str = "AQMAAAABAAAABQAAAAAAAAAAAPA/AAAAAAAAAEAAAAAAAADwPwAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAEAAAAAAAADwPwAAAAAAAABA";

fn shown(sql_type: &'static str, value: impl Into<Value>, expected: &str) -> Case {
    read(sql_type, value, "#", expected)
}

fn read(sql_type: &'static str, value: impl Into<Value>, expression: &'static str, expected: &str) -> Case {
    (sql_type, value.into(), expression, expected.into())
}

/// Text that reads back as itself.
fn same(sql_type: &'static str, text: &str) -> Case {
    shown(sql_type, text, text)
}

fn geometry(wkb: &str, more: &str) -> Value {
    json(&format!(r#"{{"wkb":"{wkb}"{more}}}"#))
}

fn everywhere() -> Vec<Case> {
    vec![
        read("BOOLEAN", Value::Boolean(true), "CASE WHEN # THEN 1 END", "1"),
        shown("BIGINT", i64::MIN, "-9223372036854775808"),
        shown("DOUBLE", number("0.1"), "0.1"),
        shown("DECIMAL(10,2)", number("-19.99"), "-19.99"),
        shown("DECIMAL(10,2)", number("1.251e1"), "12.51"),
        shown("VARCHAR(20)", number("0.10"), "0.10"),
        same("VARCHAR(20)", "😀\\'?"),
        same("VARCHAR(3)", "é  "),
        same("LONGTEXT", &"é".repeat(300_000)),
        read("BLOB", Value::Bytes(vec![0, 0xFF, 0xC3]), "HEX(#)", "00FFC3"),
        shown("JSON", json(r#"{"a": [1, "😀"]}"#), r#"{"a": [1, "😀"]}"#),
        shown("JSON", "plain", r#""plain""#),
        same("DATE", "1200-03-01"),
        same("TIME", "10:00:01"),
        shown("DATETIME(3)", "2026-03-01T10:00:00.125+08:00", "2026-03-01 02:00:00.125"),
        shown("INT DEFAULT 5", Value::Null, "NULL"),
    ]
}

fn in_mysql() -> Vec<Case> {
    let text = "ST_AsText(#)";
    vec![
        same("ENUM('b','a')", "a"),
        shown("ENUM('2','1')", 1, "1"),
        same("ENUM('it''s','😀')", "😀"),
        shown("SET('b','a')", "a,b", "b,a"),
        shown("SET('4','2','1')", 1, "1"),
        same("SET('a')", ""),
        read("BIT(1)", Value::Boolean(true), "# + 0", "1"),
        read("BIT(16)", 258, "# + 0", "258"),
        read("BIT(64)", number("18446744073709551615"), "HEX(#)", "FFFFFFFFFFFFFFFF"),
        same("BIGINT UNSIGNED", "18446744073709551615"),
        shown("YEAR", 2_026, "2026"),
        same("YEAR", "0000"),
        same("VARCHAR(9)", "007"),
        read("VARBINARY(9)", "007", "HEX(#)", "303037"),
        shown("JSON", json("2"), "2"),
        same("DECIMAL(65,30)", "-12345678901234567890123456789012345.000000000000000000000000000001"),
        read("BIT(64)", i64::MAX, "HEX(#)", "7FFFFFFFFFFFFFFF"),
        same("DATETIME(6)", "0000-01-01 00:00:00.000001"),
        read("FLOAT", number("3.4028235e38"), "CAST(# AS DOUBLE)", "3.4028234663852886e38"),
        shown("FLOAT(7,2)", number("1.2400000095367432"), "1.24"),
        shown("FLOAT(7,2)", number("99999.99"), "99999.99"),
        shown("DOUBLE(7,2)", number("-0.010000000000000009"), "-0.01"),
        read(
            "JSON",
            json(r#"[18446744073709551615, 0.30000000000000004, 1e300, "\"0.1234567890123456789"]"#),
            "JSON_EXTRACT(#, '$[0]')",
            "18446744073709551615",
        ),
        same("VARCHAR(9) CHARACTER SET latin1", "é"),
        read("BINARY(3)", Value::Bytes(vec![1]), "HEX(#)", "010000"),
        same("TIME(1)", "-838:59:58.5"),
        same("TIME(1)", "-00:00:00.5"),
        shown("TIME", "10:30", "10:30:00"),
        same("DATE", "0000-00-00"),
        same("DATE", "2026-00-00"),
        shown("DATETIME(1)", "2026-03-00T10:00:00.59Z", "2026-03-00 10:00:00.5"),
        same("TIMESTAMP NULL", "0000-00-00 00:00:00"),
        read("POINT", json(POINT), text, "POINT(1 2)"),
        read(
            "GEOMETRY",
            geometry(LINE, r#","srid":4326"#),
            "ST_SRID(#), HEX(RIGHT(#, 8))",
            "4326|0000000000000040",
        ),
        read(
            "POINT",
            Value::Bytes([&[0, 0, 0, 0, 1, 1, 0, 0, 0][..], &[0; 16]].concat()),
            text,
            "POINT(0 0)",
        ),
        read("POINT", "POINT (-0.5 1E3)", text, "POINT(-0.5 1000)"),
        read("POLYGON", "POLYGON ((0 0, 4 0, 4 4, 0 0), (2 1, 3 1, 3 2, 2 1))", "ST_Area(#)", "7.5"),
        read("MULTIPOINT", "MULTIPOINT ((1 2), 3 4)", "ST_AsText(ST_GeometryN(#, 2))", "POINT(3 4)"),
        read("MULTILINESTRING", "MultiLineString((0 0,1 1))", text, "MULTILINESTRING((0 0,1 1))"),
        read(
            "MULTIPOLYGON",
            "MULTIPOLYGON (((0 0, 4 0, 4 4, 0 0)))",
            text,
            "MULTIPOLYGON(((0 0,4 0,4 4,0 0)))",
        ),
        read(
            "GEOMETRYCOLLECTION",
            "GEOMETRYCOLLECTION (POINT (1 2))",
            text,
            "GEOMETRYCOLLECTION(POINT(1 2))",
        ),
        read("GEOMETRY", "GEOMETRYCOLLECTION EMPTY", text, "GEOMETRYCOLLECTION EMPTY"),
    ]
}

fn postgres_scalars() -> Vec<Case> {
    vec![
        shown("UUID", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        shown("JSONB", json(r#"{"b":1.10,"a":9007199254740993}"#), r#"{"a": 9007199254740993, "b": 1.10}"#),
        same("NUMERIC", "123456789012345678901234.000001"),
        shown("NUMERIC", number("1.500"), "1.500"),
        read("NUMERIC", number("1e131071"), "length(#::text)", "131072"),
        shown("NUMERIC(6,-2)", 1_200, "1200"),
        shown("NUMERIC(6,2)", "NAN", "NaN"),
        shown("NUMERIC", "NEGATIVE_INFINITY", "-Infinity"),
        same("REAL", "NaN"),
        same("REAL", "1e-45"),
        same("DOUBLE", "Infinity"),
        shown("DOUBLE", Value::Float(f64::NEG_INFINITY), "-Infinity"),
        shown("DOUBLE", number("-0.0"), "-0"),
        read("MONEY", number("-92233720368547758.08"), "#::numeric", "-92233720368547758.08"),
        shown("OID", 4_294_967_295, "4294967295"),
        shown("TIMESTAMPTZ", "2026-03-01T10:00:00.9999999+08:00", "2026-03-01 02:00:00.999999+00"),
        shown("TIMESTAMPTZ", "-0043-03-15T01:00:00+02:00", "0044-03-14 23:00:00+00 BC"),
        shown("TIMESTAMP", "+294276-12-31T23:59:59.999999Z", "294276-12-31 23:59:59.999999"),
        same("TIMESTAMP", "-infinity"),
        shown("TIMESTAMP", "+294247-01-10T04:00:25.2Z", "infinity"),
        same("DATE", "infinity"),
        same("DATE", "5874897-12-31"),
        same("DATE", "4713-01-01 BC"),
        shown("DATE", "0000-02-29", "0001-02-29 BC"),
        shown("TIME", "23:59:59.9999999", "23:59:59.999999"),
        same("TIME", "24:00:00"),
        shown("TIMETZ", "10:00:00.5", "10:00:00.5+00"),
        shown("TIMETZ(0)", "23:59:59.9-02:30", "23:59:59-02:30"),
        shown("INTERVAL", "PT90S", "00:01:30"),
        shown("INTERVAL YEAR TO MONTH", "P-1Y-2M0DT0H0M0S", "-1 years -2 mons"),
        same("CHAR(3)", "abc"),
        same("NAME", "pg_class"),
        same(r#""char""#, r"\303"),
        same("BIT(3)", "101"),
        shown("BIT(1)", Value::Boolean(true), "1"),
        same("VARBIT", "0010"),
        same("INET", "10.0.0.1"),
        same("INT4RANGE", "[1,5)"),
        shown("NUMRANGE", "[ 1.50 , 2 )", "[1.50,2)"),
        same("DATERANGE", "empty"),
        same("DATERANGE", "[2026-01-01,infinity)"),
        shown("TSRANGE", r#"["2026-01-01 10:00+02",)"#, r#"["2026-01-01 08:00:00",)"#),
        same("TSTZRANGE", r#"("0044-03-15 10:00:00.5+00 BC",infinity]"#),
        same("INT4MULTIRANGE", "{[1,2),[5,)}"),
        same("line_item", r#"(1.50," ""\\,)")"#),
        same("line_item", r#"(,"")"#),
        read(
            "invoice",
            r#"("{""(1.5,a)""}",2,"-$1,234.50",t,"[2026-01-01,)",pg_class)"#,
            "(#).items[1].amount, (#).tax, (#).total::numeric, (#).paid, (#).due, (#).source",
            "1.50|2.00|-1234.50|t|[2026-01-01,)|pg_class",
        ),
        same("REGCLASS", "pg_class"),
        shown("REGTYPE[]", json(r#"["int4"]"#), "{integer}"),
        shown("BIT(8)", "x1F", "00011111"),
        same("VARBIT", ""),
        same("XML", "<a>é</a>"),
        shown("mood", 1, "1"),
        shown("pair", Value::Bytes(b"(1,x)".into()), "(1,x)"),
        shown("TSVECTOR", Value::Bytes(b"'a':1".into()), "'a':1"),
        shown("hstore", json(r#"{"a":"\"\\","b":null,"c":1.0}"#), r#""a"=>"\"\\", "b"=>NULL, "c"=>"1.0""#),
        shown("hstore", "a=>1", r#""a"=>"1""#),
    ]
}

fn postgres_figures_and_arrays() -> Vec<Case> {
    vec![
        shown("POINT", json(POINT), "(1,2)"),
        shown("POINT", json(r#"{"x":"NaN","y":"-Infinity"}"#), "(NaN,-Infinity)"),
        same("POINT", "(1,2)"),
        shown("LINE", json(r#"{"a":1.0,"b":-1.0,"c":0.5}"#), "{1,-1,0.5}"),
        shown("CIRCLE", json(&format!(r#"{{"center":{POINT},"radius":3.0}}"#)), "<(1,2),3>"),
        shown("LSEG", geometry(LINE, ""), "[(0,0),(1,2)]"),
        shown("PATH", geometry(LINE, r#","extensions":{"closed":"false"}"#), "[(0,0),(1,2)]"),
        shown("PATH", geometry(LINE, r#","extensions":{"closed":"true"}"#), "((0,0),(1,2))"),
        shown("BOX", geometry(SQUARE, ""), "(1,2),(0,0)"),
        shown("POLYGON", geometry(SQUARE, ""), "((1,2),(1,0),(0,0),(0,2))"),
        shown("BOX[]", json(r#"["(1,2),(0,0)", null]"#), "{(1,2),(0,0);NULL}"),
        read("TIMESTAMP[]", json(r#"["2026-03-01T10:00:00+08:00"]"#), "#[1]", "2026-03-01 02:00:00"),
        read("JSONB[]", json(r#"["1", 1]"#), "#[1], #[2]", r#""1"|1"#),
        read("JSONB[]", r#"{"{\"k\": 1}","null",NULL}"#, "#[1]->'k', #[2], #[3]", "1|null|NULL"),
        shown("INT[]", json("[1, null]"), "{1,NULL}"),
        shown("INT[]", json("[[1, 2], [3, 4]]"), "{{1,2},{3,4}}"),
        same("INT[]", "[0:1]={1,NULL}"),
        shown("BOOLEAN[]", json("[true, null]"), "{t,NULL}"),
        same("BOOLEAN[]", "{t,f}"),
        shown("REAL[]", json(r#"["NaN", 1.5]"#), "{NaN,1.5}"),
        read("MONEY[]", json("[1.5]"), "#::numeric[]", "{1.50}"),
        read("TEXT[]", json(r#"["a\"\\,}", "NULL"]"#), "#[1], #[2] IS NULL", r#"a"\,}|f"#),
        shown("TEXT[]", r#"{ a b , "null" ,null,\  ,""}"#, r#"{"a b","null",NULL," ",""}"#),
        read("BYTEA[]", r#"{"\\x00ff"}"#, "HEX(#[1])", "00FF"),
        read("hstore[]", json(r#"[{"a":"1"}]"#), "#[1]->'a'", "1"),
        shown("fee[]", json("[1.5, null]"), "{1.50,NULL}"),
        shown("prices", json("[1.5]"), "{1.50}"),
        read("instant[]", json(r#"["2026-03-01T10:00:00.9+08:00"]"#), "#[1]", "2026-03-01 02:00:00"),
    ]
}

fn cases(server: Server) -> Vec<Case> {
    let groups = match server {
        Server::Sqlite => vec![everywhere()],
        Server::Postgres => vec![everywhere(), postgres_scalars(), postgres_figures_and_arrays()],
        Server::Mariadb => {
            vec![everywhere(), in_mysql(), vec![same("INET6", "::1"), same("INET4", "1.2.3.0")]]
        }
        Server::Mysql => {
            let with_srid =
                read("POINT SRID 4326", "POINT (170 80)", "ST_Longitude(#), ST_Latitude(#)", "170|80");
            vec![everywhere(), in_mysql(), vec![with_srid]]
        }
    };
    groups.concat()
}

fn values_of_every_kind_are_stored_exactly(server: Server) {
    let cases = cases(server);
    let columns: String = (0..cases.len()).map(|number| format!(" c{number}")).collect();
    let mut sandbox = Sandbox::new(server);
    for route in ROUTES {
        sandbox.create_numbered(cases.iter().map(|case| case.0), route);
        sandbox.session.run("INSERT INTO t (id) VALUES (2)");
        let row = |id: i64| [id.into()].into_iter().chain(cases.iter().map(|case| case.1.clone())).collect();
        sandbox.upsert(&format!("id{columns}"), vec![row(2), row(3)]).expect(route);
        for ((sql_type, value, expression, expected), number) in cases.iter().zip(0..) {
            // Each value is also written alone, since how MySQL reads one parameter depends on the statement's others.
            let new = 100 + number;
            for id in [1, new] {
                sandbox
                    .upsert(&format!("id c{number}"), vec![vec![id.into(), value.clone()]])
                    .expect(sql_type);
            }
            let expression = expression.replace('#', &format!("c{number}"));
            let found =
                sandbox.session.rows(&format!("SELECT {expression} FROM t WHERE id IN (1, 2, 3, {new})"));
            assert!(found == [expected.as_str(); 4], "{sql_type}{route}: {:.200}", found.join(" and "));
        }
    }
}

/// Writes the `stored` values, and returns the types whose columns then differ from the `expected` values.
fn differing_types(server: Server, types: &[&'static str], stored: Row, expected: Row) -> Vec<&'static str> {
    let columns = format!("id{}", (0..types.len()).map(|number| format!(" c{number}")).collect::<String>());
    let rows = |values: Row| vec![[2.into()].into_iter().chain(values).collect()];
    let mut sandbox = Sandbox::new(server);
    sandbox.create_numbered(types.iter().copied(), "");
    sandbox.upsert(&columns, rows(stored)).unwrap();
    let expected = ExpectedRow::of_request(upserting(&columns, "", rows(expected))).remove(0);
    let found = block_on(async {
        sandbox.connection.begin_reading().await.unwrap().find_rows(&[&expected]).await.unwrap().remove(0)
    });
    found.unwrap().differences.iter().map(|(index, _)| types[*index]).collect()
}

fn a_stored_value_compares_equal_to_what_was_written(server: Server) {
    let mut cases: Vec<_> =
        cases(server).into_iter().map(|(sql_type, value, ..)| (sql_type, value)).collect();
    cases.extend([("CHAR(5)", "a  ".into()), ("FLOAT", number("0.1")), ("TIME", "10:00".into())]);
    if server.speaks_mysql() {
        cases.extend([
            ("ENUM('a','b')", "A".into()),
            ("SET('a','b')", "B,a,a".into()),
            ("TIME(3)", "2 10:00:00.5".into()),
            ("DECIMAL(8,2) ZEROFILL", 3.into()),
            ("JSON", json(r#"{"b": 1.0, "a": [0.9999999999999999, 5.960464477539063e-8]}"#)),
        ]);
    }
    if server == Server::Mariadb {
        cases.extend([("UUID", "A0EEBC999C0B4EF8BB6D6BB9BD380A11".into()), ("INET6", "0:0::0001".into())]);
    }
    let (types, values): (Vec<_>, Row) = cases.into_iter().unzip();
    assert_eq!(differing_types(server, &types, values.clone(), values), [""; 0]);
}

fn the_smallest_change_of_a_value_is_a_difference(server: Server) {
    let mut cases: Vec<(&'static str, Value, Value)> = vec![
        ("VARCHAR(9)", "abc".into(), "ABC".into()),
        ("VARCHAR(9)", "abc".into(), "abc ".into()),
        ("VARCHAR(9)", "e".into(), "é".into()),
        ("VARCHAR(9)", "1.0".into(), "1".into()),
        ("VARCHAR(9)", "".into(), Value::Null),
        ("CHAR(9)", "abc".into(), "ABC".into()),
        ("INT", Value::Null, 0.into()),
        ("BIGINT", (1 << 53).into(), ((1 << 53) + 1).into()),
        ("BOOLEAN", Value::Boolean(true), Value::Boolean(false)),
        ("DECIMAL(10,2)", number("1.10"), number("1.11")),
        ("DOUBLE", number("0.3"), number("0.30000000000000004")),
        ("BLOB", Value::Bytes(vec![1]), Value::Bytes(vec![1, 0])),
        ("JSON", json(r#"{"a":"b"}"#), json(r#"{"a":"B"}"#)),
        ("JSON", json("[1,2]"), json("[2,1]")),
        ("DATE", "2026-03-01".into(), "2026-03-02".into()),
        ("TIME", "10:00:00".into(), "10:00:01".into()),
        ("DATETIME(3)", "2026-03-01T10:00:00.125Z".into(), "2026-03-01T10:00:00.126Z".into()),
    ];
    cases.extend(match server {
        Server::Sqlite => vec![("TEXT COLLATE NOCASE", "a".into(), "A".into())],
        Server::Postgres => vec![
            ("citext", "a".into(), "A".into()),
            ("BOX", "(1,2),(0,0)".into(), "(2,1),(0,0)".into()),
            ("INTERVAL", "P1D".into(), "PT24H".into()),
            ("INT[]", json("[1]"), json("[1, null]")),
        ],
        Server::Mysql | Server::Mariadb => vec![
            ("ENUM('2','1')", "1".into(), "2".into()),
            ("SET('a','b')", "a".into(), "a,b".into()),
            ("BIT(8)", 49.into(), 1.into()),
            ("DECIMAL(30,0)", number("100000000000000000000001"), number("100000000000000000000002")),
            ("BIGINT UNSIGNED", number("18446744073709551615"), number("18446744073709551614")),
            ("POINT", "POINT(1 2)".into(), "POINT(1 3)".into()),
        ],
    });
    let (types, stored, expected): (Vec<_>, Row, Row) = cases.into_iter().collect();
    assert_eq!(differing_types(server, &types, stored, expected), types);
}

on_servers!(all:
    values_of_every_kind_are_stored_exactly,
    a_stored_value_compares_equal_to_what_was_written,
    the_smallest_change_of_a_value_is_a_difference,
);
