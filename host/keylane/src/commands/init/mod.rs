//! `keylane init`: gathers the facts that `keylane_propose` needs, and prints the proposal. It writes nothing.

mod format;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use keylane_config::{Config, Part, StartupError, Topics};
use keylane_core::record::Body;
use keylane_core::sql::{Reply, Request, Table};
use keylane_core::{Cause, Failure, Message, Record};
use keylane_formats::{Settings, Tombstones};
use keylane_propose::{
    Connections, Facts, Observation, Target, pipeline_yaml, probe_yaml, propose, table_names,
};
use keylane_runtime::kafka::{Observer, topic_settings};
use keylane_store::{Access, Connection};
use serde_json::json;

use self::format::Sample;
use crate::cli::Init;
use crate::console;

const MESSAGES_PER_PARTITION: usize = 1_000;
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_NAME_BYTES: usize = 100;

struct Topic {
    partitions: usize,
    messages: Vec<Arc<Message>>,
    /// Whether the pipeline's group has committed offsets of the topic.
    has_commits: bool,
}

pub async fn run(arguments: Init, json: bool) -> anyhow::Result<()> {
    let connections = connections(&arguments)?;
    let config = check(&connections)?;
    // The argument may be a variable.
    let topic = match &config.source.topics {
        Topics::Named(names) => names.concat(),
        Topics::Matching(pattern, _) => pattern.clone(),
    };
    let mut store = config.connection(Access::Inspect)?;
    let is_registered = store.pipelines().registration(&config.name).await.map_err(refused)?.is_some();
    let Topic { partitions, messages, has_commits } = read_topic(&config).await?;
    let settings = topic_settings(&config.source).await.unwrap_or_default();
    let is_compacted = settings
        .iter()
        .filter_map(|(_, settings)| settings.get("cleanup.policy"))
        .any(|policy| policy.contains("compact"));

    let sample = Sample { messages: &messages, registry: config.source.registry.as_ref() };
    let (mut format, key_format) = sample.recognise(arguments.format).await?;
    let settings = Settings { format: format.value, key_format, ..Settings::default() };
    let probed = sample.probe(&settings).await?;
    format.warnings.extend(held_warning(&probed, |_| true, "can't be decoded"));
    let records: Vec<Observation> = probed.iter().filter_map(Observation::of).collect();
    let named = arguments.table.as_deref();
    let existing =
        existing_tables(&mut store, table_names(named, &topic, &records)).await.map_err(refused)?;
    let target = Target::choose(named, &topic, &records, existing);
    let mut proposal =
        propose(&Facts { topic: &topic, is_compacted, format: format.value, records: &records, target });

    // The real decoder has the last word on whether the contract finds each record's key and version.
    let tombstones = if proposal.ignores_tombstones { Tombstones::Ignore } else { Tombstones::Delete };
    let key_field = proposal.key_field.clone();
    let tried = sample.decode(Settings { tombstones, key_field, ..settings }, proposal.contract()).await?;
    let is_new = |error: &str| {
        ["no key", "no version", "the record is a tombstone"].iter().any(|start| error.starts_with(start))
    };
    if !(proposal.evolves && proposal.key.value == ["source.key"]) {
        proposal.key.warnings.extend(held_warning(&tried, is_new, "have no key or no version"));
    }

    let name = &config.name;
    let mut general = Vec::new();
    if is_registered || has_commits {
        let user = if is_registered { "A pipeline in this store" } else { "A consumer group of this topic" };
        general.push(format!(
            "{user} is already named `{name}`. For a new pipeline, choose another name with --name."
        ));
    }
    let variables: Vec<&str> = connections.variables().collect();
    let mut introduction = vec![format!(
        "Proposed by `keylane init` from the last {} of `{topic}`, which has {}.",
        console::count(messages.len() as u64, "message"),
        console::count(partitions as u64, "partition"),
    )];
    if !variables.is_empty() {
        introduction.push(format!(
            "Set these environment variables to the secrets as you gave them: {}.",
            variables.join(", ")
        ));
    }
    introduction.extend(general.iter().map(|warning| format!("WARNING: {warning}")));
    let yaml = pipeline_yaml(&introduction, &connections, &format, key_format, &proposal);

    let by_setting = [
        ("name", &general),
        ("format", &format.warnings),
        ("table", &proposal.table.warnings),
        ("key", &proposal.key.warnings),
        ("version", &proposal.version.warnings),
        ("mode", &proposal.mode.warnings),
    ];
    let warnings: Vec<String> = by_setting
        .iter()
        .flat_map(|(setting, warnings)| warnings.iter().map(move |warning| format!("{setting}: {warning}")))
        .collect();
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if !json {
        return Ok(console::print(yaml.trim_end())?);
    }
    Ok(console::print(json!({
        "pipeline": name,
        "yaml": yaml,
        "messages": messages.len(),
        "partitions": partitions,
        "format": format.map(|format| format.name()),
        "table": proposal.table,
        "key": proposal.key,
        "version": proposal.version,
        "mode": proposal.mode,
        "variables": variables,
        "warnings": warnings,
    }))?)
}

