//! What a plugin says about a table that should fit its records. wit/sink.wit documents each field.

use std::sync::Arc;

use keylane_syntax::selector::Selector;
use keylane_syntax::version::VersionSelector;

use crate::Record;
use crate::value::data_type::DataType;

#[derive(Clone, Debug, Default)]
pub struct WantedTable {
    pub name: String,
    /// Indexes into [`WantedTables::batch`].
    pub records: Vec<usize>,
    pub key: Vec<String>,
    pub has_fields: bool,
    pub skipped_fields: Vec<String>,
    pub selected: Vec<(String, Selector)>,
    pub typed: Vec<(String, DataType)>,
    pub evolves: bool,
}

/// One call of `ensure-tables`.
#[derive(Clone, Debug, Default)]
pub struct WantedTables {
    pub tables: Vec<WantedTable>,
    pub batch: Arc<[Record]>,
    /// The contract's version.
    pub version: Vec<VersionSelector>,
}

impl WantedTables {
    /// The records for `table`, each with its index in the batch.
    pub fn records<'a>(&'a self, table: &'a WantedTable) -> impl Iterator<Item = (usize, &'a Record)> {
        table.records.iter().filter_map(|&index| Some((index, self.batch.get(index)?)))
    }
}
