//! What each kind of record becomes.

use keylane_parts::fixtures;
use keylane_parts::template::Template;
use keylane_sdk::redis::Reply;
use keylane_sdk::{Failure, Payload, Record};

use crate::change::{Action, Change, Field};
use crate::config::{Config, Type};

fn config(key_type: Type, merges: bool) -> Config {
    let mut contract = fixtures::contract();
    let name = Template::parse("{value.id}", &mut contract);
    Config { contract, url: String::new(), name, key_type, merges, ttl: None, keys_may_share_a_name: false }
}

fn record(json: &str, extensions: &[(&str, &str)]) -> Record {
    let extensions = extensions.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Record { value: Payload::Json(json.into()), extensions, ..fixtures::record(None) }
}

/// What is written if the key has `stored`.
fn action<'a>(config: &Config, record: &'a Record, stored: Reply) -> Result<Action<'a>, Failure> {
    let mut change = Change::new(config, record, 0, 1)?;
    if change.merges(config) {
        change.merge_with(stored, config)?;
    }
    Ok(change.action)
}

fn fields<const N: usize>(pairs: [(&'static str, &'static str); N]) -> Vec<Field<'static>> {
    pairs.map(|(name, value)| (name.into(), value.into())).into()
}

fn string(json: &str) -> Result<Action<'_>, Failure> {
    Ok(Action::SetString(json.as_bytes().into()))
}

#[track_caller]
fn assert_rejected(action: Result<Action<'_>, Failure>, words: &str) {
    assert!(matches!(&action, Err(Failure::Reject(message)) if message.contains(words)), "{action:?}");
}

#[test]
fn a_hash_has_each_value_as_it_was_written() {
    let record = record(
        r#"{"a":1,"a":0.10,"b":"\"\u00e9\n","c":[],"d":null,"e":"null","f\t":true,"g":{"x": 1e400}}"#,
        &[],
    );
    let expected = [
        ("a", "0.10"),
        ("b", "\"é\n"),
        ("c", "[]"),
        ("e", "null"),
        ("f\t", "true"),
        ("g", r#"{"x": 1e400}"#),
    ];
    assert_eq!(
        action(&config(Type::Hash, false), &record, Reply::Nil),
        Ok(Action::ReplaceHash(fields(expected)))
    );
}

#[test]
fn a_record_that_has_no_fields_or_no_usable_name_is_rejected() {
    let hash = config(Type::Hash, false);
    assert_rejected(action(&hash, &record("[1]", &[]), Reply::Nil), "set `type: string`");
    assert_rejected(action(&hash, &record(r#"{"a":"\ud800"}"#, &[]), Reply::Nil), "not valid Unicode");
    for key in ["", "keylane:fence:{a}"] {
        let record = Record { key: vec![key.into()], ..record("{}", &[]) };
        assert_rejected(action(&hash, &record, Reply::Nil), "can't be empty or start with");
    }
    assert_eq!(action(&config(Type::String, false), &record("[ 1.0 ]", &[]), Reply::Nil), string("[ 1.0 ]"));
}

#[test]
fn a_partial_record_keeps_what_it_leaves_out_or_is_rejected() {
    let partial = record(r#"{"a":2.0,"b":null}"#, &[("partial", "true")]);
    let [hash, text] = [Type::Hash, Type::String].map(|key_type| config(key_type, false));
    let stored = Reply::Text(r#"{"a":1,"b":1,"big":9007199254740993,"list":[]}"#.into());
    assert_eq!(
        action(&text, &partial, stored),
        string(r#"{"a":2.0,"b":null,"big":9007199254740993,"list":[]}"#)
    );
    let merge = || Ok(Action::MergeHash { set: fields([("a", "2.0")]), drop: vec!["b".into()] });
    assert_eq!(action(&hash, &partial, Reply::Array(vec![Reply::Text("big".into())])), merge());

    assert_rejected(action(&text, &partial, Reply::Nil), "leaves out unchanged TOASTed values");
    assert_rejected(action(&hash, &partial, Reply::Array(Vec::new())), "leaves out unchanged TOASTed values");
    assert_rejected(action(&text, &partial, Reply::Text("plain".into())), "which is not a JSON object");
    assert_eq!(action(&config(Type::Hash, true), &partial, Reply::Array(Vec::new())), merge());
}

#[test]
fn a_merge_removes_the_flattened_fields_of_an_object_that_is_now_null() {
    let record = record(r#"{"to":null,"to_do":1}"#, &[("null-object.to", "to_")]);
    let names = Reply::Array(["to_city", "to_do", "total"].map(|name| Reply::Text(name.into())).into());
    let expected =
        Action::MergeHash { set: fields([("to_do", "1")]), drop: vec!["to".into(), "to_city".into()] };
    assert_eq!(action(&config(Type::Hash, true), &record, names), Ok(expected));
    let stored = Reply::Text(r#"{"to_city":"x","total":2}"#.into());
    assert_eq!(
        action(&config(Type::String, true), &record, stored),
        string(r#"{"to":null,"to_do":1,"total":2}"#)
    );
}

#[test]
fn a_local_timestamp_does_not_claim_to_be_utc() {
    let record = Record {
        field_types: vec![("a".into(), "local-timestamp".into()), ("b".into(), "timestamp".into())],
        ..record(r#"{"a":"2026-03-01T02:00:00Z","b":"2026-03-01T02:00:00Z"}"#, &[])
    };
    let expected = fields([("a", "2026-03-01T02:00:00"), ("b", "2026-03-01T02:00:00Z")]);
    assert_eq!(action(&config(Type::Hash, false), &record, Reply::Nil), Ok(Action::ReplaceHash(expected)));
    let expected = string(r#"{"a":"2026-03-01T02:00:00","b":"2026-03-01T02:00:00Z"}"#);
    assert_eq!(action(&config(Type::String, false), &record, Reply::Nil), expected);
}
