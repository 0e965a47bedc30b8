//! Where a record stands against what its key has applied, in each mode.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::AppliedVersion;
use crate::guard::held::Reason;
use crate::record::version::Part;
use crate::{Outcome, Record, Version};

const OTHER_CONTENT: &str = "this version was already applied with other content";
const TIE: &str = "the key's last record came from another partition, topic or source server with the same timestamp, \
                   so neither is known to be newer";
const DELETED_SINCE: &str =
    "its key was deleted while it was held, and that delete may be the newer of the two";
const SAME_VERSION_AS_DELETE: &str = "it follows a delete with the same version, so it may create the row anew or be an \
    older copy. `version: [offset]` orders a flattened topic";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// It is next, unless its key's queue has something before it.
    Apply,
    Early,
    Skip(Outcome),
    /// Only an operator can decide.
    Refer(Reason, String),
}

pub(super) fn conflict(why: &str) -> Verdict {
    Verdict::Refer(Reason::Conflict, why.to_owned())
}

/// For two marks of one version.
fn again(mark: &AppliedVersion, applied: &AppliedVersion) -> Verdict {
    match mark.content == applied.content {
        true => Verdict::Skip(Outcome::Duplicate),
        false if applied.is_seed() => Verdict::Skip(Outcome::Stale),
        false => conflict(OTHER_CONTENT),
    }
}

pub(super) fn latest(mark: &AppliedVersion, applied: Option<&AppliedVersion>) -> Verdict {
    let Some(applied) = applied else { return Verdict::Apply };
    match mark.compare(applied) {
        Some(Greater) => Verdict::Apply,
        Some(Equal) => again(mark, applied),
        Some(Less) => Verdict::Skip(Outcome::Stale),
        None => conflict(TIE),
    }
}

/// A tombstone with no version is ordered by its offset, and counts as a delete at the highest
/// version before it, applied or failed, so that neither can bring the row back. While records are
/// `queued` before it, they may yet give it something to delete. A seed is not known to be before it.
pub(super) fn tombstone<'a>(
    record: &Record,
    applied: Option<&'a AppliedVersion>,
    failed: impl Iterator<Item = &'a AppliedVersion>,
    queued: bool,
) -> (AppliedVersion, Verdict) {
    let mut mark = AppliedVersion::versionless(record, Version::default());
    let failed_before = failed.filter(|failed| failed.compare_arrival(&mark) == Some(Less));
    let highest = applied
        .filter(|applied| !applied.is_seed())
        .into_iter()
        .chain(failed_before)
        .cloned()
        .reduce(AppliedVersion::later);
    mark.version = highest.map(|highest| highest.version).unwrap_or_default();

    let Some(applied) = applied else { return (mark, Verdict::Apply) };
    let verdict = match mark.compare_arrival(applied) {
        Some(Less) => Verdict::Skip(Outcome::Stale),
        Some(Equal) => Verdict::Skip(Outcome::Duplicate),
        _ if !queued && mark.compare(applied) == Some(Equal) => Verdict::Skip(Outcome::Duplicate),
        Some(Greater) => Verdict::Apply,
        None => conflict(TIE),
    };
    (mark, verdict)
}

/// For an upsert with a higher version than the delete that its key has `applied`. A tombstone with no version
/// deletes what was read before it, even a record that it could not count, such as one that `was_unread` then.
pub(super) fn before_tombstone(
    mark: &AppliedVersion,
    applied: &AppliedVersion,
    was_unread: bool,
) -> Option<Verdict> {
    let is_by_offset = applied.by_offset || applied.version == Version::default();
    match mark.compare_arrival(applied) {
        _ if applied.content.is_some() || mark.content.is_none() => None,
        Some(Less) if is_by_offset && (was_unread || mark.log == applied.log) => {
            Some(Verdict::Skip(Outcome::Stale))
        }
        // Format 1 doesn't say whether a delete had a version of its own.
        Some(Less) | None if was_unread => Some(conflict(DELETED_SINCE)),
        _ => None,
    }
}

/// For an upsert whose version is not above that of the delete that its key has `applied`. In a change stream the
/// partition's order is the row's own, so one that is read after the delete may create the row anew.
pub(super) fn after_delete(
    record: &Record,
    mark: &AppliedVersion,
    applied: &AppliedVersion,
) -> Option<Verdict> {
    let context = record.context.as_ref()?;
    if applied.content.is_some() || mark.content.is_none() || !applied.is_earlier_in_partition(mark) {
        return None;
    }
    if context.creates && applied.by_offset {
        return Some(Verdict::Apply);
    }
    (context.has_delete_flag && mark.version == applied.version).then(|| conflict(SAME_VERSION_AS_DELETE))
}

/// `pruned` is the last of the key's receipts that was pruned.
pub(super) fn every(
    mark: &AppliedVersion,
    applied: Option<&AppliedVersion>,
    has_receipt: bool,
    pruned: Option<&AppliedVersion>,
) -> Verdict {
    let Some(applied) = applied else { return Verdict::Apply };
    match mark.compare(applied) {
        Some(Greater) => Verdict::Apply,
        Some(Equal) => again(mark, applied),
        Some(Less) => late(mark, applied, has_receipt, pruned),
        None => seen(mark, has_receipt, pruned).unwrap_or_else(|| conflict(TIE)),
    }
}

/// For a record in `every` that is older than what its key has applied.
pub(super) fn late(
    mark: &AppliedVersion,
    applied: &AppliedVersion,
    has_receipt: bool,
    pruned: Option<&AppliedVersion>,
) -> Verdict {
    seen(mark, has_receipt, pruned).unwrap_or_else(|| {
        Verdict::Refer(Reason::Late, format!("version {} was applied before it", applied.version))
    })
}

fn seen(mark: &AppliedVersion, has_receipt: bool, pruned: Option<&AppliedVersion>) -> Option<Verdict> {
    let is_pruned = pruned.is_some_and(|pruned| mark.compare(pruned) != Some(Greater));
    has_receipt.then_some(Outcome::Duplicate).or(is_pruned.then_some(Outcome::Stale)).map(Verdict::Skip)
}

pub(super) fn sequence(mark: &AppliedVersion, applied: Option<&AppliedVersion>, first: i64) -> Verdict {
    match (number(&mark.version).cmp(&next_number(applied, first)), applied) {
        (Greater, _) => Verdict::Early,
        (Equal, _) => Verdict::Apply,
        (Less, Some(applied)) if mark.version == applied.version || applied.is_seed() => again(mark, applied),
        (Less, _) => Verdict::Skip(Outcome::Duplicate),
    }
}

/// The version that a sequence waits for.
pub(super) fn next_number(applied: Option<&AppliedVersion>, first: i64) -> i128 {
    applied.map_or(first.into(), |applied| number(&applied.version) + 1)
}

/// The contract of a sequence has one integer version.
pub(super) fn number(version: &Version) -> i128 {
    match version.0[..] {
        [Part::Integer(number)] => number,
        _ => 0,
    }
}
