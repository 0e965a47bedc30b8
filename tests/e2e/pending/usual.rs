//! Calls whose records are never lost.

use keylane_harness::{AdminInstance, Server, on_servers, until};
use serde_json::json;

use super::{Setup, accepted, explain, result, send};

fn a_call_writes_no_held_row_and_explain_shows_its_pending_record(server: Server) {
    let Setup { gate, endpoint, database, topic, pipeline } = Setup::new(server, 1);
    let instance = AdminInstance::start(&pipeline);
    send(&topic, 0, "x7");
    until("the call is under way", || endpoint.arrivals() == 1);
    assert_eq!(database.number("SELECT COUNT(*) FROM keylane_held"), 0);

    let mut shown = explain(&pipeline, "x");
    assert!(shown["pending"]["lease_seconds"].take().as_u64() > Some(0), "{shown}");
    let pending = json!({
        "topic": topic.name, "partition": 0, "offset": 0, "version": ["7"], "deleted": false, "lease_seconds": null
    });
    assert_eq!(
        [&shown["pending"], &shown["version"], &shown["fence"]],
        [&pending, &json!(null), &json!(null)]
    );
    let sentence = "offset 0, with version 7, is pending: its call is in progress";
    assert!(pipeline.command("explain {} x").expect(0, "").stdout.contains(sentence));
    assert!(instance.ask("GET /page/pipelines/{}/explain?key=x").body.contains(sentence));

    gate.open();
    topic.await_committed();
    let shown = explain(&pipeline, "x");
    assert_eq!([&shown["pending"], &shown["version"]], [&json!(null), &json!(["7"])]);
    assert_eq!(database.number("SELECT COUNT(*) FROM keylane_held"), 0);
}

fn a_stop_ends_the_lease_of_a_pending_record(server: Server) {
    let Setup { endpoint, database: _database, topic, pipeline, .. } = Setup::with_pending(server, 1);
    assert_eq!(explain(&pipeline, "a")["pending"]["lease_seconds"], 0);
    send(&topic, 0, "a3");
    assert_eq!(pipeline.catch_up(), "2 applied");
    assert_eq!(accepted(&endpoint, "a"), [1, 2, 3]);
}

on_servers!(all: a_call_writes_no_held_row_and_explain_shows_its_pending_record, a_stop_ends_the_lease_of_a_pending_record);

/// The pending record's partition is not read for a while, because its owner is paused.
#[test]
fn a_record_that_will_come_again_is_waited_for_even_after_a_rewind() {
    let Setup { endpoint, database, topic, pipeline, .. } = Setup::with_pending(Server::usual(), 2);
    result(&pipeline, "pause {}");
    result(&pipeline, "offsets reset {} --to earliest --yes");
    let instances = [AdminInstance::start(&pipeline), AdminInstance::start(&pipeline)];
    until("both have a partition", || instances.iter().all(|instance| instance.process.partitions() == 1));
    let owner = instances.iter().find(|instance| instance.process.assigned() == [0]).unwrap();
    owner.ask("PUT /connectors/{}/pause");
    result(&pipeline, "resume {}");

    send(&topic, 1, "a3");
    let mut looked_at = Vec::new();
    until("the guard has looked twice", || {
        looked_at.extend(database.rows("SELECT due_at FROM keylane_held"));
        looked_at.dedup();
        looked_at.len() >= 2
    });
    pipeline.expect_held(&[("waiting a", "is behind")]);

    owner.ask("PUT /connectors/{}/resume");
    until("all are sent", || accepted(&endpoint, "a").len() == 3);
    assert_eq!(accepted(&endpoint, "a"), [1, 2, 3]);
    assert!(instances.iter().all(|instance| !instance.process.log().contains("held as lost")));
}
