//! Fits a value to a column exactly, or returns the reason that it does not fit.
//!
//! Databases guess: MySQL rounds 1.5 into an integer and reads the number 20412 as a date in 2002,
//! and SQLite takes anything. Errors that a database raises by itself, such as a number out of range, are not checked here.

mod calendar;
mod clock;
mod floats;
mod geometry;
mod interval;
mod lists;
mod nested;
mod numbers;
mod postgres;
mod rule;
mod text;
mod wkb;
mod wkt;

use keylane_core::sql::{Column, Value};
use keylane_core::text::{clip, quote};

pub(super) use self::calendar::utc;
use self::nested::Nested;
use self::rule::Rule;
use self::text::Limit;
use crate::dialect::Dialect;
use crate::postgres::exact_type;

/// Type names are shortened in errors, because an enum's type lists all of its labels.
const MAX_SHOWN_TYPE: usize = 80;

const BARE_TIME: &str = "a number could count days, seconds or milliseconds; send text such as 2026-03-01 or 10:00:00. \
                         From Kafka Connect or Debezium, set value.converter.schemas.enable=true";

/// Fits values to one column. The column's type is parsed once, for all rows of a statement.
pub(super) struct Fitter<'a> {
    column: &'a Column,
    rule: Rule,
    dialect: Dialect,
    has_server_checked_elements: bool,
}

impl<'a> Fitter<'a> {
    pub fn new(column: &'a Column, dialect: Dialect) -> Self {
        let rule = Rule::of_column(column, dialect);
        let has_server_checked_elements =
            rule.has_element(&|element| exact_type(&element.sql_type).is_some());
        Self { column, rule, dialect, has_server_checked_elements }
    }

    pub fn fit(&self, value: Value) -> Result<Value, String> {
        self.rule.fit(value, self.dialect).map_err(|reason| about(self.column, &reason))
    }

    /// Fits a value that rows are matched on. Two different keys must stay different.
    pub fn fit_key(&self, value: Value) -> Result<Value, String> {
        let may_lose_digits = self.rule.may_lose_digits() && !matches!(value, Value::Json(_));
        let given = may_lose_digits.then(|| value.clone().into_text()).flatten();
        let fitted = self.fit(value)?;
        if let Some(given) = given {
            self.rule.check_key_digits(&given, self.dialect).map_err(|reason| about(self.column, &reason))?;
        }
        match (&self.rule, fitted) {
            (Rule::Padded { width }, Value::Text(key)) => {
                text::unpadded_key(key, *width).map(Value::Text).map_err(|reason| about(self.column, &reason))
            }
            (_, value) => Ok(value),
        }
    }

    /// The values inside a fitted array, composite or range that only the server can check, each with its type.
    pub fn server_checked_elements(&self, value: &Value) -> Vec<(&str, String)> {
        let mut found = Vec::new();
        if self.has_server_checked_elements
            && let (Rule::Nested(nested), Value::Text(literal)) = (&self.rule, value)
        {
            // The value has been fitted, so it can be parsed.
            let _ = nested.visit_scalars(literal, &mut |element, text| {
                if exact_type(&element.sql_type).is_some() {
                    found.push((element.sql_type.as_str(), text.to_owned()));
                }
                Ok(())
            });
        }
        found
    }

    /// Whether the column stores text as given, unlike an `ENUM`, which stores a label's number.
    pub fn keeps_spelling(&self) -> bool {
        matches!(self.rule, Rule::Text(_) | Rule::Padded { .. })
    }

    pub fn has_labels(&self) -> bool {
        matches!(self.rule, Rule::Labels(_))
    }

    pub fn is_spatial(&self) -> bool {
        matches!(self.rule, Rule::Spatial { .. })
    }
}

/// The message for an error about a value of `column`.
pub(super) fn about(column: &Column, reason: &str) -> String {
    format!("column `{}` ({}): {reason}", column.name, clip(&column.sql_type, MAX_SHOWN_TYPE))
}

