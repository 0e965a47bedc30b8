//! Avro, Protobuf and JSON from Confluent's own serializers, and the schema registry.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use keylane_harness::{Database, Endpoint, Event, Pipeline, Process, Reply, Server, Topic, service, until};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer};
use serde_json::{Value, json};

use crate::{repository, table};

fn columns() -> String {
    let (state, place) =
        if Server::usual().speaks_mysql() { ("ENUM('PAID', 'NEW')", "JSON") } else { ("TEXT", "JSONB") };
    format!(
        "id BIGINT PRIMARY KEY, v INT, total DECIMAL(30,2), day DATE, at DATETIME(6), seal BINARY(2), \
         state {state}, place {place}, weight DOUBLE, note VARCHAR(9)"
    )
}

/// A mock registry. If `status` is not 200, it answers every request with that status.
struct Registry {
    endpoint: Endpoint,
    status: Arc<AtomicU16>,
}

impl Registry {
    fn new(routes: Value) -> Self {
        let status = Arc::new(AtomicU16::new(200));
        let shared = Arc::clone(&status);
        let endpoint = Endpoint::new(move |call| {
            let path = call.line.trim_start_matches("GET /hook").split('?').next().unwrap();
            // `reader:p@ss`
            let is_known =
                call.headers.get("authorization").is_some_and(|given| given == "Basic cmVhZGVyOnBAc3M=");
            match (shared.load(Ordering::SeqCst), routes.get(path)) {
                _ if !is_known => Reply::status(401),
                (200, Some(answer)) => Reply::with_body(200, answer),
                _ if !call.line.starts_with("GET /hook/s") => Reply::with_body(404, "<h1>Not found</h1>"),
                // A registry's response to an unknown path.
                _ if call.line.starts_with("GET /hook/sub/") => {
                    Reply::with_body(404, json!({ "error_code": 404 }))
                }
                (200 | 404, _) => Reply::with_body(404, json!({ "error_code": 40403 })),
                (other, _) => Reply::status(other),
            }
        });
        Self { endpoint, status }
    }

    fn reading(&self, pipeline: Pipeline, format: &str, topic: &Topic) -> Pipeline {
        let address = json!({ "url": self.endpoint.url, "username": "reader", "password": "p@ss" });
        pipeline.reading(topic).set("source/format", format).set("source/schema_registry", address)
    }
}

fn orders(format: &str) -> (Database, Pipeline, Topic, Registry) {
    orders_with_ids_in("prefix", format)
}

fn orders_with_ids_in(id_location: &str, format: &str) -> (Database, Pipeline, Topic, Registry) {
    let mut python = Command::new(service("SERIALIZERS_PYTHON"));
    python.arg("-B").arg(repository("tests/serializers/serialize.py")).args([format, id_location]);
    let written = Process::start(&mut python, "").wait().json().remove(0);
    let topic = Topic::new(1);
    let registry = Registry::new(written["routes"].clone());
    let bytes = |text: &Value| text.as_str().map(|text| hex::decode(text).unwrap());
    let producer = Topic::producer(&[]);
    for message in written["messages"].as_array().unwrap() {
        let [key, value] = ["key", "value"].map(|side| bytes(&message[side]));
        let add = |headers: OwnedHeaders, (name, id): (&String, _)| {
            headers.insert(Header { key: name, value: bytes(id).as_ref() })
        };
        let headers = message["headers"].as_object().unwrap().iter().fold(OwnedHeaders::new(), add);
        let record = BaseRecord {
            key: key.as_ref(),
            payload: value.as_ref(),
            ..BaseRecord::to(&topic.name).headers(headers)
        };
        producer.send(record).unwrap();
    }
    producer.flush(Duration::from_secs(60)).unwrap();
    let (database, pipeline) = table(Server::usual(), &columns());
    (database, registry.reading(pipeline, format, &topic), topic, registry)
}

#[track_caller]
fn expect_orders(database: &Database) {
    let same =
        r#"-12345678901234567890.05|1200-03-01|2026-03-01 02:00:00.123456|FF00|NEW|{"city": "Köln"}|NULL"#;
    assert_eq!(
        database
            .rows("SELECT id, v, total, day, at, HEX(seal), state, place, weight, note FROM t ORDER BY id"),
        [format!("1|1|{same}|NULL"), format!("2|2|{same}|added")]
    );
}

