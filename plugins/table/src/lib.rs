//! The bundled `table` plugin: each key, or each record, is a row, and each field a column.

mod layout;
mod rows;
mod selector;

use std::collections::{BTreeMap, HashMap};

use keylane_sdk::{Contract, Failure, Mode, Operation, Plugin, Record, Settings, Value, Written, each, sql};

use crate::layout::Layout;
use crate::rows::UnknownFields;

const MAX_BATCH: u32 = 2_048;

const NO_DELETES: &str =
    "`write: append` has no row for a delete; to drop tombstones, set `source.tombstones: ignore`";

struct Table {
    config: Config,
    unknown_fields: UnknownFields,
    /// Made again whenever the table changes.
    layout: Option<Layout>,
}

struct Config {
    table: String,
    /// Its `select` has the selector of each of `mapped`.
    contract: Contract,
    /// The columns that the setting `columns` names.
    mapped: Vec<String>,
    /// `write: append`.
    appends: bool,
}

impl Plugin for Table {
    fn new(settings: &mut Settings) -> Self {
        let table = settings.required("table", "user_profile");
        let (mapped, selectors): (Vec<_>, Vec<_>) = settings.pairs("columns").into_iter().unzip();
        let contract = settings.contract(Mode::Latest).table(&table).select(selectors).max_batch(MAX_BATCH);
        let appends = settings.choice("write", &[("upsert", false), ("append", true)]).unwrap_or(false);
        let fail = settings.choice("unknown_fields", &[("ignore", false), ("fail", true)]).unwrap_or(false);
        Self {
            config: Config { table, contract, mapped, appends },
            unknown_fields: UnknownFields::new(fail),
            layout: None,
        }
    }

    fn contract(&self) -> Contract {
        self.config.contract.clone()
    }

    fn open(&mut self) -> Result<(), Failure> {
        Layout::refresh(&mut self.layout, &self.config).map(drop)
    }

    fn write(&mut self, batch: &[Record]) -> Written {
        let (layout, table) = (Layout::refresh(&mut self.layout, &self.config)?, &self.config.table);
        let appends = self.config.appends;

        // A key's first record goes in the first wave, its second in the second, and so on. Within
        // a wave, records that set the same columns share a statement. Deletes go first, since one
        // may free a unique value that an upsert takes. An INSERT keeps the order of its rows, so a
        // key's appends stay in one wave for as long as they set the same columns.
        let mut seen: HashMap<&[String], (usize, Vec<usize>)> = HashMap::with_capacity(batch.len());
        let mut statements: BTreeMap<(usize, bool, Vec<usize>), Vec<Vec<Value>>> = BTreeMap::new();
        let rejected = each(batch, |record| {
            let is_upsert = record.operation == Operation::Upsert;
            let (places, row) = match is_upsert {
                true => rows::upsert(layout, record, &mut self.unknown_fields)?,
                false if appends => return Err(NO_DELETES.into()),
                false => rows::delete(layout, record),
            };
            let appended = if appends { places.clone() } else { Vec::new() };
            let wave = seen.get(&*record.key).map_or(0, |(wave, last)| wave + usize::from(*last != places));
            seen.insert(&record.key, (wave, appended));
            statements.entry((wave, is_upsert, places)).or_default().push(row);
            Ok(())
        })?;
        if !rejected.is_empty() {
            return Ok(rejected);
        }

        let (key, version) = (layout.names(&layout.key), layout.names(&layout.version));
        for ((_, is_upsert, places), rows) in statements {
            match is_upsert {
                true if appends => sql::insert(table, &layout.names(&places), &rows)?,
                true => sql::upsert(table, &layout.names(&places), &key, &version, &rows)?,
                false => sql::delete(table, &key, &layout.names(&places[key.len()..]), &rows)?,
            }
        }
        Ok(Vec::new())
    }
}

keylane_sdk::export!(Table);
