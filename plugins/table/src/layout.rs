//! Which column each part of a record goes to. A place is an index into the table's columns.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use keylane_sdk::log::{Level, log};
use keylane_sdk::{Failure, Mode, Value, sql};

use crate::Config;
use crate::selector::{Order, Selector};
use crate::types::Typing;

/// The field in which a flattened change stream says that a row is gone.
const DELETED: &str = "__deleted";

pub struct Layout {
    pub name: String,
    pub table: sql::Table,
    /// The places of the key's columns. Appends match no row, so they have none, nor a version.
    pub key: Vec<usize>,
    /// Where each of those gets its value.
    pub key_parts: Vec<KeyPart>,
    /// The places of as many leading parts of the version as the table can compare.
    pub version: Vec<usize>,
    /// The place of each of a record's first `selected`, and where its type is.
    pub selected: Vec<(usize, Typed)>,
    /// Whether a column takes the whole value, which then needn't be an object.
    pub takes_whole_value: bool,
    /// Whether the table keeps `__deleted`, so that a row which that marks is written and not deleted.
    pub takes_deleted_flag: bool,
    /// Whether a key's spelling has had its warning.
    pub warned: Cell<bool>,
    /// Each column's name in lower case, and its place unless a field can't write it.
    by_name: HashMap<String, Option<usize>>,
    /// The fields that selectors read.
    read_fields: HashSet<String>,
}

pub enum KeyPart {
    /// That part of the record's key.
    Declared(usize, Typed),
    /// That column of the source's primary key, and its name.
    Primary(usize, String),
}

/// The extension in which the host gives the logical type of what a selector found. Only the message's key and
/// value have types.
pub struct Typed(Option<String>);

impl Typed {
    /// For the selector at `index` of the contract's `list`.
    fn new(list: &str, index: usize, selector: &Selector) -> Self {
        Self(matches!(selector.root.as_str(), "value" | "key").then(|| format!("{list}-type.{index}")))
    }

    pub fn convert(&self, value: Value, typing: &Typing<'_>, column: &sql::Column) -> Result<Value, Failure> {
        match &self.0 {
            Some(extension) => typing.convert(value, typing.of_selector(extension), column),
            None => Ok(value),
        }
    }
}

pub enum Destination {
    Column(usize),
    /// A selector reads it, or its column is filled in another way.
    Accounted,
    Unknown,
}

