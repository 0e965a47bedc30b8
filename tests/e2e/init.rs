//! `keylane init` on real topics. Each printed pipeline is run as it was printed.

use std::process::Command;

use keylane_harness::{Database, Endpoint, Event, Finished, Process, Reply, Server, Topic, service};
use serde_json::{Value, json};
use url::Url;

use crate::BINARY;

fn init(database: &Database, topic: &Topic, flags: &[&str]) -> Finished {
    let mut command = Command::new(BINARY);
    command.args([
        "init",
        "--brokers",
        &service("KAFKA_BROKERS"),
        "--topic",
        &topic.name,
        "--store",
        &database.url,
    ]);
    Process::start(command.args(flags), "").wait()
}

/// Returns the outcomes of the pipeline in `yaml`.
#[track_caller]
fn catch_up(database: &Database, yaml: &str) -> String {
    let file = database.folder().join("proposed.yaml");
    std::fs::write(&file, yaml).unwrap();
    let mut command = Command::new(BINARY);
    command.env("DB_PASSWORD", Url::parse(&database.url).unwrap().password().unwrap_or_default());
    command.env("REGISTRY_PASSWORD", "hunter2");
    Process::start(command.args(["run", "--until-caught-up", "--json"]).arg(file), "").wait().outcomes()
}

/// The format, key, version and mode of a proposal, and its YAML.
#[track_caller]
fn proposal(database: &Database, topic: &Topic, flags: &[&str]) -> (Value, String) {
    let found = init(database, topic, &[flags, &["--json"]].concat()).json().remove(0);
    let values = ["format", "key", "version", "mode"].map(|setting| found[setting]["value"].clone());
    (json!(values), found["yaml"].as_str().unwrap().to_owned())
}

#[test]
fn a_missing_table_is_created_and_init_itself_writes_nothing() {
    let (database, topic) = (Database::new(Server::usual()), Topic::new(2));
    let row = |id: i32, version: u64| {
        Event::new(json!({ "id": id, "version": version, "city": format!("c{version}") })).key(id).on(id % 2)
    };
    topic.send([row(1, 1), row(1, 3), row(1, 2), row(1, 4), row(2, 1), Event::tombstone(2).on(0)]);

    let printed = init(&database, &topic, &["-X", "client.id=mine"]).expect(0, "");
    let yaml = printed.stdout;
    for line in [
        "client.id: mine",
        "schema: evolve",
        "key_field: id",
        "key: [value.id]",
        "version: [value.version]",
        "rises in 2 of 3",
    ] {
        assert!(yaml.contains(line), "{line}\n{yaml}");
    }
    assert!(!printed.stderr.contains("WARN"), "{}", printed.stderr);
    let has_password = Url::parse(&database.url).unwrap().password().is_some();
    assert_eq!(yaml.contains(":${DB_PASSWORD}@"), has_password, "{yaml}");
    let schema = if database.server.speaks_mysql() { database.name.as_str() } else { "public" };
    assert_eq!(
        database.number(&format!(
            "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = '{schema}'"
        )),
        0
    );

    assert!(!catch_up(&database, &yaml).contains("held"));
    assert_eq!(database.rows(&format!("SELECT id, version, city FROM {}", topic.name)), ["1|4|c4"]);
    init(&database, &topic, &[]).expect(0, "choose another name with --name");
    assert!(!init(&database, &topic, &["--name", "other"]).expect(0, "").stderr.contains("--name"));
}

#[test]
fn an_existing_table_gives_the_key_and_bad_values_are_counted() {
    let (database, topic) = (Database::new(Server::usual()), Topic::new(1));
    database.run(
        "CREATE TABLE stock (shop INT, sku VARCHAR(9), updated_at BIGINT, n INT, PRIMARY KEY (shop, sku))",
    );
    let row = |at: u64, n: u64| Event::new(json!({ "shop": 1, "sku": "a", "updated_at": at, "n": n }));
    topic.send([row(10, 5), row(20, 9), row(20, 2), Event::new("not JSON")]);

    let (chosen, yaml) = proposal(&database, &topic, &["--table", "stock"]);
    assert_eq!(
        chosen,
        json!(["json", ["value.shop", "value.sku"], ["value.updated_at", "offset"], "latest"])
    );
    for warning in ["1 of 4 records can't be decoded", "3 of 3 records have no Kafka key", "It has ties"] {
        assert!(yaml.contains(&format!("# WARNING: {warning}")), "{warning}\n{yaml}");
    }
    assert!(!yaml.contains("schema:"), "{yaml}");
    assert_eq!(catch_up(&database, &yaml), "3 applied, 1 held");
    assert_eq!(database.rows("SELECT n FROM stock"), ["2"]);
}

