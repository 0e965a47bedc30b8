//! Tells an operator how to resolve a held record, with a command that can be pasted.

use std::path::Path;
use std::time::Duration;

use keylane_core::Key;
use keylane_core::guard::held::{QueuePosition, Reason};
use keylane_store::HeldRow;
use serde_json::json;

/// With a longer key, a command would be hard to read.
const MAX_KEY_BYTES: usize = 200;

/// The records that a piece of advice is about, as flags of `held retry` and `held skip`.
struct Subject {
    is_plural: bool,
    /// Selects the records.
    flags: String,
    /// Selects the records of a gap, together with `--gap`.
    gap_flags: String,
    /// A skip is permanent, so it is advised only if `flags` can select no other records.
    offers_skip: bool,
}

/// Advice for a record, whose commands also select the other records that have its key and its reason.
pub fn for_row(pipeline: &Path, row: &HeldRow) -> String {
    let key = row.key.as_ref().map(Key::to_string).filter(|key| is_easy_to_copy(key));
    // The key of an orphan was made under an earlier contract, and may have another number of parts.
    let Some(key) = key.filter(|_| !row.orphaned) else { return for_row_alone(pipeline, row) };
    let gap_flags = format!("--key {}", shell_word(&key));
    let flags = format!("--reason {} {gap_flags}", row.reason.name());
    advise(pipeline, row, &Subject { is_plural: false, flags, gap_flags, offers_skip: true })
}

/// Advice whose commands select this record and no other.
pub fn for_row_alone(pipeline: &Path, row: &HeldRow) -> String {
    let flags = format!("--row {}", row.row.0);
    advise(pipeline, row, &Subject { is_plural: false, gap_flags: flags.clone(), flags, offers_skip: true })
}

/// Advice for all records that have the reason of `example`, and that `other_flags` select.
pub fn for_many(pipeline: &Path, example: &HeldRow, other_flags: &str, offers_skip: bool) -> String {
    let flags = format!("--reason {} {other_flags}", example.reason.name()).trim_end().to_owned();
    advise(pipeline, example, &Subject { is_plural: true, gap_flags: flags.clone(), flags, offers_skip })
}

fn advise(pipeline: &Path, row: &HeldRow, subject: &Subject) -> String {
    let (it, it_was) = if subject.is_plural { ("them", "They were") } else { ("it", "It was") };
    let retry = command("held retry", pipeline, &subject.flags);
    let or_skip = match subject.offers_skip {
        true => format!(". To skip {it}: {}", command("held skip", pipeline, &subject.flags)),
        false => String::new(),
    };
    match row.reason {
        Reason::Lost => advise_on_lost(pipeline, row, subject),
        _ if row.orphaned && row.request.is_none() => {
            format!("{it_was} held before a guard reset. To have keylane check {it} again: {retry}")
        }
        // The subject's flags would also select the records that wait behind this one.
        _ if row.queue_position == Some(QueuePosition::Called) && !subject.is_plural => {
            let skip = command("held skip", pipeline, &format!("--row {}", row.row.0));
            format!("keylane repeats the call until it gets an answer. To skip this record: {skip}")
        }
        _ if row.queue_position == Some(QueuePosition::Called) => {
            let summary = command("held list", pipeline, &format!("--summary {}", subject.flags));
            format!(
                "keylane repeats each call until it gets an answer. To count the calls by error: {summary}"
            )
        }
        Reason::Waiting if subject.is_plural => {
            "keylane will apply them automatically, after any earlier records of their keys".to_owned()
        }
        Reason::Waiting => {
            "keylane will apply it automatically, after any earlier records of its key".to_owned()
        }
        _ if row.request.is_some() => {
            format!("An operator has already acted on {it}. A running instance will process {it}")
        }
        Reason::Early => {
            let skip_gap = command("held skip", pipeline, &format!("--gap {}", subject.gap_flags));
            format!("To continue without the missing versions: {skip_gap}")
        }
        Reason::Failed | Reason::Invalid => format!("After you fix the cause: {retry}{or_skip}"),
        Reason::Jump => format!("To accept the jump and apply {it}: {retry} --force{or_skip}"),
        Reason::Late | Reason::Conflict => format!("To apply {it} out of order: {retry} --force{or_skip}"),
    }
}

/// A lost record has no message, so it can't be retried. It is in its key's queue unless the target is fenced.
fn advise_on_lost(pipeline: &Path, row: &HeldRow, subject: &Subject) -> String {
    let (it, its_key) = if subject.is_plural { ("them", "their keys") } else { ("it", "its key") };
    if !subject.offers_skip {
        let list = command("held list", pipeline, &format!("--reason {}", row.reason.name()));
        return format!("The target may or may not have {it}. To see which keys to check: {list}");
    }
    let skip = command("held skip", pipeline, &subject.flags);
    match row.queue_position {
        Some(_) if !row.orphaned => {
            format!("Check whether the target has {it}. Then, to free {its_key}: {skip}")
        }
        None if !row.orphaned => {
            format!(
                "The target may or may not have {it}. A higher version will replace {it}. To skip {it}: {skip}"
            )
        }
        _ => format!("The target may or may not have {it}. To skip {it}: {skip}"),
    }
}

/// Whether a key survives being printed, copied and pasted. Invisible characters and unusual spaces may not.
fn is_easy_to_copy(key: &str) -> bool {
    let is_visible =
        |character: char| character == ' ' || character.is_ascii_graphic() || character.is_alphanumeric();
    key.len() <= MAX_KEY_BYTES && key.chars().all(is_visible)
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

/// `text` as one word of a POSIX shell.
pub fn shell_word(text: &str) -> String {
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
