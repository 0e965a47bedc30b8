//! Tables that follow the stream: which tables and columns records call for, and which types may be widened.
//!
//! 1. `wanted.rs` lists the columns that one record needs, each with its declared type and its value.
//! 2. `widen.rs` compares such a column with what the table's column can store.
//! 3. A [`Draft`] collects the changes for many records. A database then writes them as statements.
//!
//! No rule drops a column or narrows a type. So the order in which instances make their changes doesn't matter.

mod draft;
mod renames;
#[cfg(test)]
mod tests;
mod wanted;
mod widen;

pub use self::draft::{ColumnChange, Draft, DraftColumn};
pub use self::renames::Rename;
use crate::value::data_type::DataType;

/// No database allows many more columns than this.
pub const MAX_COLUMNS: usize = 1_600;

/// The most that a stream may create.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchemaLimits {
    pub tables: usize,
    pub columns: usize,
}

impl SchemaLimits {
    /// Why no further table is created.
    pub fn too_many_tables(self) -> String {
        format!("the pipeline's tables have reached limits.tables, {}", self.tables)
    }
}

/// The names and types that a database has.
pub trait ColumnTypes: Send + Sync {
    /// Why the database would refuse or shorten this name of a table or a column, if it would.
    fn check_name(&self, name: &str) -> Result<(), &'static str>;

    /// The best type for `columns[index]` to store `wanted`. It may store less, if the database has no such type or
    /// the other columns leave no room. A column that has no type yet has an empty `sql_type`.
    fn sql_type(&self, wanted: DataType, columns: &[DraftColumn], index: usize) -> String;

    /// What a column of this type can store. `None` for a type that is never widened.
    fn capacity(&self, sql_type: &str) -> Option<DataType>;

    /// Whether the length of text in a column of this type is counted in bytes, and not in characters.
    fn counts_bytes(&self, _sql_type: &str) -> bool {
        false
    }

    /// Whether a column is widened to `wider` as soon as a schema calls for that, although every value still fits.
    fn widens_early(&self, _wider: DataType) -> bool {
        true
    }
}
