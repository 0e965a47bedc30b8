//! Orders deletes that have no version, and upserts of a deleted key.
//!
//! A tombstone is a Kafka record with a null value. There are three kinds of delete:
//!
//! | kind | example | version in the guard row | `by_offset` | `flagged` |
//! | --- | --- | --- | --- | --- |
//! | versioned | a tombstone under `version: [offset]` | its own | false | false |
//! | flagged | a flattened row with `__deleted: true` | its own | false | true |
//! | versionless | a tombstone under `version: [value.version]` | the highest before it | true | false |
//!
//! In this file, `tombstone` is always the versionless kind. It is ordered by its offset. It counts as a delete at
//! the highest version that was read before it, so that no copy of an earlier upsert can bring the row back.
//! For one key in mode `latest`:
//!
//! | offset | record | result | guard row afterwards |
//! | --- | --- | --- | --- |
//! | 10 | upsert 5 | applied | upsert at 5 |
//! | 11 | upsert 7 | held as `failed` | upsert at 5 |
//! | 12 | tombstone | applied, and releases offset 11 | delete at 7, `by_offset` |
//! | 13 | copy of upsert 7 | stale | delete at 7, `by_offset` |
//! | 14 | upsert 8 | applied | upsert at 8 |
//!
//! A tombstone counts only applied and `failed` versions. If offset 11 is held as `invalid` or `conflict`, it is
//! "uncounted", and the delete is at 5. If an operator then retries it, [`upsert_above_delete`] finds it stale by
//! its offset, and [`extend_delete`] raises the delete to 7.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::verdict::{TIE, Verdict};
use super::{AppliedChange, AppliedVersion};
use crate::{Record, Version};

const DELETED_WHILE_HELD: &str = "its key was deleted while it was held, and the delete may be newer than it";
const SAME_VERSION_AS_DELETE: &str = "it follows a delete with the same version, so it may create the row again or be \
    an older copy. To order a flattened topic, use `version: [offset]`";

/// The version that a tombstone counts as: the highest before it, whether that was applied or has `failed`.
pub(super) fn tombstone_version<'a>(
    record: &Record,
    applied: Option<&'a AppliedVersion>,
    failed: impl Iterator<Item = &'a AppliedVersion>,
) -> AppliedVersion {
    let tombstone = AppliedVersion::versionless_delete(record, Version::default());
    // A seed has no offset, so it may be from after the tombstone.
    let applied = applied.filter(|applied| !applied.is_seed() || applied.is_kept_out());
    let failed_before = failed.filter(|failed| failed.compare_arrival(&tombstone) == Some(Less));
    let highest = applied.into_iter().chain(failed_before).cloned().reduce(AppliedVersion::later);
    AppliedVersion { version: highest.map(|highest| highest.version).unwrap_or_default(), ..tombstone }
}

/// A tombstone for a key that is already deleted is a duplicate, unless it `is_behind_queue`: the queued
/// records may create the row again.
pub(super) fn tombstone_verdict(
    tombstone: &AppliedVersion,
    applied: Option<&AppliedVersion>,
    is_behind_queue: bool,
) -> Verdict {
    let Some(applied) = applied else { return Verdict::Apply };
    match tombstone.compare_arrival(applied) {
        Some(Less) => Verdict::STALE,
        Some(Equal) => Verdict::DUPLICATE,
        _ if !is_behind_queue && tombstone.compare_with_tiebreaks(applied) == Some(Equal) => {
            Verdict::DUPLICATE
        }
        Some(Greater) => Verdict::Apply,
        None => Verdict::conflict(TIE),
    }
}

/// The new applied version of a deleted key, if it must change because a record of the key was discarded.
///
/// A later tombstone moves the delete's offset forward, and an upsert from before the delete raises the delete's
/// version. Without this, a copy of a discarded upsert could bring the row back. A raised version is not
/// the delete's own, so the delete becomes `by_offset`.
pub(super) fn extend_delete(discarded: &AppliedVersion, applied: &AppliedVersion) -> Option<AppliedVersion> {
    let AppliedChange::Delete { flagged, .. } = applied.change else { return None };
    if discarded.change.is_by_offset() && discarded.compare_arrival(applied) == Some(Greater) {
        return Some(discarded.clone());
    }
    let is_higher = discarded.version.compare(&applied.version) == Some(Greater);
    (is_higher && discarded.version.source_position().is_none()).then(|| AppliedVersion {
        version: discarded.version.clone(),
        change: AppliedChange::Delete { by_offset: true, flagged },
        ..applied.clone()
    })
}

/// For an upsert with a higher version than the applied `delete`. `None` means that the upsert is newer.
///
/// A tombstone deletes everything that was read before it, including a record whose version it could not count.
/// `was_uncounted` says that the upsert was held as `invalid` or `conflict`, which a tombstone doesn't count.
pub(super) fn upsert_above_delete(
    upsert: &AppliedVersion,
    delete: &AppliedVersion,
    was_uncounted: bool,
) -> Option<Verdict> {
    let is_by_offset = delete.change.is_by_offset() || delete.version == Version::default();
    match upsert.compare_arrival(delete) {
        Some(Less) if is_by_offset && (was_uncounted || upsert.log == delete.log) => Some(Verdict::STALE),
        // A guard row in store format 1 doesn't say whether its delete had a version of its own.
        Some(Less) | None if was_uncounted => Some(Verdict::conflict(DELETED_WHILE_HELD)),
        _ => None,
    }
}

/// For an upsert whose version is not higher than that of the applied `delete`. `None` leaves it to the versions.
///
/// In a change stream, a row's changes are in order in their partition. So an upsert that is read after the
/// delete may create the row again, with a version that starts over.
pub(super) fn upsert_not_above_delete(
    record: &Record,
    upsert: &AppliedVersion,
    delete: &AppliedVersion,
) -> Option<Verdict> {
    let context = record.context.as_ref()?;
    if !delete.is_earlier_in_partition(upsert) {
        return None;
    }
    if context.creates && delete.change.is_by_offset() {
        return Some(Verdict::Apply);
    }
    (context.has_delete_flag && upsert.version == delete.version)
        .then(|| Verdict::conflict(SAME_VERSION_AS_DELETE))
}

/// Whether `upsert` creates the row again after `applied`, with a version that starts over. If the delete only marked
/// the row, the row still has its old version, which must not keep the upsert out.
pub(super) fn restarts_version(upsert: &AppliedVersion, applied: &AppliedVersion) -> bool {
    let is_higher = upsert.version.compare(&applied.version) == Some(Greater);
    !upsert.is_delete()
        && applied.change.is_by_offset()
        && (!is_higher || applied.version == Version::default())
}
