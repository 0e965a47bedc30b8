//! The `webhook` plugin: what it sends, what each status means, and where it may connect.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use keylane_harness::{Certificates, Endpoint, Event, Proxy, Reply, Server, Topic, until};
use serde_json::json;

use crate::{calling, probe, record, records};

#[test]
fn a_request_has_the_value_the_token_the_key_and_the_version() {
    let endpoint = Endpoint::new(|_| Reply::status(202));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = (pipeline.reading(&topic).config("key", ["value.id", "value.x"]).config("method", "put"))
        .config("url", format!("{}?a=1", endpoint.url))
        .config("headers", json!({ "Authorization": "Bearer secret\n" }));
    let value = json!({ "id": "é\r\nHost: x", "x": "a,b", "v": 7, "padding": "p".repeat(900_000) });
    topic.send([Event::new(&value), Event::tombstone(json!({ "id": 1, "x": 2, "v": 3 }))]);
    assert_eq!(pipeline.catch_up(), "2 applied");

    let mut calls = endpoint.calls();
    calls.sort_by_key(|call| call.version.clone());
    let [delete, upsert] = &calls[..] else { panic!("{} calls", calls.len()) };
    assert_eq!(
        (upsert.line.as_str(), upsert.key.as_str()),
        ("PUT /hook?a=1", "%C3%A9%0D%0AHost%3A%20x,a%2Cb")
    );
    assert!(
        upsert.body == value.to_string().into_bytes()
            && upsert.token.len() == 64
            && upsert.token != delete.token
    );
    let headers =
        ["authorization", "content-type", "keylane-operation"].map(|name| upsert.headers[name].as_str());
    assert_eq!(headers, ["Bearer secret", "application/json", "upsert"]);
    assert_eq!((delete.headers["keylane-operation"].as_str(), delete.body.len()), ("delete", 0));
}

