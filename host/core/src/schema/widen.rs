//! The type of a new column, and which type a column may be widened to.
//!
//! A size that a schema declares widens a column at once. If the schema gives no size, or there is no schema, a column
//! is widened only for a value that doesn't fit.

use super::wanted::{Seen, Wanted};
use crate::value::data_type::DataType;
use crate::value::data_type::DataType::{
    Boolean, Bytes, Date, Decimal, Float32, Float64, Integer, Json, Number, PaddedBytes, ShortNumber, Text,
    Time, Timestamp,
};
use crate::value::number;

/// A double keeps every number of up to this many digits, and a float every number of up to the second.
const DOUBLE_DIGITS: u32 = 15;
const FLOAT_DIGITS: u32 = 6;

/// The size of a decimal whose schema gives only its scale. These are MySQL's limits: with 35 digits before the point,
/// the scale can still grow to its maximum.
const DECIMAL_DIGITS: u32 = 65;
const GROWING_WHOLE_DIGITS: u32 = 35;

const UINT64: DataType = DataType::unsigned(64);

/// A column that is too short for a value grows to at least this length.
const MIN_GROWN_LENGTH: u32 = 255;

/// The type of a new column. `None` if there is neither a schema nor a value.
pub(super) fn first_type(wanted: &Wanted<'_>, evolves: bool) -> Option<DataType> {
    Some(match (wanted.declared, &wanted.value) {
        (Some(Decimal { precision: None, scale }), _) => {
            let precision = if evolves { GROWING_WHOLE_DIGITS + scale } else { DECIMAL_DIGITS.max(scale) };
            Decimal { precision: Some(precision), scale }
        }
        (Some(declared), _) => declared,
        (None, Seen::Nothing) => return None,
        (None, Seen::Boolean) => Boolean,
        (None, Seen::Number(text)) if text.parse::<i64>().is_ok() => DataType::INT64,
        (None, Seen::Number(text)) => Size::of(text).map_or(Number, Size::any_number),
        (None, Seen::Text(_)) => DataType::TEXT,
        (None, Seen::Document(_)) => Json,
        (None, Seen::Bytes(_)) => DataType::BYTES,
    })
}

/// Whether a column of the type `wide` can store every value of the type `narrow`.
pub(super) fn covers(wide: DataType, narrow: DataType) -> bool {
    match (wide, narrow) {
        (Integer { bits, is_unsigned }, Integer { bits: other, is_unsigned: is_other_unsigned }) => {
            (is_other_unsigned || !is_unsigned) && bits >= other + u8::from(is_other_unsigned && !is_unsigned)
        }
        (Decimal { .. }, Integer { .. } | Decimal { .. }) => digits(wide)
            .zip(digits(narrow))
            .is_some_and(|(wide, narrow)| wide.0 >= narrow.0 && wide.1 >= narrow.1),
        (ShortNumber, Integer { .. }) => covers(DataType::INT64, narrow),
        (ShortNumber, Decimal { precision: Some(precision), scale }) => {
            precision <= DOUBLE_DIGITS || (scale == 0 && precision <= i64::MAX.ilog10())
        }
        (Number, Integer { .. } | Decimal { .. } | ShortNumber) | (Float64, Float32) => true,
        (Float64, Integer { bits, .. }) => bits <= 32,
        (Text { length }, Text { length: other }) | (Bytes { length }, Bytes { length: other }) => {
            length.unwrap_or(u32::MAX) >= other.unwrap_or(u32::MAX)
        }
        (PaddedBytes { length }, PaddedBytes { length: other }) => length >= other,
        (Time { precision, .. }, Time { precision: other, .. })
        | (Timestamp { precision, .. }, Timestamp { precision: other, .. }) => precision >= other,
        (Timestamp { .. }, Date) => true,
        _ => wide == narrow,
    }
}

