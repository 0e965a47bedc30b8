//! `keylane held list`.

use std::path::Path;

use comfy_table::{Table, presets};
use keylane_core::text::{clip, one_line};
use keylane_runtime::operator::advice;
use keylane_store::HeldRow;

use super::select;
use crate::cli::Selection;
use crate::console;

/// The table is built in memory, and is meant for a person to read. `--json` has no limit.
const MAX_TABLE_ROWS: usize = 1_000;

pub async fn list(path: &Path, selection: Selection, json: bool) -> anyhow::Result<()> {
    let mut selected = select(path, selection).await?;
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header([
        "REASON",
        "KEY",
        "TOPIC",
        "PARTITION",
        "OFFSET",
        "AGE",
        "ERROR",
    ]);
    // For each reason, its oldest row and its number of rows.
    let mut reasons: Vec<(HeldRow, usize)> = Vec::new();
    let mut count = 0;
    while let Some(page) = selected.next_page().await? {
        for row in page {
            count += 1;
            if json {
                console::print(advice::as_json(path, &row))?;
            } else if count <= MAX_TABLE_ROWS {
                table.add_row(as_cells(&row));
            }
            match reasons.last_mut() {
                Some((oldest, count)) if oldest.reason == row.reason => *count += 1,
                _ => reasons.push((row, 1)),
            }
        }
    }
    if json {
        return Ok(());
    }
    console::print(if count == 0 { "Nothing is held.".to_owned() } else { table.trim_fmt() + "\n" })?;
    if count > MAX_TABLE_ROWS {
        console::print(format!(
            "The table shows the first {MAX_TABLE_ROWS} of {count} records. Use --json to list all of them."
        ))?;
    }
    for (oldest, count) in &reasons {
        let subject = if *count == 1 { "" } else { "the oldest " };
        let line = format!(
            "{count} {}, {subject}held for {}. {}",
            oldest.reason.name(),
            advice::age(oldest.age),
            advice::for_row(path, oldest)
        );
        console::print(one_line(&line))?;
    }
    Ok(())
}

fn as_cells(row: &HeldRow) -> [String; 7] {
    let key = row.key.as_ref().map_or_else(|| "-".to_owned(), |key| clip(&key.to_string(), 60));
    let partition = row.address.partition.to_string();
    let offset = row.address.offset.0.to_string();
    let age = advice::age(row.age);
    let error = clip(&row.error, 300);
    [row.reason.name(), &key, &row.address.topic, &partition, &offset, &age, &error].map(one_line)
}
