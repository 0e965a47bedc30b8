//! The columns of a table that one request uses.

use std::ops::Deref;

use keylane_core::sql::{Column, ColumnKind, Row, Table, Value};
use keylane_core::text::clip;

use super::fit::Fit;
use super::keys::{self, Spelling};
use super::sql::TargetSql;
use crate::error::{DbError, DbResult, Kind};
use crate::session::{Dialect, QuotedTable};

/// Type names are shortened in errors, because an enum's type lists all of its labels.
const MAX_SHOWN_TYPE: usize = 80;

/// It dereferences to a slice of the columns. An index into that slice is also an index into each row of values.
pub(crate) struct Columns<'a> {
    pub table: QuotedTable,
    pub shape: &'a Table,
    pub(super) sql: &'static dyn TargetSql,
    /// Set for a soft delete, which assigns only the first column.
    pub(super) mark: Option<Mark>,
    list: Vec<TargetColumn<'a>>,
}

/// How a soft delete marks a row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mark {
    Flag,
    /// A row that is already deleted keeps its time, so that a copy of the delete changes nothing.
    Time,
}

pub(crate) struct TargetColumn<'a> {
    pub column: &'a Column,
    /// Quoted.
    pub name: String,
    fit: Box<dyn Fit>,
    spelling: Spelling,
}

impl TargetColumn<'_> {
    /// An error of `kind` about a value for this column.
    pub fn error(&self, kind: Kind, reason: &str) -> DbError {
        let Column { name, sql_type, .. } = self.column;
        kind.error(format!("column `{name}` ({}): {reason}", clip(sql_type, MAX_SHOWN_TYPE)))
    }

    pub(super) fn fit(&self, value: Value, is_key: bool) -> DbResult<Value> {
        let fitted = match value {
            Value::Null => Ok(Value::Null),
            value if is_key => self.fit.fit_key(value),
            value => self.fit.fit(value),
        };
        fitted.map_err(|reason| self.error(Kind::Data, &reason))
    }
}

impl<'a> Deref for Columns<'a> {
    type Target = [TargetColumn<'a>];

    fn deref(&self) -> &Self::Target {
        &self.list
    }
}

impl<'a> Columns<'a> {
    pub(super) fn new(
        dialect: &Dialect,
        sql: &'static dyn TargetSql,
        table: &str,
        shape: &'a Table,
        names: &[String],
    ) -> DbResult<Self> {
        let table = dialect.table(table);
        if names.is_empty() {
            return Err(Kind::Setup.error(format!("a write to {table} names no column")));
        }
        let find = |name: &String| {
            let index = position(shape.columns.iter(), name)
                .ok_or_else(|| Kind::Setup.error(format!("{table} has no column `{name}`")))?;
            let column = &shape.columns[index];
            let name = dialect.quoted(&column.name);
            Ok(TargetColumn { column, name, fit: sql.fit(column), spelling: Spelling::Any })
        };
        let list = names.iter().map(find).collect::<DbResult<_>>()?;
        Ok(Self { table, shape, sql, mark: None, list })
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.len()).collect()
    }

    /// The quoted names, separated by commas.
    pub fn names(&self, indexes: &[usize]) -> String {
        join(indexes, ", ", |&index| self[index].name.clone())
    }

    /// The columns outside `key` that an update can assign.
    pub fn assignable(&self, key: &[usize]) -> Vec<usize> {
        let end = if self.mark.is_some() { 1 } else { self.len() };
        (0..end).filter(|index| !key.contains(index) && !self[*index].column.is_identity).collect()
    }

    /// Whether an update assigns a column only where that column is NULL.
    pub fn only_fills_nulls(&self) -> bool {
        self.mark == Some(Mark::Time)
    }

    /// The columns of `key`, and then the other columns of `version`.
    pub fn key_and_version(key: &[usize], version: &[usize]) -> Vec<usize> {
        key.iter().chain(version.iter().filter(|index| !key.contains(index))).copied().collect()
    }