fn connections(arguments: &Init) -> anyhow::Result<Connections> {
    let Init { brokers, topic, store, name, .. } = arguments;
    let name = name.clone().unwrap_or_else(|| topic.chars().take(MAX_NAME_BYTES).collect());
    // A relative path would start at the folder in which the user saves the pipeline.
    let store = match store
        .trim()
        .strip_prefix("sqlite://")
        .filter(|path| !path.is_empty() && !path.contains([':', '$', '?']))
    {
        Some(path) => format!("sqlite://{}", std::path::absolute(path)?.display()),
        None => store.clone(),
    };
    let mut connections = Connections::new(&name, brokers, topic, &store);
    // clap would quote the argument, which may be a secret.
    let split = |flag: &str, setting: &'_ String| {
        let pair = setting.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.to_owned()));
        pair.ok_or_else(|| StartupError::Usage(format!("write {flag} NAME=VALUE")))
    };
    for setting in &arguments.kafka {
        let (name, value) = split("--kafka", setting)?;
        connections.set_kafka(&name, &value);
    }
    if let Some(url) = &arguments.schema_registry {
        connections.set_registry("url", url);
    }
    for setting in &arguments.registry_setting {
        let (name, value) = split("--registry-setting", setting)?;
        connections.set_registry(&name, &value);
    }
    Ok(connections)
}

/// The arguments are checked as the keys of a pipeline's file, so that the same rules apply and no secret is quoted.
fn check(connections: &Connections) -> Result<Config, StartupError> {
    let variables = |name: &str| connections.secret(name).or_else(|| std::env::var(name).ok());
    let config = Config::parse(
        Path::new("the arguments"),
        &probe_yaml(connections),
        &[Part::Kafka, Part::Store],
        &variables,
    )?;
    StartupError::all(
        config.file_errors.iter().map(|error| StartupError::Usage(error.kind.to_string())).collect(),
    )?;
    Ok(config)
}

async fn read_topic(config: &Config) -> anyhow::Result<Topic> {
    let source = config.source.clone();
    let read = move || {
        let observer = Observer::new(&source)?;
        Ok(Topic {
            partitions: observer.ends()?.len(),
            messages: observer.sample_within(MESSAGES_PER_PARTITION, SAMPLE_TIMEOUT)?,
            // The user may have no access to the group yet.
            has_commits: observer.survey().is_ok_and(|survey| survey.has_commits),
        })
    };
    Ok(tokio::task::spawn_blocking(read).await?.map_err(refused)?)
}

async fn existing_tables(
    store: &mut Connection,
    names: Vec<String>,
) -> Result<BTreeMap<String, Table>, Failure> {
    let mut tables = BTreeMap::new();
    for name in names {
        let mut transaction = store.begin_reading().await?;
        let described = transaction.serve(Request::Describe { table: name.clone() }).await;
        transaction.rollback().await;
        match described {
            Ok(Reply::Table(table)) => drop(tables.insert(name, Table::clone(&table))),
            Err(failure) if failure.cause != Cause::TableMissing => return Err(failure),
            _ => {}
        }
    }
    Ok(tables)
}

/// Counts the invalid records whose errors `is_counted` accepts.
fn held_warning(records: &[Record], is_counted: impl Fn(&str) -> bool, problem: &str) -> Option<String> {
    let errors = records.iter().filter_map(|record| match &record.body {
        Body::Invalid { error, .. } if is_counted(error) => Some(error),
        _ => None,
    });
    let errors: Vec<&String> = errors.collect();
    Some(format!(
        "{} of {} records {problem}, and would be held. The first error is: {}.",
        errors.len(),
        records.len(),
        errors.first()?
    ))
}

fn refused(failure: Failure) -> StartupError {
    StartupError::Precondition(failure.to_string())
}
