//! `keylane held list`.

use std::path::Path;

use comfy_table::{Table, presets};
use keylane_core::text::{clip, one_line};
use keylane_runtime::operator::advice;
use keylane_runtime::operator::criteria::Criteria;
use keylane_runtime::operator::summary::{ReasonCounts, Tally};
use keylane_store::HeldRow;

use super::select;
use crate::cli::Selection;
use crate::console;

/// The table is built in memory, and is meant for a person to read. `--json` has no limit.
const MAX_TABLE_ROWS: usize = 1_000;

const COLUMNS: [&str; 8] = ["ROW", "REASON", "KEY", "TOPIC", "PARTITION", "OFFSET", "AGE", "ERROR"];

pub async fn list(path: &Path, selection: Selection, json: bool) -> anyhow::Result<()> {
    let mut selected = select(path, selection).await?;
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(COLUMNS);
    let mut reasons = ReasonCounts::default();
    let mut count = 0;
    while let Some(page) = selected.next_page().await? {
        for row in page {
            count += 1;
            if json {
                console::print(advice::as_json(path, &row))?;
            } else if count <= MAX_TABLE_ROWS {
                table.add_row(as_cells(&row));
            }
            reasons.add(&row);
        }
    }
    if json {
        return Ok(());
    }
    if count == 0 {
        return Ok(console::print(nothing_held(&selected.criteria))?);
    }
    console::print(table.trim_fmt() + "\n")?;
    if count > MAX_TABLE_ROWS {
        console::print(format!(
            "The table shows the first {MAX_TABLE_ROWS} of {count} records. Use --summary to count them by error, or \
             --json to list all of them."
        ))?;
    }
    print_advice(path, &selected.criteria, &reasons)
}

pub(super) fn nothing_held(criteria: &Criteria) -> &'static str {
    let filter = &criteria.filter;
    let is_narrowed = criteria.is_finer_than_key() || filter.key.is_some() || filter.reason.is_some();
    if is_narrowed { "Nothing is held that matches the selection." } else { "Nothing is held." }
}

/// Prints a line for each reason, with commands for all the selected records of that reason.
pub(super) fn print_advice(path: &Path, criteria: &Criteria, reasons: &ReasonCounts) -> anyhow::Result<()> {
    for Tally { example, count, oldest, .. } in &reasons.0 {
        let advice = match criteria.flags() {
            _ if *count == 1 && criteria.is_finer_than_key() => advice::for_row_alone(path, example),
            _ if *count == 1 => advice::for_row(path, example),
            Some(flags) => advice::for_many(path, example, &flags, true),
            None => format!("Start with row {}. {}", example.row.0, advice::for_row_alone(path, example)),
        };
        let subject = if *count == 1 { "" } else { "the oldest " };
        let age = advice::age(*oldest);
        console::print(one_line(&format!(
            "{count} {}, {subject}held for {age}. {advice}",
            example.reason.name()
        )))?;
    }
    Ok(())
}

fn as_cells(row: &HeldRow) -> [String; 8] {
    let number = row.row.0.to_string();
    let key = row.key.as_ref().map_or_else(|| "-".to_owned(), |key| clip(&key.to_string(), 60));
    let partition = row.address.partition.to_string();
    let offset = row.address.offset.0.to_string();
    let age = advice::age(row.age);
    let error = clip(&row.error, 300);
    [number.as_str(), row.reason.name(), &key, &row.address.topic, &partition, &offset, &age, &error]
        .map(one_line)
}
