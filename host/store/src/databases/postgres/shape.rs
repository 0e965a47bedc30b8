//! Reads a table's shape, and the user's privileges on it, from PostgreSQL's catalogue.

use std::collections::BTreeMap;
use std::sync::Arc;

use keylane_core::sql::{Casts, Column, ColumnKind, DerivedType, Row, Table};

use super::driver::Postgres;
use super::types::{column_kind, exact_type};
use crate::error::{DbResult, Kind};
use crate::session::{Cells, Driver, Privilege, QuotedTable};

/// Finds a table by its name and schema. A cast to `regclass` would abort the transaction if the table is missing.
const THE_TABLE: &str = "FROM pg_class AS class JOIN pg_namespace AS space ON space.oid = relnamespace
    WHERE relname = ? AND COALESCE(nspname = ?, pg_table_is_visible(class.oid)) AND nspname <> 'pg_catalog'";

/// A domain counts as its base type, also inside an array. Each step goes from a domain to its base type, or from an
/// array to the domain of its items. In the second case `outermost` remembers the array's type.
const COLUMNS: &str = "WITH RECURSIVE typed AS (
        SELECT attnum, 0 AS step, atttypid AS type, atttypmod AS modifier, '' AS brackets, NULL::oid AS outermost,
            attnotnull AS not_null, atthasdef AS has_default
        FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT attnum, step + 1, COALESCE(item.oid, own.typbasetype), own.typtypmod,
            CASE WHEN item.oid IS NULL THEN brackets ELSE brackets || '[]' END,
            COALESCE(outermost, item.typarray), not_null OR (own.typnotnull AND brackets = ''),
            has_default OR (own.typdefault IS NOT NULL AND brackets = '')
        FROM typed JOIN pg_type AS own ON own.oid = type
            LEFT JOIN pg_type AS item ON item.oid = own.typelem AND item.typarray = own.oid AND item.typtype = 'd'
        WHERE own.typtype = 'd' OR item.oid IS NOT NULL)
    SELECT DISTINCT ON (attnum) attname, format_type(type, modifier) || brackets,
        format_type(COALESCE(outermost, type), -1), format_type(atttypid, atttypmod),
        (typtype = 'e' OR typname = 'citext') AND brackets = '', not_null, has_default OR attidentity <> '',
        attgenerated <> '', attidentity = 'a',
        CASE WHEN typname = 'citext' THEN typname WHEN NOT collisdeterministic THEN collname END,
        CASE WHEN attcollation <> typcollation THEN collnamespace::regnamespace::text || '.' || quote_ident(collname) END
    FROM typed JOIN pg_type ON pg_type.oid = type
        JOIN pg_attribute USING (attnum) LEFT JOIN pg_collation ON pg_collation.oid = attcollation
    WHERE attrelid = $1::text::regclass ORDER BY attnum, step DESC";

/// Each composite, range and domain that the table uses, with one row for each type that it is made of. A multirange
/// is found through JSON, because `rngmultitypid` exists only from PostgreSQL 14.
const DERIVED_TYPES: &str = "WITH RECURSIVE used(owner, ordinal, type, modifier) AS (
        SELECT 0::oid, 0, atttypid, -1 FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0
        UNION SELECT own.oid, part.* FROM used JOIN pg_type AS own ON own.oid = type, LATERAL (
            SELECT 0, own.typbasetype, own.typtypmod WHERE own.typtype = 'd'
            UNION ALL SELECT 0, own.typelem, -1 WHERE own.typtype = 'b' AND own.typelem <> 0
            UNION ALL SELECT attnum::int, atttypid, atttypmod FROM pg_attribute
                WHERE attrelid = own.typrelid AND attnum > 0 AND NOT attisdropped
            UNION ALL SELECT 0, rngsubtype, -1 FROM pg_range WHERE own.typtype IN ('r', 'm')
                AND own.oid IN (rngtypid, (to_jsonb(pg_range) ->> 'rngmultitypid')::oid)) AS part)
    SELECT format_type(owner, -1), typtype::text, format_type(type, modifier)
    FROM used JOIN pg_type ON pg_type.oid = owner WHERE typtype <> 'b' ORDER BY owner, ordinal";

