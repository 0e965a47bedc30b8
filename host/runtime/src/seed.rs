//! Seeds the guard: raises each key's applied version to the version that a table already has.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use anyhow::anyhow;
use keylane_config::StartupError;
use keylane_core::contract::PartKind;
use keylane_core::contract::columns::ColumnMap;
use keylane_core::contract::identify::parse_part;
use keylane_core::contract::selector::Selector;
use keylane_core::failure::backoff;
use keylane_core::sql::{Row, Value};
use keylane_core::value::number::Decimal;
use keylane_core::{Cause, Contract, Failure, Key, Version};
use keylane_store::{Access, SeedSource};

use crate::definition::PipelineDefinition;
use crate::progress::Progress;

/// The seed stops after this many consecutive retries of one page. The next seed continues from that page.
const MAX_RETRIES: u32 = 8;

/// Where the versions are. A field that is left empty is derived from the plugin's contract and settings.
#[derive(Default)]
pub struct SeedOptions {
    pub table: Option<String>,
    pub key_columns: Vec<String>,
    pub version_columns: Vec<String>,
}

pub struct SeedReport {
    pub table: String,
    pub rows_read: u64,
    pub keys_raised: u64,
    /// Whether the seed continued from an earlier one that was interrupted.
    pub resumed: bool,
}

/// Fails with a [`StartupError`] if the table can't seed this pipeline.
pub async fn seed(definition: &PipelineDefinition, options: SeedOptions) -> anyhow::Result<SeedReport> {
    let config = &definition.config;
    let contract = definition.plugin.contract();
    let startup_error = |failure| definition.startup_error(failure);
    let source = source(definition, options)?;

    // The first page is read before the contract is saved, so that a wrong table or column leaves nothing behind.
    let (first_page, _) =
        config.connection(Access::Inspect)?.seed_page(&source, &Vec::new()).await.map_err(startup_error)?;
    highest_versions(contract, first_page).map_err(StartupError::Precondition)?;
    let mut connection = config.connection(Access::Write)?;
    let registration =
        connection.pipelines().register(&config.name, &definition.decoding.decoder.stored_contract()).await?;
    definition.check_contract(&registration).map_err(startup_error)?;

    let mut cursor = connection.seeds().cursor(&registration, &source).await?;
    let resumed = !cursor.is_empty();
    let mut progress = Progress::new("read", "rows");
    let mut keys_raised = 0;
    let mut retries = 0;
    loop {
        let seed_page = async {
            let (rows, next_cursor) = connection.seed_page(&source, &cursor).await?;
            let row_count = rows.len() as u64;
            let versions = highest_versions(contract, rows)
                .map_err(|message| Failure::new(Cause::InvalidConfig, message))?;
            keys_raised +=
                connection.seeds().raise(&registration, &source, &versions, &next_cursor).await? as u64;
            progress.add(row_count);
            Ok::<_, Failure>(next_cursor)
        };
        match seed_page.await {
            Ok(next_cursor) if next_cursor.is_empty() => break,
            Ok(next_cursor) => {
                cursor = next_cursor;
                retries = 0;
            }
            Err(failure) if failure.is_transient() && retries < MAX_RETRIES => {
                retries += 1;
                tokio::time::sleep(backoff(retries)).await;
            }
            Err(failure) => {
                return Err(anyhow!("{failure}. Run the command again to continue from where it stopped"));
            }
        }
    }
    Ok(SeedReport { table: source.table, rows_read: progress.count(), keys_raised, resumed })
}

/// The plugin's table and its columns for the key and the version, if it has one table and may have such columns.
pub(crate) fn default_source(definition: &PipelineDefinition) -> Option<SeedSource> {
    source(definition, SeedOptions::default()).ok()
}

