//! Converts a field's JSON according to its logical type or, if the producer sent no schema, to its column's type.
//!
//! The host then fits each value to its column, so most values need no conversion here.

mod bits;
mod labels;
mod lists;
mod time;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
pub use keylane_parts::record::extension;
use keylane_sdk::sql::{Column, ColumnKind};
use keylane_sdk::{Failure, Record, Value};
use serde::de::IgnoredAny;

/// Debezium and Maxwell send the `YEAR` 0000 as this number, which is not a valid `YEAR`.
const ZERO_YEAR: i64 = 1_900;

/// Where a record's type information comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin<'a> {
    /// There is none: the record is plain JSON or raw bytes.
    Plain,
    /// The message's schema.
    Schema,
    /// The table that the record was captured from.
    Table,
    /// The producer of this format had types, but didn't send them.
    Schemaless(&'a str),
}

/// The types of one record.
pub struct RecordTypes<'a> {
    record: &'a Record,
    pub origin: Origin<'a>,
}

impl<'a> RecordTypes<'a> {
    pub fn of(record: &'a Record) -> Self {
        let origin = match (extension(record, "schema"), extension(record, "schemaless")) {
            (Some("table"), _) => Origin::Table,
            (Some(_), _) => Origin::Schema,
            (None, format) => format.map_or(Origin::Plain, Origin::Schemaless),
        };
        Self { record, origin }
    }

    pub fn of_field(&self, field: &str) -> Option<&'a str> {
        let types = &self.record.field_types;
        let index = types.binary_search_by(|(name, _)| name.as_str().cmp(field)).ok()?;
        Some(&types[index].1)
    }

    /// The logical type that the host gives in the extension `name`.
    pub fn of_selector(&self, name: &str) -> Option<&'a str> {
        extension(self.record, name)
    }

    pub fn convert(&self, value: Value, logical: Option<&str>, column: &Column) -> Result<Value, Failure> {
        let target = ColumnType { kind: column.kind, sql_type: &column.sql_type };
        let converted = convert(value, logical, self.origin, target);
        converted.map_err(|reason| format!("column `{}` ({}): {reason}", column.name, column.sql_type).into())
    }
}

/// Where a value goes: a column, or an item of an array.
#[derive(Clone, Copy)]
struct ColumnType<'a> {
    kind: ColumnKind,
    sql_type: &'a str,
}

impl ColumnType<'_> {
    /// Whether the WIT has no kind for this type, and the type's name starts with `start`.
    fn is_other(&self, start: &str) -> bool {
        self.kind == ColumnKind::Other && self.sql_type.starts_with(start) && !self.sql_type.ends_with("[]")
    }

    fn is_bit_string(&self) -> bool {
        self.is_other("bit(") || self.is_other("bit varying")
    }
}

fn convert(
    value: Value,
    logical: Option<&str>,
    origin: Origin<'_>,
    target: ColumnType<'_>,
) -> Result<Value, String> {
    let is_schemaless = matches!(origin, Origin::Schemaless(_));
    Ok(match (value, logical, target.kind) {
        (Value::Text(text), Some("bytes"), _) if target.is_bit_string() => {
            bits::from_bytes(&base64(&text)?, target.sql_type)
        }
        (Value::Text(text), Some("bytes"), _) => Value::Bytes(base64(&text)?),
        (Value::Text(text), _, ColumnKind::Bytes) if is_schemaless => Value::Bytes(base64(&text)?),
        (Value::Text(text), Some("json"), _) => Value::Json(text),
        (Value::Text(text), None, ColumnKind::Json) if is_document(&text, origin, target) => {
            Value::Json(text)
        }
        (Value::Text(text), ..)
            if origin != Origin::Plain && labels::may_have_escapes(&text, target.sql_type) =>
        {
            Value::Text(labels::unescaped(&text, target.sql_type))
        }
        // Canal sends a geometry as one character for each byte.
        (Value::Text(text), Some("geometry"), ColumnKind::Other | ColumnKind::Bytes) => {
            let bytes = text.chars().map(u8::try_from).collect::<Result<_, _>>();
            Value::Bytes(bytes.map_err(|_| "the value is not a geometry in Canal's format")?)
        }
        (Value::Text(text), Some("timestamp"), ColumnKind::Timestamp) => {
            time::timestamp(text, target.sql_type)
        }
        // Without its `Z`, the host reads the time in the pipeline's zone.
        (Value::Text(text), Some("local-timestamp"), _) => match time::timestamp(text, target.sql_type) {
            Value::Text(text) => text.trim_end_matches('Z').into(),
            other => other,
        },
        (Value::Json(parts), Some("time-parts"), kind)
            if !matches!(kind, ColumnKind::Json | ColumnKind::Text) =>
        {
            Value::Text(time::from_parts(&parts, kind)?)
        }
        (Value::Json(list), ..) if list.starts_with('[') => lists::convert(list, logical, origin, target)?,
        (value, Some("bits"), _) if target.is_bit_string() => bits::from_number(value, target.sql_type),
        (value, Some("interval"), kind) if kind == ColumnKind::Time || target.is_other("interval") => {
            time::interval(value, target.sql_type)
        }
        // Maxwell 1.22 reads bits into a signed 32-bit integer.
        (Value::Integer(number @ ..0), ..)
            if origin == Origin::Schemaless("maxwell") && target.sql_type == "bit(32)" =>
        {
            Value::Integer(number + (1 << 32))
        }
        (Value::Integer(ZERO_YEAR), ..)
            if target.sql_type.starts_with("year")
                && (logical == Some("year") || origin == Origin::Schemaless("maxwell")) =>
        {
            Value::Integer(0)
        }
        (Value::Text(text), ..)
            if matches!(origin, Origin::Schemaless("debezium" | "connect" | "connect-json"))
                && may_be_base64(&text, target) =>
        {
            return Err(format!(
                "{text:?} may be a number or base64; on the connector, set value.converter.schemas.enable=true, or for \
                 a decimal decimal.handling.mode=string"
            ));
        }
        (value, ..) => value,
    })
}

fn base64(text: &str) -> Result<Vec<u8>, &'static str> {
    BASE64_STANDARD.decode(text).map_err(|_| "the bytes are not in base64")
}

/// Whether a string with no logical type is the text of a JSON document, as opposed to a JSON string. MariaDB's
/// JSON is text with a check, so no connector marks it as JSON. Maxwell sends MySQL's JSON as the document itself.
fn is_document(text: &str, origin: Origin<'_>, target: ColumnType<'_>) -> bool {
    let is_checked_text = !target.sql_type.starts_with("json");
    let is_json = || serde_json::from_str::<IgnoredAny>(text).is_ok();
    match origin {
        Origin::Plain => false,
        Origin::Schemaless("debezium") => true,
        Origin::Table => is_checked_text || is_json(),
        Origin::Schema | Origin::Schemaless(_) => is_checked_text && is_json(),
    }
}

/// Base64 such as `1234` or `+12e` reads as a number too. A decimal that is sent as a string has all of
/// its column's decimals, and no exponent.
fn may_be_base64(text: &str, target: ColumnType<'_>) -> bool {
    let is_whole = text.bytes().all(|byte| byte.is_ascii_digit());
    let is_suspect = match target.kind {
        ColumnKind::Decimal => {
            !is_whole || (target.sql_type.contains(',') && !target.sql_type.contains(",0)"))
        }
        ColumnKind::Integer => target.sql_type.starts_with("bit"),
        _ => target.is_other("money"),
    };
    is_suspect && text.len() <= 40 && !text.ends_with("Infinity") && BASE64_STANDARD.decode(text).is_ok()
}
