//! A table as it will be once it fits some records.

mod widening;

use std::collections::{HashMap, HashSet};

use keylane_syntax::version::VersionSelector;

use super::renames::{self, Rename};
use super::wanted::{Row, Wanted, folded, same_name};
use super::{ColumnTypes, MAX_COLUMNS, widen};
use crate::Record;
use crate::sql::{Table, TableName};
use crate::text::quote;
use crate::value::data_type::DataType;
use crate::wanted_table::WantedTable;

const SAME_NAME: &str = "another field has that name in another letter case";

#[derive(Clone)]
pub struct Draft {
    types: &'static dyn ColumnTypes,
    name: String,
    /// Whether the database has the table.
    pub exists: bool,
    pub columns: Vec<DraftColumn>,
    /// For a new table, the index of each column of its primary key.
    pub key: Vec<usize>,
    pub renames: Vec<Rename>,
    pub max_columns: usize,
    /// Whether a column is widened only for a value that it could not store otherwise.
    pub widens_only_if_needed: bool,
    /// Each column's index, by its name and by its [folded](folded) name.
    by_name: HashMap<String, usize>,
    untyped: Vec<Untyped>,
}

/// A missing column that has no schema and has only been null.
#[derive(Clone)]
struct Untyped {
    name: String,
    /// Whether the plugin has named the column.
    is_named: bool,
    /// If another column's name starts with this, the field is a flattened object, and needs no column.
    flattened_prefix: Option<String>,
}

