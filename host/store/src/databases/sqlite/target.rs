//! SQLite's statements on the user's tables, and how values are fitted to its columns.

use async_trait::async_trait;
use keylane_core::sql::{Column, ColumnKind, Row, Value};

use crate::session::BulkSql;
use crate::target::clauses::Clauses;
use crate::target::fit::{Calendar, Fit, Numbers, Ranges, Rule, into_text, refuse_bare_number};
use crate::target::{Columns, TargetSql};

const RANGES: Ranges = Ranges { calendar: Calendar::FourDigitYears, numbers: Numbers::IntegerOrDouble };

/// A parameter that is a row's number.
const NUMBER: &str = "CAST(? AS INTEGER)";

pub(super) struct SqliteTarget;

fn clauses<'a, 'b>(columns: &'a Columns<'b>) -> Clauses<'a, 'b> {
    Clauses { columns, assignable_parameter: |_| "?" }
}

#[async_trait]
impl TargetSql for SqliteTarget {
    fn fit(&self, column: &Column) -> Box<dyn Fit> {
        Box::new(match column.kind {
            ColumnKind::Time => SqliteRule::Time,
            kind => Rule::of_kind(kind, 0).map_or(SqliteRule::Any, SqliteRule::Usual),
        })
    }

    fn calendar(&self) -> Calendar {
        RANGES.calendar
    }

    fn insert(&self, columns: &Columns<'_>) -> BulkSql {
        clauses(columns).insert().into()
    }

    /// The transaction has already locked the whole database.
    fn lock_existing(&self, columns: &Columns<'_>, key: &[usize]) -> BulkSql {
        clauses(columns).select_existing(key, NUMBER).into()
    }

    fn update(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
        clauses(columns).update(key, version)
    }

    fn delete(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
        clauses(columns).delete(key, version)
    }

    fn select_newer(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
        clauses(columns).select_newer(key, version, NUMBER)
    }

    fn as_bytes(&self, text: &str) -> String {
        format!("CAST({text} AS BLOB)")
    }

    fn acceptance_test(&self, column: &Column, value: Value) -> Option<(String, Row)> {
        (column.sql_type == "json" && value != Value::Null).then(|| ("JSON_VALID(?)".into(), vec![value]))
    }
}

/// SQLite ignores the lengths in a column's type, so only the type's kind matters.
enum SqliteRule {
    Usual(Rule),
    /// A time is stored as the text that was given.
    Time,
    /// The column stores any value as it is.
    Any,
}

impl Fit for SqliteRule {
    fn fit(&self, value: Value) -> Result<Value, String> {
        match self {
            Self::Usual(rule) => rule.fit(value, RANGES),
            Self::Time => into_text(refuse_bare_number(value)?).map(Value::Text),
            Self::Any => Ok(value),
        }
    }

    fn fit_key(&self, value: Value) -> Result<Value, String> {
        match self {
            Self::Usual(rule) => rule.fit_key(value, RANGES),
            Self::Time | Self::Any => self.fit(value),
        }
    }

    fn keeps_spelling(&self) -> bool {
        matches!(self, Self::Usual(rule) if rule.keeps_spelling())
    }
}