impl Layout {
    /// `primary` has the names of the source's primary key, if the key is that.
    pub fn new(config: &Config, name: &str, table: sql::Table, primary: &[String]) -> Result<Self, String> {
        let parse =
            |texts: &[String]| -> Vec<Selector> { texts.iter().map(|text| Selector::parse(text)).collect() };
        let (key, select) = (parse(&config.contract.key), parse(&config.contract.select));
        let version: Vec<_> =
            config.contract.version.iter().map(|text| Selector::parse_version(text)).collect();
        let writable = |(place, column): (usize, &sql::Column)| {
            (column.name.to_lowercase(), (!column.generated).then_some(place))
        };
        let all = key.iter().chain(&select).chain(version.iter().map(|(selector, _)| selector));
        let takes_whole_value = select.contains(&Selector::parse("value"));
        let mut layout = Self {
            name: name.to_owned(),
            key: Vec::new(),
            key_parts: Vec::new(),
            version: Vec::new(),
            selected: Vec::new(),
            takes_whole_value,
            takes_deleted_flag: takes_whole_value
                || select.iter().any(|selector| selector.field() == Some(DELETED))
                || table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(DELETED)),
            warned: Cell::new(false),
            by_name: table.columns.iter().enumerate().map(writable).collect(),
            read_fields: all.filter_map(Selector::field).map(str::to_owned).collect(),
            table,
        };
        for (index, (name, selector)) in config.mapped.iter().zip(&select).enumerate() {
            let place = layout.claim(name).ok_or_else(|| {
                format!(
                    "`columns` names `{name}`, which is not a column of `{}` that can be written",
                    layout.name
                )
            })?;
            layout.selected.push((place, Typed::new("select", index, selector)));
        }
        if !config.appends {
            layout.place_key(config, &key, &select, primary)?;
            layout.place_version(&version, &select);
            layout.read_fields.extend((config.contract.mode == Mode::Latest).then(|| DELETED.to_owned()));
        } else if config.contract.mode == Mode::Latest {
            warn("in mode `latest`, a version that a newer one overtakes is not appended; `every` and `sequence` append all".into());
        }
        Ok(layout)
    }

    fn place_key(
        &mut self,
        config: &Config,
        key: &[Selector],
        select: &[Selector],
        primary: &[String],
    ) -> Result<(), String> {
        for (part, (text, selector)) in config.contract.key.iter().zip(key).enumerate() {
            let mapped = self.mapped(selector, select);
            if mapped.is_none() && *selector == Selector::primary_key() {
                for (column, name) in primary.iter().enumerate() {
                    let field = Selector { root: "value".into(), path: vec![name.clone()] };
                    let place = self.mapped(&field, select).or_else(|| self.claim_for_key(name));
                    self.key.push(place.ok_or_else(|| {
                        format!("`{}` has no column for the primary key's {name:?}", self.name)
                    })?);
                    self.key_parts.push(KeyPart::Primary(column, name.clone()));
                }
                continue;
            }
            // What only names the table is not in its rows.
            if config.routing.reads(selector) && !self.is_in_index(mapped.or_else(|| self.place_of(selector)))
                || (mapped.is_none() && selector.root == "source" && !primary.is_empty())
            {
                continue;
            }
            let place = mapped.or_else(|| self.claim_for_key(selector.own_name()?)).ok_or_else(|| {
                let likely = self.table.unique.iter().flatten().next().map_or("id", String::as_str);
                format!("`{}` has no column for the key `{text}`; name one, as in `columns: {{ {likely}: {text} }}`", self.name)
            })?;
            self.key.push(place);
            self.key_parts.push(KeyPart::Declared(part, Typed::new("key", part, selector)));
        }
        let (table, names) = (&self.name, self.names(&self.key));
        let is_key =
            |index: &Vec<String>| index.len() == names.len() && index.iter().all(|name| names.contains(name));
        if !self.table.unique.iter().any(is_key) {
            let names = names.join(", ");
            return Err(format!(
                "`{table}` has no unique index on exactly the key, ({names}), so an upsert could add a second row; \
                 run CREATE UNIQUE INDEX by_key ON {table} ({names})"
            ));
        }
        for column in self.key.iter().map(|&place| &self.table.columns[place]) {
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

    fn place_version(&mut self, version: &[(Selector, Order)], select: &[Selector]) {
        for (selector, order) in version.iter().take_while(|(_, order)| *order != Order::Position) {
            let Some(place) = self.mapped(selector, select).or_else(|| self.place_of(selector)) else {
                return;
            };
            let sql::Column { name, kind, sql_type, .. } = &self.table.columns[place];
            if !order.is_kept_by(*kind) {
                return warn(format!(
                    "`{}`.`{name}` ({sql_type}) doesn't sort as the version does, so only the guard keeps it from going down",
                    self.name
                ));
            }
            self.version.push(place);
        }
    }

    /// The column that `columns` gives to `selector`.
    fn mapped(&self, selector: &Selector, select: &[Selector]) -> Option<usize> {
        select.iter().zip(&self.selected).find(|(other, _)| *other == selector).map(|(_, (place, _))| *place)
    }

    /// The column that the field `value.a` goes to by its name.
    fn place_of(&self, selector: &Selector) -> Option<usize> {
        match self.destination(selector.field().filter(|_| selector.path.len() == 1)?) {
            Destination::Column(place) => Some(place),
            Destination::Accounted | Destination::Unknown => None,
        }
    }

    fn is_in_index(&self, place: Option<usize>) -> bool {
        place.is_some_and(|place| {
            self.table.unique.iter().any(|index| index.contains(&self.table.columns[place].name))
        })
    }

    /// Takes a column, so that no field of the same name writes it.
    fn claim(&mut self, name: &str) -> Option<usize> {
        self.by_name.get_mut(&name.to_lowercase())?.take()
    }

    /// Rows can be matched on a generated column too.
    fn claim_for_key(&mut self, name: &str) -> Option<usize> {
        let is_it = |column: &sql::Column| column.generated && column.name.eq_ignore_ascii_case(name);
        self.claim(name).or_else(|| self.table.columns.iter().position(is_it))
    }

    pub fn destination(&self, field: &str) -> Destination {
        match self.by_name.get(field).or_else(|| self.by_name.get(&field.to_lowercase())) {
            Some(Some(place)) => Destination::Column(*place),
            None if !self.takes_whole_value && !self.read_fields.contains(field) => Destination::Unknown,
            _ => Destination::Accounted,
        }
    }

    pub fn names(&self, places: &[usize]) -> Vec<String> {
        places.iter().map(|&place| self.table.columns[place].name.clone()).collect()
    }
}

pub fn warn(message: String) {
    log(Level::Warn, &message);
}