/// The wider type that a schema's `declared` type calls for, in a column of this `capacity`.
pub(super) fn for_schema(capacity: DataType, declared: DataType) -> Option<DataType> {
    match (capacity, declared) {
        _ if covers(capacity, declared) || covers(as_sent(capacity), declared) => None,
        (Integer { .. } | Decimal { .. }, Decimal { precision: None, scale }) => {
            let (whole, decimals) = digits(capacity)?;
            (scale > decimals).then_some(Decimal { precision: Some(whole + scale), scale })
        }
        (Integer { .. } | Decimal { .. }, Integer { .. } | Decimal { .. }) => {
            join_numbers(capacity, declared)
        }
        (ShortNumber, Integer { .. } | Decimal { precision: Some(_), .. }) => Some(Number),
        (Float32 | Integer { .. }, Float32 | Float64) => covers(Float64, capacity).then_some(Float64),
        (Text { .. }, Text { length: Some(_) }) | (Bytes { .. }, Bytes { length: Some(_) }) => Some(declared),
        (Bytes { length: Some(limit) }, PaddedBytes { length }) => {
            (length > limit).then_some(Bytes { length: Some(length) })
        }
        (PaddedBytes { .. }, PaddedBytes { .. }) | (Date, Timestamp { .. }) => Some(declared),
        _ => None,
    }
}

/// The type that Debezium declares for a source's column of this type. Kafka Connect has no unsigned integers, so such
/// a schema is no sign that the source's column is wider than the target's.
fn as_sent(column: DataType) -> DataType {
    match column {
        Integer { bits: 8, .. } => DataType::signed(16),
        Integer { bits: 16, is_unsigned: true } | Integer { bits: 24, .. } => DataType::signed(32),
        Integer { is_unsigned: true, .. } => DataType::INT64,
        other => other,
    }
}

/// The wider type that a time's digits call for. Without it, the database truncates the time, which is allowed.
pub(super) fn for_fraction(capacity: DataType, value: &Seen<'_>) -> Option<DataType> {
    let (precision, wider) = match capacity {
        Time { precision: precision @ ..6, has_zone } => (precision, Time { precision: 6, has_zone }),
        Timestamp { precision: precision @ ..6, has_zone } => {
            (precision, Timestamp { precision: 6, has_zone })
        }
        _ => return None,
    };
    let Seen::Text(text) = value else { return None };
    let fraction = text.split_once('.')?.1.split(|character: char| !character.is_ascii_digit()).next()?;
    (fraction.trim_end_matches('0').len() > precision.into()).then_some(wider)
}

/// The wider type that a value calls for, if it is too large for `capacity`. A value of another kind than the column is
/// not too large: the write either converts it exactly, or fails.
pub(super) fn for_value(capacity: DataType, counts_bytes: bool, wanted: &Wanted<'_>) -> Option<DataType> {
    let grown = |length: usize| {
        let length = u32::try_from(length.next_power_of_two()).ok()?;
        Some(length.max(MIN_GROWN_LENGTH))
    };
    match (capacity, &wanted.value) {
        (Integer { .. } | Decimal { .. } | ShortNumber, _) => {
            let size = Size::of(number_text(wanted)?).filter(|size| !size.fits(capacity))?;
            match capacity {
                Integer { .. } if size.fits(DataType::INT64) => {
                    let is_enough =
                        |declared: &DataType| matches!(declared, Integer { .. }) && size.fits(*declared);
                    join_numbers(capacity, wanted.declared.filter(is_enough).unwrap_or(DataType::INT64))
                }
                Decimal { .. } => join_numbers(capacity, size.decimal()),
                _ if covers(ShortNumber, capacity) => Some(size.any_number()),
                _ => Some(Number),
            }
        }
        (Text { length: Some(limit) }, Seen::Text(text) | Seen::Number(text) | Seen::Document(text)) => {
            let is_short = text.len() <= limit as usize;
            let length = if is_short || counts_bytes { text.len() } else { text.chars().count() };
            (length > limit as usize).then(|| Text { length: grown(length) })
        }
        (Bytes { length: Some(limit) }, value) => {
            let length = match value {
                Seen::Bytes(length) => *length,
                Seen::Text(base64) if matches!(wanted.declared, Some(Bytes { .. })) => {
                    base64.trim_end_matches('=').len() * 3 / 4
                }
                _ => return None,
            };
            (length > limit as usize).then(|| Bytes { length: grown(length) })
        }
        _ => None,
    }
}

