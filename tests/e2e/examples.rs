//! Runs each folder of `examples/` as its README says, and compares the table with what it shows.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use keylane_harness::{
    Database, Endpoint, Event, Finished, Project, Reply, Server, Session, Topic, Write, until,
};
use serde_json::{Value, json};

use crate::projects::scratch;
use crate::{BINARY, repository};

const RECORDS: u64 = 100_000;
const KEYS: u64 = 5_000;

struct Example {
    /// A copy, so that building leaves nothing in the repository.
    project: Project,
    database: Database,
    topic: Topic,
}

/// Delays the answer to a large call until the next batch is claimed, which makes that one full.
struct Gate {
    store: Session,
    calls: u64,
    last_claim: u64,
}

impl Gate {
    fn await_next_batch(&mut self) {
        self.calls += 1;
        // Near the end there may be too few records left.
        if self.calls > RECORDS / 1_000 - 10 {
            return;
        }
        // The plugins' requests time out after 10 s, and would then be repeated.
        let deadline = Instant::now() + Duration::from_secs(5);
        let mut number = |sql: &str| self.store.rows(sql)[0].parse::<u64>().unwrap();
        until("two batches are claimed", || {
            let last = number("SELECT COALESCE(MAX(id), 0) FROM keylane_held");
            let is_claimed = last > self.last_claim && number("SELECT COUNT(*) FROM keylane_held") >= 2_000;
            self.last_claim = if is_claimed { last } else { self.last_claim };
            is_claimed || Instant::now() > deadline
        });
    }
}

impl Example {
    fn new(name: &str) -> Self {
        let (database, topic) = (Database::new(Server::usual()), Topic::new(3));
        let project = Project::copy(BINARY, &repository("examples").join(name), database.folder(), scratch())
            .with("MYSQL_URL", &database.url)
            .with("TOPIC", &topic.name);
        let schemas = [format!("schema.{}.sql", database.server.name()), "schema.sql".to_owned()];
        if let Some(schema) = schemas.iter().find(|name| project.folder.join(name).exists()) {
            database.run(&project.read(schema));
        }
        Self { project, database, topic }
    }

    /// With a server that accepts everything.
    fn calling(name: &str) -> (Self, Endpoint) {
        let example = Self::new(name);
        let gate = Mutex::new(Gate { store: example.database.session(), calls: 0, last_claim: 0 });
        let endpoint = Endpoint::new(move |call| {
            if call.body.len() > 10_000 {
                gate.lock().unwrap().await_next_batch();
            }
            Reply::with_body(200, "{}")
        });
        let project = example.project.with("WEBHOOK_URL", &endpoint.url).with("SERVER_URL", &endpoint.url);
        (Self { project, ..example }, endpoint)
    }

    #[track_caller]
    fn keylane(&self, words: &str) -> Finished {
        self.project.keylane(words).expect(0, "")
    }

    fn test_and_run(&self) {
        self.keylane("plugin test");
        self.run();
    }

    /// Sends `RECORDS` more, each `event(key, version)`, to one instance of the plugin.
    fn expect_level_memory(&self, event: impl Fn(u64, u64) -> Value) {
        self.project.write(
            "pipeline.yaml",
            self.project.read("pipeline.yaml").replace("concurrency: 4", "concurrency: 1"),
        );
        self.topic.send((0..RECORDS).map(|n| Event::new(event(100 + n % KEYS, 1 + n / KEYS))));
        let run = self.keylane("run pipeline.yaml --until-caught-up --json --verbose");
        let writes = Write::in_log(&run.stderr);
        assert_eq!(run.outcomes(), format!("{RECORDS} applied"));
        let full: Vec<u64> =
            writes.iter().filter(|write| write.records == 1_000).map(|write| write.kibibytes).collect();
        assert!(full.len() >= 50, "too few batches were full: {writes:?}");
        // A collected heap finds its size in a few steps. A leak makes most batches one.
        let late = &full[full.len() / 2..];
        let steps = late.windows(2).filter(|pair| pair[1] > pair[0]).count();
        assert!(steps <= late.len() / 5 && late[late.len() - 1] < 2 * late[0], "its memory grows: {full:?}");
    }

    fn run(&self) {
        self.keylane("produce pipeline.yaml events.jsonl");
        self.keylane("validate pipeline.yaml");
        self.keylane("run pipeline.yaml --until-caught-up");
    }

    /// The rows must be those of the README's table.
    fn expect_rows(&self, query: &str) {
        self.expect_shown(self.database.rows(query));
    }

    fn expect_shown(&self, rows: Vec<String>) {
        let readme = self.project.read("README.md");
        let shown = readme
            .lines()
            .filter(|line| line.starts_with('|'))
            .skip(2)
            .map(|line| line.trim_matches(['|', ' ']).replace(" | ", "|"));
        assert_eq!(rows, shown.collect::<Vec<_>>());
    }
}

