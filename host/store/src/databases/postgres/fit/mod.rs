//! How values are fitted to PostgreSQL's column types.

mod figures;
mod interval;
mod lists;
mod nested;
mod special;

use std::collections::BTreeMap;

use keylane_core::sql::{Column, ColumnKind, DerivedType, Value};
use keylane_core::text::quote;

use self::lists::List;
use self::nested::{Element, Nested};
use self::special::SpecialType;
use super::types::column_kind;
use crate::target::fit::{
    Calendar, Fit, Float, Limit, Numbers, Ranges, Rule, Whole, exact, into_text, type_size,
};

pub(super) const RANGES: Ranges = Ranges { calendar: Calendar::Unbounded, numbers: Numbers::Unbounded };

/// The fractional digits of a time whose type doesn't give a number.
const DEFAULT_TIME_PRECISION: u32 = 6;

pub(super) enum PostgresRule {
    Usual(Rule),
    /// The server checks its decimals. Unlike `numeric`, it has no NaN and no infinity.
    Money,
    Special(SpecialType),
    Nested(Box<Nested>),
    /// The value's text is passed on for the server to parse.
    Unknown,
}

impl PostgresRule {
    pub fn of_column(column: &Column) -> Self {
        match &column.casts {
            Some(casts) if column.kind == ColumnKind::Other => {
                Self::of_type(&column.sql_type, &casts.derived)
            }
            _ => Self::of_scalar(column.kind, &column.sql_type),
        }
    }

    fn of_type(sql_type: &str, derived: &BTreeMap<String, DerivedType>) -> Self {
        let element = |name: &str| {
            let mut sql_type = name.to_owned();
            while let Some(DerivedType::Domain(base)) = derived.get(&sql_type) {
                sql_type.clone_from(base);
            }
            Element { rule: Self::of_type(&sql_type, derived), sql_type }
        };
        let nested = match (sql_type.strip_suffix("[]"), derived.get(sql_type)) {
            (Some(item), _) => Nested::List(List::new(element(item))),
            (_, Some(DerivedType::Composite(fields))) => {
                Nested::Composite(fields.iter().map(|field| element(field)).collect())
            }
            (_, Some(DerivedType::Range(bound))) => Nested::Range(element(bound)),
            _ => return Self::of_scalar(column_kind(sql_type), sql_type),
        };
        Self::Nested(nested.into())
    }

    fn of_scalar(kind: ColumnKind, sql_type: &str) -> Self {
        // An extension's type is qualified with its schema, if that schema is not on the search path.
        let name =
            sql_type.split(['(', ' ']).next().and_then(|name| name.rsplit('.').next()).unwrap_or_default();
        let size = type_size(sql_type);
        let length = size.map(|size| size as usize);
        let precision = size.unwrap_or(DEFAULT_TIME_PRECISION);
        let is_varying = sql_type.contains("varying");
        Self::Usual(match (kind, name) {
            (ColumnKind::Float, "real") => Rule::Float(Float { is_single: true, scale: None }),
            (ColumnKind::Text, "character") if is_varying => {
                Rule::Text(length.map_or(Limit::None, Limit::Characters))
            }
            (ColumnKind::Text, "character") => Rule::Padded { width: length.unwrap_or(1) },
            (ColumnKind::Other, "money") => return Self::Money,
            (ColumnKind::Other, "numeric") => Rule::Decimal { scale: None },
            (ColumnKind::Other, "oid") => Rule::Whole(Whole::Unsigned),
            (ColumnKind::Other, "time") => Rule::Time { precision, has_zone: true },
            _ => match Rule::of_kind(kind, precision) {
                Some(rule) => rule,
                None => {
                    return SpecialType::named(name, length, is_varying).map_or(Self::Unknown, Self::Special);
                }
            },
        })
    }

    fn ignores_outer_spaces(&self) -> bool {
        matches!(
            self,
            Self::Money
                | Self::Usual(
                    Rule::Whole(_)
                        | Rule::Decimal { .. }
                        | Rule::Float(_)
                        | Rule::Date
                        | Rule::Timestamp { .. }
                )
        )
    }
}

impl Fit for PostgresRule {
    fn fit(&self, value: Value) -> Result<Value, String> {
        match (self, value) {
            (Self::Usual(rule), value) => rule.fit(value, RANGES),
            (Self::Money, value @ Value::Integer(_)) => Ok(value),
            (Self::Money, value) => {
                let text = into_text(value)?;
                exact(&text, None, RANGES.numbers).map_err(|reason| format!("{} {reason}", quote(&text)))
            }
            (Self::Special(special), value) => special.fit(value).map(Value::Text),
            (Self::Nested(nested), Value::Json(json)) if let Nested::List(list) = &**nested => {
                list.fit_json(&json).map(Value::Text)
            }
            (Self::Nested(nested), value) => nested.fit_literal(&into_text(value)?).map(Value::Text),
            (Self::Unknown, value) => into_text(value).map(Value::Text),
        }
    }

    fn fit_key(&self, value: Value) -> Result<Value, String> {
        match self {
            Self::Usual(rule) => rule.fit_key(value, RANGES),
            Self::Nested(nested) if !matches!(value, Value::Json(_)) => {
                let fitted = self.fit(value.clone())?;
                nested.visit_scalars(&into_text(value)?, &mut |element, text| match &element.rule {
                    Self::Usual(rule) => rule.check_key_digits(text),
                    _ => Ok(()),
                })?;
                Ok(fitted)
            }
            _ => self.fit(value),
        }
    }

    fn keeps_spelling(&self) -> bool {
        matches!(self, Self::Usual(rule) if rule.keeps_spelling())
    }
}
