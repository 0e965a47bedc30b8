//! Which column each part of a record goes to. Columns are referred to by their index in the table.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::str::FromStr;

use keylane_sdk::log::{Level, log};
use keylane_sdk::sql::ColumnKind;
use keylane_sdk::{Failure, Mode, Value, sql};
use keylane_syntax::columns::ColumnMap;
use keylane_syntax::selector::Selector;
use keylane_syntax::version::{PartKind, VersionSelector};

use crate::schema::Schema;
use crate::soft_delete::Mark;
use crate::types::RecordTypes;
use crate::{Config, PRIMARY_KEY, change_log};

/// The field in which a flattened change stream marks a deleted row.
pub const DELETED: &str = "__deleted";

pub struct Layout {
    pub name: String,
    pub table: sql::Table,
    /// The key's columns. With `write: append`, no row is matched, so this and `version` are empty.
    pub key: Vec<usize>,
    /// Where each column of `key` gets its value.
    pub key_parts: Vec<KeyPart>,
    /// The columns for as many leading parts of the version as the table can compare.
    pub version: Vec<usize>,
    /// For each entry of the setting `columns`: its column, and where to find its value's logical type.
    pub selected: Vec<(usize, TypeExtension)>,
    /// Whether a column takes the whole value, which then needn't be an object.
    pub takes_whole_value: bool,
    /// Whether the table stores `__deleted`. If so, a row that is marked as deleted is written, not deleted.
    pub takes_deleted_flag: bool,
    /// Whether the table is a log of the changes to a source table that has no primary key.
    pub is_change_log: bool,
    /// Whether a field gets a column as soon as it has a value.
    pub evolves: bool,
    /// The column of `soft_delete`.
    pub mark: Option<Mark>,
    /// Whether the warning about a key's spelling has been logged.
    pub warned: Cell<bool>,
    /// Each column by its name in lower case. `None` for a column that a field can't write.
    by_name: HashMap<String, Option<usize>>,
    /// The fields that selectors read.
    read_fields: HashSet<String>,
}

pub enum KeyPart {
    /// The part of the record's key at this index.
    Declared(usize, TypeExtension),
    /// The column of the source's primary key at this index, and its name.
    Primary(usize, String),
}

/// The extension in which the host gives the logical type of what a selector found. Only the message's key and
/// value have types.
pub struct TypeExtension {
    name: Option<String>,
    /// Whether the selector reads the whole Kafka key.
    is_whole_key: bool,
}

impl TypeExtension {
    /// For the selector at `index` of the contract's `list`.
    fn new(list: &str, index: usize, selector: &Selector) -> Self {
        let has_type = matches!(selector, Selector::Value(_) | Selector::Key(_));
        Self {
            name: has_type.then(|| format!("{list}-type.{index}")),
            is_whole_key: matches!(selector, Selector::Key(path) if path.is_empty()),
        }
    }

    pub fn convert(
        &self,
        value: Value,
        types: &RecordTypes<'_>,
        column: &sql::Column,
    ) -> Result<Value, Failure> {
        match self.name.as_deref().map(|name| types.of_selector(name)) {
            // A tombstone has no value to show that its key is base64, and it must find the row that an upsert wrote.
            Some(None) if self.is_whole_key && column.kind == ColumnKind::Bytes => Ok(value),
            Some(logical) => types.convert(value, logical, column),
            None => Ok(value),
        }
    }
}

pub enum Destination {
    Column(usize),
    /// A selector reads the field, or the field's column is filled in another way.
    Handled,
    Unknown,
}

