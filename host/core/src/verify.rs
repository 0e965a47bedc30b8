//! `keylane verify`: the row that a key should have, and how a stored row differs from it.

use std::sync::Arc;

use crate::Failure;
use crate::guard::history::{Expectation, History};
use crate::record::content::Content;
use crate::sql::{Request, Row, Value};
use crate::value::json::Json;

#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    pub column: Arc<str>,
    pub value: Value,
    /// If not, the value comes from a record that may never have been applied.
    pub is_certain: bool,
    /// The value is the time of a soft delete. A row keeps the time of its first delete, which may be another.
    pub accepts_any_time: bool,
}

/// What it means if the table lacks a row that a key's records have written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfMissing {
    Insert,
    /// The records only update the row, so a repair must not create it.
    Report,
    /// The key was soft-deleted, and may never have had a row.
    Accept,
}

/// What the plugin's writes for one key add up to.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedRow {
    pub table: Arc<str>,
    pub key: Vec<Cell>,
    /// Whether the table should have the row.
    pub exists: bool,
    pub if_missing: IfMissing,
    /// The other columns that the records set.
    pub cells: Vec<Cell>,
}

/// The row that a table has under the key of an [`ExpectedRow`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredRow {
    /// The key as the table spells it.
    pub key: Row,
    /// The index of each expected cell that the row doesn't have, with the value that it has instead.
    pub differences: Vec<(usize, Value)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    /// Only columns whose expected values are uncertain differ.
    Uncertain,
    Missing,
    Extra,
    Different,
}

impl Comparison {
    pub fn is_difference(self) -> bool {
        matches!(self, Self::Missing | Self::Extra | Self::Different)
    }
}

impl ExpectedRow {
    /// The rows that a write by key leaves, in the request's order. Other requests leave none.
    pub fn of_request(request: Request) -> Vec<Self> {
        let exists = !matches!(request, Request::Delete { .. });
        let (table, columns, key, rows, if_missing) = match request {
            Request::Upsert { table, columns, key, rows, .. } => {
                (table, columns, key, rows, IfMissing::Insert)
            }
            Request::Update { table, columns, key, rows, .. } => {
                (table, columns, key, rows, IfMissing::Report)
            }
            Request::Delete { table, key, rows, .. } => (table, key.clone(), key, rows, IfMissing::Accept),
            Request::SoftDelete { table, column, key, rows, .. } => {
                (table, [vec![column], key.clone()].concat(), key, rows, IfMissing::Accept)
            }
            _ => return Vec::new(),
        };
        let table: Arc<str> = table.into();
        let columns: Vec<Arc<str>> = columns.into_iter().map(Arc::from).collect();
        let expected = |row: Row| {
            let cell = |(column, value)| Cell {
                column: Arc::clone(column),
                accepts_any_time: if_missing == IfMissing::Accept && matches!(value, Value::Timestamp(_)),
                value,
                is_certain: true,
            };
            let is_key = |cell: &Cell| key.iter().any(|name| **name == *cell.column);
            let (key, cells) = columns.iter().zip(row).map(cell).partition(is_key);
            Self { table: Arc::clone(&table), key, exists, if_missing, cells }
        };
        rows.into_iter().map(expected).collect()
    }

    /// The row that a key should have, if that is known. It takes one item of `written` for each of
    /// [`History::records`]: the row that the record writes, or why the plugin rejects the record.
    pub fn of_history(
        history: &History<'_>,
        written: &mut impl Iterator<Item = Result<Self, Failure>>,
    ) -> Result<Option<Self>, Failure> {
        match &history.expectation {
            Expectation::Unknown => Ok(None),
            Expectation::Presence { exists, .. } => {
                let other = written.next().and_then(Result::ok);
                Ok(other.map(|other| Self {
                    exists: *exists,
                    if_missing: IfMissing::Report,
                    cells: Vec::new(),
                    ..other
                }))
            }
            Expectation::Records(steps) => {
                let mut rows = Vec::new();
                let mut rejection = None;
                for (step, row) in steps.iter().zip(written) {
                    match row {
                        Ok(row) => rows.push(row.with_certainty(step.is_certain)),
                        Err(failure) if step.is_certain => rejection = Some(failure),
                        Err(_) => {}
                    }
                }
                rejection.map_or_else(|| Ok(rows.into_iter().reduce(Self::then)), Err)
            }
        }
    }

    /// The row after the write `next`.
    fn then(self, mut next: Self) -> Self {
        if next.exists && next.if_missing == IfMissing::Accept {
            next.if_missing = self.if_missing;
            for mark in next.cells.iter_mut().filter(|cell| cell.accepts_any_time) {
                let Some(old) = self.cells.iter().find(|old| old.column == mark.column) else { continue };
                mark.accepts_any_time = old.accepts_any_time || !old.is_certain;
                if old.value != Value::Null {
                    mark.value = old.value.clone();
                }
            }
        }
        if next.exists {
            let mut kept = self.cells;
            kept.retain(|old| next.cells.iter().all(|new| new.column != old.column));
            next.cells.append(&mut kept);
            next.cells.sort_by(|a, b| a.column.cmp(&b.column));
        }
        next
    }

