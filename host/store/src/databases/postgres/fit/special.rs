//! The types that only PostgreSQL has, and whose values must be checked or converted.

use std::collections::BTreeMap;

use keylane_core::sql::Value;
use keylane_core::text::quote;
use keylane_core::value::number::Decimal;
use keylane_syntax::postgres::quote_element;
use serde_json::value::RawValue;

use super::figures::{self, Figure};
use super::interval;
use crate::target::fit::{into_text, too_long};

/// A longer `name` would be truncated.
const MAX_NAME_BYTES: usize = 63;

const AMBIGUOUS: &str = "a number is ambiguous there; send text such as PT90S or 0101. From Debezium, set \
                         value.converter.schemas.enable=true";

#[derive(Clone, Copy)]
pub(crate) enum SpecialType {
    Interval,
    /// The minimum and the maximum number of bits.
    Bits(usize, usize),
    Hstore,
    Name,
    /// `"char"`, which keeps the first byte of anything.
    Byte,
    Figure(Figure),
    Postgis,
}

impl SpecialType {
    pub fn named(name: &str, length: Option<usize>, is_varying: bool) -> Option<Self> {
        Some(match name {
            "interval" => Self::Interval,
            "bit" | "\"bit\"" => {
                Self::Bits(length.filter(|_| !is_varying).unwrap_or(0), length.unwrap_or(usize::MAX))
            }
            "hstore" => Self::Hstore,
            "name" => Self::Name,
            "\"char\"" => Self::Byte,
            "geometry" | "geography" => Self::Postgis,
            _ => Self::Figure(Figure::named(name)?),
        })
    }

    pub fn fit(self, value: Value) -> Result<String, String> {
        let text = match (self, value) {
            (Self::Interval | Self::Bits(..), Value::Integer(_) | Value::Decimal(_) | Value::Float(_)) => {
                return Err(AMBIGUOUS.into());
            }
            (Self::Bits(..), Value::Boolean(bit)) => u8::from(bit).to_string(),
            (Self::Figure(figure), Value::Json(json)) => return figure.format(&json),
            (Self::Postgis, Value::Json(json)) => return Ok(figures::for_postgis(&json)),
            (_, value) => into_text(value)?,
        };
        let is_octal =
            || text.len() == 4 && text.starts_with('\\') && u8::from_str_radix(&text[1..], 8).is_ok();
        match self {
            Self::Interval if Decimal::parse(text.trim()).is_some() => Err(AMBIGUOUS.into()),
            Self::Interval if interval::would_round(&text) => {
                Err(format!("{} would be rounded", quote(&text)))
            }
            Self::Bits(min, max) => match bit_count(&text) {
                Some(count) if (min..=max).contains(&count) => Ok(text),
                Some(count) => {
                    Err(format!("{} has {count} bits, which is not the column's length", quote(&text)))
                }
                None => Err(format!("{} is not a bit string such as 0101", quote(&text))),
            },
            Self::Hstore if let Some(pairs) = hstore(&text) => Ok(pairs),
            Self::Name if text.len() > MAX_NAME_BYTES => Err(too_long(&text)),
            Self::Byte if text.len() > 1 && !is_octal() => Err(too_long(&text)),
            _ => Ok(text),
        }
    }
}

/// The length of a bit string such as `0101`, `b0101` or `x1F`.
fn bit_count(text: &str) -> Option<usize> {
    if let Some(digits) = text.strip_prefix(['x', 'X']) {
        return digits.bytes().all(|digit| digit.is_ascii_hexdigit()).then_some(4 * digits.len());
    }
    let digits = text.strip_prefix(['b', 'B']).unwrap_or(text);
    digits.bytes().all(|digit| matches!(digit, b'0' | b'1')).then_some(digits.len())
}

/// Converts a JSON object. A value that is not a string is stored as its JSON text.
fn hstore(json: &str) -> Option<String> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
    let pair = |(name, value): (&String, &&RawValue)| {
        let text = serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()));
        format!("{}=>{}", quote_element(name), text.as_deref().map_or("NULL".to_owned(), quote_element))
    };
    Some(fields.iter().map(pair).collect::<Vec<_>>().join(","))
}
