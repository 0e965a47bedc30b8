//! PostgreSQL's statements and checks on the user's tables.

use async_trait::async_trait;
use keylane_core::sql::{Column, ColumnKind, Row, Value};

use super::fit::{self, PostgresRule};
use super::{checks, statements};
use crate::error::DbResult;
use crate::session::{BulkSql, Session};
use crate::target::fit::{Bounds, Calendar, Fit};
use crate::target::{Columns, LockTimeouts, TargetColumn, TargetSql, first_refusing_column};

pub(super) struct PostgresTarget;

#[async_trait]
impl TargetSql for PostgresTarget {
    fn fit(&self, column: &Column) -> Box<dyn Fit> {
        Box::new(PostgresRule::of_column(column))
    }

    fn bounds(&self, column: &Column) -> Option<Bounds> {
        match (column.kind, column.sql_type.as_str()) {
            (ColumnKind::Decimal { .. }, sql_type) => Bounds::of_decimal(sql_type),
            (_, "boolean") => Some(Bounds::unsigned(1)),
            (_, "smallint") => Some(Bounds::signed(16)),
            (_, "integer") => Some(Bounds::signed(32)),
            (_, "bigint") => Some(Bounds::signed(64)),
            (_, "uuid") => Some(Bounds::Uuid),
            _ => None,
        }
    }

    fn calendar(&self) -> Calendar {
        fit::RANGES.calendar
    }

    fn insert(&self, columns: &Columns<'_>) -> BulkSql {
        BulkSql::Arrays(statements::insert(columns))
    }

    fn upsert(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> Option<BulkSql> {
        statements::upsert(columns, key, version)
    }

    fn lock_existing(&self, columns: &Columns<'_>, key: &[usize]) -> BulkSql {
        statements::lock_existing(columns, key)
    }

    fn update(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
        statements::update(columns, key, version)
    }

    fn delete(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
        statements::delete(columns, key, version)
    }

    fn select_newer(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
        statements::select_newer(columns, key, version)
    }

    fn lock_timeouts(&self) -> Option<LockTimeouts> {
        Some(LockTimeouts { shorten: "SET LOCAL lock_timeout = '5ms'", restore: None })
    }

    fn comparable_parameter(&self, column: &Column) -> String {
        statements::cast(column, "CAST(? AS TEXT)")
    }

    fn as_bytes(&self, text: &str) -> String {
        format!(r#"CAST({text} AS TEXT) COLLATE "C""#)
    }

    /// A cast from `bpchar` to text would drop the trailing spaces, and `concat` keeps them.
    fn exact_spelling(&self, column: &Column, text: &str) -> String {
        if column.ignores_padding { self.as_bytes(&format!("concat({text})")) } else { self.as_bytes(text) }
    }

    /// Reads `char(n)` without its padding, and a type that keylane doesn't know as text. The alias keeps ORDER BY
    /// from sorting by that text.
    fn readable(&self, target: &TargetColumn<'_>, index: usize) -> String {
        let name = &target.name;
        match target.column.kind {
            ColumnKind::Text if !target.column.ignores_padding => {
                format!("CAST({name} AS TEXT) AS keylane_{index}")
            }
            ColumnKind::Text | ColumnKind::Other => format!("concat({name}) AS keylane_{index}"),
            _ => name.clone(),
        }
    }

    async fn check_values(&self, session: &mut Session, columns: &Columns<'_>, rows: &[Row]) -> DbResult<()> {
        checks::refuse_rounding(session, columns, rows).await
    }

    async fn check_update(
        &self,
        session: &mut Session,
        columns: &Columns<'_>,
        key: &[usize],
        version: &[usize],
        rows: &[Row],
    ) -> DbResult<()> {
        checks::refuse_new_identity(session, columns, key, version, rows).await
    }

    /// A column that has an exact type has already passed [`check_values`](Self::check_values).
    fn acceptance_test(&self, column: &Column, value: Value) -> Option<(String, Row)> {
        let declared = &column.casts.as_ref().filter(|casts| casts.exact.is_none())?.declared;
        Some((format!("num_nulls(CAST(CAST(? AS TEXT) AS {declared})) < 2"), vec![value]))
    }

    /// After an error, PostgreSQL runs nothing more in the same transaction. So the tests run from the savepoint, or
    /// else in a new transaction. That transaction is then aborted again, so that a later commit still fails.
    async fn find_refusing_column(
        &self,
        session: &mut Session,
        columns: &Columns<'_>,
        rows: Vec<Row>,
    ) -> Option<usize> {
        let restarted = match session.has_savepoint() {
            true => session.roll_back_to_savepoint().await,
            false => session.script("ROLLBACK; BEGIN READ ONLY").await,
        };
        if restarted.is_err() {
            session.close();
            return None;
        }
        let index = first_refusing_column(session, columns, rows).await;
        if session.script("SELECT 1 / 0").await.is_ok() {
            session.close();
        }
        index
    }
}
