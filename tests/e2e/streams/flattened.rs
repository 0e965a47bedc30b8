//! Topics that Debezium's ExtractNewRecordState has flattened.

use keylane_harness::Event;
use serde_json::{Value, json};

use super::{COLUMNS, Stream};

fn keyed(row: Value) -> Event {
    Event::new(&row).key(json!({ "id": row["id"] }))
}

fn live(id: u32) -> Event {
    keyed(json!({ "id": id, "v": 5, "x": "ours", "__deleted": "false" }))
}

#[test]
fn a_flagged_row_is_deleted_whether_its_values_are_real_or_placeholders() {
    for (format, version) in [("connect-json", "offset"), ("json", "value.v")] {
        let stream = Stream::new(format, version).set("source/filter", json!({ "value.x": "ours" }));
        assert_eq!(stream.apply((1..=3).map(live)), "3 applied");
        let real = json!({ "id": 1, "v": 5, "x": "ours", "__deleted": "true" });
        let made_up = json!({ "id": 2, "v": 0, "x": "", "__deleted": true });
        assert_eq!(stream.apply([real, made_up].map(keyed)), "2 applied");
        stream.expect_rows("id", &["3"]);
        stream.expect_a_replay_to_change_nothing();
    }
}

#[test]
fn a_target_with_a_column_for_the_flag_keeps_the_row() {
    let stream = Stream::into_columns(&format!("{COLUMNS}, __deleted VARCHAR(5)"), "connect-json", "offset");
    assert_eq!(
        stream.apply([live(1), keyed(json!({ "id": 1, "x": null, "__deleted": "true" }))]),
        "2 applied"
    );
    stream.expect_rows("id, v, x, __deleted", &["1|5|NULL|true"]);
    assert_eq!(stream.apply([live(1)]), "1 applied");
    stream.expect_rows("x, __deleted", &["ours|false"]);
}

#[test]
fn an_unchanged_toasted_value_is_left_alone() {
    let stream = Stream::new("connect-json", "offset");
    assert_eq!(
        stream.apply([live(1), keyed(json!({ "id": 1, "v": 6, "x": "__debezium_unavailable_value" }))]),
        "2 applied"
    );
    stream.expect_rows("v, x", &["6|ours"]);
}

#[test]
fn an_update_without_its_toasted_value_does_not_pass_the_failed_change_that_has_it() {
    let stream = Stream::new("connect-json", "offset");
    let too_long = |id| keyed(json!({ "id": id, "v": 1, "x": "large", "y": "y".repeat(41) }));
    let update = |id, x| keyed(json!({ "id": id, "v": 2, "x": x, "y": "fits" }));
    assert_eq!(stream.apply([1, 2].map(too_long)), "2 held");
    assert_eq!(
        stream.apply([update(1, "__debezium_unavailable_value"), update(2, "whole")]),
        "1 applied, 1 held"
    );
    stream.pipeline.expect_held(&[("failed 1", "`y`"), ("failed 1", "Retry the two together")]);

    stream.database.run("ALTER TABLE t DROP COLUMN y");
    stream.pipeline.command("held retry {} --all").expect(0, "");
    assert_eq!(stream.pipeline.catch_up(), "2 applied");
    stream.expect_rows("v, x", &["2|large", "2|whole"]);
}

#[test]
fn a_column_from_the_kafka_key_that_a_reload_adds_is_filled() {
    let stream = Stream::new("connect-json", "offset");
    let schema = json!({ "type": "struct", "fields": [{ "field": "region", "type": "string" }] });
    let event = |id| live(id).key(json!({ "schema": schema, "payload": { "region": "eu" } }));
    let mut running = stream.pipeline.start();
    stream.topic.send([event(1)]);
    stream.topic.await_committed();

    let stream = stream.set("plugin/config/columns/y", "key.region");
    running.await_log("swapped in the plugin");
    running.await_log("restarting");
    stream.topic.send([event(2), live(3).key("not JSON")]);
    stream.topic.await_committed();
    running.terminate().expect(0, "");
    stream.expect_rows("id, y", &["1|NULL", "2|eu"]);
    stream.pipeline.expect_held(&[("invalid 3", "no value at `key.region`")]);
}

#[test]
fn a_target_that_takes_the_flag_gets_no_row_that_the_filter_dropped_and_loses_one_to_a_tombstone() {
    let stream = Stream::into_columns(&format!("{COLUMNS}, __deleted VARCHAR(5)"), "connect-json", "value.v")
        .set("source/filter", json!({ "value.x": "ours" }));
    let flagged = |id, x| keyed(json!({ "id": id, "v": 5, "x": x, "__deleted": "true" }));
    let events = [live(1), flagged(1, ""), flagged(2, ""), live(3), flagged(3, "ours")];
    assert_eq!(stream.apply(events), "4 applied, 1 ignored");
    assert_eq!(stream.apply([Event::tombstone(json!({ "id": 3 }))]), "1 applied");
    stream.expect_rows("id, __deleted", &["1|true"]);
    stream.expect_a_replay_to_change_nothing();
}

#[test]
fn a_row_that_follows_its_flagged_delete_at_the_same_version_is_held() {
    let stream = Stream::new("connect-json", "value.v");
    assert_eq!(
        stream.apply([keyed(json!({ "id": 1, "v": 5, "__deleted": "true" })), live(1)]),
        "1 applied, 1 held"
    );
    stream.pipeline.expect_held(&[("conflict 1", "`version: [offset]`")]);
}
