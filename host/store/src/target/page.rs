//! Reads a whole table one page at a time, for `guard seed`.

use keylane_core::sql::Row;

use super::columns::{Columns, join};
use crate::error::{DbResult, Kind};
use crate::session::Session;

const PAGE_ROWS: usize = 2_048;

/// Returns the rows after `cursor` that have no NULL in `columns`, and the next cursor, which is empty at the end.
/// Rows are sorted by the first `key_length` columns if those columns are unique, and otherwise by all columns.
pub(super) async fn read(
    session: &mut Session,
    columns: &Columns<'_>,
    key_length: usize,
    cursor: &[String],
) -> DbResult<(Vec<Row>, Vec<String>)> {
    let all = columns.all();
    let order = if columns.are_unique(&all[..key_length]) { &all[..key_length] } else { &all };
    let mut conditions: Vec<String> =
        columns.iter().map(|column| format!("{} IS NOT NULL", column.name)).collect();
    let mut parameters = Vec::new();
    if cursor.len() == order.len() {
        conditions.push(order.iter().rev().fold("FALSE".to_owned(), |rest, &index| {
            let name = &columns[index].name;
            let previous = columns.sql.comparable_parameter(columns[index].column);
            format!("({name} >= {previous} AND ({name} > {previous} OR {rest}))")
        }));
        for (text, column) in cursor.iter().zip(columns.iter()) {
            let value = column.fit(text.as_str().into(), false)?;
            parameters.extend([value.clone(), value]);
        }
    }
    let sql = format!(
        "SELECT {} FROM {} WHERE {} ORDER BY {} LIMIT {PAGE_ROWS}",
        join(&all, ", ", |&index| columns.sql.readable(&columns[index], index)),
        columns.table,
        conditions.join(" AND "),
        columns.names(order),
    );
    let rows = session.query(&sql, parameters).await?;
    let last_row = rows.get(PAGE_ROWS - 1).into_iter().flatten().take(order.len());
    let next_cursor = last_row
        .map(|value| value.clone().into_text())
        .collect::<Option<_>>()
        .ok_or_else(|| Kind::Data.error(format!("{} has a key that is not UTF-8 text", columns.table)))?;
    Ok((rows, next_cursor))
}
