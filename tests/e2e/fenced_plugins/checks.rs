//! A plugin's check of its target, in `validate` and in `run`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use keylane_harness::{AdminInstance, Endpoint, Event, Reply, Topic, until};
use serde_json::{Value, json};

use super::fenced;
use crate::record;

const WARNING: &str = "the target forgets what it is told";

/// A target that takes every write. It answers the check with a warning, and the status that is set.
fn target(status: u16) -> (Endpoint, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(status));
    let shared = Arc::clone(&status);
    let endpoint = Endpoint::new(move |call| match call.line.starts_with("GET") {
        true => Reply::with_body(shared.load(Ordering::SeqCst), WARNING),
        false => Reply::status(200),
    });
    (endpoint, status)
}

fn checks(endpoint: &Endpoint) -> usize {
    endpoint.count(|call| call.line.starts_with("GET"))
}

#[test]
fn validate_shows_the_warnings_and_the_verdict() {
    let (endpoint, status) = target(200);
    let topic = Topic::new(1);
    let (_database, pipeline) = fenced(&endpoint.url);
    let pipeline = pipeline.reading(&topic);
    assert!(pipeline.command("validate {}").expect(0, WARNING).stdout.contains(": ready."));
    assert_eq!(pipeline.command("validate {} --json").json()[0]["warnings"], json!([WARNING]));
    assert_eq!((checks(&endpoint), endpoint.arrivals()), (2, 2));

    for (answer, message) in [(401, "check the credentials"), (503, "503")] {
        status.store(answer, Ordering::SeqCst);
        let validated = pipeline.command("validate {} --json").expect(2, message);
        let report: Value = serde_json::from_str(&validated.stdout).unwrap();
        assert_eq!((&report["valid"], &report["warnings"]), (&json!(false), &json!([WARNING])));
        assert!(report["errors"][0].as_str().unwrap().contains(message), "{report}");
    }

    status.store(200, Ordering::SeqCst);
    let pipeline = pipeline.config("flaw", "always checks");
    pipeline.command("validate {}").expect(2, "but only an external plugin's `write` may use HTTP");
}

#[test]
fn run_checks_once_and_refuses_a_wrong_set_up() {
    let (endpoint, status) = target(200);
    let (_database, pipeline) = fenced(&endpoint.url);
    let run = pipeline.start_on(&[record(1, 1), record(2, 1)]).wait();
    assert_eq!((run.stderr.matches(WARNING).count(), checks(&endpoint)), (1, 1), "{}", run.stderr);
    assert_eq!(run.outcomes(), "2 applied");

    status.store(401, Ordering::SeqCst);
    pipeline.start_on(&[record(3, 1)]).wait().expect(2, "check the credentials");
    assert_eq!(endpoint.count(|call| call.key == "3"), 0);
}

#[test]
fn run_waits_for_its_target_and_checks_each_reload() {
    let (down, _) = target(503);
    let (other, status) = target(429);
    let topic = Topic::new(1);
    topic.send([Event::new(record(1, 1))]);
    let (_database, pipeline) = fenced(&down.url);
    let pipeline = pipeline.reading(&topic).with_short_waits();
    let mut instance = AdminInstance::start(&pipeline);
    instance.await_waiting("503");
    assert_eq!(instance.ask("GET /readyz").status, 503);

    // A corrected address is taken up during the wait.
    let pipeline = pipeline.config("fenced", other.url.as_str());
    instance.await_waiting("429");
    assert_eq!(other.count(|call| call.key == "1"), 0);
    status.store(200, Ordering::SeqCst);
    until("the record is written", || other.count(|call| call.key == "1") > 0);
    instance.await_ready();

    let (wrong, _) = target(401);
    let pipeline = pipeline.config("fenced", wrong.url.as_str());
    instance.process.await_log("the reload is refused");
    topic.send([Event::new(record(2, 1))]);
    until("the old target gets the next record", || other.count(|call| call.key == "2") > 0);
    assert_eq!([&down, &wrong].map(|target| target.count(|call| !call.key.is_empty())), [0, 0]);
    pipeline.expect_held(&[]);
}