#[test]
fn protobuf_is_exact_across_a_schema_change_and_each_schema_is_fetched_once() {
    let (database, pipeline, _topic, registry) = orders("protobuf");
    assert_eq!(pipeline.catch_up(), "4 applied");
    expect_orders(&database);
    assert_eq!(registry.endpoint.count(|call| call.line.contains("/schemas/ids/")), 3);

    let mistaken = pipeline
        .set("source/format", "avro")
        .set("source/group", database.name.as_str())
        .set("name", "other");
    assert_eq!(mistaken.catch_up(), "4 held");
    assert!(mistaken.held().iter().all(|row| row.contains("that is the format `protobuf`")));
}

#[test]
fn avro_is_exact_across_a_schema_change_once_the_registry_is_back() {
    let (database, pipeline, topic, registry) = orders("avro");
    registry.status.store(503, Ordering::SeqCst);
    let mut running = pipeline.start();
    running.await_log("is unavailable: 503");
    until("it has asked several times", || registry.endpoint.calls().len() >= 4);
    assert_eq!((topic.committed(), pipeline.held()), (vec![0], vec![]));

    registry.status.store(200, Ordering::SeqCst);
    topic.await_committed();
    expect_orders(&database);
    assert_eq!(running.terminate().outcomes(), "4 applied");
}

#[test]
fn a_missing_schema_holds_its_records_until_a_retry_and_wrong_credentials_hold_none() {
    let (database, pipeline, _topic, registry) = orders("avro");
    let wrong = pipeline.set("source/schema_registry/password", "hunter2");
    for (words, code) in [("validate {}", 2), ("run {}", 1)] {
        assert!(!wrong.command(words).expect(code, "answers 401").stderr.contains("hunter2"));
    }
    let url = registry.endpoint.url.replace("://", "://reader:p%40ss@");
    let astray = wrong.set("source/schema_registry", format!("{url}/elsewhere"));
    astray.command("validate {}").expect(2, "answers 404");
    let astray = astray.set("source/schema_registry", format!("{url}/sub"));
    astray.command("validate {}").expect(2, "answers 404");
    astray.command("run {}").expect(1, "check the URL");
    let pipeline = astray.set("source/schema_registry", url);
    registry.status.store(404, Ordering::SeqCst);
    assert_eq!(pipeline.catch_up(), "4 held");
    assert!(pipeline.held()[0].contains("the registry doesn't have it"));

    registry.status.store(200, Ordering::SeqCst);
    pipeline.command("held retry {} --all").expect(0, "");
    assert_eq!(pipeline.catch_up(), "4 applied");
    expect_orders(&database);
}

#[test]
fn debezium_is_read_over_avro_with_its_own_logical_types() {
    let day = json!({ "type": "int", "connect.name": "io.debezium.time.Date" });
    let record = |name: &str, fields: &[(&str, Value)]| {
        let fields: Value = fields.iter().map(|(name, kind)| json!({ "name": name, "type": kind })).collect();
        json!({ "type": "record", "name": name, "fields": fields })
    };
    let source = record("Source", &[("table", "string".into()), ("lsn", "long".into())]);
    let row = record("Value", &[("id", "int".into()), ("day", day), ("seal", "bytes".into())]);
    let fields = [
        ("before", json!(["null", row])),
        ("after", json!(["null", "Value"])),
        ("source", source),
        ("op", "string".into()),
    ];
    let registry = Registry::new(json!({
        "/schemas/ids/1": { "schema": record("Key", &[("id", "int".into())]).to_string() },
        "/schemas/ids/2": { "schema": record("shop.Envelope", &fields).to_string() },
    }));
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), &columns());
    // Row 7 on day 1 at LSN 2, and then on day 0 at LSN 1.
    topic.send([b"\x02\x04\xff\0\x02t\x04", b"\0\x04\xff\0\x02t\x02"].map(|middle| Event {
        key: Some(b"\0\0\0\0\x01\x0e".into()),
        value: Some([b"\0\0\0\0\x02\0\x02\x0e", &middle[..], b"\x02u"].concat()),
        ..Event::default()
    }));
    let pipeline = registry
        .reading(pipeline, "debezium", &topic)
        .config("key", "source.key")
        .config("version", "source.position");
    assert_eq!(pipeline.catch_up(), "1 applied, 1 stale");
    assert_eq!(database.rows("SELECT id, day, HEX(seal) FROM t"), ["7|1970-01-02|FF00"]);
}

