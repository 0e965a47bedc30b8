//! Deletes and updates under PostgreSQL's default replica identity, which logs only a row's primary key.

use keylane_harness::Event;
use serde_json::{Value, json};

use super::{NONE, Stream, envelope, envelope_of, wal};

const UNIQUE_X: &str = "id BIGINT, v BIGINT, x VARCHAR(40) COLLATE utf8mb4_bin PRIMARY KEY, y VARCHAR(40)";

fn insert(id: i64, after: Value) -> Event {
    envelope(wal(id, 0, id), NONE, after)
}

fn delete(id: i64, before: Value) -> Event {
    envelope(wal(100 + id, 100, 100 + id), before, NONE)
}

/// With a schema in which `x` has the default "theirs".
fn with_schema(event: Event) -> Event {
    let field = |name: &str| json!({ "field": name, "type": "int32" });
    let fields = [field("id"), field("v"), json!({ "field": "x", "type": "string", "default": "theirs" })];
    let schema =
        json!({ "type": "struct", "fields": [{ "field": "before", "type": "struct", "fields": fields }] });
    let payload: Value = serde_json::from_slice(event.value.as_ref().unwrap()).unwrap();
    Event { value: Some(json!({ "schema": schema, "payload": payload }).to_string().into()), ..event }
}

#[test]
fn the_filter_does_not_drop_a_delete_for_a_placeholder() {
    let stream = Stream::new("debezium", "source.position")
        .set("source/filter", json!({ "value.x": "ours", "value.v": 1 }));
    let inserts = (1..=3).map(|id| insert(id, json!({ "id": id, "v": 1, "x": "ours" })));
    assert_eq!(stream.apply(inserts), "3 applied");

    let defaulted = with_schema(delete(2, json!({ "id": 2, "v": 0, "x": "theirs" })));
    let real = delete(3, json!({ "id": 3, "v": 1, "x": "theirs" }));
    assert_eq!(
        stream.apply([delete(1, json!({ "id": 1, "v": 0, "x": "" })), defaulted, real]),
        "2 applied, 1 ignored"
    );
    stream.expect_rows("id", &["3"]);
}

#[test]
fn a_change_whose_old_key_was_not_logged_is_held() {
    let stream =
        Stream::into_columns(UNIQUE_X, "debezium", "source.position").set("plugin/config/key", "value.x");
    let inserts = [(1, "a"), (2, "b"), (3, ""), (4, "d")]
        .map(|(id, x)| insert(id, json!({ "id": id, "v": 7, "x": x })));
    assert_eq!(stream.apply(inserts), "4 applied");
    let events = [
        // Without a schema, the 7 may be a default.
        delete(1, json!({ "id": 1, "v": 7, "x": "" })),
        delete(2, json!({ "id": 2, "v": null, "x": null })),
        envelope_of("u", wal(104, 100, 104), NONE, json!({ "id": 4, "v": 7, "x": "e" })),
    ];
    assert_eq!(stream.apply(events), "3 held");
    let fix = "REPLICA IDENTITY FULL";
    stream.pipeline.expect_held(&[("invalid -", fix), ("invalid ", fix), ("invalid e", fix)]);
    stream.expect_a_replay_to_change_nothing();

    // With REPLICA IDENTITY FULL, an empty key is a real key.
    let moves = envelope(
        wal(110, 100, 110),
        json!({ "id": 4, "v": 7, "x": "d" }),
        json!({ "id": 4, "v": 7, "x": "f" }),
    );
    assert_eq!(
        stream.apply([with_schema(delete(9, json!({ "id": 3, "v": 7, "x": "" }))), moves]),
        "3 applied"
    );
    stream.expect_rows("id, x", &["1|a", "2|b", "4|f"]);
}

#[test]
fn an_update_that_has_its_old_row_is_trusted() {
    let stream =
        Stream::into_columns(UNIQUE_X, "debezium", "source.position").set("plugin/config/key", "value.x");
    let [old, new] = ["", "a"].map(|x| json!({ "id": 1, "v": 0, "x": x }));
    assert_eq!(stream.apply([insert(1, old.clone()), envelope(wal(2, 1, 2), old, new)]), "3 applied");
    stream.expect_rows("x", &["a"]);
}

#[test]
fn a_delete_whose_version_is_a_placeholder_is_ordered_by_its_offset() {
    let stream = Stream::new("debezium", "value.v");
    let deleted = delete(1, json!({ "id": 1, "v": 0, "x": "" }));
    assert_eq!(stream.apply([insert(1, json!({ "id": 1, "v": 7, "x": "a" })), deleted.clone()]), "2 applied");
    stream.expect_rows("id", &[]);

    // A restarted connector sends the delete again, and the insert after it.
    let created = insert(200, json!({ "id": 1, "v": 1, "x": "b" }));
    assert_eq!(stream.apply([created.clone(), deleted, created]), "3 applied");
    stream.expect_rows("x", &["b"]);
}