const UNIQUE_PARTS: &str =
    "SELECT indexrelid::bigint, indimmediate, CASE WHEN indisvalid AND indpred IS NULL THEN attname END
    FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS part(number, ordinal)
        LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
    WHERE indrelid = $1::text::regclass AND indisunique AND ordinal <= indnkeyatts ORDER BY 1, ordinal";

const REFERENCES: &str =
    "SELECT DISTINCT relname FROM pg_constraint JOIN pg_class ON pg_class.oid = confrelid
    WHERE conrelid = $1::text::regclass AND contype = 'f' ORDER BY 1";

const DEFERRED_CHECKS: &str = "SELECT 1 FROM pg_constraint WHERE condeferred AND (conrelid = $1::text::regclass OR confrelid = $1::text::regclass)";

/// The ids of the transactions that last wrote the table's rows in the catalogue, and the names of its columns' types.
const DEFINITION: &str = "SELECT concat_ws('/', oid, xmin,
        (SELECT string_agg(xmin || format_type(atttypid, -1), ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = class.oid),
        (SELECT string_agg(concat(indexrelid, xmin), ',' ORDER BY indexrelid) FROM pg_index WHERE indrelid = class.oid),
        (SELECT string_agg(concat(oid, xmin), ',' ORDER BY oid) FROM pg_constraint WHERE conrelid = class.oid))
    FROM pg_class AS class WHERE oid = $1::text::regclass";

/// Also locks the table against ALTER TABLE for the rest of the transaction. If an ALTER TABLE made a statement fail,
/// the transaction would be aborted, and keylane could not find out that the table had changed.
pub(super) async fn definition(driver: &mut Postgres, table: &QuotedTable) -> DbResult<String> {
    let sql = format!(
        "SELECT relkind IN ('r', 'p'), relpersistence = 'p', NOT row_security_active(class.oid),
             has_schema_privilege(space.oid, 'USAGE'), has_table_privilege(class.oid, 'SELECT') {THE_TABLE}"
    );
    let Some(mut cells) = query(driver, &sql, name_and_schema(table)).await?.pop() else {
        return Err(Kind::NoTable.error(format!("no such table, in that letter case: {table}")));
    };
    for problem in [
        "is not a table; name the table behind the view".to_owned(),
        format!(
            "is unlogged, so a crash would empty it while the guard keeps its versions; run ALTER TABLE {table} SET LOGGED"
        ),
        "has row security, which could hide a row from a write; the store's user must own it, or have BYPASSRLS".to_owned(),
        "is in a schema for which the store's user is denied the privilege USAGE".to_owned(),
        "is a table for which the store's user is denied the privilege SELECT".to_owned(),
    ] {
        if !cells.flag()? {
            return Err(Kind::Setup.error(format!("{table} {problem}")));
        }
    }
    driver.script(&format!("SELECT; LOCK TABLE ONLY {table} IN ACCESS SHARE MODE")).await?;
    query(driver, DEFINITION, vec![table.to_string().as_str().into()])
        .await?
        .pop()
        .map_or(Ok(String::new()), |mut cells| cells.text())
}

pub(super) async fn describe(driver: &mut Postgres, table: &QuotedTable) -> DbResult<Table> {
    let name: Row = vec![table.to_string().as_str().into()];
    let derived = Arc::new(derived_types(query(driver, DERIVED_TYPES, name.clone()).await?)?);
    let columns = query(driver, COLUMNS, name.clone()).await?;
    let columns = columns.into_iter().map(|cells| column(cells, &derived)).collect::<DbResult<_>>()?;

    let mut indexes = BTreeMap::<i64, Vec<Option<String>>>::new();
    let mut has_other_rules = false;
    for mut part in query(driver, UNIQUE_PARTS, name.clone()).await? {
        let index = indexes.entry(part.integer()?).or_default();
        // ON CONFLICT can't use a deferrable index.
        has_other_rules |= !part.flag()?;
        index.push(part.optional(Cells::text)?);
    }
    // With ON CONFLICT, insert triggers would also run for a row that is then updated.
    let triggers = "SELECT 1 FROM pg_class WHERE oid = $1::text::regclass AND (relhastriggers OR relhasrules OR relhassubclass)";
    has_other_rules |= !query(driver, triggers, name.clone()).await?.is_empty();
    let unique = indexes.into_values().filter_map(|parts| parts.into_iter().collect()).collect();
    let references = query(driver, REFERENCES, name.clone()).await?;
    let references = references.into_iter().map(|mut cells| cells.text()).collect::<DbResult<_>>()?;
    let has_deferred_checks = !query(driver, DEFERRED_CHECKS, name).await?.is_empty();
    Ok(Table { columns, unique, has_other_rules, references, has_deferred_checks })
}

