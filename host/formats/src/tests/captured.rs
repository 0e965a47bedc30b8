//! Debezium, Canal and Maxwell.

use keylane_core::record::Change;
use serde_json::{Value, json};

use super::*;

fn debezium(key: &str, op: &str, before: Value, after: Value) -> String {
    let source = json!({ "db": "shop", "table": "t", "file": "bin.000003", "pos": 40, "row": 1 });
    let value = json!({ "op": op, "before": before, "after": after, "source": source });
    read(&decoder(Format::Debezium, key, "source.position"), message(r#"{"id":2}"#, value.to_string()))
}

#[test]
fn debezium_gives_upserts_deletes_and_both_for_a_changed_key() {
    let one = || json!({ "id": 1 });
    let two = || json!({ "id": 2 });
    let none = || Value::Null;
    assert_eq!(debezium("source.key", "c", none(), two()), r#"shop.t:2@3.40.1 {"id":2}"#);
    assert_eq!(debezium("value.id", "u", two(), two()), r#"2@3.40.1 {"id":2}"#);
    assert_eq!(debezium("value.id", "u", json!({}), two()), r#"2@3.40.1 {"id":2}"#);
    assert_eq!(debezium("value.id", "u", one(), two()), r#"1@3.40.1 deleted; 2@3.40.1 {"id":2}"#);
    assert_eq!(
        debezium("source.key", "u", one(), two()),
        r#"shop.t:1@3.40.1 deleted; shop.t:2@3.40.1 {"id":2}"#
    );
    assert_eq!(debezium("value.id", "d", one(), none()), "1@3.40.1 deleted");
    assert_eq!(debezium("value.id", "d", none(), none()), "2@3.40.1 deleted");
    assert_eq!(debezium("value.id", "m", none(), none()), "ignored");
    assert_has(
        debezium("value.id", "t", none(), none()),
        r#"invalid: the source table "t" was emptied by a TRUNCATE"#,
    );
    assert_has(debezium("value.id", "u", one(), none()), "no row in `after`");
}

#[test]
fn an_unavailable_value_is_an_absent_field() {
    let marker = "__debezium_unavailable_value";
    let after = json!({ "id": 2, "a": marker, "b": "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==", "c": [marker], "d": marker.as_bytes() });
    assert_eq!(debezium("value.id", "u", Value::Null, after), r#"2@3.40.1 {"id":2}"#);
}

#[test]
fn debeziums_other_messages_are_ignored_except_a_truncate() {
    let other = |value: Value| {
        read(&decoder(Format::Debezium, "source.key", "offset"), message("", value.to_string()))
    };
    assert_eq!(other(json!({ "ts_ms": 1 })), "ignored");
    assert_eq!(other(json!({ "status": "END", "id": "7", "event_count": 2 })), "ignored");
    assert_eq!(other(json!({ "source": {}, "ddl": "ALTER TABLE t ADD x INT" })), "ignored");
    assert_has(other(json!({ "source": { "table": "t" }, "ddl": "truncate table t" })), "TRUNCATE");
    assert_has(other(json!({ "op": "c", "source": {}, "after": {} })), "message.key.columns");
}

#[test]
fn positions_of_postgresql_and_of_snapshots() {
    let position = |op: &str, source: Value| {
        let value = json!({ "op": op, "source": source, "after": { "id": 1 }, "before": { "id": 1 } });
        read(&decoder(Format::Debezium, "value.id", "source.position"), message("", value.to_string()))
    };
    assert_has(position("u", json!({ "lsn": 24_023_128 })), "1@24023128 ");
    assert_has(position("r", json!({ "snapshot": "incremental", "file": "", "pos": 0 })), "1@snapshot ");
    assert_has(position("d", json!({ "scn": "7" })), "invalid: no version at `source.position`");
}

fn canal(kind: &str, types: Value, data: Value, old: Value) -> Message {
    let value = json!({ "type": kind, "isDdl": data.is_null(), "database": "shop", "table": "t", "pkNames": ["id"],
        "mysqlType": types, "data": data, "old": old });
    message("", value.to_string())
}

#[test]
fn canal_types_its_strings() {
    let types = json!({ "id": "BIGINT(20) unsigned", "b": "blob", "d": "decimal(5,2)", "e": "enum('1','it''s')", "s": "set('a','b','c')",
        "t": "datetime(3)", "v": "varchar(9)" });
    let row = json!({ "id": "18446744073709551615", "b": "\u{ff}\0", "d": "-1.50", "e": "2", "s": "5", "t": "2026-03-01 10:00:00.5", "v": "7" });
    assert_eq!(
        read(&decoder(Format::Canal, "value.v", "offset"), canal("INSERT", types, json!([row]), Value::Null)),
        r#"7@5 {"b":"/wA=","d":-1.50,"e":"it's","id":18446744073709551615,"s":"a,c","t":"2026-03-01T10:00:00.5Z","v":"7"}"#
    );
}

#[test]
fn canal_gives_a_record_for_each_row_and_holds_only_the_bad_one() {
    let decoder = decoder(Format::Canal, "source.key", "offset");
    let types = json!({ "id": "int", "e": "enum('a')" });
    let rows = json!([{ "id": "2" }, { "id": "3", "e": "9" }, { "id": "1" }]);
    let shown = read(&decoder, canal("UPDATE", types, rows, json!([{ "id": "1" }, {}, { "id": "4" }])));
    let expected = [
        "shop.t:1@5.1.0 deleted",
        r#"shop.t:2@5 {"id":2}"#,
        r#"invalid: row 2 of the message can't be read: in "e", "9" doesn't fit the column's type"#,
        "shop.t:4@5.5.0 deleted",
        r#"shop.t:1@5.4.0 {"id":1}"#,
    ];
    assert_eq!(shown, expected.join("; "));
    let ddl = |kind| read(&decoder, canal(kind, Value::Null, Value::Null, Value::Null));
    assert_eq!(ddl("ALTER"), "ignored");
    assert_has(ddl("TRUNCATE"), "emptied by a TRUNCATE");
}

#[test]
fn each_row_of_a_large_canal_message_keeps_only_its_own_part_which_reads_the_same() {
    let decoder = decoder(Format::Canal, "value.id", "offset");
    let rows: Value = (0..2_000).map(|id| json!({ "id": id.to_string() })).collect();
    let records = decoder.decode(canal("DELETE", json!({ "id": "int" }), rows, Value::Null));
    assert_eq!(records.len(), 2_000);
    assert!(records.iter().all(|record| record.message.size() < 200));
    let again = decoder.decode(Message::clone(&records[1_500].message)).remove(0);
    assert_eq!((again.index, show(&again)), (records[1_500].index, "1500@5.3000.0 deleted".into()));
}

#[test]
fn maxwell_finds_the_primary_key_and_the_position() {
    let maxwell = |key: &str, mut event: Value| {
        event["database"] = "shop".into();
        event["table"] = "t".into();
        event["data"] = json!({ "Id": 2 });
        read(&decoder(Format::Maxwell, "source.key", "source.position"), message(key, event.to_string()))
    };
    let update = json!({ "type": "update", "position": "m.000006:80", "xoffset": 1, "old": { "Id": 1 } });
    let moved = r#"shop.t:1@6.80.1 deleted; shop.t:2@6.80.1 {"Id":2}"#;
    assert_eq!(maxwell(r#"{"table":"t","pk.id":2}"#, update.clone()), moved);
    assert_eq!(maxwell(r#"["shop","t",[{"id":2}]]"#, update.clone()), moved);
    assert_has(maxwell("", update), "output_primary_key_columns");
    assert_has(
        maxwell("", json!({ "type": "delete", "primary_key_columns": ["Id"] })),
        "output_binlog_position",
    );
    assert_has(maxwell(r#"{"pk.id":2}"#, json!({ "type": "bootstrap-insert" })), "shop.t:2@snapshot");
    assert_eq!(maxwell("", json!({ "type": "table-alter" })), "ignored");
}

#[test]
fn a_change_that_would_be_lost_or_misplaced_is_held() {
    let row = json!({ "database": "d", "table": "t", "type": "insert", "data": { "id": 1 }, "position": "m.000006:80" });
    let maxwell = decoder(Format::Maxwell, "value.id", "source.position");
    assert_has(read(&maxwell, message("", row.to_string())), "output_xoffset");

    let canal = |kind: &str, data: Value| {
        let event = json!({ "isDdl": false, "table": "t", "type": kind, "data": data });
        read(&decoder(Format::Canal, "value.id", "offset"), message("", event.to_string()))
    };
    for (kind, data) in [("REPLACE", json!([{ "id": "1" }])), ("INSERT", json!({})), ("UPDATE", Value::Null)]
    {
        assert_has(canal(kind, data), "no list of rows");
    }
    assert_eq!(canal("QUERY", Value::Null), "ignored");
    let heartbeat = json!({ "isDdl": false, "database": "", "table": "", "type": "UPDATE", "data": null });
    assert_eq!(
        read(&decoder(Format::Canal, "value.id", "offset"), message("", heartbeat.to_string())),
        "ignored"
    );

    let envelope = || message("k", r#"{"op":"d","before":{"id":1},"source":{}}"#);
    assert_has(read(&decoder(Format::Json, "key", "offset"), envelope()), "`source.format: debezium`");
    assert_has(read(&decoder(Format::Json, "value.before.id", "offset"), envelope()), "1@5");
}

/// Replaying a topic compares each digest with the one that format 1 stored.
#[test]
fn a_placeholder_that_format_1_took_for_data_is_removed_and_still_digested() {
    let content = |format, value: Value| {
        let record = decoder(format, "value.id", "offset").decode(message("", value.to_string())).remove(0);
        let Body::Valid { change: Change::Upsert { content, .. }, .. } = record.body else {
            panic!("{record:?}")
        };
        (show(&record), content)
    };
    let marker = "__debezium_unavailable_value";
    let row_schema = json!({ "field": "after", "type": "struct", "fields": [
        { "field": "days", "type": "array", "items": { "type": "int32", "name": "io.debezium.time.Date" } },
    ] });
    let payload =
        json!({ "op": "u", "source": {}, "after": { "id": 1, "text": marker, "days": marker.as_bytes() } });
    let envelope = json!({ "schema": { "type": "struct", "fields": [row_schema] }, "payload": payload });
    let flattened = json!({ "id": 1, "text": marker });

    let contents = [content(Format::Debezium, envelope), content(Format::ConnectJson, flattened)];
    assert!(contents.iter().all(|(shown, _)| shown == r#"1@5 {"id":1}"#), "{contents:?}");
    let digests = contents.map(|(_, content)| u128::from_be_bytes(content.0));
    assert_eq!(digests, [0x117afa0d2f7be2b533a10f1e12f07387, 0xa076d225cfc9e4eb9d7eb890a978f657]);
}
