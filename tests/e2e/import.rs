//! `keylane import`: the pipelines that it prints load and run. tests/differential compares them with Kafka Connect.

mod targets;

use std::path::Path;
use std::process::Command;

use keylane_harness::{Database, Endpoint, Event, Finished, Process, Reply, Server, Topic, service};
use serde_json::{Value, json};

use crate::BINARY;

fn keylane(folder: &Path, words: &str, variables: &[(&str, &str)]) -> Finished {
    let mut command = Command::new(BINARY);
    command.env("KAFKA_BROKERS", service("KAFKA_BROKERS")).envs(variables.iter().copied());
    Process::start(command.args(words.split(' ')).current_dir(folder), "").wait()
}

/// Saves the connector's pipeline as `pipeline.yaml`, and returns the names of its variables.
fn import(folder: &Path, name: &str, config: Value) -> Vec<String> {
    std::fs::write(folder.join("sink.json"), json!({ "name": name, "config": config }).to_string()).unwrap();
    let report = keylane(folder, "import sink.json --json", &[]).json().remove(0);
    assert!(!report.to_string().contains("hunter2"), "{report:#}");
    std::fs::write(folder.join("pipeline.yaml"), report["yaml"].as_str().unwrap()).unwrap();
    report["variables"]
        .as_array()
        .unwrap()
        .iter()
        .map(|variable| variable["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn an_imported_jdbc_sink_starts_at_its_offsets_and_keeps_its_text() {
    let database = Database::new(Server::Sqlite);
    let topic = Topic::new(1);
    let text = "${HOME} $${a} {value.id} '\" #: [é]\\\n\u{a0}null";
    topic.send([Event::new(r#"{"id":1,"a.b":1}"#).key(1), Event::new(r#"{"id":2,"a.b":2}"#).key(2)]);
    topic.reset_to(1, "");
    let config = json!({
        "connector.class": "io.confluent.connect.jdbc.JdbcSinkConnector",
        "topics": topic.name,
        "consumer.override.group.id": topic.name,
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "connection.url": database.url.replace("sqlite://", "jdbc:sqlite:"),
        "table.name.format": "t",
        "insert.mode": "upsert",
        "pk.mode": "record_key",
        "pk.fields": "k",
        "auto.create": true,
        "transforms": "note,rename",
        "transforms.note.type": "org.apache.kafka.connect.transforms.InsertField$Value",
        "transforms.note.static.field": "note",
        "transforms.note.static.value": text,
        "transforms.rename.type": "org.apache.kafka.connect.transforms.ReplaceField$Value",
        "transforms.rename.renames": "a.b:value",
    });
    assert_eq!(import(database.folder(), &database.name, config), ["KAFKA_BROKERS"]);
    assert_eq!(
        keylane(database.folder(), "run pipeline.yaml --until-caught-up --json", &[]).outcomes(),
        "1 applied"
    );
    assert_eq!(database.rows("SELECT k, id, value, note FROM t"), [format!("2|2|2|{text}")]);
}

/// Imports a sink of Confluent's that creates the table `t`, runs it on `events`, and returns the rows of `query`.
fn rows_after(mut config: Value, events: Vec<Event>, query: &str) -> Vec<String> {
    let database = Database::new(Server::Sqlite);
    let topic = Topic::new(1);
    topic.send(events);
    topic.rewind_group(&format!("connect-{}", database.name));
    config["connector.class"] = "io.confluent.connect.jdbc.JdbcSinkConnector".into();
    config["topics"] = topic.name.as_str().into();
    config["connection.url"] = database.url.replace("sqlite://", "jdbc:sqlite:").into();
    config["table.name.format"] = "t".into();
    config["auto.create"] = true.into();
    import(database.folder(), &database.name, config);
    keylane(database.folder(), "run pipeline.yaml --until-caught-up", &[]).expect(0, "");
    database.rows(query)
}

#[test]
fn a_row_that_is_marked_as_deleted_stays_and_a_key_may_be_one_value() {
    let config = json!({ "insert.mode": "upsert", "pk.mode": "record_key", "pk.fields": "id", "delete.enabled": true });
    let key = |id: u32| json!({ "schema": { "type": "int32" }, "payload": id }).to_string();
    let events = vec![
        Event::new(r#"{"n":1,"__deleted":"true"}"#).key(key(1)),
        Event::new(r#"{"n":2,"__deleted":"false"}"#).key(key(2)),
        Event::tombstone(key(2)),
    ];
    assert_eq!(rows_after(config, events, "SELECT id + 1, n, __deleted FROM t"), ["2|1|true"]);
}

#[test]
fn an_envelope_gives_added_fields_or_is_flattened() {
    let delete =
        r#"{"op":"d","ts_ms":6,"before":{"id":1},"after":null,"source":{"table":"t","ts_ms":5,"pos":9}}"#;
    let events = || vec![Event::new(delete).key(r#"{"id":1}"#)];
    let unwrap = json!({
        "transforms": "a",
        "transforms.a.type": "io.debezium.transforms.ExtractNewRecordState",
        "transforms.a.delete.tombstone.handling.mode": "rewrite",
        "transforms.a.add.fields": "op,ts_ms,source.ts_ms,pos",
    });
    let query = "SELECT id, __deleted, __op, __ts_ms, __source_ts_ms, __pos FROM t";
    assert_eq!(rows_after(unwrap, events(), query), ["1|true|d|6|5|9"]);
    let flatten = json!({
        "transforms": "a",
        "transforms.a.type": "org.apache.kafka.connect.transforms.Flatten$Value",
        "transforms.a.delimiter": "_",
    });
    assert_eq!(rows_after(flatten, events(), "SELECT op, before_id, source_pos FROM t"), ["d|1|9"]);
}

#[test]
fn an_imported_http_sink_sends_the_same_requests() {
    let folder = tempfile::tempdir().unwrap();
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let topic = Topic::new(1);
    topic.send([Event::new(r#"{"n":1}"#).key("a"), Event::tombstone("a")]);
    topic.rewind_group(&format!("connect-{}-sink", topic.name));
    let config = json!({
        "connector.class": "io.confluent.connect.http.HttpSinkConnector",
        "topics": topic.name,
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
        "http.api.url": format!("{}/users?token=hunter2", endpoint.url),
        "request.method": "put",
        "request.body.format": "json",
        "behavior.on.null.values": "delete",
        "headers": "X-Topic:${topic}",
        "auth.type": "BASIC",
        "connection.user": "app",
        "connection.password": "hunter2",
    });
    let variables = import(folder.path(), &format!("{}-sink", topic.name), config);
    assert_eq!(variables, ["KAFKA_BROKERS", "URL_TOKEN", "HTTP_PASSWORD"]);
    let secrets = [("URL_TOKEN", "t"), ("HTTP_PASSWORD", "p")];
    assert_eq!(
        keylane(folder.path(), "run pipeline.yaml --until-caught-up --json", &secrets).outcomes(),
        "2 applied"
    );

    let calls = endpoint.calls();
    assert!(
        calls[0].line.starts_with("PUT ") && calls[0].line.contains("/users?token=t"),
        "{}",
        calls[0].line
    );
    assert_eq!(calls[0].body, br#"[{"n":1}]"#);
    assert_eq!(calls[0].headers["authorization"], "Basic YXBwOnA=");
    assert_eq!(calls[0].headers["x-topic"], topic.name);
    assert!(
        calls[1].line.starts_with("DELETE ") && calls[1].line.contains("/users/a?token=t"),
        "{}",
        calls[1].line
    );
}

#[test]
fn a_pipeline_that_would_not_load_is_not_printed() {
    let folder = tempfile::tempdir().unwrap();
    let settings = "connector.class=io.confluent.connect.jdbc.JdbcSinkConnector
        topics=orders
        connection.url=jdbc:mysql://db/shop
        db.timezone=Europe/Atlantis";
    std::fs::write(folder.path().join("orders.properties"), settings).unwrap();
    let finished = keylane(folder.path(), "import orders.properties", &[]);
    assert_eq!(finished.expect(2, "keylane would reject the pipeline: `store.time_zone`").stdout, "");
}

/// `plugin inspect` loads the file and the plugin, and connects to nothing.
#[test]
fn pipelines_with_security_and_batches_load() {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({
        "connector.class": "io.aiven.kafka.connect.http.HttpSinkConnector",
        "topics.regex": r"\Qshop.\E(?<table>\w+)",
        "consumer.override.security.protocol": "SASL_PLAINTEXT",
        "consumer.override.sasl.mechanism": "PLAIN",
        "consumer.override.sasl.jaas.config": "Module required username='app' password='hunter2';",
        "http.url": "https://example.com/events",
        "http.authorization.type": "oauth2",
        "oauth2.access.token.url": "https://example.com/token",
        "oauth2.client.id": "app",
        "oauth2.client.secret": "hunter2",
        "batching.enabled": true,
        "batch.prefix": r#"{"events":["#,
        "batch.separator": ",",
        "batch.suffix": "]}",
        "errors.tolerance": "all",
        "errors.deadletterqueue.topic.name": "dead",
    });
    let variables = import(folder.path(), "events", config);
    let values: Vec<_> = variables.iter().map(|name| (name.as_str(), "x")).collect();
    keylane(folder.path(), "plugin inspect pipeline.yaml", &values).expect(0, "");
}
