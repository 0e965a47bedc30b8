//! `keylane held retry` and `keylane held skip`.

use std::path::Path;

use keylane_config::StartupError;
use keylane_runtime::operator::command::{OperatorCommand, result_words};
use serde_json::json;

use super::select;
use crate::cli::Selection;
use crate::console;

pub async fn resolve(
    path: &Path,
    selection: Selection,
    command: OperatorCommand,
    json: bool,
) -> anyhow::Result<()> {
    if !selection.has_criteria() && !selection.all {
        let usage = "select the records with --key, --reason, --row or --all, or with --error, --topic, --since or --until";
        return Err(StartupError::Usage(usage.into()).into());
    }
    let mut selected = select(path, selection).await?;
    let mut plan = selected.plan(command).await?;
    let changed = selected.apply(&mut plan).await?;
    let unchanged = plan.unchanged;

    let name = &selected.config.name;
    let (json_field, result) = result_words(command);
    if json {
        let left: u64 = unchanged.values().sum();
        return Ok(console::print(json!({ "pipeline": name, json_field: changed, "left": left }))?);
    }
    let needs_an_instance = changed > 0 && command != (OperatorCommand::Skip { gap: false });
    let by_whom = if needs_an_instance { ", by a running instance or the next run" } else { "" };
    console::print(format!("{name}: {} {result}{by_whom}.", console::count(changed, "record")))?;
    for ((reason, explanation), count) in unchanged {
        console::print(format!("Left the `{reason}` records unchanged ({count}): {explanation}."))?;
    }
    Ok(())
}
