//! Debezium's placeholder for a value that it couldn't read, such as an unchanged TOASTed one in PostgreSQL.

use std::sync::LazyLock;

use bytes::Bytes;
use keylane_core::value::json::Json;

use crate::logical::{Logical, MICROSECOND, MILLISECOND, Raw};
use crate::write::Out;

const PLACEHOLDER: &str = "__debezium_unavailable_value";

/// How that reads in a column of text, of bytes, of UUIDs, and of hstore.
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
        let mut out = Out::new(1_024);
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

/// `None` if the row has no such column.
pub(super) fn remove_from<'a>(row: &Json<'a>) -> Result<Option<Row<'a>>, String> {
    let is_unavailable = |value: &Json<'_>| is_untyped_placeholder(value) || is_typed_placeholder(value);
    if !row.fields().iter().any(|(_, value)| is_unavailable(value)) {
        return Ok(None);
    }
    let json = without(row, is_unavailable);
    let text = Out::copy(json.fields().iter().map(|(name, value)| (name.as_ref(), value)))?;
    Ok(Some(Row { json, text }))
}

/// An envelope's row as it is digested. The digests in format 1 took typed placeholders for data.
pub(super) fn as_format_1_read<'a>(row: &Json<'a>) -> Json<'a> {
    without(row, is_untyped_placeholder)
}

/// The result is for looking up fields, and has no text of its own.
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
