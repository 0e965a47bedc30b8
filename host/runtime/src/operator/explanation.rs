//! Explains in plain sentences what a key has applied, and what is held for it.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use keylane_core::contract::Mode;
use keylane_core::guard::held::State;
use keylane_core::guard::{AppliedChange, AppliedVersion, Fence, GuardRow, PendingRecord};
use keylane_core::record::version::Part;
use keylane_core::text::clip;
use keylane_core::{Failure, Key};
use keylane_store::{Connection, HeldFilter, HeldRow, KeyState, Registration};
use serde_json::{Value, json};

use crate::operator::advice;

/// How many of a key's held records are described for each reason. The others are only counted.
const MAX_DESCRIBED: usize = 5;
const MAX_ERROR_BYTES: usize = 500;

const RECREATED_ROW: &str = "If the row is created again with a lower version, it stays deleted. To prevent that, use a \
    version that keeps rising across a delete: put a timestamp first in it.";

pub struct Explanation {
    pub sentences: Vec<String>,
    /// The sentences, and the facts that they are based on.
    pub json: Value,
}

pub async fn explain(
    connection: &mut Connection,
    pipeline: &Registration,
    file: &Path,
    key: &Key,
) -> Result<Explanation, Failure> {
    let KeyState { row, held: states, now } = connection.held_rows().key_state(pipeline, key).await?;
    let GuardRow { applied, pending, fence, overwrites_target, .. } = row.unwrap_or_default();
    let applied = applied.filter(|applied| !applied.is_forgotten());
    let mode = pipeline.mode()?;
    let (described, open) = open_rows(connection, pipeline, key).await?;
    let is_deleted = applied.as_ref().is_some_and(AppliedVersion::is_delete);
    let is_claimed = states.contains_key(&State::Claimed);
    let selectors = &pipeline.contract.key;

    let quoted_key = key.quoted();
    let mut sentences = match &applied {
        Some(applied) => vec![describe_applied(&quoted_key, applied), describe_next(mode, applied)],
        None if overwrites_target => vec![format!(
            "An operator had keylane forget the version of key {quoted_key}. Its next record will be applied, whatever \
             its version."
        )],
        None => vec![format!("Nothing has been applied for key {quoted_key}.")],
    };
    if applied.is_none() && selectors.iter().any(|selector| selector == "source.key") {
        sentences.push("A `source.key` starts with its table, as in shop.orders:7.".into());
    }
    if is_deleted && mode != Mode::Sequence {
        sentences.push(RECREATED_ROW.into());
    }
    sentences.extend(pending.as_deref().map(|pending| describe_pending(pending, now)));
    if let Some(Fence(fence)) = fence {
        sentences.push(format!("The key's last fence is {fence}. Its next record gets a higher one."));
    }
    for row in &described {
        let is_alone = described.iter().filter(|other| other.reason == row.reason).count() == 1;
        let advice = if is_alone { advice::for_row(file, row) } else { advice::for_row_alone(file, row) };
        sentences.push(describe_held(row, &advice));
    }
    if open > described.len() {
        sentences.push(format!("The key has {} more held records.", open - described.len()));
    }
    if is_claimed {
        sentences
            .push("A call for this key is in progress. The key's later records wait for that call.".into());
    }
    if let Some(skipped) = states.get(&State::Skipped) {
        sentences.push(format!(
            "An operator has skipped {skipped} of the key's records. They will never be applied."
        ));
    }
    if open == 0 && !is_claimed && pending.is_none() {
        sentences.push(format!(
            "No record of this key is held. If you expected a newer version, keylane may not have read it from Kafka yet: \
             check the lag. It may also be filtered out, be held as `invalid` with no key, or have a different key. \
             Keys are [{}], compared as bytes.",
            selectors.join(", ")
        ));
    }
    let json = json!({
        "pipeline": pipeline.name,
        "key": key.to_string(),
        "mode": mode.name(),
        "version": applied.as_ref().map(|applied| applied.version.parts()),
        "deleted": is_deleted,
        "seeded": applied.as_ref().is_some_and(|applied| applied.is_seed() && !applied.is_kept_out()),
        "kept_out": applied.as_ref().is_some_and(AppliedVersion::is_kept_out),
        "pending": pending.as_deref().map(|pending| pending_as_json(pending, now)),
        "fence": fence.map(|Fence(fence)| fence),
        "held": open,
        "records": described.iter().map(|row| advice::as_json(file, row)).collect::<Vec<_>>(),
        "sentences": sentences,
    });
    Ok(Explanation { sentences, json })
}