impl Layout {
    /// `primary` has the names of the source's primary key, if the contract's key is `source.key`.
    pub fn new(config: &Config, name: &str, table: sql::Table, primary: &[String]) -> Result<Self, String> {
        let key: Vec<Selector> = parse_all(&config.contract.key)?;
        let select: Vec<Selector> = parse_all(&config.contract.select)?;
        let version: Vec<VersionSelector> = parse_all(&config.contract.version)?;
        let writable = |(index, column): (usize, &sql::Column)| {
            (column.name.to_lowercase(), (!column.generated).then_some(index))
        };
        let all = key.iter().chain(&select).chain(version.iter().map(|part| &part.selector));
        let takes_whole_value = select.contains(&Selector::Value(Vec::new()));
        let mut layout = Self {
            name: name.to_owned(),
            key: Vec::new(),
            key_parts: Vec::new(),
            version: Vec::new(),
            selected: Vec::new(),
            takes_whole_value,
            takes_deleted_flag: takes_whole_value
                || select.iter().any(|selector| selector.value_field() == Some(DELETED))
                || table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(DELETED)),
            is_change_log: change_log::is_key(primary),
            evolves: config.schema == Schema::Evolve,
            mark: None,
            warned: Cell::new(false),
            by_name: table.columns.iter().enumerate().map(writable).collect(),
            read_fields: all.filter_map(Selector::value_field).map(str::to_owned).collect(),
            table,
        };
        for (entry, (name, selector)) in config.columns.entries().iter().enumerate() {
            let index = layout.claim(name).ok_or_else(|| {
                format!(
                    "`columns` names `{name}`, which is not a column of `{}` that can be written",
                    layout.name
                )
            })?;
            layout.selected.push((index, TypeExtension::new("select", entry, selector)));
        }
        if !config.appends {
            layout.assign_key(config, &key, primary)?;
            if !layout.is_change_log {
                layout.assign_version(&version, &config.columns);
                layout.mark =
                    config.soft_delete.as_ref().map(|name| Mark::find(&layout, name)).transpose()?;
            }
            layout.read_fields.extend((config.contract.mode == Mode::Latest).then(|| DELETED.to_owned()));
        } else if config.contract.mode == Mode::Latest {
            warn("in mode `latest`, a record is not appended if its key already has a newer version; to append all records, use mode `every` or `sequence`".into());
        }
        Ok(layout)
    }

    fn assign_key(&mut self, config: &Config, key: &[Selector], primary: &[String]) -> Result<(), String> {
        for (part, (text, selector)) in config.contract.key.iter().zip(key).enumerate() {
            let mapped = self.mapped(selector, &config.columns);
            if mapped.is_none() && *selector == PRIMARY_KEY {
                for (column, name) in primary.iter().enumerate() {
                    let field = Selector::Value(vec![name.clone()]);
                    let index = self.mapped(&field, &config.columns).or_else(|| self.claim_for_key(name));
                    self.key.push(index.ok_or_else(|| match self.is_change_log {
                        true => format!("the source table has no primary key, so `{}` is a change log, and needs a column `{name}`", self.name),
                        false => format!("`{}` has no column for the primary key's {name:?}", self.name),
                    })?);
                    self.key_parts.push(KeyPart::Primary(column, name.clone()));
                }
                continue;
            }
            // A part of the key that only chooses the table has no column in that table.
            if config.routing.reads(selector)
                && !self.is_in_index(mapped.or_else(|| self.column_of(selector)))
                || (mapped.is_none() && matches!(selector, Selector::Source(_)) && !primary.is_empty())
            {
                continue;
            }
            let index = mapped.or_else(|| self.claim_for_key(config.columns.column_for(selector)?)).ok_or_else(|| {
                let likely = self.table.unique.iter().flatten().next().map_or("id", String::as_str);
                format!("`{}` has no column for the key `{text}`; name one, as in `columns: {{ {likely}: {text} }}`", self.name)
            })?;
            self.key.push(index);
            self.key_parts.push(KeyPart::Declared(part, TypeExtension::new("key", part, selector)));
        }
        let table = &self.name;
        let names = self.names(&self.key);
        let is_key =
            |index: &Vec<String>| index.len() == names.len() && index.iter().all(|name| names.contains(name));
        if !self.table.unique.iter().any(is_key) {
            let names = names.join(", ");
            return Err(format!(
                "`{table}` has no unique index on exactly the key, ({names}), so an upsert could add a second row; \
                 run CREATE UNIQUE INDEX by_key ON {table} ({names})"
            ));
        }
        for column in self.key.iter().map(|&index| &self.table.columns[index]) {
            if let Some(collation) = &column.folding_collation {
                let name = &column.name;
                warn(format!(
                    "the key column `{table}`.`{name}` has the collation {collation}, so keys that differ only in \
                     letter case or accents can't each have a row; a binary collation keeps them apart"
                ));
            }
        }
        Ok(())
    }

    fn assign_version(&mut self, version: &[VersionSelector], columns: &ColumnMap) {
        for VersionSelector { selector, kind: order } in version {
            if matches!(selector, Selector::Offset | Selector::Source(_)) {
                return;
            }
            let Some(index) = self.mapped(selector, columns).or_else(|| self.column_of(selector)) else {
                return;
            };
            let sql::Column { name, kind, sql_type, .. } = &self.table.columns[index];
            if !sorts_alike(*order, *kind) {
                return warn(format!(
                    "`{}`.`{name}` ({sql_type}) doesn't sort as the version does, so only the guard protects its rows from older versions",
                    self.name
                ));
            }
            self.version.push(index);
        }
    }

    /// The column that `columns` gives to `selector`.
    fn mapped(&self, selector: &Selector, columns: &ColumnMap) -> Option<usize> {
        columns.index_of(selector).map(|entry| self.selected[entry].0)
    }

    /// The column that the field `value.a` goes to by its name.
    fn column_of(&self, selector: &Selector) -> Option<usize> {
        match self.destination(selector.value_field().filter(|_| selector.path().len() == 1)?) {
            Destination::Column(index) => Some(index),
            Destination::Handled | Destination::Unknown => None,
        }
    }

    fn is_in_index(&self, index: Option<usize>) -> bool {
        index.is_some_and(|index| {
            self.table.unique.iter().any(|unique| unique.contains(&self.table.columns[index].name))
        })
    }

    /// Reserves a column, so that no field of the same name writes it.
    fn claim(&mut self, name: &str) -> Option<usize> {
        self.by_name.get_mut(&name.to_lowercase())?.take()
    }

    /// Rows can be matched on a generated column too.
    fn claim_for_key(&mut self, name: &str) -> Option<usize> {
        let is_generated_match =
            |column: &sql::Column| column.generated && column.name.eq_ignore_ascii_case(name);
        self.claim(name).or_else(|| self.table.columns.iter().position(is_generated_match))
    }

    pub fn destination(&self, field: &str) -> Destination {
        match self.by_name.get(field).or_else(|| self.by_name.get(&field.to_lowercase())) {
            Some(Some(index)) => Destination::Column(*index),
            None if !self.takes_whole_value && !self.read_fields.contains(field) => Destination::Unknown,
            _ => Destination::Handled,
        }
    }

    /// The columns for the fields of the object `field`, whose flattened names start with `prefix`. A column of the
    /// field's own shows that it is no object, unless that column is for documents.
    pub fn flattened_columns(&self, field: &str, prefix: &str) -> Vec<usize> {
        let is_document = |index: usize| self.table.columns[index].kind == ColumnKind::Json;
        if self.by_name.get(&field.to_lowercase()).is_some_and(|&own| !own.is_some_and(is_document)) {
            return Vec::new();
        }
        let prefix = prefix.to_lowercase();
        let named = self.by_name.iter().filter(|(name, _)| name.starts_with(&prefix));
        named.filter_map(|(_, index)| *index).filter(|index| !self.version.contains(index)).collect()
    }

    pub fn names(&self, indexes: &[usize]) -> Vec<String> {
        indexes.iter().map(|&index| self.table.columns[index].name.clone()).collect()
    }
}

fn parse_all<T: FromStr<Err = String>>(texts: &[String]) -> Result<Vec<T>, String> {
    texts.iter().map(|text| text.parse()).collect()
}

/// Whether the database sorts such a column as the guard sorts this part of the version.
fn sorts_alike(part: PartKind, column: ColumnKind) -> bool {
    match part {
        PartKind::Integer => matches!(column, ColumnKind::Integer | ColumnKind::Decimal),
        PartKind::Timestamp => column == ColumnKind::Timestamp,
        PartKind::Text => matches!(column, ColumnKind::Text | ColumnKind::Bytes),
        PartKind::Position => false,
    }
}

pub fn warn(message: String) {
    log(Level::Warn, &message);
}
