//! How PostgreSQL's stored values are compared with expected values.

use keylane_core::sql::ColumnKind;

use super::statements::given_rows;
use super::target::PostgresTarget;
use crate::session::BulkSql;
use crate::target::compare::{CompareSql, key_indexes};
use crate::target::{Columns, TargetColumn, join};

impl CompareSql for PostgresTarget {
    fn find_rows(&self, columns: &Columns<'_>, key_length: usize) -> BulkSql {
        let readable = |target: &TargetColumn<'_>| match target.column.kind {
            ColumnKind::Boolean | ColumnKind::Bytes => format!("target.{}", target.name),
            _ => format!("CAST(target.{} AS TEXT)", target.name),
        };
        for_each_key(columns, key_length, "", &join(columns.iter(), ", ", readable), "TRUE")
    }

    /// Values are compared as the text of their type. Some types have no `=`, and in others it ignores differences:
    /// two boxes are equal if their areas are.
    fn find_same(&self, columns: &Columns<'_>, key_length: usize, index: usize) -> Option<BulkSql> {
        let TargetColumn { column, name, .. } = &columns[index];
        let expected = format!("CAST(given.{name} AS {})", column.casts.as_ref()?.declared);
        let condition = match column.kind {
            ColumnKind::Decimal { .. } | ColumnKind::Float => format!("target.{name} = {expected}"),
            _ => format!(r#"CAST(target.{name} AS TEXT) COLLATE "C" = CAST({expected} AS TEXT) COLLATE "C""#),
        };
        let value = format!(", {}", given_rows(columns, &[index]));
        Some(for_each_key(columns, key_length, &value, "1", &condition))
    }
}

/// `OFFSET 0` makes each key a lookup in the index, whatever the table's statistics say.
fn for_each_key(
    columns: &Columns<'_>,
    key_length: usize,
    more_given: &str,
    items: &str,
    condition: &str,
) -> BulkSql {
    let key = key_indexes(key_length);
    let operands = |index: usize| ["given", "target"].map(|table| format!("{table}.{}", columns[index].name));
    BulkSql::Arrays(format!(
        "SELECT given.keylane_number, found.*
         FROM (SELECT {}, unnest(?::bigint[]) AS keylane_number{more_given}) AS given,
             LATERAL (SELECT {items} FROM {} AS target WHERE {} AND {condition} OFFSET 0) AS found",
        given_rows(columns, &key),
        columns.table,
        columns.matches(&key, &[], operands),
    ))
}