fn derived_types(rows: Vec<Cells>) -> DbResult<BTreeMap<String, DerivedType>> {
    let mut types = BTreeMap::new();
    for mut cells in rows {
        let name = cells.text()?;
        let category = cells.text()?;
        let part = cells.text()?;
        let derived = match (category.as_str(), types.remove(&name)) {
            ("d", _) => DerivedType::Domain(part),
            ("r" | "m", _) => DerivedType::Range(part),
            (_, Some(DerivedType::Composite(mut fields))) => {
                fields.push(part);
                DerivedType::Composite(fields)
            }
            _ => DerivedType::Composite(vec![part]),
        };
        types.insert(name, derived);
    }
    Ok(types)
}

fn column(mut cells: Cells, derived: &Arc<BTreeMap<String, DerivedType>>) -> DbResult<Column> {
    let name = cells.text()?;
    let sql_type = cells.text()?;
    let casts = Casts {
        bare: cells.text()?,
        declared: cells.text()?,
        exact: exact_type(&sql_type),
        derived: Arc::clone(derived),
    };
    let is_text = cells.flag()?;
    let not_null = cells.flag()?;
    let has_default = cells.flag()?;
    Ok(Column {
        kind: if is_text { ColumnKind::Text } else { column_kind(&sql_type) },
        casts: Some(casts),
        nullable: !not_null,
        required: not_null && !has_default,
        generated: cells.flag()?,
        is_identity: cells.flag()?,
        folding_collation: cells.optional(Cells::text)?,
        collation: cells.optional(Cells::text)?,
        stores_instants: sql_type.ends_with(" with time zone"),
        ignores_padding: sql_type == "bpchar",
        name,
        sql_type,
        ..Column::default()
    })
}

/// A missing table counts as permitted, because the user that creates a table has every privilege on it.
pub(super) async fn permits(
    driver: &mut Postgres,
    table: &QuotedTable,
    privilege: Privilege,
) -> DbResult<bool> {
    let denied = match privilege {
        Privilege::Create => return may_create(driver).await,
        Privilege::UseSequences => "EXISTS (SELECT FROM pg_depend JOIN pg_class AS owned ON owned.oid = objid
             WHERE classid = 'pg_class'::regclass AND refobjid = class.oid AND deptype = 'a'
             AND CASE WHEN owned.relkind = 'S' THEN NOT has_sequence_privilege(owned.oid, 'USAGE, UPDATE') END)"
            .to_owned(),
        _ => format!("NOT has_table_privilege(class.oid, '{}')", privilege.name()),
    };
    Ok(query(driver, &format!("SELECT 1 {THE_TABLE} AND {denied}"), name_and_schema(table)).await?.is_empty())
}

async fn may_create(driver: &mut Postgres) -> DbResult<bool> {
    let sql = "SELECT has_schema_privilege(current_schema(), 'CREATE') WHERE current_schema() IS NOT NULL";
    let no_schema =
        || Kind::Setup.error("the search path has no schema that exists, and that the store's user may use");
    query(driver, sql, Row::new()).await?.pop().ok_or_else(no_schema)?.flag()
}

fn name_and_schema(table: &QuotedTable) -> Row {
    vec![table.name.as_str().into(), table.schema.as_deref().into()]
}

async fn query(driver: &mut Postgres, sql: &str, parameters: Row) -> DbResult<Vec<Cells>> {
    Ok(driver.call(sql, parameters).await?.rows.rows.into_iter().map(Cells::new).collect())
}
