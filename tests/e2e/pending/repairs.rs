//! The repairs of a fenced pipeline. The target's numbers are far ahead of the clock, so only stored fences pass them.

use keylane_harness::{AdminInstance, Server, Topic, on_servers, until};

use super::{accepted, explain, result, send, writes};
use crate::fenced_plugins::{Target, fenced_on};

fn refusals(target: &Target) -> usize {
    target.endpoint.count(|call| call.status == Some(412))
}

fn a_replay_stores_a_new_fence_and_passes_a_refusal(server: Server) {
    let target = Target::new();
    let (_database, pipeline) = fenced_on(server, &target.endpoint.url);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    send(&topic, 0, "a1 a2 b1 c1");
    assert_eq!(pipeline.catch_up(), "4 applied");
    let before = target.fence_of("a");
    let ahead = target.run_ahead("b");
    let replay = |flags: &str| {
        let counts = result(&pipeline, &format!("replay {{}} --from 1h{flags}"));
        ["read", "replayed", "stale", "failed"].map(|name| counts[name].as_u64().unwrap())
    };

    let arrivals = writes(&target.endpoint).len();
    assert_eq!(replay(" --dry-run"), [4, 3, 1, 0]);
    assert_eq!(writes(&target.endpoint).len(), arrivals);
    assert_eq!(explain(&pipeline, "a")["fence"], before);

    assert_eq!(replay(""), [4, 3, 1, 0]);
    assert!(target.fence_of("a") > before && target.fence_of("b") > ahead);
    assert_eq!(accepted(&target.endpoint, "b"), [1, 1]);
    assert_eq!(explain(&pipeline, "b")["fence"], target.fence_of("b"));

    send(&topic, 0, "b2");
    assert_eq!(pipeline.catch_up(), "1 applied");
    assert_eq!(refusals(&target), 1);
}

fn no_repair_makes_a_fence_go_back(server: Server) {
    let target = Target::new();
    let (_database, pipeline) = fenced_on(server, &target.endpoint.url);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    let mut fence = target.run_ahead("a");
    let mut expect_written = |version: u64| {
        until("the target has a new write", || target.fence_of("a") > fence);
        until("its answer is stored", || {
            let key = explain(&pipeline, "a");
            key["pending"].is_null()
                && key["held"] == 0
                && !key["sentences"].to_string().contains("in progress")
        });
        fence = target.fence_of("a");
        assert_eq!((accepted(&target.endpoint, "a").pop(), refusals(&target)), (Some(version), 1));
    };
    let instance = AdminInstance::start(&pipeline);
    send(&topic, 0, "a1");
    expect_written(1);
    assert_eq!(instance.metric("fence_refusals_total", ""), Some(1.0));
    assert!(!instance.process.log().contains("tried again"), "one refusal is no alarm");

    send(&topic, 0, "a1other");
    topic.await_committed();
    assert_eq!(result(&pipeline, "held retry {} --reason conflict --force")["retried"], 1);
    expect_written(1);

    send(&topic, 0, "a9000");
    expect_written(9_000);
    result(&pipeline, "guard forget {} --key a --yes");
    send(&topic, 0, "a2");
    expect_written(2);

    // Only the last record is left, so the rebuild makes one write.
    topic.await_committed();
    topic.delete_before(3);
    result(&pipeline, "rebuild {} --yes");
    expect_written(2);

    topic.await_committed();
    instance.process.terminate().expect(0, "");
    result(&pipeline, "guard reset {} --yes");
    send(&topic, 0, "a3");
    pipeline.catch_up();
    expect_written(3);
}

on_servers!(all: a_replay_stores_a_new_fence_and_passes_a_refusal, no_repair_makes_a_fence_go_back);
