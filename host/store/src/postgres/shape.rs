//! Reads a table's shape, and what the user may do to it, from PostgreSQL's catalogue.

use std::collections::BTreeMap;
use std::sync::Arc;

use keylane_core::sql::{Casts, Column, ColumnKind, DerivedType, Row, Table};

use super::Postgres;
use crate::cells::Cells;
use crate::dialect::Dialect;
use crate::driver::{Driver, Privilege};
use crate::error::{DbResult, Kind};
use crate::table_name::TableName;

const CATALOGUE_TYPES: [&str; 11] = [
    "regclass",
    "regcollation",
    "regconfig",
    "regdictionary",
    "regnamespace",
    "regoper",
    "regoperator",
    "regproc",
    "regprocedure",
    "regrole",
    "regtype",
];

/// Unlike a cast to `regclass` it never fails, which would end the transaction.
const THE_TABLE: &str = "FROM pg_class AS class JOIN pg_namespace AS space ON space.oid = relnamespace
    WHERE relname = ? AND COALESCE(nspname = ?, pg_table_is_visible(class.oid)) AND nspname <> 'pg_catalog'";

/// A domain counts as the type under it, in an array too. Each step goes from a domain to that type, or from an
/// array to its items' domain, and then `outermost` remembers the array.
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
        CASE WHEN typname = 'citext' THEN typname WHEN NOT collisdeterministic THEN collname END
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
    FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY AS part(number, place)
        LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
    WHERE indrelid = $1::text::regclass AND indisunique AND place <= indnkeyatts ORDER BY 1, place";

/// The transactions that last wrote its rows of the catalogue, and the names of its types.
const DEFINITION: &str = "SELECT concat_ws('/', oid, xmin,
        (SELECT string_agg(xmin || format_type(atttypid, -1), ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = class.oid),
        (SELECT string_agg(concat(indexrelid, xmin), ',' ORDER BY indexrelid) FROM pg_index WHERE indrelid = class.oid))
    FROM pg_class AS class WHERE oid = $1::text::regclass";

