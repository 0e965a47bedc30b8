//! Targets that are down, keys whose calls keep failing, and the statuses that are retried.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering};
use std::time::Duration;

use keylane_harness::{AdminInstance, Endpoint, Event, Pipeline, Reply, Server, Topic, on_servers, until};
use serde_json::Value;

use crate::{calling, record, records};

/// As a status, it makes the endpoint send no response.
const SILENCE: u16 = 0;

/// The listed record of `key` whose error has `text`, once there is one.
#[track_caller]
fn await_listed(pipeline: &Pipeline, key: &str, text: &str) -> Value {
    let mut found = None;
    until(&format!("{key} is listed with {text:?}"), || {
        let rows = pipeline.command("held list {} --json").json();
        found =
            rows.into_iter().find(|row| row["key"] == key && row["error"].as_str().unwrap().contains(text));
        found.is_some()
    });
    found.unwrap()
}

fn accepted(endpoint: &Endpoint) -> String {
    let mut effects = endpoint.accepted();
    effects.sort_by(|(key, _), (other, _)| key.cmp(other));
    Vec::from_iter(effects.iter().map(|(key, version)| format!("{key}{version}"))).join(" ")
}

#[test]
fn a_target_that_fails_every_call_is_probed_and_the_pipeline_waits_stops_and_resumes() {
    const KEYS: usize = 200;
    for (failing, cause) in
        [(503, "503 Service Unavailable"), (404, "check the URL"), (SILENCE, "sent no response")]
    {
        let status = Arc::new(AtomicU16::new(failing));
        let answer = Arc::clone(&status);
        let endpoint = Endpoint::new(move |_| match answer.load(Ordering::Relaxed) {
            SILENCE => {
                std::thread::park_timeout(Duration::from_secs(60));
                Reply::HangUp
            }
            status => Reply::status(status),
        });
        let (database, pipeline) = calling(Server::usual(), &endpoint);
        let topic = Topic::new(1);
        let pipeline = pipeline.reading(&topic).set("limits/concurrency", 8).config("timeout", "1s");
        topic.send((0..KEYS).map(|key| Event::new(record(key, 1))));
        let instance = AdminInstance::start(&pipeline);
        instance.await_waiting(cause);
        let calls = endpoint.arrivals();
        until("it has probed twice more", || endpoint.arrivals() >= calls + 2);
        assert!(endpoint.arrivals() < KEYS / 2, "{} calls", endpoint.arrivals());
        assert!(database.number("SELECT COUNT(*) FROM keylane_held") < KEYS as u64 / 2);

        if failing == 503 {
            status.store(200, Ordering::Relaxed);
            topic.await_committed();
            instance.await_ready();
            assert_eq!(instance.process.terminate().outcomes(), format!("{KEYS} applied"));
        } else {
            assert_eq!(instance.process.terminate().outcomes(), "");
            assert!(topic.committed()[0] <= 0);
        }
    }
}

fn a_key_that_keeps_failing_is_listed_and_a_running_instance_skips_its_call(server: Server) {
    let endpoint = Endpoint::new(|call| match (call.key.as_str(), call.version.as_str()) {
        ("a", "2") => Reply::status(404),
        ("b", "2") => Reply::status(500),
        _ => Reply::status(200),
    });
    let (_database, pipeline) = calling(server, &endpoint);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).config("mode", "sequence");
    topic.send(records("a1 a2 a3 b1 b2 b3 c1").into_iter().map(Event::new));
    let mut instance = AdminInstance::start(&pipeline);
    instance.process.await_log(&format!(
        "key \"a\" will be tried again: {}/0 offset 1: the server answered 404",
        topic.name
    ));
    instance.process.await_log("key \"b\" will be tried again");
    // This comes before the commands, because ten seconds of nothing but failures would be reported as a stall.
    topic.send([Event::new(record("c", 2))]);
    until("a healthy key goes on", || accepted(&endpoint) == "a1 b1 c1 c2");
    let row = await_listed(&pipeline, "a", "404");
    assert_eq!((&row["reason"], &row["offset"]), (&"waiting".into(), &1.into()));
    await_listed(&pipeline, "b", "500");
    instance.await_ready();

    let (_, advised) = row["advice"].as_str().unwrap().split_once(": keylane ").unwrap();
    pipeline.command(advised).expect(0, "");
    assert_eq!(pipeline.command("held skip {} --key b --json").json()[0]["skipped"], 1);
    until("the keys go on", || accepted(&endpoint) == "a1 a3 b1 b3 c1 c2");
    topic.await_committed();
    assert!(!instance.process.terminate().expect(0, "").stderr.contains("every call is failing"));
    pipeline.expect_held(&[]);
}

