//! How SQLite's stored values are compared with expected values.

use keylane_core::sql::{Column, Value};
use keylane_core::value::number::Decimal;

use super::shape::LONG_DECIMAL;
use super::target::SqliteTarget;
use crate::session::BulkSql;
use crate::target::Columns;
use crate::target::compare::{CompareClauses, CompareSql};

fn clauses<'a, 'b>(columns: &'a Columns<'b>, key_length: usize) -> CompareClauses<'a, 'b> {
    CompareClauses { columns, key_length, number: "CAST(? AS INTEGER)" }
}

impl CompareSql for SqliteTarget {
    fn find_rows(&self, columns: &Columns<'_>, key_length: usize) -> BulkSql {
        clauses(columns, key_length).find_rows(|target| target.name.clone())
    }

    /// A comparison converts the value by the column's affinity, as a write does.
    fn find_same(&self, columns: &Columns<'_>, key_length: usize, index: usize) -> Option<BulkSql> {
        Some(clauses(columns, key_length).find_same(&format!("{} = ? COLLATE BINARY", columns[index].name)))
    }

    /// A long decimal may have been copied from a `NUMERIC` column, which has stored 1.50 as 1.5.
    fn is_stored_as(&self, column: &Column, expected: &Value, stored: &Value) -> bool {
        let [expected, stored] = [expected, stored].map(|value| Decimal::parse(value.as_text()?));
        column.sql_type.eq_ignore_ascii_case(LONG_DECIMAL) && expected.is_some() && expected == stored
    }
}
