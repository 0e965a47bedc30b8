//! Passwords, ACL users, databases, TLS, and the grant.

use keylane_harness::{Certificates, Finished, Redis, Topic, Valkey, until};
use serde_json::{Value, json};

use super::{caching, events};
use crate::{record, repository};

/// The user that docs/reference/redis.md shows.
fn documented_user() -> Vec<String> {
    let page = std::fs::read_to_string(repository("docs/reference/redis.md")).unwrap();
    let line = page.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    line.replace("~user:*", "~u:*").replace("PASSWORD", "hunter2@/%").split(' ').map(str::to_owned).collect()
}

#[track_caller]
fn expect_no_password(finished: Finished) {
    assert!(!(finished.stdout + &finished.stderr).contains("hunter"));
}

#[test]
fn a_user_with_the_documented_permissions_writes_and_any_other_stops_the_pipeline() {
    let server = Valkey::start(&["--requirepass", "admin"]);
    let admin = Redis::at(&server.url.replace("//", "//:admin@"));
    admin.run(&Vec::from_iter(documented_user().iter().map(String::as_str)));
    admin.run(&["SELECT", "3"]);
    let url = |credentials: &str, database: u32| {
        format!("redis://{credentials}127.0.0.1:{}/{database}", server.port)
    };
    let topic = Topic::new(1);
    let (_database, pipeline) = caching(&url("keylane:hunter2%40%2F%25@", 3));
    let mut pipeline = pipeline.reading(&topic).config("ttl", "1h");
    assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
    assert_eq!(admin.keys("u:*"), ["u:1"]);
    expect_no_password(pipeline.command("plugin inspect {}").expect(0, ""));

    for (url, words) in [
        (url("keylane:hunter3@", 3), "WRONGPASS"),
        (url("", 3), "NOAUTH"),
        (url("keylane:hunter2%40%2F%25@", 99), "refused the database 99"),
    ] {
        pipeline = pipeline.config("url", url);
        expect_no_password(pipeline.command("validate {}").expect(2, words));
    }
    let pipeline = pipeline
        .config("url", url("", 3))
        .set("redis", json!({ "username": "keylane", "password": "hunter2@/%" }));
    admin.run(&["ACL", "SETUSER", "keylane", "-pexpire"]);
    pipeline.command("validate {}").expect(2, "may not run PEXPIRE");
    admin.run(&["ACL", "SETUSER", "keylane", "+pexpire", "resetkeys", "~u:*"]);
    pipeline.command("validate {}").expect(2, "add +get +set ~keylane:fence:* to its ACL");
    admin.run(&["ACL", "SETUSER", "keylane", "~keylane:fence:*"]);

    let instance = pipeline.start();
    topic.send(events(2..3, 1));
    until("the key is written", || admin.run(&["EXISTS", "keylane:fence:{u:2}"]) == 1);
    admin.run(&["ACL", "SETUSER", "keylane", "-hset"]);
    topic.send(events(3..4, 1));
    let stopped = instance.wait().expect(1, "that user's ACL");
    assert!(!stopped.stderr.contains("another target"), "other credentials don't make another target");
    expect_no_password(stopped);
    admin.run(&["ACL", "SETUSER", "keylane", "+hset"]);
    assert!(!pipeline.catch_up().contains("held"));
    assert_eq!(admin.keys("u:*"), ["u:1", "u:2", "u:3"]);
}

#[test]
fn tls_verifies_the_server_and_presents_the_clients_certificate() {
    let topic = Topic::new(1);
    let (database, pipeline) = caching("");
    let certificates = Certificates::generate();
    certificates.write(database.folder());
    let file = |name: &str| database.folder().join(name).to_str().unwrap().to_owned();
    let [ca, certificate, key] = ["ca.pem", "server.pem", "server.key"].map(file);
    let server = Valkey::start(&[
        "--tls-port",
        "{spare}",
        "--tls-ca-cert-file",
        &ca,
        "--tls-cert-file",
        &certificate,
        "--tls-key-file",
        &key,
    ]);
    let url = |start: &str| format!("{start}:{}", server.spare_port);
    let [ca, certificate, key] = certificates.pems();

    let pipeline = pipeline.reading(&topic).config("url", url("redis://127.0.0.1"));
    pipeline.command("validate {}").expect(2, "start its URL with rediss://");
    let pipeline = pipeline.config("url", url("rediss://127.0.0.1"));
    pipeline.command("validate {}").expect(2, "set `redis.ca`");
    let pipeline = pipeline.set("redis", json!({ "ca": ca }));
    pipeline.command("validate {}").expect(2, "set `redis.certificate` and `redis.key`");
    let pipeline = pipeline.set("redis/certificate", certificate).set("redis/key", key);
    assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
    assert_eq!(server.client().keys("u:*"), ["u:1"]);

    let pipeline = pipeline.config("url", url("rediss://localhost"));
    pipeline.command("validate {}").expect(2, "failed the TLS handshake");
    let pipeline = pipeline.config("url", server.url.as_str());
    pipeline.command("validate {}").expect(2, "must start with rediss://");
}

#[test]
fn a_plugin_that_is_not_bundled_needs_the_grant() {
    let server = Valkey::start(&[]);
    let (_database, pipeline) = caching(&server.url);
    let address = format!("127.0.0.1:{}", server.port);
    let pipeline = (pipeline.set("plugin/use", repository("host/runtime/bundled/redis.wasm").to_str()))
        .set("allow", json!({ "hosts": [address], "redis": ["127.0.0.1:1"] }));
    pipeline.command("validate {}").expect(2, &format!("redis: [\"{address}\"]"));
    let pipeline = pipeline.set("allow/hosts", Value::Null).set("allow/redis", [address]);
    assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
    assert_eq!(server.client().keys("u:*"), ["u:1"]);
}
