//! PostgreSQL's column types, and the statements that change a table.

use async_trait::async_trait;
use keylane_core::schema::{ColumnTypes, DraftColumn};
use keylane_core::value::data_type::DataType;

use super::DIALECT;
use crate::ddl::{AlteredTable, DdlSql};
use crate::error::DbResult;
use crate::session::Session;

const MAX_NAME_BYTES: usize = 63;
const MAX_PRECISION: u32 = 1_000;

/// Longer text gets a column with no limit.
const MAX_VARCHAR_LENGTH: u32 = 65_534;

pub(super) struct PostgresDdl;

impl ColumnTypes for PostgresDdl {
    fn check_name(&self, name: &str) -> Result<(), &'static str> {
        if name.len() > MAX_NAME_BYTES { Err("PostgreSQL keeps only 63 bytes of a name") } else { Ok(()) }
    }

    fn sql_type(&self, wanted: DataType, _: &[DraftColumn], _: usize) -> String {
        let zone = |has_zone| if has_zone { " with time zone" } else { "" };
        match wanted {
            DataType::Boolean => "boolean".into(),
            DataType::Integer { bits, is_unsigned } => match bits + u8::from(is_unsigned) {
                ..=16 => "smallint".into(),
                17..=32 => "integer".into(),
                33..=64 => "bigint".into(),
                _ => "numeric(20,0)".into(),
            },
            DataType::Decimal { precision: Some(precision @ ..=MAX_PRECISION), scale } => {
                format!("numeric({precision},{scale})")
            }
            DataType::Decimal { .. } | DataType::ShortNumber | DataType::Number => "numeric".into(),
            DataType::Float32 => "real".into(),
            DataType::Float64 => "double precision".into(),
            DataType::Text { length: Some(length @ 1..=MAX_VARCHAR_LENGTH) } => format!("varchar({length})"),
            DataType::Text { .. } => "text".into(),
            DataType::Bytes { .. } | DataType::PaddedBytes { .. } => "bytea".into(),
            DataType::Json => "jsonb".into(),
            DataType::Uuid => "uuid".into(),
            DataType::Date => "date".into(),
            DataType::Time { precision, has_zone } => format!("time({}){}", precision.min(6), zone(has_zone)),
            DataType::Timestamp { precision, has_zone } => {
                format!("timestamp({}){}", precision.min(6), zone(has_zone))
            }
            DataType::Interval => "interval".into(),
        }
    }

    fn capacity(&self, sql_type: &str) -> Option<DataType> {
        let has_precision = sql_type.contains('(');
        Some(match sql_type.parse().ok()? {
            DataType::Time { has_zone, .. } if !has_precision => DataType::Time { precision: 6, has_zone },
            DataType::Timestamp { has_zone, .. } if !has_precision => {
                DataType::Timestamp { precision: 6, has_zone }
            }
            other => other,
        })
    }
}

#[async_trait]
impl DdlSql for PostgresDdl {
    async fn lock(&self, session: &mut Session) -> DbResult<()> {
        let sql = "SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(hashtextextended('keylane_ddl', 0))";
        session.script(sql).await
    }

    fn table_names(&self) -> &'static str {
        "SELECT tablename::text FROM pg_tables WHERE schemaname::text = COALESCE(?::text, current_schema()::text)"
    }

    async fn byte_collation(&self, _: &mut Session) -> DbResult<&'static str> {
        Ok(r#" COLLATE "C""#)
    }

    fn alter(&self, table: &AlteredTable<'_>) -> Result<Vec<String>, String> {
        let retype = |(column, from): &(&DraftColumn, &str)| {
            let name = DIALECT.quoted(&column.name);
            let own = table.shape.columns.iter().find(|own| own.name == column.name);
            let casts = own.and_then(|own| own.casts.as_ref());
            if casts.is_some_and(|casts| casts.declared != *from) {
                return Err(format!(
                    "{}.{name} has a domain, whose checks a wider type would drop",
                    table.table
                ));
            }
            // With a new type, a column would otherwise get the default collation.
            let collation = own.and_then(|own| own.collation.as_ref());
            let collation = collation.map(|collation| format!(" COLLATE {collation}")).unwrap_or_default();
            // Through its text, the `real` 1.1 stays 1.1.
            let conversion = if *from == "real" {
                format!(" USING {name}::text::double precision")
            } else {
                String::new()
            };
            Ok(format!("ALTER COLUMN {name} TYPE {}{collation}{conversion}", column.sql_type))
        };
        let retyped: Vec<String> = table.widened.iter().map(retype).collect::<Result<_, _>>()?;
        Ok(vec![table.alter_table(retyped)])
    }
}
