//! PostgreSQL's statements and checks on the user's tables.

use async_trait::async_trait;
use keylane_core::sql::{Column, ColumnKind, Row, Value};

use super::fit::{self, PostgresRule};
use super::{checks, statements};
use crate::error::DbResult;
use crate::session::{BulkSql, Session};
use crate::target::fit::{Calendar, Fit};
use crate::target::{Columns, TargetColumn, TargetSql, first_refusing_column};

pub(super) struct PostgresTarget;

#[async_trait]
impl TargetSql for PostgresTarget {
    fn fit(&self, column: &Column) -> Box<dyn Fit> {
        Box::new(PostgresRule::of_column(column))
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

    /// After an error, PostgreSQL runs nothing more in the same transaction. So the tests run in a new transaction.
    /// That transaction is then aborted too, so that a later commit still fails.
    async fn find_refusing_column(
        &self,
        session: &mut Session,
        columns: &Columns<'_>,
        rows: Vec<Row>,
    ) -> Option<usize> {
        if session.script("ROLLBACK; BEGIN READ ONLY").await.is_err() {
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
