//! Works out which tables and columns a pipeline's topics call for, for `ddl` and `validate`. It changes nothing.
//!
//! The plugin gets the records as in a run. Its call ends as soon as it has said which tables it wants.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use keylane_config::{Config, Part, StartupError};
use keylane_core::failure::{Action, EntryFailure};
use keylane_core::guard::{Admitted, Epoch};
use keylane_core::record::Body;
use keylane_core::schema::SchemaLimits;
use keylane_core::sql::{Reply, Request};
use keylane_core::text::quote;
use keylane_core::wanted_table::WantedTables;
use keylane_core::{Cause, Failure, Message, Record};
use keylane_store::{Access, Connection, TableDraft};
use keylane_wasm::Database;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::mpsc;

use crate::definition::PipelineDefinition;
use crate::kafka::Observer;
use crate::progress::progress_bar;

/// The records that are decoded before the plugin gets them. Two such chunks are in memory.
const CHUNK_RECORDS: usize = 1_000;
const CHUNK_BYTES: usize = 16 << 20;

/// [`Extent::Sample`] reads from the start for this long, and then this many of each partition's last messages.
const SAMPLE_TIME: Duration = Duration::from_secs(5);
const SAMPLES_PER_PARTITION: usize = 100;

/// How much of the topics is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Everything,
    Sample,
}

#[derive(Default)]
pub struct Proposal {
    /// Each table that has records, by name.
    pub tables: BTreeMap<String, TableDraft>,
    /// How many records no table can be made to fit, and the reason for the first.
    pub left_out: Option<(u64, String)>,
}

impl Proposal {
    fn leave_out(&mut self, record: &Record, reason: &str) {
        let first = || format!("{} offset {}: {reason}", record.message.log, record.message.offset.0);
        self.left_out.get_or_insert_with(|| (0, first())).0 += 1;
    }
}

/// The pipeline of `definition`, with a plugin that says which tables it wants. For the `table` plugin, that is the
/// same file with `schema: evolve`. `None` if the plugin never says so.
pub async fn with_schema(
    definition: &PipelineDefinition,
) -> Result<Option<PipelineDefinition>, StartupError> {
    let contract = definition.plugin.contract();
    let mut config = Config::read(&definition.config.path, Part::ALL)?;
    match config.plugin.as_mut() {
        Some(plugin) if plugin.name.eq_ignore_ascii_case("table") => {
            let keyless = if contract.logs_keyless_tables { "log" } else { "hold" };
            let mut changes = vec![("schema", "evolve"), ("keyless", keyless)];
            changes.extend(only_updates(definition).then_some(("write", "upsert")));
            plugin.json =
                overridden(&plugin.json, changes).map_err(|error| StartupError::Setup(error.to_string()))?;
        }
        _ if contract.needs.ddl => {}
        _ => return Ok(None),
    }
    PipelineDefinition::load_without_grants(config).await?.check_grants().map(Some)
}

/// Whether the plugin is `table` with `write: update`. That creates no table, whatever its `schema` is.
pub(crate) fn only_updates(definition: &PipelineDefinition) -> bool {
    let plugin = definition.config.plugin.as_ref().filter(|plugin| plugin.name.eq_ignore_ascii_case("table"));
    let settings: Option<BTreeMap<String, Value>> =
        plugin.and_then(|plugin| serde_json::from_str(&plugin.json).ok());
    settings.into_iter().flatten().any(|(name, value)| {
        name.eq_ignore_ascii_case("write")
            && value.as_str().is_some_and(|value| value.eq_ignore_ascii_case("update"))
    })
}

fn overridden(json: &str, changes: Vec<(&str, &str)>) -> serde_json::Result<String> {
    let mut settings: BTreeMap<String, Box<RawValue>> = serde_json::from_str(json)?;
    for (name, value) in changes {
        settings.retain(|other, _| !other.eq_ignore_ascii_case(name));
        settings.insert(name.to_owned(), to_raw_value(value)?);
    }
    serde_json::to_string(&settings)
}

