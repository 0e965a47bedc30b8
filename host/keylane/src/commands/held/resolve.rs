//! `keylane held retry` and `keylane held skip`.

use std::collections::BTreeMap;
use std::path::Path;

use keylane_core::held::{Reason, Request};
use keylane_store::{Access, HeldRow, Order};
use serde_json::json;

use super::Selected;
use crate::cli::Selection;
use crate::{Refusal, console};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Retry { force: bool },
    Skip { gap: bool },
}

impl Action {
    /// What it means for a row, or why it leaves that row as it is. `named` is `--reason`.
    fn order(self, row: &HeldRow, named: Option<Reason>) -> Result<Order, &'static str> {
        use Reason::{Conflict, Early, Failed, Invalid, Late, Waiting};
        match (self, row.reason) {
            (Self::Retry { force: true }, Late | Conflict) => Ok(Order::Ask(Request::Force)),
            (Self::Retry { .. }, reason) if row.orphaned || matches!(reason, Failed | Invalid) => {
                Ok(Order::Ask(Request::Retry))
            }
            (Self::Retry { .. }, Late | Conflict) => Err("applying them out of order takes --force"),
            (Self::Retry { .. }, Early) => Err("they go when their gap fills, or with `held skip --gap`"),
            (Self::Retry { .. }, _) => Err("they go by themselves"),
            (Self::Skip { gap: true }, Early) if !row.orphaned => Ok(Order::Ask(Request::Gap)),
            (Self::Skip { gap: true }, _) => Err("--gap is only for records that wait at a gap"),
            // Whoever skips a key's bad record doesn't mean to lose the good ones behind it.
            (Self::Skip { .. }, Waiting) if named.is_none() && !row.orphaned => {
                Err("they go by themselves; to drop them, add --reason waiting")
            }
            (Self::Skip { .. }, _) => Ok(Order::Skip),
        }
    }

    /// The name of its count in JSON, and what is said of that many records.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Retry { .. } => ("retried", "to be tried again"),
            Self::Skip { gap: true } => ("released", "to be applied without the missing versions"),
            Self::Skip { gap: false } => ("skipped", "skipped"),
        }
    }
}

pub async fn resolve(path: &Path, selection: Selection, action: Action, json: bool) -> anyhow::Result<()> {
    if selection.key.is_none() && selection.reason.is_none() && !selection.all {
        return Err(Refusal("say which records, with --key, --reason or --all".into()).into());
    }
    let mut selected = Selected::open(path, selection).await?;
    // All are chosen first. Otherwise a record that one order sets free, and that then fails, could get the next.
    let (mut orders, mut left) = (Vec::<(Order, Vec<HeldRow>)>::new(), BTreeMap::<_, u64>::new());
    while let Some(page) = selected.next_page().await? {
        let start = orders.len();
        for row in page {
            match action.order(&row, selected.filter.reason) {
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
    for (order, rows) in orders {
        let refusal = || {
            Refusal(format!("the guard of `{name}` was reset; run the pipeline once, and then this command"))
        };
        done +=
            connection.give_order(selected.registration.as_ref().ok_or_else(refusal)?, order, &rows).await?;
    }

    let (count, said) = action.words();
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