/// What a write would change in a value whose type is no longer the column's, with no error.
pub(super) fn loss(capacity: DataType, wanted: &Wanted<'_>) -> Option<&'static str> {
    match (capacity, wanted.declared, &wanted.value) {
        (UINT64, Some(DataType::INT64), Seen::Number(text)) | (_, Some(UINT64), Seen::Number(text))
            if text.starts_with('-') =>
        {
            Some(
                "its value is negative, which is how Debezium sends a BIGINT UNSIGNED of 2^63 or more; on the \
                 connector, set bigint.unsigned.handling.mode=precise",
            )
        }
        (
            Integer { .. } | Decimal { .. } | ShortNumber | Number | Float32 | Float64,
            None | Some(Text { .. }),
            Seen::Text(text),
        ) => {
            // Such text is more likely a code than a number: 007, +4930123 or 12E3.
            let is_respelled =
                matches!(text.trim_start_matches('-').as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
                    || (matches!(capacity, Integer { .. }) && has_exponent(text));
            (is_respelled && Size::of(text).is_some())
                .then_some("its text would be stored as a number with another spelling")
        }
        (Float32 | Float64, Some(Integer { .. } | Decimal { .. } | ShortNumber | Number), _) => {
            let kept = if capacity == Float32 { FLOAT_DIGITS } else { DOUBLE_DIGITS };
            (Size::of(number_text(wanted)?)?.significant > kept)
                .then_some("its exact number would be rounded")
        }
        _ => None,
    }
}

/// A producer may send a number as a string, as Debezium does with `decimal.handling.mode=string`.
fn number_text<'a>(wanted: &'a Wanted<'_>) -> Option<&'a str> {
    match (&wanted.value, wanted.declared) {
        (Seen::Number(text), _) | (Seen::Text(text), Some(Integer { .. } | Decimal { .. } | Number)) => {
            Some(text)
        }
        (Seen::Text(text), None | Some(Text { .. })) if !has_exponent(text) => Some(text),
        _ => None,
    }
}

fn has_exponent(number: &str) -> bool {
    number.contains(['e', 'E'])
}

/// The digits that an integer or a decimal type has before and after the point.
fn digits(number: DataType) -> Option<(u32, u32)> {
    match number {
        Integer { bits, is_unsigned } => {
            let magnitude = 1_u128.checked_shl(u32::from(bits).saturating_sub((!is_unsigned).into()))?;
            Some((magnitude.ilog10() + 1, 0))
        }
        Decimal { precision: Some(precision), scale } => Some((precision.saturating_sub(scale), scale)),
        _ => None,
    }
}

/// The narrowest type that covers two integer or decimal types.
fn join_numbers(a: DataType, b: DataType) -> Option<DataType> {
    let mut integers =
        [8, 16, 24, 32, 64].into_iter().flat_map(|bits| [DataType::signed(bits), DataType::unsigned(bits)]);
    integers.find(|integer| covers(*integer, a) && covers(*integer, b)).or_else(|| {
        let (a, b) = digits(a).zip(digits(b))?;
        let scale = a.1.max(b.1);
        Some(Decimal { precision: Some(a.0.max(b.0).saturating_add(scale)), scale })
    })
}

/// How large a number is.
#[derive(Clone, Copy)]
struct Size {
    integer: Option<i128>,
    whole: u32,
    scale: u32,
    significant: u32,
}

impl Size {
    fn of(text: &str) -> Option<Self> {
        let number = number::Decimal::parse(text)?;
        let clamped = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        Some(Self {
            integer: number.to_integer(),
            whole: clamped(number.whole_digits()),
            scale: clamped(number.scale()),
            significant: clamped(number.precision() as u64),
        })
    }

    fn decimal(self) -> DataType {
        Decimal { precision: Some(self.whole.saturating_add(self.scale)), scale: self.scale }
    }

    /// A type for this number and others like it.
    fn any_number(self) -> DataType {
        if self.fits(ShortNumber) { ShortNumber } else { Number }
    }

    fn fits(self, capacity: DataType) -> bool {
        match capacity {
            Integer { bits, is_unsigned } => {
                let start = if is_unsigned { 0 } else { -(1_i128 << bits.saturating_sub(1)) };
                self.integer.is_some_and(|integer| (start..start + (1 << bits)).contains(&integer))
            }
            ShortNumber => {
                let is_in_range = self.whole <= DOUBLE_DIGITS && self.scale <= f64::MIN_10_EXP.unsigned_abs();
                self.fits(DataType::INT64) || (self.significant <= DOUBLE_DIGITS && is_in_range)
            }
            _ => covers(capacity, self.decimal()),
        }
    }
}
