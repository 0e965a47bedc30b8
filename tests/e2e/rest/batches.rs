//! Several records in one body. A batch is certain only if it is full, so the linger is long.

use std::sync::atomic::{AtomicBool, Ordering};

use keylane_harness::{Call, Endpoint, Event, Pipeline, Reply, Server, Topic};
use serde_json::{Value, json};

use crate::{calling, record};

fn items(call: &Call) -> Vec<Value> {
    serde_json::from_slice(&call.body).unwrap()
}

/// Runs the pipeline until `events` have their outcomes.
fn deliver(pipeline: Pipeline, events: Vec<Event>, is_done: impl Fn() -> bool) -> (Pipeline, String) {
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    topic.send(events);
    let instance = pipeline.start();
    topic.await_committed();
    keylane_harness::until("every record has its answer", is_done);
    (pipeline, instance.terminate().outcomes())
}

fn eight_keys() -> Vec<Event> {
    Vec::from_iter((0..8).map(|id| Event::new(record(id, 1))))
}

#[test]
fn a_rejected_batch_is_halved_until_its_bad_records_are_alone() {
    let endpoint = Endpoint::new(|call| {
        let has = |id: u64| items(call).iter().any(|item| item["value"]["id"] == id);
        match (has(2), has(6)) {
            (true, _) => Reply::with_body(422, "no such customer"),
            (_, true) => Reply::status(409),
            _ => Reply::status(200),
        }
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = (pipeline.config("batch", json!({ "max_records": 8, "linger": "60s" })))
        .config("statuses", json!({ "409": "done" }));
    let (pipeline, outcomes) = deliver(pipeline, eight_keys(), || true);
    assert_eq!(outcomes, "7 applied, 1 held");
    pipeline.expect_held(&[("failed 2", "422 Unprocessable Entity: no such customer")]);

    let calls = endpoint.calls();
    assert_eq!(Vec::from_iter(calls.iter().map(|call| items(call).len())), [8, 4, 2, 2, 1, 1, 4, 2, 2, 1, 1]);
    let accepted = calls.iter().filter(|call| call.status == Some(200)).flat_map(items);
    let mut accepted = Vec::from_iter(accepted.map(|item| item["value"]["id"].as_u64().unwrap()));
    accepted.sort();
    assert_eq!(accepted, [0, 1, 3, 4, 5, 7]);
}

#[test]
fn after_a_lost_answer_each_record_is_repeated_alone_with_its_token() {
    let has_hung_up = AtomicBool::new(false);
    let endpoint = Endpoint::new(move |_| match has_hung_up.swap(true, Ordering::Relaxed) {
        false => Reply::HangUp,
        true => Reply::status(200),
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = pipeline.config("batch", json!({ "max_records": 8, "linger": "60s" }));
    let mut events = eight_keys();
    events[0] = Event::tombstone(record(0, 1));
    assert_eq!(deliver(pipeline, events, || endpoint.arrivals() >= 9).1, "8 applied");

    let calls = endpoint.calls();
    let batch = items(&calls[0]);
    let delete = batch.iter().find(|item| item["key"] == json!(["0"])).unwrap();
    assert_eq!((&delete["operation"], &delete["value"]), (&json!("delete"), &Value::Null));
    assert_eq!((batch.len(), calls.len()), (8, 9));
    for call in &calls[1..] {
        let [item] = &items(call)[..] else { panic!("a repeat is not alone") };
        assert!(batch.contains(item) && item["token"] == call.token.as_str() && call.token != calls[0].token);
    }
}

#[test]
fn bare_values_share_a_request_if_they_share_a_url_and_fit() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let batch =
        json!({ "format": "lines", "item": "value", "max_records": 5, "max_bytes": 48, "linger": "60s" });
    let pipeline = (pipeline.config("batch", batch).config("url", format!("{}/{{value.x}}", endpoint.url)))
        .config("delete", json!({ "url": format!("{}/{{value.id}}", endpoint.url) }));
    let upsert = |(id, x): (u64, &str)| Event::new(format!("{{\"id\":{id},\n\"v\":1,\"x\":\"{x}\"}}"));
    let mut events = Vec::from_iter((1..).zip(["a", "b", "a", "a"]).map(upsert));
    events.push(Event::tombstone(record(5, 1)));
    assert_eq!(deliver(pipeline, events, || true).1, "5 applied");

    let show =
        |call: Call| format!("{} {}", call.line, call.body.iter().filter(|byte| **byte == b'\n').count());
    let mut requests = Vec::from_iter(endpoint.calls().into_iter().map(show));
    requests.sort();
    assert_eq!(requests, ["DELETE /hook/5 0", "POST /hook/a 1", "POST /hook/a 2", "POST /hook/b 1"]);
    let call = endpoint.calls().into_iter().find(|call| call.line == "POST /hook/b").unwrap();
    assert_eq!(call.body, b"{\"id\":2,\"v\":1,\"x\":\"b\"}\n");
    assert_eq!(call.headers["content-type"], "application/x-ndjson");
}

#[test]
fn a_keys_records_go_in_order_in_separate_batches() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let batch = json!({ "item": "value", "prefix": r#"{"records":["#, "suffix": "]}", "linger": "10ms" });
    let events = (1..=5).flat_map(|version| (0..3).map(move |id| Event::new(record(id, version))));
    assert_eq!(deliver(pipeline.config("batch", batch), events.collect(), || true).1, "15 applied");

    let mut versions = [0; 3];
    for body in endpoint.values() {
        let before = versions;
        for item in body["records"].as_array().unwrap() {
            let id = item["id"].as_u64().unwrap() as usize;
            versions[id] = item["v"].as_u64().unwrap();
            assert_eq!(versions[id], before[id] + 1, "{body}");
        }
    }
    assert_eq!(versions, [5; 3]);
}

/// If the forgotten key went in a call of its own, and that call failed, the other key would count as done.
#[test]
fn a_forgotten_key_shares_its_batch_and_no_unsent_record_counts_as_done() {
    let endpoint = Endpoint::new(|call| match items(call).iter().all(|item| item["value"]["v"] == 2) {
        true => Reply::with_body(422, "no such customer"),
        false => Reply::status(200),
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = (pipeline.reading(&topic).config("mode", "latest"))
        .config("batch", json!({ "max_records": 2, "linger": "60s" }));
    let send = |versions: [u64; 2], calls_so_far| {
        topic.send([Event::new(record(0, versions[0])), Event::new(record(1, versions[1]))]);
        let instance = pipeline.start();
        topic.await_committed();
        keylane_harness::until("every record has its answer", || endpoint.arrivals() >= calls_so_far);
        instance.terminate().outcomes()
    };
    assert_eq!(send([9_000, 1], 1), "2 applied");
    pipeline.command("guard forget {} --key 0 --yes").expect(0, "");

    assert_eq!(send([2, 2], 4), "2 held");
    pipeline.expect_held(&[("failed 0", "no such customer"), ("failed 1", "no such customer")]);
    assert_eq!(Vec::from_iter(endpoint.calls().iter().map(|call| items(call).len())), [2, 2, 1, 1]);
}
