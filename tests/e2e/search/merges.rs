//! Writes that depend on the stored document, and their races.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use keylane_harness::{Endpoint, Event, Index, Reply, SearchServer, Topic, until};
use serde_json::{Value, json};

use super::{captured, change, error, forward, indexing, is_write, passed_on, tombstone, versions};
use crate::record;

const TOASTED: &str = "__debezium_unavailable_value";

on_search_servers!(
    a_merge_keeps_what_a_record_leaves_out_until_a_delete,
    a_toasted_value_is_kept_or_its_change_is_held,
    a_request_that_arrives_late_changes_nothing,
    a_read_that_fails_is_not_an_empty_document,
);

fn a_merge_keeps_what_a_record_leaves_out_until_a_delete(server: SearchServer) {
    // Nothing is refreshed, so only a read in real time sees the earlier records.
    let index = Index::with(
        server,
        json!({ "settings": { "refresh_interval": -1 }, "mappings": { "dynamic": false } }),
    );
    index.call("PUT /{}/_doc/1", "{\n\"d\": 0.10000000000000000001, \"o\": {\"theirs\": 1.10}\n}");
    let (_database, pipeline) = indexing(&index);
    let lines = [
        json!({ "id": 1, "v": 1, "a": 1, "o": { "x": [1, 2] } }),
        json!({ "id": 1, "v": 2, "b": 2, "o": { "x": [3], "y": 1 } }),
        json!({ "id": 1, "v": 3, "a": null }),
        json!({ "id": 2, "v": 1, "a": 1 }),
        tombstone(record(2, 2)),
        json!({ "id": 2, "v": 3, "b": 2 }),
        json!({ "id": 3, "v": 1, "a": 1, "o": { "x": 1 } }),
        json!({ "id": 3, "v": 2, "o": null }),
        json!({ "id": 3, "v": 3, "o": { "y": 1 } }),
    ];
    assert_eq!(pipeline.config("write", "merge").feed(&lines), "9 applied");
    let stored = index.request("GET /{}/_doc/1", "").body;
    assert!(stored.contains("0.10000000000000000001") && stored.contains(r#""theirs":1.10"#), "{stored}");
    let expected = [
        json!({ "id": 1, "v": 3, "a": null, "b": 2, "d": 0.1, "o": { "theirs": 1.1, "x": [3], "y": 1 } }),
        json!({ "id": 2, "v": 3, "b": 2 }),
        json!({ "id": 3, "v": 3, "a": 1, "o": { "y": 1 } }),
    ];
    assert_eq!(Vec::from_iter(index.documents().into_values()), expected);
}

fn a_toasted_value_is_kept_or_its_change_is_held(server: SearchServer) {
    let row = |v: u32, text: &str, tags: Value| json!({ "id": 1, "v": v, "text": text, "tags": tags });
    let lines = [
        change("c", 1, Value::Null, row(1, "long", json!({ "a": 1 }))),
        change("u", 2, Value::Null, row(2, TOASTED, json!({ "b": 2 }))),
    ];
    for write in ["replace", "merge"] {
        let index = Index::new(server);
        let (_database, pipeline) = indexing(&index);
        assert_eq!(captured(pipeline).config("write", write).feed(&lines), "2 applied");
        assert_eq!(index.documents()["1"], row(2, "long", json!({ "b": 2 })), "{write}");
    }

    let index = Index::with(server, json!({ "mappings": { "_source": { "excludes": ["text"] } } }));
    let (_database, pipeline) = indexing(&index);
    let flattened = [
        row(1, "long", json!({})),
        row(2, TOASTED, json!({})),
        record(2, 1),
        json!({ "id": 2, "v": 2, "__deleted": "true" }),
    ];
    assert_eq!(pipeline.feed(&flattened), "3 applied, 1 held");
    pipeline.expect_held(&[("failed 1", "REPLICA IDENTITY FULL")]);
    assert_eq!(versions(&index), "1:1");
}

fn a_request_that_arrives_late_changes_nothing(server: SearchServer) {
    for write in ["replace", "merge"] {
        let index = Index::with(server, json!({ "settings": { "gc_deletes": "1h" } }));
        let url = index.url.clone();
        let has_lost_an_answer = AtomicBool::new(false);
        let front = Endpoint::new(move |call| {
            let reply = passed_on(&url, call);
            if is_write(call) && !has_lost_an_answer.swap(true, Ordering::Relaxed) {
                Reply::HangUp
            } else {
                reply
            }
        });
        let (_database, pipeline) = indexing(&index);
        let pipeline = pipeline.config("url", front.url.as_str()).config("write", write);
        assert_eq!(pipeline.feed(&[record(1, 1), record(2, 1), tombstone(record(3, 1))]), "3 applied");
        let earlier = Vec::from_iter(front.calls().into_iter().filter(is_write));
        assert_eq!(pipeline.feed(&[record(1, 2), tombstone(record(2, 2)), record(3, 2)]), "3 applied");
        for call in &earlier {
            let answer = forward(&index.url, call).json();
            let mut items = answer["items"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|item| item.as_object().unwrap().values());
            assert!(items.all(|item| item["status"] == 409), "{answer}");
        }
        assert_eq!(versions(&index), "1:2 3:2", "{write}");
    }
}

fn a_read_that_fails_is_not_an_empty_document(server: SearchServer) {
    let index = Index::new(server);
    index.call("PUT /{}/_doc/1", json!({ "kept": true }));
    let failures = Mutex::new(vec![
        Reply::with_body(200, json!({ "docs": [error("no_shard_available_action_exception", "none")] })),
        Reply::with_body(200, "<html>"),
        Reply::with_body(200, r#"{"docs":[{"_id":"1","#),
        Reply::status(500),
    ]);
    let url = index.url.clone();
    let front = Endpoint::new(move |call| {
        let failure = (call.body == br#"{"docs":[{"_id":"1"}]}"#).then(|| failures.lock().unwrap().pop());
        failure.flatten().unwrap_or_else(|| passed_on(&url, call))
    });
    let (_database, pipeline) = indexing(&index);
    let pipeline = pipeline.config("url", front.url.as_str()).config("write", "merge");
    assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
    assert_eq!(index.documents()["1"], json!({ "id": 1, "v": 1, "kept": true }));
    assert!(
        front.count(|call| call.line.ends_with("_mget")) >= 6,
        "the check's, four failures and a success"
    );
}

#[test]
fn a_read_above_the_limit_on_responses_is_halved_on_opensearch() {
    let index = Index::with(SearchServer::OpenSearch, json!({ "mappings": { "dynamic": false } }));
    for (id, megabytes) in [(1, 9), (2, 0), (3, 0)] {
        index.call(&format!("PUT /{{}}/_doc/{id}"), format!(r#"{{"x":"{}"}}"#, "x".repeat(megabytes << 20)));
    }
    let (_database, pipeline) = indexing(&index);
    let pipeline = pipeline.config("write", "merge");
    assert_eq!(pipeline.feed(&[record(1, 1), record(2, 1), record(3, 1)]), "2 applied, 1 held");
    pipeline.expect_held(&[("failed 1", "larger than 8 MiB")]);
    assert_eq!(index.call("GET /{}/_doc/3", "")["_source"], json!({ "id": 3, "v": 1, "x": "" }));
}

#[test]
fn after_an_alias_has_moved_a_rebuild_merges_every_record_again_on_opensearch() {
    let index = Index::absent(&SearchServer::OpenSearch.url());
    index.create("-blue", json!({ "aliases": { &index.name: {} } }));
    index.create("-green", json!({}));
    let topic = Topic::new(1);
    let (_database, pipeline) = indexing(&index);
    // Each plugin instance notices the move by itself.
    let pipeline = pipeline.reading(&topic).config("write", "merge").set("limits/concurrency", 1);
    let mut instance = pipeline.start();
    topic.send([Event::new(json!({ "id": 1, "v": 1, "a": 1 }))]);
    topic.await_committed();
    let alias = |suffix: &str| json!({ "index": format!("{}{suffix}", index.name), "alias": index.name });
    index.call(
        "POST /_aliases",
        json!({ "actions": [{ "remove": alias("-blue") }, { "add": alias("-green") }] }),
    );
    topic.send([Event::new(json!({ "id": 1, "v": 2, "b": 2 }))]);
    instance.await_log("run `keylane rebuild` to fill it");
    pipeline.command("rebuild {} --yes").expect(0, "can't see whether the target is empty");
    let whole = json!({ "id": 1, "v": 2, "a": 1, "b": 2 });
    until("the new index has every field", || index.documents_in("-green").get("1") == Some(&whole));
}