    fn with_certainty(mut self, is_certain: bool) -> Self {
        self.cells.iter_mut().for_each(|cell| cell.is_certain = is_certain);
        if !is_certain {
            self.if_missing = IfMissing::Accept;
        }
        self
    }

    pub fn compare(&self, stored: Option<&StoredRow>) -> Comparison {
        match stored {
            None if self.exists && self.if_missing != IfMissing::Accept => Comparison::Missing,
            None if self.cells.iter().any(|cell| !cell.is_certain) => Comparison::Uncertain,
            None => Comparison::Equal,
            Some(_) if !self.exists => Comparison::Extra,
            Some(stored) if self.differences(stored).next().is_none() => Comparison::Equal,
            Some(stored) if self.certain_differences(stored).next().is_none() => Comparison::Uncertain,
            Some(_) => Comparison::Different,
        }
    }

    /// Each cell that `stored` should certainly have, with the value that it has instead.
    pub fn certain_differences<'a>(
        &'a self,
        stored: &'a StoredRow,
    ) -> impl Iterator<Item = (&'a Cell, &'a Value)> {
        self.differences(stored).filter(|(cell, _)| cell.is_certain)
    }

    fn differences<'a>(&'a self, stored: &'a StoredRow) -> impl Iterator<Item = (&'a Cell, &'a Value)> {
        let with_cell = |(index, value): &'a (usize, Value)| Some((self.cells.get(*index)?, value));
        let differences = stored.differences.iter().filter_map(with_cell);
        differences.filter(|(cell, value)| !cell.accepts_any_time || **value == Value::Null)
    }

    /// What a repair writes. An uncertain value may fill a new row, but never replaces a stored value.
    pub fn for_repair(&self, is_stored: bool) -> Self {
        let mut row = self.clone();
        row.cells.retain(|cell| cell.is_certain || !is_stored);
        row
    }

    /// The key's cells, and then the others.
    pub fn all_cells(&self) -> impl Iterator<Item = &Cell> {
        self.key.iter().chain(&self.cells)
    }

    /// Groups the indexes of `rows` by their table and columns, so that each group can share a statement.
    pub fn group(rows: &[&Self]) -> Vec<Vec<usize>> {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        for (index, row) in rows.iter().enumerate() {
            match groups.iter_mut().rfind(|group| rows[group[0]].has_shape_of(row)) {
                Some(group) => group.push(index),
                None => groups.push(vec![index]),
            }
        }
        groups
    }

    fn has_shape_of(&self, other: &Self) -> bool {
        (&self.table, self.exists, self.if_missing, self.key.len())
            == (&other.table, other.exists, other.if_missing, other.key.len())
            && self.all_cells().map(|cell| &cell.column).eq(other.all_cells().map(|cell| &cell.column))
    }

    /// The requests that write `rows`. They name no version column, so they also overwrite a higher version.
    /// Deletes come first, because a delete may free a unique value that an upsert needs.
    pub fn requests(rows: &[&Self]) -> Vec<Request> {
        let mut groups = Self::group(rows);
        groups.sort_by_key(|group| rows[group[0]].exists);
        let request = |group: Vec<usize>| {
            let first = rows[group[0]];
            let table = first.table.to_string();
            let key = first.key.iter().map(|cell| cell.column.to_string()).collect();
            let columns = first.all_cells().map(|cell| cell.column.to_string()).collect();
            let values = |index: usize| rows[index].all_cells().map(|cell| cell.value.clone()).collect();
            let rows = group.into_iter().map(values).collect();
            match first.exists {
                true if first.if_missing == IfMissing::Insert => {
                    Request::Upsert { table, columns, key, version: Vec::new(), rows }
                }
                true => Request::Update { table, columns, key, version: Vec::new(), rows },
                false => Request::Delete { table, key, version: Vec::new(), rows },
            }
        };
        groups.into_iter().map(request).collect()
    }
}

/// Whether two JSON texts differ only in the order of their fields, in spacing, or in notation.
pub fn is_same_json(a: &str, b: &str) -> bool {
    let content = |text: &str| Json::parse(text.as_bytes()).ok().map(|json| Content::of_json(&json));
    content(a).is_some_and(|a| Some(a) == content(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upsert(columns: &[&str], value: i64) -> ExpectedRow {
        let request = Request::Upsert {
            table: "t".into(),
            columns: columns.iter().map(ToString::to_string).collect(),
            key: vec!["id".into()],
            version: Vec::new(),
            rows: vec![vec![value.into(); columns.len()]],
        };
        ExpectedRow::of_request(request).remove(0)
    }

    #[test]
    fn an_uncertain_value_raises_no_alarm_and_replaces_nothing() {
        let row = upsert(&["id", "a", "b"], 1).with_certainty(false).then(upsert(&["b", "id"], 2));
        let differing = |index| StoredRow { key: Vec::new(), differences: vec![(index, Value::Null)] };
        assert_eq!(row.compare(Some(&differing(0))), Comparison::Uncertain);
        assert_eq!(row.compare(Some(&differing(1))), Comparison::Different);
        assert_eq!(row.for_repair(true), upsert(&["id", "b"], 2));
        assert_eq!(row.for_repair(false), row);
    }
}
