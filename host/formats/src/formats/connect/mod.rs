//! `connect`: what a sink of Kafka Connect reads. Each message is a Debezium envelope, a plain row or a tombstone.
//!
//! Only an envelope names its table. So `source.key` has no table here, and all three kinds give a row the same key.

use keylane_core::contract::selector::{Selector, SourceField};
use keylane_core::record::context::{Context, Source, Types};
use keylane_core::value::json::Json;
use keylane_core::value::types::{Fields, Type};

use super::{avro, debezium, json, protobuf};
use crate::changes::{Changes, RowChange, parse, primary_key, unavailable};
use crate::document::Document;
use crate::reader::{Encoding, ReadError};
use crate::spec::{Records, Spec};

const NO_KEY: &str = "the Kafka key is missing, or has no fields";

pub(super) const SPEC: Spec = Spec {
    encoding: Encoding {
        schema_types: &[avro::SCHEMA_TYPE, json::SCHEMA_TYPE, protobuf::SCHEMA_TYPE],
        ..debezium::SPEC.encoding
    },
    records: Records::Changes(read),
    tombstone_source: Some(|key| source(key.and_then(|text| Json::parse(text).ok()).as_ref())),
    check_selector,
    ..Spec::new("connect")
};

fn read(document: &Document<'_>, changes: &mut Changes<'_>) -> Result<(), ReadError> {
    if !changes.reader.keeps_envelopes && debezium::is_change_event(&document.json) {
        return debezium::read_from(document, changes, |_, _| source(None));
    }
    let key_text =
        changes.context.key.clone().and_then(Result::ok).filter(|_| changes.reader.reads_primary_key);
    let key = key_text.as_ref().map(parse).transpose()?;
    changes.note_key_order(key.iter().flat_map(Json::fields_as_written).map(|(name, _)| name));

    if key.is_some() {
        add_types_of_key(&mut changes.context);
    }

    let trimmed = unavailable::remove_from(&document.json)?;
    changes.context.is_partial = trimmed.is_some();
    let row = trimmed.as_ref().map_or((&document.json, &document.text), |row| (&row.json, &row.text));
    let change = RowChange { number: 0, before: None, after: Some(row), key_columns: &[] };
    changes.row_digested_as(&change, source(key.as_ref()), trimmed.as_ref().map(|_| &document.json));
    Ok(())
}

/// A plugin finds the type of a part of `source.key` among the row's types, but a plain row may lack the key's fields.
fn add_types_of_key(Context { types, key_types, .. }: &mut Context) {
    let Types::Logical(root, records) = &*types else { return };
    let missing = key_types.fields().filter(|(name, _)| types.type_at(&[name]).is_none());
    let mut fields: Vec<_> = missing.map(|(name, logical)| (name.to_owned(), Type::named(logical))).collect();
    if !fields.is_empty() {
        fields.extend_from_slice(types.record());
        let mut records = records.to_vec();
        let root = Type { fields: Fields::record(fields).add_to(&mut records).fields, ..*root };
        *types = Types::Logical(root, records.into());
    }
}

/// `key` is the Kafka key.
fn source(key: Option<&Json<'_>>) -> Source {
    let fields = key.map_or(&[][..], Json::fields).iter().filter(|(name, _)| debezium::is_key_column(name));
    let columns: Vec<_> = fields.map(|(name, value)| (name.as_ref(), Some(value))).collect();
    Source {
        database: None,
        schema: None,
        table: String::new(),
        key: if columns.is_empty() { Err(NO_KEY.into()) } else { primary_key(None, &columns) },
        position: Err("the format `connect` has no positions"),
        sent: None,
    }
}

fn check_selector(selector: &Selector) -> Result<(), String> {
    match selector {
        Selector::Source(SourceField::Key | SourceField::Operation) => Ok(()),
        Selector::Source(_) => Err(format!(
            "in the format `connect`, a plain row has no `{selector}`; if every message is an envelope, use `debezium`"
        )),
        _ => Ok(()),
    }
}