#[derive(Clone, Debug)]
pub struct DraftColumn {
    pub name: String,
    pub sql_type: String,
    pub capacity: Option<DataType>,
    /// Whether the column is in a unique index.
    pub is_key: bool,
    /// Whether the column is new, and its text must be compared byte by byte.
    pub compares_bytes: bool,
    /// Whether the column is a new flag of the plugin's, which is false in the existing rows.
    pub starts_false: bool,
    pub change: Option<ColumnChange>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnChange {
    Added,
    Widened { from: String },
}

impl Draft {
    /// `existing` is the table called `name`, if the database has it.
    pub fn new(types: &'static dyn ColumnTypes, name: &str, existing: Option<&Table>) -> Self {
        let columns = existing.iter().flat_map(|table| {
            table.columns.iter().map(|column| DraftColumn {
                name: column.name.clone(),
                sql_type: column.sql_type.clone(),
                capacity: types.capacity(&column.sql_type).filter(|_| !column.generated),
                is_key: table.unique.iter().any(|unique| unique.contains(&column.name)),
                compares_bytes: false,
                starts_false: false,
                change: None,
            })
        });
        let columns: Vec<DraftColumn> = columns.collect();
        // PostgreSQL allows two names that differ only in letter case. Each is found by its own spelling.
        let names = || columns.iter().map(|column| column.name.clone()).zip(0..);
        let by_name = names().map(|(name, index)| (name.to_lowercase(), index)).chain(names()).collect();
        Self {
            types,
            name: name.to_owned(),
            exists: existing.is_some(),
            by_name,
            columns,
            key: Vec::new(),
            renames: Vec::new(),
            max_columns: MAX_COLUMNS,
            widens_only_if_needed: false,
            untyped: Vec::new(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn has_changes(&self) -> bool {
        self.columns.iter().any(|column| column.change.is_some())
    }

    /// Makes the table fit `record`. If it can't, the draft stays as it was, and the error says why.
    pub fn fit(
        &mut self,
        table: &WantedTable,
        version: &[VersionSelector],
        record: &Record,
    ) -> Result<(), String> {
        let row = Row::of(record);
        if self.columns.is_empty() && !row.describes_table() {
            return Ok(());
        }
        let mut wanted = row.columns(table, version);
        // A delete writes only its key, so no field may hold it back.
        if record.payload().is_none() && !self.columns.is_empty() {
            wanted.retain(|wanted| self.find(wanted).map_or(wanted.is_named, |column| column.is_key));
        }
        let may_change = table.evolves || !self.exists;
        let mut is_unchanged = true;
        let mut filled_by = vec![None; self.columns.len()];
        for column in &wanted {
            is_unchanged &= match self.index_of(column.name) {
                Some(index) => {
                    let is_taken =
                        filled_by[index].replace(column.name).is_some_and(|other| other != column.name);
                    if is_taken && record.payload().is_some() {
                        return Err(self.no_column(column, SAME_NAME));
                    }
                    self.widened(index, column, may_change)?.is_none()
                }
                None => self.exists && !column.is_named && widen::first_type(column, table.evolves).is_none(),
            };
        }
        // The write says what is wrong with a table that has another key.
        let lacks_key =
            || !self.columns.is_empty() && table.key.iter().any(|name| self.index_of(name).is_none());
        if is_unchanged || !may_change || lacks_key() {
            return Ok(());
        }
        let mut changed = self.clone();
        changed.add_columns(table, &row, &wanted)?;
        for column in &wanted {
            if let Some(index) = changed.index_of(column.name)
                && let Some(sql_type) = changed.widened(index, column, true)?
            {
                changed.set_type(index, sql_type);
            }
        }
        *self = changed;
        Ok(())
    }

    /// Gives a text column to each field that has only been null. If the table `evolves`, the field can wait for a
    /// value instead, unless the plugin has named its column or the table would have no column at all.
    pub fn finish(&mut self, evolves: bool) {
        let may_wait = evolves && !self.columns.is_empty();
        for Untyped { name, is_named, flattened_prefix } in std::mem::take(&mut self.untyped) {
            let is_object = flattened_prefix
                .is_some_and(|prefix| self.columns.iter().any(|column| column.name.starts_with(&prefix)));
            let is_due = is_named || (!may_wait && !is_object && self.columns.len() < self.max_columns);
            if is_due && self.index_of(&name).is_none() {
                let index = self.push(&name, false, false);
                self.set_type(index, self.types.sql_type(DataType::TEXT, &self.columns, index));
            }
        }
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).or_else(|| self.by_name.get(&*folded(name))).copied()
    }

    fn find(&self, wanted: &Wanted<'_>) -> Option<&DraftColumn> {
        self.index_of(wanted.name).map(|index| &self.columns[index])
    }

    fn add_columns(
        &mut self,
        table: &WantedTable,
        row: &Row<'_>,
        wanted: &[Wanted<'_>],
    ) -> Result<(), String> {
        self.check_names(wanted)?;
        let first_added = self.columns.len();
        let key = if first_added == 0 { row.key(table, wanted) } else { Vec::new() };
        let mut added = Vec::new();
        for (position, column) in wanted.iter().enumerate() {
            let is_key = key.contains(&position);
            let first_type = match widen::first_type(column, table.evolves) {
                _ if self.find(column).is_some() => continue,
                None | Some(DataType::Json) if is_key => DataType::TEXT,
                Some(first_type) => first_type,
                None => {
                    let is_kept = column.is_named || (!self.exists && self.untyped.len() < self.max_columns);
                    if is_kept && !self.untyped.iter().any(|known| known.name == column.name) {
                        self.untyped.push(Untyped {
                            name: column.name.to_owned(),
                            is_named: column.is_named,
                            flattened_prefix: row.flattened_prefix(column.name).map(str::to_owned),
                        });
                    }
                    continue;
                }
            };
            if self.columns.len() >= self.max_columns {
                let reason = match self.max_columns {
                    MAX_COLUMNS => format!("the table would have more than {MAX_COLUMNS} columns"),
                    limit => format!("the table would have more than limits.columns, {limit}"),
                };
                return Err(self.no_column(column, &reason));
            }
            let index = self.push(column.name, is_key, is_key || column.is_version);
            self.columns[index].starts_false = first_type == DataType::Boolean
                && table.typed.iter().any(|(name, _)| same_name(name, column.name));
            added.push((index, first_type));
        }
        // Where the room in a key or a row is limited, the columns whose size is open share what the others leave.
        added.sort_by_key(|(_, first_type)| match first_type {
            DataType::Text { length } | DataType::Bytes { length } => length.unwrap_or(u32::MAX),
            _ => 0,
        });
        for (index, first_type) in added {
            self.set_type(index, self.types.sql_type(first_type, &self.columns, index));
        }
        let index_of = |column: &Wanted<'_>| self.index_of(column.name);
        let placed: Vec<usize> = wanted.iter().filter_map(index_of).collect();
        let key: Vec<usize> = key.iter().filter_map(|&position| index_of(&wanted[position])).collect();
        // A column that the plugin has named is not one of the source's.
        let adds_named = wanted.iter().any(|column| column.is_named && index_of(column) >= Some(first_added));
        self.key.extend(key);
        if !adds_named {
            self.renames.extend(renames::find(&self.columns, &placed, first_added, row.is_whole()));
        }
        Ok(())
    }

    fn check_names(&self, wanted: &[Wanted<'_>]) -> Result<(), String> {
        if !self.exists {
            self.check_name(&TableName::parse(&self.name).name)
                .map_err(|reason| format!("the table {} can't be created: {reason}", quote(&self.name)))?;
        }
        let mut names = HashSet::new();
        for column in wanted.iter().filter(|column| self.find(column).is_none()) {
            if !names.insert(folded(column.name)) {
                return Err(self.no_column(column, SAME_NAME));
            }
            self.check_name(column.name).map_err(|reason| self.no_column(column, reason))?;
        }
        Ok(())
    }

    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        match name {
            "" => Err("the name is empty"),
            _ if name.contains(char::is_control) => Err("the name has a control character"),
            _ if name.starts_with("keylane:") => Err("names that start with `keylane:` are reserved"),
            _ => self.types.check_name(name),
        }
    }

    fn no_column(&self, wanted: &Wanted<'_>, reason: &str) -> String {
        format!("`{}` can't get a column for the field {}: {reason}", self.name, quote(wanted.name))
    }

    fn push(&mut self, name: &str, is_key: bool, compares_bytes: bool) -> usize {
        self.by_name.insert(name.to_lowercase(), self.columns.len());
        self.columns.push(DraftColumn {
            name: name.to_owned(),
            sql_type: String::new(),
            capacity: None,
            is_key,
            compares_bytes,
            starts_false: false,
            change: Some(ColumnChange::Added),
        });
        self.columns.len() - 1
    }

    fn set_type(&mut self, index: usize, sql_type: String) {
        let column = &mut self.columns[index];
        column.capacity = self.types.capacity(&sql_type);
        let from = std::mem::replace(&mut column.sql_type, sql_type);
        column.change.get_or_insert(ColumnChange::Widened { from });
    }
}
