//! `pause`, `resume` and `status`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock};

use keylane_harness::{Endpoint, Event, Pipeline, Reply, Server, Topic, on_servers, until};
use serde_json::json;

use super::{await_instances, result, rows, send, start_two};
use crate::compatibility::restore;
use crate::{BINARY, COLUMNS, calling, record, table};

fn a_pause_under_load_holds_for_two_instances_and_across_a_restart(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(2);
    let pipeline = pipeline.reading(&topic);
    let [first, second] = start_two(&pipeline);
    topic.send([Event::new(json!({ "id": -1, "v": "none" })).on(0)]);
    topic.await_committed();
    await_instances(&pipeline, &["running", "running"]);

    let is_paused = AtomicBool::new(false);
    let (applied, sent) = std::thread::scope(|scope| {
        let producer = scope.spawn(|| {
            let mut sent = 0;
            while !is_paused.load(Ordering::Relaxed) {
                send(&topic, sent..sent + 10);
                sent += 10;
            }
            send(&topic, sent..sent + 10);
            u64::try_from(sent + 10).unwrap()
        });
        until("records are being applied", || rows(&database) > 20);
        let paused = pipeline.command("pause {} --json");
        let applied = rows(&database);
        is_paused.store(true, Ordering::Relaxed);
        assert_eq!(paused.json()[0]["unfinished_calls"], json!([]));
        (applied, producer.join().unwrap())
    });
    await_instances(&pipeline, &["paused", "paused"]);

    second.terminate().expect(0, "paused for all instances");
    let mut third = pipeline.start();
    third.await_log("partitions assigned");
    await_instances(&pipeline, &["paused", "paused"]);
    let status = result(&pipeline, "status {}");
    assert_eq!((&status["state"], &status["held"]), (&json!("paused"), &json!({ "invalid": 1 })));
    assert!(status["lag"].as_u64() >= Some(sent - applied), "{status}");
    assert_eq!(rows(&database), applied);

    // Repairs work in a pause.
    database.run("DELETE FROM t");
    assert_eq!(result(&pipeline, "replay {} --from 1h")["replayed"], applied);
    assert_eq!(result(&pipeline, "guard seed {}")["rows"], applied);
    assert_eq!(result(&pipeline, "held skip {} --all")["skipped"], 1);
    assert_eq!(rows(&database), applied);

    assert_eq!(result(&pipeline, "resume {}")["was_paused"], true);
    topic.await_committed();
    assert_eq!(rows(&database), sent);
    for instance in [first, third] {
        instance.terminate().expect(0, "resumed for all instances");
    }
    let status = pipeline.command("status {}").expect(0, "").stdout;
    assert!(
        ["is stopped.", "Instances: 0", "Lag: 0", "Held: 0"].iter().all(|part| status.contains(part)),
        "{status}"
    );
}

on_servers!(all: a_pause_under_load_holds_for_two_instances_and_across_a_restart);

#[test]
fn a_pause_waits_for_a_call_under_way_and_admits_no_other() {
    let gate = Arc::new(RwLock::new(()));
    let closed = gate.write().unwrap();
    let handlers_gate = Arc::clone(&gate);
    let endpoint = Endpoint::new(move |_| {
        drop(handlers_gate.read());
        Reply::status(200)
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).config("mode", "every").set("limits/concurrency", 1);
    let pipeline = pipeline.config("timeout", "1h").set("limits/call_timeout", "1h");
    let _instance = pipeline.start();
    topic.send([record("a", 1), record("a", 2), record("b", 1), record("c", 1)].map(Event::new));
    until("a call is under way", || endpoint.arrivals() == 1);

    let mut pause = pipeline.spawn("pause {} --json", "");
    pause.await_log("for those under way");
    drop(closed);
    assert_eq!(pause.wait().json()[0]["unfinished_calls"], json!([]));
    assert_eq!(
        result(&pipeline, "explain {} a")["version"],
        json!(["1"]),
        "the answer is stored in the pause"
    );
    assert_eq!(endpoint.arrivals(), 1);

    pipeline.command("resume {}").expect(0, "");
    topic.await_committed();
    assert_eq!(endpoint.arrivals(), 4);
}

#[test]
fn a_pause_names_a_call_that_timed_out_and_a_call_whose_instance_was_killed() {
    let endpoint = Endpoint::new(|_| {
        loop {
            std::thread::park();
        }
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("limits/call_timeout", "2s");
    let instance = pipeline.start();
    topic.send([Event::new(record("slow", 1))]);
    until("a call is under way", || endpoint.arrivals() > 0);
    let call = json!([{ "key": "slow", "topic": topic.name, "partition": 0, "offset": 0 }]);
    assert_eq!(result(&pipeline, "pause {}")["unfinished_calls"], call);

    let arrivals = endpoint.arrivals();
    pipeline.command("resume {}").expect(0, "");
    until("the call is repeated", || endpoint.arrivals() > arrivals);
    drop(instance);
    let text = pipeline.command("pause {}").expect(0, "").stdout;
    assert!(text.contains("1 call may still take effect") && text.contains(r#"key "slow""#), "{text}");
}

#[test]
fn a_store_of_format_1_has_a_status_and_refuses_a_change_until_it_is_migrated() {
    let database = restore("1", Server::usual());
    let topic = Topic::new(2);
    send(&topic, 0..3);
    let pipeline =
        Pipeline::new(BINARY, &database).set("name", "latest").config("table", "profiles").reading(&topic);
    let status = result(&pipeline, "status {}");
    assert_eq!(
        (&status["state"], &status["lag"], &status["held"]["conflict"]),
        (&json!("unknown"), &json!(3), &json!(1))
    );
    for words in ["pause {}", "resume {}", "offsets reset {} --to latest --yes", "rebuild {} --yes"] {
        pipeline.command(words).expect(2, "keylane migrate");
    }
    assert_eq!(database.rows("SELECT version FROM keylane_schema"), ["1"]);
    pipeline.command("migrate {} --yes").expect(0, "");
    assert_eq!(result(&pipeline, "pause {}")["paused"], true);
}