/// The key's first open rows of each reason, and the number of all its open rows.
async fn open_rows(
    connection: &mut Connection,
    pipeline: &Registration,
    key: &Key,
) -> Result<(Vec<HeldRow>, usize), Failure> {
    let filter = HeldFilter { key: Some(key.clone()), ..HeldFilter::default() };
    let mut described = Vec::new();
    let mut count = 0;
    let mut last: Option<HeldRow> = None;
    // All rows of a page have the same reason.
    while let page @ [.., end] =
        &connection.held_rows().list(&pipeline.name, &filter, last.as_ref()).await?[..]
    {
        if last.is_none_or(|last| last.reason != end.reason) {
            described.extend(page.iter().take(MAX_DESCRIBED).cloned());
        }
        count += page.len();
        last = Some(end.clone());
    }
    Ok((described, count))
}

fn describe_held(row: &HeldRow, advice: &str) -> String {
    format!(
        "The record at {}/{} offset {} has been held as `{}` for {}: {}. {advice}",
        row.address.topic,
        row.address.partition,
        row.address.offset.0,
        row.reason.name(),
        advice::age(row.age),
        clip(&row.error, MAX_ERROR_BYTES),
    )
}

/// `now` is the store's clock, in milliseconds.
fn lease_left(pending: &PendingRecord, now: i64) -> Duration {
    Duration::from_secs(pending.lease_end.saturating_sub(now).max(0).cast_unsigned().div_ceil(1_000))
}

fn describe_pending(pending: &PendingRecord, now: i64) -> String {
    let version = &pending.version;
    let what = if version.is_delete() { "delete" } else { "record" };
    let with_version = if version.version.0.is_empty() {
        String::new()
    } else {
        format!(", with version {},", version.version)
    };
    let state = match lease_left(pending, now) {
        Duration::ZERO => {
            "its call has no answer, and its lease has ended. keylane repeats the call when it reads the \
            record again. If Kafka can't deliver the record again, it is held as `lost`"
                .to_owned()
        }
        left => format!("its call is in progress, under a lease that ends in {}", advice::age(left)),
    };
    format!(
        "The {what} at {} offset {}{with_version} is pending: {state}. The key's later records wait for it.",
        pending.log, version.offset.0
    )
}

fn pending_as_json(pending: &PendingRecord, now: i64) -> Value {
    json!({
        "topic": pending.log.topic,
        "partition": pending.log.partition,
        "offset": pending.version.offset.0,
        "version": pending.version.version.parts(),
        "deleted": pending.version.is_delete(),
        "lease_seconds": lease_left(pending, now).as_secs(),
    })
}

fn describe_applied(key: &str, applied: &AppliedVersion) -> String {
    let time = applied.timestamp.and_then(|millis| Timestamp::from_millisecond(millis).ok());
    let time = time.map(|time| format!(" (timestamp {time})")).unwrap_or_default();
    let record = format!("the record at offset {}{time}", applied.offset.0);
    let version = &applied.version;
    match applied.change {
        AppliedChange::Seed if applied.is_kept_out() => format!(
            "Key {key} has a higher version in the target's version column. So {record}, with version {version}, was \
             stale, and did not change the row."
        ),
        AppliedChange::Seed => {
            format!("Key {key} was seeded at version {version}, and nothing has been applied since.")
        }
        AppliedChange::Upsert(_) => format!("Key {key} is at version {version}, set by {record}."),
        AppliedChange::Delete { .. } if version.0.is_empty() => {
            format!("Key {key} was deleted before it had a version, by {record}.")
        }
        AppliedChange::Delete { .. } => format!("Key {key} was deleted at version {version}, by {record}."),
    }
}

/// What keylane will do with the key's next record.
fn describe_next(mode: Mode, applied: &AppliedVersion) -> String {
    if applied.is_kept_out() {
        return "A record is stale for as long as its version is below the version in the target's row."
            .into();
    }
    if applied.is_seed() {
        return "A record with that version or a lower one is skipped as stale. Only higher versions are applied.".into();
    }
    let other_versions = match (mode, &applied.version.0[..]) {
        (Mode::Sequence, [Part::Integer(number)]) => format!(
            "Version {} is next. A higher version is held as early until then. A version below {number} is a duplicate.",
            number + 1
        ),
        (Mode::Every, _) => {
            "A higher version will be applied. A lower version is held as late, unless it is a repeat.".into()
        }
        _ => "A higher version will be applied. A lower version is skipped as stale.".into(),
    };
    let same_version = if applied.is_delete() && mode == Mode::Latest {
        "An update with the same version is also stale."
    } else {
        "The same version is a duplicate, or is held as a conflict if its content differs."
    };
    format!("{other_versions} {same_version}")
}
