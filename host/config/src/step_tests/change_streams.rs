//! Steps on old rows, on the source's primary key, and on values that have a schema.

use keylane_core::sql::Value;
use keylane_core::value::data_type::DataType;
use serde_json::json;

use super::*;

const CAPTURED: Setup =
    Setup { source: "format: debezium", key: &["source.key"], version: "source.position", ..PLAIN };
const NONE: serde_json::Value = serde_json::Value::Null;

/// A change in PostgreSQL's table `orders_1`, whose primary key is `uid`.
fn change(op: &str, before: serde_json::Value, after: serde_json::Value) -> Message {
    let key = json!({ "uid": after.get("uid").or(before.get("uid")).unwrap_or(&json!("07")) });
    let source = json!({ "db": "shard1", "table": "orders_1", "lsn": 5, "ts_ms": 1 });
    let envelope = json!({ "op": op, "before": before, "after": after, "source": source });
    Message { key: Some(key.to_string().into()), ..sent(&envelope.to_string()) }
}

fn before(record: &Record) -> String {
    String::from_utf8_lossy(record.context.as_ref().unwrap().before.as_ref().unwrap()).into()
}

fn primary_key(record: &Record) -> Value {
    record.select(&["source.key".parse().unwrap()]).remove(0).unwrap()
}

