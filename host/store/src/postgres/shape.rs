//! Reads a table's shape, and what the user may do to it, from PostgreSQL's catalogue.

use std::collections::BTreeMap;

use keylane_core::sql::{Column, ColumnKind, Row, Table};

use super::Postgres;
use crate::cells::Cells;
use crate::dialect::Dialect;
use crate::driver::{Driver, Privilege};
use crate::error::{DbResult, Kind};
use crate::table_name::TableName;

/// Unlike a cast to `regclass` it never fails, which would end the transaction.
const THE_TABLE: &str = "FROM pg_class AS class JOIN pg_namespace AS space ON space.oid = relnamespace
    WHERE relname = ? AND COALESCE(nspname = ?, pg_table_is_visible(class.oid))";

/// A domain counts as the type under it.
const COLUMNS: &str = "WITH RECURSIVE typed AS (
        SELECT attnum, atttypid AS type, atttypmod AS modifier, attnotnull AS not_null, atthasdef AS has_default
        FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT attnum, typbasetype, typtypmod, not_null OR typnotnull, has_default OR typdefault IS NOT NULL
        FROM typed JOIN pg_type ON pg_type.oid = type AND typtype = 'd')
    SELECT attname, format_type(type, modifier), format_type(type, -1),
        CASE WHEN typtype = 'e' THEN 'text' ELSE typname END, not_null, has_default OR attidentity <> '', attgenerated <> '',
        CASE WHEN typname = 'citext' THEN typname WHEN NOT collisdeterministic THEN collname END
    FROM typed JOIN pg_type ON pg_type.oid = type AND typtype <> 'd'
        JOIN pg_attribute USING (attnum) LEFT JOIN pg_collation ON pg_collation.oid = attcollation
    WHERE attrelid = $1::text::regclass ORDER BY attnum";

const UNIQUE_PARTS: &str =
    "SELECT indexrelid::bigint, indimmediate, CASE WHEN indisvalid AND indpred IS NULL THEN attname END
    FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS part(number, place)
        LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
    WHERE indrelid = $1::text::regclass AND indisunique AND place <= indnkeyatts ORDER BY 1, place";

/// The transactions that last wrote its rows of the catalogue.
const DEFINITION: &str = "SELECT concat_ws('/', oid, xmin,
        (SELECT string_agg(xmin::text, ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = class.oid),
        (SELECT string_agg(concat(indexrelid, xmin), ',' ORDER BY indexrelid) FROM pg_index WHERE indrelid = class.oid))
    FROM pg_class AS class WHERE oid = $1::text::regclass";

/// It also locks the table against changes of its shape, for the rest of the transaction. After an error
/// that such a change had caused, nothing more could be asked in it.
pub(super) async fn definition(driver: &mut Postgres, table: &TableName) -> DbResult<String> {
    let sql = format!(
        "SELECT relkind IN ('r', 'p'), relpersistence = 'p',
             has_schema_privilege(space.oid, 'USAGE'), has_table_privilege(class.oid, 'SELECT') {THE_TABLE}"
    );
    let Some(mut cells) = ask(driver, &sql, names(table)).await?.pop() else {
        return Err(Kind::NoTable.error(format!("no such table, in that letter case: {table}")));
    };
    let name = table.quoted(Dialect::Postgres);
    for fault in [
        "is not a table; name the table behind the view".to_owned(),
        format!(
            "is unlogged, so a crash would empty it while the guard keeps its versions; run ALTER TABLE {name} SET LOGGED"
        ),
        "is in a schema for which the store's user is denied the privilege USAGE".to_owned(),
        "is a table for which the store's user is denied the privilege SELECT".to_owned(),
    ] {
        if !cells.flag()? {
            return Err(Kind::Setup.error(format!("{table} {fault}")));
        }
    }
    driver.script(&format!("SELECT; LOCK TABLE ONLY {name} IN ACCESS SHARE MODE")).await?;
    ask(driver, DEFINITION, vec![name.as_str().into()])
        .await?
        .pop()
        .map_or(Ok(String::new()), |mut cells| cells.text())
}

