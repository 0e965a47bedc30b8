//! The setting `schema`: tells the host which tables a batch needs. The host chooses the types, and runs the DDL.

use std::collections::BTreeMap;

use keylane_sdk::schema::{WantedTable, ensure_tables};
use keylane_sdk::{Contract, Failure, Record, Settings, sql};
use keylane_syntax::selector::Selector;

use crate::layout::DELETED;
use crate::{Config, PRIMARY_KEY, Write, change_log};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Schema {
    None,
    Create,
    Evolve,
}

impl Schema {
    /// Reads the setting, and adds what it needs to the contract.
    pub fn declare(settings: &mut Settings, contract: &mut Contract) -> Self {
        let choices = [("none", Self::None), ("create", Self::Create), ("evolve", Self::Evolve)];
        let schema = settings.choice("schema", &choices).unwrap_or(Self::None);
        if schema != Self::None {
            *contract = contract.clone().ddl();
        }
        schema
    }
}

/// Refuses a key for which no column could be created.
pub fn check(config: &Config, settings: &mut Settings) {
    let is_unnamed = |selector: &Selector| config.columns.column_for(selector).is_none();
    if config.schema != Schema::None
        && let Some(selector) = key_selectors(config).find(is_unnamed)
    {
        let message = format!(
            "the key `{selector}` needs a name for its column, as in `columns: {{ id: {selector} }}`"
        );
        settings.problem("key", message);
    }
}

/// Whether `table` lacks something that the first records will create, so that it can't be checked yet.
pub fn is_awaited(config: &Config, table: &str) -> bool {
    if config.schema == Schema::None {
        return false;
    }
    let Ok(table) = sql::describe_table(table) else { return config.write != Write::Update };
    let mut named = config.columns.entries().iter().map(|(name, _)| name).chain(&config.soft_delete);
    let is_missing =
        |name: &String| !table.columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    config.schema == Schema::Evolve && named.any(is_missing)
}

/// Has the host make the tables fit `batch`. Returns the sorted indexes of the deletes whose tables don't exist.
pub fn ensure(config: &Config, batch: &[Record]) -> Result<Vec<u32>, Failure> {
    if config.schema == Schema::None {
        return Ok(Vec::new());
    }
    let mut targets: BTreeMap<(String, Vec<String>), Vec<u32>> = BTreeMap::new();
    for (index, record) in (0..).zip(batch) {
        // A record that has no table is rejected when it is written.
        if let (Ok(table), Ok((primary, _))) =
            (config.routing.table_of(record), config.primary_key_of(record))
        {
            targets.entry((table, primary)).or_default().push(index);
        }
    }
    // With `write: update`, a new table would never get a row, unless it is a change log.
    targets.retain(|(table, primary), _| {
        config.write != Write::Update || change_log::is_key(primary) || sql::describe_table(table).is_ok()
    });
    let tables =
        targets.into_iter().map(|((table, primary), records)| wanted(config, table, &primary, records));
    let mut without_table = ensure_tables(&Vec::from_iter(tables))?;
    without_table.sort_unstable();
    Ok(without_table)
}

/// `primary` has the names of the source's primary key. The result must be a table that `Layout` accepts.
fn wanted(config: &Config, name: String, primary: &[String], records: Vec<u32>) -> WantedTable {
    let mut table =
        WantedTable { records, evolves: config.schema == Schema::Evolve, ..WantedTable::new(name) };
    for (column, selector) in config.columns.entries() {
        table.selected.push((column.clone(), selector.to_string()));
        match selector {
            Selector::Value(path) if path.is_empty() => table.has_fields = false,
            Selector::Value(path) if path.len() == 1 => table.skipped_fields.extend(path.clone()),
            _ => {}
        }
    }
    for selector in key_selectors(config) {
        add_key_part(config, &selector, primary, &mut table);
    }
    if change_log::is_key(primary) {
        let own = change_log::COLUMNS.map(|(name, sql_type)| (name.to_owned(), sql_type.to_owned()));
        table.key.sort_by_key(|name| own.iter().position(|(own, _)| own == name));
        table.skipped_fields.extend(own.iter().map(|(name, _)| name.clone()));
        table.typed.extend(own);
    } else if !config.appends {
        // With a column for the flag, deleted rows would stay.
        table.skipped_fields.push(DELETED.to_owned());
        table.typed.extend(config.soft_delete.iter().map(|name| (name.clone(), mark_type(name).to_owned())));
    }
    table
}

/// The parts of the key that get columns. A part that chooses the table gets none, unless the key has no other part.
fn key_selectors(config: &Config) -> impl Iterator<Item = Selector> {
    let selectors = config.contract.key.iter().filter_map(|text| text.parse().ok());
    let (routing, others): (Vec<_>, Vec<_>) = selectors.partition(|selector| config.routing.reads(selector));
    let selectors = if others.is_empty() { routing } else { others };
    selectors.into_iter().filter(|_| !config.appends)
}

fn add_key_part(config: &Config, selector: &Selector, primary: &[String], table: &mut WantedTable) {
    let column_for = |selector: &Selector| config.columns.column_for(selector).map(str::to_owned);
    match selector {
        _ if config.columns.index_of(selector).is_some() => table.key.extend(column_for(selector)),
        _ if *selector == PRIMARY_KEY => {
            table
                .key
                .extend(primary.iter().filter_map(|name| column_for(&Selector::Value(vec![name.clone()]))));
        }
        Selector::Source(_) if !primary.is_empty() => {}
        // The host finds a field by its name, and keeps its place among the other fields.
        Selector::Value(path) if path.len() == 1 => table.key.extend(column_for(selector)),
        _ => {
            table.key.extend(column_for(selector));
            table.selected.extend(column_for(selector).map(|column| (column, selector.to_string())));
        }
    }
}

/// The type of the column of `soft_delete`, by the usual meaning of its name.
fn mark_type(name: &str) -> &'static str {
    let name = name.trim_start_matches('_');
    let lower = name.to_lowercase();
    let after_is = name.strip_prefix("is").or_else(|| name.strip_prefix("Is"));
    let is_flag = matches!(lower.as_str(), "deleted" | "isdeleted")
        || lower.starts_with("is_")
        || lower.ends_with("flag")
        || after_is.is_some_and(|rest| rest.starts_with(char::is_uppercase));
    if is_flag { "boolean" } else { "timestamp(6) with time zone" }
}

#[cfg(test)]
mod tests {
    use super::mark_type;

    #[test]
    fn only_the_word_is_makes_a_flag() {
        for name in
            ["is_gone", "IS_GONE", "isGone", "IsGone", "isdeleted", "_is_deleted", "__deleted", "del_flag"]
        {
            assert_eq!(mark_type(name), "boolean", "{name}");
        }
        for name in ["issued_until", "ISSUED_UNTIL", "IssuedUntil", "deleted_at"] {
            assert_ne!(mark_type(name), "boolean", "{name}");
        }
    }
}
