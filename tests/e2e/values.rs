//! Values as change streams send them, into tables like their sources'. The store's own tests have each
//! column's rules, and tests/differential has the real connectors.

use keylane_harness::{Database, Event, Pipeline, Server, Topic, on_servers};
use serde_json::{Value, json};

use crate::{repository, table};

/// A column's type, the schema of its field, the field, and the column as the database prints it.
type Field = (&'static str, Value, Value, &'static str);

fn plain(kind: &str) -> Value {
    json!({ "type": kind })
}

fn named(kind: &str, name: &str) -> Value {
    json!({ "type": kind, "name": format!("io.debezium.{name}") })
}

fn bits(length: u32) -> Value {
    json!({ "type": "bytes", "name": "io.debezium.data.Bits", "parameters": { "length": length.to_string() } })
}

fn list(items: Value) -> Value {
    json!({ "type": "array", "items": items })
}

fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let field = |(name, mut schema): (&str, Value)| {
        schema["field"] = name.into();
        schema
    };
    json!({ "type": "struct", "fields": fields.into_iter().map(field).collect::<Vec<_>>() })
}

fn with_schema(schema: Value, payload: Value) -> Value {
    json!({ "schema": schema, "payload": payload })
}

/// Debezium's envelope around a new row.
fn envelope(schema: Value, row: Value) -> Value {
    with_schema(record([("after", schema)]), json!({ "op": "c", "source": { "table": "t" }, "after": row }))
}

fn reading(pipeline: Pipeline, format: &str) -> Pipeline {
    pipeline.set("source/format", format).config("version", "offset")
}

/// The table with the columns `c0`, `c1` and so on, after one row in an envelope and one flattened.
fn expect_stored(server: Server, fields: &[Field]) {
    let names: Vec<String> = (0..fields.len()).map(|number| format!("c{number}")).collect();
    let (database, pipeline) = table(server, "id INT PRIMARY KEY");
    if server == Server::Postgres {
        database.run("CREATE EXTENSION hstore; CREATE DOMAIN price AS NUMERIC(6,2)");
    }
    let columns = || names.iter().map(String::as_str).zip(fields);
    let additions: Vec<_> = columns().map(|(name, field)| format!("ADD {name} {}", field.0)).collect();
    database.run(&format!("ALTER TABLE t {}", additions.join(", ")));

    let schema = record(columns().map(|(name, field)| (name, field.1.clone())));
    let row =
        |id: i64| columns().map(|(name, field)| (name, field.2.clone())).chain([("id", id.into())]).collect();
    let pipeline = reading(pipeline, "debezium");
    pipeline.feed(&[envelope(schema.clone(), row(1))]);
    let pipeline = reading(pipeline, "connect-json");
    pipeline.feed(&[with_schema(schema, row(2))]);
    pipeline.expect_held(&[]);
    let mut session = database.session();
    for (name, (sql_type, _, _, expected)) in columns() {
        let shown = if sql_type.starts_with("POINT") && server.speaks_mysql() { "ST_AsText" } else { "" };
        assert_eq!(session.rows(&format!("SELECT {shown}({name}) FROM t")), [*expected; 2], "{sql_type}");
    }
}

fn point() -> (Value, Value) {
    (
        named("struct", "data.geometry.Point"),
        json!({ "x": 1.0, "y": 2.0, "wkb": "AQEAAAAAAAAAAADwPwAAAAAAAABA" }),
    )
}

fn parts(name: &str) -> Value {
    named("struct", &format!("time.Structured{name}"))
}

fn length(years: i32, days: i32, hours: i32, nanos: i32) -> Value {
    json!({ "years": years, "months": 0, "days": days, "hours": hours, "minutes": 0, "seconds": 0, "nanos": nanos })
}

