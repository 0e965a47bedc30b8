//! The built-in steps, through each command that turns a message into a record. The cases of each step are unit tests
//! in `host/config`.

use keylane_harness::{Database, Endpoint, Event, Pipeline, Reply, Server, Topic, on_servers, until};
use serde_json::{Value, json};

use crate::{BINARY, COLUMNS, appended, appending, calling, table};

const SECRET: &str = "078-05-1120";

fn customer(uid: u32, version: u32, created_ms: Value) -> Event {
    let row = json!({
        "uid": uid.to_string(), "v": version, "created_ms": created_ms, "ssn": SECRET, "password": SECRET,
        "doc": r#"{"a": 1}"#, "photo": "aGk=", "address": { "city": "Oslo" },
    });
    Event::new(row).key(json!({ "uid": uid.to_string() }))
}

fn steps(mask: &str) -> Value {
    json!([
        { "rename": { "uid": "id", "created_ms": "created_at" } },
        { "cast": { "id": "integer", "created_at": "epoch_millis", "doc": "json", "photo": "base64" } },
        { "mask": { "ssn": mask } },
        { "drop": ["password"] },
        { "set": { "origin": "crm" } },
        { "flatten": "_" },
    ])
}

fn steps_shape_the_table_and_an_edit_causes_no_conflict(server: Server) {
    let topic = Topic::new(1);
    let database = Database::new(server);
    let pipeline = (Pipeline::new(BINARY, &database).reading(&topic).config("schema", "create"))
        .set("transform", steps("***"));
    let created = json!(1_700_000_000_123_u64);
    topic.send([
        customer(1, 1, created.clone()),
        customer(2, 1, created),
        Event::tombstone(json!({ "uid": "2" })),
    ]);
    assert_eq!(pipeline.catch_up(), "3 applied");
    let rows = || database.rows("SELECT id, ssn, origin, address_city, doc_a, LENGTH(photo) FROM t");
    assert_eq!(rows(), ["1|***|crm|Oslo|1|2"]);
    let is_that_time = "SELECT COUNT(*) FROM t WHERE created_at > '2023-11-14' AND created_at < '2023-11-15'";
    assert_eq!(database.number(is_that_time), 1);
    pipeline.command("verify {}").expect(0, "");

    let pipeline = pipeline.set("transform", steps("hidden"));
    topic.rewind();
    let outcomes = pipeline.catch_up();
    assert!(!outcomes.contains("applied") && !outcomes.contains("held"), "{outcomes}");
    pipeline.command("verify {}").expect(1, "");
    pipeline.command("replay {} --from 2000-01-01").expect(0, "");
    assert_eq!(rows(), ["1|hidden|crm|Oslo|1|2"]);
}

on_servers!(all: steps_shape_the_table_and_an_edit_causes_no_conflict);

#[test]
fn a_null_object_clears_its_flattened_columns() {
    let topic = Topic::new(1);
    let database = Database::new(Server::usual());
    let pipeline = (Pipeline::new(BINARY, &database).reading(&topic).config("schema", "create"))
        .config("unknown_fields", "fail")
        .set("transform", json!([{ "cast": { "doc": "json" } }, { "flatten": "_" }]));
    let full = json!({ "id": 1, "v": 1, "doc": r#"{"a":1}"#, "home": { "city": "Oslo" }, "tel": "1", "tel_type": "cell" });
    let nulls = |id: u32| json!({ "id": id, "v": 2, "doc": null, "home": null, "tel": null });
    topic.send([Event::new(full), Event::new(nulls(2))]);
    let statement = pipeline.command("ddl {}").expect(0, "").stdout;
    let names: Vec<_> = statement.split(['`', '"']).collect();
    assert!(
        names.contains(&"home_city") && !names.contains(&"home") && !names.contains(&"doc"),
        "{statement}"
    );
    // A run might create the table from either record alone.
    database.run(&statement);
    assert_eq!(pipeline.catch_up(), "2 applied");

    topic.send([Event::new(nulls(1))]);
    assert_eq!(pipeline.catch_up(), "1 applied");
    let cleared =
        "SELECT tel_type FROM t WHERE id = 1 AND doc_a IS NULL AND home_city IS NULL AND tel IS NULL";
    assert_eq!(database.rows(cleared), ["cell"]);
    pipeline.command("verify {}").expect(0, "");
}

#[test]
fn a_failed_step_blocks_its_key_until_a_reload_and_a_retry() {
    let topic = Topic::new(1);
    let (database, pipeline) = appending(Server::usual(), "every");
    let steps = |cast: &str| json!([{ "cast": { "x": cast } }, { "mask": { "x": "***" } }]);
    let pipeline = pipeline.reading(&topic).with_short_waits().set("transform", steps("integer"));
    let event = |id: &str, version: u32, x: &str| Event::new(json!({ "id": id, "v": version, "x": x }));
    topic.send([event("a", 1, SECRET), event("a", 2, "5"), event("b", 1, "5")]);
    let mut instance = pipeline.start();
    until("the other key is applied, and two records are held", || {
        appended(&database) == "b1" && pipeline.held().len() == 2
    });
    pipeline.expect_held(&[
        ("failed a", "step 1 (`cast`) failed: the field `x` is not a number"),
        ("waiting a", ""),
    ]);

    let pipeline = pipeline.set("transform", json!([{ "rename": { "x": "id" } }]));
    instance.await_log("the steps that feed the key or version: was [], is now [rename x: id]");
    let pipeline = pipeline.set("transform", steps("text"));
    instance.await_log("swapped in the plugin");
    // The run with the old steps may still be stopping, and would hold the record again.
    until("the key's records are applied in order", || {
        pipeline.command("held retry {} --reason failed");
        appended(&database) == "a1 a2 b1"
    });
    assert_eq!(database.rows("SELECT DISTINCT x FROM t"), ["***"]);
    assert!(!instance.terminate().stderr.contains(SECRET));
}

#[test]
fn shards_of_a_change_stream_merge_under_a_renamed_key() {
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), "id BIGINT PRIMARY KEY, x BIGINT");
    let pipeline = (pipeline.reading(&topic).set("source/format", "debezium"))
        .config("table", "{source.table}")
        .config("key", "source.key")
        .config("version", "source.position")
        .set(
            "transform",
            json!([
                { "route": { "from": "source.table", "match": r"orders_\d+", "to": "t" } },
                { "route": { "from": "source.database", "match": r"shard\d+", "to": "shop" } },
                { "rename": { "uid": "id" } },
                { "cast": { "x": "integer" } },
            ]),
        );
    let change = |shard: u32, seconds: i64, uid: u32, x: Option<&str>| {
        let source = json!({
            "name": format!("shard{shard}"), "db": format!("shard{shard}"), "table": format!("orders_{shard}"),
            "server_id": shard, "file": "bin.000001", "pos": 1_000 * i64::from(3 - shard) + seconds, "ts_ms": 1_000 * seconds,
        });
        let row = json!({ "uid": uid, "x": x });
        let (op, before, after) = if x.is_some() { ("c", Value::Null, row) } else { ("d", row, Value::Null) };
        Event::new(json!({ "op": op, "before": before, "after": after, "source": source }))
            .key(json!({ "uid": uid }))
    };
    // Row 1 moves to the second shard, whose positions are lower. Its delete from the first shard arrives late.
    topic.send([change(1, 1, 1, Some("10")), change(2, 5, 1, Some("11")), change(1, 3, 1, None)]);
    topic.send([change(2, 6, 2, Some("20")), change(2, 7, 2, None), change(1, 8, 3, Some("bad"))]);
    assert!(pipeline.catch_up().ends_with("1 held"));
    assert_eq!(database.rows("SELECT id, x FROM t"), ["1|11"]);
    pipeline.expect_held(&[("failed shop.t:3", "the field `x` is not a number")]);
    pipeline.command("verify {}").expect(0, "");
}

