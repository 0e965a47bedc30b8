//! Runs each folder of `examples/` as its README says, and compares the result with the README's table.
//! `tests/bench/examples.rs` measures the examples' memory over many records.

use keylane_harness::{Endpoint, Example, Reply, Valkey};
use serde_json::{Value, json};

use crate::BINARY;
use crate::projects::scratch;

fn example(name: &str) -> Example {
    Example::new(BINARY, name, scratch())
}

/// An example with an HTTP server that accepts every request.
fn calling(name: &str) -> (Example, Endpoint) {
    let endpoint = Endpoint::new(|_| Reply::with_body(200, "{}"));
    (example(name).calling(&endpoint), endpoint)
}

#[test]
fn user_profiles() {
    let example = example("user-profiles");
    example.run();
    example.expect_rows("SELECT user_id, version, name, city FROM user_profile ORDER BY user_id");
    assert!(example.keylane("held list pipeline.yaml").stdout.contains("is not a date with the year first"));
}

#[test]
fn cdc_replica() {
    let example = example("cdc-replica");
    example.keylane("run pipeline.yaml --input events.jsonl");
    example.expect_rows("SELECT * FROM replica_orders");
    assert_eq!(example.database.rows("SELECT * FROM replica_customers"), ["1|Customer One"]);
}

#[test]
fn order_events() {
    let example = example("order-events");
    example.run();
    example.expect_rows("SELECT order_id, seq, type FROM order_event ORDER BY order_id, n");
    assert!(example.keylane("held list pipeline.yaml").stdout.contains("version 2 has not arrived"));
    example.keylane("held skip pipeline.yaml --gap --key B-2");
    example.keylane("run pipeline.yaml --until-caught-up");
    assert_eq!(
        example.database.rows("SELECT type FROM order_event WHERE order_id = 'B-2' ORDER BY n"),
        ["create", "ship"]
    );
}

#[test]
fn wallet() {
    let example = example("wallet");
    example.keylane("plugin test");
    for _ in 0..2 {
        example.run();
        example.expect_rows("SELECT id, balance FROM wallet ORDER BY id");
    }
}

#[test]
fn webhook() {
    let (example, endpoint) = calling("webhook");
    example.run();
    let mut calls = endpoint.calls();
    calls.sort_by_key(|call| call.key.clone());
    let shown =
        calls.iter().map(|call| format!("{}|{}|{}", call.key, call.version, call.headers["x-parcel-status"]));
    example.expect_shown(shown.collect());
}

#[test]
fn price_cache_on_valkey() {
    let server = Valkey::start(&[]);
    let example = example("price-cache");
    let example = Example { project: example.project.with("REDIS_URL", &server.url), ..example };
    example.run();
    let redis = server.client();
    let row = |key: String| {
        let hash = redis.hash(&key);
        let fields = ["revision", "price", "offer"].map(|field| hash.get(field).map_or("-", String::as_str));
        format!("{key}|{}", fields.join("|"))
    };
    example.expect_shown(redis.keys("price:*").into_iter().map(row).collect());
}

#[test]
fn audit_export_in_rust() {
    let (example, endpoint) = calling("audit-export");
    example.keylane("plugin test");
    example.run();
    let event = |line: &Value| serde_json::from_str::<Value>(line["message"].as_str().unwrap()).unwrap();
    let lines = endpoint.values();
    let actions: Vec<Value> =
        lines.iter().filter(|line| line["actor"] == "u-7").map(|line| event(line)["action"].take()).collect();
    assert_eq!((lines.len(), json!(actions)), (4, json!(["login", "export", "logout"])));
}

#[test]
fn search_index_in_python() {
    let (example, endpoint) = calling("search-index");
    example.keylane("plugin test");
    example.run();
    let titles = |sku: &str| -> Vec<Value> {
        endpoint
            .values()
            .into_iter()
            .filter(|line| line["sku"] == sku)
            .map(|mut line| line["title"].take())
            .collect()
    };
    assert_eq!(
        (json!(titles("teapot")), titles("kettle").pop()),
        (json!(["Teapot, glazed"]), Some(json!("Kettle, 1.7 l")))
    );
}

#[test]
fn analytics_in_typescript() {
    let (example, endpoint) = calling("analytics");
    example.keylane("plugin test");
    example.run();
    let events = || endpoint.values().into_iter().flat_map(|body| body["batch"].as_array().unwrap().clone());
    let of_one: Vec<Value> = events()
        .filter(|event| event["userId"] == "u-7")
        .map(|mut event| event["properties"].take())
        .collect();
    assert_eq!((events().count(), json!(of_one)), (3, json!([{ "sku": "théière" }, { "items": 2 }])));
}

#[test]
fn inventory_in_go() {
    let example = example("inventory");
    example.keylane("plugin test");
    example.run();
    example.expect_rows("SELECT sku, on_hand FROM stock ORDER BY sku");
    assert!(example.keylane("held list pipeline.yaml").stdout.contains("it takes 5, and only 2 are on hand"));
}

#[test]
fn sensor_stats_in_c() {
    let example = example("sensor-stats");
    example.keylane("plugin test");
    example.run();
    example.expect_rows("SELECT * FROM sensor_stats ORDER BY sensor");
}
