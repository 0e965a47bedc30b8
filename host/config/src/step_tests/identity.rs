//! How steps bear on a record's key, version and digest.

use keylane_core::record::Change;

use super::*;

#[test]
fn the_digest_is_taken_before_the_steps() {
    let content = |steps: &str, secret: &str| match BY_ID
        .record(steps, &format!(r#"{{"id":1,"v":1,"s":"{secret}"}}"#))
        .body
    {
        Body::Valid { change: Change::Upsert { content, .. }, .. } => content,
        other => panic!("{other:?}"),
    };
    assert_eq!(content("", "a"), content("{ mask: { s: x } }, { set: { t: { from: offset } } }", "a"));
    assert_ne!(content("drop: s", "a"), content("drop: s", "b"));
}

#[test]
fn a_tombstone_gets_the_key_of_its_row() {
    for (steps, row, kafka_key) in [
        ("{ rename: { uid: id } }, { cast: { id: integer } }", r#"{"uid":"007","v":1}"#, r#"{"uid":"007"}"#),
        ("mask: { id: { hash: sha512 } }", r#"{"id":7.0,"v":1}"#, r#"{"id":"7"}"#),
        ("{ flatten: _ }, { rename: { user_id: id } }", r#"{"user":{"id":7},"v":1}"#, r#"{"user":{"id":7}}"#),
        ("extract: after", r#"{"after":{"id":7,"v":1}}"#, r#"{"id":7}"#),
        ("set: { id: { from: key } }", r#"{"v":1}"#, "7"),
    ] {
        let upsert = BY_ID.decode(steps, Message { key: Some(kafka_key.into()), ..sent(row) });
        let delete = BY_ID.decode(steps, tombstone(kafka_key));
        assert_eq!(result(&delete), "delete", "{steps}");
        assert_eq!(key(&delete), key(&upsert), "{steps}");
    }
    let by_kafka_key = Setup { key: &["key.uid"], ..PLAIN };
    assert_eq!(
        key(&by_kafka_key
            .decode("{ rename: { uid: id } }, { cast: { id: date } }", tombstone(r#"{"uid":7}"#))),
        "7"
    );
}

#[test]
fn a_tombstone_is_held_if_its_key_is_in_doubt() {
    let held = |steps| result(&BY_ID.decode(steps, tombstone(r#"{"id":"x","v":"y"}"#)));
    assert!(held("cast: { id: integer }").starts_with("invalid: transform step 1 (`cast`)"));
    assert!(held("cast: { v: integer }").starts_with("held: transform step 1 (`cast`)"));
    assert!(
        held("{ mask: { id: { hash: sha256 } }, when: { value.kind: person } }")
            .contains("this delete doesn't have")
    );
}

#[test]
fn a_failed_step_keeps_the_key_and_shows_no_value() {
    let record = BY_ID.record(
        "{ cast: { s: integer } }, { rename: { uid: id } }, { mask: { s: x } }",
        r#"{"uid":7,"v":1,"s":"secret"}"#,
    );
    assert_eq!(key(&record), "7");
    assert_eq!(result(&record), "held: transform step 1 (`cast`) failed: the field `s` is not a number");
    let record = BY_ID.record("cast: { v: epoch_days }", r#"{"id":7,"v":"x"}"#);
    assert!(
        matches!(record.body, Body::Invalid { key: Some(_), error } if error.contains("`v` can't be read"))
    );
}

#[test]
fn only_what_feeds_the_key_or_version_is_saved() {
    let stored = |steps: &str| BY_ID.load(steps).unwrap().stored_contract().transform;
    assert!(stored("{ rename: { a: b } }, { cast: { c: json } }, { flatten: _ }, { keep: [id, v] }, { route: { match: a, to: b } }").is_empty());
    let steps = "{ cast: { u.n: int32, x: text }, when: { topic: { matches: 'a.*' }, value.t: [1] } }, { flatten: _ }, \
        { rename: { u_n: id, y: z } }, { mask: { id: { hash: sha256, key: '${KEY}' } } }, { set: { v: { from: offset } } }";
    assert_eq!(
        stored(steps),
        [
            r#"cast u.n: 32-bit integer when topic matches ["a.*"] when value.t in ["1"]"#,
            "rename u_n: id",
            "mask id: sha256 with the key fb6e197d",
            "set v: from offset",
        ]
    );
}

#[test]
fn a_step_that_takes_away_the_key_or_version_is_refused() {
    for steps in [
        "drop: v",
        "keep: [id, a]",
        "rename: { id: uid }",
        "mask: { id: x }",
        "{ mask: { u: null } }, { rename: { u: id } }",
        "wrap: a",
    ] {
        let error = BY_ID.load(steps).err().unwrap_or_default();
        assert!(
            error.starts_with("3: `transform.") && error.ends_with("which the contract reads"),
            "{steps}: {error}"
        );
    }
    assert!(
        BY_ID.load("{ drop: [id, v] }, { rename: { uid: id } }, { set: { v: { from: offset } } }").is_ok()
    );
}

#[test]
fn any_other_step_needs_another_decoder() {
    let decoder = |steps| BY_ID.load(steps).unwrap();
    assert!(decoder("set: { a: 1 }").can_feed(&decoder("\n  set: { a: 1 }")));
    assert!(!decoder("set: { a: 1 }").can_feed(&decoder("set: { a: 2 }")));
}
