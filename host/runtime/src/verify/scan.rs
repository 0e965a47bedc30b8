//! Reads the topics, up to their present ends, into a [`Spill`].

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use keylane_core::guard::history::LogState;
use keylane_core::{Cause, Failure, LogId, Offset};
use tracing::Span;

use super::spill::{Spill, SpillWriter};
use crate::definition::PipelineDefinition;
use crate::kafka::{Observer, PartitionOffsets, StoredOffsets, topic_settings};
use crate::progress::{Progress, progress_bar};

pub(super) struct Scan {
    pub spill: Spill,
    /// The partitions that had a message.
    pub logs: HashMap<LogId, LogState>,
    /// How many records have a key and a version.
    pub records: u64,
}

pub(super) async fn read(
    definition: &Arc<PipelineDefinition>,
    stored: StoredOffsets,
) -> Result<Scan, Failure> {
    let settings = topic_settings(&definition.config.source).await?;
    let never_compacts = |settings: &HashMap<String, String>| {
        settings.get("cleanup.policy").is_some_and(|policy| !policy.contains("compact"))
    };
    let uncompacted: HashSet<String> = settings
        .into_iter()
        .filter(|(_, settings)| never_compacts(settings))
        .map(|(topic, _)| topic)
        .collect();
    let definition = Arc::clone(definition);
    let span = Span::current();
    let scanning =
        tokio::task::spawn_blocking(move || span.in_scope(|| scan(&definition, &stored, &uncompacted)));
    scanning.await.map_err(|error| Failure::new(Cause::Internal, error.to_string()))?
}

fn scan(
    definition: &PipelineDefinition,
    stored: &StoredOffsets,
    uncompacted: &HashSet<String>,
) -> Result<Scan, Failure> {
    let PipelineDefinition { config, decoding, .. } = definition;
    let observer = Observer::new(&config.source)?;
    // The commits are read before any guard row, so every record before them has its outcome in what is read later.
    let commits: HashMap<(String, i32), Option<i64>> = (observer.group_progress(stored)?.0.into_iter())
        .map(|progress| ((progress.offsets.topic, progress.offsets.partition), progress.next))
        .collect();

    tracing::info!("reading the topics");
    let mut writer = SpillWriter::new()?;
    let mut progress = Progress::new("read", "messages");
    let mut messages_by_log = HashMap::new();
    let mut records = 0;
    let all_offsets = observer.scan(None, &progress_bar("reading"), |message| {
        records += writer.add(&message, &decoding.decode_blocking(&message)?)?;
        messages_by_log.entry(message.log.id).or_insert_with(|| (Arc::clone(&message.log), 0_i64)).1 += 1;
        progress.add(1);
        Ok(true)
    })?;

    let all_offsets: HashMap<(String, i32), &PartitionOffsets> =
        all_offsets.iter().map(|offsets| ((offsets.topic.clone(), offsets.partition), offsets)).collect();
    let mut logs = HashMap::new();
    for (id, (log, messages)) in messages_by_log {
        let name = (log.topic.clone(), log.partition);
        let Some(offsets) = all_offsets.get(&name) else { continue };
        // Without compaction, an offset with no message belongs to a transaction's marker or to an aborted message.
        let is_whole = offsets.first == 0 && (messages == offsets.end || uncompacted.contains(&log.topic));
        let committed = Offset(commits.get(&name).copied().flatten().unwrap_or(0));
        logs.insert(id, LogState { committed, end: Offset(offsets.end), is_whole });
    }
    Ok(Scan { spill: writer.finish()?, logs, records })
}
