//! The types that each format's schema declares, from which columns are created.

use keylane_core::contract::Grants;
use keylane_core::value::data_type::DataType;
use serde_json::{Value, json};

use super::typed::{framed, with_schema};
use super::*;

fn creating(format: Format) -> Decoder {
    let needs = Grants { ddl: true, ..Grants::default() };
    let contract = Contract::new(Declaration { needs, ..Declaration::new(&["source.key"], &["offset"]) });
    Decoder::new(Settings { format, ..Settings::default() }, contract.unwrap()).unwrap()
}

/// Compares the record's fields, in their schema's order, with types as SQL writes them.
#[track_caller]
fn assert_types(record: &Record, expected: &[&str]) {
    let mut fields = Vec::from_iter(record.context.as_ref().unwrap().types.record());
    fields.sort_by_key(|(_, kind)| kind.position);
    let declared =
        fields.iter().map(|(_, kind)| kind.declared.or_else(|| DataType::of_logical(kind.logical?)));
    assert_eq!(Vec::from_iter(declared), Vec::from_iter(expected.iter().map(|text| text.parse().ok())));
}

#[test]
fn debezium_gives_sizes_and_the_order_of_the_key() {
    let source = |plain: &str, name: &str, length: &str| {
        let parameters =
            json!({ "__debezium.source.column.type": name, "__debezium.source.column.length": length });
        json!({ "type": plain, "parameters": parameters })
    };
    let named = |plain: &str, name: &str| json!({ "type": plain, "name": format!("io.debezium.{name}") });
    let decimal = json!({ "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal",
                          "parameters": { "scale": "2", "connect.decimal.precision": "10" } });
    let columns = [
        ("z", json!({ "type": "int16" }), "smallint"),
        ("a", json!({ "type": "string" }), "text"),
        ("name", source("string", "VARCHAR", "40"), "varchar(40)"),
        ("exact", source("string", "NUMERIC", "9"), "decimal(9,0)"),
        ("raw", source("bytes", "VARBINARY", "9"), "varbinary(9)"),
        ("price", decimal, "decimal(10,2)"),
        ("local", named("int64", "time.Timestamp"), "datetime(3)"),
        ("instant", named("string", "time.ZonedTimestamp"), "timestamptz(6)"),
        ("doc", named("string", "data.Json"), "json"),
        ("list", json!({ "type": "array", "items": { "type": "int32" } }), "json"),
    ];
    let field = |(name, schema, _): &(&str, Value, &str)| {
        let mut schema = schema.clone();
        schema["field"] = (*name).into();
        schema
    };
    let fields = Vec::from_iter(columns.iter().map(field));
    let row = json!({ "z": 1, "a": "x" });
    let key = json!({ "schema": { "type": "struct", "fields": fields[..2] }, "payload": row });
    let value = json!({
        "schema": { "type": "struct", "fields": [{ "field": "after", "type": "struct", "fields": fields }] },
        "payload": { "op": "c", "source": { "table": "t" }, "after": row },
    });
    let record = creating(Format::Debezium).decode(message(key.to_string(), value.to_string())).remove(0);
    assert_types(&record, &columns.map(|(.., expected)| expected));
    assert_eq!(record.context.unwrap().key_columns, ["z", "a"]);
}

#[test]
fn canal_gives_types_only_to_a_plugin_that_creates_tables() {
    let value = r#"{"type":"INSERT","isDdl":false,"table":"t","pkNames":["z","a"],"data":[{"a":"1","z":"2"}],
        "mysqlType":{"z":"int(10) unsigned","a":"VARCHAR(9)","p":"decimal(6,2)","e":"enum('a')","t":"datetime(3)"}}"#;
    let record = creating(Format::Canal).decode(message("", value)).remove(0);
    assert_types(&record, &["int unsigned", "varchar(9)", "decimal(6,2)", "text", "datetime(3)"]);
    assert_eq!(record.context.unwrap().key_columns, ["z", "a"]);

    let context =
        decoder(Format::Canal, "source.key", "offset").decode(message("", value)).remove(0).context.unwrap();
    assert!(
        context.key_columns.is_empty()
            && context.types.record().iter().all(|(_, kind)| kind.declared.is_none())
    );
}

#[test]
fn avro_gives_its_own_sizes_and_those_of_kafka_connect() {
    let types = [
        (json!({ "type": "int", "connect.type": "int16" }), "smallint"),
        (json!({ "type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 4 }), "decimal(12,4)"),
        (json!({ "type": "fixed", "name": "a.Hash", "size": 8 }), "varbinary(8)"),
        (json!("a.Hash"), "varbinary(8)"),
        (json!({ "type": "long", "logicalType": "timestamp-millis" }), "timestamptz(3)"),
        (json!({ "type": "long", "logicalType": "local-timestamp-micros" }), "datetime(6)"),
        (json!({ "type": "long", "connect.name": "io.debezium.time.MicroTime" }), "time(6)"),
        (json!({ "type": "enum", "name": "Size", "symbols": ["S"] }), "text"),
        (
            json!({ "type": "string", "connect.parameters":
                 { "__debezium.source.column.type": "VARCHAR", "__debezium.source.column.length": "7" } }),
            "varchar(7)",
        ),
        (json!({ "type": "map", "values": "int" }), "json"),
        (json!("float"), "float"),
    ];
    let field = |(index, (kind, _)): (usize, &(Value, &str))| json!({ "name": format!("f{index}"), "type": ["null", kind] });
    let schema = json!({ "type": "record", "name": "Row", "fields": Vec::from_iter(types.iter().enumerate().map(field)) });
    let nulls = framed(&vec![0; types.len()]);
    let record = with_schema(Format::Avro, &schema.to_string()).decode(message("k", nulls)).remove(0);
    assert_types(&record, &types.map(|(_, expected)| expected));
}

#[test]
fn protobuf_gives_widths_and_signs() {
    let schema = r#"syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
        message Row { uint64 z = 1; sint32 a = 2; google.protobuf.Timestamp t = 3; google.protobuf.FloatValue f = 4;
                      repeated int32 list = 5; Row nested = 6; bytes raw = 7; }"#;
    let record = with_schema(Format::Protobuf, schema).decode(message("k", framed(&[0]))).remove(0);
    assert_types(&record, &["bigint unsigned", "int", "timestamptz(6)", "float", "json", "json", "blob"]);
}
