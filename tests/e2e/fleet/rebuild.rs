//! `rebuild`.

use std::sync::{Arc, RwLock};

use keylane_harness::{Endpoint, Event, Reply, Server, Topic, on_servers, until};
use serde_json::json;

use super::{await_instances, result, rows, send, start_two};
use crate::{COLUMNS, calling, record, table};

fn a_rebuild_refills_the_target_under_two_live_instances_and_keeps_a_pause(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(2);
    let pipeline = pipeline.reading(&topic);
    let instances = start_two(&pipeline);
    send(&topic, 0..20);
    topic.send([Event::new(json!({ "id": -1, "v": "none" })).on(0)]);
    topic.await_committed();
    pipeline.spawn("rebuild {}", "no\n").wait().expect(2, "the target is not empty: `t` has rows");

    database.run("DELETE FROM t");
    let rebuilt = result(&pipeline, "rebuild {} --yes");
    assert_eq!((&rebuilt["forgotten"], &rebuilt["warnings"]), (&json!(20), &json!([])));
    until("the target is full again", || rows(&database) == 20);
    topic.await_committed();

    pipeline.command("pause {}").expect(0, "");
    database.run("DELETE FROM t WHERE id <> 0");
    topic.delete_before(2);
    let rebuilt = pipeline.command("rebuild {} --yes").expect(0, "retention has removed records");
    assert!(rebuilt.stdout.contains("stays paused"), "{}", rebuilt.stdout);
    until("the instances commit the new offsets", || topic.committed() == [2, 2]);
    await_instances(&pipeline, &["paused", "paused"]);
    assert_eq!(rows(&database), 1);
    pipeline.command("resume {}").expect(0, "");
    topic.await_committed();
    assert_eq!(rows(&database), 17);
    assert_eq!(pipeline.held().len(), 1);
    for instance in instances {
        instance.terminate().expect(0, "");
    }
}

on_servers!(all: a_rebuild_refills_the_target_under_two_live_instances_and_keeps_a_pause);

#[test]
fn an_interrupted_rebuild_of_events_is_finished_by_running_it_again() {
    let gate = Arc::new(RwLock::new(()));
    let closed = gate.write().unwrap();
    let handlers_gate = Arc::clone(&gate);
    let endpoint = Endpoint::new(move |_| {
        drop(handlers_gate.read());
        Reply::status(200)
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).config("mode", "sequence");
    let pipeline = pipeline.config("timeout", "1h").set("limits/call_timeout", "1h");
    let _instance = pipeline.start();
    topic.send([record("a", 1), record("a", 2)].map(Event::new));
    until("a call is under way", || endpoint.arrivals() == 1);
    pipeline.command("rebuild {} --yes").expect(2, "--repeat-effects");

    let pipeline = pipeline.set("source/group", "another");
    pipeline.command("rebuild {} --yes --repeat-effects").expect(2, "other topics or another group");
    let pipeline = pipeline.reading(&topic);

    let mut interrupted = pipeline.spawn("rebuild {} --yes --repeat-effects", "");
    interrupted.await_log("for those under way");
    drop(interrupted);
    drop(closed);
    assert_eq!(result(&pipeline, "status {}")["state"], "rebuilding");

    assert_eq!(result(&pipeline, "rebuild {} --yes --repeat-effects")["paused"], false);
    topic.await_committed();
    let calls = endpoint.calls();
    assert_eq!(Vec::from_iter(calls.iter().map(|call| call.version.as_str())), ["1", "1", "2"]);
    assert_ne!(calls[0].token, calls[1].token);
}

#[test]
fn a_rebuild_with_no_instance_looks_into_each_table_of_a_pattern() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(2);
    let name = format!("copy_{}", topic.name);
    database.run(&format!("CREATE TABLE {name} ({COLUMNS}); INSERT INTO t VALUES (1, 1, '')"));
    let pipeline = pipeline.reading(&topic).config("table", "copy_{topic}").set("source/start", "latest");
    send(&topic, 0..4);
    assert_eq!(result(&pipeline, "rebuild {} --yes")["warnings"], json!([]));
    assert_eq!(pipeline.catch_up(), "4 applied");
    pipeline.command("rebuild {} --yes").expect(0, &format!("`{name}` has rows"));
    assert_eq!(pipeline.catch_up(), "4 applied");
}