impl Rule {
    fn fit(&self, value: Value, dialect: Dialect) -> Result<Value, String> {
        match (self, value) {
            (_, Value::Null) => Ok(Value::Null),
            (Self::Unknown, value) if dialect != Dialect::Postgres => Ok(value),
            (Self::Decimal { .. } | Self::Money, value @ Value::Integer(_)) => Ok(value),
            (Self::Whole(whole), Value::Integer(number)) => whole.check(number),
            (Self::Whole(whole), Value::Boolean(value)) => whole.check(value.into()),
            (Self::Bytes { width }, Value::Bytes(bytes)) => Ok(text::padded_bytes(bytes, *width)),
            (
                Self::Json { .. },
                Value::Text(text) | Value::Date(text) | Value::Time(text) | Value::Timestamp(text),
            ) => Ok(Value::Json(serde_json::Value::String(text).to_string())),
            (
                Self::Date | Self::Time { .. } | Self::Timestamp { .. },
                Value::Integer(_) | Value::Decimal(_) | Value::Float(_),
            ) => Err(BARE_TIME.to_owned()),
            (Self::Spatial { srid }, value) => geometry::for_mysql(value, *srid).map(Value::Bytes),
            (Self::Nested(nested), Value::Json(json)) if let Nested::List(list) = &**nested => {
                list.fit_json(&json).map(Value::Text)
            }
            (Self::Postgres(special_type), value) => special_type.fit(value).map(Value::Text),
            (_, value) => self.fit_text(into_text(value)?, dialect),
        }
    }

    fn fit_text(&self, text: String, dialect: Dialect) -> Result<Value, String> {
        let fitted = match self {
            Self::Text(limit) => return limit.check(&text).map(|()| Value::Text(text)),
            Self::Padded { width } => {
                return Limit::Characters(*width)
                    .check(text.trim_end_matches(' '))
                    .map(|()| Value::Text(text));
            }
            Self::Bytes { width } => return Ok(text::padded_bytes(text.into_bytes(), *width)),
            Self::Nested(nested) => return nested.fit_literal(&text).map(Value::Text),
            Self::Json { rounds_numbers: true } => {
                return floats::check_mysql_json(&text).map(|()| Value::Text(text));
            }
            Self::Labels(labels) => return text::label(text, labels).map(Value::Text),
            Self::Json { .. } | Self::Spatial { .. } | Self::Postgres(_) | Self::Unknown => {
                return Ok(Value::Text(text));
            }
            Self::Time { .. } if dialect == Dialect::Sqlite => return Ok(Value::Text(text)),
            Self::Whole(whole) => match whole.read(&text, dialect) {
                Ok(Value::Integer(number)) => return whole.check(number),
                other => other,
            },
            Self::Decimal { scale } => numbers::decimal(&text, *scale, dialect),
            Self::Money => numbers::exact(&text, None, dialect),
            Self::Float(float) => float.fit(&text, dialect),
            Self::Date => calendar::date(&text, dialect).map(Value::Date),
            Self::Time { precision, has_zone } => clock::time(&text, *precision, *has_zone).map(Value::Text),
            Self::Timestamp { precision } => {
                calendar::timestamp(&text, *precision, dialect).map(Value::Timestamp)
            }
        };
        fitted.map_err(|reason| format!("{} {reason}", quote(&text)))
    }

    fn may_lose_digits(&self) -> bool {
        matches!(self, Self::Time { .. } | Self::Timestamp { .. } | Self::Float(_) | Self::Nested(_))
    }

    /// Other values may lose digits of a float or of a second. A key must not, or two keys would share one row.
    fn check_key_digits(&self, key: &str, dialect: Dialect) -> Result<(), String> {
        let loses_digits = match self {
            Self::Nested(nested) => {
                return nested
                    .visit_scalars(key, &mut |element, text| element.rule.check_key_digits(text, dialect));
            }
            Self::Time { precision, .. } | Self::Timestamp { precision } => {
                dialect != Dialect::Sqlite && clock::fraction_digits(key) > *precision as usize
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

fn into_text(value: Value) -> Result<String, String> {
    value.into_text().ok_or_else(|| "the bytes are not UTF-8 text".to_owned())
}
