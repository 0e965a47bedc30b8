//! The bundled `table` plugin: each key, or each record, is a row, and each field a column.

mod change_log;
mod keys;
mod layout;
mod plan;
mod references;
mod routing;
mod rows;
mod schema;
mod soft_delete;
mod targets;
mod types;

use std::collections::BTreeMap;

use keylane_sdk::{
    Contract, Failure, Mode, Operation, Plugin, RECORD_COLUMN, Record, Settings, Value, Written, each, sql,
};
use keylane_syntax::columns::ColumnMap;
use keylane_syntax::selector::{Selector, SourceField};

use crate::plan::{Change, Statement};
use crate::routing::{Case, Claims, Routing};
use crate::rows::UnknownFields;
use crate::schema::Schema;
use crate::targets::Targets;
use crate::types::extension;

const MAX_BATCH: u32 = 2_048;

/// The selector `source.key`.
const PRIMARY_KEY: Selector = Selector::Source(SourceField::Key);

const NO_DELETES: &str =
    "`write: append` can't apply a delete; to drop deletes, set `source.deletes: ignore`";

/// The setting `write`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Write {
    Upsert,
    Append,
    Update,
}

struct Table {
    config: Config,
    unknown_fields: UnknownFields,
    targets: Targets,
}

struct Config {
    routing: Routing,
    /// The contract's `select` has the selectors of `columns`, then those of `routing`, and last `source.key`.
    contract: Contract,
    columns: ColumnMap,
    write: Write,
    schema: Schema,
    /// The column that marks a row as deleted.
    soft_delete: Option<String>,
    /// `write: append`.
    appends: bool,
    /// Whether rows are matched on the source's primary key.
    has_primary_key: bool,
}

impl Plugin for Table {
    fn new(settings: &mut Settings) -> Self {
        settings.require("table", "user_profile");
        let mut routing = settings.parse("table", Routing::parse).unwrap_or_default();
        let mapped = settings.pairs(ColumnMap::SETTING);
        let columns =
            ColumnMap::new(mapped.iter().map(|(column, selector)| (column.as_str(), selector.as_str())));
        let selectors = mapped.into_iter().map(|(_, selector)| selector);
        let mut contract = settings.contract(Mode::Latest).select(selectors).max_batch(MAX_BATCH);
        let writes = [("upsert", Write::Upsert), ("append", Write::Append), ("update", Write::Update)];
        let write = settings.choice("write", &writes).unwrap_or(Write::Upsert);
        let appends = write == Write::Append;
        let soft_delete = settings.text("soft_delete").map(|name| name.trim().to_owned());
        if appends && soft_delete.is_some() {
            settings.problem(
                "soft_delete",
                "`write: append` changes no row, so it can't be used with `soft_delete`",
            );
        }
        if soft_delete.is_some() {
            contract = contract.soft_deletes();
        }
        let cases = [("keep", Case::Keep), ("lower", Case::Lower), ("upper", Case::Upper)];
        routing.case = settings.choice("table_case", &cases).unwrap_or_default();
        if routing.case != Case::Keep && routing.fixed().is_some() {
            settings.problem(
                "table_case",
                "`table_case` changes only the parts of `table` that are in braces, and it has none",
            );
        }
        let fail = settings.choice("unknown_fields", &[("ignore", false), ("fail", true)]).unwrap_or(false);
        routing.declare(&mut contract);
        let has_primary_key = !appends && contract.key.iter().any(|part| part.parse() == Ok(PRIMARY_KEY));
        contract.select.extend(has_primary_key.then(|| PRIMARY_KEY.to_string()));
        let schema = Schema::declare(settings, &mut contract);
        change_log::declare(settings, &mut contract, has_primary_key, schema != Schema::None);
        let config =
            Config { routing, contract, columns, write, schema, soft_delete, appends, has_primary_key };
        schema::check(&config, settings);
        Self { config, unknown_fields: UnknownFields::new(fail), targets: Targets::default() }
    }

    fn contract(&self) -> Contract {
        self.config.contract.clone()
    }

