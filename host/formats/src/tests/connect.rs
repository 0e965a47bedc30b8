//! The format `connect`, and `deletes: rewrite`.

use super::*;

const KEY: &str = r#"{"id":7}"#;
const DELETE: &str = r#"{"op":"d","before":{"id":7,"n":1},"after":null,"source":{"db":"shop","table":"t"}}"#;

#[test]
fn envelopes_rows_and_tombstones_give_a_row_one_key() {
    let decoder = decoder(Format::Connect, "source.key", "offset");
    let create = r#"{"op":"c","after":{"id":7},"source":{"db":"shop","table":"t"}}"#;
    assert_eq!(read(&decoder, message(KEY, create)), r#":7@5 {"id":7}"#);
    assert_eq!(read(&decoder, message(KEY, DELETE)), ":7@5 deleted");
    assert_eq!(read(&decoder, Message { value: None, ..message(KEY, "") }), ":7@5 deleted");
    let row = r#"{"op":"d","__deleted":"true"}"#;
    assert_eq!(read(&decoder, message(KEY, row)), format!(":7@5 {row}"));
    assert_has(read(&decoder, message("7", row)), "has no fields");
}

#[test]
fn a_field_that_only_the_key_has_keeps_its_type() {
    let with_schema = |field: &str, kind: &str| {
        let schema = format!(r#"{{"type":"struct","fields":[{{"field":"{field}","type":"{kind}"}}]}}"#);
        format!(r#"{{"schema":{schema},"payload":{{"{field}":"AQI="}}}}"#)
    };
    let row = message(with_schema("id", "bytes"), with_schema("name", "string"));
    let tombstone = Message { value: None, ..message(with_schema("id", "bytes"), "") };
    for message in [row, tombstone] {
        let records = decoder(Format::Connect, "source.key", "offset").decode(message);
        assert_eq!(records[0].context.as_ref().unwrap().types.at(&["id"]), Some("bytes"));
    }
}

#[test]
fn what_only_an_envelope_has_is_refused() {
    let settings = Settings { format: Format::Connect, ..Settings::default() };
    let problem = Decoder::new(settings, contract("source.key", "source.position")).err().unwrap();
    assert_has(problem.message, "use `debezium`");
}

#[test]
fn a_rewritten_delete_needs_a_version_of_its_own() {
    let settings = Settings { format: Format::Debezium, rewrites_deletes: true, ..Settings::default() };
    let problem = Decoder::new(settings, contract("source.key", "value.n")).err().unwrap();
    assert_has(problem.message, "would count as a duplicate");
}

#[test]
fn a_rewritten_delete_is_an_upsert_of_the_deleted_row() {
    let settings = Settings { format: Format::Debezium, rewrites_deletes: true, ..Settings::default() };
    let decoder = Decoder::new(settings, contract("source.key", "offset")).unwrap();
    assert_eq!(read(&decoder, message(KEY, DELETE)), r#"shop.t:7@5 {"id":7,"n":1}"#);
    assert_has(
        read(&decoder, message(KEY, DELETE.replace(r#"{"id":7,"n":1}"#, "null"))),
        "doesn't have the deleted row",
    );
}

#[test]
fn a_delete_flag_and_an_envelope_can_be_ordinary_data() {
    for format in [Format::ConnectJson, Format::Connect] {
        let settings =
            Settings { format, keeps_delete_flag: true, keeps_envelopes: true, ..Settings::default() };
        let decoder = Decoder::new(settings, contract("key.id", "offset")).unwrap();
        assert_eq!(read(&decoder, message(KEY, DELETE)), format!("7@5 {DELETE}"));
        let records = decoder.decode(message(KEY, r#"{"id":7,"__deleted":"true"}"#));
        let context = records[0].context.as_ref().unwrap();
        assert!(!context.flagged_deleted && !context.has_delete_flag);
    }
}

#[test]
fn a_key_that_is_one_value_is_read_as_the_named_field() {
    let settings =
        Settings { format: Format::ConnectJson, key_field: Some("id".into()), ..Settings::default() };
    let decoder = Decoder::new(settings, contract("key.id", "offset")).unwrap();
    for key in [KEY, "7", r#""7""#, r#"{"schema":{"type":"int32"},"payload":7}"#] {
        assert_eq!(read(&decoder, message(key, "{}")), "7@5 {}", "{key}");
        assert_eq!(read(&decoder, Message { value: None, ..message(key, "") }), "7@5 deleted", "{key}");
    }
    assert_eq!(read(&decoder, message("007", "{}")), "007@5 {}");
    for key in [r#"{"n":7}"#, "{broken", "[7]", "null", "", "\0\0\0\u{7}"] {
        assert_has(read(&decoder, message(key, "{}")), "invalid: no key");
    }
}

#[test]
fn a_contract_cannot_read_the_envelope() {
    let settings = Settings { format: Format::Debezium, ..Settings::default() };
    let problem = Decoder::new(settings, contract("source.key", "envelope.ts_ms")).err().unwrap();
    assert_has(problem.message, "with a `set` step");
}
