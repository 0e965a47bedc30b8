//! Decodes and identifies 200-byte rows in each format, on one core. docs/reference/performance.md has the method.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use keylane_core::contract::Declaration;
use keylane_core::{Contract, Log, Message, Offset};
use keylane_formats::{Decoder, Format, Schema, Settings};
use serde_json::{Value, json};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TARGET: f64 = 100_000.0;
const RECORDS: usize = 100_000;
const RUNS: usize = 5;

const NAME: &str = "User 00123456";
const EMAIL: &str = "user00123456@example.com";
const NOTE: &str = "a line of text that brings the whole record to its size";
const MILLIS: i64 = 1_772_359_200_000;

/// 23456.25 in hundredths.
const BALANCE: [u8; 3] = [0x23, 0xca, 0x99];

fn main() {
    let row = json!({ "id": 123_456, "v": 1, "name": NAME, "email": EMAIL, "balance": 23_456.25, "updated_at": "2026-03-01T10:00:00Z", "note": NOTE });
    let mut connect_row = row.clone();
    (connect_row["balance"], connect_row["updated_at"]) = ("I8qZ".into(), MILLIS.into());
    let source = json!({ "version": "3.3.1.Final", "connector": "mysql", "name": "shop", "ts_ms": MILLIS, "snapshot": "false", "db": "shop",
        "table": "users", "server_id": 1, "gtid": null, "file": "binlog.000003", "pos": 1_234, "row": 0, "thread": 7, "query": null });
    let envelope =
        |row: &Value| json!({ "before": null, "after": row, "source": source, "op": "c", "ts_ms": MILLIS });
    let envelope_schema =
        json!({ "type": "struct", "fields": [connect_schema("before"), connect_schema("after")] });
    let with_schema =
        |schema: Value, payload: Value| format!(r#"{{"schema":{schema},"payload":{payload}}}"#).into_bytes();
    let strings =
        row.as_object().unwrap().iter().map(|(name, value)| (name, value.to_string().replace('"', "")));
    let canal = json!({ "data": [strings.collect::<Value>()], "database": "shop", "table": "users", "es": MILLIS, "ts": MILLIS, "id": 1,
        "isDdl": false, "old": null, "pkNames": ["id"], "sql": "", "type": "INSERT", "mysqlType": { "id": "bigint", "v": "bigint",
        "name": "varchar(40)", "email": "varchar(60)", "balance": "decimal(12,2)", "updated_at": "datetime", "note": "varchar(100)" } });
    let maxwell = json!({ "database": "shop", "table": "users", "type": "insert", "ts": MILLIS / 1_000, "xid": 7, "commit": true, "data": row });
    let text = |value: &Value| value.to_string().into_bytes();

    println!("a row is {} bytes as JSON", row.to_string().len());
    let rates = [
        rate("json", Format::Json, text(&row), None),
        rate("connect-json", Format::ConnectJson, with_schema(connect_schema(""), connect_row.clone()), None),
        rate("debezium, no schema", Format::Debezium, text(&envelope(&row)), None),
        rate(
            "debezium, with schema",
            Format::Debezium,
            with_schema(envelope_schema, envelope(&connect_row)),
            None,
        ),
        rate("canal", Format::Canal, text(&canal), None),
        rate("maxwell", Format::Maxwell, text(&maxwell), None),
        rate("avro", Format::Avro, avro(), Some(AVRO)),
        rate("protobuf", Format::Protobuf, protobuf(), Some(PROTOBUF)),
    ];
    assert!(rates.iter().all(|rate| *rate >= TARGET), "the target of {TARGET} records a second is missed");
}

fn rate(name: &str, format: Format, value: Vec<u8>, schema: Option<&str>) -> f64 {
    let version = if format == Format::Debezium { "source.position" } else { "value.v" };
    let contract = Contract::new(Declaration::new(&["value.id"], &[version])).unwrap();
    let decoder = Decoder::new(Settings { format, ..Settings::default() }, contract).unwrap();
    let log = Log::new("t", 1, 0);
    let bytes = value.len();
    let message = Arc::new(Message {
        log,
        offset: Offset(0),
        timestamp: None,
        key: None,
        value: Some(value.into()),
        headers: vec![],
    });
    if let Some(text) = schema {
        let schema = Schema { kind: name.to_uppercase(), text: text.into(), references: Vec::new() };
        decoder.add_schema(decoder.try_decode(&message).unwrap_err(), Ok(schema));
    }
    let record = decoder.try_decode(&message).unwrap().remove(0);
    assert_eq!(
        record.select(&["value.balance".parse().unwrap()])[0].clone().unwrap().into_text().unwrap(),
        "23456.25"
    );

    let mut rates = [(); RUNS].map(|()| {
        let started = Instant::now();
        (0..RECORDS).for_each(|_| drop(black_box(decoder.try_decode(black_box(&message)))));
        RECORDS as f64 / started.elapsed().as_secs_f64()
    });
    rates.sort_by(f64::total_cmp);
    println!(
        "{name:<22} {bytes:>5} bytes {:>8.0} records/s ({:.0} to {:.0})",
        rates[RUNS / 2],
        rates[0],
        rates[RUNS - 1]
    );
    rates[RUNS / 2]
}

fn connect_schema(field: &str) -> Value {
    let plain =
        [("id", "int64"), ("v", "int64"), ("name", "string"), ("email", "string"), ("note", "string")];
    let mut fields: Vec<Value> =
        plain.map(|(name, kind)| json!({ "type": kind, "optional": true, "field": name })).into();
    fields.push(json!({ "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": "2" }, "field": "balance" }));
    fields.push(json!({ "type": "int64", "name": "io.debezium.time.Timestamp", "field": "updated_at" }));
    json!({ "type": "struct", "fields": fields, "optional": true, "name": "shop.shop.users.Value", "field": field })
}

