//! Reads a table's shape from SQLite's catalogue.

use std::collections::BTreeMap;

use keylane_core::sql::{Column, ColumnKind, NullReplacement, Row, Table, Value};

use super::DIALECT;
use super::driver::Sqlite;
use crate::error::{DbResult, Kind};
use crate::session::{Cells, Driver, QuotedTable};

/// SQLite stores values of these types as text. As `DECIMAL` or `JSON`, it would round a long number.
pub(super) const LONG_DECIMAL: &str = "DECIMAL_TEXT";
pub(super) const JSON: &str = "JSON_TEXT";

/// The statements that created the table, its indexes and its triggers.
pub(super) async fn definition(driver: &mut Sqlite, table: &QuotedTable) -> DbResult<String> {
    let catalogue = DIALECT.qualified(table.schema.as_deref(), "sqlite_schema");
    let sql = format!(
        "SELECT group_concat(sql) FROM {catalogue} WHERE tbl_name = ? COLLATE NOCASE HAVING MAX(type = 'table')"
    );
    let row = driver.call(&sql, vec![Value::Text(table.name.clone())]).await?.rows.rows.pop();
    let definition = row.map(|row| Cells::new(row).text()).transpose()?;
    definition.ok_or_else(|| Kind::NoTable.error(format!("no such table: {table}")))
}

pub(super) async fn describe(driver: &mut Sqlite, table: &QuotedTable) -> DbResult<Table> {
    let name: Row =
        [&table.name, table.schema.as_deref().unwrap_or("main")].map(|name| Value::Text(name.into())).into();

    let sql = "SELECT list.name, list.partial, part.name, part.coll
               FROM pragma_index_list(?1, ?2) AS list, pragma_index_xinfo(list.name, ?2) AS part
               WHERE list.`unique` AND part.key ORDER BY list.name, part.seqno";
    let mut indexes: BTreeMap<String, Vec<Option<String>>> = BTreeMap::new();
    let mut collations = BTreeMap::new();
    for mut part in driver.call(sql, name.clone()).await?.rows.rows.into_iter().map(Cells::new) {
        let index = part.text()?;
        let is_partial = part.flag()?;
        let column = part.optional(Cells::text)?;
        collations.extend(
            column.clone().zip(Some(part.text()?).filter(|name| !name.eq_ignore_ascii_case("binary"))),
        );
        indexes.entry(index).or_default().push(column.filter(|_| !is_partial));
    }
    let mut unique: Vec<Vec<String>> =
        indexes.values().filter_map(|parts| parts.iter().cloned().collect()).collect();
    let has_other_rules = unique.len() < indexes.len();

    let sql = "SELECT DISTINCT `table` FROM pragma_foreign_key_list(?1, ?2)";
    let references = driver.call(sql, name.clone()).await?.rows.rows;
    let references = references.into_iter().map(|row| Cells::new(row).text()).collect::<DbResult<_>>()?;

    let sql = "SELECT name, lower(type), `notnull`, dflt_value IS NOT NULL, pk, hidden FROM pragma_table_xinfo(?1, ?2)";
    let mut columns = Vec::new();
    let mut primary = Vec::new();
    for mut cells in driver.call(sql, name).await?.rows.rows.into_iter().map(Cells::new) {
        let name = cells.text()?;
        let sql_type = cells.text()?;
        let not_null = cells.flag()?;
        let has_default = cells.flag()?;
        let in_primary = cells.flag()?;
        let generated = cells.flag()?;
        let is_row_id = in_primary && sql_type == "integer";
        primary.extend(in_primary.then(|| name.clone()));
        let collation = collations.remove(&name);
        let ignores_spaces = collation.as_deref().is_some_and(|name| name.eq_ignore_ascii_case("rtrim"));
        columns.push(Column {
            kind: kind(&sql_type),
            nullable: !not_null,
            required: not_null && !has_default && !generated && !is_row_id,
            folding_collation: collation.filter(|_| !ignores_spaces),
            has_inexact_collation: ignores_spaces,
            null_replacement: is_row_id.then_some(NullReplacement::NextNumber),
            name,
            sql_type,
            generated,
            ..Column::default()
        });
    }
    if primary.len() > 1 {
        columns.iter_mut().for_each(|column| column.null_replacement = None);
    }
    // An INTEGER PRIMARY KEY is the row's id, and has no index.
    if primary.len() == 1 && !unique.contains(&primary) {
        unique.push(primary);
    }
    Ok(Table { columns, unique, has_other_rules, references, has_deferred_checks: false })
}

/// First applies SQLite's rules of type affinity, in SQLite's order. Then recognises other common type names.
pub(super) fn kind(sql_type: &str) -> ColumnKind {
    let has = |words: &[&str]| words.iter().any(|word| sql_type.contains(word));
    match () {
        () if sql_type.eq_ignore_ascii_case(JSON) => ColumnKind::Json,
        () if has(&["int"]) => ColumnKind::Integer,
        () if has(&["char", "clob", "text"]) => ColumnKind::Text,
        () if has(&["blob", "binary"]) => ColumnKind::Bytes,
        () if has(&["real", "floa", "doub"]) => ColumnKind::Float,
        () if has(&["bool"]) => ColumnKind::Boolean,
        () if has(&["dec", "numeric"]) => ColumnKind::Decimal { scale: None },
        () if has(&["json"]) => ColumnKind::Json,
        () if has(&["datetime", "timestamp"]) => ColumnKind::Timestamp { precision: 9 },
        () if has(&["date"]) => ColumnKind::Date,
        () if has(&["time"]) => ColumnKind::Time,
        () => ColumnKind::Other,
    }
}
