//! Checks and converts all rows of a write, before any SQL.

use keylane_core::sql::{NullReplacement, Row, Value};

use super::columns::Columns;
use super::fit::Bounds;
use crate::error::{DbError, DbResult, Kind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Write {
    Insert,
    Upsert,
    Update,
    Delete,
    SoftDelete,
}

/// Returns the fitted rows, and the index and the error of each other row.
pub(super) fn fit_rows(
    columns: &Columns<'_>,
    write: Write,
    key: &[usize],
    rows: Vec<Row>,
) -> (Vec<Row>, Vec<(usize, DbError)>) {
    // A delete stores nothing, so a key that is out of bounds just matches no row.
    let is_stored = |index: usize| write != Write::Delete && (write != Write::SoftDelete || index == 0);
    let bounds_of = |index: usize| columns.sql.bounds(columns[index].column).filter(|_| is_stored(index));
    let bounds: Vec<Option<Bounds>> = (0..columns.len()).map(bounds_of).collect();
    let fit_cell = |(index, value): (usize, Value)| {
        let is_key = key.contains(&index);
        let value = columns[index].fit(value, is_key)?;
        match (&value, &bounds[index]) {
            (Value::Null, _) => check_null(columns, index, write, is_key)?,
            (value, Some(bounds)) => {
                bounds.check(value).map_err(|reason| columns[index].error(Kind::Data, &reason))?
            }
            (_, None) => {}
        }
        Ok(value)
    };

    let mut fitted = Vec::with_capacity(rows.len());
    let mut misfits = Vec::new();
    for (index, row) in rows.into_iter().enumerate() {
        let row: DbResult<Row> = if row.len() == columns.len() {
            row.into_iter().enumerate().map(fit_cell).collect()
        } else {
            let table = &columns.table;
            let message = format!("a row for {table} has {} values for {} columns", row.len(), columns.len());
            Err(Kind::Setup.error(message))
        };
        match row {
            Ok(row) => fitted.push(row),
            Err(error) => misfits.push((index, error)),
        }
    }
    (fitted, misfits)
}

/// Refuses a NULL in an upsert's key, and a NULL that the database would replace with a value of its own.
fn check_null(columns: &Columns<'_>, index: usize, write: Write, is_key: bool) -> DbResult<()> {
    let target = &columns[index];
    match (write, target.column.null_replacement) {
        (Write::Upsert | Write::Update, _) if is_key => {
            Err(target.error(Kind::Data, &format!("a row for {} has NULL in its key", columns.table)))
        }
        // In an insert, NULL is the usual way to ask for the next number.
        (Write::Delete | Write::SoftDelete, _)
        | (_, None)
        | (Write::Insert, Some(NullReplacement::NextNumber)) => Ok(()),
        (_, Some(_)) => {
            let reason = "the column can't store null; to get its default value, leave the field out";
            Err(target.error(Kind::Data, reason))
        }
    }
}
