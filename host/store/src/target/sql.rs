//! The statements and checks on the user's tables that each database writes itself.

use std::borrow::Cow;

use async_trait::async_trait;
use keylane_core::sql::{Column, Row, Value};

use super::columns::{Columns, TargetColumn};
use super::compare::CompareSql;
use super::fit::{Bounds, Calendar, Fit};
use crate::error::{DbError, DbResult, Kind};
use crate::session::{Answer, BulkSql, Session};

/// The statements that change how long a transaction waits for a row's lock.
pub(crate) struct LockTimeouts {
    /// Sets the shortest wait that the database has.
    pub shorten: &'static str,
    /// Sets the usual wait, unless the end of the transaction does that.
    pub restore: Option<String>,
}

/// Each row of a statement has one value for each of the `columns`. `key` and `version` are indexes into both.
/// No statement may change a row of the table that has a higher version: see [`Columns::matches`].
///
/// `clauses.rs` has these statements in standard SQL, for a database that has no faster form.
#[async_trait]
pub(crate) trait TargetSql: CompareSql + Send + Sync {
    /// How values are checked and converted for `column`.
    fn fit(&self, column: &Column) -> Box<dyn Fit>;

    /// The values that the database would refuse to store in `column`, as far as keylane checks them first.
    fn bounds(&self, _column: &Column) -> Option<Bounds> {
        None
    }

    fn calendar(&self) -> Calendar;

    fn insert(&self, columns: &Columns<'_>) -> BulkSql;

    /// An upsert in one statement, if one is safe for this table. Otherwise keylane locks, updates and inserts.
    fn upsert(&self, _columns: &Columns<'_>, _key: &[usize], _version: &[usize]) -> Option<BulkSql> {
        None
    }

    /// Locks the table's rows that have the given keys. Each given row is a key followed by a number. For each row
    /// of the table that matches, it returns the first such number.
    fn lock_existing(&self, columns: &Columns<'_>, key: &[usize]) -> BulkSql;

    /// Assigns the columns that [`Columns::assignable`] returns.
    fn update(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql;

    fn delete(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql;

    /// For a database that checks a foreign key after each row: a delete that keeps the order of its rows. Each given
    /// row is followed by its number.
    fn delete_in_order(&self, _columns: &Columns<'_>, _key: &[usize], _version: &[usize]) -> Option<BulkSql> {
        None
    }

    /// Whether the `answer` to an [`upsert`](Self::upsert) of this many `rows` shows that each was written.
    fn upserted_all(&self, rows: u64, answer: &Answer) -> bool {
        answer.matched == rows
    }

    /// Finds the given rows for which the table has a higher version, and returns their numbers. Each given row has the
    /// columns of [`Columns::key_and_version`], followed by a number.
    fn select_newer(&self, columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql;

    /// `None` if the database has no row locks.
    fn lock_timeouts(&self) -> Option<LockTimeouts> {
        None
    }

    /// For a database whose shortest lock timeout is long: [`lock_existing`](Self::lock_existing) with no wait at all.
    fn lock_without_waiting(&self, _columns: &Columns<'_>, _key: &[usize]) -> Option<BulkSql> {
        None
    }

    /// An expression with one `?`, for comparing a fitted value with `column`.
    fn comparable_parameter(&self, _column: &Column) -> String {
        "?".to_owned()
    }

    /// The expression `text`, converted so that it compares by its UTF-8 bytes.
    fn as_bytes(&self, text: &str) -> String;

    /// Like [`as_bytes`](Self::as_bytes), for a key of `column` whose trailing spaces must be compared too.
    fn exact_spelling(&self, _column: &Column, text: &str) -> String {
        self.as_bytes(text)
    }

    /// An item of a select list that reads a key's column as records spell it.
    fn readable(&self, column: &TargetColumn<'_>, _index: usize) -> String {
        column.name.clone()
    }

    /// A plugin's own statement, adjusted so that its `parameters` keep their exact values.
    fn raw_statement<'a>(&self, statement: &'a str, _parameters: &[Value]) -> Cow<'a, str> {
        statement.into()
    }

    /// Checks fitted rows for values that only the server can tell it would change. It runs before every write.
    async fn check_values(
        &self,
        _session: &mut Session,
        _columns: &Columns<'_>,
        _rows: &[Row],
    ) -> DbResult<()> {
        Ok(())
    }

    /// Checks that [`update`](Self::update) would store all of each row.
    async fn check_update(
        &self,
        _session: &mut Session,
        _columns: &Columns<'_>,
        _key: &[usize],
        _version: &[usize],
        _rows: &[Row],
    ) -> DbResult<()> {
        Ok(())
    }

    /// Gives an error of [`upsert`](Self::upsert) its real cause, if the database's own message is misleading.
    fn explain_upsert_error(&self, _columns: &Columns<'_>, _key: &[usize], error: DbError) -> DbError {
        error
    }

    /// A condition that is false or fails if `column` refuses `value`, with its parameters. `value` is NULL, bytes
    /// or text. It is used only to name the column in an error.
    fn acceptance_test(&self, column: &Column, value: Value) -> Option<(String, Row)>;

    /// After a write of `rows` has failed, finds the column that refused a value.
    async fn find_refusing_column(
        &self,
        session: &mut Session,
        columns: &Columns<'_>,
        rows: Vec<Row>,
    ) -> Option<usize> {
        first_refusing_column(session, columns, rows).await
    }
}

/// Runs the [`TargetSql::acceptance_test`] of each value until a test fails.
pub(crate) async fn first_refusing_column(
    session: &mut Session,
    columns: &Columns<'_>,
    rows: Vec<Row>,
) -> Option<usize> {
    for row in rows {
        for (index, value) in row.into_iter().enumerate() {
            let value = match value {
                bytes @ Value::Bytes(_) => bytes,
                other => other.into_text().map_or(Value::Null, Value::Text),
            };
            let Some((condition, parameters)) = columns.sql.acceptance_test(columns[index].column, value)
            else {
                continue;
            };
            match session.query_row(&format!("SELECT 1 WHERE {condition}"), parameters).await {
                Ok(Some(_)) => {}
                Ok(None) | Err(DbError { kind: Kind::Data, .. }) => return Some(index),
                Err(_) => return None,
            }
        }
    }
    None
}
