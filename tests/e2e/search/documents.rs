//! Replacing and deleting documents, their ids, and bad records.

use keylane_harness::{Endpoint, Event, Index, Reply, SearchServer, Topic};
use serde_json::{Value, json};

use super::{indexing, is_write, passed_on, tombstone, versions};
use crate::record;

on_search_servers!(
    each_key_ends_at_its_newest_version_and_bad_records_are_held_alone,
    a_higher_version_in_the_index_is_no_proof_that_the_record_was_applied,
    a_key_of_several_parts_has_one_id,
    a_bulk_is_limited_in_bytes_and_halved_after_a_413,
);

fn each_key_ends_at_its_newest_version_and_bad_records_are_held_alone(server: SearchServer) {
    let index = Index::with(
        server,
        json!({ "mappings": { "dynamic": false, "properties": { "n": { "type": "integer" } } } }),
    );
    let (_database, pipeline) = indexing(&index);
    let exact = "{\"id\":\"exact\",\r\n\"v\":1,\"d\":0.10000000000000000001,\"big\":18446744073709551617}";
    let forging = "\"}}\n{\"delete\":{\"_id\":\"a";
    let longest = "é".repeat(256);
    let too_long = longest.clone() + "x";
    let lines = [
        json!({ "id": "a", "v": 1, "old": true }),
        record("a", 3),
        record("a", 2),
        record("gone", 1),
        tombstone(record("gone", 2)),
        record("gone", 1),
        tombstone(record("never", 1)),
        json!({ "$message": { "value": exact } }),
        record(forging, 1),
        record(longest.as_str(), 1),
        record(too_long.as_str(), 1),
        json!({ "id": "unfit", "v": 1, "n": "many" }),
    ];
    assert!(pipeline.feed(&lines).ends_with(", 2 held"));
    assert_eq!(versions(&index), format!("{forging}:1 a:3 exact:1 {longest}:1"));
    assert_eq!(index.documents()["a"], record("a", 3));
    let stored = index.request("GET /{}/_doc/exact", "").body;
    assert!(stored.contains(r#""d":0.10000000000000000001,"big":18446744073709551617"#), "{stored}");
    pipeline.expect_held(&[
        ("failed unfit", "failed to parse field [n] of type [integer]"),
        (&format!("failed {too_long}"), "the key has 513 bytes"),
    ]);
}

fn a_higher_version_in_the_index_is_no_proof_that_the_record_was_applied(server: SearchServer) {
    let index = Index::new(server);
    // This is far ahead of any clock.
    let put = |id: &str, version: u64| {
        index.call(
            &format!("PUT /{{}}/_doc/{id}?version={version}&version_type=external"),
            json!({ "v": 0, "kept": 1 }),
        )
    };
    for (write, prefix) in [("replace", "r"), ("merge", "m")] {
        let [ahead, deleted, beyond] = ["1", "2", "3"].map(|id| format!("{prefix}{id}"));
        put(&ahead, 1 << 52);
        put(&deleted, 1 << 52);
        put(&beyond, 1 << 60);
        let (_database, pipeline) = indexing(&index);
        let pipeline = pipeline.set("plugin/use", "opensearch").config("write", write);
        let lines = [record(ahead, 1), tombstone(record(deleted, 1)), record(beyond.as_str(), 1)];
        assert_eq!(pipeline.feed(&lines), "2 applied, 1 held");
        pipeline.expect_held(&[(&format!("failed {beyond}"), &(1_u64 << 60).to_string())]);
    }
    assert_eq!(versions(&index), "m1:1 m3:0 r1:1 r3:0");
    assert_eq!(["m1", "r1"].map(|id| index.documents()[id]["kept"].clone()), [json!(1), Value::Null]);
}

fn a_key_of_several_parts_has_one_id(server: SearchServer) {
    let index = Index::new(server);
    let lines = [json!({ "a": "x+y", "id": "z", "v": 1 }), json!({ "a": "x", "id": "y+z", "v": 2 })];
    let (_database, pipeline) = indexing(&index);
    assert_eq!(pipeline.config("key", ["value.a", "value.id"]).feed(&lines), "2 applied");
    let (_database, pipeline) = indexing(&index);
    let pipeline = pipeline.config("key", ["value.a", "value.id"]).config("id_separator", "+");
    assert_eq!(pipeline.feed(&lines), "1 applied, 1 held");
    assert_eq!(versions(&index), r#"["x","y+z"]:2 ["x+y","z"]:1 x+y+z:1"#);
}

fn a_bulk_is_limited_in_bytes_and_halved_after_a_413(server: SearchServer) {
    let index = Index::new(server);
    let url = index.url.clone();
    let front =
        Endpoint::new(
            move |call| if call.body.len() > 3_000 { Reply::status(413) } else { passed_on(&url, call) },
        );
    let topic = Topic::new(1);
    let sized = |id: usize| {
        Event::new(json!({ "id": id, "v": 1, "x": "x".repeat(if id == 5 { 4_000 } else { 1_000 }) }))
    };
    topic.send((0..12).map(sized));
    let (_database, pipeline) = indexing(&index);
    // A batch is certain only if it is full.
    let pipeline = (pipeline.reading(&topic).config("url", front.url.as_str()))
        .config("batch", json!({ "max_records": 12, "max_bytes": "6KB", "linger": "60s" }));
    assert_eq!(pipeline.catch_up(), "11 applied, 1 held");
    pipeline.expect_held(&[("failed 5", "413")]);
    assert_eq!(index.documents().len(), 11);
    assert_eq!(front.count(|call| is_write(call) && call.body.len() > 6_000), 0);
}

#[test]
fn replay_fills_an_index_again_and_the_plugin_passes_its_test_on_opensearch() {
    let index = Index::new(SearchServer::OpenSearch);
    let topic = Topic::new(2);
    topic.send([record(1, 2), record(1, 1), record(2, 1)].map(Event::new));
    let (database, pipeline) = indexing(&index);
    let pipeline = pipeline.reading(&topic).config("pipeline", index.name.as_str());
    pipeline.command("validate {}").expect(2, "the ingest pipeline");
    index.call(
        "PUT /_ingest/pipeline/{}",
        json!({ "processors": [{ "set": { "field": "seen", "value": true } }] }),
    );
    pipeline.catch_up();
    index.call("DELETE /{}", "");
    index.create("", json!({}));
    pipeline.command("replay {} --from 2000-01-01").expect(0, "");
    assert_eq!(versions(&index), "1:2 2:1");
    assert_eq!(index.documents()["1"]["seen"], true);

    std::fs::write(database.folder().join("events.jsonl"), format!("{}\n{}\n", record(8, 1), record(8, 2)))
        .unwrap();
    pipeline.command("plugin test {} --input events.jsonl").expect(0, "");
    pipeline.command("plugin test {} --input events.jsonl --write-to-target").expect(0, "");
    index.call("DELETE /_ingest/pipeline/{}", "");
}
