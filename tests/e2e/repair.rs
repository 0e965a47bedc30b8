//! `keylane explain` and `keylane replay`.

use keylane_harness::{Endpoint, Event, Reply, Server, Topic, on_servers, until};
use serde_json::json;

use crate::{COLUMNS, appending, calling, record, records, table};

on_servers!(all: after_a_bad_release_a_replay_repairs_the_table_beside_a_running_instance);

/// Noon on a day in 2100, which no retention reaches.
const NOON: i64 = 4_102_488_000_000;

fn after_a_bad_release_a_replay_repairs_the_table_beside_a_running_instance(server: Server) {
    let topic = Topic::with_settings(2, &[("message.timestamp.after.max.ms", "9000000000000")]);
    let (database, pipeline) = table(server, COLUMNS);
    let event = |id: i32, v: u64, minute: i64| {
        Event::new(json!({ "id": id, "v": v, "right": format!("r{v}"), "wrong": "oops" }))
            .on(id % 2)
            .at(NOON + 60_000 * minute)
    };
    let release = |pipeline: keylane_harness::Pipeline, field: &str| {
        pipeline.config("columns", json!({ "x": format!("value.{field}") }))
    };
    let pipeline = release(pipeline.reading(&topic), "wrong");
    topic.send([
        event(0, 1, -1),
        event(1, 1, 1),
        event(1, 2, 2),
        event(1, 2, 2),
        event(2, 1, 3),
        event(3, 1, 4),
        event(4, 1, 61),
        event(5, 1, 5),
    ]);
    topic.send([Event::tombstone(json!({ "id": 3 })).on(1).at(NOON + 300_000)]);
    let mut running = pipeline.start();
    topic.await_committed();
    let pipeline = release(pipeline, "right");
    running.await_log("swapped in");
    topic.send([event(2, 2, 90)]);
    topic.await_committed();

    let table = || database.rows("SELECT id, v, x FROM t ORDER BY id").join(" ");
    let guard =
        || database.rows("SELECT guard_key, version, HEX(details) FROM keylane_guard ORDER BY guard_key");
    let before = table();
    let guard_before = guard();
    let replay = |more: &str| {
        pipeline
            .command(&format!(
                "replay {{}} --json --from 2100-01-01T12:00:00Z --to 2100-01-01T13:00:00Z{more}"
            ))
            .json()
            .remove(0)
    };
    assert_eq!((&replay(" --dry-run")["read"], table()), (&json!(7), before));
    // The copy of a current record is written again too, unless the two share a batch.
    assert!(matches!(replay("")["replayed"].as_u64(), Some(3 | 4)));
    assert_eq!((table().as_str(), guard()), ("0|1|oops 1|2|r2 2|2|r2 4|1|oops 5|1|r1", guard_before));
    assert!(running.terminate().outcomes().starts_with("9 applied"));
}

#[test]
fn a_replay_calls_a_service_with_fresh_tokens_and_reports_what_it_rejects() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let topic = Topic::new(1);
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = pipeline.reading(&topic);
    pipeline.command("replay {} --from 1h").expect(2, "would repeat its effect");
    let pipeline = pipeline.config("mode", "latest");
    pipeline.command("replay {} --from 1h").expect(2, "has never run");
    topic.send([(1, 2), (1, 1), (2, 1)].map(|(id, v)| Event::new(record(id, v))));
    assert_eq!(pipeline.catch_up(), "2 applied, 1 stale");

    assert!(pipeline.command("replay {} --from 1h").expect(0, "").stdout.contains("2 written again"));
    until("all are answered", || endpoint.accepted().len() == 4);
    assert_eq!(endpoint.count(|call| call.repeats > 0 || (call.key == "1" && call.version == "1")), 0);

    let refusing = Endpoint::new(|call| Reply::status(if call.key == "2" { 422 } else { 200 }));
    let pipeline = pipeline.config("url", refusing.url.as_str());
    pipeline.command("replay {} --from 1h").expect(1, "1 record could not be written again");
    assert_eq!((refusing.accepted(), pipeline.held()), (vec![("1".into(), 2)], vec![]));
}

#[test]
fn explain_says_why_an_update_was_not_applied() {
    let topic = Topic::new(1);
    let (_database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic);
    pipeline.command("explain {} 1").expect(2, "has never run");
    let poison = json!({ "id": 3, "v": 1, "x": "x".repeat(21) });
    topic.send([
        Event::new(record(1, 5)),
        Event::new(record(2, 7)),
        Event::tombstone(record(2, 7)),
        Event::new(poison),
    ]);
    pipeline.catch_up();
    let text = pipeline.command("explain {} 1 2 3 -4").expect(0, "").stdout;
    for part in [
        r#"Key "1" is at version 5, set by the record at offset 0"#,
        "A lower version is skipped as stale",
        r#"Key "2" was deleted at version 7"#,
        "put a timestamp first",
        "offset 3 has been held as `failed`",
        "--reason failed --key 3",
        r#"Nothing has been applied for key "-4""#,
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }

    let (_database, pipeline) = appending(Server::Sqlite, "sequence");
    pipeline.feed(&records("a1 a3"));
    let explanation = pipeline.command("explain {} a --json").json().remove(0);
    assert_eq!(
        (&explanation["version"], &explanation["held"], &explanation["records"][0]["reason"]),
        (&json!(["1"]), &json!(1), &json!("early"))
    );
    assert!(explanation["sentences"][1].as_str().unwrap().starts_with("Version 2 is next"));
}
