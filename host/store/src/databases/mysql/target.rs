//! MySQL's statements on the user's tables.

use std::borrow::Cow;

use async_trait::async_trait;
use keylane_core::sql::{Column, ColumnKind, Row, Value};

use super::fit::{self, MysqlRule};
use super::raw;
use crate::error::{DbError, Kind};
use crate::session::{Answer, BulkSql, LOCK_TIMEOUT};
use crate::target::clauses::Clauses;
use crate::target::fit::{Bounds, Calendar, Fit};
use crate::target::{Columns, LockTimeouts, TargetSql, join};

/// The number of the error "Column cannot be null".
const NULL_REFUSED: u16 = 1_048;

/// A parameter that is a row's number.
const NUMBER: &str = "CAST(? AS SIGNED)";

pub(super) struct MysqlTarget;

fn clauses<'a, 'b>(columns: &'a Columns<'b>) -> Clauses<'a, 'b> {
    Clauses { columns, assignable_parameter }
}

/// MySQL would read a bare parameter `'2'` as an ENUM's second label, even if `2` is itself a label.
fn assignable_parameter(column: &Column) -> &'static str {
    if fit::has_labels(column) { "CONCAT(?)" } else { "?" }
}

#[async_trait]
impl TargetSql for MysqlTarget {
    fn fit(&self, column: &Column) -> Box<dyn Fit> {
        Box::new(MysqlRule::of(column))
    }

    fn bounds(&self, column: &Column) -> Option<Bounds> {
        fit::bounds(column)
    }

    fn calendar(&self) -> Calendar {
        fit::RANGES.calendar
    }

    fn insert(&self, columns: &Columns<'_>) -> BulkSql {
        clauses(columns).insert().into()
    }

    fn upsert(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> Option<BulkSql> {
        let spelled = columns.spelled(key);
        // With a second unique index, MySQL would update whichever row conflicts first.
        if columns.shape.unique.len() != 1 || spelled.iter().any(|&index| columns[index].column.nullable) {
            return None;
        }
        let operands =
            |index: usize| [format!("VALUES({})", columns[index].name), columns[index].name.clone()];

        // The statement must fail on a row whose key is spelled differently. Its only way to raise an error is to
        // assign a NULL that the column refuses.
        let spelling_checks = spelled.iter().map(|&index| {
            format!(
                "{0} = IF({1}, {0}, NULL)",
                columns[index].name,
                columns.same_spelling(index, operands(index))
            )
        });

        // MySQL assigns from left to right, and later conditions see the new values. If the version is assigned last,
        // starting with its least significant part, every condition still has the same result.
        let not_older = columns.not_older(version, operands);
        let others = (0..columns.len()).filter(|index| !version.contains(index));
        let assigned = others.chain(version.iter().rev().copied()).filter(|index| !key.contains(index));
        let changes =
            assigned.map(|index| format!("{0} = IF({not_older}, VALUES({0}), {0})", columns[index].name));

        let assignments = match join(spelling_checks.chain(changes), ", ", |assignment| assignment) {
            none if none.is_empty() => format!("{0} = {0}", columns[0].name),
            assignments => assignments,
        };
        Some(clauses(columns).insert().then(&format!(" ON DUPLICATE KEY UPDATE {assignments}")).into())
    }

    fn lock_existing(&self, columns: &Columns<'_>, key: &[usize]) -> BulkSql {
        clauses(columns).select_existing(key, NUMBER).then(" FOR UPDATE").into()
    }

    fn update(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
        clauses(columns).update(key, version)
    }

    fn delete(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
        clauses(columns).delete(key, version)
    }

    fn delete_in_order(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> Option<BulkSql> {
        Some(clauses(columns).delete_in_order(key, version, NUMBER))
    }

    /// MySQL counts a new row once, a changed row twice, and an existing row that did not change once. For a single
    /// row, it doesn't say whether that row existed.
    fn upserted_all(&self, rows: u64, answer: &Answer) -> bool {
        answer.matched == rows + answer.duplicates.unwrap_or(rows)
    }

    fn select_newer(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
        clauses(columns).select_newer(key, version, NUMBER)
    }

    /// MySQL's shortest wait is a second. MariaDB reads the comment, and does not wait.
    fn lock_timeouts(&self) -> Option<LockTimeouts> {
        Some(LockTimeouts {
            shorten: "SET SESSION innodb_lock_wait_timeout = 1 /*M!100300 - 1 */",
            restore: Some(format!("SET SESSION innodb_lock_wait_timeout = {}", LOCK_TIMEOUT.as_secs())),
        })
    }

    /// Only MySQL 8 and later read the comment.
    fn lock_without_waiting(&self, columns: &Columns<'_>, key: &[usize]) -> Option<BulkSql> {
        Some(clauses(columns).select_existing(key, NUMBER).then(" FOR UPDATE /*!80001 NOWAIT */").into())
    }

    fn comparable_parameter(&self, column: &Column) -> String {
        match column.kind {
            ColumnKind::Decimal { scale: Some(scale) } => raw::decimal_parameter(scale as usize),
            _ => assignable_parameter(column).to_owned(),
        }
    }

    fn as_bytes(&self, text: &str) -> String {
        format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)")
    }

    fn raw_statement<'a>(&self, statement: &'a str, parameters: &[Value]) -> Cow<'a, str> {
        raw::cast_decimals(statement, parameters).into()
    }

    /// Recognises the error that the upsert's spelling check raises.
    fn explain_upsert_error(&self, columns: &Columns<'_>, key: &[usize], error: DbError) -> DbError {
        let is_named = |index: &usize| error.message.contains(&format!("'{}'", columns[*index].column.name));
        match columns.spelled(key).into_iter().find(is_named) {
            Some(index) if error.number == Some(NULL_REFUSED) => columns[index].error(
                Kind::Duplicate,
                "the table has a row whose key is a duplicate of this key, except for trailing spaces, letter case, \
                 accents or Unicode form. To keep both, give the column a binary collation with NO PAD",
            ),
            _ => error,
        }
    }

    fn acceptance_test(&self, column: &Column, value: Value) -> Option<(String, Row)> {
        if value == Value::Null {
            None
        } else if let Some(charset) = &column.narrow_charset {
            let converted = format!("CONVERT(CONVERT(? USING {charset}) USING utf8mb4)");
            Some((format!("CAST({converted} AS BINARY) = CAST(? AS BINARY)"), vec![value; 2]))
        } else if column.sql_type == "json" {
            Some(("JSON_VALID(?)".into(), vec![value]))
        } else if fit::is_spatial(column) {
            let pattern = if column.sql_type == "geometry" { "%" } else { &column.sql_type };
            Some((format!("LOWER(ST_GeometryType(CAST(? AS BINARY))) LIKE '{pattern}'"), vec![value]))
        } else {
            None
        }
    }
}
