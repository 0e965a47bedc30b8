//! The bundled `table` plugin: each key, or each record, is a row, and each field a column.

mod keys;
mod layout;
mod routing;
mod rows;
mod selector;
mod targets;
mod types;

use std::collections::BTreeMap;
use std::rc::Rc;

use keylane_sdk::{Contract, Failure, Mode, Operation, Plugin, Record, Settings, Value, Written, each, sql};

use crate::layout::Layout;
use crate::routing::Routing;
use crate::rows::UnknownFields;
use crate::selector::Selector;
use crate::targets::Targets;
use crate::types::extension;

const MAX_BATCH: u32 = 2_048;

const NO_DELETES: &str =
    "`write: append` has no row for a delete; to drop tombstones, set `source.tombstones: ignore`";

struct Table {
    config: Config,
    unknown_fields: UnknownFields,
    targets: Targets,
}

struct Config {
    routing: Routing,
    /// Its `select` has the selector of each of `mapped`, then those of `routing`, and last `source.key`.
    contract: Contract,
    /// The columns that the setting `columns` names.
    mapped: Vec<String>,
    /// `write: append`.
    appends: bool,
    /// Whether rows are matched on the source's primary key.
    has_primary_key: bool,
}

/// What one statement writes: its wave, whether it is no delete, its table, and the places of its key and its columns.
type Statement = (usize, bool, String, Vec<usize>, Vec<usize>);

impl Plugin for Table {
    fn new(settings: &mut Settings) -> Self {
        settings.require("table", "user_profile");
        let mut routing = settings.parse("table", Routing::parse).unwrap_or_default();
        let (mapped, selectors): (Vec<_>, Vec<_>) = settings.pairs("columns").into_iter().unzip();
        let mut contract = settings.contract(Mode::Latest).select(selectors).max_batch(MAX_BATCH);
        let appends = settings.choice("write", &[("upsert", false), ("append", true)]).unwrap_or(false);
        let fail = settings.choice("unknown_fields", &[("ignore", false), ("fail", true)]).unwrap_or(false);
        routing.declare(&mut contract);
        let has_primary_key =
            !appends && contract.key.iter().any(|part| Selector::parse(part) == Selector::primary_key());
        contract.select.extend(has_primary_key.then(|| "source.key".to_owned()));
        Self {
            config: Config { routing, contract, mapped, appends, has_primary_key },
            unknown_fields: UnknownFields::new(fail),
            targets: Targets::default(),
        }
    }

    fn contract(&self) -> Contract {
        self.config.contract.clone()
    }

    fn open(&mut self) -> Result<(), Failure> {
        let Some(table) = self.config.routing.fixed().filter(|_| !self.config.has_primary_key) else {
            return Ok(());
        };
        let layout = self.targets.layout(&self.config, (table.to_owned(), Vec::new()))?;
        // Writes of no rows check the user's privileges.
        if self.config.appends {
            let columns: Vec<_> = layout.table.columns.iter().map(|column| column.name.clone()).collect();
            return Ok(sql::insert(table, &columns, &[])?);
        }
        let key = layout.names(&layout.key);
        sql::upsert(table, &key, &key, &[], &[])?;
        Ok(sql::delete(table, &key, &[], &[])?)
    }

    fn write(&mut self, batch: &[Record]) -> Written {
        let Self { config, unknown_fields, targets } = self;
        targets.expire();

        // A key's first record goes in the first wave, its second in the second, and so on. Within
        // a wave, records that set the same columns share a statement. Deletes go first, since one
        // may free a unique value that an upsert takes. An INSERT keeps the order of its rows, so a
        // key's appends stay in one wave for as long as they set the same columns.
        let mut last: Option<(&[String], usize, Vec<usize>)> = None;
        let mut statements: BTreeMap<Statement, (Rc<Layout>, Vec<Vec<Value>>)> = BTreeMap::new();
        let rejected = each(batch, |record| {
            let (table, (names, primary)) =
                (config.routing.table_of(record)?, config.primary_key_of(record)?);
            let layout = targets.layout(config, (table.clone(), names))?;
            let is_flagged =
                !config.appends && !layout.takes_deleted_flag && extension(record, "deleted") == Some("true");
            let is_upsert = record.operation == Operation::Upsert && !is_flagged;
            let (places, row) = match is_upsert {
                true => rows::upsert(&layout, record, &primary, unknown_fields)?,
                false if config.appends => return Err(NO_DELETES.into()),
                // Its fields are the deleted row's, and may be placeholders.
                false if is_flagged => rows::delete(&layout, record, &primary, &[])?,
                false => rows::delete(&layout, record, &primary, &record.version)?,
            };
            let before = last.take().filter(|(key, ..)| **key == record.key);
            let wave = before.map_or(0, |(_, wave, appended)| wave + usize::from(appended != places));
            last = Some((&record.key, wave, if config.appends { places.clone() } else { Vec::new() }));
            let statement = statements.entry((wave, is_upsert, table, layout.key.clone(), places));
            statement.or_insert_with(|| (layout, Vec::new())).1.push(row);
            Ok(())
        })?;
        if !rejected.is_empty() {
            return Ok(rejected);
        }

        for ((_, is_upsert, table, key, places), (layout, rows)) in statements {
            let (key, columns) = (layout.names(&key), layout.names(&places));
            match is_upsert {
                true if config.appends => sql::insert(&table, &columns, &rows)?,
                true => sql::upsert(&table, &columns, &key, &layout.names(&layout.version), &rows)?,
                false => sql::delete(&table, &key, &columns[key.len()..], &rows)?,
            }
        }
        Ok(Vec::new())
    }
}

impl Config {
    /// Its columns' names, and their values.
    fn primary_key_of(&self, record: &Record) -> Result<(Vec<String>, Vec<String>), Failure> {
        let Some(Some(Value::Json(key))) = record.selected.last().filter(|_| self.has_primary_key) else {
            return Ok(Default::default());
        };
        let key: BTreeMap<String, String> = serde_json::from_str(key).map_err(|error| error.to_string())?;
        Ok(key.into_iter().unzip())
    }
}

keylane_sdk::export!(Table);