pub(super) async fn describe(driver: &mut Postgres, table: &TableName) -> DbResult<Table> {
    let name: Row = vec![table.quoted(Dialect::Postgres).as_str().into()];
    let columns =
        ask(driver, COLUMNS, name.clone()).await?.into_iter().map(column).collect::<DbResult<_>>()?;

    let (mut indexes, mut has_other_rules) = (BTreeMap::<i64, Vec<Option<String>>>::new(), false);
    for mut part in ask(driver, UNIQUE_PARTS, name.clone()).await? {
        let index = indexes.entry(part.integer()?).or_default();
        // ON CONFLICT can't use an index that is checked later.
        has_other_rules |= !part.flag()?;
        index.push(part.optional(Cells::text)?);
    }
    let checks = "SELECT 1 FROM pg_constraint WHERE conrelid = $1::text::regclass AND contype = 'c'";
    has_other_rules |= !ask(driver, checks, name).await?.is_empty();
    let unique = indexes.into_values().filter_map(|parts| parts.into_iter().collect()).collect();
    Ok(Table { columns, unique, has_other_rules })
}

fn column(mut cells: Cells) -> DbResult<Column> {
    let (name, sql_type, bare_type, type_name) = (cells.text()?, cells.text()?, cells.text()?, cells.text()?);
    let (not_null, has_default, generated) = (cells.flag()?, cells.flag()?, cells.flag()?);
    Ok(Column {
        kind: kind(&type_name, &sql_type),
        bare_type: Some(bare_type),
        nullable: !not_null,
        required: not_null && !has_default,
        folding_collation: cells.optional(Cells::text)?,
        name,
        sql_type,
        generated,
    })
}

fn kind(type_name: &str, sql_type: &str) -> ColumnKind {
    let mut modifiers = sql_type.split(['(', ',', ')']).skip(1).map_while(|word| word.parse::<i32>().ok());
    let mut next = || modifiers.next().map(|number| number.max(0).cast_unsigned());
    let (first, second) = (next(), next());
    match type_name {
        "bool" => ColumnKind::Boolean,
        "int2" | "int4" | "int8" => ColumnKind::Integer,
        "numeric" => ColumnKind::Decimal { scale: second },
        "float4" | "float8" => ColumnKind::Float,
        "text" | "varchar" | "bpchar" | "citext" => ColumnKind::Text,
        "bytea" => ColumnKind::Bytes,
        "json" | "jsonb" => ColumnKind::Json,
        "date" => ColumnKind::Date,
        "time" => ColumnKind::Time,
        "timestamp" | "timestamptz" => ColumnKind::Timestamp { precision: first.unwrap_or(6) },
        _ => ColumnKind::Other,
    }
}

/// Whoever creates a table has every privilege on it.
pub(super) async fn permits(
    driver: &mut Postgres,
    table: &TableName,
    privilege: Privilege,
) -> DbResult<bool> {
    let denied =
        |function| format!("SELECT 1 {THE_TABLE} AND NOT {function}(class.oid, '{}')", privilege.name());
    let (sql, parameters) = match privilege {
        Privilege::Create => {
            ("SELECT 1 WHERE has_schema_privilege(current_schema(), 'CREATE') IS NOT TRUE".into(), Row::new())
        }
        Privilege::Delete => (denied("has_table_privilege"), names(table)),
        _ => (denied("has_any_column_privilege"), names(table)),
    };
    Ok(ask(driver, &sql, parameters).await?.is_empty())
}

fn names(table: &TableName) -> Row {
    vec![table.name.as_str().into(), table.schema.as_deref().into()]
}

async fn ask(driver: &mut Postgres, sql: &str, parameters: Row) -> DbResult<Vec<Cells>> {
    Ok(driver.call(sql, parameters).await?.rows.rows.into_iter().map(Cells::new).collect())
}
