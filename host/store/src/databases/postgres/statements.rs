//! The writes on the user's tables. Each takes an array of text for each column, and casts it to the column's type.

use keylane_core::sql::Column;

use crate::session::BulkSql;
use crate::target::{Columns, join};

pub(super) fn insert(columns: &Columns<'_>) -> String {
    let all = columns.all();
    format!(
        "INSERT INTO {} AS target ({}) OVERRIDING SYSTEM VALUE SELECT {}",
        columns.table,
        columns.names(&all),
        given_rows(columns, &all)
    )
}

/// Only for whole rows. The defaults of any other columns would be computed and checked for every update.
pub(super) fn upsert(columns: &Columns<'_>, key: &[usize], version: &[usize]) -> Option<BulkSql> {
    let is_simple = columns.spelled(key).is_empty() && identities(columns, key).is_empty();
    if !is_simple || columns.len() < columns.shape.columns.len() {
        return None;
    }
    let action = match assignments(columns, key, "EXCLUDED") {
        none if none.is_empty() => "NOTHING".to_owned(),
        assignments => {
            let not_older = columns.not_older(version, |index| operands(columns, "EXCLUDED", index));
            format!("UPDATE SET {assignments} WHERE {not_older}")
        }
    };
    Some(BulkSql::Arrays(format!("{} ON CONFLICT ({}) DO {action}", insert(columns), columns.names(key))))
}

pub(super) fn lock_existing(columns: &Columns<'_>, key: &[usize]) -> BulkSql {
    let table = &columns.table;
    let rows = given_rows(columns, key);
    let matches = matches(columns, key, &[]);
    BulkSql::Arrays(format!(
        "SELECT MIN(number) FROM (SELECT keylane_number, target.tableoid, target.ctid
             FROM (SELECT {rows}, unnest(?::bigint[]) AS keylane_number) AS given, {table} AS target
             WHERE {matches} FOR UPDATE OF target) AS found(number, table_id, row_id) GROUP BY table_id, row_id"
    ))
}

pub(super) fn update(columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
    BulkSql::Arrays(format!(
        "UPDATE {} AS target SET {} FROM (SELECT {}) AS given WHERE {}",
        columns.table,
        assignments(columns, key, "given"),
        given_rows(columns, &columns.all()),
        matches(columns, key, version)
    ))
}

pub(super) fn delete(columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
    BulkSql::Arrays(format!(
        "DELETE FROM {} AS target USING (SELECT {}) AS given WHERE {}",
        columns.table,
        given_rows(columns, &columns.all()),
        matches(columns, key, version)
    ))
}

pub(super) fn select_newer(columns: &Columns<'_>, key: &[usize], version: &[usize]) -> BulkSql {
    BulkSql::Arrays(format!(
        "SELECT keylane_number FROM (SELECT {}, unnest(?::bigint[]) AS keylane_number) AS given, {} AS target
         WHERE {} AND ({}) IS NOT TRUE",
        given_rows(columns, &Columns::key_and_version(key, version)),
        columns.table,
        matches(columns, key, &[]),
        columns.not_older(version, |index| operands(columns, "given", index))
    ))
}

/// Finds a row that [`update`] would match, and that has a different value in the column `index`.
pub(super) fn find_other_value(
    columns: &Columns<'_>,
    key: &[usize],
    version: &[usize],
    index: usize,
) -> BulkSql {
    let [new, old] = operands(columns, "given", index);
    BulkSql::Arrays(format!(
        "SELECT 1 FROM (SELECT {}) AS given, {} AS target WHERE {} AND {old} IS DISTINCT FROM {new} LIMIT 1",
        given_rows(columns, &columns.all()),
        columns.table,
        matches(columns, key, version)
    ))
}

/// The columns outside `key` that are GENERATED ALWAYS AS IDENTITY, which an update can't assign.
pub(super) fn identities(columns: &Columns<'_>, key: &[usize]) -> Vec<usize> {
    (0..columns.len()).filter(|index| !key.contains(index) && columns[*index].column.is_identity).collect()
}

/// Casts the expression `text` to the column's type.
pub(super) fn cast(column: &Column, text: &str) -> String {
    let types = column.casts.iter().flat_map(|casts| casts.exact.iter().chain([&casts.bare]));
    types.fold(text.to_owned(), |value, sql_type| format!("CAST({value} AS {sql_type})"))
}

/// A select list that turns the arrays back into rows.
pub(super) fn given_rows(columns: &Columns<'_>, indexes: &[usize]) -> String {
    join(indexes, ", ", |&index| {
        format!("{} AS {}", cast(columns[index].column, "unnest(?::text[])"), columns[index].name)
    })
}

/// A column's new value, from the rows called `source`, and its old value.
fn operands(columns: &Columns<'_>, source: &str, index: usize) -> [String; 2] {
    [source, "target"].map(|table| format!("{table}.{}", columns[index].name))
}

fn assignments(columns: &Columns<'_>, key: &[usize], source: &str) -> String {
    join(columns.assignable(key), ", ", |index| match columns.only_fills_nulls() {
        true => format!("{0} = COALESCE(target.{0}, {source}.{0})", columns[index].name),
        false => format!("{0} = {source}.{0}", columns[index].name),
    })
}

fn matches(columns: &Columns<'_>, key: &[usize], version: &[usize]) -> String {
    columns.matches(key, version, |index| operands(columns, "given", index))
}
