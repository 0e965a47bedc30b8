//! Why a key is where it is, in plain sentences.

use std::path::Path;

use jiff::Timestamp;
use keylane_core::contract::Mode;
use keylane_core::guard::AppliedVersion;
use keylane_core::guard::held::State;
use keylane_core::record::Operation;
use keylane_core::record::version::Part;
use keylane_core::text::{clip, quote};
use keylane_core::{Failure, Key};
use keylane_store::{Connection, HeldFilter, HeldRow, KeyState, Registration};
use serde_json::{Value, json};

use crate::operator::advice;

/// So many of a key's held records of each reason are described, and the rest counted.
const MAX_DESCRIBED: usize = 5;

pub struct Explanation {
    pub sentences: Vec<String>,
    /// With the sentences, and the facts behind them.
    pub json: Value,
}

pub async fn explain(
    connection: &mut Connection,
    pipeline: &Registration,
    file: &Path,
    key: &Key,
) -> Result<Explanation, Failure> {
    let KeyState { row, held: states } = connection.held_rows().key_state(pipeline, key).await?;
    let (applied, mode) = (row.and_then(|row| row.applied), pipeline.mode()?);
    let (filter, mut described, mut open) =
        (HeldFilter { key: Some(key.clone()), ..HeldFilter::default() }, Vec::<HeldRow>::new(), 0);
    let mut last = None;
    while let page @ [.., end] =
        &connection.held_rows().list(&pipeline.name, &filter, last.as_ref()).await?[..]
    {
        let is_new_reason = last.is_none_or(|last: HeldRow| last.reason != end.reason);
        described.extend(page.iter().take(if is_new_reason { MAX_DESCRIBED } else { 0 }).cloned());
        (open, last) = (open + page.len(), Some(end.clone()));
    }

    let shown = quote(&key.to_string());
    let mut sentences = match &applied {
        Some(mark) => vec![status(&shown, mark), outlook(mode, mark)],
        None => vec![format!("Nothing has been applied for key {shown}.")],
    };
    if applied.is_none() && pipeline.contract.key.iter().any(|selector| selector == "source.key") {
        sentences.push("A `source.key` starts with its table, as in shop.orders:7.".into());
    }
    if applied.as_ref().is_some_and(|mark| mark.operation() == Operation::Delete) && mode != Mode::Sequence {
        sentences.push(
            "So a row that is created anew at a lower version stays deleted. The cure is a version that keeps rising \
             across a delete: put a timestamp first in it."
                .into(),
        );
    }
    for row in &described {
        let (place, age) = (&row.address, advice::age(row.age));
        sentences.push(format!(
            "The record at {}/{} offset {} has been held as `{}` for {age}: {}. {}",
            place.topic,
            place.partition,
            place.offset.0,
            row.reason.name(),
            clip(&row.error, 500),
            advice::for_row(file, row)
        ));
    }
    sentences.extend(
        (open > described.len()).then(|| format!("{} more of its records are held.", open - described.len())),
    );
    let (claimed, skipped) =
        (states.contains_key(&State::Claimed), states.get(&State::Skipped).copied().unwrap_or(0));
    sentences.extend(
        claimed.then(|| {
            "A call for it is under way or being retried, and its later records wait for that.".into()
        }),
    );
    sentences.extend(
        (skipped > 0).then(|| {
            format!("An operator has skipped {skipped} of its records, which will never be applied.")
        }),
    );
    if open == 0 && !claimed {
        sentences.push(format!(
            "None of its records is held. An update that you miss has yet to be read (look at the lag), is filtered out, has \
             another key (keys are [{}], compared as bytes), or is held as `invalid` with no key.",
            pipeline.contract.key.join(", ")
        ));
    }
    let json = json!({
        "pipeline": pipeline.name,
        "key": key.to_string(),
        "mode": mode.name(),
        "version": applied.as_ref().map(|mark| mark.version.parts()),
        "deleted": applied.as_ref().is_some_and(|mark| mark.operation() == Operation::Delete),
        "seeded": applied.as_ref().is_some_and(AppliedVersion::is_seed),
        "held": open,
        "records": described.iter().map(|row| advice::as_json(file, row)).collect::<Vec<_>>(),
        "sentences": sentences,
    });
    Ok(Explanation { sentences, json })
}

fn status(key: &str, mark: &AppliedVersion) -> String {
    let time = mark.timestamp.and_then(|millis| Timestamp::from_millisecond(millis).ok());
    let from = format!(
        "by the record at offset {}{}",
        mark.offset.0,
        time.map(|time| format!(", of {time}")).unwrap_or_default()
    );
    match (mark.operation(), &mark.version) {
        (_, version) if mark.is_seed() => {
            format!("Key {key} was seeded at version {version}, and nothing has been applied since.")
        }
        (Operation::Upsert, version) => format!("Key {key} is at version {version}, {from}."),
        (Operation::Delete, version) if version.0.is_empty() => {
            format!("Key {key} was deleted before it had a version, {from}.")
        }
        (Operation::Delete, version) => format!("Key {key} was deleted at version {version}, {from}."),
    }
}

fn outlook(mode: Mode, mark: &AppliedVersion) -> String {
    let again = match (mark.operation(), mode) {
        _ if mark.is_seed() => {
            return "A record at that version or below is skipped as stale, and only higher ones are applied."
                .into();
        }
        (Operation::Delete, Mode::Latest) => "an update at that version is stale too",
        _ => "that version again is a duplicate or, with other content, is held as a conflict",
    };
    match (mode, &mark.version.0[..]) {
        (Mode::Sequence, [Part::Integer(number)]) => {
            format!(
                "Version {} is next: a higher one is held as early until then, a lower one is a duplicate, and {again}.",
                number + 1
            )
        }
        (Mode::Every, _) => format!(
            "A higher version will be applied. A lower one is held as late unless it is a repeat, and {again}."
        ),
        _ => format!("A higher version will be applied. A lower one is skipped as stale, and {again}."),
    }
}
