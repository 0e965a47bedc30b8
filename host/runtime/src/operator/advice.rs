//! Tells an operator how to resolve a held record, with a command that can be pasted.

use std::path::Path;
use std::time::Duration;

use keylane_core::Key;
use keylane_core::guard::held::Reason;
use keylane_core::text::one_line;
use keylane_store::HeldRow;
use serde_json::json;

/// A longer key is left out of a command, because it would make the advice hard to read.
const MAX_KEY_BYTES: usize = 200;

pub fn for_row(pipeline: &Path, row: &HeldRow) -> String {
    let key_flag = row.key.as_ref().map(key_flag).unwrap_or_default();
    let selection = format!("--reason {}{key_flag}", row.reason.name());
    let retry = command("held retry", pipeline, &selection);
    // A skip is permanent. For a record with no key, `--reason` would also select all other records with no key.
    let skip_selection = if row.key.is_some() { selection } else { format!("--row {}", row.row.0) };
    let skip = command("held skip", pipeline, &skip_selection);
    match row.reason {
        _ if row.orphaned && row.request.is_none() => {
            format!("It was held before a guard reset. To have keylane check it again: {retry}")
        }
        Reason::Waiting => {
            "keylane will apply it automatically, after any earlier records of its key".to_owned()
        }
        _ if row.request.is_some() => {
            "An operator has already acted on it. A running instance will process it".to_owned()
        }
        Reason::Early => {
            let skip_gap = command("held skip", pipeline, &format!("--gap{key_flag}"));
            format!("To continue without the missing versions: {skip_gap}")
        }
        Reason::Failed | Reason::Invalid => format!("After you fix the cause: {retry}. To skip it: {skip}"),
        Reason::Late | Reason::Conflict => {
            format!("To apply it out of order: {retry} --force. To skip it: {skip}")
        }
    }
}

/// `--key` with a leading space. A key that is too long or has control characters becomes a placeholder.
fn key_flag(key: &Key) -> String {
    let text = key.to_string();
    if text.len() <= MAX_KEY_BYTES && text == one_line(&text) {
        format!(" --key {}", shell_word(&text))
    } else {
        " --key KEY".to_owned()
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
