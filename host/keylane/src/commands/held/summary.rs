//! `keylane held list --summary`.

use std::path::Path;

use comfy_table::{Table, presets};
use keylane_runtime::operator::advice;
use keylane_runtime::operator::criteria::Criteria;
use keylane_runtime::operator::summary::{ErrorCounts, Group, ReasonCounts};
use serde_json::{Value, json};

use super::list::{nothing_held, print_advice};
use super::select;
use crate::cli::Selection;
use crate::console;

pub async fn summary(path: &Path, selection: Selection, json: bool) -> anyhow::Result<()> {
    let mut selected = select(path, selection).await?;
    let mut reasons = ReasonCounts::default();
    let mut errors = ErrorCounts::default();
    while let Some(page) = selected.next_page().await? {
        for row in &page {
            reasons.add(row);
            errors.add(row);
        }
    }
    let groups = errors.into_groups();
    let criteria = &selected.criteria;
    if json {
        for group in &groups {
            console::print(as_json(path, criteria, group))?;
        }
        return Ok(());
    }
    if groups.is_empty() {
        return Ok(console::print(nothing_held(criteria))?);
    }

    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["COUNT", "REASON", "OLDEST", "EXAMPLE ROW", "ERROR"]);
    for group in &groups {
        let tally = &group.tally;
        table.add_row([
            tally.count.to_string(),
            tally.example.reason.name().to_owned(),
            advice::age(tally.oldest),
            tally.example.row.0.to_string(),
            group.label(),
        ]);
    }
    console::print(table.trim_fmt() + "\n")?;
    print_advice(path, criteria, &reasons)?;
    if groups.len() > reasons.0.len() {
        console::print("To select fewer records, add --error with a part of an error, in single quotes.")?;
    }
    Ok(())
}

fn as_json(path: &Path, criteria: &Criteria, group: &Group) -> Value {
    let example = &group.tally.example;
    // A command takes one --error, and replacing the operator's own could select more than this group.
    let is_selectable = group.pattern.is_some() && criteria.error.is_none();
    let error = if is_selectable { Some(group.label()) } else { criteria.error.clone() };
    // --error also selects longer errors that contain this one, so the advice has no skip.
    let flags = Criteria { error, ..criteria.clone() }.flags();
    json!({
        "reason": example.reason.name(),
        "error": group.label(),
        "count": group.tally.count,
        "oldest_seconds": group.tally.oldest.as_secs(),
        "example_row": example.row.0,
        "example_error": example.error,
        "advice": match flags {
            Some(flags) => advice::for_many(path, example, &flags, false),
            None => advice::for_row_alone(path, example),
        },
    })
}
