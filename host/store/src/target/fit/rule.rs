//! The rules for the types that most databases have.

use keylane_core::sql::{ColumnKind, Value};
use keylane_core::text::quote;

use super::calendar::{self, Calendar};
use super::clock;
use super::floats::Float;
use super::numbers::{self, Numbers, Whole};
use super::text::{self, Limit, into_text};

const BARE_TIME: &str = "a number could count days, seconds or milliseconds; send text such as 2026-03-01 or 10:00:00. \
                         From Kafka Connect or Debezium, set value.converter.schemas.enable=true";

/// Which dates and numbers a database can store.
#[derive(Clone, Copy)]
pub(crate) struct Ranges {
    pub calendar: Calendar,
    pub numbers: Numbers,
}

pub(crate) enum Rule {
    Whole(Whole),
    /// `scale` is the number of decimals, if keylane checks them itself.
    Decimal {
        scale: Option<u32>,
    },
    Float(Float),
    Text(Limit),
    /// `CHAR(n)`, in which trailing spaces mean nothing.
    Padded {
        width: usize,
    },
    /// Shorter values are padded to `width`.
    Bytes {
        width: usize,
    },
    Json,
    Date,
    Time {
        precision: u32,
        has_zone: bool,
    },
    Timestamp {
        precision: u32,
    },
}

impl Rule {
    /// The rule for a type of this kind that has no limits of its own. Times keep `time_precision` fractional digits.
    pub fn of_kind(kind: ColumnKind, time_precision: u32) -> Option<Self> {
        Some(match kind {
            ColumnKind::Boolean => Self::Whole(Whole::Boolean),
            ColumnKind::Integer => Self::Whole(Whole::Integer),
            ColumnKind::Decimal { scale } => Self::Decimal { scale },
            ColumnKind::Float => Self::Float(Float::DOUBLE),
            ColumnKind::Text => Self::Text(Limit::None),
            ColumnKind::Bytes => Self::Bytes { width: 0 },
            ColumnKind::Json => Self::Json,
            ColumnKind::Date => Self::Date,
            ColumnKind::Time => Self::Time { precision: time_precision, has_zone: false },
            ColumnKind::Timestamp { precision } => Self::Timestamp { precision },
            ColumnKind::Other => return None,
        })
    }

    pub fn keeps_spelling(&self) -> bool {
        matches!(self, Self::Text(_) | Self::Padded { .. })
    }

    pub fn fit(&self, value: Value, ranges: Ranges) -> Result<Value, String> {
        match (self, value) {
            (Self::Decimal { .. }, value @ Value::Integer(_)) => Ok(value),
            (Self::Whole(whole), Value::Integer(number)) => whole.check(number),
            (Self::Whole(whole), Value::Boolean(value)) => whole.check(value.into()),
            (Self::Bytes { width }, Value::Bytes(bytes)) => Ok(text::padded_bytes(bytes, *width)),
            (
                Self::Json,
                Value::Text(text) | Value::Date(text) | Value::Time(text) | Value::Timestamp(text),
            ) => Ok(Value::Json(serde_json::Value::String(text).to_string())),
            (Self::Date | Self::Time { .. } | Self::Timestamp { .. }, value) => {
                self.fit_text(into_text(refuse_bare_number(value)?)?, ranges)
            }
            (_, value) => self.fit_text(into_text(value)?, ranges),
        }
    }

    fn fit_text(&self, text: String, ranges: Ranges) -> Result<Value, String> {
        let fitted = match self {
            Self::Text(limit) => return limit.check(&text).map(|()| Value::Text(text)),
            Self::Padded { width } => {
                return Limit::Characters(*width)
                    .check(text.trim_end_matches(' '))
                    .map(|()| Value::Text(text));
            }
            Self::Bytes { width } => return Ok(text::padded_bytes(text.into_bytes(), *width)),
            Self::Json => return Ok(Value::Text(text)),
            Self::Whole(whole) => match whole.read(&text, ranges.numbers) {
                Ok(Value::Integer(number)) => return whole.check(number),
                other => other,
            },
            Self::Decimal { scale } => numbers::decimal(&text, *scale, ranges.numbers),
            Self::Float(float) => float.fit(&text, ranges.numbers),
            Self::Date => calendar::date(&text, ranges.calendar).map(Value::Date),
            Self::Time { precision, has_zone } => clock::time(&text, *precision, *has_zone).map(Value::Text),
            Self::Timestamp { precision } => {
                calendar::timestamp(&text, *precision, ranges.calendar).map(Value::Timestamp)
            }
        };
        fitted.map_err(|reason| format!("{} {reason}", quote(&text)))
    }

    pub fn fit_key(&self, value: Value, ranges: Ranges) -> Result<Value, String> {
        let may_lose_digits = matches!(self, Self::Time { .. } | Self::Timestamp { .. } | Self::Float(_));
        let given = (may_lose_digits && !matches!(value, Value::Json(_))).then(|| value.clone().into_text());
        let fitted = self.fit(value, ranges)?;
        if let Some(given) = given.flatten() {
            self.check_key_digits(&given)?;
        }
        match (self, fitted) {
            (Self::Padded { width }, Value::Text(key)) => text::unpadded_key(key, *width).map(Value::Text),
            (_, value) => Ok(value),
        }
    }

    /// Other values may lose digits of a float or of a second. A key must not, or two keys would share one row.
    pub fn check_key_digits(&self, key: &str) -> Result<(), String> {
        let loses_digits = match self {
            Self::Time { precision, .. } | Self::Timestamp { precision } => {
                clock::fraction_digits(key) > *precision as usize
            }
            Self::Float(float) => float.loses_digits(key),
            _ => false,
        };
        if loses_digits {
            return Err(format!(
                "the key {} has more digits than the column keeps, so it could share a row with another key; give the \
                 column a higher precision",
                quote(key)
            ));
        }
        Ok(())
    }
}

/// A number has no unit, so it can't be a date or a time.
pub(crate) fn refuse_bare_number(value: Value) -> Result<Value, String> {
    match value {
        Value::Integer(_) | Value::Decimal(_) | Value::Float(_) => Err(BARE_TIME.to_owned()),
        other => Ok(other),
    }
}
