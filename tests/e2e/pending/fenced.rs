//! A fenced plugin's calls that a killed instance has left, and `pause`.

use keylane_harness::{Call, Database, Pipeline, Server, Topic, until};
use serde_json::json;

use super::{Gate, accepted, await_pending, explain, follow_advice, result, send, writes};
use crate::fenced_plugins::{Target, fenced_on};

/// The first request for each record that `is_slow` waits at the gate. Leases last an hour.
fn with_slow(is_slow: fn(&Call) -> bool) -> (Gate, Target, Database, Topic, Pipeline) {
    let gate = Gate::default();
    let targets_gate = gate.clone();
    let target = Target::delaying(move |call| {
        if call.repeats == 0 && is_slow(call) {
            targets_gate.pass();
        }
    });
    let (database, pipeline) = fenced_on(Server::usual(), &target.endpoint.url);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("limits/call_timeout", "1h");
    (gate, target, database, topic, pipeline)
}

#[test]
fn another_instance_takes_over_at_once_and_the_late_request_is_refused() {
    let (gate, target, _database, topic, pipeline) = with_slow(|call| call.version == "1");
    let doomed = pipeline.start();
    send(&topic, 0, "a1");
    until("the call is under way", || writes(&target.endpoint).len() == 1);
    drop(doomed);
    let fence = explain(&pipeline, "a")["fence"].to_string();

    assert_eq!(pipeline.catch_up(), "1 applied");
    send(&topic, 0, "a2");
    assert_eq!(pipeline.catch_up(), "1 applied");
    gate.open();
    until("the late request is answered", || writes(&target.endpoint)[0].status.is_some());

    let [late, repeat, next] = &writes(&target.endpoint)[..] else { panic!("there must be three calls") };
    assert_eq!([&late.headers["fence"], &repeat.headers["fence"]], [&fence; 2]);
    assert_eq!(late.token, repeat.token);
    assert_eq!([late.status, repeat.status, next.status], [Some(412), Some(200), Some(200)]);
    assert_eq!(explain(&pipeline, "a")["fence"], target.fence_of("a"));
}

#[test]
fn a_higher_version_replaces_a_lost_record_and_a_lower_one_is_a_conflict() {
    let (_gate, target, _database, topic, pipeline) = with_slow(|call| call.version == "3");
    let doomed = pipeline.start();
    send(&topic, 0, "a1 b1");
    topic.await_committed();
    send(&topic, 0, "a3 b3");
    await_pending(&pipeline, "a");
    await_pending(&pipeline, "b");
    drop(doomed);
    topic.reset_to(4, "");

    let _instance = pipeline.start();
    until("both are lost", || pipeline.held().len() == 2);
    send(&topic, 0, "a2 b4");
    topic.await_committed();
    pipeline.expect_held(&[("conflict a", "held as `lost`"), ("lost a", "may have taken effect")]);
    assert_eq!([accepted(&target.endpoint, "a"), accepted(&target.endpoint, "b")], [vec![1], vec![1, 4]]);

    // The target may have version 3 of `a`, until an operator gives up on it.
    assert_eq!(result(&pipeline, "replay {} --from 1h")["replayed"], 1);
    follow_advice(&pipeline, "a");
    assert_eq!(result(&pipeline, "replay {} --from 1h")["replayed"], 2);
    assert_eq!(accepted(&target.endpoint, "a"), [1, 1]);
}

/// The claim of a held record has a lease of only 10 s.
#[test]
fn a_pause_waits_for_a_call_that_outlasts_its_lease() {
    let (gate, target, database, topic, pipeline) = with_slow(|call| call.body.ends_with(br#""other"}"#));
    let _instance = pipeline.start();
    send(&topic, 0, "a1");
    topic.await_committed();
    send(&topic, 0, "a1other");
    topic.await_committed();
    assert_eq!(result(&pipeline, "held retry {} --reason conflict --force")["retried"], 1);
    until("the forced call is under way", || writes(&target.endpoint).len() == 2);
    database.run("UPDATE keylane_held SET due_at = 1");

    let mut pause = pipeline.spawn("pause {} --json", "");
    pause.await_log("for those under way");
    gate.open();
    assert_eq!(pause.wait().json()[0]["unfinished_calls"], json!([]));
    assert_eq!(accepted(&target.endpoint, "a"), [1, 1]);
    assert_eq!(explain(&pipeline, "a")["fence"], target.fence_of("a"));
}
