//! Limits that a database enforces itself. Its error names no row, so checking them first finds all bad rows at once.
//!
//! A bound refuses only a value that the database is sure to refuse.

use std::ops::RangeInclusive;

use keylane_core::sql::Value;
use keylane_core::text::quote;

use super::numbers::OUT_OF_RANGE;

const UUID_DIGITS: usize = 32;

pub(crate) enum Bounds {
    Integer(RangeInclusive<i128>),
    /// A decimal has at most this many digits before its point.
    WholeDigits(usize),
    /// One of these labels, which have only letters, digits and punctuation of ASCII, in any letter case.
    Labels(Vec<String>),
    Uuid,
}

impl Bounds {
    pub fn signed(bits: u32) -> Self {
        Self::Integer(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1)
    }

    pub fn unsigned(bits: u32) -> Self {
        Self::Integer(0..=(1 << bits) - 1)
    }

    /// For a type such as `decimal(6,2)`.
    pub fn of_decimal(sql_type: &str) -> Option<Self> {
        let (precision, scale) = sql_type.split(['(', ')']).nth(1)?.split_once(',')?;
        Some(Self::WholeDigits(precision.parse::<usize>().ok()?.checked_sub(scale.parse().ok()?)?))
    }

    /// `None` if a collation could take other text for one of the `labels`.
    pub fn of_labels(labels: Vec<String>) -> Option<Self> {
        labels.iter().all(|label| is_plain(label)).then_some(Self::Labels(labels))
    }

    /// Checks a fitted value.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let refuse =
            |reason: &str| Err(format!("{} {reason}", quote(&value.clone().into_text().unwrap_or_default())));
        match (self, value) {
            (Self::Integer(range), _) if whole_part(value).is_some_and(|whole| !range.contains(&whole)) => {
                refuse(OUT_OF_RANGE)
            }
            (Self::WholeDigits(most), _) if whole_part(value).is_some_and(|whole| digits(whole) > *most) => {
                refuse(OUT_OF_RANGE)
            }
            (Self::Labels(labels), Value::Text(text))
                if is_plain(text) && !labels.iter().any(|label| label.eq_ignore_ascii_case(text)) =>
            {
                refuse("is not one of its labels")
            }
            (Self::Uuid, Value::Text(text))
                if text.bytes().filter(u8::is_ascii_hexdigit).count() != UUID_DIGITS =>
            {
                refuse("is not a UUID")
            }
            _ => Ok(()),
        }
    }
}

fn whole_part(value: &Value) -> Option<i128> {
    match value {
        Value::Integer(number) => Some((*number).into()),
        Value::Decimal(text) if !text.contains(['e', 'E']) => text.split('.').next()?.parse().ok(),
        _ => None,
    }
}

fn digits(number: i128) -> usize {
    number.unsigned_abs().checked_ilog10().map_or(0, |power| power as usize + 1)
}

/// A type's definition shows such text without escapes.
fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:/".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_refuses_what_is_just_outside_it() {
        let decimal = |text: &str| Value::Decimal(text.into());
        let digits = |sql_type| Bounds::of_decimal(sql_type).unwrap();
        let uuid = "{a0eebc99-9c0b4ef8-BB6D6bb9-bd380a11}";
        for (bounds, inside, outside) in [
            (Bounds::signed(16), 32_767.into(), 32_768.into()),
            (Bounds::signed(16), (-32_768).into(), (-32_769).into()),
            (Bounds::unsigned(64), decimal("18446744073709551615"), decimal("18446744073709551616")),
            (digits("decimal(4,2)"), decimal("-99.99"), 100.into()),
            (digits("numeric(2,2)"), decimal("0.99"), decimal("1.00")),
            (Bounds::of_labels(vec!["new".into()]).unwrap(), "NEW".into(), "old".into()),
            (Bounds::Uuid, uuid.into(), uuid[2..].into()),
        ] {
            assert_eq!(bounds.check(&inside), Ok(()));
            assert!(bounds.check(&outside).is_err(), "{outside:?}");
        }
    }
}
