//! `keylane replay`: gives the plugin each key's current record again, to repair a target in mode `latest`.

use std::cmp::Ordering::Equal;

use super::held::{Reason, StoredHeldRow};
use super::{
    Admission, Admitted, AppliedChange, AppliedVersion, Disposition, Entry, Fence, GuardRow, Judgement,
    LastAttempt, Snapshot,
};
use crate::record::{Body, Change};
use crate::{Outcome, Record, Version};

/// Admits each record that is its key's applied version, and counts the other records as stale.
///
/// A record that the plugin rejects is counted as held, but gets no held row. Nothing is written to the store but
/// fences: if `is_fenced`, one transaction gives a record a new fence and defers it, and the next one admits it. A
/// fence that was sent and then rolled back could be given to the key's next record.
///
/// For an external plugin, `snapshot` must have the keys' `lost` rows. [`GuardRow::has_lost`] outlasts a `held skip`.
pub fn replay(entries: &[Entry], mut snapshot: Snapshot, is_fenced: bool) -> Judgement<'_> {
    let mut judgement = Judgement::default();
    for (index, entry) in entries.iter().enumerate() {
        let disposition = match snapshot.forget_rules.cover(&entry.record) {
            true => Disposition::Done(Outcome::Ignored),
            false => replay_entry(index, entry, &mut snapshot, is_fenced, &mut judgement),
        };
        judgement.dispositions.push(disposition);
    }
    judgement.admitted.sort_by(|a, b| a.key().cmp(b.key()));
    judgement.writes.guard_updates.sort_by(|(a, _), (b, _)| a.cmp(b));
    judgement
}

fn replay_entry<'a>(
    index: usize,
    entry: &'a Entry,
    snapshot: &mut Snapshot,
    is_fenced: bool,
    judgement: &mut Judgement<'a>,
) -> Disposition {
    let record = &entry.record;
    let Body::Valid { key, change, .. } = &record.body else { return Disposition::Done(Outcome::Ignored) };
    // A key that has a queue, a pending record or a lost one may have a newer version in the target.
    let is_lost =
        |held: &StoredHeldRow| held.columns.reason == Reason::Lost && held.columns.status().is_open();
    let has_lost = snapshot.related_held_rows.get(key).is_some_and(|rows| rows.iter().any(is_lost));
    let row = snapshot.rows.get(key).filter(|row| !row.has_queue && row.pending.is_none() && !has_lost);
    let applied =
        row.and_then(|row| row.applied.as_ref()).filter(|applied| is_applied_record(record, change, applied));
    let Some((row, applied)) = row.zip(applied) else { return Disposition::Done(Outcome::Stale) };
    if let Some(error) = record.invalid_reason() {
        return judgement.report_held(entry, Some(key), Reason::Invalid, error);
    }
    if let Some(LastAttempt::Rejected(error) | LastAttempt::MoveToStore { error, .. }) =
        entry.last_attempt.as_deref()
    {
        return judgement.report_held(entry, Some(key), Reason::Failed, error);
    }
    if is_fenced && (!entry.was_deferred || row.fence <= entry.refused) {
        let fence = match Fence::next(row.fence, snapshot.fence_floor, entry.refused, snapshot.now) {
            Ok(fence) => Some(fence),
            Err(error) => return judgement.report_held(entry, Some(key), Reason::Failed, &error),
        };
        judgement.writes.guard_updates.push((key.clone(), GuardRow { fence, ..row.clone() }));
        snapshot.rows.remove(key);
        return Disposition::Deferred;
    }
    let admission = Admission {
        key: key.clone(),
        version: applied.version.clone(),
        operation: change.operation(),
        forced: false,
        shares_version: false,
        repeat: false,
        overwrites_target: row.overwrites_target,
        fence: row.fence.filter(|_| is_fenced),
        claimed_row: None,
    };
    judgement.admitted.push(Admitted { entry: index, record, admission });
    // Without the row, later copies of the record in this batch are stale.
    snapshot.rows.remove(key);
    Disposition::Done(Outcome::Applied)
}

pub(super) fn is_applied_record(record: &Record, change: &Change, applied: &AppliedVersion) -> bool {
    let is_applied = |version: &Version| version.compare(&applied.version) == Some(Equal);
    match change {
        Change::Upsert { version, content, .. } => {
            is_applied(version) && (applied.change == AppliedChange::Upsert(*content) || applied.is_seed())
        }
        Change::Delete { version: Some(version), .. } => {
            is_applied(version) && (applied.is_delete() || applied.is_upsert_of_flagged_row(change))
        }
        Change::Delete { version: None, .. } => {
            applied.is_delete()
                && applied.log == record.message.log.id
                && applied.offset == record.message.offset
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;
    use crate::fixtures::entries;

    fn applied_version(record: &Record) -> AppliedVersion {
        let Body::Valid { change: Change::Upsert { version, content, .. }, .. } = &record.body else {
            panic!("not an upsert: {record:?}")
        };
        AppliedVersion::upsert(record, version.clone(), *content)
    }

    #[test]
    fn a_replay_admits_each_keys_current_record_once() {
        let values = [(1, 1, 0), (1, 2, 9), (1, 2, 0), (1, 2, 0), (1, 3, 0), (2, 1, 0), (3, 1, 0)];
        let entries = entries(&values.map(|(id, v, x)| format!(r#"{{"id":{id},"v":{v},"x":{x}}}"#)));
        let row = |index: usize, has_queue| GuardRow {
            applied: Some(applied_version(&entries[index].record)),
            has_queue,
            ..GuardRow::default()
        };
        let rows = [(Key::new(&["1"]), row(2, false)), (Key::new(&["2"]), row(5, true))].into();
        let judgement = replay(&entries, Snapshot { rows, ..Snapshot::default() }, false);
        assert_eq!(judgement.admitted.iter().map(Admitted::entry).collect::<Vec<_>>(), [2]);
    }
}
