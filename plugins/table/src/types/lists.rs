//! Lists whose items have a logical type.

use std::fmt::Write;

use keylane_sdk::Value;
use keylane_sdk::sql::ColumnKind;
use keylane_syntax::postgres::quote_element;

use super::{ColumnType, Origin, labels};

pub fn convert(
    list: String,
    logical: Option<&str>,
    origin: Origin<'_>,
    target: ColumnType<'_>,
) -> Result<Value, String> {
    let logical = match (logical.and_then(|logical| logical.strip_suffix("[]")), origin, target.sql_type) {
        (None, Origin::Schemaless("debezium" | "connect" | "connect-json"), "bytea[]") => Some("bytes"),
        (None, Origin::Schemaless("debezium"), "json[]" | "jsonb[]") => Some("json"),
        (logical, ..) => logical,
    };
    match (logical, target.sql_type.strip_suffix("[]"), target.kind) {
        (Some(logical), Some(item_type), ColumnKind::Other) => {
            array(&list, logical, item_type).map(Value::Text)
        }
        (Some("json"), _, ColumnKind::Json) => documents(&list).map(Value::Json),
        _ if origin == Origin::Schemaless("maxwell") && target.sql_type.starts_with("set(") => {
            Ok(Value::Text(labels::unescaped(&strings::<String>(&list)?.join(","), target.sql_type)))
        }
        _ => Ok(Value::Json(list)),
    }
}

fn strings<T: serde::de::DeserializeOwned>(list: &str) -> Result<Vec<T>, &'static str> {
    serde_json::from_str(list).map_err(|_| "the value is not a list of strings")
}

/// Joins a list of JSON texts into one JSON array.
fn documents(list: &str) -> Result<String, String> {
    let document = |item: Option<String>| match item {
        None => Ok("null".to_owned()),
        Some(text) => serde_json::from_str(&text).map(|_: serde::de::IgnoredAny| text),
    };
    let documents = strings(list)?.into_iter().map(document).collect::<Result<Vec<_>, _>>();
    Ok(format!("[{}]", documents.map_err(|error| format!("an item is not JSON: {error}"))?.join(",")))
}

/// Writes a PostgreSQL array literal. A JSON list can't hold bytes, or tell NULL from the document `null`.
fn array(list: &str, logical: &str, item_type: &str) -> Result<String, String> {
    let items: Vec<Value> = serde_json::from_str(list).map_err(|error| error.to_string())?;
    let target = ColumnType { kind: ColumnKind::Other, sql_type: item_type };
    let format_item = |item| {
        let text = match super::convert(item, Some(logical), Origin::Schema, target)? {
            Value::Null => return Ok("NULL".to_owned()),
            Value::Bytes(bytes) if item_type == "bytea" => {
                bytes.iter().fold(r"\x".to_owned(), |mut hex, byte| {
                    let _ = write!(hex, "{byte:02x}");
                    hex
                })
            }
            // Debezium sends the text of a type that it doesn't know, such as a domain, as bytes.
            Value::Bytes(bytes) => String::from_utf8(bytes).map_err(|_| "the bytes are not UTF-8 text")?,
            Value::Text(text) | Value::Json(text) | Value::Decimal(text) => text,
            Value::Integer(number) => number.to_string(),
            _ => return Err(format!("an item is not of the type {logical}")),
        };
        Ok(quote_element(&text))
    };
    Ok(format!("{{{}}}", items.into_iter().map(format_item).collect::<Result<Vec<_>, String>>()?.join(",")))
}
