//! `keylane held retry` and `keylane held skip`.

use std::collections::BTreeMap;
use std::path::Path;

use keylane_config::StartupError;
use keylane_core::guard::operator::RowChange;
use keylane_runtime::operator::command::{OperatorCommand, change_for, result_words};
use keylane_store::{Access, GapProgress, HeldRow};
use serde_json::json;

use super::Selected;
use crate::cli::Selection;
use crate::console;

pub async fn resolve(
    path: &Path,
    selection: Selection,
    command: OperatorCommand,
    json: bool,
) -> anyhow::Result<()> {
    if selection.key.is_none() && selection.reason.is_none() && selection.row.is_none() && !selection.all {
        return Err(StartupError::Usage("say which records, with --key, --reason or --all".into()).into());
    }
    let mut selected = Selected::open(path, selection).await?;
    // All are chosen first. Otherwise a record that one change sets free, and that then fails, could get the next.
    let (mut changes, mut left) = (Vec::<(RowChange, Vec<HeldRow>)>::new(), BTreeMap::<_, u64>::new());
    while let Some(page) = selected.next_page().await? {
        let start = changes.len();
        for row in page {
            match change_for(command, &row, selected.filter.reason) {
                Ok(change) => {
                    let row = HeldRow { error: String::new(), ..row };
                    match changes[start..].iter_mut().find(|(same, _)| *same == change) {
                        Some((_, rows)) => rows.push(row),
                        None => changes.push((change, vec![row])),
                    }
                }
                Err(why) => *left.entry((row.reason.name(), why)).or_default() += 1,
            }
        }
    }

    let (name, mut connection, mut done) =
        (&selected.config.name, selected.config.connection(Access::Write)?, 0);
    let mut progress = GapProgress::default();
    for (change, rows) in changes {
        let refusal = || {
            StartupError::Precondition(format!(
                "the guard of `{name}` was reset; run the pipeline once, and then this command"
            ))
        };
        done += connection
            .held_rows()
            .change_rows(selected.registration.as_ref().ok_or_else(refusal)?, change, &rows, &mut progress)
            .await?;
    }

    let (count, said) = result_words(command);
    if json {
        return Ok(console::print(
            json!({ "pipeline": name, count: done, "left": left.values().sum::<u64>() }),
        )?);
    }
    let then = if done == 0 || command == (OperatorCommand::Skip { gap: false }) {
        ""
    } else {
        ", by a running instance or the next run"
    };
    console::print(format!("{name}: {done} {} {said}{then}.", if done == 1 { "record" } else { "records" }))?;
    for ((reason, why), count) in left {
        console::print(format!("Left {count} {reason}: {why}."))?;
    }
    Ok(())
}
