//! Values that Kafka Connect and Debezium make up, where a column is NULL or PostgreSQL has not logged it.

use keylane_core::Message;
use keylane_core::contract::Effect;
use keylane_core::contract::selector::Selector;
use keylane_core::record::context::Placeholders;
use keylane_core::value::json::Json;

use crate::document::connect;
use crate::reader::{Reader, SchemaRequest, SourceWarning};

const REPLICA_IDENTITY: SourceWarning = SourceWarning::new(
    "the pipeline reads columns outside the source table's primary key, and PostgreSQL doesn't log their old values. \
     The filter lets every delete through, and a change whose key needs them is held. Set REPLICA IDENTITY FULL on \
     the source table",
);

const NULL_AS_DEFAULT: SourceWarning = SourceWarning::new(
    "a column that may be NULL has a default, and Kafka Connect sends its NULL as that default. Make sure that the \
     connector has value.converter.replace.null.with.default=false",
);

/// What Debezium sends for a NOT NULL column without a default, for the types that are decoded to text.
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

/// What is known about a row's state before an update or a delete.
#[derive(Default)]
pub(crate) struct OldRow<'d> {
    pub placeholders: Placeholders,
    /// A part of the contract's key whose old value is unknown, since there is no old row.
    pub unlogged_key: Option<&'d Selector>,
}

/// Finds the old values that PostgreSQL may not have logged. The Kafka key names the primary key's columns, which are
/// always logged. A table without a primary key logs whole rows.
pub(crate) fn examine<'d>(
    reader: &'d Reader,
    message: &Message,
    before: Option<&Json<'_>>,
) -> Result<OldRow<'d>, SchemaRequest> {
    let sent = reader.plan.sent();
    // An external plugin may name the resource that it deletes by any column of the old row.
    let selects_old_values = reader.contract.effect == Effect::External && before.is_some();
    let selected = reader.contract.select.iter().filter(|_| selects_old_values);
    let mut columns_read =
        sent.identifying.iter().chain(reader.filtered()).chain(selected).filter_map(column).peekable();
    if columns_read.peek().is_none() {
        return Ok(OldRow::default());
    }
    let Some(key_text) = reader.key_text(message)? else { return Ok(OldRow::default()) };
    let key = Json::parse(&key_text).unwrap_or_else(|_| Json::String(String::from_utf8_lossy(&key_text)));
    let is_outside_key = |name: &str| match &key {
        Json::Object { .. } => key.field(name).is_none(),
        // A transform has replaced the key's struct with its only column.
        scalar => before
            .and_then(|row| row.field(name))
            .is_some_and(|value| value.canonical_text() != scalar.canonical_text()),
    };
    if !columns_read.any(is_outside_key) {
        return Ok(OldRow::default());
    }

    if let Some(row) = before {
        return Ok(OldRow { placeholders: find(row, is_outside_key, reader, message), unlogged_key: None });
    }
    reader.warnings.raise(REPLICA_IDENTITY);
    let unlogged_key = sent.key.iter().find(|selector| column(selector).is_some_and(is_outside_key));
    Ok(OldRow { unlogged_key, ..OldRow::default() })
}

/// The source column that `selector` reads. Fields that start with two underscores were added by a transform.
fn column(selector: &Selector) -> Option<&str> {
    selector.value_field().filter(|name| !name.starts_with("__"))
}

fn find(
    row: &Json<'_>,
    is_outside_key: impl Fn(&str) -> bool,
    reader: &Reader,
    message: &Message,
) -> Placeholders {
    let schema_text = reader.schema_text(message).unwrap_or_default();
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
    // Without a schema, any value may be a default. An empty key column is then taken as a placeholder, since a real key is rarely empty.
    let is_empty = |name: &str| is_outside_key(name) && row.text(name) == Some("");
    placeholders.fill_the_row |=
        fields.is_empty() && reader.plan.sent().key.iter().filter_map(column).any(is_empty);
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

/// Every array and struct counts as a possible placeholder, because their empty values have too many forms.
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

/// The schema's default has not been decoded. So if its JSON type differs from the value's, the two may still be equal.
fn may_be_default(value: &Json<'_>, field: &Json<'_>) -> bool {
    let default = field.field("default").filter(|default| **default != Json::Null);
    default.is_some_and(|default| {
        std::mem::discriminant(default) != std::mem::discriminant(value)
            || default.canonical_text() == value.canonical_text()
    })
}

pub(crate) fn warn_of_null_as_default(reader: &Reader, message: &Message) {
    if may_send_null_as_default(reader, message) {
        reader.warnings.raise(NULL_AS_DEFAULT);
    }
}

/// Whether a message in Kafka Connect's JSON has a nullable column whose value equals the column's default.
fn may_send_null_as_default(reader: &Reader, message: &Message) -> bool {
    let text = reader.schema_text(message).unwrap_or_default();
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
