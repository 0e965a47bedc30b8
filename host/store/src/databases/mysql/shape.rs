//! Reads a table's shape from MySQL's and MariaDB's `SHOW` statements.

use std::collections::BTreeMap;

use keylane_core::sql::{Column, ColumnKind, NullReplacement, Table, TableName};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Row};

use super::DIALECT;
use crate::error::{DbResult, Kind};
use crate::session::QuotedTable;

const ENGINE: &str = " ENGINE=";

/// The `CREATE TABLE` statement up to its engine. The rest has an AUTO_INCREMENT counter, which inserts change.
pub(super) async fn definition(conn: &mut Conn, table: &QuotedTable) -> DbResult<String> {
    let shown: Option<Row> = conn.query_first(format!("SHOW CREATE TABLE {table}")).await?;
    let statement = shown.and_then(|row| cell(&row, "Create Table")).unwrap_or_default();
    let definition = through_engine(&statement).map(str::to_owned);
    definition
        .ok_or_else(|| Kind::Setup.error(format!("{table} is not a table; name the table behind the view")))
}

/// The table's options are on the line that closes its columns, where a tablespace may come before the engine.
/// Partitions have engines too, but they are on later lines.
fn through_engine(statement: &str) -> Option<&str> {
    statement.rmatch_indices("\n)").find_map(|(start, _)| {
        let options = statement[start + 1..].lines().next()?;
        let (before, after) = options.split_once(ENGINE)?;
        let engine = after.split(' ').next()?;
        Some(&statement[..start + 1 + before.len() + ENGINE.len() + engine.len()])
    })
}

pub(super) async fn describe(conn: &mut Conn, table: &QuotedTable, definition: &str) -> DbResult<Table> {
    let engine = definition.rsplit(ENGINE).next().unwrap_or_default();
    let supports_transactions = "SELECT transactions FROM information_schema.engines WHERE engine = ?";
    if conn.exec_first::<Option<String>, _, _>(supports_transactions, (engine,)).await?.flatten().as_deref()
        != Some("YES")
    {
        return Err(Kind::Setup.error(format!(
            "{table} is a {engine} table, which can't roll back, so an effect could happen twice; \
             run ALTER TABLE {table} ENGINE=InnoDB"
        )));
    }

    let columns: Vec<Row> = conn.query(format!("SHOW FULL COLUMNS FROM {table}")).await?;
    let parts: Vec<Row> = conn.query(format!("SHOW INDEX FROM {table}")).await?;
    let mut indexes: BTreeMap<Option<String>, Vec<Option<String>>> = BTreeMap::new();
    for part in parts.iter().filter(|part| cell(part, "Non_unique").as_deref() == Some("0")) {
        let whole_column = cell(part, "Column_name").filter(|_| cell(part, "Sub_part").is_none());
        // MariaDB adds this column to each unique index. All current rows have the same value in it.
        if whole_column.as_deref().is_some_and(|column| is_row_end(definition, column)) {
            continue;
        }
        indexes.entry(cell(part, "Key_name")).or_default().push(whole_column);
    }
    let unique: Vec<Vec<String>> =
        indexes.values().filter_map(|parts| parts.iter().cloned().collect()).collect();
    Ok(Table {
        columns: columns.iter().map(|row| column(row, definition)).collect(),
        has_other_rules: unique.len() < indexes.len()
            || definition.contains("\n  CONSTRAINT ") && definition.contains(" CHECK ("),
        unique,
        references: definition.lines().filter_map(referenced_table).collect(),
        has_deferred_checks: false,
    })
}

/// Reads the table from a line such as "CONSTRAINT `c` FOREIGN KEY (`a`) REFERENCES `shop`.`orders` (`id`)".
fn referenced_table(line: &str) -> Option<String> {
    let (_, rest) = line.strip_prefix("  CONSTRAINT ")?.split_once("`) REFERENCES ")?;
    Some(TableName::parse(rest.split_once(" (`")?.0).name)
}

