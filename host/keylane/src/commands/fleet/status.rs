//! `keylane status`.

use std::path::Path;

use keylane_config::{Config, Part};
use keylane_core::guard::held::Reason;
use keylane_core::text::{clip, one_line};
use keylane_runtime::control::{self, SeenReport, Status};
use keylane_runtime::kafka::Progress;
use keylane_runtime::operator::advice;
use serde_json::{Map, Value, json};

use super::offsets::{progress_json, progress_table};
use super::{exit_error, read_config, table};
use crate::console;

/// With more partitions, the text shows those with the most lag. `offsets show` and `--json` have all.
const MAX_PARTITIONS: usize = 24;

const MAX_CAUSE_BYTES: usize = 300;

pub async fn status(path: &Path, json: bool) -> anyhow::Result<()> {
    let config = read_config(path, &[Part::Kafka, Part::Store])?;
    let status = control::status(&config).await.map_err(|failure| exit_error(&config, failure))?;
    console::print(match json {
        true => as_json(&config, &status).to_string(),
        false => {
            let parts = [
                headline(&config, path, &status),
                instances(&status),
                lag(path, &status),
                held(path, &status),
            ];
            parts.join("\n\n")
        }
    })?;
    status.progress.map(drop).map_err(|failure| exit_error(&config, failure))
}

fn as_json(config: &Config, status: &Status) -> Value {
    let instance = |SeenReport { report, age }: &SeenReport| json!({ "host": report.host, "pid": report.pid, "state": report.state, "cause": report.cause, "seen_seconds_ago": age.as_secs() });
    let progress = status.progress.as_ref().ok();
    let held: Map<String, Value> =
        held_counts(status).map(|(reason, count)| (reason.to_owned(), count.into())).collect();
    json!({
        "pipeline": config.name,
        "group": config.source.group,
        "state": status.state(),
        "paused": status.control.is_some_and(|control| control.is_paused()),
        "instances": Vec::from_iter(status.instances.iter().map(instance)),
        "silent_instances": Vec::from_iter(status.silent_instances.iter().map(instance)),
        "lag": progress.map(|(partitions, _)| partitions.iter().map(Progress::lag).sum::<i64>()),
        "partitions": progress.map(|(partitions, _)| Vec::from_iter(partitions.iter().map(progress_json))),
        "warnings": progress.map(|(_, left_out)| left_out),
        "held": held,
    })
}

fn headline(config: &Config, path: &Path, status: &Status) -> String {
    let command = |words| advice::command(words, path, "");
    let detail = match status.control {
        None => format!(
            ": the store has an earlier format, in which instances don't report. `{}` changes that",
            command("migrate")
        ),
        Some(control) if control.is_rebuilding => {
            ": the instances wait for `keylane rebuild`. If it was interrupted, run it again".to_owned()
        }
        Some(control) if control.is_paused() => format!(" for all instances, until `{}`", command("resume")),
        Some(_) => String::new(),
    };
    format!("{} is {}{detail}.", config.name, status.state())
}

fn instances(status: &Status) -> String {
    let row = |seen: &SeenReport| {
        let SeenReport { report, age } = seen;
        let (state, cause) = match seen.is_silent() {
            true => (
                "silent".to_owned(),
                format!("no report for {}: it is dead, frozen or cut off from the store", advice::age(*age)),
            ),
            false => {
                (report.state.clone(), clip(report.cause.as_deref().unwrap_or_default(), MAX_CAUSE_BYTES))
            }
        };
        [report.host.clone(), report.pid.to_string(), state, cause]
    };
    let rows: Vec<_> = status.instances.iter().chain(&status.silent_instances).map(row).collect();
    let heading = format!("Instances: {}", status.instances.len());
    match status.control {
        None => "Instances: unknown".to_owned(),
        Some(_) if rows.is_empty() => heading,
        Some(_) => format!("{heading}\n{}", table(["HOST", "PID", "STATE", "CAUSE"], rows)),
    }
}

fn lag(path: &Path, status: &Status) -> String {
    let Ok((partitions, left_out)) = &status.progress else { return "Lag: unknown".to_owned() };
    let mut lines = vec![format!("Lag: {}", partitions.iter().map(Progress::lag).sum::<i64>())];
    if partitions.len() > MAX_PARTITIONS {
        let mut worst = partitions.clone();
        worst.sort_by_key(|progress| std::cmp::Reverse(progress.lag()));
        lines.push(progress_table(&worst[..MAX_PARTITIONS]));
        lines.push(format!(
            "`{}` lists all {} partitions.",
            advice::command("offsets show", path, ""),
            partitions.len()
        ));
    } else if !partitions.is_empty() {
        lines.push(progress_table(partitions));
    }
    lines.extend(
        left_out.iter().take(MAX_PARTITIONS).map(|reason| format!("Not counted: {}", one_line(reason))),
    );
    lines.join("\n")
}

fn held(path: &Path, status: &Status) -> String {
    let total: u64 = held_counts(status).map(|(_, count)| count).sum();
    if total == 0 {
        return "Held: 0".to_owned();
    }
    format!(
        "Held: {total}, the oldest for {}\n{}\n`{}` counts them by error.",
        advice::age(status.held.oldest),
        table(
            ["REASON", "RECORDS"],
            held_counts(status).map(|(reason, count)| [reason.to_owned(), count.to_string()])
        ),
        advice::command("held list", path, "--summary")
    )
}

fn held_counts(status: &Status) -> impl Iterator<Item = (&'static str, u64)> {
    Reason::ALL.iter().filter_map(|reason| Some((reason.name(), *status.held.counts.get(reason)?)))
}
