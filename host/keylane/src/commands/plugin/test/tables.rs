//! A transactional plugin's result: the rows that it leaves, and the order in which it appends them.

use std::collections::{BTreeMap, HashMap};

use keylane_core::Key;
use keylane_core::sql::OWN_TABLE_PREFIX;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Result};

/// The user's tables, whether each is a log, and the columns that the database doesn't fill from a
/// counter or a clock. A log is a table with no unique column except a counter, so it can only be appended to.
const COLUMNS: &str = "
    SELECT t.name, c.name,
      NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE `unique`)
        AND (t.sql LIKE '%AUTOINCREMENT%' OR NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE pk))
    FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
    WHERE t.type = 'table' AND instr(t.name, 'sqlite_') <> 1 AND instr(t.name, ?) <> 1
      AND NOT (c.pk AND t.sql LIKE '%AUTOINCREMENT%') AND COALESCE(c.dflt_value, '') NOT LIKE 'CURRENT%'
    ORDER BY t.name, c.cid";

pub struct Tables(BTreeMap<String, Table>);

#[derive(Default)]
struct Table {
    columns: Vec<String>,
    is_log: bool,
}

/// A row of a log, with the step that added it and the key of that step's first record.
pub struct Appended {
    pub table: String,
    pub row: String,
    pub step: usize,
    pub key: Option<Key>,
}

impl Tables {
    pub fn of(database: &Connection, ignored: &[String]) -> Result<Self> {
        let mut tables = BTreeMap::<String, Table>::new();
        for found in database.prepare(COLUMNS)?.query_map([OWN_TABLE_PREFIX], |row| row.try_into())? {
            let (name, column, is_log): (String, String, bool) = found?;
            if !ignored.iter().any(|name| name.eq_ignore_ascii_case(&column)) {
                tables.entry(name).or_insert(Table { is_log, ..Table::default() }).columns.push(column);
            }
        }
        Ok(Self(tables))
    }

    /// Each row as `table: column = value, …`, sorted.
    pub fn rows(&self, database: &Connection) -> Result<Vec<String>> {
        let mut rows = Vec::new();
        for (name, table) in &self.0 {
            rows.extend(table.read(database, name, "")?);
        }
        rows.sort();
        Ok(rows)
    }

    /// The rows that were appended to the logs after the `known` rows, in order. Each comes with its table's name.
    pub fn appended(&self, database: &Connection, known: &[Appended]) -> Result<Vec<(String, String)>> {
        let mut rows = Vec::new();
        for (name, table) in self.0.iter().filter(|(_, table)| table.is_log) {
            let known = known.iter().filter(|row| row.table == *name).count();
            let added = table.read(database, name, &format!("ORDER BY rowid LIMIT -1 OFFSET {known}"))?;
            rows.extend(added.into_iter().map(|row| (name.clone(), row)));
        }
        Ok(rows)
    }
}

impl Table {
    fn read(&self, database: &Connection, name: &str, tail: &str) -> Result<Vec<String>> {
        let mut statement = database.prepare(&format!("SELECT * FROM {} {tail}", quoted(name)))?;
        let text = |row: &rusqlite::Row<'_>| {
            let cell = |column: &String| Ok(format!("{column} = {}", show(row.get_ref(column.as_str())?)));
            Ok(format!("{name}: {}", self.columns.iter().map(cell).collect::<Result<Vec<_>>>()?.join(", ")))
        };
        statement.query_map([], text)?.collect()
    }
}

/// Gives `to` the tables, indexes and columns that only `from` has, with no rows.
pub fn copy_additions(from: &Connection, to: &Connection) -> Result<()> {
    let texts = |database: &Connection, query: &str| -> Result<Vec<(String, String, String)>> {
        database.prepare(query)?.query_map([], |row| row.try_into())?.collect()
    };
    let objects = "SELECT type, name, sql FROM sqlite_schema WHERE sql IS NOT NULL AND instr(name, 'sqlite_') <> 1 ORDER BY rowid";
    let known = texts(to, objects)?;
    for (_, name, sql) in texts(from, objects)? {
        if !known.iter().any(|(_, other, _)| *other == name) {
            to.execute_batch(&sql)?;
        }
    }
    let columns = "SELECT t.name, c.name, c.type FROM sqlite_schema AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table'";
    let known = texts(to, columns)?;
    for (table, column, kind) in texts(from, columns)? {
        if !known.iter().any(|other| (&other.0, &other.1) == (&table, &column)) {
            to.execute_batch(&format!(
                "ALTER TABLE {} ADD COLUMN {} {kind}",
                quoted(&table),
                quoted(&column)
            ))?;
        }
    }
    Ok(())
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn show(value: ValueRef<'_>) -> String {
    match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(text) => format!("{:?}", String::from_utf8_lossy(text)),
        ValueRef::Blob(bytes) => format!("0x{}", hex::encode(bytes)),
    }
}

/// The rows of which one side has more copies than the other.
pub fn differences(clean: &[String], other: &[String]) -> Vec<String> {
    let mut surplus = BTreeMap::<&String, isize>::new();
    clean.iter().for_each(|row| *surplus.entry(row).or_default() -= 1);
    other.iter().for_each(|row| *surplus.entry(row).or_default() += 1);
    let side = |sign: isize, label: &'static str| {
        surplus
            .iter()
            .filter(move |(_, count)| count.signum() == sign)
            .map(move |(row, _)| format!("{label} {row}"))
    };
    side(-1, "missing").chain(side(1, "extra  ")).collect()
}

/// The rows that were appended after a later row of the same key. The clean run has one record in each step, so it
/// shows which record appended each row. Rows that look alike are left out.
pub fn disorder(clean: &[Appended], other: &[Appended]) -> Vec<String> {
    let mut origins = HashMap::new();
    let mut reached = HashMap::new();
    for appended in clean {
        origins.entry(&appended.row).and_modify(|origin| *origin = None).or_insert(Some(appended));
    }
    let known = other.iter().filter_map(|appended| *origins.get(&appended.row)?);
    let late =
        known.filter(|origin| reached.insert((&origin.table, &origin.key), origin.step) > Some(origin.step));
    late.map(|origin| format!("late    {}", origin.row)).collect()
}
