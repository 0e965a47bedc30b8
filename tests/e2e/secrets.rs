//! A secret that is mistyped, or under a wrong key, is in no error and no route.

use keylane_harness::{AdminInstance, Server, Topic};

use crate::{COLUMNS, table};

const SECRET: &str = "hunter2";

const CLEAN: &str = "\
name: orders
source:
  brokers: 127.0.0.1:1
  topics: orders
  kafka: { client.id: a }
store:
  url: sqlite://shop.db
plugin:
  use: webhook
  config:
    url: http://127.0.0.1:1/
    headers: { A: b }
    key: value.id
    version: value.v
";

/// Each is a part of [`CLEAN`], what is typed in its place, and a part of the error.
const TYPOS: &[(&str, &str, &str)] = &[
    (
        "client.id: a",
        "sasl.password=hunter2",
        ":5: `source.kafka.sasl.password=…`: the value is missing; write",
    ),
    ("client.id: a", "sasl.password:hunter2", ":5: `source.kafka.sasl.password:…`"),
    ("client.id: a", "sasl.password hunter2: x", ":5: `source.kafka.sasl.password …`"),
    ("client.id: a", "sasl.password: a,hunter2", "put quotes around a value that has a comma"),
    ("client.id: a", "hunter2: sasl.password", ":5: `source.kafka.…`"),
    ("client.id: a", "a=hunter2, a=hunter2", "is already set"),
    ("client.id: a", "debug: 'broker,hunter2'", ":5: `source.kafka.debug`"),
    ("client.id: a", "ssl.key.location: '-----BEGIN PRIVATE KEY----- hunter2'", "`.pem`"),
    ("client.id: a", "security.protocol: sasl_plaintext, sasl.mechanism: hunter2", "`source.kafka`: "),
    ("client.id: a", "sasl.password: '${hunter2}'", "is not set"),
    ("client.id: a", "sasl.password: \"hunter2", "invalid YAML"),
    ("client.id: a", "sasl.password: *hunter2", "invalid YAML"),
    ("brokers: ", "brokers: sasl_ssl://app:hunter2@", ":3: `source.brokers`"),
    ("  topics:", "    password=hunter2\n  topics:", ":3: `source.brokers`"),
    ("  topics:", "  group: a password=hunter2\n  topics:", ":4: `source.group`"),
    ("  topics:", "  filter: { token=hunter2 }\n  topics:", ":4: `source.filter.token=…`"),
    (
        "  topics:",
        "  schema_registry: { url: 'http://a', password:hunter2 }\n  topics:",
        "did you mean `password`",
    ),
    (
        "store:\n  url: sqlite://shop.db",
        "store: { mysql://app:hunter2@db/shop }",
        ":6: unknown key `store.…`",
    ),
    ("sqlite://shop.db", "mysql://db/shop?password:hunter2", ":7: `store.url`"),
    ("use: webhook", "use: https://app:hunter2@example.invalid/a.wasm", ":9: `plugin.use`"),
    ("A: b", "Authorization Bearer hunter2: b", "is not the name of a header"),
    ("A: b", "A=hunter2: '${KEYLANE_UNSET}'", ":12: `plugin.config.headers.…`"),
    ("    key:", "    token=hunter2:\n    key:", ":13: `plugin.config`: unknown key `token=…`"),
    ("key: value.id", "key: hunter2", ":13: `plugin.config`: `…` is not a selector"),
];

#[test]
fn no_typo_puts_a_secret_in_an_error() {
    let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
    for (clean, typed, error) in TYPOS {
        std::fs::write(&pipeline.file, CLEAN.replace(clean, typed)).unwrap();
        let finished = pipeline.command("validate {} --verbose").expect(2, error);
        assert!(!(finished.stdout + &finished.stderr).contains(SECRET), "{typed}: {}", finished.stderr);
    }
}

#[test]
fn a_url_in_place_of_a_table_is_not_quoted() {
    let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
    let pipeline = pipeline.config("table", "mysql://app:hunter2@db/shop");
    let finished = pipeline.command("validate {}").expect(2, "seems to have a password");
    assert!(!finished.stderr.contains(SECRET), "{}", finished.stderr);
}

#[test]
fn a_secret_under_a_wrong_key_that_works_is_in_no_route_and_no_log_line() {
    let (_database, pipeline) = table(Server::Sqlite, COLUMNS);
    let topic = Topic::new(1);
    let pipeline = (pipeline.reading(&topic).set("source/kafka/sasl.mechanism", SECRET))
        .set("source/kafka/client.id", "a password=hunter2");
    let instance = AdminInstance::start(&pipeline);
    instance.await_ready();
    assert_eq!(instance.ask("GET /connectors/{}/config").json()["source.kafka.sasl.mechanism"], "********");
    for line in ["GET /connectors?expand=info&expand=status", "GET /page/pipelines"] {
        assert!(!instance.ask(line).body.contains(SECRET), "{line}");
    }
    assert!(!instance.process.log().contains(SECRET));
}
