//! `keylane held retry` and `keylane held skip`.

use std::path::Path;

use keylane_config::StartupError;
use keylane_runtime::operator::command::{OperatorCommand, result_words};
use keylane_runtime::operator::selection::CommandReport;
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
    if selection.key.is_none() && selection.reason.is_none() && selection.row.is_none() && !selection.all {
        return Err(
            StartupError::Usage("select the records with --key, --reason, --row or --all".into()).into()
        );
    }
    let mut selected = select(path, selection).await?;
    let CommandReport { changed, unchanged } = selected.apply(command).await?;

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
