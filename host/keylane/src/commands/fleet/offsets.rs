//! `keylane offsets show` and `keylane offsets reset`.

use std::path::Path;

use keylane_config::{Part, StartupError};
use keylane_runtime::control;
use keylane_runtime::kafka::{Move, Progress};
use keylane_runtime::operator::advice;
use serde_json::{Value, json};

use super::{exit_error, read_config, table};
use crate::cli::{Offsets, ResetOffsets};
use crate::console;

const PARTS: &[Part] = &[Part::Kafka, Part::Store];

pub async fn offsets(command: Offsets, json: bool) -> anyhow::Result<()> {
    match command {
        Offsets::Show(arguments) => show(&arguments.pipeline, json).await,
        Offsets::Reset(arguments) => reset(arguments, json).await,
    }
}

async fn show(path: &Path, json: bool) -> anyhow::Result<()> {
    let config = read_config(path, PARTS)?;
    let (partitions, left_out) =
        control::progress(&config).await.map_err(|failure| exit_error(&config, failure))?;
    left_out.iter().for_each(|reason| tracing::warn!("{reason}"));
    if !json {
        let group = &config.source.group;
        return Ok(console::print(format!("The group `{group}`:\n{}", progress_table(&partitions)))?);
    }
    for progress in &partitions {
        let mut line = progress_json(progress);
        line["pipeline"] = config.name.as_str().into();
        line["group"] = config.source.group.as_str().into();
        console::print(line)?;
    }
    Ok(())
}

async fn reset(ResetOffsets { pipeline, to, yes }: ResetOffsets, json: bool) -> anyhow::Result<()> {
    let config = read_config(&pipeline, PARTS)?;
    let name = &config.name;
    let moves = control::plan_reset(&config, to).await.map_err(|failure| exit_error(&config, failure))?;
    let skipped: u64 = moves.iter().map(Move::skipped).sum();
    let repeated: u64 = moves.iter().map(Move::repeated).sum();
    let mut effects = Vec::new();
    if skipped > 0 {
        effects.push(format!(
            "This skips up to {}, which will never be applied.",
            console::count(skipped, "record")
        ));
    }
    if repeated > 0 {
        let count = console::count(repeated, "record");
        effects.push(format!(
            "This reads up to {count} again. The guard skips those that it has already applied."
        ));
    }
    if effects.is_empty() {
        effects.push("This skips no record, and reads none again.".to_owned());
    }
    let plan = format!("{}\n{}", moves_table(&moves), effects.join("\n"));
    if !yes && !console::confirm(&plan)? {
        return Err(StartupError::Usage("nothing was reset; answer yes, or pass --yes".into()).into());
    }
    control::reset(&config, &moves).await.map_err(|failure| exit_error(&config, failure))?;

    if json {
        return Ok(console::print(json!({
            "pipeline": name,
            "group": config.source.group,
            "skipped": skipped,
            "repeated": repeated,
            "partitions": moves_json(&moves),
        }))?);
    }
    if yes {
        console::print(plan)?;
    }
    let resume = advice::command("resume", &pipeline, "");
    Ok(console::print(format!("{name}: the offsets are reset. The pipeline stays paused until `{resume}`."))?)
}

pub(super) fn progress_json(progress: &Progress) -> Value {
    let offsets = &progress.offsets;
    json!({
        "topic": offsets.topic,
        "partition": offsets.partition,
        "first": offsets.first,
        "end": offsets.end,
        "offset": progress.next,
        "committed": offsets.committed,
        "lag": progress.lag(),
    })
}

pub(super) fn progress_table(partitions: &[Progress]) -> String {
    let row = |progress: &Progress| {
        let offsets = &progress.offsets;
        [
            offsets.topic.clone(),
            offsets.partition.to_string(),
            offsets.first.to_string(),
            or_dash(progress.next),
            offsets.end.to_string(),
            progress.lag().to_string(),
        ]
    };
    table(["TOPIC", "PARTITION", "FIRST", "OFFSET", "END", "LAG"], partitions.iter().map(row))
}

pub(super) fn moves_json(moves: &[Move]) -> Value {
    let item = |step: &Move| {
        let offsets = &step.from.offsets;
        json!({ "topic": offsets.topic, "partition": offsets.partition, "from": step.from.next, "to": step.to })
    };
    moves.iter().map(item).collect()
}

fn moves_table(moves: &[Move]) -> String {
    let row = |step: &Move| {
        let offsets = &step.from.offsets;
        [offsets.topic.clone(), offsets.partition.to_string(), or_dash(step.from.next), step.to.to_string()]
    };
    table(["TOPIC", "PARTITION", "FROM", "TO"], moves.iter().map(row))
}

fn or_dash(offset: Option<i64>) -> String {
    offset.map_or_else(|| "-".to_owned(), |offset| offset.to_string())
}
