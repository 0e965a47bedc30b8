//! TLS and credentials. The test servers have no security plugin, so a proxy in front of OpenSearch plays that part.

use keylane_harness::{AdminInstance, Call, Certificates, Endpoint, Index, Reply, SearchServer, Topic};
use serde_json::{Value, json};

use super::{error, indexing, passed_on, tombstone, versions};
use crate::record;

/// `app:hunter2` in base64.
const ENCODED: &str = "YXBwOmh1bnRlcjI=";

#[test]
fn a_password_or_an_api_key_goes_over_tls_and_is_never_shown_on_opensearch() {
    let index = Index::new(SearchServer::OpenSearch);
    let url = index.url.clone();
    let certificates = Certificates::generate();
    let front = Endpoint::with_tls(certificates.acceptor(), move |call| {
        match call.headers.get("authorization").and_then(|value| value.split_once(' ')) {
            Some(("Basic" | "ApiKey", ENCODED)) => passed_on(&url, call),
            _ => Reply::with_body(401, error("security_exception", "unable to authenticate")),
        }
    });
    let [ca, certificate, key] = certificates.pems();
    let topic = Topic::new(1);
    let (_database, pipeline) = indexing(&index);
    let pipeline = (pipeline.reading(&topic).config("url", front.url.as_str()))
        .set("http", json!({ "ca": ca, "certificate": certificate, "key": key }))
        .config("basic_auth", json!({ "username": "app", "password": "hunter3" }));
    let refused =
        pipeline.command("validate {}").expect(2, "401 Unauthorized; check `basic_auth` or `api_key`");
    assert!(!refused.stderr.contains("hunter"));

    let pipeline = pipeline.config("basic_auth/password", "hunter2");
    assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
    let pipeline = pipeline.config("basic_auth", Value::Null).config("api_key", "app:hunter2");
    assert_eq!(pipeline.feed(&[record(2, 1)]), "1 applied");
    assert_eq!(versions(&index), "1:1 2:1");

    let instance = AdminInstance::start(&pipeline);
    instance.await_ready();
    let shown = instance.ask("GET /connectors/{}/config").json();
    assert_eq!(
        [&shown["plugin.config.api_key"], &shown["plugin.config.index"]],
        ["********", index.name.as_str()]
    );
    let log = instance.process.terminate().stderr;
    assert!(!log.contains("hunter") && !log.contains(ENCODED), "{log}");
}

/// Answers as a server does for a user who may send only these `actions`: `index`, `delete` or `docs`, for a read.
fn with_privileges(url: &str, actions: &[&str], call: &Call) -> Reply {
    let denial = error("security_exception", "no permissions");
    match str::from_utf8(&call.body).unwrap().split('"').nth(1) {
        Some(action) if actions.contains(&action) => passed_on(url, call),
        Some("docs") => Reply::with_body(200, json!({ "docs": [denial] })),
        Some(action) => Reply::with_body(
            200,
            json!({ "items": [{ action: { "status": 403, "error": denial["error"] } }] }),
        ),
        None if actions.contains(&"metadata") => passed_on(url, call),
        None => Reply::with_body(403, denial),
    }
}

#[test]
fn a_user_needs_only_the_privileges_that_the_settings_use_on_opensearch() {
    let index = Index::new(SearchServer::OpenSearch);
    let topic = Topic::new(1);
    let as_user = |actions: &'static [&'static str]| {
        let url = index.url.clone();
        let front = Endpoint::new(move |call| with_privileges(&url, actions, call));
        let (database, pipeline) = indexing(&index);
        (database, pipeline.reading(&topic).config("url", front.url.as_str()))
    };

    let (_database, writer) = as_user(&["index", "delete"]);
    let run = writer.start_on(&[record(1, 1), tombstone(record(2, 1))]).wait();
    assert_eq!(run.expect(0, "keylane can't check its `index.gc_deletes`").outcomes(), "2 applied");
    let writer = writer.config("write", "merge");
    writer.command("validate {}").expect(2, "the user can't read documents");
    let writer = writer.config("write", "replace").config("index", format!("{}x", index.name));
    writer.command("validate {}").expect(2, "does not exist");

    let (_database, reader) = as_user(&["metadata", "docs"]);
    reader.command("validate {}").expect(2, "no permissions; give the user this privilege");

    let (_database, indexer) = as_user(&["metadata", "index"]);
    let indexer = indexer.set("source/deletes", "ignore");
    let run = indexer.start_on(&[record(3, 1), tombstone(record(1, 2))]).wait();
    assert_eq!(run.expect(0, "the user can't delete documents").outcomes(), "1 applied, 1 ignored");
    assert_eq!(versions(&index), "1:1 3:1");
}
