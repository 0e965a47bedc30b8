//! What an operator does to keys from outside their stream: seeds their guard rows, or writes them again.

use std::cmp::Ordering::{Equal, Greater};
use std::collections::{BTreeMap, HashMap};

use super::{Admission, Admitted, AppliedVersion, Disposition, GuardRow, Verdicts, Writes};
use crate::guard::held::Reason;
use crate::guard::{Entry, LastAttempt};
use crate::record::{Body, Change};
use crate::{Key, Outcome, Record, Version};

/// Raises each key's row to the version that a table shows. No row is lowered.
pub fn seed(versions: &BTreeMap<Key, Version>, mut rows: HashMap<Key, GuardRow>) -> Writes {
    let mut writes = Writes::default();
    for (key, version) in versions {
        let applied = Some(AppliedVersion::seed(version.clone()));
        match rows.remove(key) {
            None => writes.created.push((key.clone(), GuardRow { applied, ..GuardRow::default() })),
            Some(row)
                if row.applied.as_ref().is_none_or(|old| version.compare(&old.version) == Some(Greater)) =>
            {
                writes.changed.push((key.clone(), GuardRow { applied, ..row }));
            }
            Some(_) => {}
        }
    }
    writes
}

/// Admits again the records that are their keys' current versions, in mode `latest`, and moves no row.
/// The others are `stale`. One that the plugin rejects counts as held, though nothing is saved of it.
pub fn replay<'a>(entries: &'a [Entry], mut rows: HashMap<Key, GuardRow>) -> Verdicts<'a> {
    let mut verdicts = Verdicts::default();
    for (place, entry @ Entry { record, .. }) in entries.iter().enumerate() {
        let Body::Valid { key, change, .. } = &record.body else {
            verdicts.dispositions.push(Disposition::Done(Outcome::Ignored));
            continue;
        };
        // A key with a queue is about to move on, and may have a call under way.
        let applied = rows.get(key).filter(|row| !row.has_queue).and_then(|row| row.applied.as_ref());
        let current =
            applied.filter(|applied| is_current(record, change, applied)).map(|mark| mark.version.clone());
        let disposition = match (current, entry.last_attempt.as_deref()) {
            (None, _) => Disposition::Done(Outcome::Stale),
            (Some(_), _) if let Some(why) = record.objection() => {
                verdicts.held(entry, Some(key), Reason::Invalid, why)
            }
            (Some(_), Some(LastAttempt::Rejected(why) | LastAttempt::Parked { why, .. })) => {
                verdicts.held(entry, Some(key), Reason::Failed, why)
            }
            (Some(version), _) => {
                rows.remove(key);
                let pass = Admission {
                    key: key.clone(),
                    version,
                    operation: change.operation(),
                    forced: false,
                    shares_version: false,
                    repeat: false,
                };
                verdicts.admitted.push(Admitted { entry: place, record, pass });
                Disposition::Done(Outcome::Applied)
            }
        };
        verdicts.dispositions.push(disposition);
    }
    verdicts.admitted.sort_by(|a, b| a.key().cmp(b.key()));
    verdicts
}

fn is_current(record: &Record, change: &Change, applied: &AppliedVersion) -> bool {
    let is_at = |version: &Version| version.compare(&applied.version) == Some(Equal);
    match change {
        Change::Upsert { version, content, .. } => {
            is_at(version) && (applied.content == Some(*content) || applied.is_seed())
        }
        Change::Delete { version: Some(version), .. } => {
            is_at(version) && (applied.content.is_none() || change.is_flagged_row(applied.content))
        }
        Change::Delete { version: None, .. } => {
            (applied.content, applied.log, applied.offset)
                == (None, record.message.log.id, record.message.offset)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{contract, entries, identify, message};
    use crate::guard::order::{self, Verdict};
    use crate::record::version::Part;

    fn version(number: i128) -> Version {
        Version::from_iter([Part::Integer(number)])
    }

    fn mark(record: &Record) -> AppliedVersion {
        let Body::Valid { change: Change::Upsert { version, content, .. }, .. } = &record.body else {
            panic!()
        };
        AppliedVersion::new(record, version.clone(), Some(*content))
    }

    #[test]
    fn a_seed_only_raises() {
        let row = |number| GuardRow {
            applied: Some(AppliedVersion::seed(version(number))),
            has_queue: true,
            has_failed: false,
        };
        let rows =
            [("lower", 4), ("equal", 5), ("higher", 6)].map(|(key, number)| (Key::new(&[key]), row(number)));
        let versions = ["lower", "equal", "higher", "new"].map(|key| (Key::new(&[key]), version(5)));
        let writes = seed(&versions.into(), rows.into());
        assert_eq!((writes.changed, writes.created.len()), (vec![(Key::new(&["lower"]), row(5))], 1));
    }

    #[test]
    fn a_seeds_own_version_is_stale_but_can_be_deleted() {
        let (seed, stale) = (AppliedVersion::seed(version(5)), Verdict::Skip(Outcome::Stale));
        let upsert = mark(&entries(&[r#"{"id":1,"v":5}"#.into()])[0].record);
        assert_eq!(order::latest(&upsert, Some(&seed)), stale);
        assert_eq!(order::every(&upsert, Some(&seed), false, None), stale);
        assert_eq!(
            order::sequence(&AppliedVersion { version: version(2), ..upsert.clone() }, Some(&seed), 1),
            stale
        );
        assert_eq!(
            order::latest(&AppliedVersion { content: None, ..upsert.clone() }, Some(&seed)),
            Verdict::Apply
        );

        // The row may have been made anew since this tombstone, by the very version that is seeded.
        let tombstone = identify(&contract(&["key"], &["value.v"]), message(0, 0, 0, None));
        let (deleted, verdict) = order::tombstone(&tombstone, Some(&seed), std::iter::empty(), false);
        assert_eq!((verdict, order::latest(&upsert, Some(&deleted))), (Verdict::Apply, Verdict::Apply));
    }

    #[test]
    fn a_replay_admits_each_keys_current_record_once() {
        let values = [(1, 1, 0), (1, 2, 9), (1, 2, 0), (1, 2, 0), (1, 3, 0), (2, 1, 0), (3, 1, 0)];
        let entries = entries(&values.map(|(id, v, x)| format!(r#"{{"id":{id},"v":{v},"x":{x}}}"#)));
        let row = |place: usize, has_queue| GuardRow {
            applied: Some(mark(&entries[place].record)),
            has_queue,
            has_failed: false,
        };
        let verdicts =
            replay(&entries, [(Key::new(&["1"]), row(2, false)), (Key::new(&["2"]), row(5, true))].into());
        assert_eq!(verdicts.admitted.iter().map(Admitted::entry).collect::<Vec<_>>(), [2]);
    }
}