/// It also locks the table against changes of its shape, for the rest of the transaction. After an error
/// that such a change had caused, nothing more could be asked in it.
pub(super) async fn definition(driver: &mut Postgres, table: &TableName) -> DbResult<String> {
    let sql = format!(
        "SELECT relkind IN ('r', 'p'), relpersistence = 'p', NOT row_security_active(class.oid),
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
        "has row security, which could hide a row from a write; the store's user must own it, or have BYPASSRLS".to_owned(),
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
    let derived = Arc::new(derived_types(ask(driver, DERIVED_TYPES, name.clone()).await?)?);
    let columns = ask(driver, COLUMNS, name.clone()).await?;
    let columns = columns.into_iter().map(|cells| column(cells, &derived)).collect::<DbResult<_>>()?;

    let (mut indexes, mut has_other_rules) = (BTreeMap::<i64, Vec<Option<String>>>::new(), false);
    for mut part in ask(driver, UNIQUE_PARTS, name.clone()).await? {
        let index = indexes.entry(part.integer()?).or_default();
        // ON CONFLICT can't use an index that is checked later.
        has_other_rules |= !part.flag()?;
        index.push(part.optional(Cells::text)?);
    }
    // An insert's triggers would run for a row that is then updated.
    let triggers = "SELECT 1 FROM pg_class WHERE oid = $1::text::regclass AND (relhastriggers OR relhasrules OR relhassubclass)";
    has_other_rules |= !ask(driver, triggers, name).await?.is_empty();
    let unique = indexes.into_values().filter_map(|parts| parts.into_iter().collect()).collect();
    Ok(Table { columns, unique, has_other_rules })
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
    let (name, sql_type) = (cells.text()?, cells.text()?);
    let casts = Casts {
        bare: cells.text()?,
        declared: cells.text()?,
        exact: exact_type(&sql_type),
        derived: Arc::clone(derived),
    };
    let (is_text, not_null, has_default) = (cells.flag()?, cells.flag()?, cells.flag()?);
    Ok(Column {
        kind: if is_text { ColumnKind::Text } else { kind(&sql_type) },
        casts: Some(casts),
        nullable: !not_null,
        required: not_null && !has_default,
        generated: cells.flag()?,
        is_identity: cells.flag()?,
        folding_collation: cells.optional(Cells::text)?,
        ignores_padding: sql_type == "bpchar",
        name,
        sql_type,
        ..Column::default()
    })
}

/// What `money` keeps depends on the locale, and what `interval day` keeps on how the value is spelled. So the
/// server is asked whether these would round, and keylane doesn't work it out.
///
/// A `regclass` or the like is looked up in the catalogue. A name that is missing there raises the same errors as a wrong
/// statement does, so such values are cast in a statement of their own too.
pub(crate) fn exact_type(sql_type: &str) -> Option<String> {
    let (item, brackets) = sql_type.strip_suffix("[]").map_or((sql_type, ""), |item| (item, "[]"));
    match item.split(['(', ' ']).next()? {
        _ if item.ends_with("[]") => None,
        "money" => Some(format!("numeric{brackets}")),
        "numeric" if item.contains(",-") => Some(format!("numeric{brackets}")),
        name if CATALOGUE_TYPES.contains(&name) => Some(sql_type.to_owned()),
        "interval" if item != "interval" => Some(format!("interval{brackets}")),
        _ => None,
    }
}

/// Of a type as `format_type` spells it.
pub(crate) fn kind(sql_type: &str) -> ColumnKind {
    let (head, rest) = sql_type.split_once('(').unwrap_or((sql_type, ")"));
    let (modifiers, tail) = rest.split_once(')').unwrap_or_default();
    let mut modifiers = modifiers.split(',').map(|number| number.parse::<u32>().ok());
    match ([head, tail].concat().as_str(), modifiers.next().flatten(), modifiers.next()) {
        ("boolean", ..) => ColumnKind::Boolean,
        ("smallint" | "integer" | "bigint", ..) => ColumnKind::Integer,
        ("numeric", _, scale @ (None | Some(Some(_)))) => ColumnKind::Decimal { scale: scale.flatten() },
        ("real" | "double precision", ..) => ColumnKind::Float,
        ("text" | "character varying" | "character" | "bpchar", ..) => ColumnKind::Text,
        ("bytea", ..) => ColumnKind::Bytes,
        ("json" | "jsonb", ..) => ColumnKind::Json,
        ("date", ..) => ColumnKind::Date,
        ("time without time zone", ..) => ColumnKind::Time,
        ("timestamp without time zone" | "timestamp with time zone", precision, _) => {
            ColumnKind::Timestamp { precision: precision.unwrap_or(6) }
        }
        _ => ColumnKind::Other,
    }
}

/// Whoever creates a table has every privilege on it.
pub(super) async fn permits(
    driver: &mut Postgres,
    table: &TableName,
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
    Ok(ask(driver, &format!("SELECT 1 {THE_TABLE} AND {denied}"), names(table)).await?.is_empty())
}

async fn may_create(driver: &mut Postgres) -> DbResult<bool> {
    let sql = "SELECT has_schema_privilege(current_schema(), 'CREATE') WHERE current_schema() IS NOT NULL";
    let no_schema =
        || Kind::Setup.error("the search path has no schema that exists, and that the store's user may use");
    ask(driver, sql, Row::new()).await?.pop().ok_or_else(no_schema)?.flag()
}

fn names(table: &TableName) -> Row {
    vec![table.name.as_str().into(), table.schema.as_deref().into()]
}

async fn ask(driver: &mut Postgres, sql: &str, parameters: Row) -> DbResult<Vec<Cells>> {
    Ok(driver.call(sql, parameters).await?.rows.rows.into_iter().map(Cells::new).collect())
}