/// The default columns follow a `columns` setting like the `table` plugin's.
fn source(definition: &PipelineDefinition, options: SeedOptions) -> Result<SeedSource, StartupError> {
    const ALTERNATIVE: &str = "Use `source.start` without a seed";

    let contract = definition.plugin.contract();
    if let Some(part) = contract.version.iter().find(|part| part.kind == PartKind::Position) {
        return Err(StartupError::Precondition(format!(
            "the version includes `{part}`, which is a position in a log, and not a column. {ALTERNATIVE}"
        )));
    }
    if contract.id.is_some() || contract.key.iter().any(|part| matches!(part, Selector::Source(_))) {
        return Err(StartupError::Precondition(format!(
            "a contract with an `id`, or with `source.key` or `source.table` in its key, can't be seeded from \
             columns. {ALTERNATIVE}"
        )));
    }
    if contract.zones.of_columns().is_some()
        && contract.version.iter().any(|part| part.kind == PartKind::Timestamp)
    {
        return Err(StartupError::Precondition(format!(
            "with `store.time_zone`, a column's local time may not say which version it is. {ALTERNATIVE}"
        )));
    }
    let table = match (options.table, &contract.needs.tables[..]) {
        (Some(table), _) => table,
        (None, [only]) if !only.contains('*') => only.clone(),
        _ => return Err(StartupError::Usage("use --table to name the table that has the versions".into())),
    };
    let settings =
        definition.config.plugin.as_ref().and_then(|plugin| serde_json::from_str(&plugin.json).ok());
    let settings: BTreeMap<String, serde_json::Value> = settings.unwrap_or_default();
    let setting = settings.iter().filter(|(name, _)| name.eq_ignore_ascii_case(ColumnMap::SETTING));
    let entries = setting.filter_map(|(_, map)| map.as_object()).flatten();
    let mapped = ColumnMap::new(entries.filter_map(|(column, text)| Some((column.as_str(), text.as_str()?))));
    let column =
        |selector: &Selector| mapped.column_for(selector).map_or_else(|| selector.to_string(), str::to_owned);
    let columns = |flag: &str, given: Vec<String>, selectors: Vec<&Selector>| match given.len() {
        0 => Ok(selectors.into_iter().map(column).collect()),
        count if count == selectors.len() => Ok(given),
        count => Err(StartupError::Usage(format!(
            "--{flag} needs one column for each part of the {flag}: expected {}, got {count}",
            selectors.len()
        ))),
    };
    let version_selectors = contract.version.iter().map(|part| &part.selector).collect();
    Ok(SeedSource {
        table,
        key: columns("key", options.key_columns, contract.key.iter().collect())?,
        version: columns("version", options.version_columns, version_selectors)?,
    })
}

/// Each row has the key's columns, followed by the version's.
pub(crate) fn highest_versions(
    contract: &Contract,
    rows: Vec<Row>,
) -> Result<BTreeMap<Key, Version>, String> {
    let mut versions = BTreeMap::<Key, Version>::new();
    for row in rows {
        let texts: Option<Vec<String>> = row.into_iter().map(canonical_text).collect();
        let texts = texts.ok_or("a key or a version in the table is not UTF-8 text")?;
        let (key, version) = texts.split_at(contract.key.len());
        let key = Key::new(key);
        // A timestamp column may have no zone. keylane writes such a column in UTC.
        let parts =
            contract.version.iter().zip(version).map(|(part, text)| match parse_part(part.kind, text) {
                Err(error) if part.kind == PartKind::Timestamp => {
                    parse_part(part.kind, &format!("{text}Z")).map_err(|_| error)
                }
                parsed => parsed,
            });
        let version = Version(
            parts.collect::<Result<_, _>>().map_err(|error| format!("the version of key {key}: {error}"))?,
        );
        let highest = versions.entry(key).or_default();
        if version.compare(highest) == Some(Ordering::Greater) {
            *highest = version;
        }
    }
    Ok(versions)
}

fn canonical_text(value: Value) -> Option<String> {
    match value {
        Value::Decimal(text) => Decimal::parse(&text)?.to_plain(),
        other => other.into_text(),
    }
}
