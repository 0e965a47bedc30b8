//! Tells an operator what resolves a held record, with a command that can be pasted.

use std::path::Path;
use std::time::Duration;

use keylane_core::Key;
use keylane_core::guard::held::Reason;
use keylane_core::text::one_line;
use keylane_store::HeldRow;
use serde_json::json;

/// A longer key would bury the advice.
const MAX_KEY_BYTES: usize = 200;

pub fn for_row(pipeline: &Path, row: &HeldRow) -> String {
    let key = row.key.as_ref().map(|key| match key.to_string() {
        text if text.len() <= MAX_KEY_BYTES && text == one_line(&text) => {
            format!(" --key {}", shell_word(&text))
        }
        _ => " --key KEY".to_owned(),
    });
    let key = key.unwrap_or_default();
    let selection = format!("--reason {}{key}", row.reason.name());
    let retry = command("held retry", pipeline, &selection);
    // Skipping is for good, so it must not reach the other records that have no key.
    let only = if row.key.is_some() { selection } else { format!("--row {}", row.row.0) };
    let skip = command("held skip", pipeline, &only);
    match row.reason {
        _ if row.orphaned && row.request.is_none() => {
            format!("It is from before a guard reset. To judge it anew: {retry}")
        }
        Reason::Waiting => "It goes by itself, once what is before it has gone".to_owned(),
        _ if row.request.is_some() => {
            "An operator has asked for it, and a running instance will see to it".to_owned()
        }
        Reason::Early => {
            format!(
                "To go on without the missing versions: {}",
                command("held skip", pipeline, &format!("--gap{key}"))
            )
        }
        Reason::Failed | Reason::Invalid => format!("Once the cause is mended: {retry}. To drop it: {skip}"),
        Reason::Late | Reason::Conflict => {
            format!("To apply it out of order: {retry} --force. To drop it: {skip}")
        }
    }
}

/// A held record, with its advice.
pub fn as_json(pipeline: &Path, row: &HeldRow) -> serde_json::Value {
    json!({
        "row": row.row.0,
        "reason": row.reason.name(),
        "key": row.key.as_ref().map(Key::to_string),
        "topic": row.address.topic,
        "partition": row.address.partition,
        "offset": row.address.offset.0,
        "error": row.error,
        "held_at": row.held_at.to_string(),
        "age_seconds": row.age.as_secs(),
        "advice": for_row(pipeline, row),
    })
}

pub fn command(words: &str, pipeline: &Path, flags: &str) -> String {
    format!("keylane {words} {} {flags}", shell_word(&pipeline.to_string_lossy())).trim_end().to_owned()
}

fn shell_word(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}

pub fn age(age: Duration) -> String {
    match age.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
