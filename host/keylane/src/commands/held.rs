//! `keylane held`.

use std::path::Path;

use comfy_table::{Table, presets};
use jiff::Timestamp;
use keylane_core::Key;
use keylane_core::text::{clip, one_line};
use keylane_store::{Access, Connection, HeldFilter, HeldRow};
use serde_json::json;

use crate::cli::Selection;
use crate::config::{Config, Part, pipeline_file};
use crate::console;

/// A table is built in memory and meant for a person. `--json` has no limit.
const MAX_TABLE_ROWS: usize = 1_000;

pub async fn list(path: &Path, selection: Selection, json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(path)?, &[Part::Store])?.checked()?;
    let mut connection = config.connection(Access::Inspect)?;
    let filter = filter(selection, &config.name, &mut connection).await?;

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
    let (mut after, mut count) = (0, 0);
    loop {
        let page = connection.held(&config.name, &filter, after).await?;
        let Some(last) = page.last() else { break };
        after = last.serial;
        for row in &page {
            count += 1;
            if json {
                console::print(as_json(row))?;
            } else if count <= MAX_TABLE_ROWS {
                table.add_row(as_cells(row));
            }
        }
    }
    match count {
        _ if json => {}
        0 => console::print("Nothing is held.")?,
        1..=MAX_TABLE_ROWS => console::print(table.trim_fmt())?,
        _ => console::print(format!(
            "{}\nThese are the first {MAX_TABLE_ROWS} of {count}; --json lists all.",
            table.trim_fmt()
        ))?,
    }
    Ok(())
}

async fn filter(
    selection: Selection,
    pipeline: &str,
    connection: &mut Connection,
) -> anyhow::Result<HeldFilter> {
    let parts = connection.registration(pipeline).await?.map_or(1, |saved| saved.terms.key.len());
    let key = selection.key.map(|text| Key::parse(&text, parts).map_err(crate::Refusal)).transpose()?;
    Ok(HeldFilter { key, reason: selection.reason })
}

fn as_json(row: &HeldRow) -> serde_json::Value {
    json!({
        "reason": row.reason.name(),
        "key": row.key.as_ref().map(Key::to_string),
        "topic": row.id.topic,
        "partition": row.id.partition,
        "offset": row.id.offset.0,
        "error": row.error,
        "held_at": row.held_at.to_string(),
    })
}

fn as_cells(row: &HeldRow) -> [String; 7] {
    let key = row.key.as_ref().map_or_else(|| "-".to_owned(), |key| clip(&key.to_string(), 60));
    let age = match Timestamp::now().duration_since(row.held_at).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    };
    let (partition, offset) = (row.id.partition.to_string(), row.id.offset.0.to_string());
    [row.reason.name(), &key, &row.id.topic, &partition, &offset, &age, &clip(&row.error, 300)].map(one_line)
}
