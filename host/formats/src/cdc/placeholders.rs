//! Values that Kafka Connect and Debezium make up, where a column is NULL or PostgreSQL has not logged it.

use keylane_core::Message;
use keylane_core::contract::selector::Selector;
use keylane_core::record::context::Placeholders;
use keylane_core::value::json::Json;

use crate::{Caution, Decoder, SchemaRequest, connect};

/// What Debezium sends for a NOT NULL column without a default, where that is text after decoding.
const ZEROS: [&str; 11] = [
    "",
    "{}",
    "1970-01-01",
    "1970-01-01T00:00:00Z",
    "1970-01-01T00:00:00.000000Z",
    "00:00:00",
    "00:00:00Z",
    "P0Y0M0DT0H0M0S",
    "00000000-0000-0000-0000-000000000000",
    // A decimal, in base64 and as a string.
    "AA==",
    "0",
];

/// What is known of a row as it was before an update or a delete.
#[derive(Default)]
pub(super) struct OldRow<'d> {
    pub placeholders: Placeholders,
    /// A part of the contract's key whose old value is unknown, since there is no old row.
    pub unlogged_key: Option<&'d Selector>,
}

/// The Kafka key names the primary key's columns, which are always logged. A table without one logs whole rows.
pub(super) fn examine<'d>(
    decoder: &'d Decoder,
    message: &Message,
    before: Option<&Json<'_>>,
) -> Result<OldRow<'d>, SchemaRequest> {
    let filtered = decoder.settings.filter.selectors();
    let mut columns_read = decoder.contract.identifying().chain(filtered).filter_map(column).peekable();
    if columns_read.peek().is_none() {
        return Ok(OldRow::default());
    }
    let Some(key_text) = decoder.key_text(message)? else { return Ok(OldRow::default()) };
    let key = Json::parse(&key_text).unwrap_or_else(|_| Json::String(String::from_utf8_lossy(&key_text)));
    let is_outside_key = |name: &str| match &key {
        Json::Object { .. } => key.field(name).is_none(),
        // A transform has taken the key's one column out of its record.
        scalar => before
            .and_then(|row| row.field(name))
            .is_some_and(|value| value.canonical_text() != scalar.canonical_text()),
    };
    if !columns_read.any(is_outside_key) {
        return Ok(OldRow::default());
    }

    if let Some(row) = before {
        return Ok(OldRow { placeholders: find(row, is_outside_key, decoder, message), unlogged_key: None });
    }
    decoder.cautions.raise(Caution::ReplicaIdentity);
    let unlogged_key =
        decoder.contract.key.iter().find(|selector| column(selector).is_some_and(is_outside_key));
    Ok(OldRow { unlogged_key, ..OldRow::default() })
}

/// Fields that start with two underscores are what a transform has added.
fn column(selector: &Selector) -> Option<&str> {
    let Selector::Value(path) = selector else { return None };
    path.first().map(String::as_str).filter(|name| !name.starts_with("__"))
}

fn find(
    row: &Json<'_>,
    is_outside_key: impl Fn(&str) -> bool,
    decoder: &Decoder,
    message: &Message,
) -> Placeholders {
    let schema_text = decoder.schema_text(message).unwrap_or_default();
    let schema = Json::parse(&schema_text).unwrap_or(Json::Null);
    let fields =
        row_fields(if connect::is_envelope(&schema) { schema.field("schema") } else { Some(&schema) });
    let may_be_made_up = |name: &str, value: &Json<'_>| {
        let field = fields.iter().find(|field| field.text("field").or(field.text("name")) == Some(name));
        is_zero(value) || field.is_some_and(|field| may_be_default(value, field))
    };
    let mut placeholders = Placeholders { columns: Vec::new(), fill_the_row: true };
    for (name, value) in
        row.fields().iter().filter(|(name, _)| !name.starts_with("__") && is_outside_key(name))
    {
        match may_be_made_up(name, value) {
            true => placeholders.columns.push(name.to_string()),
            false => placeholders.fill_the_row = false,
        }
    }
    // Without a schema, any value may be a default. An empty text is then too unlikely a key to be believed.
    let is_empty = |name: &str| is_outside_key(name) && row.text(name) == Some("");
    placeholders.fill_the_row |=
        fields.is_empty() && decoder.contract.key.iter().filter_map(column).any(is_empty);
    placeholders
}

/// The schemas of a row's fields, from Kafka Connect's or Avro's schema of the row or of its envelope.
fn row_fields<'a>(schema: Option<&'a Json<'a>>) -> &'a [Json<'a>] {
    let fields_of = |schema: &'a Json<'a>| schema.field("fields").map(Json::items);
    let own = schema.and_then(fields_of).unwrap_or_default();
    let before = own.iter().find(|field| field.text("field").or(field.text("name")) == Some("before"));
    let in_avro_union = |field: &'a Json<'a>| field.field("type")?.items().iter().find_map(fields_of);
    before.and_then(|field| fields_of(field).or_else(|| in_avro_union(field))).unwrap_or(own)
}

/// An array or a struct has so many forms of being empty that none counts as real.
fn is_zero(value: &Json<'_>) -> bool {
    match value {
        Json::Bool(value) => !value,
        Json::Number(_) => value.canonical_text().is_ok_and(|text| text == "0"),
        Json::String(text) => {
            let is_decimal_zero =
                text.strip_prefix("0.").is_some_and(|digits| digits.bytes().all(|digit| digit == b'0'));
            is_decimal_zero || ZEROS.contains(&text.as_ref())
        }
        Json::Null | Json::Array { .. } | Json::Object { .. } => true,
    }
}

/// A default is still in its encoding, so one of another JSON type than the decoded value may be the same.
fn may_be_default(value: &Json<'_>, field: &Json<'_>) -> bool {
    let default = field.field("default").filter(|default| **default != Json::Null);
    default.is_some_and(|default| {
        std::mem::discriminant(default) != std::mem::discriminant(value)
            || default.canonical_text() == value.canonical_text()
    })
}

/// Whether a message in Kafka Connect's JSON has its default in a column that may be NULL.
pub(crate) fn may_send_null_as_default(decoder: &Decoder, message: &Message) -> bool {
    let text = decoder.schema_text(message).unwrap_or_default();
    let Some(json) = Json::parse(&text).ok().filter(connect::is_envelope) else { return false };
    let Some(payload) = json.field("payload") else { return false };
    let row = payload.field("after").unwrap_or(payload);
    row_fields(json.field("schema")).iter().any(|field| {
        let value = field.text("field").and_then(|name| row.field(name));
        field.field("optional") == Some(&Json::Bool(true))
            && value.is_some()
            && value == field.field("default")
    })
}
