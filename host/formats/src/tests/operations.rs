//! `source.operation`, and the parts of a contract that change how a message is decoded.

use keylane_core::Message;
use keylane_core::sql::Value;

use super::{contract, decoder, message};
use crate::{Decoder, Format, Settings};

/// The operation of each record of a message.
fn operations(format: Format, message: Message) -> String {
    let selectors = ["source.operation".parse().unwrap()];
    let records = decoder(format, "value.id", "offset").decode(message);
    let names = records.iter().map(|record| record.select(&selectors).remove(0).and_then(Value::into_text));
    names.map(Option::unwrap).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_format_says_what_happened_as_far_as_it_knows() {
    let maxwell = |kind: &str| {
        format!(r#"{{"database":"d","table":"t","type":"{kind}","data":{{"id":2}},"old":{{"id":1}}}}"#)
    };
    let canal = r#"{"table":"t","type":"INIT","isDdl":false,"data":[{"id":"1"},{"id":"2"}]}"#;
    for (format, value, expected) in [
        (Format::Maxwell, maxwell("insert"), "create"),
        (Format::Maxwell, maxwell("bootstrap-insert"), "snapshot"),
        (Format::Maxwell, maxwell("update"), "delete update"),
        (Format::Maxwell, maxwell("delete"), "delete"),
        (Format::Canal, canal.into(), "snapshot snapshot"),
        (Format::Json, r#"{"id":1}"#.into(), "upsert"),
        (Format::Json, r#"{"id":1,"__deleted":"true"}"#.into(), "delete"),
    ] {
        assert_eq!(operations(format, message("", &value)), expected, "{value}");
    }
    assert_eq!(operations(Format::Json, Message { value: None, ..message(r#"{"id":1}"#, "") }), "delete");
}

#[test]
fn a_reload_decodes_again_if_it_turns_on_soft_deletes_or_change_logs() {
    let with = |soft_deletes, logs_keyless_tables| {
        let mut contract = contract("source.key", "offset");
        contract.soft_deletes = soft_deletes;
        contract.logs_keyless_tables = logs_keyless_tables;
        Decoder::new(Settings { format: Format::Debezium, ..Settings::default() }, contract).unwrap()
    };
    assert!(with(true, true).can_feed(&with(true, true)));
    assert!(!with(false, false).can_feed(&with(true, false)));
    assert!(!with(false, false).can_feed(&with(false, true)));
}
