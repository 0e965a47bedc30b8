//! A server that can't write makes the pipeline wait, and holds nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use keylane_harness::{AdminInstance, Endpoint, Event, Index, Proxy, Reply, SearchServer, Topic, until};
use serde_json::{Value, json};

use super::{error, indexing, is_write, passed_on, versions};
use crate::record;

on_search_servers!(
    an_index_that_is_full_read_only_closed_or_gone_is_waited_for,
    throttling_is_waited_for_and_another_node_takes_over,
);

fn an_index_that_is_full_read_only_closed_or_gone_is_waited_for(server: SearchServer) {
    let nowhere = "index.routing.allocation.include._name";
    let index = Index::absent(&server.url());
    index.create("?wait_for_active_shards=0", json!({ "settings": { nowhere: "none" } }));
    let topic = Topic::new(1);
    let (_database, pipeline) = indexing(&index);
    let pipeline = pipeline.reading(&topic).config("timeout", "25s");
    let instance = AdminInstance::start(&pipeline);
    let set = |name: &str, value: Value| drop(index.call("PUT /{}/_settings", json!({ name: value })));
    let mut version = 0;
    let mut waits_until = |cause: &str, repair: &dyn Fn()| {
        version += 1;
        topic.send([Event::new(record(1, version))]);
        instance.await_waiting(cause);
        pipeline.expect_held(&[]);
        repair();
        topic.await_committed();
        assert_eq!(versions(&index), format!("1:{version}"), "{cause}");
    };

    waits_until("unavailable_shards_exception", &|| set(nowhere, Value::Null));
    for (block, cause) in
        [("index.blocks.read_only_allow_delete", "disk usage"), ("index.blocks.write", "index write")]
    {
        set(block, true.into());
        waits_until(cause, &|| set(block, Value::Null));
    }
    index.call("POST /{}/_close", "");
    waits_until("index_closed_exception", &|| drop(index.call("POST /{}/_open", "")));
    index.call("DELETE /{}", "");
    waits_until("does not exist; create it", &|| index.create("", json!({})));
    assert_eq!(instance.process.terminate().outcomes(), "5 applied");
}

fn throttling_is_waited_for_and_another_node_takes_over(server: SearchServer) {
    let index = Index::new(server);
    let url = index.url.clone();
    let writes = AtomicUsize::new(0);
    // The shared servers are too idle to throttle.
    let front = Endpoint::new(move |call| {
        let busy = error("es_rejected_execution_exception", "the queue is full");
        match is_write(call).then(|| writes.fetch_add(1, Ordering::Relaxed)) {
            Some(0) => Reply::with_body(429, busy),
            Some(1) => {
                let actions = str::from_utf8(&call.body).unwrap().matches("external_gte");
                let items = actions.map(|_| json!({ "index": { "status": 429, "error": busy["error"] } }));
                Reply::with_body(200, json!({ "items": Vec::from_iter(items) }))
            }
            Some(2) => Reply::with_body(403, error("cluster_block_exception", "cluster read-only")),
            _ => passed_on(&url, call),
        }
    });
    let restarting = Endpoint::new(|_| Reply::status(502));
    let [first, second] = [&front.url; 2].map(|url| Proxy::to(url));
    let topic = Topic::new(1);
    let (_database, pipeline) = indexing(&index);
    let pipeline = pipeline.reading(&topic).config("url", json!([restarting.url, first.url, second.url]));
    let mut instance = AdminInstance::start(&pipeline);
    instance.process.await_log("is unavailable, so the others get its requests");
    let send = |version: u32| topic.send((1..=3).map(|id| Event::new(record(id, version))));

    first.go_down();
    send(1);
    topic.await_committed();
    assert_eq!(versions(&index), "1:1 2:1 3:1");

    second.go_down();
    send(2);
    instance.await_waiting("");
    pipeline.expect_held(&[]);
    first.come_up();
    topic.await_committed();
    assert_eq!(versions(&index), "1:2 2:2 3:2");
    assert_eq!(instance.process.terminate().outcomes(), "6 applied");
}

#[test]
fn bulks_with_no_answer_are_waited_for_unless_one_record_is_the_cause_on_opensearch() {
    let index = Index::new(SearchServer::OpenSearch);
    let url = index.url.clone();
    let is_down = Arc::new(AtomicBool::new(false));
    let drops_bulks = is_down.clone();
    let front = Endpoint::new(move |call| {
        let is_dropped = call.line.contains("_bulk") && drops_bulks.load(Ordering::Relaxed);
        match is_dropped || str::from_utf8(&call.body).unwrap().contains("unanswerable") {
            true => Reply::HangUp,
            false => passed_on(&url, call),
        }
    });
    let topic = Topic::new(1);
    let (_database, pipeline) = indexing(&index);
    let pipeline = pipeline.reading(&topic).config("url", front.url.as_str()).set("limits/concurrency", 1);
    let instance = AdminInstance::start(&pipeline);
    topic.send([Event::new(record(1, 1))]);
    topic.await_committed();

    is_down.store(true, Ordering::Relaxed);
    let bulks = || front.count(|call| call.line.contains("_bulk"));
    let before = bulks();
    topic.send([Event::new(record(1, 2))]);
    instance.await_waiting("closed the connection");
    until("the bulk has been repeated", || bulks() >= before + 3);
    pipeline.expect_held(&[]);
    let paused = pipeline.command("pause {} --json");
    assert_eq!(paused.json()[0]["unfinished_calls"][0]["offset"], 1);
    is_down.store(false, Ordering::Relaxed);
    pipeline.command("resume {}").expect(0, "");
    topic.await_committed();

    topic.send([json!({ "id": 2, "v": 1, "x": "unanswerable" }), record(3, 1)].map(Event::new));
    until("the other key is written", || versions(&index) == "1:2 3:1");
}

#[test]
fn a_rollover_stops_the_pipeline_on_opensearch() {
    let index = Index::absent(&SearchServer::OpenSearch.url());
    index.create("-000001", json!({ "aliases": { &index.name: { "is_write_index": true } } }));
    let topic = Topic::new(1);
    let (_database, pipeline) = indexing(&index);
    let mut instance = pipeline.reading(&topic).start();
    instance.await_log("seems to be set up for rollover");
    topic.send([Event::new(record(1, 1))]);
    topic.await_committed();
    index.call("POST /{}/_rollover", "");
    topic.send([Event::new(record(1, 2))]);
    instance.wait().expect(1, "is an alias of 2 indexes");
    assert_eq!(versions(&index), "1:1");
}
