//! `keylane held retry` and `keylane held skip`.

use std::collections::BTreeMap;
use std::path::Path;

use keylane_config::StartupError;
use keylane_core::guard::operator::Order;
use keylane_runtime::operator::action::{Action, order_for, result_words};
use keylane_store::{Access, HeldRow, OrderProgress};
use serde_json::json;

use super::Selected;
use crate::cli::Selection;
use crate::console;

pub async fn resolve(path: &Path, selection: Selection, action: Action, json: bool) -> anyhow::Result<()> {
    if selection.key.is_none() && selection.reason.is_none() && selection.row.is_none() && !selection.all {
        return Err(StartupError::Usage("say which records, with --key, --reason or --all".into()).into());
    }
    let mut selected = Selected::open(path, selection).await?;
    // All are chosen first. Otherwise a record that one order sets free, and that then fails, could get the next.
    let (mut orders, mut left) = (Vec::<(Order, Vec<HeldRow>)>::new(), BTreeMap::<_, u64>::new());
    while let Some(page) = selected.next_page().await? {
        let start = orders.len();
        for row in page {
            match order_for(action, &row, selected.filter.reason) {
                Ok(order) => {
                    let row = HeldRow { error: String::new(), ..row };
                    match orders[start..].iter_mut().find(|(same, _)| *same == order) {
                        Some((_, rows)) => rows.push(row),
                        None => orders.push((order, vec![row])),
                    }
                }
                Err(why) => *left.entry((row.reason.name(), why)).or_default() += 1,
            }
        }
    }

    let (name, mut connection, mut done) =
        (&selected.config.name, selected.config.connection(Access::Write)?, 0);
    let mut progress = OrderProgress::default();
    for (order, rows) in orders {
        let refusal = || {
            StartupError::Precondition(format!(
                "the guard of `{name}` was reset; run the pipeline once, and then this command"
            ))
        };
        done += connection
            .held_rows()
            .give_order(selected.registration.as_ref().ok_or_else(refusal)?, order, &rows, &mut progress)
            .await?;
    }

    let (count, said) = result_words(action);
    if json {
        return Ok(console::print(
            json!({ "pipeline": name, count: done, "left": left.values().sum::<u64>() }),
        )?);
    }
    let then = if done == 0 || action == (Action::Skip { gap: false }) {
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
