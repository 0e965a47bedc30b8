//! Chooses the table, and compares its columns with the fields of the records.

use std::collections::{BTreeMap, BTreeSet};

use keylane_core::sql::{OWN_TABLE_PREFIX, Table};

use crate::observation::Observation;
use crate::proposal::{Facts, Proposal, listed};

/// PostgreSQL's limit, which is the lowest.
const MAX_NAME_BYTES: usize = 63;

/// The most tables of a change stream that are looked up in the store.
const MAX_TABLES: usize = 100;

pub struct Target {
    /// The value of the setting `table`.
    pub(crate) setting: String,
    /// The tables that the sampled records go to. A table that doesn't exist has no shape.
    pub(crate) tables: BTreeMap<String, Option<Table>>,
}

/// The tables to look up in the store, in the order of preference. `named` is the table that the user asked for.
pub fn table_names(named: Option<&str>, topic: &str, records: &[Observation]) -> Vec<String> {
    let sources = source_tables(records);
    let mut names: Vec<String> = match named {
        Some(pattern) if pattern.contains('{') => Vec::new(),
        Some(name) => vec![name.to_owned()],
        None if !sources.is_empty() => sources.into_iter().take(MAX_TABLES).map(str::to_owned).collect(),
        None => {
            let last = topic.rsplit('.').next().unwrap_or(topic);
            vec![name_for(topic), topic.replace('.', "_"), last.to_owned(), name_for(last)]
        }
    };
    names.retain(|name| named.is_some() || is_plain(name));
    names
}

fn source_tables(records: &[Observation]) -> BTreeSet<&str> {
    records.iter().filter_map(|record| Some(record.source.as_ref()?.table.as_str())).collect()
}

/// Whether a name from Kafka can be a table's name as it is. A dot would choose a schema, and braces a selector.
fn is_plain(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && !name.to_lowercase().starts_with(OWN_TABLE_PREFIX)
        && name.chars().all(|character| character.is_alphanumeric() || "_-".contains(character))
}

/// A name that needs no quotes in SQL.
fn name_for(topic: &str) -> String {
    let name = topic.to_ascii_lowercase().replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    let needs_prefix = name.starts_with(OWN_TABLE_PREFIX) || !name.starts_with(char::is_alphabetic);
    let prefix = if needs_prefix { "t_" } else { "" };
    prefix.chars().chain(name.chars()).take(MAX_NAME_BYTES).collect()
}

impl Target {
    /// `existing` has those of the [`table_names`] that the store has.
    pub fn choose(
        named: Option<&str>,
        topic: &str,
        records: &[Observation],
        mut existing: BTreeMap<String, Table>,
    ) -> Self {
        let names = table_names(named, topic, records);
        let sources = source_tables(records);
        let pattern = named
            .filter(|name| name.contains('{'))
            .or((named.is_none() && sources.len() > 1).then_some("{source.table}"));
        let (setting, names) = match pattern {
            Some(pattern) => (pattern.to_owned(), names),
            None => {
                let name = names.iter().find(|name| existing.contains_key(*name)).or(names.first());
                let name = name.cloned().unwrap_or_else(|| name_for(topic));
                (name.clone(), vec![name])
            }
        };
        Self {
            setting,
            tables: names.into_iter().map(|name| (name.clone(), existing.remove(&name))).collect(),
        }
    }

    /// The table, if all records go to one table and it exists.
    pub(crate) fn only_table(&self) -> Option<&Table> {
        self.tables.get(&self.setting)?.as_ref()
    }
}

