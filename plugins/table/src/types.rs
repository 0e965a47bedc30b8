//! What a field's text stands for: by its logical type or, where the producer sent no schema, by its column.
//!
//! Numbers, dates and times need nothing here, since the host fits those to their columns.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_sdk::sql::{Column, ColumnKind};
use keylane_sdk::{Failure, Record, Value};

pub fn convert(value: Value, field: &str, record: &Record, column: &Column) -> Result<Value, Failure> {
    let place = record.field_types.binary_search_by(|(name, _)| name.as_str().cmp(field));
    let logical = place.ok().map(|place| record.field_types[place].1.as_str());
    let schemaless =
        record.extensions.iter().find(|(name, _)| name == "schemaless").map(|(_, format)| format.as_str());
    let refuse = |why: &str| format!("column `{}` ({}): {why}", column.name, column.sql_type);
    Ok(match (value, logical, schemaless, column.kind) {
        (Value::Text(text), Some("bytes"), ..) | (Value::Text(text), _, Some(_), ColumnKind::Bytes) => {
            Value::Bytes(BASE64_STANDARD.decode(text).map_err(|_| refuse("the bytes are not in base64"))?)
        }
        (Value::Text(text), Some("json"), ..)
        | (Value::Text(text), _, Some("debezium"), ColumnKind::Json) => Value::Json(text),
        (Value::Json(list), _, Some("maxwell"), ColumnKind::Text) if column.sql_type.starts_with("set(") => {
            let members: Vec<String> =
                serde_json::from_str(&list).map_err(|_| refuse("it is not a list of strings"))?;
            Value::Text(members.join(","))
        }
        (Value::Text(text), _, Some("debezium" | "connect-json"), _) if may_be_base64(&text, column) => {
            let advice =
                "set value.converter.schemas.enable=true, or for a decimal decimal.handling.mode=string";
            return Err(
                refuse(&format!("{text:?} may be a number or base64; on the connector, {advice}")).into()
            );
        }
        (value, ..) => value,
    })
}

/// Base64 such as `1234` or `+12e` reads as a number too. As a string, a decimal has all of its scale and no exponent.
fn may_be_base64(text: &str, column: &Column) -> bool {
    let is_whole = text.bytes().all(|byte| byte.is_ascii_digit());
    let is_suspect = match column.kind {
        ColumnKind::Decimal => {
            !is_whole || (column.sql_type.contains(',') && !column.sql_type.contains(",0)"))
        }
        ColumnKind::Integer => column.sql_type.starts_with("bit"),
        _ => false,
    };
    is_suspect && text.len() <= 40 && BASE64_STANDARD.decode(text).is_ok()
}