fn debeziums_values_from_postgres_are_stored(server: Server) {
    let interval = || named("int64", "time.MicroDuration");
    let document = || named("string", "data.Json");
    let date = || named("int32", "time.Date");
    let cents = json!({ "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": "2" } });
    let morning =
        json!({ "hour": 9, "minute": 30, "second": 0, "nanos": 500_000_000, "offsetSeconds": -9_000 });
    let mut ides = morning.clone();
    ides.as_object_mut()
        .unwrap()
        .extend([("year", -43), ("month", 3), ("day", 15)].map(|(name, part)| (name.into(), part.into())));
    let fields = [
        ("INTERVAL", interval(), json!(-3_723_000_004_i64), "-01:02:03.000004"),
        ("INTERVAL", interval(), json!(i64::MAX), "2562047788:00:54.775807"),
        ("INTERVAL DAY", interval(), json!(-172_800_000_000_i64), "-2 days"),
        ("INTERVAL YEAR TO MONTH", interval(), json!(14 * 2_629_800_000_000_i64), "1 year 2 mons"),
        ("INTERVAL(2)", interval(), json!(4_349_999), "00:00:04.35"),
        ("BIGINT", interval(), json!(90), "90"),
        (
            "INTERVAL",
            named("string", "time.Interval"),
            json!("P1Y0M-3DT0H0M0.5S"),
            "1 year -3 days +00:00:00.5",
        ),
        ("INTERVAL", parts("Duration"), length(-1, 3, -4, -1_000), "-1 years +3 days -04:00:00.000001"),
        ("BIT(1)", plain("boolean"), json!(true), "1"),
        ("BIT(10)", bits(10), json!("Ag=="), "0000000010"),
        ("BIT(3)", bits(3), json!(""), "000"),
        (
            "BIT(66)",
            bits(66),
            json!("AQAAAAAAAAAB"),
            "010000000000000000000000000000000000000000000000000000000000000001",
        ),
        ("VARBIT", bits(i32::MAX as u32), json!("BQE="), "100000101"),
        ("MONEY", cents, json!("+DE="), "-$19.99"),
        ("NUMERIC", plain("string"), json!("NAN"), "NaN"),
        ("REAL", plain("float"), json!("-Infinity"), "-Infinity"),
        ("hstore", document(), json!(r#"{"a":"1","b":null}"#), r#""a"=>"1", "b"=>NULL"#),
        ("hstore", plain("map"), json!({ "a": "1" }), r#""a"=>"1""#),
        ("hstore[]", list(document()), json!([r#"{"a":"1"}"#]), r#"{"\"a\"=>\"1\""}"#),
        ("POINT", point().0, point().1, "(1,2)"),
        ("JSON[]", list(document()), json!(["[1,  2]", "null", null]), r#"{"[1,  2]","null",NULL}"#),
        ("JSONB", list(document()), json!([r#"{"k":1}"#, null]), r#"[{"k": 1}, null]"#),
        ("BYTEA[]", list(plain("bytes")), json!(["YQ==", "", null]), r#"{a,"",NULL}"#),
        ("price[]", list(plain("bytes")), json!(["MS41"]), "{1.50}"),
        ("DATE", date(), json!(2_146_033_979), "infinity"),
        ("DATE", date(), json!(2_145_042_905), "5874897-12-31"),
        ("DATE[]", list(date()), json!([-2_440_550, -625_821_272]), r#"{"4713-01-01 BC",-infinity}"#),
        ("DATE", parts("Date"), json!({ "year": null, "specialValue": "NEGATIVE_INFINITY" }), "-infinity"),
        ("TIMESTAMP(3)", named("int64", "time.Timestamp"), json!(9_223_372_036_825_200_i64), "infinity"),
        (
            "TIMESTAMP[]",
            list(named("int64", "time.MicroTimestamp")),
            json!([i64::MAX, i64::MIN]),
            "{infinity,-infinity}",
        ),
        ("TIMESTAMP", named("string", "time.IsoTimestamp"), json!("-292275055-05-16T23:00:00Z"), "-infinity"),
        ("DATE", named("string", "time.IsoDate"), json!("+5877611-06-21Z"), "infinity"),
        ("TIMESTAMP", named("int64", "time.NanoTimestamp"), json!(i64::MIN), "-infinity"),
        (
            "TIMESTAMPTZ",
            named("string", "time.ZonedTimestamp"),
            json!("+10000-01-01T00:00:00Z"),
            "10000-01-01 00:00:00+00",
        ),
        ("TIMESTAMPTZ", parts("ZonedTimestamp"), ides, "0044-03-15 12:00:00.5+00 BC"),
        ("TIMETZ", named("string", "time.ZonedTime"), json!("10:00:00.5Z"), "10:00:00.5+00"),
        ("TIMETZ[]", list(parts("ZonedTime")), json!([morning]), "{09:30:00.5-02:30}"),
    ];
    expect_stored(server, &fields);
}

fn debeziums_values_from_mysql_are_stored(server: Server) {
    let document = if server == Server::Mariadb { plain("string") } else { named("string", "data.Json") };
    let fields = [
        ("JSON", document.clone(), json!(r#"{"a": [1, 2.5]}"#), r#"{"a": [1, 2.5]}"#),
        ("JSON", document, json!(r#""7""#), r#""7""#),
        ("POINT", point().0, point().1, "POINT(1 2)"),
        (r"ENUM('a\\b')", named("string", "data.Enum"), json!(r"a\\b"), r"a\b"),
        (r"SET('a\\b', 'c\nd')", named("string", "data.EnumSet"), json!(r"a\b,c\nd"), "a\\b,c\nd"),
        ("YEAR", named("int32", "time.Year"), json!(1_900), "0000"),
        ("TIME(1)", parts("Duration"), length(0, 0, -838, -500_000_000), "-838:00:00.5"),
        ("DATE", parts("Date"), json!({ "year": 2_026, "month": 0, "day": 0 }), "2026-00-00"),
    ];
    expect_stored(server, &fields);
}

fn canals_and_maxwells_values_are_stored(server: Server) {
    let (database, pipeline) = table(
        server,
        "id BINARY(2) PRIMARY KEY, doc JSON, place POINT, y YEAR, day DATE, tags SET('it''s'), flags BIT(32)",
    );
    let is_mariadb = server == Server::Mariadb;
    let place: String = [&[0xE6, 0x10, 0, 0, 1, 1, 0, 0, 0][..], &1_f64.to_le_bytes(), &2_f64.to_le_bytes()]
        .concat()
        .into_iter()
        .map(char::from)
        .collect();
    let canal = json!({
        "type": "INSERT", "isDdl": false, "table": "t",
        "mysqlType": { "id": "binary(2)", "doc": if is_mariadb { "longtext" } else { "json" }, "place": "point", "y": "year", "day": "date" },
        "data": [{ "id": "\u{1}", "doc": "\"7\"", "place": place, "y": "0000", "day": "0000-00-00" }],
    });
    let pipeline = reading(pipeline, "canal");
    assert_eq!(pipeline.feed(&[canal]), "1 applied");

    let maxwell = |kind: &str, id: &str| {
        let doc = if is_mariadb { "\"7\"" } else { "7" };
        let data = json!({ "id": id, "doc": doc, "place": "POINT (1 2)", "y": 1_900, "day": "2026-00-00",
                           "tags": ["it''s"], "flags": -2 });
        json!({ "database": "shop", "table": "t", "type": kind, "data": data })
    };
    let changes = [maxwell("insert", "Ag=="), maxwell("insert", "Aw=="), maxwell("delete", "Aw==")];
    assert_eq!(reading(pipeline, "maxwell").feed(&changes), "3 applied");
    assert_eq!(
        database
            .rows("SELECT HEX(id), doc, ST_SRID(place), HEX(RIGHT(place, 10)), y, day, tags, HEX(flags) FROM t ORDER BY id"),
        [
            r#"0100|"7"|4326|F03F0000000000000040|0000|0000-00-00|NULL|NULL"#,
            r#"0200|"7"|0|F03F0000000000000040|0000|2026-00-00|it's|FFFFFFFE"#
        ]
    );
}

on_servers!(@each debeziums_values_from_postgres_are_stored: postgres Postgres);
on_servers!(mysql: debeziums_values_from_mysql_are_stored, canals_and_maxwells_values_are_stored);

/// A table that takes its key from the Kafka key, and fields from inside a struct and a map.
fn nested() -> (Database, Pipeline, Topic) {
    let columns = "id VARBINARY(9) PRIMARY KEY, seal BLOB, raw BLOB, doc JSON, tag BLOB";
    let (database, pipeline) = table(Server::usual(), columns);
    let topic = Topic::new(1);
    let key = |id: &str| {
        let schema = record([("of", record([("id", plain("bytes"))])), ("seal", plain("bytes"))]);
        with_schema(schema, json!({ "of": { "id": id }, "seal": "/Q==" }))
    };
    let inner = record([("raw", plain("bytes")), ("doc", named("string", "data.Json"))]);
    let schema = record([
        ("a", inner),
        ("tags", json!({ "type": "map", "values": plain("bytes") })),
        ("seal", plain("string")),
    ]);
    let value = with_schema(
        schema,
        json!({ "a": { "raw": "/wA=", "doc": "[1]" }, "tags": { "x": "/g==" }, "seal": "" }),
    );
    topic.send([
        Event::new(&value).key(key("AQ==")),
        Event::new(&value).key(key("Ag==")),
        Event::tombstone(key("Ag==")),
    ]);
    let mapping = json!({ "id": "key.of.id", "seal": "key.seal", "raw": "value.a.raw", "doc": "value.a.doc", "tag": "value.tags.x" });
    let pipeline = reading(pipeline.reading(&topic), "connect-json")
        .config("key", "key.of.id")
        .config("columns", mapping);
    (database, pipeline, topic)
}

const NESTED_ROWS: &str = "SELECT HEX(id), HEX(seal), HEX(raw), doc, HEX(tag) FROM t ORDER BY id";

#[test]
fn logical_types_count_at_any_depth_of_a_key_and_a_value() {
    let (database, pipeline, _topic) = nested();
    assert_eq!(pipeline.catch_up(), "3 applied");
    assert_eq!(database.rows(NESTED_ROWS), ["01|FD|FF00|[1]|FE"]);
}

#[test]
fn a_replay_rewrites_what_an_older_table_plugin_stored_wrongly() {
    let (database, pipeline, _topic) = nested();
    let released = repository("tests/compatibility/1/table.wasm");
    let pipeline = pipeline.set("plugin/use", released.to_str()).set("allow", json!({ "tables": ["t"] }));
    assert_eq!(pipeline.catch_up(), "3 applied");
    let wrong = r#"41513D3D|2F513D3D|2F77413D|"[1]"|2F673D3D"#;
    assert_eq!(database.rows(NESTED_ROWS), [wrong]);

    let pipeline = pipeline.set("plugin/use", "table").set("allow", Value::Null);
    assert_eq!(pipeline.command("replay {} --from 1h --json").json()[0]["failed"], 0);
    // That row's key was stored wrongly too, so no record matches the row now.
    assert_eq!(database.rows(NESTED_ROWS), ["01|FD|FF00|[1]|FE", wrong]);
}

#[test]
fn a_row_that_is_flagged_as_deleted_is_deleted_unless_the_table_keeps_the_flag() {
    let row = |id: i64, version: i64, deleted: &str| json!({ "id": id, "v": version, "__deleted": deleted });
    let rows = [row(1, 1, "false"), row(2, 1, "false"), row(1, 2, "true")];
    for (more, mapping, expected) in [
        ("", json!({}), &["2|1"][..]),
        (", __deleted VARCHAR(5)", json!({}), &["1|2|true", "2|1|false"]),
        (", gone VARCHAR(5)", json!({ "gone": "value.__deleted" }), &["1|2|true", "2|1|false"]),
    ] {
        let (database, pipeline) = table(Server::usual(), &format!("id INT PRIMARY KEY, v INT{more}"));
        let pipeline = pipeline.set("source/format", "connect-json").config("columns", mapping);
        assert_eq!(pipeline.config("unknown_fields", "fail").feed(&rows), "3 applied");
        assert_eq!(database.rows("SELECT * FROM t ORDER BY id"), expected);
    }
}

#[test]
fn an_append_with_no_field_for_any_column_is_held() {
    let (database, pipeline) = table(Server::usual(), "x INT");
    let pipeline = pipeline.config("write", "append").config("mode", "every");
    let lines =
        [json!({ "id": 1, "v": 1, "x": 1 }), json!({ "id": 2, "v": 1 }), json!({ "id": 3, "v": 1, "x": 3 })];
    assert_eq!(pipeline.feed(&lines), "2 applied, 1 held");
    assert_eq!(database.rows("SELECT x FROM t ORDER BY x"), ["1", "3"]);
    pipeline.expect_held(&[("failed 2", "no field for any column")]);
}

/// The insert and the delete of such an update have different keys, so either may come first.
fn a_key_whose_letter_case_changes_keeps_its_row(server: Server) {
    let (database, pipeline) = table(server, "id VARCHAR(9) PRIMARY KEY, x INT");
    let pipeline = reading(pipeline, "maxwell").set("errors/attempts", 1);
    let change = |kind: &str, id: &str, x: i64| json!({ "database": "shop", "table": "t", "type": kind, "data": { "id": id, "x": x } });
    assert_eq!(pipeline.feed(&[change("insert", "bob", 1)]), "1 applied");
    assert_eq!(pipeline.feed(&[change("insert", "BOB", 2)]), "1 held");
    pipeline.expect_held(&[("failed BOB", "column `id`")]);
    assert_eq!(pipeline.feed(&[change("delete", "bob", 1), change("update", "BOB", 3)]), "2 applied");
    assert_eq!(pipeline.feed(&[change("delete", "bob", 1)]), "1 applied");
    assert_eq!(database.rows("SELECT * FROM t"), ["BOB|3"]);
}

on_servers!(@each a_key_whose_letter_case_changes_keeps_its_row: mysql Mysql);

#[test]
fn a_key_that_its_column_normalises_gets_a_warning_and_a_generated_key_is_matched() {
    let (database, pipeline) =
        table(Server::usual(), "a INT, id INT GENERATED ALWAYS AS (a) STORED UNIQUE, v INT");
    let row = |version: i64| json!({ "a": 7, "id": "007", "v": version });
    pipeline.start_on(&[row(1)]).wait().expect(0, r#"several spellings of a key such as "007""#);
    assert_eq!(pipeline.feed(&[row(2)]), "1 applied");
    assert_eq!(database.rows("SELECT * FROM t"), ["7|7|2"]);
}
