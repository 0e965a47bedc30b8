//! Proposals for small topics. The messages go through the real decoders.

use std::collections::BTreeMap;

use keylane_core::record::message::Header;
use keylane_core::sql::{Column, Table};
use keylane_core::{Log, Message, Offset};
use keylane_formats::{Decoder, Format, Settings};
use serde_json::{Value, json};

use super::*;

struct Topic {
    format: Format,
    messages: Vec<Message>,
    table: Option<Table>,
    is_compacted: bool,
}

/// Each message is a Kafka key and a value. An empty key is none, and a null value is a tombstone.
fn topic<'a>(messages: impl IntoIterator<Item = (&'a str, Value)>) -> Topic {
    let message = |(offset, (key, value)): (i64, (&str, Value))| Message {
        log: Log::new("orders", 1, 0),
        offset: Offset(offset),
        timestamp: Some(offset),
        key: (!key.is_empty()).then(|| key.to_owned().into()),
        value: (!value.is_null()).then(|| value.to_string().into()),
        headers: Vec::new(),
    };
    Topic {
        format: Format::Json,
        messages: (0..).zip(messages).map(message).collect(),
        table: None,
        is_compacted: false,
    }
}

/// One key, whose field `name` has these values in turn. Every record differs from the others.
fn changing(name: &str, values: &[impl Into<Value> + Clone]) -> Topic {
    let record = |(index, value): (usize, Value)| {
        ("a", json!({ "id": "a", name: value, "note": format!("n{index}") }))
    };
    topic(values.iter().cloned().map(Into::<Value>::into).enumerate().map(record))
}

impl Topic {
    fn with_table(self, columns: &str, unique: &[&str]) -> Self {
        let column = |name: &str| Column {
            name: name.trim_end_matches('!').into(),
            required: name.ends_with('!'),
            ..Column::default()
        };
        let unique = unique.iter().map(|index| index.split(' ').map(str::to_owned).collect()).collect();
        Self {
            table: Some(Table {
                columns: columns.split(' ').map(column).collect(),
                unique,
                ..Table::default()
            }),
            ..self
        }
    }

    fn spread(mut self) -> Self {
        self.messages.iter_mut().step_by(2).for_each(|message| message.log = Log::new("orders", 1, 1));
        self
    }

    fn propose(self) -> Proposal {
        let Self { format, messages, table, is_compacted } = self;
        let decoder =
            Decoder::new(Settings { format, ..Settings::default() }, probe_contract(format).unwrap())
                .unwrap();
        let decoded = messages.into_iter().flat_map(|message| decoder.decode(message));
        let records: Vec<_> = decoded.filter_map(|record| Observation::of(&record)).collect();
        let existing = BTreeMap::from_iter(table.map(|table| ("orders".to_owned(), table)));
        let target = Target::choose(None, "orders", &records, existing);
        let proposal = propose(&Facts { topic: "orders", is_compacted, format, records: &records, target });
        proposal.contract().unwrap();
        proposal
    }

    /// `contract` is the key, the version, the mode and the other settings. Each of `warnings` is part of one warning.
    #[track_caller]
    fn expect(self, contract: &str, warnings: &[&str]) {
        let proposal = self.propose();
        let Proposal { table, key, version, mode, columns, .. } = &proposal;
        let flags = [
            (proposal.appends, "append"),
            (proposal.evolves, "evolve"),
            (proposal.ignores_tombstones, "no tombstones"),
        ];
        let mut parts = vec![key.value.join(", "), version.value.join(", "), mode.value.to_owned()];
        parts.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name.to_string()));
        parts.extend(columns.iter().map(|(column, selector)| format!("{column}={selector}")));
        parts.extend(proposal.key_field.iter().map(|field| format!("key_field {field}")));
        parts.extend(proposal.wrap.map(|field| format!("wrap {field}")));
        assert_eq!(parts.join(" / "), contract, "{proposal:#?}");
        let found = [&table.warnings, &key.warnings, &version.warnings, &mode.warnings].into_iter().flatten();
        let found: Vec<_> = found.collect();
        let matches = found.len() == warnings.len()
            && found.iter().zip(warnings).all(|(found, part)| found.contains(part));
        assert!(matches, "{found:#?}");
    }
}

#[test]
fn a_kafka_key_and_a_rising_field_need_no_warning() {
    changing("version", &[1, 3, 2, 4]).expect("value.id / value.version / latest / evolve", &[]);
    let times = ["2026-03-01T10:00:00Z", "2026-03-01T12:00:01+02:00"];
    changing("updatedAt", &times).expect("value.id / value.updatedAt as timestamp / latest / evolve", &[]);
    let zoneless = ["2026-03-01 10:00:00", "2026-03-01 10:00:01"];
    changing("modified", &zoneless).expect("value.id / value.modified as text / latest / evolve", &[]);

    let mut in_header = changing("total", &[5, 4]);
    for message in &mut in_header.messages {
        message
            .headers
            .push(Header { name: "revision".into(), value: Some(message.offset.0.to_string().into()) });
    }
    in_header.expect("value.id / header.revision / latest / evolve", &[]);
}

