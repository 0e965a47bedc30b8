//! Tables that follow the records. The contract needs [`Contract::ddl`](crate::Contract::ddl).
//!
//! ```no_run
//! # use keylane_sdk::schema::{WantedTable, ensure_tables};
//! # fn write(batch: &[keylane_sdk::Record]) -> Result<(), String> {
//! ensure_tables(&[WantedTable::new("orders").key(["id"]).all_of(batch)])?;
//! # Ok(())
//! # }
//! ```

use crate::Record;
pub use crate::bindings::keylane::sink1_1_0::schema::{WantedTable, ensure_tables};

impl WantedTable {
    /// A table that has a column for each field, and evolves. It has no key and no records yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            records: Vec::new(),
            key: Vec::new(),
            has_fields: true,
            skipped_fields: Vec::new(),
            selected: Vec::new(),
            typed: Vec::new(),
            evolves: true,
            extensions: Vec::new(),
        }
    }

    /// Sets the columns of the primary key.
    pub fn key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Makes the table fit every record of `batch`.
    pub fn all_of(self, batch: &[Record]) -> Self {
        Self { records: (0..).take(batch.len()).collect(), ..self }
    }
}