#[test]
fn a_dry_run_shows_records_and_writes_nothing() {
    let topic = Topic::new(1);
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = pipeline.config("mode", "latest");
    let pipeline = (pipeline.reading(&topic).set("transform", steps("***")))
        .set("source/filter", json!({ "value.v": { "lt": 9 } }));
    topic.send([
        customer(1, 1, json!(0)),
        customer(2, 1, json!(0)),
        customer(3, 1, json!(SECRET)),
        customer(4, 9, json!(0)),
    ]);
    topic.send([Event::tombstone(json!({ "uid": "2" }))]);

    let shown = pipeline.command("run {} --dry-run --limit 4 --json").json();
    let outcomes: Vec<_> =
        shown.iter().map(|line| format!("{} {}", line["outcome"], line["key"]).replace('"', "")).collect();
    assert_eq!(outcomes, ["upsert 2", "held 3", "ignored null", "delete 2"]);
    let expected = json!({
        "id": 2, "v": 1, "created_at": "1970-01-01T00:00:00Z", "ssn": "***", "doc_a": 1, "photo": "aGk=",
        "address_city": "Oslo", "origin": "crm",
    });
    assert_eq!(shown[0]["value"], expected);
    assert!(!json!(shown).to_string().contains(SECRET));
    let from_file =
        pipeline.spawn("run {} --dry-run --input -", r#"{"uid":"5","v":1,"n":1.10}"#).wait().expect(0, "");
    assert!(from_file.stdout.contains(r#"{"id":5,"v":1,"n":1.10,"origin":"crm"}"#), "{}", from_file.stdout);
    let tables = format!(
        "SELECT COUNT(*) FROM information_schema.tables WHERE table_name LIKE 'keylane%' AND table_schema IN ('{}', 'public')",
        database.name
    );
    assert_eq!((database.number(&tables), endpoint.arrivals()), (0, 0));

    // The group still starts at the first record, and the plugin gets what the dry run showed.
    assert!(pipeline.catch_up().ends_with("1 ignored, 1 held"));
    let mut expected = expected;
    expected["id"] = 1.into();
    assert!(endpoint.values().contains(&expected));
}

#[test]
fn audit_and_seed_read_the_key_and_version_after_the_steps() {
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline =
        pipeline.reading(&topic).set("transform", json!([{ "rename": { "uid": "id", "n": "v" } }]));
    topic.send([1, 1, 3].map(|n| Event::new(json!({ "uid": 7, "n": n }))));
    let report = pipeline.command("audit {} --json").json().remove(0);
    assert_eq!(report["keys"], 1, "{report}");
    database.run("INSERT INTO t (id, v) VALUES (7, 2)");
    pipeline.command("guard seed {}").expect(0, "");
    assert_eq!(pipeline.catch_up(), "1 applied, 2 stale");
    let pipeline = pipeline.set("transform", json!([{ "rename": { "uid": "id", "m": "v" } }]));
    pipeline.command("run {} --until-caught-up").expect(2, "is now [rename m: v; rename uid: id]");
}