#[test]
fn a_rejected_record_stops_its_own_key_only() {
    let endpoint = Endpoint::new(|call| match (call.key.as_str(), call.version.as_str(), call.repeats) {
        ("a", "2", 0) => Reply::with_body(422, "no such\ncustomer"),
        _ => Reply::status(200),
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    assert_eq!(pipeline.feed(&records("a1 a2 a3 b1")), "2 applied, 2 held");
    pipeline.expect_held(&[
        ("failed a", "422 Unprocessable Entity: no such\ncustomer"),
        ("waiting a", "is behind"),
    ]);
    pipeline.command("held retry {} --key a").expect(0, "");
    assert_eq!(pipeline.feed(&records("b2")), "3 applied");
}

#[test]
fn a_status_that_means_a_configuration_error_stops_the_pipeline_and_rejects_nothing() {
    let elsewhere = Endpoint::new(|_| Reply::status(200));
    let status = Arc::new(AtomicU16::new(0));
    let location = elsewhere.url.clone();
    let answer = Arc::clone(&status);
    let endpoint =
        Endpoint::new(move |_| Reply::with_header(answer.load(Ordering::Relaxed), "Location", &location));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = (pipeline.reading(&topic).config("headers", json!({ "Authorization": "Bearer hunter2" })))
        .config("url", format!("{}/hunter2", endpoint.url));
    topic.send(records("a1 b1 a2 b2").into_iter().map(Event::new));
    for (code, expected) in [
        (401, "401 Unauthorized"),
        (403, "403 Forbidden"),
        (404, "check the URL"),
        (307, "redirects are not followed"),
    ] {
        status.store(code, Ordering::Relaxed);
        let run = pipeline.command("run {} --until-caught-up --verbose").expect(1, expected);
        assert!(!run.stderr.contains("hunter2"));
        assert!(pipeline.held().iter().all(|row| row.starts_with("waiting")));
        assert_eq!(topic.committed(), [0]);
    }
    status.store(200, Ordering::Relaxed);
    assert!(pipeline.catch_up().starts_with("4 applied"));
    assert_eq!((endpoint.accepted().len(), elsewhere.connections()), (4, 0));
}

#[test]
fn a_429_makes_every_key_wait_and_a_503_only_its_own() {
    for (status, second) in [(429, "a"), (503, "b")] {
        let endpoint = Endpoint::new(move |call| match (call.key.as_str(), call.repeats) {
            ("a", 0) => Reply::with_header(status, "Retry-After", "8"),
            _ => Reply::status(200),
        });
        let (_database, pipeline) = calling(Server::usual(), &endpoint);
        let topic = Topic::new(1);
        let mut instance =
            pipeline.reading(&topic).set("limits/concurrency", 1).set("errors/attempts", 1).start();
        topic.send([Event::new(record("a", 1))]);
        instance.await_log(&format!("answered {status}"));
        topic.send([Event::new(record("b", 1))]);
        topic.await_committed();

        let calls = endpoint.calls();
        let mut waiting = calls[1..].iter().filter(|call| status == 429 || call.key == "a");
        assert!(waiting.all(|call| call.arrived >= calls[0].arrived + Duration::from_secs(8)));
        assert_eq!((calls[1].key.as_str(), instance.terminate().outcomes().as_str()), (second, "2 applied"));
    }
}

#[test]
fn a_target_that_is_down_is_waited_for_and_nothing_is_held() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (database, pipeline) = calling(Server::usual(), &endpoint);
    let proxy = Proxy::to(&endpoint.url);
    proxy.go_down();
    let instance =
        pipeline.config("url", proxy.url.as_str()).set("errors/attempts", 1).start_on(&records("a1 a2 b1"));
    until("it has tried far more often than errors.attempts", || proxy.refused_connections() >= 8);
    assert_eq!(
        database.number("SELECT COUNT(*) FROM keylane_held WHERE owner IS NULL"),
        0,
        "only claims are stored"
    );
    proxy.come_up();
    assert_eq!(instance.wait().outcomes(), "3 applied");
}

#[test]
fn https_takes_a_private_authority_and_a_client_certificate() {
    let certificates = Certificates::generate();
    let endpoint = Endpoint::with_tls(certificates.acceptor(), |_| Reply::status(200));
    let (database, pipeline) = calling(Server::usual(), &endpoint);
    for (name, pem) in ["ca.pem", "client.pem", "client.key"].into_iter().zip(certificates.pems()) {
        std::fs::write(database.folder().join(name), pem.replace('\n', "\r\n")).unwrap();
    }
    let mut untrusting = pipeline.start_on(&[record(1, 1)]);
    untrusting.await_log("certificate verify failed");
    untrusting.terminate().expect(0, "");
    let pipeline = pipeline.set("http/ca", "${file:ca.pem}");
    let mut nameless = pipeline.start_on(&[record(1, 1)]);
    nameless.await_log("will be tried again");
    nameless.terminate().expect(0, "");
    assert!(endpoint.calls().is_empty() && pipeline.held().iter().all(|row| row.starts_with("waiting")));

    let pipeline = pipeline.set("http/certificate", "${file:client.pem}").set("http/key", "client.key");
    pipeline.command("validate {}").expect(2, "`http.key`: expected a private key in PEM format");
    pipeline.set("http/key", "${file:client.key}").feed(&[record(1, 1)]);
    assert_eq!(endpoint.accepted(), [("1".to_owned(), 1)]);
}

#[test]
fn a_plugin_reaches_only_the_hosts_that_it_declared_and_was_granted() {
    ["post", "wasi"].into_iter().for_each(reaches_only_its_hosts);
}

/// `verb` is the probe's action, which uses either `http` or `wasi:http`.
fn reaches_only_its_hosts(verb: &str) {
    let granted = Endpoint::new(|_| Reply::status(200));
    let other = Endpoint::new(|_| Reply::status(200));
    let get = |id: u64, endpoint: &Endpoint| {
        [json!({ "id": id, "v": 1, "act": format!("{verb} {}", endpoint.url) })]
    };
    let (_database, pipeline) = probe(Server::usual());
    let pipeline = pipeline.config("flaw", "careless");
    pipeline.start_on(&get(1, &granted)).wait().expect(1, "only an external plugin's `write` may use HTTP");

    let host = granted.url.split('/').nth(2).unwrap();
    let pipeline = pipeline.config("hosts", [host]);
    pipeline.start_on(&get(1, &granted)).wait().expect(2, &format!("hosts: [\"{host}\"]"));
    let pipeline = pipeline.set("allow/hosts", ["127.0.0.1"]);
    assert_eq!(pipeline.feed(&get(1, &granted)), "1 applied");
    pipeline.start_on(&get(2, &other)).wait().expect(1, "not among its contract's needs");
    assert_eq!((granted.connections(), other.connections()), (1, 0));
    pipeline.expect_held(&[("waiting 2", "not among its contract's needs")]);
}

#[test]
fn a_trap_in_a_batch_of_calls_is_never_an_answer_and_delays_no_other_key() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = probe(Server::usual());
    let pipeline = (pipeline.config("hosts", ["127.0.0.1"]).set("allow/hosts", ["127.0.0.1"]))
        .set("limits/concurrency", 1)
        .set("errors/attempts", 1);
    let act = |id: u64| match id {
        3 => "panic".to_owned(),
        6 => "reject".to_owned(),
        _ => format!("post {}", endpoint.url),
    };
    let mut instance =
        pipeline.start_on(&(0..10).map(|id| json!({ "id": id, "v": 1, "act": act(id) })).collect::<Vec<_>>());
    instance.await_log("told to panic");
    instance.await_log("held as failed");
    until("the others are done", || endpoint.history().len() == 8);
    instance.terminate().expect(0, "");
    assert!(
        pipeline
            .held()
            .iter()
            .filter(|row| row.starts_with("failed"))
            .eq(["failed 6: the probe was told to reject"])
    );
}