fn column(row: &Row, definition: &str) -> Column {
    let name = cell(row, "Field").unwrap_or_default();
    let sql_type = cell(row, "Type").unwrap_or_default();
    let extra = cell(row, "Extra").unwrap_or_default();
    let nullable = cell(row, "Null").as_deref() == Some("YES");
    let generated = extra.contains("VIRTUAL GENERATED") || extra.contains("STORED GENERATED");
    let quoted = DIALECT.quoted(&name);
    // MariaDB's JSON is a text column with a CHECK constraint.
    let checked_json = definition.contains(&format!("json_valid({quoted})"));
    let collation = cell(row, "Collation");
    let charset = collation.as_deref().and_then(|collation| collation.split('_').next());
    let pads = |collation: &str| !collation.contains("_0900_") && !collation.contains("_nopad_");
    let keeps_spaces = kind(&sql_type) == ColumnKind::Text
        && !["char(", "enum(", "set("].iter().any(|start| sql_type.starts_with(start));
    Column {
        kind: if checked_json { ColumnKind::Json } else { kind(&sql_type) },
        required: !nullable
            && !generated
            && cell(row, "Default").is_none()
            && !extra.contains("auto_increment"),
        stores_instants: sql_type.starts_with("timestamp"),
        ignores_padding: keeps_spaces && collation.as_deref().is_some_and(pads),
        narrow_charset: charset.filter(|charset| *charset != "utf8mb4").map(str::to_owned),
        has_inexact_collation: collation
            .as_deref()
            .is_some_and(|name| !name.ends_with("_ci") && !name.ends_with("_bin")),
        null_replacement: if extra.contains("auto_increment") {
            Some(NullReplacement::NextNumber)
        } else {
            (!nullable && sql_type.starts_with("timestamp")).then_some(NullReplacement::CurrentTime)
        },
        folding_collation: collation.filter(|collation| collation.ends_with("_ci")),
        srid: srid(definition, &quoted),
        name,
        sql_type,
        nullable,
        generated,
        ..Column::default()
    }
}

/// Reads the SRID from a line such as "`location` point NOT NULL /*!80003 SRID 4326 */".
fn srid(definition: &str, quoted_name: &str) -> Option<u32> {
    let (_, rest) = column_definition(definition, quoted_name)?.split_once(" /*!80003 SRID ")?;
    rest.split(' ').next()?.parse().ok()
}

/// Whether `column` ends the validity period of a row in a system-versioned table.
fn is_row_end(definition: &str, column: &str) -> bool {
    let line = column_definition(definition, &DIALECT.quoted(column));
    line.and_then(|line| line.split('\'').next())
        .is_some_and(|line| line.contains(" GENERATED ALWAYS AS ROW END"))
}

/// What follows a column's name on its line of `CREATE TABLE`.
pub(super) fn column_definition<'a>(definition: &'a str, quoted_name: &str) -> Option<&'a str> {
    definition.split_once(&format!("\n  {quoted_name} "))?.1.lines().next()
}

fn kind(sql_type: &str) -> ColumnKind {
    let mut words = sql_type.split(['(', ',', ')', ' ']);
    let name = words.next().unwrap_or_default();
    let mut numbers = words.map(|word| word.parse().ok());
    let size = numbers.next().flatten();
    let scale = numbers.next().flatten();
    match name {
        "tinyint" | "bit" if size == Some(1) => ColumnKind::Boolean,
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" | "bit" => ColumnKind::Integer,
        "decimal" => ColumnKind::Decimal { scale },
        "float" | "double" => ColumnKind::Float,
        "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set" => {
            ColumnKind::Text
        }
        "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => ColumnKind::Bytes,
        "json" => ColumnKind::Json,
        "date" => ColumnKind::Date,
        "time" => ColumnKind::Time,
        "datetime" | "timestamp" => ColumnKind::Timestamp { precision: size.unwrap_or(0) },
        _ => ColumnKind::Other,
    }
}

fn cell(row: &Row, name: &str) -> Option<String> {
    let bytes: Vec<u8> = row.get_opt::<Option<_>, _>(name)?.ok()??;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
