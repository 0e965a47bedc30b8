//! What a field's JSON stands for: by its logical type or, where the producer sent no schema, by its column.
//!
//! The host fits what comes out of here to its column, so most values need nothing.

mod bits;
mod labels;
mod lists;
mod time;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_sdk::sql::{Column, ColumnKind};
use keylane_sdk::{Failure, Record, Value};
use serde::de::IgnoredAny;

/// Debezium and Maxwell send the `YEAR` 0000 as this, which no such column has.
const ZERO_YEAR: i64 = 1_900;

/// What says of a record's values what they are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin<'a> {
    /// Nothing, since it is plain JSON or raw bytes.
    Plain,
    /// The message's schema.
    Schema,
    /// The table that it was captured from.
    Table,
    /// This format, whose producer had types and didn't send them.
    Schemaless(&'a str),
}

/// The types of one record.
pub struct Typing<'a> {
    record: &'a Record,
    pub origin: Origin<'a>,
}

impl<'a> Typing<'a> {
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
        let place = types.binary_search_by(|(name, _)| name.as_str().cmp(field)).ok()?;
        Some(&types[place].1)
    }

    /// From the extension that the host has for a selector.
    pub fn of_selector(&self, name: &str) -> Option<&'a str> {
        extension(self.record, name)
    }

    pub fn convert(&self, value: Value, logical: Option<&str>, column: &Column) -> Result<Value, Failure> {
        let place = Place { kind: column.kind, sql_type: &column.sql_type };
        let converted = convert(value, logical, self.origin, place);
        converted.map_err(|why| format!("column `{}` ({}): {why}", column.name, column.sql_type).into())
    }
}

pub fn extension<'a>(record: &'a Record, name: &str) -> Option<&'a str> {
    record.extensions.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

/// Where a value goes: a column, or an item of an array.
#[derive(Clone, Copy)]
struct Place<'a> {
    kind: ColumnKind,
    sql_type: &'a str,
}

impl Place<'_> {
    /// Whether it has one of the types that the WIT has no kind for, whose name starts so.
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
    place: Place<'_>,
) -> Result<Value, String> {
    let is_schemaless = matches!(origin, Origin::Schemaless(_));
    Ok(match (value, logical, place.kind) {
        (Value::Text(text), Some("bytes"), _) if place.is_bit_string() => {
            bits::spell(&base64(&text)?, place.sql_type)
        }
        (Value::Text(text), Some("bytes"), _) => Value::Bytes(base64(&text)?),
        (Value::Text(text), _, ColumnKind::Bytes) if is_schemaless => Value::Bytes(base64(&text)?),
        (Value::Text(text), Some("json"), _) => Value::Json(text),
        (Value::Text(text), None, ColumnKind::Json) if is_document(&text, origin, place) => Value::Json(text),
        (Value::Text(text), ..)
            if origin != Origin::Plain && labels::may_have_escapes(&text, place.sql_type) =>
        {
            Value::Text(labels::unescaped(&text, place.sql_type))
        }
        // Canal's has a character for each byte.
        (Value::Text(text), Some("geometry"), ColumnKind::Other | ColumnKind::Bytes) => {
            let bytes = text.chars().map(u8::try_from).collect::<Result<_, _>>();
            Value::Bytes(bytes.map_err(|_| "it is not a geometry as Canal sends one")?)
        }
        (Value::Text(text), Some("timestamp"), ColumnKind::Timestamp) => {
            time::timestamp(text, place.sql_type)
        }
        (Value::Json(parts), Some("time-parts"), kind)
            if !matches!(kind, ColumnKind::Json | ColumnKind::Text) =>
        {
            Value::Text(time::from_parts(&parts, kind)?)
        }
        (Value::Json(list), ..) if list.starts_with('[') => lists::convert(list, logical, origin, place)?,
        (value, Some("bits"), _) if place.is_bit_string() => bits::from_number(value, place.sql_type),
        (value, Some("interval"), kind) if kind == ColumnKind::Time || place.is_other("interval") => {
            time::interval(value, place.sql_type)
        }
        // Maxwell 1.22 adds bits up in a signed integer of 32.
        (Value::Integer(number @ ..0), ..)
            if origin == Origin::Schemaless("maxwell") && place.sql_type == "bit(32)" =>
        {
            Value::Integer(number + (1 << 32))
        }
        (Value::Integer(ZERO_YEAR), ..)
            if place.sql_type.starts_with("year")
                && (logical == Some("year") || origin == Origin::Schemaless("maxwell")) =>
        {
            Value::Integer(0)
        }
        (Value::Text(text), ..)
            if matches!(origin, Origin::Schemaless("debezium" | "connect-json"))
                && may_be_base64(&text, place) =>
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

/// Whether a string with no logical type is a JSON document's text, and not a string to keep in one. MariaDB's JSON
/// is text with a check, so no connector says that it is JSON. Maxwell sends MySQL's as the document itself.
fn is_document(text: &str, origin: Origin<'_>, place: Place<'_>) -> bool {
    let is_checked_text = !place.sql_type.starts_with("json");
    let is_json = || serde_json::from_str::<IgnoredAny>(text).is_ok();
    match origin {
        Origin::Plain => false,
        Origin::Schemaless("debezium") => true,
        Origin::Table => is_checked_text || is_json(),
        Origin::Schema | Origin::Schemaless(_) => is_checked_text && is_json(),
    }
}

/// Base64 such as `1234` or `+12e` reads as a number too. As a string, a decimal has all of its scale and no exponent.
fn may_be_base64(text: &str, place: Place<'_>) -> bool {
    let is_whole = text.bytes().all(|byte| byte.is_ascii_digit());
    let is_suspect = match place.kind {
        ColumnKind::Decimal => !is_whole || (place.sql_type.contains(',') && !place.sql_type.contains(",0)")),
        ColumnKind::Integer => place.sql_type.starts_with("bit"),
        _ => place.is_other("money"),
    };
    is_suspect && text.len() <= 40 && !text.ends_with("Infinity") && BASE64_STANDARD.decode(text).is_ok()
}