#[test]
fn user_profiles() {
    let example = Example::new("user-profiles");
    example.run();
    example.expect_rows("SELECT user_id, version, name, city FROM user_profile ORDER BY user_id");
    assert!(example.keylane("held list pipeline.yaml").stdout.contains("is not a date with the year first"));
}

#[test]
fn cdc_replica() {
    let example = Example::new("cdc-replica");
    example.keylane("run pipeline.yaml --input events.jsonl");
    example.expect_rows("SELECT * FROM replica_orders");
    assert_eq!(example.database.rows("SELECT * FROM replica_customers"), ["1|Customer One"]);
}

#[test]
fn order_events() {
    let example = Example::new("order-events");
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
    let example = Example::new("wallet");
    example.keylane("plugin test");
    for _ in 0..2 {
        example.run();
        example.expect_rows("SELECT id, balance FROM wallet ORDER BY id");
    }
}

#[test]
fn webhook() {
    let (example, endpoint) = Example::calling("webhook");
    example.run();
    let mut calls = endpoint.calls();
    calls.sort_by_key(|call| call.key.clone());
    example.expect_shown(calls.iter().map(|call| format!("{}|{}", call.key, call.version)).collect());
}

/// Every JSON value in the bodies of the calls, in order.
fn received(endpoint: &Endpoint) -> Vec<Value> {
    let values = |body: &[u8]| {
        serde_json::Deserializer::from_slice(body).into_iter().map(Result::unwrap).collect::<Vec<_>>()
    };
    endpoint.calls().iter().flat_map(|call| values(&call.body)).collect()
}

#[test]
fn audit_export_in_rust() {
    let (example, endpoint) = Example::calling("audit-export");
    example.test_and_run();
    let event = |line: &Value| serde_json::from_str::<Value>(line["message"].as_str().unwrap()).unwrap();
    let lines = received(&endpoint);
    let actions: Vec<Value> =
        lines.iter().filter(|line| line["actor"] == "u-7").map(|line| event(line)["action"].take()).collect();
    assert_eq!((lines.len(), json!(actions)), (4, json!(["login", "export", "logout"])));

    example.expect_level_memory(
        |key, n| json!({ "event_id": format!("{key}-{n}"), "actor": key, "action": "read" }),
    );
    assert_eq!(received(&endpoint).len() as u64, 4 + RECORDS);
}

#[test]
fn search_index_in_python() {
    let (example, endpoint) = Example::calling("search-index");
    example.test_and_run();
    let titles = |sku: &str| -> Vec<Value> {
        received(&endpoint)
            .into_iter()
            .filter(|line| line["sku"] == sku)
            .map(|mut line| line["title"].take())
            .collect()
    };
    assert_eq!(
        (json!(titles("teapot")), titles("kettle").pop()),
        (json!(["Teapot, glazed"]), Some(json!("Kettle, 1.7 l")))
    );

    // Each has a key of its own, or most would be superseded.
    example
        .expect_level_memory(|key, n| json!({ "sku": format!("{key}-{n}"), "revision": 1, "title": "Cup" }));
    assert_eq!(received(&endpoint).iter().filter(|line| line["title"] == "Cup").count() as u64, RECORDS);
}

#[test]
fn analytics_in_typescript() {
    let (example, endpoint) = Example::calling("analytics");
    example.test_and_run();
    let events =
        || received(&endpoint).into_iter().flat_map(|body| body["batch"].as_array().unwrap().clone());
    let of_one: Vec<Value> = events()
        .filter(|event| event["userId"] == "u-7")
        .map(|mut event| event["properties"].take())
        .collect();
    assert_eq!((events().count(), json!(of_one)), (3, json!([{ "sku": "théière" }, { "items": 2 }])));

    example.expect_level_memory(
        |key, seq| json!({ "user": key, "seq": seq, "name": "Viewed", "properties": { "page": seq } }),
    );
    assert_eq!(events().count() as u64, 3 + RECORDS);
}

#[test]
fn inventory_in_go() {
    let example = Example::new("inventory");
    example.test_and_run();
    example.expect_rows("SELECT sku, on_hand FROM stock ORDER BY sku");
    assert!(example.keylane("held list pipeline.yaml").stdout.contains("it takes 5, and only 2 are on hand"));

    example.expect_level_memory(
        |key, seq| json!({ "sku": key, "seq": seq, "change": if seq % 2 == 1 { 3 } else { -2 } }),
    );
    assert_eq!(example.database.number("SELECT COUNT(*) FROM stock WHERE on_hand = 10"), KEYS);
}

#[test]
fn sensor_stats_in_c() {
    let example = Example::new("sensor-stats");
    example.test_and_run();
    example.expect_rows("SELECT * FROM sensor_stats ORDER BY sensor");

    example.expect_level_memory(
        |key, n| json!({ "sensor": key, "at": format!("2026-03-01T10:{n:02}:00Z"), "reading": n }),
    );
    let right = "SELECT COUNT(*) FROM sensor_stats WHERE (readings, total, highest) = (20, 210, 20)";
    assert_eq!(example.database.number(right), KEYS);
}