#[test]
fn a_copy_of_a_record_is_no_tie() {
    let record = |version: u64| ("a", json!({ "id": "a", "v": version }));
    topic([1, 2, 1, 3].map(record)).expect("value.id / value.v / latest / evolve", &[]);
}

#[test]
fn the_key_is_one_that_tombstones_have() {
    let row = |version: u64| json!({ "id": 7, "v": version });
    topic([("7", row(1)), ("7", row(2)), ("7", Value::Null)])
        .expect("value.id / value.v / latest / evolve / key_field id", &[]);
    let key = r#"{"id": 7, "region": "eu"}"#;
    topic([(key, row(1)), (key, row(2)), (key, Value::Null)])
        .expect("value.id, key.region / value.v / latest / evolve", &[]);
    topic([("x", row(1)), ("x", row(2))]).expect("key / value.v / latest / evolve / key_id=key", &[]);
    Topic { is_compacted: true, ..changing("v", &[1, 2]) }
        .expect("key / value.v / latest / evolve / id=key", &[]);
}

#[test]
fn weak_versions_are_named() {
    changing("total", &[5, 3, 9]).expect("value.id / offset / latest / evolve", &["No field rises"]);
    changing("total", &Vec::from_iter((1..20).map(|n| n * n)))
        .expect("value.id / offset / latest / evolve", &["No field rises"]);
    changing("version", &[2, 2, 2]).expect("value.id / offset / latest / evolve", &["No field rises"]);
    changing("__lsn", &Vec::from_iter(1..20))
        .expect("value.id / offset / latest / evolve", &["No field rises"]);
    changing("n", &[1, 2, 3]).expect("value.id / offset / latest / evolve", &["No field rises"]);
    changing("n", &Vec::from_iter(1..20))
        .expect("value.id / value.n / latest / evolve", &["doesn't suggest"]);
    changing("version", &[1])
        .expect("value.id / value.version / latest / evolve", &["a guess from its name"]);
    changing("version", &[3, 2, 1]).expect("value.id / value.version / latest / evolve", &["It falls in 2"]);
    changing("updated_at", &[1, 2, 2, 3])
        .expect("value.id / value.updated_at, offset / latest / evolve", &["It has ties"]);

    let row = |version: u64, note: &str| ("a", json!({ "v": version, "note": note }));
    let created_again = topic([row(1, "x"), row(2, "x"), ("a", Value::Null), row(1, "y")]);
    created_again.expect("key / offset / latest / evolve / id=key", &["late or twice"]);
}

#[test]
fn keys_in_several_partitions_are_named() {
    changing("v", &[1, 2]).spread().expect("value.id / value.v / latest / evolve", &["several partitions"]);
    let warnings = ["several partitions", "No field rises", "timestamps decide"];
    changing("total", &[2, 1]).spread().expect("value.id / offset / latest / evolve", &warnings);
}

#[test]
fn without_a_kafka_key_a_name_is_a_guess_and_otherwise_records_are_appended() {
    let keyless = |row: fn(u64) -> Value| topic([1, 2].map(|n| ("", row(n))));
    let guess = ["2 of 2 records have no Kafka key", "a guess from its name"];
    keyless(|n| json!({ "order_id": 1, "user_id": 1, "v": n }))
        .expect("value.order_id / value.v / latest / evolve", &guess);
    keyless(|n| json!({ "cart_id": 1, "user_id": n, "v": n }))
        .expect("value.cart_id / value.v / latest / evolve", &guess);
    let reordered = topic([2, 1, 3].map(|v| ("", json!({ "user_id": 1, "v": v }))));
    reordered.expect("value.user_id / value.v / latest / evolve", &["no Kafka key", "a guess from its name"]);
    let log = "partition, offset / offset / every / append / evolve";
    keyless(|n| json!({ "user_id": 1, "page": n }))
        .expect(log, &["no Kafka key", "`value.user_id`", "appended"]);

    let binary = topic([("\0\0\0\u{7}", json!({ "page": 1 }))]);
    binary.expect(log, &["neither text nor JSON", "named like an id", "appended"]);
}

#[test]
fn an_empty_topic_gets_a_warning_for_each_choice() {
    topic([]).expect("key / offset / latest / evolve / id=key", &["no record"; 3]);
    topic([])
        .with_table("id x", &["id"])
        .expect("value.id / offset / latest", &["No record", "no record", "no record"]);
}