/// `definition` must come from [`with_schema`].
pub async fn propose(definition: &PipelineDefinition, extent: Extent) -> Result<Proposal, Failure> {
    let connection = definition.connection(Access::Inspect)?;
    let mut drafter =
        Drafter { connection, limits: definition.config.limits.schema(), proposal: Proposal::default() };
    let mut instance = definition.plugin.open(&mut drafter).await?;
    let (sender, mut chunks) = mpsc::channel(1);
    let reader = read(definition, extent, sender);
    while let Some(records) = chunks.recv().await {
        for record in &records {
            if let Body::Invalid { error, .. } = &record.body {
                drafter.proposal.leave_out(record, error);
            }
        }
        let admitted: Vec<Admitted<'_>> = records
            .iter()
            .enumerate()
            .filter_map(|(index, record)| Admitted::for_preview(index, record))
            .collect();
        for batch in admitted.chunks(definition.plugin.contract().max_batch) {
            if instance.is_broken() {
                instance = definition.plugin.open(&mut drafter).await?;
            }
            let failures =
                instance.write(batch, Epoch([0; 16]), &mut drafter).await.err().unwrap_or_default();
            for EntryFailure { entry, failure } in failures {
                match (failure.action(), entry) {
                    _ if failure.cause == Cause::TableNeedsChange => {}
                    (Action::Hold | Action::RetryThenHold, Some(index)) => {
                        drafter.proposal.leave_out(&records[index], &failure.message);
                    }
                    _ => return Err(failure),
                }
            }
        }
    }
    reader.await.map_err(|error| Failure::new(Cause::Internal, error.to_string()))??;
    let mut proposal = drafter.proposal;
    proposal.tables.values_mut().for_each(|table| table.draft.finish(false));
    Ok(proposal)
}

/// Decodes the topics on another thread, until `chunks` is closed.
fn read(
    definition: &PipelineDefinition,
    extent: Extent,
    chunks: mpsc::Sender<Vec<Record>>,
) -> tokio::task::JoinHandle<Result<(), Failure>> {
    let source = definition.config.source.clone();
    let decoding = Arc::clone(&definition.decoding);
    let bar = if extent == Extent::Everything {
        progress_bar(&definition.config.name)
    } else {
        ProgressBar::hidden()
    };
    tokio::task::spawn_blocking(move || {
        let mut chunk = Vec::new();
        let mut bytes = 0;
        let mut add = |message: Arc<Message>| {
            chunk.extend(decoding.decode_blocking(&message)?);
            bytes += message.size();
            if chunk.len() < CHUNK_RECORDS && bytes < CHUNK_BYTES {
                return Ok::<_, Failure>(true);
            }
            bytes = 0;
            Ok(chunks.blocking_send(std::mem::take(&mut chunk)).is_ok())
        };
        let mut started = None;
        let mut is_cut_short = false;
        Observer::new(&source)?.scan(None, &bar, |message| {
            is_cut_short =
                extent == Extent::Sample && started.get_or_insert_with(Instant::now).elapsed() > SAMPLE_TIME;
            Ok(add(message)? && !is_cut_short)
        })?;
        if is_cut_short {
            for message in Observer::new(&source)?.sample(SAMPLES_PER_PARTITION)? {
                add(message)?;
            }
        }
        let _ = chunks.blocking_send(chunk);
        Ok(())
    })
}

/// A database that answers the plugin's reads, and notes the tables that the plugin wants.
struct Drafter {
    connection: Connection,
    limits: SchemaLimits,
    proposal: Proposal,
}

impl Database for Drafter {
    async fn serve(&mut self, request: Request) -> Result<Reply, Failure> {
        match request {
            Request::EnsureTables(wanted) => {
                self.draft(&wanted).await?;
                Err(Failure::new(Cause::TableNeedsChange, "the tables are only being planned"))
            }
            Request::Describe { .. } | Request::Query { .. } => {
                let mut transaction = self.connection.begin_reading().await?;
                let reply = transaction.serve(request).await;
                transaction.rollback().await;
                reply
            }
            _ => Ok(Reply::Written),
        }
    }
}

impl Drafter {
    async fn draft(&mut self, wanted: &WantedTables) -> Result<(), Failure> {
        for table in &wanted.tables {
            let mut current = match self.proposal.tables.remove(&table.name) {
                Some(known) => Ok(known),
                None => self.start(&table.name).await?,
            };
            for (_, record) in wanted.records(table) {
                let fitted = match &mut current {
                    Ok(current) => current.draft.fit(table, &wanted.version, record),
                    Err(reason) => Err(reason.clone()),
                };
                fitted.unwrap_or_else(|reason| self.proposal.leave_out(record, &reason));
            }
            self.proposal.tables.extend(current.ok().map(|current| (table.name.clone(), current)));
        }
        Ok(())
    }

    /// The inner error says why no record can be written to the table.
    async fn start(&mut self, name: &str) -> Result<Result<TableDraft, String>, Failure> {
        Ok(match self.connection.draft(name).await {
            Err(failure) if failure.is_transient() || failure.cause == Cause::StoreAccessDenied => {
                return Err(failure);
            }
            Err(failure) => Err(failure.message),
            Ok(table) if !table.draft.exists && self.proposal.tables.len() >= self.limits.tables => {
                Err(format!("the table {} can't be created: {}", quote(name), self.limits.too_many_tables()))
            }
            Ok(mut table) => {
                table.draft.max_columns = self.limits.columns;
                Ok(table)
            }
        })
    }
}