#[test]
fn the_steps_run_on_the_old_row_too() {
    let update = change("u", json!({ "uid": 1, "s": "old" }), json!({ "uid": 1, "s": "new" }));
    let delete = change("d", json!({ "uid": 1, "s": "old" }), NONE);
    for message in [update, delete] {
        assert_eq!(before(&CAPTURED.decode("mask: { s: x }", message)), r#"{"s":"x","uid":1}"#);
    }
}

#[test]
fn a_bad_old_row_can_be_fixed_or_deleted_in_mode_latest() {
    let fix = || change("u", json!({ "uid": 1, "n": "bad" }), json!({ "uid": 1, "n": "2" }));
    let record = CAPTURED.decode("cast: { n: integer }", fix());
    assert_eq!((result(&record), before(&record)), (r#"{"n":2,"uid":1}"#.into(), r#"{"uid":1}"#.into()));
    let delete = |old: &str| change("d", json!({ "uid": 1, "n": old }), NONE);
    assert_eq!(result(&CAPTURED.decode("cast: { n: integer }", delete("bad"))), "delete");

    let every = Setup { mode: Mode::Every, ..CAPTURED };
    assert!(result(&every.decode("cast: { n: integer }", fix())).contains("failed on the old row"));
    assert_eq!(result(&every.decode("cast: { n: integer }", delete(""))), "delete");
}

#[test]
fn a_delete_is_filtered_even_if_a_step_has_failed_on_its_row() {
    for (filter, expected) in [
        ("source.operation: { not: delete }", "ignored"),
        ("source.table: customers", "ignored"),
        ("value.doc.a: 1", "delete"),
    ] {
        let steps = format!("{{ cast: {{ doc: json }} }}, {{ filter: {{ {filter} }} }}");
        let delete = change("d", json!({ "uid": 1, "doc": "" }), NONE);
        assert_eq!(result(&CAPTURED.decode(&steps, delete)), expected, "{filter}");
    }
    let steps = "{ cast: { n: integer } }, { filter: { tombstone: false } }";
    assert_eq!(result(&BY_ID.decode(steps, tombstone(r#"{"id":1,"n":"x"}"#))), "ignored");
}

#[test]
fn the_primary_key_follows_its_columns() {
    let steps = "{ rename: { uid: id } }, { cast: { id: integer } }";
    let row = || json!({ "uid": "07" });
    for message in [change("c", NONE, row()), change("d", row(), NONE), change("d", NONE, NONE)] {
        let record = CAPTURED.decode(steps, message.clone());
        assert_eq!(primary_key(&record), Value::Json(r#"{"id":"7"}"#.into()));
        assert_eq!(key(&record), "shard1.orders_1:07");
        let hashed = CAPTURED.decode("mask: { uid: { hash: sha256 } }", message.clone());
        assert_eq!(
            key(&hashed),
            "shard1.orders_1:19b100ab7725c612f3d80ff203ca53cea5cadaafae3bf0f88f0fb4089fe08815"
        );
        assert!(result(&CAPTURED.decode("mask: { uid: x }", message)).contains("mask it with a hash"));
    }
}

#[test]
fn a_hash_that_may_feed_the_primary_key_is_saved() {
    let decoder = CAPTURED.load("mask: { uid: { hash: sha256 }, pin: x }").unwrap();
    assert_eq!(decoder.stored_contract().transform, ["mask uid: sha256 (may be in source.key)"]);
}

#[test]
fn a_value_that_is_masked_with_null_keeps_its_type() {
    let record = PLAIN
        .record("{ mask: { email: null, home: null } }, { flatten: _ }", r#"{"email":"a","home":{"zip":1}}"#);
    let context = record.context.unwrap();
    assert_eq!(context.types.type_at(&["email"]).unwrap().declared, Some(DataType::TEXT));
    assert_eq!(context.null_objects(), [("home".to_owned(), "home_".to_owned())]);
}

#[test]
fn a_dropped_key_column_keeps_its_name_value_and_type_in_the_primary_key() {
    let steps = "{ rename: { uid: id } }, { cast: { id: base64 } }, { keep: [x] }";
    let record = CAPTURED.decode(steps, change("c", NONE, json!({ "uid": "AA", "x": 1 })));
    assert_eq!(result(&record), r#"{"x":1}"#);
    assert_eq!(primary_key(&record), Value::Json(r#"{"id":"AA=="}"#.into()));
    assert_eq!(Vec::from_iter(record.context.unwrap().types.fields()), [("id", "bytes")]);
}

#[test]
fn a_delete_is_held_if_its_primary_key_depends_on_a_field_that_it_lacks() {
    let delete = |field: &str| {
        let steps = format!("{{ mask: {{ {field}: {{ hash: sha256 }} }}, when: {{ value.kind: person }} }}");
        result(&CAPTURED.decode(&steps, change("d", NONE, NONE)))
    };
    assert!(delete("uid").contains("this delete doesn't have"));
    assert_eq!(delete("email"), "delete");
}

#[test]
fn a_renamed_key_column_still_moves_its_row_and_is_known_to_be_logged() {
    let by_id = Setup { key: &["value.id"], ..CAPTURED };
    let decoder = by_id.load("rename: { uid: id, name: title }").unwrap();
    let moved = decoder.decode(change("u", json!({ "uid": 1 }), json!({ "uid": 2 })));
    assert_eq!(
        Vec::from_iter(moved.iter().map(|record| key(record) + &result(record))),
        ["1delete", r#"2{"id":2}"#]
    );
    assert_eq!(result(&decoder.decode(change("u", NONE, json!({ "uid": 2 })))[0]), r#"{"id":2}"#);

    let by_title = Setup { key: &["value.title"], ..CAPTURED };
    let delete =
        by_title.decode("rename: { name: title }", change("d", json!({ "uid": 1, "name": "" }), NONE));
    assert!(result(&delete).contains("only a placeholder at `value.title`"), "{}", result(&delete));
}

#[test]
fn an_unavailable_value_stays_unavailable() {
    let update = change("u", NONE, json!({ "uid": 1, "doc": "__debezium_unavailable_value" }));
    let steps = "{ cast: { doc: json } }, { mask: { doc: x } }, { set: { copy: { from: value.doc } } }, { rename: { doc: d } }";
    let record = CAPTURED.decode(steps, update);
    assert_eq!(result(&record), r#"{"uid":1}"#);
    assert!(record.context.unwrap().is_partial);
}

#[test]
fn shards_merge_into_one_key() {
    let steps = r"{ route: { from: source.table, match: 'orders_\d+', to: orders } },
        { route: { from: source.database, match: 'shard\d+', to: shop } }";
    let decoder = CAPTURED.load(steps).unwrap();
    assert_eq!(key(&decoder.decode(change("c", NONE, json!({ "uid": 1 })))[0]), "shop.orders:1");
    assert_eq!(decoder.stored_contract().transform.len(), 2);
}

#[test]
fn types_follow_their_fields_and_a_null_record_clears_each_of_them() {
    let field = |name: &str, kind: &str| json!({ "field": name, "type": kind, "optional": true });
    let seen = json!({ "field": "seen", "type": "int32", "name": "org.apache.kafka.connect.data.Date", "optional": true });
    let address = json!({ "field": "address", "type": "struct", "optional": true, "fields": [field("zip", "int16"), seen] });
    let schema = json!({ "type": "struct", "fields": [field("photo", "bytes"), address, field("n", "string"), field("x", "bytes")] });
    let steps = "{ rename: { photo: image } }, { cast: { n: int32, address.zip: text } }, { flatten: _ }, { drop: x }";
    let decoder = Setup { source: "format: connect-json", ..PLAIN }.load(steps).unwrap();
    for (address, flat) in [
        (json!({ "zip": 10, "seen": 1 }), r#""address_zip":"10","address_seen":"1970-01-02""#),
        (NONE, r#""address_zip":null,"address_seen":null"#),
    ] {
        let payload = json!({ "photo": "AA==", "address": address, "n": "5", "x": "AA==" });
        let record =
            decoder.decode(sent(&json!({ "schema": schema, "payload": payload }).to_string())).remove(0);
        assert_eq!(result(&record), format!(r#"{{"image":"AA==",{flat},"n":5}}"#));
        let types = &record.context.unwrap().types;
        assert_eq!(Vec::from_iter(types.fields()), [("address_seen", "date"), ("image", "bytes")]);
        let declared =
            |name| types.type_at(&[name]).map(|kind| (kind.position.unwrap(), kind.declared.unwrap()));
        assert_eq!(
            [declared("address_zip"), declared("n")],
            [Some((1, DataType::TEXT)), Some((3, DataType::signed(32)))]
        );
    }
}
