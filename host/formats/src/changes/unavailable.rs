//! Debezium's placeholder for a value that it couldn't read, such as an unchanged TOASTed one in PostgreSQL.

use std::sync::LazyLock;

use bytes::Bytes;
use keylane_core::value::json::Json;

use crate::document::logical::{Logical, MICROSECOND, MILLISECOND, Raw};
use crate::document::writer::JsonWriter;
use crate::reader::SourceWarning;

pub(crate) const LOST_IN_KEY_CHANGE: SourceWarning = SourceWarning::new(
    "a row's primary key has changed, and the connector did not send its large, TOASTed values, so the new row lacks \
     them. Set REPLICA IDENTITY FULL on the source table, and snapshot that row again",
);

const PLACEHOLDER: &str = "__debezium_unavailable_value";

/// The placeholder's forms in a column of text, of bytes, of UUIDs, and of hstore.
const SPELLINGS: [&str; 4] = [
    PLACEHOLDER,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
];

/// In an array of integers, the placeholder is its own bytes. These are such arrays once a logical type has
/// turned the integers into dates or times.
static TYPED_ARRAYS: LazyLock<Vec<Bytes>> = LazyLock::new(|| {
    let units = [MILLISECOND, MICROSECOND, 1];
    let types = units
        .into_iter()
        .flat_map(|unit| [Logical::Time(unit), Logical::Timestamp(unit)])
        .chain([Logical::Date]);
    let array = |logical: Logical| {
        let mut out = JsonWriter::new(1_024);
        out.array(PLACEHOLDER.bytes(), |out, byte| logical.write(Raw::Integer(byte.into()), out)).ok()?;
        Some(out.finish())
    };
    types.filter_map(array).collect()
});

/// A row without its unavailable columns.
pub(crate) struct Row<'a> {
    pub json: Json<'a>,
    pub text: Bytes,
}

/// Removes the unavailable columns. Returns `None` if the row has none.
pub(crate) fn remove_from<'a>(row: &Json<'a>) -> Result<Option<Row<'a>>, String> {
    let is_unavailable = |value: &Json<'_>| is_untyped_placeholder(value) || is_typed_placeholder(value);
    if !row.fields().iter().any(|(_, value)| is_unavailable(value)) {
        return Ok(None);
    }
    let json = without(row, is_unavailable);
    let text = JsonWriter::copy(json.fields().iter().map(|(name, value)| (name.as_ref(), value)))?;
    Ok(Some(Row { json, text }))
}

/// The row from which a change event's digest is computed. Store format 1 treated typed placeholders as data, and
/// digests must not change.
pub(crate) fn row_for_digest<'a>(row: &Json<'a>) -> Json<'a> {
    without(row, is_untyped_placeholder)
}

/// The result is only for looking up fields: its `text` is empty.
fn without<'a>(row: &Json<'a>, is_unwanted: impl Fn(&Json<'_>) -> bool) -> Json<'a> {
    let fields = row.fields().iter().filter(|(_, value)| !is_unwanted(value));
    Json::Object { text: "", fields: fields.cloned().collect() }
}

fn is_untyped_placeholder(value: &Json<'_>) -> bool {
    let is_byte =
        |(item, byte): (&Json<'_>, u8)| matches!(item, Json::Number(text) if text.parse() == Ok(byte));
    match value {
        Json::String(text) => SPELLINGS.contains(&text.as_ref()),
        Json::Array { items, .. } if let [only] = &items[..] => is_untyped_placeholder(only),
        Json::Array { items, .. } => {
            items.len() == PLACEHOLDER.len() && items.iter().zip(PLACEHOLDER.bytes()).all(is_byte)
        }
        Json::Object { .. } => value.field(PLACEHOLDER).is_some(),
        _ => false,
    }
}

fn is_typed_placeholder(value: &Json<'_>) -> bool {
    matches!(value, Json::Array { text, items }
        if items.len() == PLACEHOLDER.len() && TYPED_ARRAYS.iter().any(|array| array == text.as_bytes()))
}