    fn open(&mut self) -> Result<(), Failure> {
        let Some(table) = self
            .config
            .routing
            .fixed()
            .filter(|table| !self.config.has_primary_key && !schema::is_awaited(&self.config, table))
        else {
            return Ok(());
        };
        let layout = self.targets.layout(&self.config, (table.to_owned(), Vec::new()))?;
        // Writes of no rows check the user's privileges.
        if self.config.appends {
            let columns: Vec<_> = layout.table.columns.iter().map(|column| column.name.clone()).collect();
            return Ok(sql::insert(table, &columns, &[])?);
        }
        let key = layout.names(&layout.key);
        match self.config.write {
            Write::Update => keylane_sdk::rows::update(table, &key, &key, &[], &[])?,
            _ => sql::upsert(table, &key, &key, &[], &[])?,
        }
        // A soft delete needs only the privilege to update.
        if layout.mark.is_none() {
            sql::delete(table, &key, &[], &[])?;
        }
        Ok(())
    }

    fn write(&mut self, batch: &[Record]) -> Written {
        let Self { config, unknown_fields, targets } = self;
        targets.expire();

        let without_table = schema::ensure(config, batch)?;
        let mut indexes = 0..;
        let mut changes = Vec::with_capacity(batch.len());
        let mut claims = Claims::new();
        let rejected = each(batch, |record| {
            let index = indexes.next().unwrap_or_default();
            if without_table.binary_search(&index).is_ok() {
                return if config.appends { Err(NO_DELETES.into()) } else { Ok(()) };
            }
            let table = config.routing.table_of(record)?;
            let (names, primary) = config.primary_key_of(record)?;
            let layout = targets.layout(config, (table, names))?;
            config.routing.claim(&layout.name, record, &mut claims)?;
            let is_flagged =
                !config.appends && !layout.takes_deleted_flag && extension(record, "deleted") == Some("true");
            let is_upsert = record.operation == Operation::Upsert && !is_flagged;
            let (columns, mut row) = match is_upsert {
                true => rows::upsert(&layout, record, &primary, unknown_fields)?,
                false if config.appends => return Err(NO_DELETES.into()),
                // The version is not compared, because it comes from the deleted row and may be a placeholder.
                false if is_flagged => rows::delete(&layout, record, &primary, &[])?,
                false => rows::delete(&layout, record, &primary, &record.version)?,
            };
            row.push(Value::Integer(index.into()));
            let arrival = extension(record, "arrival").and_then(|number| number.parse().ok());
            changes.push(Change { key: &record.key, arrival, layout, is_upsert, columns, row });
            Ok(())
        })?;
        if !rejected.is_empty() {
            return Ok(rejected);
        }

        for Statement { layout, is_upsert, columns, rows } in plan::statements(changes, config.appends) {
            let table = &layout.name;
            let key = layout.names(&layout.key);
            let mut columns = layout.names(&columns);
            columns.push(RECORD_COLUMN.into());
            match is_upsert {
                true if config.appends => sql::insert(table, &columns, &rows)?,
                true if config.write == Write::Update && !layout.is_change_log => {
                    keylane_sdk::rows::update(table, &columns, &key, &layout.names(&layout.version), &rows)?;
                }
                true => sql::upsert(table, &columns, &key, &layout.names(&layout.version), &rows)?,
                false if layout.mark.is_some() => {
                    keylane_sdk::rows::soft_delete(
                        table,
                        &columns[0],
                        &key,
                        &columns[1 + key.len()..],
                        &rows,
                    )?;
                }
                false => sql::delete(table, &key, &columns[key.len()..], &rows)?,
            }
        }
        Ok(Vec::new())
    }
}

impl Config {
    /// The names and the values of the columns of the source's primary key.
    fn primary_key_of(&self, record: &Record) -> Result<(Vec<String>, Vec<String>), Failure> {
        let Some(Some(Value::Json(key))) = record.selected.last().filter(|_| self.has_primary_key) else {
            return Ok(Default::default());
        };
        let key: BTreeMap<String, String> = serde_json::from_str(key).map_err(|error| error.to_string())?;
        Ok(key.into_iter().unzip())
    }
}

keylane_sdk::export!(Table);
