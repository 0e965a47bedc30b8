//! Formats with schemas. tests/e2e/registry.rs has bytes from Confluent's own serializers.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::Schema;

/// One field `x`, as plain JSON and with its logical type.
fn connect(mut schema: Value, value: Value) -> String {
    schema["field"] = "x".into();
    let text = format!(
        r#"{{"schema":{},"payload":{}}}"#,
        json!({ "type": "struct", "fields": [schema] }),
        json!({ "x": value })
    );
    let decoder = decoder(Format::ConnectJson, "key", "offset");
    let [first, again] = [(); 2].map(|()| decoder.decode(message("k", &text)).remove(0));
    assert_eq!(show(&first), show(&again), "a cached schema gives the same result");
    let kind = again.context.as_ref().and_then(|context| context.types.at(&["x"])).unwrap_or_default();
    format!(
        "{} {kind}",
        show(&again).trim_start_matches(r#"k@5 {"x":"#).strip_suffix('}').unwrap_or(&show(&again))
    )
}

#[test]
fn logical_types_are_exact() {
    let decimal = |scale: i32| json!({ "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": scale.to_string() } });
    let named =
        |name: &str| json!({ "name": format!("io.debezium.{name}"), "parameters": { "length": "64" } });
    for (schema, value, expected) in [
        (decimal(2), json!("+DE="), "-19.99 decimal"),
        (decimal(4), json!("/w=="), "-0.0001 decimal"),
        (decimal(0), json!("AP//////////"), "18446744073709551615 decimal"),
        (decimal(-2), json!("Bw=="), "7e2 decimal"),
        (decimal(2), json!(null), "null decimal"),
        (named("data.VariableScaleDecimal"), json!({ "scale": 1, "value": "AA==" }), "0.0 decimal"),
        (json!({ "name": "org.apache.kafka.connect.data.Date" }), json!(-281_177), r#""1200-03-01" date"#),
        (named("time.Date"), json!(20_412), r#""2025-11-20" date"#),
        (named("time.MicroTime"), json!(-3_020_399_500_000_i64), r#""-838:59:59.5" time"#),
        (named("time.ZonedTime"), json!("10:00:00Z"), r#""10:00:00" time"#),
        (named("time.Timestamp"), json!(-1), r#""1969-12-31T23:59:59.999Z" timestamp"#),
        (
            named("time.MicroTimestamp"),
            json!(253_402_300_799_999_999_i64),
            r#""9999-12-31T23:59:59.999999Z" timestamp"#,
        ),
        (named("time.NanoTimestamp"), json!(1), r#""1970-01-01T00:00:00.000000001Z" timestamp"#),
        (named("time.MicroTimestamp"), json!(9_223_372_036_825_200_000_i64), r#""infinity" timestamp"#),
        (named("time.Timestamp"), json!(-9_223_372_036_832_400_i64), r#""-infinity" timestamp"#),
        (
            named("time.MicroTimestamp"),
            json!(253_402_300_800_000_001_i64),
            r#""+010000-01-01T00:00:00.000001Z" timestamp"#,
        ),
        (named("time.Date"), json!(2_145_042_905), r#""+5874897-12-31" date"#),
        (named("time.Date"), json!(-2_147_472_691), r#""-infinity" date"#),
        // These have a logical type, but their JSON is unchanged, because stored digests were computed from it.
        (named("time.MicroDuration"), json!(90), "90 interval"),
        (named("data.geometry.Point"), json!({ "x": 1.0 }), r#"{"x":1.0} geometry"#),
        (json!({ "type": "array", "items": named("data.Json") }), json!(["[1]"]), r#"["[1]"] json[]"#),
        (named("data.Bits"), json!("AQI="), "513 bits"),
        (named("data.Json"), json!("[1]"), r#""[1]" json"#),
        (json!({ "type": "bytes" }), json!("AQI="), r#""AQI=" bytes"#),
        (json!({ "type": "array", "items": decimal(1) }), json!(["Dw=="]), "[1.5] "),
        (
            json!({ "type": "map", "keys": named("time.Date"), "values": decimal(1) }),
            json!([[0, "Dw=="]]),
            r#"[["1970-01-01",1.5]] "#,
        ),
    ] {
        assert_eq!(connect(schema, value), expected);
    }
    assert_has(
        connect(decimal(2), json!("!")),
        r#"in "x", the value is not the decimal that its schema says"#,
    );
    assert_eq!(connect(decimal(1_000), json!("Bw==")), format!("0.{:0>1000} decimal", 7));
    assert_eq!(connect(decimal(16_383), json!("Bw==")), format!(r#""0.{:0>16383}" decimal"#, 7));
    assert_has(connect(decimal(2_000_000_000), json!("AA==")), "147455 digits");
    assert_has(connect(named("time.Date"), json!(i64::MAX)), "beyond the year 9999");
}

#[test]
fn a_key_with_a_schema_is_unwrapped_and_an_old_tombstone_too() {
    let key = r#"{"schema":{"type":"int32"},"payload":7}"#;
    let decoder = decoder(Format::ConnectJson, "key", "offset");
    assert_eq!(read(&decoder, message(key, r#"{"schema":null,"payload":null}"#)), "7@5 deleted");
    assert_eq!(read(&decoder, message("plain", r#"{"a":1}"#)), r#"plain@5 {"a":1}"#);
}

pub(super) fn with_schema(format: Format, text: &str) -> Decoder {
    let decoder = decoder(format, "key", "offset");
    let kind = format.name().to_uppercase();
    let wanted = decoder.try_decode(&message("k", framed(b"")).into()).unwrap_err();
    decoder.add_schema(wanted, Ok(Schema { kind, text: text.into(), references: Vec::new() }));
    decoder
}

pub(super) fn framed(body: &[u8]) -> Vec<u8> {
    [b"\0\0\0\0\x01", body].concat()
}

const LIST: &str = r#"{"type":"record","name":"a.List","fields":[
    {"name":"day","type":{"type":"int","connect.name":"io.debezium.time.Date"},"default":0},
    {"name":"nulls","type":{"type":"array","items":"null"}},
    {"name":"next","type":["null","List"]}]}"#;

const TREE: &str = r#"syntax = "proto3"; import "google/protobuf/struct.proto";
    message Tree { map<int32, bool> flags = 1; Tree next = 2; google.protobuf.Struct any = 3; message Leaf { uint64 n = 1; } }"#;

#[test]
fn avro_is_read_within_limits() {
    let list = |body: &[u8]| read(&with_schema(Format::Avro, LIST), message("k", framed(body)));
    assert_eq!(
        list(b"\x02\0\x02\x04\0\0"),
        r#"k@5 {"day":"1970-01-02","nulls":[],"next":{"day":"1970-01-03","nulls":[],"next":null}}"#
    );
    assert_has(list(b"\0\0\0\0"), "1 bytes are left over");
    assert_has(list(&b"\0\0\x02".repeat(100_000)), "not valid for its schema 1");
    assert_has(list(b"\0\xfe\xff\xff\xff\x0f"), "not valid for its schema 1");
    assert_has(
        read(&with_schema(Format::Avro, "{"), message("k", framed(b""))),
        "can't be used: it is not JSON",
    );
}

/// The record as `show` prints it, and the logical type at each of `paths`.
fn typed(format: Format, schema: &str, body: &[u8], paths: &[&str]) -> (String, Vec<&'static str>) {
    let record = with_schema(format, schema).decode(message("k", framed(body))).remove(0);
    let types = record.context.as_ref().map(|context| context.types.clone()).unwrap_or_default();
    let at = |path: &&str| types.at(&path.split_terminator('.').collect::<Vec<_>>()).unwrap_or("-");
    (show(&record), paths.iter().map(at).collect())
}

#[test]
fn avro_has_any_names_and_logical_types_at_any_depth() {
    let schema = r#"{"type":"record","name":"Größe","namespace":"my-shop.2026","fields":[
        {"name":"order-id","type":{"type":"long","connect.name":"io.debezium.time.MicroDuration"}},
        {"name":"状态","type":{"type":"enum","name":"a-b","symbols":["已付"]}},
        {"name":"tags","type":{"type":"map","values":{"type":"array","items":["null","bytes"]}}},
        {"name":"next","type":["null","my-shop.2026.Größe"]}]}"#;
    let (shown, types) =
        typed(Format::Avro, schema, b"\x02\0\0\0", &["order-id", "next.next.状态", "next.tags.any", "next"]);
    assert_eq!(shown, r#"k@5 {"order-id":1,"状态":"已付","tags":{},"next":null}"#);
    assert_eq!(types, ["interval", "enum", "bytes[]", "-"]);
}

#[test]
fn avro_bytes_at_the_top_have_no_length_before_them() {
    for (schema, body, text) in [
        (r#""bytes""#, &b"\xff\0"[..], "/wA="),
        (r#"{"type":"bytes"}"#, b"\x02a", "AmE="),
        (r#""bytes""#, b"", ""),
    ] {
        assert_eq!(typed(Format::Avro, schema, body, &[""]), (format!(r#"k@5 "{text}""#), vec!["bytes"]));
    }
}

#[test]
fn protobuf_has_a_registrys_built_in_imports_and_logical_types_at_any_depth() {
    let files = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng localized_text \
                 money month phone_number postal_address quaternion timeofday";
    let imports: String =
        files.split(' ').map(|file| format!(r#"import "google/type/{file}.proto";"#)).collect();
    let schema = format!(
        r#"syntax = "proto3"; {imports} import "confluent/type/variant.proto";
        message A {{ google.type.Month month = 1; google.type.Interval span = 2; map<string, bytes> tags = 3; A next = 4; }}"#
    );
    let (shown, types) = typed(
        Format::Protobuf,
        &schema,
        b"\0\x08\x03\x12\x04\x12\x02\x08\x01",
        &["next.span.end_time", "tags.any"],
    );
    assert_eq!(
        shown,
        r#"k@5 {"month":"MARCH","span":{"start_time":null,"end_time":"1970-01-01T00:00:01Z"},"tags":{},"next":null}"#
    );
    assert_eq!(types, ["timestamp", "bytes"]);
}

#[test]
fn protobuf_finds_its_message_and_is_read_within_limits() {
    let tree = |body: &[u8]| read(&with_schema(Format::Protobuf, TREE), message("k", framed(body)));
    assert_eq!(tree(b"\0\x0a\x04\x08\x07\x10\x01"), r#"k@5 {"flags":{"7":true},"next":null,"any":null}"#);
    assert_has(tree(b"\0\x1a\x09\x0a\x07\x0a\x01a\x12\x02\x20\0"), r#""any":{"a":false}"#);
    assert_eq!(tree(b"\x04\0\0\x08\x09"), r#"k@5 {"n":9}"#);
    assert_has(tree(b"\x02\x02"), "a message that the schema doesn't have");
}

proptest! {
    #![proptest_config(Config { cases: 20, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_bytes_give_one_record(bodies in prop::collection::vec(prop::collection::vec(0..20_u8, 0..12), 200)) {
        for decoder in [with_schema(Format::Avro, LIST), with_schema(Format::Protobuf, TREE)] {
            for body in &bodies {
                prop_assert_eq!(decoder.decode(message("k", framed(body))).len(), 1);
            }
        }
    }
}