#[test]
fn a_unique_index_counts_more_than_the_kafka_key() {
    let orders = || topic([1, 2].map(|v| ("ann", json!({ "user": "ann", "number": 7, "v": v }))));
    orders()
        .with_table("user NUMBER v", &["NUMBER"])
        .expect("value.number / value.v / latest", &["not part of that index"]);
    orders()
        .with_table("n user number v", &["n", "number", "user"])
        .expect("value.user / value.v / latest", &[]);
    orders()
        .with_table("user number v", &[])
        .expect("value.user / value.v / sequence / append", &["No unique index"]);
    orders()
        .with_table("user v total!", &["user"])
        .expect("value.user / value.v / latest", &["not stored: `number`", "`total`"]);

    let bare = topic([1, 2].map(|v| ("ann", json!({ "v": v }))));
    bare.with_table("login v", &["login"])
        .expect("key / value.v / latest / login=key", &["assumed to belong"]);
}

#[test]
fn events_and_partial_records_are_never_skipped() {
    let events = |numbers: [u64; 2]| {
        topic(numbers.map(|n| ("a", json!({ "id": "a", "seq": n, "event_type": "paid" }))))
    };
    events([2, 1]).expect("value.id / value.seq / sequence / append / evolve", &["It falls", "events"]);
    events([1, 5]).expect("value.id / offset / every / append / evolve", &["events"]);
    let partial = |second: u64| {
        topic([("a", json!({ "id": "a", "v": 1, "x": "" })), ("a", json!({ "id": "a", "v": second }))])
    };
    partial(2).expect("value.id / value.v / sequence / evolve", &["only the changed fields"]);
    partial(9).expect("value.id / value.v / every / evolve", &["only the changed fields"]);
}

#[test]
fn a_value_with_no_fields_gets_a_column() {
    let raw = || Topic { format: Format::Raw, ..topic([("a", json!("text"))]) };
    raw().expect("key / offset / latest / evolve / id=key / wrap value", &["No key repeats"]);
    let mut binary = raw();
    binary.messages[0].value = Some(vec![0xff].into());
    binary.expect("key / offset / latest / evolve / id=key / value=value", &["No key repeats"]);
    raw()
        .with_table("k doc", &["k"])
        .expect("key / offset / latest / k=key / doc=value", &["assumed", "No key repeats"]);
}

#[test]
fn a_change_stream_uses_its_own_key_and_position() {
    let change = |key, table: &str| {
        let source = json!({ "db": "shop", "table": table, "file": "binlog.000001", "pos": 4, "row": 0, "server_id": 1, "ts_ms": 1 });
        (key, json!({ "op": "c", "before": null, "after": { "id": 7 }, "source": source, "ts_ms": 1 }))
    };
    let debezium = |changes: &[(&str, Value)]| Topic { format: Format::Debezium, ..topic(changes.to_vec()) };
    let keyed = [change(r#"{"id":7}"#, "orders")];
    debezium(&keyed).expect("source.key / source.position / latest / evolve", &[]);
    debezium(&keyed).with_table("id", &["id"]).expect("source.key / source.position / latest", &[]);
    debezium(&keyed)
        .with_table("id", &[])
        .expect("source.key / source.position / latest", &["Add a unique index on `id`"]);
    let keyless = [change("", "orders")];
    debezium(&keyless).expect("source.key / source.position / latest / evolve", &["change log"]);
    debezium(&keyless)
        .with_table("id", &["id"])
        .expect("value.id / source.position / latest", &["no Kafka key"]);
    assert_eq!(
        debezium(&[keyed[0].clone(), change(r#"{"id":7}"#, "users")]).propose().table.value,
        "{source.table}"
    );

    let canal = json!({ "isDdl": false, "database": "shop", "table": "orders", "type": "INSERT", "pkNames": ["id"], "data": [{ "id": "7" }] });
    Topic { format: Format::Canal, ..topic([("", canal)]) }
        .expect("source.key / offset / latest / evolve", &["no position"]);
}

#[test]
fn a_table_is_named_after_the_topic() {
    assert_eq!(
        table_names(None, "Shop.order-lines", &[]),
        ["shop_order_lines", "Shop_order-lines", "order-lines", "order_lines"]
    );
    assert_eq!(table_names(None, "keylane_guard", &[])[0], "t_keylane_guard");
}

#[test]
fn names_from_records_stay_text_in_the_file() {
    let name = "x\nstore: ${HOME} id";
    let key = json!({ name: 1 }).to_string();
    let proposal = topic([(key.as_str(), json!({ name: 1 }))]).propose();
    let connections = Connections::new("orders", "b:1", "orders", "sqlite://a.db");
    let yaml = pipeline_yaml(&[], &connections, &Choice::new(Format::Json), None, &proposal);
    assert_eq!(yaml.lines().filter(|line| line.starts_with("store:")).count(), 1, "{yaml}");
    assert!(yaml.contains(r#"key: ["value[\"x\\nstore: $${HOME} id\"]"]"#), "{yaml}");
}
