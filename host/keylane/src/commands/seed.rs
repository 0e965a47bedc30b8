//! `keylane guard seed`.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use anyhow::anyhow;
use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_core::contract::PartKind;
use keylane_core::contract::columns::ColumnMap;
use keylane_core::contract::identify::parse_part;
use keylane_core::contract::selector::Selector;
use keylane_core::failure::backoff;
use keylane_core::sql::{Row, Value};
use keylane_core::value::number::Decimal;
use keylane_core::{Cause, Contract, Failure, Key, Version};
use keylane_runtime::definition::PipelineDefinition;
use keylane_store::{Access, SeedSource};
use serde_json::json;

use crate::cli::Seed;
use crate::console;

/// A page that fails so often in a row ends the command, which can be run again.
const MAX_TRIES: u32 = 8;

pub async fn run(arguments: Seed, json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(&arguments.pipeline)?, &[Part::Store, Part::Plugin])?;
    let pipeline = PipelineDefinition::load_without_grants(config).await?;
    let (name, contract, refuse) =
        (&pipeline.config.name, pipeline.plugin.contract(), |failure| pipeline.startup_error(failure));
    let source = source(&pipeline, arguments).map_err(StartupError::Precondition)?;

    // The table is read before the contract is saved, so that a mistake leaves nothing behind.
    let (first_page, _) =
        pipeline.config.connection(Access::Inspect)?.seed_page(&source, &Vec::new()).await.map_err(refuse)?;
    highest(contract, first_page).map_err(StartupError::Precondition)?;
    let mut connection = pipeline.config.connection(Access::Write)?;
    let registration = connection.pipelines().register(name, &contract.to_stored()).await?;
    pipeline.check_contract(&registration).map_err(refuse)?;

    let mut cursor = connection.seeds().cursor(&registration, &source).await?;
    let (resumed, mut progress, mut raised, mut tries) =
        (!cursor.is_empty(), keylane_runtime::progress::Progress::new("read", "rows"), 0, 0);
    loop {
        let page = async {
            let (rows, next) = connection.seed_page(&source, &cursor).await?;
            let (count, versions) = (
                rows.len(),
                highest(contract, rows).map_err(|message| Failure::new(Cause::InvalidConfig, message))?,
            );
            Ok::<_, Failure>((
                count,
                connection.seeds().raise(&registration, &source, &versions, &next).await?,
                next,
            ))
        };
        match page.await {
            Ok((count, more, next)) => {
                progress.add(count as u64);
                (raised, cursor, tries) = (raised + more, next, 0);
                if cursor.is_empty() {
                    break;
                }
            }
            Err(failure) if failure.is_transient() && tries < MAX_TRIES => {
                tries += 1;
                tokio::time::sleep(backoff(tries)).await;
            }
            Err(failure) => return Err(anyhow!("{failure}. Run the command again to go on from here")),
        }
    }
    let (rows, table) = (progress.count(), &source.table);
    Ok(console::print(match json {
        true => {
            json!({ "pipeline": name, "table": table, "rows": rows, "raised": raised, "resumed": resumed })
                .to_string()
        }
        false => {
            let how = if resumed { ", going on from an earlier run," } else { "" };
            format!("{name}: read {rows} rows of `{table}`{how} and raised {raised} guard rows.")
        }
    })?)
}

/// What the flags leave out is taken from the contract, and from a `columns` setting like the `table` plugin's.
fn source(
    pipeline: &PipelineDefinition,
    Seed { table, key, version, .. }: Seed,
) -> Result<SeedSource, String> {
    let contract = pipeline.plugin.contract();
    if let Some(part) = contract.version.iter().find(|part| part.kind == PartKind::Position) {
        return Err(format!("the version has `{part}`, which no table keeps. Use `source.start` alone"));
    }
    if contract.id.is_some() || contract.key.iter().any(|part| matches!(part, Selector::Source(_))) {
        return Err(
            "a contract with an `id`, or with `source.key` or `source.table` in its key, can't be seeded \
                    from columns. Use `source.start` alone"
                .into(),
        );
    }
    let table = match (table, &contract.needs.tables[..]) {
        (Some(table), _) => table,
        (None, [only]) if !only.contains('*') => only.clone(),
        _ => return Err("say which table has the versions, with --table".into()),
    };
    let settings = pipeline.config.plugin.as_ref().and_then(|plugin| serde_json::from_str(&plugin.json).ok());
    let settings: BTreeMap<String, serde_json::Value> = settings.unwrap_or_default();
    let setting = settings.iter().filter(|(name, _)| name.eq_ignore_ascii_case(ColumnMap::SETTING));
    let entries = setting.filter_map(|(_, map)| map.as_object()).flatten();
    let mapped = ColumnMap::new(entries.filter_map(|(column, text)| Some((column.as_str(), text.as_str()?))));
    let column =
        |selector: &Selector| mapped.column_for(selector).map_or_else(|| selector.to_string(), str::to_owned);
    let columns = |flag: &str, given: Vec<String>, selectors: Vec<&Selector>| match given.len() {
        0 => Ok(selectors.into_iter().map(column).collect()),
        count if count == selectors.len() => Ok(given),
        _ => Err(format!("--{flag} takes a column for each of the {flag}'s {} parts", selectors.len())),
    };
    Ok(SeedSource {
        table,
        key: columns("key", key, contract.key.iter().collect())?,
        version: columns("version", version, contract.version.iter().map(|part| &part.selector).collect())?,
    })
}

/// Each key's highest version.
fn highest(contract: &Contract, rows: Vec<Row>) -> Result<BTreeMap<Key, Version>, String> {
    let mut versions = BTreeMap::<Key, Version>::new();
    for row in rows {
        let texts: Option<Vec<String>> = row.into_iter().map(canonical_text).collect();
        let texts = texts.ok_or("a key or a version in the table is not UTF-8 text")?;
        let (key, version) = texts.split_at(contract.key.len());
        let (key, parts) = (Key::new(key), contract.version.iter().zip(version));
        // A column has no zone, and keylane writes it in UTC.
        let parts = parts.map(|(part, text)| match parse_part(part.kind, text) {
            Err(why) if part.kind == PartKind::Timestamp => {
                parse_part(part.kind, &format!("{text}Z")).map_err(|_| why)
            }
            parsed => parsed,
        });
        let version = Version(
            parts.collect::<Result<_, _>>().map_err(|why| format!("the version of key {key}: {why}"))?,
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
