//! The rules of `latest` for one key.
//!
//! Records are judged one by one in the order that they arrived, so that the guard row and the held
//! records never depend on where batches begin and end. Superseding only spares the plugin work
//! whose result a later record of the batch overwrites.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::{Admitted, GuardRow, Mark, OnConflict, Verdicts, Writes};
use crate::batch::Entry;
use crate::held::{Failed, HeldId, Reason};
use crate::record::{Body, Change};
use crate::{Key, Message, Outcome, Version};

const OTHER_CONTENT: &str = "this version was already applied with other content";
const TIE: &str = "the key's last record came from another partition or topic with the same timestamp, \
                   so neither is known to be newer";

enum Verdict {
    Apply,
    Skip(Outcome),
    Conflict(&'static str),
}

pub(super) struct KeyGuard<'a> {
    key: &'a Key,
    stored: Option<GuardRow>,
    applied: Option<Mark>,
    failed: Vec<Failed>,
    on_conflict: OnConflict,
}

impl<'a> KeyGuard<'a> {
    pub fn new(key: &'a Key, stored: Option<GuardRow>, failed: Vec<Failed>, on_conflict: OnConflict) -> Self {
        Self {
            key,
            applied: stored.as_ref().and_then(|row| row.applied.clone()),
            stored,
            failed,
            on_conflict,
        }
    }

    /// Judges the key's next record, which is at `place` among the entries.
    pub fn judge(
        &mut self,
        place: usize,
        entry: &'a Entry,
        change: &Change,
        verdicts: &mut Verdicts<'a>,
    ) -> Outcome {
        let record = &entry.record;
        let (mark, verdict) = match change {
            Change::Upsert { version, content, .. } => {
                self.by_version(Mark::new(&record.message, version.clone(), Some(*content)))
            }
            Change::Delete { version: Some(version) } => {
                self.by_version(Mark::new(&record.message, version.clone(), None))
            }
            Change::Delete { version: None } => self.by_arrival(&record.message),
        };
        match (verdict, &entry.rejected) {
            (Verdict::Skip(outcome), _) => outcome,
            (Verdict::Conflict(_), _) if self.on_conflict == OnConflict::Skip => Outcome::Duplicate,
            (Verdict::Conflict(why), _) => {
                verdicts.hold(record, Some(self.key), Reason::Conflict, why, Some(mark))
            }
            (Verdict::Apply, Some(error)) => {
                self.failed.push(Failed { id: HeldId::of(record), mark: mark.clone() });
                verdicts.hold(record, Some(self.key), Reason::Failed, error, Some(mark))
            }
            (Verdict::Apply, None) => {
                // Only the last admitted record is dropped, again and again. An earlier one may
                // create the row that a partial update after it needs.
                while let Some(older) =
                    verdicts.admitted.pop_if(|older| older.key == self.key && supersedes(change, older))
                {
                    verdicts.outcomes[older.entry] = Outcome::Superseded;
                }
                let (version, operation) = (mark.version.clone(), mark.operation());
                verdicts.admitted.push(Admitted { entry: place, record, key: self.key, version, operation });
                self.advance(mark, &mut verdicts.writes);
                Outcome::Applied
            }
        }
    }

    fn by_version(&self, mark: Mark) -> (Mark, Verdict) {
        let Some(applied) = &self.applied else { return (mark, Verdict::Apply) };
        let verdict = match mark.compare(applied) {
            Some(Greater) => Verdict::Apply,
            Some(Equal) if mark.content == applied.content => Verdict::Skip(Outcome::Duplicate),
            Some(Equal) => Verdict::Conflict(OTHER_CONTENT),
            Some(Less) => Verdict::Skip(Outcome::Stale),
            None => Verdict::Conflict(TIE),
        };
        (mark, verdict)
    }

    /// A tombstone with no version is ordered by its offset, and counts as a delete at the highest
    /// version before it, applied or failed, so that neither can bring the row back.
    fn by_arrival(&self, message: &Message) -> (Mark, Verdict) {
        let mut mark = Mark::new(message, Version::default(), None);
        let failed_before = self
            .failed
            .iter()
            .map(|failed| &failed.mark)
            .filter(|failed| failed.compare_arrival(&mark) == Some(Less));
        let highest = self
            .applied
            .iter()
            .chain(failed_before)
            .reduce(|a, b| if b.compare(a) == Some(Greater) { b } else { a });
        mark.version = highest.map(|highest| highest.version.clone()).unwrap_or_default();

        let Some(applied) = &self.applied else { return (mark, Verdict::Apply) };
        let verdict = match mark.compare_arrival(applied) {
            Some(Less) => Verdict::Skip(Outcome::Stale),
            _ if mark.compare(applied) == Some(Equal) => Verdict::Skip(Outcome::Duplicate),
            Some(Equal) => Verdict::Skip(Outcome::Duplicate),
            Some(Greater) => Verdict::Apply,
            None => Verdict::Conflict(TIE),
        };
        (mark, verdict)
    }

    /// Moves the key to `mark`, and releases the failed records that it has thereby passed or done.
    fn advance(&mut self, mut mark: Mark, writes: &mut Writes) {
        mark.timestamp = mark.timestamp.max(self.applied.as_ref().and_then(|applied| applied.timestamp));
        let passed = |failed: &mut Failed| match failed.mark.compare(&mark) {
            Some(Less) => true,
            Some(Equal) => failed.mark.content == mark.content,
            Some(Greater) | None => false,
        };
        writes.released.extend(self.failed.extract_if(.., passed).map(|failed| failed.id));
        self.applied = Some(mark);
    }

    pub fn finish(self, writes: &mut Writes) {
        let row = GuardRow { applied: self.applied, has_failed: !self.failed.is_empty() };
        match self.stored {
            None => writes.created.push((self.key.clone(), row)),
            Some(stored) if stored != row => writes.changed.push((self.key.clone(), row)),
            Some(_) => {}
        }
    }
}

/// A delete supersedes anything. An upsert supersedes only an upsert whose fields it all has.
fn supersedes(newer: &Change, older: &Admitted<'_>) -> bool {
    match (newer, &older.record.body) {
        (Change::Delete { .. }, _) => true,
        (
            Change::Upsert { fields, .. },
            Body::Valid { change: Change::Upsert { fields: theirs, .. }, .. },
        ) => fields.covers(theirs),
        (Change::Upsert { .. }, _) => false,
    }
}
