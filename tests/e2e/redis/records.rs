//! What records become in Redis.

use keylane_harness::{Event, Redis, Topic, Valkey};
use serde_json::{Map, Value, json};

use super::{caching, fields, tombstone};
use crate::record;

/// The lifetime that is left, in whole hours, or -1.
fn hours_left(redis: &Redis, key: &str) -> i64 {
    redis.run(&["PTTL", key]).as_i64().unwrap().div_euclid(3_600_000)
}

/// The record of the key `wide`, with a field for each number.
fn wide(version: u32, numbers: std::ops::Range<u32>) -> Value {
    let mut record = record("wide", version);
    record.as_object_mut().unwrap().extend(Map::from_iter(numbers.map(|n| (format!("f{n}"), n.into()))));
    record
}

fn a_hash_has_exactly_the_fields_of_the_newest_record(server: &Valkey) {
    let redis = server.client();
    let (_database, pipeline) = caching(&server.url);
    let pipeline = pipeline.set("limits/call_timeout", "45m");
    redis.run(&["RPUSH", "u:list", "theirs"]);
    redis.run(&["SET", "u:text", "theirs"]);
    redis.run(&["HSET", "u:a", "from another sink", "1"]);
    let outcomes = pipeline.feed(&[
        r#"{"id":"a","v":2,"n":9007199254740993,"d":0.10,"e":[],"o":{"x":1e400},"t":true,"z":null,"s":"é\r\n\u0000"}"#.into(),
        record("b", 1).to_string(),
        record("list", 1).to_string(),
        tombstone("text").to_string(),
        wide(1, 0..9_000).to_string(),
    ]);
    assert_eq!(outcomes, "3 applied, 2 held");
    let exact =
        [("n", "9007199254740993"), ("d", "0.10"), ("e", "[]"), ("o", r#"{"x":1e400}"#), ("t", "true")];
    let mut expected = fields([("id", "a"), ("v", "2"), ("s", "é\r\n\0")]);
    expected.extend(fields(exact));
    assert_eq!(redis.hash("u:a"), expected);
    assert_eq!(redis.hash("u:wide").len(), 9_002);
    pipeline.expect_held(&[("failed list", "WRONGTYPE"), ("failed text", "WRONGTYPE")]);
    assert_eq!(redis.string("u:text").unwrap(), "theirs");
    assert_eq!(redis.keys("keylane:*"), ["a", "b", "wide"].map(|id| format!("keylane:fence:{{u:{id}}}")));

    redis.run(&["DEL", "u:list", "u:text"]);
    pipeline.command("held retry {} --all").expect(0, "");
    let newer = json!({ "id": "a", "v": 3, "n": null, "new": "" });
    assert_eq!(pipeline.feed(&[newer, tombstone("b"), wide(2, 8_999..9_001)]), "5 applied");
    assert_eq!(redis.hash("u:a"), fields([("id", "a"), ("v", "3"), ("new", "")]));
    assert_eq!(
        redis.hash("u:wide"),
        fields([("id", "wide"), ("v", "2"), ("f8999", "8999"), ("f9000", "9000")])
    );
    assert_eq!(redis.keys("u:*"), ["u:a", "u:list", "u:wide"]);
    let lifetimes = ["u:a", "keylane:fence:{u:a}", "keylane:fence:{u:b}"].map(|key| hours_left(&redis, key));
    assert_eq!(lifetimes, [-1, -1, 1], "the fence of a delete lasts for twice the call's timeout");
}

#[test]
fn a_hash_follows_its_records_on_valkey() {
    a_hash_has_exactly_the_fields_of_the_newest_record(&Valkey::start(&[]));
}

#[test]
fn a_hash_follows_its_records_on_redis_itself() {
    a_hash_has_exactly_the_fields_of_the_newest_record(&Valkey::start_redis(&[]));
}

#[test]
fn a_fence_outlives_the_ttl_and_a_write_without_a_ttl_removes_both() {
    let server = Valkey::start(&[]);
    let redis = server.client();
    for key_type in ["hash", "string"] {
        let (_database, pipeline) = caching(&server.url);
        let pipeline =
            pipeline.config("type", key_type).config("ttl", "5h 30m").set("limits/call_timeout", "1h");
        let lifetimes = || ["u:1", "keylane:fence:{u:1}"].map(|key| hours_left(&redis, key));
        assert_eq!(pipeline.feed(&[record(1, 1)]), "1 applied");
        assert_eq!(lifetimes(), [5, 7]);
        assert_eq!(pipeline.config("ttl", Value::Null).feed(&[record(1, 2)]), "1 applied");
        assert_eq!(lifetimes(), [-1, -1]);
        redis.run(&["FLUSHALL"]);
    }
}

#[test]
fn a_string_has_the_value_as_it_was_written() {
    let server = Valkey::start(&[]);
    let redis = server.client();
    let (_database, pipeline) = caching(&server.url);
    let pipeline = pipeline.config("type", "string");
    redis.run(&["HSET", "u:2", "f", "theirs"]);
    let value = r#"{"v":1,"id":1,"n":[9007199254740993,0.10,1e400],"e":[],"o":{},"z":null}"#;
    assert_eq!(pipeline.feed(&[value, r#"{"id":2,"v":1}"#]), "1 applied, 1 held");
    assert_eq!(redis.string("u:1").unwrap(), value);
    assert_eq!(redis.hash("u:2"), fields([("f", "theirs")]));

    let topic = Topic::new(1);
    let mut binary = Event::new("").key("k");
    binary.value = Some(b"\xff\0\r\n".to_vec());
    topic.send([binary]);
    let pipeline = (pipeline.set("name", "raw").set("source/format", "raw").reading(&topic))
        .config("name", "{key}")
        .config("key", ["key"])
        .config("version", ["offset"]);
    assert_eq!(pipeline.catch_up(), "1 applied");
    assert_eq!(redis.run(&["EVAL", r"return redis.call('GET', 'k') == '\255\0\r\n'", "0"]), 1);
}

#[test]
fn a_toasted_value_is_kept_or_the_record_is_held() {
    let server = Valkey::start(&[]);
    let redis = server.client();
    let change = |id: u32, version: u32, large: &str| json!({ "id": id, "v": version, "large": large });
    let unchanged = |id| change(id, 2, "__debezium_unavailable_value");
    for key_type in ["hash", "string"] {
        let (_database, pipeline) = caching(&server.url);
        let pipeline = pipeline.config("type", key_type).set("source/format", "connect-json");
        let expect = |name: &str, hash: Value, string: &str| match key_type {
            "hash" => assert_eq!(json!(redis.hash(name)), hash),
            _ => assert_eq!(redis.string(name).unwrap(), string),
        };
        assert_eq!(pipeline.feed(&[change(1, 1, "text"), unchanged(1), unchanged(2)]), "2 applied, 1 held");
        expect("u:1", json!({ "id": "1", "v": "2", "large": "text" }), r#"{"id":1,"large":"text","v":2}"#);
        pipeline.expect_held(&[("failed 2", "or set `write: merge`")]);

        let pipeline = pipeline.config("write", "merge");
        pipeline.command("held retry {} --all").expect(0, "");
        assert_eq!(
            pipeline.feed(&[json!({ "id": 1, "v": 3, "x": 1 }), json!({ "id": 1, "v": 4, "x": null })]),
            "3 applied"
        );
        expect(
            "u:1",
            json!({ "id": "1", "v": "4", "large": "text" }),
            r#"{"id":1,"large":"text","v":4,"x":null}"#,
        );
        expect("u:2", json!({ "id": "2", "v": "2" }), r#"{"id":2,"v":2}"#);
        redis.run(&["FLUSHALL"]);
    }
}

#[test]
fn a_key_never_takes_the_name_of_another_key_or_of_a_fence() {
    let server = Valkey::start(&[]);
    let redis = server.client();
    let (_database, pipeline) = caching(&server.url);
    let pipeline = pipeline.config("name", "{value.shop}:{value.id}");
    let item = |shop: &str, id: &str| json!({ "shop": shop, "id": id, "v": 1 });
    assert_eq!(pipeline.feed(&[item("a", "b:c"), item("b", "b:c")]), "2 applied");
    assert_eq!(pipeline.feed(&[item("a:b", "c"), item("keylane:fence", "{a:b:c}")]), "2 held");
    pipeline.expect_held(&[
        (r#"failed ["a:b","c"]"#, "Make `name` differ for each key"),
        (r#"failed ["keylane:fence","{a:b:c}"]"#, "or start with keylane:fence:"),
    ]);
    assert_eq!(redis.hash("a:b:c")["shop"], "a");

    let pipeline = pipeline.config("name", "shop/{value.shop}/{value.id}");
    pipeline.command("held retry {} --all").expect(0, "");
    assert_eq!(pipeline.feed(&[item("c", "c")]), "3 applied");
    assert_eq!(redis.hash("shop/a:b/c")["shop"], "a:b");
}

#[test]
fn a_higher_fence_in_redis_is_passed_and_one_that_cannot_be_is_held() {
    let server = Valkey::start(&[]);
    let redis = server.client();
    let (database, pipeline) = caching(&server.url);
    for (id, fence) in [(1, "9007199254740900"), (2, "99999999999999999999999"), (3, "theirs")] {
        redis.run(&["SET", &format!("keylane:fence:{{u:{id}}}"), fence]);
    }
    assert_eq!(pipeline.feed(&[1, 2, 3].map(|id| record(id, 1))), "1 applied, 2 held");
    assert_eq!(redis.keys("u:*"), ["u:1"]);
    assert_eq!(redis.string("keylane:fence:{u:1}").unwrap(), "9007199254740901");
    let fences = ["keylane:fence:{u:2}", "keylane:fence:{u:3}"];
    let advice = fences.map(|fence| format!("Delete {fence:?}"));
    pipeline.expect_held(&[("failed 2", &advice[0]), ("failed 3", &advice[1])]);
    redis.run(&["DEL", fences[0], fences[1]]);
    pipeline.command("held retry {} --all").expect(0, "");
    assert_eq!(pipeline.feed(&[record(4, 1)]), "3 applied");

    redis.run(&["FLUSHALL"]);
    let records =
        [record(1, 1), record(2, 1), record(1, 2), tombstone(2)].map(|record| format!("{record}\n"));
    std::fs::write(database.folder().join("events.jsonl"), records.concat()).unwrap();
    pipeline.command("plugin test {} --runs 2").expect(0, "");
    assert_eq!(redis.run(&["DBSIZE"]), 0);
    pipeline.command("plugin test {} --runs 2 --write-to-target").expect(0, "");
    assert_ne!(redis.run(&["DBSIZE"]), 0);
}

/// A hash can expire between the plugin's read and its script, so this calls the script itself.
#[test]
fn a_partial_record_never_creates_a_hash() {
    let server = Valkey::start(&[]);
    let redis = server.client();
    let script = include_str!("../../../plugins/redis/src/write.lua");
    let mut amend = vec!["EVAL", script];
    amend.extend("2 u:1 fence hash 0 0 1000 amend 7  2 0 v 2".split(' '));
    assert_eq!(redis.run(&amend), json!([[1, "gone", "u:1"]]));
    assert_eq!(redis.keys("*"), [""; 0]);
    redis.run(&["HSET", "u:1", "large", "text"]);
    assert_eq!(redis.run(&amend), json!([]));
    assert_eq!(redis.hash("u:1"), fields([("large", "text"), ("v", "2")]));
}