#[test]
fn a_schema_may_be_named_by_a_guid_in_a_header() {
    for format in ["avro", "protobuf"] {
        let (database, pipeline, _topic, registry) = orders_with_ids_in("header", format);
        assert_eq!(pipeline.catch_up(), "4 applied");
        expect_orders(&database);
        assert_eq!(registry.endpoint.count(|call| call.line.contains("/schemas/ids/")), 0);
    }
}

#[test]
fn json_is_read_behind_the_frame_of_its_json_schema() {
    for id_location in ["prefix", "header"] {
        let (database, pipeline, _topic, _registry) = orders_with_ids_in(id_location, "json");
        assert_eq!(pipeline.catch_up(), "4 applied");
        let rows = database.rows("SELECT id, total, note FROM t ORDER BY id");
        assert_eq!(rows, ["1|-12345678901234567890.05|NULL", "2|-12345678901234567890.05|added"]);
    }
}

/// A value of one Avro `long`, below 64, in the schema `id`.
fn framed(id: u8, number: u8) -> Option<Vec<u8>> {
    Some(vec![0, 0, 0, 0, id, 2 * number])
}

fn schema_with_one_field(name: &str) -> Value {
    let schema = json!({ "type": "record", "name": "Row", "fields": [{ "name": name, "type": "long" }] });
    json!({ "schema": schema.to_string() })
}

#[test]
fn the_subject_picks_among_the_schemas_that_contexts_have_under_one_id() {
    let topics = [Topic::new(1), Topic::new(1)];
    let subjects = topics.each_ref().map(|topic| format!("/schemas/ids/1?subject={}-value", topic.name));
    let registry =
        Endpoint::new(move |call| match subjects.iter().position(|path| call.line.ends_with(path)) {
            Some(topic) => Reply::with_body(200, schema_with_one_field(["v", "total"][topic])),
            None => Reply::with_body(200, schema_with_one_field("weight")),
        });
    for (topic, key) in topics.iter().zip([1, 2]) {
        topic.send([Event { value: framed(1, 7), ..Event::default().key(key) }]);
    }
    let (database, pipeline) = table(Server::usual(), &columns());
    let pipeline = (pipeline.set("source/topics", topics.each_ref().map(|topic| topic.name.as_str())))
        .set("source/format", "avro")
        .set("source/schema_registry", registry.url.as_str())
        .set(
            "plugin/config",
            json!({ "table": "t", "key": "key", "version": "offset", "columns": { "id": "key" } }),
        );
    assert_eq!(pipeline.catch_up(), "2 applied");
    assert_eq!(
        database.rows("SELECT id, v, total, weight FROM t ORDER BY id"),
        ["1|7|NULL|NULL", "2|NULL|7.00|NULL"]
    );
}

#[test]
fn two_missing_schemas_are_asked_for_once_however_slow_the_registry_is() {
    let registry = Endpoint::new(|_| {
        // This sleep makes the registry slow: two responses take longer than a missing schema is cached.
        std::thread::sleep(Duration::from_millis(1_200));
        Reply::with_body(404, json!({ "error_code": 40403 }))
    });
    let topic = Topic::new(1);
    let (_database, pipeline) = table(Server::usual(), &columns());
    topic.send((0..5).map(|number| Event {
        key: framed(1, number),
        value: framed(2, number),
        ..Event::default()
    }));
    let pipeline = (pipeline.reading(&topic).set("source/format", "avro"))
        .set("source/schema_registry", registry.url.as_str())
        .config("key", "key.id");
    assert_eq!(pipeline.catch_up(), "5 held");
    assert_eq!(registry.count(|call| call.line.contains("?subject=")), 2);
}

#[test]
fn a_column_from_a_key_that_cannot_be_decoded_holds_its_record() {
    let registry = Registry::new(json!({
        "/schemas/ids/1": schema_with_one_field("id"),
        "/schemas/ids/2": { "schema": r#""long""# },
    }));
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), &columns());
    let keys = [framed(2, 9), framed(3, 9), Some(vec![0, 0, 0, 0, 2, 0x80]), None];
    topic.send(keys.into_iter().zip(1..).map(|(key, id)| Event {
        key,
        value: framed(1, id),
        ..Event::default()
    }));
    let pipeline =
        registry.reading(pipeline, "avro", &topic).config("version", "offset").config("columns/v", "key");
    assert_eq!(pipeline.catch_up(), "2 applied, 2 held");
    assert_eq!(database.rows("SELECT id, v FROM t ORDER BY id"), ["1|9", "4|NULL"]);
    pipeline
        .expect_held(&[("invalid 2", "the registry doesn't have it"), ("invalid 3", "no value at `key`")]);
}
