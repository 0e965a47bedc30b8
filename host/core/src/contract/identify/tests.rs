use std::cmp::Ordering;

use super::MAX_KEY_TEXT;
use crate::fixtures::{contract, identify, message};
use crate::record::message::Header;
use crate::record::{Body, Change};
use crate::sql::Value;
use crate::{Key, Message};

fn body(version: &str, value: &str) -> Body {
    identify(&contract(&["value.id"], &[version]), message(0, 0, 0, Some(value))).body
}

fn key(id: &str) -> Key {
    let Body::Valid { key, .. } = body("offset", &format!(r#"{{"id":{id}}}"#)) else {
        panic!("{id} is invalid")
    };
    key
}

fn compare(selector: &str, a: &str, b: &str) -> Option<Ordering> {
    let version = |v| match body(selector, &format!(r#"{{"id":1,"v":{v}}}"#)) {
        Body::Valid { change: Change::Upsert { version, .. }, .. } => version,
        other => panic!("{other:?}"),
    };
    version(a).compare(&version(b))
}

fn error(version: &str, value: &str) -> String {
    let Body::Invalid { error, .. } = body(version, value) else { panic!("{value} is valid") };
    error
}

#[test]
fn keys_are_canonical_text_and_never_floats() {
    assert_eq!(key("42"), key(r#""42""#));
    assert_eq!(key("42"), key("4.20e1"));
    assert_ne!(key("42"), key(r#""042""#));
    assert_ne!(key("9007199254740992"), key("9007199254740993"));
}

#[test]
fn a_keys_parts_together_may_be_as_long_as_the_limit_and_no_longer() {
    let body = |length: usize| {
        let value = format!(r#"{{"a":"{}","b":"x"}}"#, "k".repeat(length - 1));
        identify(&contract(&["value.a", "value.b"], &["offset"]), message(0, 0, 0, Some(&value))).body
    };
    assert!(matches!(body(MAX_KEY_TEXT), Body::Valid { .. }));
    let Body::Invalid { key: None, error } = body(MAX_KEY_TEXT + 1) else { panic!("it has a key") };
    assert_eq!(error, "no key at `value.b`: it is longer than 1 MiB");
}

#[test]
fn versions_compare_by_their_kind() {
    assert_eq!(compare("value.v", r#""1040""#, r#""950""#), Some(Ordering::Greater));
    assert_eq!(compare("value.v as text", r#""1040""#, r#""950""#), Some(Ordering::Less));
    assert_eq!(compare("value.v", "9007199254740992", "9007199254740993"), Some(Ordering::Less));
    assert_eq!(compare("value.v", "7.0", r#""7""#), Some(Ordering::Equal));
    let instants = |a, b| compare("value.v as timestamp", a, b);
    assert_eq!(instants(r#""2026-03-01T10:00:00+08:00""#, r#""2026-03-01T03:00:00Z""#), Some(Ordering::Less));
    assert_eq!(
        instants(r#""2026-03-01 10:00:00+08:00""#, r#""2026-03-01t02:00:00.0z""#),
        Some(Ordering::Equal)
    );
}

#[test]
fn invalid_records_give_the_reason() {
    assert_eq!(error("value.v", r#"{"v":1}"#), "no key at `value.id`: the message doesn't have it");
    assert_eq!(error("value.v", r#"{"id":null,"v":1}"#), "no key at `value.id`: it is null");
    assert_eq!(error("value.v", r#"{"id":[1],"v":1}"#), "no key at `value.id`: it is an array or an object");
    assert_eq!(error("value.v", r#"{"id":1}"#), "no version at `value.v`: the message doesn't have it");
    assert!(error("value.v", r#"{"id":1,"v":1.5}"#).contains(r#""1.5" is not an integer"#));
    assert!(error("value.v", r#"{"id":1,"v":1e38}"#).contains("at most 38 digits"));
    assert!(
        error("value.v as timestamp", r#"{"id":1,"v":"2026-03-01 10:00:00"}"#).contains("with an offset")
    );
}

#[test]
fn a_tombstone_reads_its_value_fields_from_its_key() {
    let tombstone = |key: &'static str| {
        identify(
            &contract(&["value.id"], &["value.v"]),
            Message { key: Some(key.into()), ..message(0, 0, 0, None) },
        )
        .body
    };
    assert!(matches!(
        tombstone(r#"{"id":1,"v":5}"#),
        Body::Valid { change: Change::Delete { version: Some(_), .. }, .. }
    ));
    assert!(matches!(
        tombstone(r#"{"id":1}"#),
        Body::Valid { change: Change::Delete { version: None, .. }, .. }
    ));
    assert!(matches!(tombstone(r#"{"id":1,"v":"x"}"#), Body::Invalid { key: Some(_), .. }));
    assert!(matches!(tombstone("1"), Body::Invalid { key: None, .. }));
}

#[test]
fn selects_from_every_part_of_the_message() {
    let header = |value: &'static [u8]| Header { name: "h".into(), value: Some(value.into()) };
    let headers = vec![header(b"first"), header(b"\xff")];
    let message = Message { headers, ..message(3, 9, 1_000, Some(r#"{"a":{"b":0.10}}"#)) };
    let record = identify(&contract(&["key"], &["offset"]), message);
    let selectors =
        ["value.a.b", "value.a", "value.x", "header.h", "partition", "timestamp"].map(|s| s.parse().unwrap());
    let expected = [
        Some(Value::Decimal("0.10".into())),
        Some(Value::Json(r#"{"b":0.10}"#.into())),
        None,
        Some(Value::Bytes(vec![0xFF])),
        Some(Value::Integer(3)),
        Some(Value::Timestamp("1970-01-01T00:00:01Z".into())),
    ];
    assert_eq!(record.select(&selectors), expected);
}