on_servers!(all: a_key_that_keeps_failing_is_listed_and_a_running_instance_skips_its_call);

#[test]
fn a_call_that_ended_a_run_names_its_record_and_is_skipped_with_no_instance_running() {
    for status in [403, 404] {
        let endpoint = Endpoint::new(move |call| {
            Reply::status(if (call.key.as_str(), call.version.as_str()) == ("a", "2") { status } else { 200 })
        });
        let (_database, pipeline) = calling(Server::usual(), &endpoint);
        let topic = Topic::new(1);
        let pipeline = pipeline.reading(&topic);
        topic.send(records("a1 b1 a2 a3").into_iter().map(Event::new));
        let error = format!("key \"a\", {}/0 offset 2: the server answered {status}", topic.name);
        pipeline.command("run {} --until-caught-up").expect(1, &error);
        pipeline.expect_held(&[("waiting a", &status.to_string())]);

        assert_eq!(pipeline.command("held skip {} --key a --json").json()[0]["skipped"], 1);
        pipeline.expect_held(&[]);
        let calls = endpoint.count(|call| call.version == "2");
        pipeline.catch_up();
        assert_eq!(
            (accepted(&endpoint).as_str(), endpoint.count(|call| call.version == "2")),
            ("a1 a3 b1", calls)
        );
    }
}

#[test]
fn a_skip_waits_for_the_call_that_is_under_way_and_its_success_still_counts() {
    for (last_status, outcomes) in [(200, "3 applied"), (500, "2 applied, 1 ignored")] {
        let skipped = Arc::new(AtomicBool::new(false));
        let is_skipped = Arc::clone(&skipped);
        let endpoint =
            Endpoint::new(move |call| match (call.key.as_str(), call.version.as_str(), call.repeats) {
                ("a", "1", 0) => Reply::status(500),
                ("a", "1", _) => {
                    until("the record is skipped", || is_skipped.load(Ordering::Relaxed));
                    Reply::status(last_status)
                }
                _ => Reply::status(200),
            });
        let (_database, pipeline) = calling(Server::usual(), &endpoint);
        let topic = Topic::new(1);
        let pipeline = pipeline.reading(&topic).config("timeout", "1h").set("limits/call_timeout", "1h");
        topic.send(records("a1 a2").into_iter().map(Event::new));
        let instance = pipeline.start();
        until("the repeat is under way", || endpoint.arrivals() == 2);
        await_listed(&pipeline, "a", "500");
        assert_eq!(pipeline.command("held skip {} --key a --json").json()[0]["skipped"], 1);
        topic.send([Event::new(record("b", 1))]);
        until("another key goes on", || accepted(&endpoint) == "b1");

        skipped.store(true, Ordering::Relaxed);
        topic.await_committed();
        assert_eq!((instance.terminate().outcomes().as_str(), endpoint.overlaps()), (outcomes, 0));
    }
}

#[test]
fn a_passing_409_a_425_and_a_403_with_retry_after_are_retried_and_a_lasting_409_is_held() {
    let endpoint = Endpoint::new(|call| match (call.key.as_str(), call.repeats) {
        // More attempts than `errors.attempts` find the first request still running.
        ("a", 0) => Reply::HangUp,
        ("a", 1..=3) => Reply::with_body(409, "in progress"),
        ("b", 0..=2) => Reply::status(425),
        ("c", 0) => Reply::with_header(403, "Retry-After", "1"),
        ("d", _) => Reply::with_body(409, "taken"),
        _ => Reply::status(200),
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = pipeline.set("errors/attempts", 2);
    assert_eq!(pipeline.feed(&records("a1 b1 c1")), "3 applied");
    // This is another run, because a wait for all keys, such as c's, would start d's attempts again.
    assert_eq!(pipeline.feed(&records("d1 e1")), "1 applied, 1 held");
    pipeline.expect_held(&[("failed d", "409 Conflict: taken")]);
    assert_eq!(endpoint.count(|call| call.key == "d"), 2);
}
