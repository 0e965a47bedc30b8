//! A transactional plugin's result: the rows that it leaves.

use std::collections::BTreeMap;
use std::path::Path;

use keylane_core::sql::OWN_TABLE_PREFIX;
use rusqlite::Connection;
use rusqlite::types::ValueRef;

/// The user's tables, each with the columns that the database doesn't fill from a counter or a clock.
const COLUMNS: &str = "
    SELECT t.name, c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c
    WHERE t.type = 'table' AND instr(t.name, 'sqlite_') <> 1 AND instr(t.name, ?) <> 1
      AND NOT (c.pk AND t.sql LIKE '%AUTOINCREMENT%') AND COALESCE(c.dflt_value, '') NOT LIKE 'CURRENT%'
    ORDER BY t.name, c.cid";

/// Each row as `table: column = value, …`, sorted.
pub fn rows(file: &Path, ignored: &[String]) -> rusqlite::Result<Vec<String>> {
    let (database, mut tables) = (Connection::open(file)?, BTreeMap::<String, Vec<String>>::new());
    for found in database.prepare(COLUMNS)?.query_map([OWN_TABLE_PREFIX], |row| row.try_into())? {
        let (table, column): (String, String) = found?;
        if !ignored.iter().any(|name| name.eq_ignore_ascii_case(&column)) {
            tables.entry(table).or_default().push(column);
        }
    }
    let mut rows = Vec::new();
    for (table, columns) in tables {
        let mut statement = database.prepare(&format!("SELECT * FROM \"{}\"", table.replace('"', "\"\"")))?;
        let mut found = statement.query([])?;
        while let Some(row) = found.next()? {
            let cell = |column: &String| Ok(format!("{column} = {}", show(row.get_ref(column.as_str())?)));
            rows.push(format!(
                "{table}: {}",
                columns.iter().map(cell).collect::<rusqlite::Result<Vec<_>>>()?.join(", ")
            ));
        }
    }
    rows.sort();
    Ok(rows)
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
