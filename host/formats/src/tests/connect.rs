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