#[test]
fn each_format_gets_a_pipeline_that_applies_its_record() {
    let field = |name: &str| json!({ "type": "int32", "optional": false, "field": name });
    let connect = |payload: Value, names: &[&str]| json!({ "schema": { "type": "struct", "fields": names.iter().copied().map(field).collect::<Value>() }, "payload": payload });
    let source = json!({ "db": "shop", "table": "t", "file": "binlog.000001", "pos": 4, "row": 0, "server_id": 1, "ts_ms": 1 });
    let row = json!({ "id": 7, "v": 1 });
    let cases = [
        (
            "connect-json",
            Event::new(connect(row.clone(), &["id", "v"])).key(connect(json!({ "id": 7 }), &["id"])),
        ),
        (
            "debezium",
            Event::new(json!({ "op": "c", "after": row, "source": source, "ts_ms": 1 })).key(r#"{"id":7}"#),
        ),
        (
            "canal",
            Event::new(
                json!({ "isDdl": false, "database": "shop", "table": "t", "type": "INSERT", "pkNames": ["id"], "data": [{ "id": "7" }] }),
            ),
        ),
        (
            "maxwell",
            Event::new(
                json!({ "database": "shop", "table": "t", "type": "insert", "primary_key_columns": ["id"], "data": row }),
            ),
        ),
        ("raw", Event::new("a,b,c").key(7)),
        // Nothing identifies this record, so it is appended.
        ("json", Event::new(r#"{"page": "/"}"#)),
    ];
    for (format, event) in cases {
        let (database, topic) = (Database::new(Server::Sqlite), Topic::new(1));
        topic.send([event]);
        let (chosen, yaml) = proposal(&database, &topic, &["--table", "t"]);
        assert_eq!(chosen[0], format);
        assert_eq!(catch_up(&database, &yaml), "1 applied", "{yaml}");
        assert_eq!(database.number("SELECT COUNT(*) FROM t"), 1);
    }
}

#[test]
fn the_registry_tells_avro_from_protobuf_and_its_password_is_not_printed() {
    let registry = Endpoint::new(|call| {
        let avro = json!({ "type": "record", "name": "r", "fields": [{ "name": "id", "type": "int" }] });
        let protobuf = r#"syntax = "proto3"; message R { int32 id = 1; }"#;
        match call.line.contains("/ids/2") {
            // `me:hunter2`
            _ if call.headers.get("authorization").is_none_or(|given| given != "Basic bWU6aHVudGVyMg==") => {
                Reply::status(401)
            }
            true => Reply::with_body(200, json!({ "schemaType": "PROTOBUF", "schema": protobuf })),
            false => Reply::with_body(200, json!({ "schema": avro.to_string() })),
        }
    });
    let (avro, protobuf) = ("\0\0\0\0\u{1}\u{e}", "\0\0\0\0\u{2}\0\u{8}\u{7}");
    for (format, event) in
        [("avro", Event::new(avro).key(avro)), ("protobuf", Event::new(protobuf).key(avro))]
    {
        let (database, topic) = (Database::new(Server::Sqlite), Topic::new(1));
        topic.send([event]);
        if format == "avro" {
            init(&database, &topic, &[]).expect(2, "add --schema-registry URL, or --format raw");
            assert_eq!(proposal(&database, &topic, &["--format", "raw"]).0[0], "raw");
        }
        let url = registry.url.replace("://", "://me:hunter2@");
        let (chosen, yaml) = proposal(&database, &topic, &["--schema-registry", &url, "--table", "t"]);
        assert_eq!(chosen, json!([format, ["value.id"], ["offset"], "latest"]));
        assert!(
            !yaml.contains("hunter2") && yaml.contains("key_format: avro") == (format == "protobuf"),
            "{yaml}"
        );
        assert_eq!(catch_up(&database, &yaml), "1 applied");
        assert_eq!(database.rows("SELECT id FROM t"), ["7"]);
    }
}

#[test]
fn an_empty_topic_is_named_and_wrong_arguments_quote_no_secret() {
    let (database, topic) = (Database::new(Server::Sqlite), Topic::new(1));
    let yaml = init(&database, &topic, &[]).expect(0, "format: The topic is empty").stdout;
    assert_eq!(database.folder().read_dir().unwrap().count(), 0);
    topic.send([Event::new(r#"{"x": 1}"#).key("a")]);
    assert_eq!(catch_up(&database, &yaml), "1 applied");

    for (setting, error) in
        [("hunter2", "write --kafka NAME=VALUE"), ("sasl.pasword=hunter2", "did you mean `sasl.password`")]
    {
        assert!(!init(&database, &topic, &["--kafka", setting]).expect(2, error).stderr.contains("hunter2"));
    }
}