const AVRO: &str = r#"{"type": "record", "name": "shop.User", "fields": [
    {"name": "id", "type": "long"}, {"name": "v", "type": "long"}, {"name": "name", "type": "string"}, {"name": "email", "type": "string"},
    {"name": "balance", "type": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}},
    {"name": "updated_at", "type": {"type": "long", "logicalType": "timestamp-millis"}}, {"name": "note", "type": "string"}]}"#;

const PROTOBUF: &str = r#"syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "confluent/type/decimal.proto";
    message User { int64 id = 1; int64 v = 2; string name = 3; string email = 4; confluent.type.Decimal balance = 5;
                   google.protobuf.Timestamp updated_at = 6; string note = 7; }"#;

fn varint(number: i64) -> Vec<u8> {
    if number < 128 { vec![number as u8] } else { [vec![number as u8 | 128], varint(number >> 7)].concat() }
}

fn avro() -> Vec<u8> {
    let long = |number| varint(2 * number);
    let sized = |bytes: &[u8]| [varint(2 * bytes.len() as i64), bytes.into()].concat();
    let fields = [
        long(123_456),
        long(1),
        sized(NAME.as_bytes()),
        sized(EMAIL.as_bytes()),
        sized(&BALANCE),
        long(MILLIS),
        sized(NOTE.as_bytes()),
    ];
    [vec![0, 0, 0, 0, 1], fields.concat()].concat()
}

fn protobuf() -> Vec<u8> {
    let number = |field: u8, number| [vec![field << 3], varint(number)].concat();
    let sized =
        |field: u8, bytes: &[u8]| [vec![field << 3 | 2], varint(bytes.len() as i64), bytes.into()].concat();
    let balance = [sized(1, &BALANCE), number(3, 2)].concat();
    let updated_at = number(1, MILLIS / 1_000);
    let texts =
        [(3, NAME), (4, EMAIL), (7, NOTE)].map(|(field, text)| sized(field, text.as_bytes())).concat();
    [
        vec![0, 0, 0, 0, 1, 0],
        number(1, 123_456),
        number(2, 1),
        texts,
        sized(5, &balance),
        sized(6, &updated_at),
    ]
    .concat()
}
