//! SQLite's column types, and the statements that change a table.

use async_trait::async_trait;
use keylane_core::schema::{ColumnTypes, DraftColumn};
use keylane_core::sql::ColumnKind;
use keylane_core::value::data_type::DataType;

use super::DIALECT;
use super::shape::{JSON, LONG_DECIMAL, kind};
use crate::ddl::{AlteredTable, DdlSql};
use crate::error::DbResult;
use crate::session::Session;

/// SQLite has no limit. This one keeps statements and messages short.
const MAX_NAME_BYTES: usize = 256;

/// The name of a widened column while it is filled.
const WIDER: &str = "`keylane:wider`";

pub(super) struct SqliteDdl;

impl ColumnTypes for SqliteDdl {
    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        if name.len() > MAX_NAME_BYTES { Err("the name has more than 256 bytes") } else { Ok(()) }
    }

    fn sql_type(&self, wanted: DataType, _: &[DraftColumn], _: usize) -> String {
        let name = match wanted {
            DataType::Boolean => "BOOLEAN",
            DataType::Integer { bits: 64.., is_unsigned: true } => LONG_DECIMAL,
            DataType::Integer { .. } | DataType::Interval => "INTEGER",
            DataType::ShortNumber
            | DataType::Decimal { precision: Some(..=15), .. }
            | DataType::Decimal { precision: Some(..=18), scale: 0 } => "NUMERIC",
            DataType::Decimal { .. } | DataType::Number => LONG_DECIMAL,
            DataType::Float32 | DataType::Float64 => "REAL",
            DataType::Text { .. } | DataType::Uuid => "TEXT",
            DataType::Bytes { .. } | DataType::PaddedBytes { .. } => "BLOB",
            DataType::Json => JSON,
            DataType::Date => "DATE",
            DataType::Time { .. } => "TIME",
            DataType::Timestamp { .. } => "TIMESTAMP",
        };
        name.to_owned()
    }

    fn capacity(&self, sql_type: &str) -> Option<DataType> {
        Some(match kind(&sql_type.to_ascii_lowercase()) {
            _ if sql_type.eq_ignore_ascii_case(LONG_DECIMAL) => DataType::Number,
            ColumnKind::Boolean => DataType::Boolean,
            ColumnKind::Integer => DataType::INT64,
            ColumnKind::Decimal { .. } => DataType::ShortNumber,
            ColumnKind::Float => DataType::Float64,
            ColumnKind::Text => DataType::TEXT,
            ColumnKind::Json => DataType::Json,
            ColumnKind::Date => DataType::Date,
            ColumnKind::Timestamp { .. } => DataType::INSTANT,
            _ => return None,
        })
    }

    /// A widening copies the column, and a long decimal no longer compares as a number. So both wait for a value that
    /// needs them.
    fn widens_early(&self, wider: DataType) -> bool {
        matches!(wider, DataType::Timestamp { .. })
    }
}

#[async_trait]
impl DdlSql for SqliteDdl {
    /// The transaction has already locked the whole database.
    async fn lock(&self, _: &mut Session) -> DbResult<()> {
        Ok(())
    }

    fn table_names(&self) -> &'static str {
        "SELECT name FROM pragma_table_list WHERE schema = COALESCE(?, 'main') AND name NOT LIKE 'sqlite!_%' ESCAPE '!'"
    }

    /// That is SQLite's default.
    async fn byte_collation(&self, _: &mut Session) -> DbResult<&'static str> {
        Ok("")
    }

    /// SQLite can't change a column's type, so the values are copied to a wider column, which takes the old one's name.
    fn alter(&self, table: &AlteredTable<'_>) -> Result<Vec<String>, String> {
        let AlteredTable { table, definition, added, widened, .. } = table;
        let mut statements =
            Vec::from_iter(added.iter().map(|column| format!("ALTER TABLE {table} ADD COLUMN {column}")));
        for (column, from) in widened {
            let name = DIALECT.quoted(&column.name);
            if column.is_key || !is_bare(definition, &column.name, from) {
                return Err(format!(
                    "SQLite can't widen {table}.{name}, because it has a key, a default or a constraint"
                ));
            }
            if definition.contains(",CREATE TRIGGER ") {
                return Err(format!(
                    "SQLite can't widen {table}.{name}, because copying its values could run the table's triggers"
                ));
            }
            statements.extend([
                "SAVEPOINT widening".to_owned(),
                format!("ALTER TABLE {table} ADD COLUMN {WIDER} {}", column.sql_type),
                format!("UPDATE {table} SET {WIDER} = {name}"),
                format!("ALTER TABLE {table} DROP COLUMN {name}"),
                format!("ALTER TABLE {table} RENAME COLUMN {WIDER} TO {name}"),
                "RELEASE widening".to_owned(),
            ]);
        }
        Ok(statements)
    }
}

/// Whether the table's `definition` gives the column a type and nothing else.
fn is_bare(definition: &str, name: &str, sql_type: &str) -> bool {
    let words = |text: &str| {
        let unquoted = text.to_lowercase().replace(['`', '"', '[', ']'], "").replace(['(', ')'], ",");
        Vec::from_iter(unquoted.split_whitespace()).join(" ").replace(", ", ",").replace(" ,", ",")
    };
    words(definition).contains(&words(&format!(",{name} {sql_type},")))
}
