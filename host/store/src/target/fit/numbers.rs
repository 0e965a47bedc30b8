//! Integers and decimals, which are never rounded.

use keylane_core::sql::Value;
use keylane_core::value::number::Decimal;

/// Which numbers a database can store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbers {
    /// Only 64-bit integers and doubles, even in a decimal column.
    IntegerOrDouble,
    /// Exact decimals of a limited length.
    Finite,
    /// Exact decimals of almost any length, with their trailing zeros, and also NaN and the infinities.
    Unbounded,
}

/// A double keeps every number of up to this many digits.
pub(super) const EXACT_DOUBLE_DIGITS: usize = 15;

pub(super) const OUT_OF_RANGE: &str = "is out of range";
pub(super) const TOO_MANY_DECIMALS: &str = "has more digits after the point than the column keeps";
pub(super) const NOT_A_NUMBER: &str = "is not a number. If it is base64 from Kafka Connect or Debezium, set \
                            value.converter.schemas.enable=true, or for a decimal decimal.handling.mode=string";

/// The column types that store whole numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Whole {
    Integer,
    Boolean,
    /// A `YEAR` column, which would read 26 as 2026.
    Year,
    /// `BIT` and `oid`, which would store a negative number's two's complement.
    Unsigned,
    /// `BIGINT UNSIGNED`.
    Unsigned64,
}

impl Whole {
    pub fn read(self, text: &str, numbers: Numbers) -> Result<Value, &'static str> {
        match self {
            Self::Boolean if text.eq_ignore_ascii_case("true") => Ok(Value::Integer(1)),
            Self::Boolean if text.eq_ignore_ascii_case("false") => Ok(Value::Integer(0)),
            _ => exact(text, Some(0), numbers),
        }
    }

    pub fn check(self, number: i64) -> Result<Value, String> {
        let reason = match self {
            Self::Year if number != 0 && !(1_901..=2_155).contains(&number) => {
                "is not a year from 1901 to 2155, or 0"
            }
            Self::Unsigned if number < 0 => "is negative",
            Self::Unsigned64 if number < 0 => {
                "is out of range. If it is from Debezium, set bigint.unsigned.handling.mode=precise"
            }
            _ => return Ok(Value::Integer(number)),
        };
        Err(format!("{number} {reason}"))
    }
}

pub(super) fn decimal(text: &str, scale: Option<u32>, numbers: Numbers) -> Result<Value, &'static str> {
    exact(text, scale, numbers).or_else(|reason| match non_finite(text, numbers) {
        Some(special) => special.map(|name| Value::Text(name.into())),
        None => Err(reason),
    })
}

pub(crate) fn exact(text: &str, scale: Option<u32>, numbers: Numbers) -> Result<Value, &'static str> {
    let number = Decimal::parse(text).ok_or(NOT_A_NUMBER)?;
    // Trailing zeros are stored only if the column has no scale of its own.
    let keeps_zeros = scale.is_none() && numbers == Numbers::Unbounded;
    match (number.to_integer().and_then(|whole| whole.try_into().ok()), scale) {
        _ if keeps_zeros && !text.contains(['e', 'E']) => Ok(Value::Decimal(text.into())),
        (Some(whole), _) => Ok(Value::Integer(whole)),
        (_, Some(0)) if number.scale() > 0 => Err("is not a whole number"),
        (_, Some(scale)) if number.scale() > scale.into() => Err(TOO_MANY_DECIMALS),
        _ if numbers == Numbers::IntegerOrDouble
            && (number.precision() > EXACT_DOUBLE_DIGITS || scale == Some(0)) =>
        {
            Err("has more digits than this database keeps in a number; use a TEXT column")
        }
        // A database with unbounded numbers has room for far more digits, and reads an exponent exactly.
        _ => (number.to_plain().or_else(|| (numbers == Numbers::Unbounded).then(|| text.to_owned())))
            .map(Value::Decimal)
            .ok_or(OUT_OF_RANGE),
    }
}

/// Translates the name of NaN or an infinity from JSON, Java, Rust or Debezium to the name in SQL.
pub(super) fn non_finite(text: &str, numbers: Numbers) -> Option<Result<&'static str, &'static str>> {
    let is_one_of = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(text));
    let name = match () {
        () if is_one_of(&["NaN"]) => "NaN",
        () if is_one_of(&["Infinity", "+Infinity", "inf", "POSITIVE_INFINITY"]) => "Infinity",
        () if is_one_of(&["-Infinity", "-inf", "NEGATIVE_INFINITY"]) => "-Infinity",
        () => return None,
    };
    Some(if numbers == Numbers::Unbounded { Ok(name) } else { Err("is not a number that this database has") })
}
