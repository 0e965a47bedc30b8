//! `json` and `raw`, tombstones, the filter, and formats that are mistaken for each other.

use keylane_core::contract::Mode;
use keylane_core::contract::filter::{Condition, Filter, Test};
use keylane_core::record::context::Types;

use super::*;
use crate::Tombstones;
use crate::decoder::MAX_MESSAGE_BYTES;

fn json(value: impl AsRef<[u8]>) -> String {
    read(&decoder(Format::Json, "key", "offset"), message("k", value))
}

#[test]
fn the_names_in_the_configuration_never_change() {
    let names =
        |choices: &[(&str, Format)]| choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" ");
    assert!(names(Format::NAMES).starts_with("json connect-json debezium canal maxwell avro protobuf raw"));
    assert!(names(&Format::key_choices()).starts_with("text raw json connect-json debezium avro protobuf"));
    assert_eq!(Format::key_choices()[0], ("text", Format::Raw));
}

#[test]
fn json_is_read_or_explained() {
    assert_eq!(json(b"\xef\xbb\xbf{}"), "k@5 {}");
    assert_eq!(json(b""), "invalid: the value is empty, which is neither JSON nor a tombstone");
    assert_eq!(json(b"\"\xff\""), "invalid: the value is not UTF-8 at byte 1");
    assert_eq!(json("[".repeat(10_000)), "invalid: the value is JSON nested deeper than 128 levels");
}

#[test]
fn a_message_may_be_as_large_as_the_limit_and_no_larger() {
    let padded = |size: usize| json([b"{}".as_slice(), &vec![b' '; size - "k{}".len()]].concat());
    assert!(padded(MAX_MESSAGE_BYTES).starts_with("k@5 {}"));
    assert_eq!(
        padded(MAX_MESSAGE_BYTES + 1),
        "invalid: the message has 33554433 bytes, and the limit is 32 MiB"
    );
}

#[test]
fn a_key_may_be_a_binary_integer() {
    let settings = Settings { key_format: Some(Format::Integer), ..Settings::default() };
    let decoder = Decoder::new(settings, contract("key", "offset")).unwrap();
    assert_eq!(read(&decoder, message(258_i16.to_be_bytes(), "{}")), "258@5 {}");
    assert_eq!(read(&decoder, message((-7_i32).to_be_bytes(), "{}")), "-7@5 {}");
    assert_eq!(read(&decoder, message(i64::MAX.to_be_bytes(), "{}")), "9223372036854775807@5 {}");
    assert_has(read(&decoder, message("123", "{}")), "not an integer of 2, 4 or 8 bytes");
}

#[test]
fn raw_takes_any_bytes() {
    assert_eq!(read(&decoder(Format::Raw, "key", "offset"), message("k", b"\0\xff")), "k@5 \0\u{fffd}");
}

#[test]
fn a_selector_that_the_format_can_never_fill_is_refused() {
    let error = |format, key, version| {
        Decoder::new(Settings { format, ..Settings::default() }, contract(key, version))
            .err()
            .unwrap()
            .message
    };
    assert_has(error(Format::Raw, "value.id", "offset"), "have no fields");
    assert_has(error(Format::Avro, "source.key", "offset"), "needs the format `debezium`");
    assert_has(error(Format::Canal, "source.key", "source.position"), "use `offset`");
    let maxwell = decoder(Format::Maxwell, "key", "source.position");
    maxwell.inspect_contract();
    assert_has(maxwell.warnings()[0].text().into(), "[offset]");
}

#[test]
fn a_tombstone_is_a_delete_unless_it_is_ignored() {
    let tombstone = |format, tombstones| {
        let decoder =
            Decoder::new(Settings { format, tombstones, ..Settings::default() }, contract("key", "offset"));
        read(&decoder.unwrap(), Message { value: None, ..message("k", "") })
    };
    assert_eq!(tombstone(Format::Json, Tombstones::Delete), "k@5 deleted");
    assert_eq!(tombstone(Format::Json, Tombstones::Ignore), "ignored");
    assert_eq!(tombstone(Format::Debezium, Tombstones::Delete), "ignored");
}

#[test]
fn a_tombstone_with_a_bare_key_is_typed_unless_its_format_is_plain() {
    for (format, is_typed) in [
        (Format::Json, false),
        (Format::Raw, false),
        (Format::ConnectJson, true),
        (Format::Avro, true),
        (Format::Protobuf, true),
    ] {
        let record =
            decoder(format, "key", "offset").decode(Message { value: None, ..message("Bob", "") }).remove(0);
        assert_eq!(show(&record), "Bob@5 deleted");
        let types = record.context.map(|context| context.types.clone()).unwrap_or_default();
        assert_eq!(matches!(types, Types::Logical(..)), is_typed, "{format:?}");
    }
}

#[test]
fn another_format_is_named() {
    let envelope = r#"{"op":"c","source":{},"after":{"id":1}}"#;
    for (format, value, advice) in [
        (Format::Json, "\0\0\0\0\x07\x02", "Avro or Protobuf"),
        (Format::Json, envelope, "set `source.format: debezium`"),
        (
            Format::ConnectJson,
            &format!(r#"{{"schema":{{}},"payload":{envelope}}}"#),
            "`source.format: debezium`",
        ),
        (Format::Json, r#"{"schema":{},"payload":{"id":1}}"#, "`source.format: connect-json`"),
        (Format::Maxwell, r#"{"isDdl":false,"table":"t","type":"INSERT"}"#, "`source.format: canal`"),
        (
            Format::Debezium,
            r#"{"database":"d","table":"t","type":"insert","data":{}}"#,
            "`source.format: maxwell`",
        ),
        (Format::Debezium, r#"{"id":1}"#, "ExtractNewRecordState"),
        (Format::Avro, r#"{"id":1}"#, "not in Confluent's wire format: it is JSON"),
    ] {
        let shown = read(&decoder(format, "value.id", "offset"), message("k", value));
        assert!(shown.starts_with("invalid") && shown.matches(advice).count() == 1, "{shown}");
    }
}

#[test]
fn the_filter_drops_records_but_never_a_delete_that_does_not_say_what_it_was() {
    let filtered = |mode, excludes, value: Option<&str>| {
        let selector = "value.kind".parse().unwrap();
        let values = vec![Some("7".into())];
        let settings = Settings {
            filter: Filter(vec![Condition {
                selector,
                test: if excludes { Test::Not(Test::OneOf(values).into()) } else { Test::OneOf(values) },
            }]),
            ..Settings::default()
        };
        let contract =
            Contract::new(Declaration { mode, ..Declaration::new(&["key"], &["value.v"]) }).unwrap();
        let message = Message { value: value.map(|value| value.to_owned().into()), ..message("k", "") };
        let record = Decoder::new(settings, contract).unwrap().decode(message).remove(0);
        (record.lane().is_some(), record.filtered)
    };
    let wanted = (true, false);
    let dropped = (false, true);
    assert_eq!(filtered(Mode::Latest, false, Some(r#"{"v":1,"kind":7.0}"#)), wanted);
    assert_eq!(filtered(Mode::Latest, false, Some(r#"{"v":1}"#)), dropped);
    assert_eq!(filtered(Mode::Latest, true, Some(r#"{"v":1,"kind":"7"}"#)), dropped);
    assert_eq!(filtered(Mode::Latest, false, None), wanted);
    assert_eq!(filtered(Mode::Sequence, false, Some(r#"{"v":1}"#)), (true, true));
    assert_eq!(filtered(Mode::Sequence, false, Some("{}")), dropped);
}
