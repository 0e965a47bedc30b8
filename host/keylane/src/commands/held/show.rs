//! `keylane held show`.

use std::path::Path;

use keylane_config::StartupError;
use keylane_core::Message;
use keylane_core::guard::held::Reason;
use keylane_core::text::one_line;
use keylane_runtime::operator::{advice, message};
use keylane_store::HeldRow;

use super::select;
use crate::cli::Selection;
use crate::console;

pub async fn show(path: &Path, number: i64, json: bool) -> anyhow::Result<()> {
    let mut selected = select(path, Selection { row: Some(number), ..Selection::default() }).await?;
    let row = selected.next_page().await?.and_then(|mut page| page.pop());
    let message = match &row {
        Some(row) => selected.message(row.row).await?,
        None => None,
    };
    let Some(row) = row.filter(|row| message.is_some() || row.reason == Reason::Lost) else {
        return Err(StartupError::Precondition(format!(
            "`{}` has no open held record in row {number}. To list the rows: {}",
            selected.config.name,
            advice::command("held list", path, "")
        ))
        .into());
    };

    let advice = advice::for_row_alone(path, &row);
    if json {
        let mut shown = advice::as_json(path, &row);
        shown["advice"] = advice.into();
        shown["message"] = message.as_ref().map(message::as_json).into();
        return Ok(console::print(shown)?);
    }
    for (name, text) in row_fields(&row).into_iter().chain(message.iter().flat_map(message_fields)) {
        console::print(format!("{name:<12} {}", one_line(&text)))?;
    }
    let value = match message.map(|message| message.value) {
        Some(Some(value)) => readable(&value),
        Some(None) => "(no value: a tombstone)".to_owned(),
        None => "(the message is lost)".to_owned(),
    };
    let lines: Vec<String> = value.split('\n').map(one_line).collect();
    Ok(console::print(format!("\n{}\n\n{}", lines.join("\n"), one_line(&advice)))?)
}

fn row_fields(row: &HeldRow) -> Vec<(&'static str, String)> {
    vec![
        ("row", row.row.0.to_string()),
        ("reason", row.reason.name().to_owned()),
        ("error", row.error.clone()),
        ("key", row.key.as_ref().map_or_else(|| "-".to_owned(), ToString::to_string)),
        ("held at", row.held_at.to_string()),
        ("topic", row.address.topic.clone()),
        ("partition", row.address.partition.to_string()),
        ("offset", row.address.offset.0.to_string()),
    ]
}

fn message_fields(message: &Message) -> Vec<(&'static str, String)> {
    let optional = |bytes: Option<&[u8]>| bytes.map_or_else(|| "-".to_owned(), readable);
    let time = message.timestamp.and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok());
    let mut fields = vec![
        ("timestamp", time.map_or_else(|| "-".to_owned(), |time| time.to_string())),
        ("message key", optional(message.key.as_deref())),
    ];
    for header in &message.headers {
        fields.push(("header", format!("{}: {}", readable(&header.name), optional(header.value.as_deref()))));
    }
    fields
}

fn readable(bytes: &[u8]) -> String {
    match message::as_text(bytes) {
        Some(text) => text.to_owned(),
        None => format!("(binary, in base64) {}", message::as_base64(bytes)),
    }
}