/// Adds what follows from the target: `schema`, a column for a value with no fields, and the columns that don't fit.
pub(crate) fn complete(facts: &Facts<'_>, proposal: &mut Proposal) {
    let Target { setting, tables } = &facts.target;
    let missing: Vec<&String> =
        tables.iter().filter(|(_, shape)| shape.is_none()).map(|(name, _)| name).collect();
    proposal.evolves = tables.is_empty() || !missing.is_empty();
    proposal.table.evidence.push(match () {
        () if tables.is_empty() => {
            "Records choose their tables, so keylane creates those that are missing.".to_owned()
        }
        () if missing.is_empty() => format!("The store has {}.", listed(tables.keys())),
        () => format!(
            "The store doesn't have {}, so keylane creates what is missing, and follows the records' fields.",
            listed(missing)
        ),
    });
    if setting == "{source.table}" {
        let warning = "The topic has several tables, and this lets it write to any table of the store. A prefix restricts that.";
        proposal.table.warnings.push(warning.into());
    }
    if proposal.ignores_tombstones {
        proposal
            .mode
            .warnings
            .push("An append can't apply a delete, so the topic's tombstones are ignored.".into());
    }

    let table = facts.target.only_table();
    let has_no_fields = !facts.format.has_fields()
        || (facts.upserts().next().is_some() && facts.upserts().all(|record| record.columns.is_none()));
    let is_text =
        |record: &Observation| str::from_utf8(&record.content).is_ok_and(|text| !text.contains('\0'));
    let has_text =
        !facts.format.has_fields() && facts.upserts().next().is_some() && facts.upserts().all(is_text);
    if has_text && table.is_none() {
        proposal.table.evidence.push("Each value is text, so a step puts it in the field `value`.".into());
        proposal.wrap = Some("value");
    } else if has_no_fields {
        let column = table.map_or(Some("value"), |table| free_column(table, proposal));
        match column {
            Some(column) => {
                proposal
                    .table
                    .evidence
                    .push(format!("A value has no fields, so the whole value goes to `{column}`."));
                proposal.columns.push((column.to_owned(), "value".to_owned()));
            }
            None => proposal
                .table
                .warnings
                .push("A value has no fields. Name its column, as in `columns: { body: value }`.".into()),
        }
    }
    if let Some(table) = table.filter(|_| facts.upserts().next().is_some()) {
        compare_columns(facts, table, proposal);
    }
}

/// The column for a whole value: one that is named so, or else the only one that nothing else fills.
fn free_column<'a>(table: &'a Table, proposal: &Proposal) -> Option<&'a str> {
    let is_taken = |name: &String| {
        table
            .unique
            .iter()
            .flatten()
            .chain(proposal.columns.iter().map(|(column, _)| column))
            .any(|other| other == name)
    };
    let free = table.columns.iter().filter(|column| !column.generated && !is_taken(&column.name));
    let free: Vec<&str> = free.map(|column| column.name.as_str()).collect();
    let named = free.iter().find(|name| ["value", "payload", "body"].contains(&name.to_lowercase().as_str()));
    named.or(free.first().filter(|_| free.len() == 1)).copied()
}

fn compare_columns(facts: &Facts<'_>, table: &Table, proposal: &mut Proposal) {
    let fields: BTreeSet<&str> =
        facts.upserts().flat_map(|record| record.columns.iter().flatten()).map(String::as_str).collect();
    let columns: BTreeSet<String> = table.columns.iter().map(|column| column.name.to_lowercase()).collect();
    let unknown: Vec<_> = fields
        .iter()
        .filter(|field| **field != "__deleted" && !columns.contains(&field.to_lowercase()))
        .collect();
    if !unknown.is_empty() {
        proposal.table.warnings.push(format!(
            "These fields have no column, and are not stored: {}. To add their columns, set `schema: evolve`.",
            listed(unknown)
        ));
    }
    let from_key =
        proposal.key.value.iter().filter(|_| !proposal.appends).flat_map(|part| crate::names::path_of(part));
    let filled: BTreeSet<String> = (fields.iter().map(|field| field.to_string()))
        .chain(proposal.columns.iter().map(|(column, _)| column.clone()))
        .chain(from_key)
        .map(|name| name.to_lowercase())
        .collect();
    let unfilled = table
        .columns
        .iter()
        .filter(|column| column.required && !filled.contains(&column.name.to_lowercase()));
    let unfilled: Vec<_> = unfilled.map(|column| &column.name).collect();
    if !unfilled.is_empty() {
        proposal.table.warnings.push(format!(
            "No field fills the required columns {}, so new rows are held. Fill them with `columns`.",
            listed(unfilled)
        ));
    }
}