    /// Whether a foreign key of the table refers to the table itself.
    pub(super) fn refers_to_itself(&self) -> bool {
        self.shape.references.iter().any(|name| name.eq_ignore_ascii_case(&self.table.name))
    }

    /// The columns of `key` whose spelling is compared too. `keys.rs` explains why.
    pub fn spelled(&self, key: &[usize]) -> Vec<usize> {
        key.iter().copied().filter(|&index| self[index].spelling != Spelling::Any).collect()
    }

    /// The condition that the table's row has a given row's key, and no higher version. `operands` returns a column's
    /// new and old value. New values are used in this order: `key`, the [`spelled`](Self::spelled) columns, and each
    /// column of `version` twice.
    pub fn matches(
        &self,
        key: &[usize],
        version: &[usize],
        operands: impl Fn(usize) -> [String; 2],
    ) -> String {
        let equal = key.iter().map(|&index| operands(index)).map(|[new, old]| format!("{old} = {new}"));
        let spelled = self.spelled(key).into_iter().map(|index| self.same_spelling(index, operands(index)));
        let not_older = (!version.is_empty()).then(|| self.not_older(version, &operands));
        format!("({})", join(equal.chain(spelled).chain(not_older), " AND ", |condition| condition))
    }

    /// The condition that a new and an old value of one of the [`spelled`](Self::spelled) columns are the same key.
    pub fn same_spelling(&self, index: usize, operands: [String; 2]) -> String {
        let [new, old] = operands.map(|operand| match self[index].spelling {
            Spelling::TrailingSpaces => format!("CONCAT({operand}, '.')"),
            Spelling::Exact | Spelling::Any => self.sql.exact_spelling(self[index].column, &operand),
        });
        format!("{old} = {new}")
    }

    /// The condition that the new version is not lower than the old version. Versions compare as tuples. As in the
    /// guard, NULL is lowest and text compares as bytes.
    pub fn not_older(&self, version: &[usize], operands: impl Fn(usize) -> [String; 2]) -> String {
        version.iter().rev().fold("TRUE".to_owned(), |rest, &index| {
            let is_text = self[index].column.kind == ColumnKind::Text;
            let [new, old] =
                operands(index).map(|operand| if is_text { self.sql.as_bytes(&operand) } else { operand });
            format!("({old} IS NULL OR {new} > {old} OR ({new} = {old} AND {rest}))")
        })
    }

    pub(super) fn choose_spellings(&mut self, key: &[usize], rows: &[Row]) {
        for &index in key {
            let target = &mut self.list[index];
            if target.fit.keeps_spelling() {
                target.spelling = keys::spelling(target.column, rows.iter().filter_map(|row| row.get(index)));
            }
        }
    }

    pub(super) fn index_of(&self, name: &str) -> Option<usize> {
        position(self.iter().map(|target| target.column), name)
    }

    /// Whether the table has a unique index on exactly these columns.
    pub(super) fn are_unique(&self, indexes: &[usize]) -> bool {
        let is_among = |name: &String| indexes.iter().any(|&index| self[index].column.name == *name);
        self.shape.unique.iter().any(|unique| unique.len() == indexes.len() && unique.iter().all(is_among))
    }

    pub(super) fn remove(&mut self, index: usize) {
        self.list.remove(index);
    }
}

/// Prefers the column that has exactly this name, and otherwise ignores letter case.
fn position<'a>(mut columns: impl Iterator<Item = &'a Column> + Clone, name: &str) -> Option<usize> {
    let exact = columns.clone().position(|column| column.name == name);
    exact.or_else(|| columns.position(|column| column.name.eq_ignore_ascii_case(name)))
}

pub(crate) fn join<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    format: impl FnMut(T) -> String,
) -> String {
    items.into_iter().map(format).collect::<Vec<_>>().join(separator)
}
