//! How MySQL's stored values are compared with expected values.

use std::collections::BTreeSet;

use keylane_core::sql::{Column, ColumnKind, Value};

use super::fit::{self, MysqlRule};
use super::target::MysqlTarget;
use crate::session::BulkSql;
use crate::target::compare::{CompareClauses, CompareSql};
use crate::target::fit::{Float, Rule};
use crate::target::{Columns, TargetColumn, TargetSql};

fn clauses<'a, 'b>(columns: &'a Columns<'b>, key_length: usize) -> CompareClauses<'a, 'b> {
    CompareClauses { columns, key_length, number: "CAST(? AS SIGNED)" }
}

impl CompareSql for MysqlTarget {
    fn find_rows(&self, columns: &Columns<'_>, key_length: usize) -> BulkSql {
        clauses(columns, key_length).find_rows(|target| match target.column.sql_type.starts_with("bit(") {
            true => format!("{} + 0", target.name),
            false => target.name.clone(),
        })
    }

    /// Text is never compared here, because its collation may ignore a change of letter case or of spaces.
    fn find_same(&self, columns: &Columns<'_>, key_length: usize, index: usize) -> Option<BulkSql> {
        let TargetColumn { column, name, .. } = &columns[index];
        let parameter = match column.kind {
            ColumnKind::Json if column.sql_type == "json" => "CAST(? AS JSON)".to_owned(),
            ColumnKind::Text if fit::has_labels(column) => self.comparable_parameter(column),
            ColumnKind::Json | ColumnKind::Text | ColumnKind::Bytes | ColumnKind::Float => return None,
            _ if fit::is_spatial(column) => return None,
            _ => self.comparable_parameter(column),
        };
        Some(clauses(columns, key_length).find_same(&format!("{name} = {parameter}")))
    }

    fn is_stored_as(&self, column: &Column, expected: &Value, stored: &Value) -> bool {
        match (MysqlRule::of(column), expected, stored) {
            (MysqlRule::Usual(Rule::Padded { .. }), Value::Text(expected), Value::Text(stored)) => {
                expected.trim_end_matches(' ') == stored.trim_end_matches(' ')
            }
            (
                MysqlRule::Usual(Rule::Float(Float { scale: Some(scale), .. })),
                Value::Float(expected),
                Value::Float(stored),
            ) => format!("{expected:.scale$}") == format!("{stored:.scale$}"),
            (MysqlRule::Labels(_), Value::Text(expected), Value::Text(stored)) => {
                column.sql_type.starts_with("set(") && members(column, expected) == members(column, stored)
            }
            _ => false,
        }
    }
}

/// A `SET` stores each member once, in the order and the spelling of its definition.
fn members(column: &Column, list: &str) -> BTreeSet<String> {
    let list = if column.folding_collation.is_some() { list.to_lowercase() } else { list.to_owned() };
    list.trim_end_matches(' ').split_terminator(',').map(str::to_owned).collect()
}
