//! One key's records, and where each stands in relation to the key's guard row.

use std::cmp::Ordering::{Equal, Less};
use std::collections::{HashMap, HashSet};

use super::{Evidence, Expectation, Step};
use crate::guard::forget::ForgetRules;
use crate::guard::held::{HeldColumns, Reason, RecordAddress, State, StoredHeldRow};
use crate::guard::replay::is_applied_record;
use crate::guard::{Admission, Admitted, AppliedVersion, Entry, Snapshot};
use crate::record::version::Part;
use crate::record::{Body, Change, Operation};
use crate::{Key, Offset, Record, Version};

/// Of a key's unread records, only this many of the newest count as alternatives.
const MAX_UNREAD_ALTERNATIVES: usize = 64;

pub(super) struct KeyRecords<'a, 's> {
    pub key: &'a Key,
    /// The whole batch.
    entries: &'a [Entry],
    /// The key's records that `guard forget` has not ruled out, by index, each with its held row if it has one.
    records: Vec<(usize, Option<&'s HeldColumns>)>,
    /// The record that the guard row describes.
    current: Option<usize>,
    evidence: Evidence<'s>,
}

impl<'a, 's> KeyRecords<'a, 's> {
    pub fn group(
        entries: &'a [Entry],
        held_rows: &'s [StoredHeldRow],
        forget_rules: &ForgetRules,
        evidence: Evidence<'s>,
    ) -> Vec<Self> {
        let by_address: HashMap<_, _> = held_rows.iter().map(|row| (&row.address, &row.columns)).collect();
        let offsets: HashSet<Offset> = held_rows.iter().map(|row| row.address.offset).collect();
        let held_row = |record: &Record| match offsets.contains(&record.message.offset) {
            true => by_address.get(&RecordAddress::of(record)).copied(),
            false => None,
        };
        let mut keys: Vec<Self> = Vec::new();
        for (index, Entry { record, .. }) in entries.iter().enumerate() {
            let Some(key) = record.lane() else { continue };
            if keys.last().is_none_or(|last| last.key != key) {
                keys.push(Self { key, entries, records: Vec::new(), current: None, evidence });
            }
            if let Some(last) = keys.last_mut().filter(|_| !forget_rules.cover(record)) {
                last.records.push((index, held_row(record)));
            }
        }
        keys
    }

    /// If the target's version column kept the key's last record out, the guard row counts as empty. The key's
    /// records are then missed, and a repair gives the guard row the content that it lacks.
    pub fn reopen_if_kept_out(&self, snapshot: &mut Snapshot) {
        if let Some(row) = snapshot.rows.get_mut(self.key) {
            row.applied.take_if(|applied| {
                applied.is_kept_out()
                    && self
                        .never_held()
                        .any(|index| is_at(self.record(index), applied) && self.is_passed(index))
            });
        }
    }

    /// The records beyond the guard row that the consumer group has passed.
    pub fn passed(&self, applied: Option<&AppliedVersion>) -> Vec<usize> {
        self.beyond(applied).filter(|&index| self.is_passed(index)).collect()
    }

    /// The records beyond the guard row that the consumer group may not have read.
    pub fn unread(&self, applied: Option<&AppliedVersion>) -> Vec<usize> {
        self.beyond(applied).filter(|&index| !self.is_passed(index)).collect()
    }

    pub fn find_current(&mut self, applied: Option<&AppliedVersion>) {
        let indexes = self.records.iter().map(|(index, _)| *index);
        self.current = applied.and_then(|applied| current(self.entries, indexes, applied));
    }

    /// The records that may have been applied before the current record, followed by that record. It is empty if
    /// there are no such records.
    pub fn up_to_current(&self) -> Vec<usize> {
        let Some(current) = self.current else { return Vec::new() };
        let may_be_applied = |held: Option<&HeldColumns>| {
            held.is_none_or(|held| held.state == State::Released && self.evidence.includes_released)
        };
        let earlier = self.records.iter().filter(|(index, held)| {
            may_be_applied(*held) && precedes(self.record(*index), self.record(current))
        });
        let mut indexes: Vec<usize> = earlier.map(|(index, _)| *index).collect();
        if !indexes.is_empty() {
            indexes.push(current);
        }
        indexes
    }

    /// `chain` is what the guard admits of [`Self::up_to_current`].
    pub fn expectation(
        &self,
        applied: &AppliedVersion,
        mut chain: Vec<usize>,
        missed: &[usize],
    ) -> Expectation<'a> {
        let Some(current) = self.current else {
            // The target may mark the row instead of deleting it.
            let may_be_marked =
                applied.change.is_flagged() || (applied.is_delete() && self.evidence.rules.soft_deletes);
            return match self.never_held().next() {
                Some(other) if !may_be_marked => {
                    Expectation::Presence { exists: !applied.is_delete(), other: self.admit(other) }
                }
                _ => Expectation::Unknown,
            };
        };
        let ends_with_current = chain.last() == Some(&current);
        // A second tombstone is a duplicate, and yet the guard row moves to it.
        let is_delete = |index: usize| matches!(change_of(self.record(index)), Some(Change::Delete { .. }));
        let repeats_delete = is_delete(current) && chain.last().is_some_and(|last| is_delete(*last));
        if !ends_with_current {
            chain.push(current);
        }
        let is_order_known = (ends_with_current || repeats_delete) && self.is_order_known(&applied.version);
        let step = |index: usize| Step {
            admitted: self.admit(index),
            is_certain: is_order_known || index == current || missed.contains(&index),
        };
        let mut steps: Vec<Step<'a>> = without_covered(self.entries, chain).into_iter().map(step).collect();

        // At the applied version, other content stays a conflict unless an operator forces it.
        let is_forced = |index: &usize| {
            let version = version_of(self.record(*index));
            *index != current
                && version.is_some_and(|version| version.compare(&applied.version) == Some(Equal))
        };
        let forced = self.closed_conflicts().filter(is_forced);
        steps.extend(forced.map(|index| Step { admitted: self.admit(index), is_certain: true }));
        Expectation::Records(steps)
    }

    pub fn alternatives(&self, applied: Option<&AppliedVersion>, is_pending: bool) -> Vec<Admitted<'a>> {
        let unread = if is_pending { self.unread(applied) } else { Vec::new() };
        let newest = unread.into_iter().rev().take(MAX_UNREAD_ALTERNATIVES);
        newest.chain(self.closed_conflicts()).map(|index| self.admit(index)).collect()
    }

    pub fn is_held(&self, applied: Option<&AppliedVersion>) -> bool {
        self.records.iter().any(|(index, held)| {
            let versions = version_of(self.record(*index)).zip(applied);
            held.is_some_and(|held| held.state != State::Released)
                && versions.is_none_or(|(version, applied)| version.compare(&applied.version) != Some(Less))
        })
    }

    pub fn is_complete(&self) -> bool {
        let Evidence { logs, was_seeded, condensed, .. } = self.evidence;
        let is_whole = |record: &Record| logs.get(&record.message.log.id).is_some_and(|log| log.is_whole);
        !was_seeded
            && !condensed.contains(self.key)
            && self.records.iter().all(|(index, _)| is_whole(self.record(*index)))
    }

    /// Whether judging the key's records again gives the verdicts that the pipeline gave. A record that is gone
    /// can't have made a later record stale if versions are positions in a log.
    fn is_order_known(&self, version: &Version) -> bool {
        let log_of = |index: usize| self.record(index).message.log.id;
        let is_position = matches!(version.0.first(), Some(Part::Position(_) | Part::Source(_)));
        self.records.windows(2).all(|pair| log_of(pair[0].0) == log_of(pair[1].0))
            && self.records.iter().all(|(_, held)| held.is_none_or(|held| held.state != State::Released))
            && !self.evidence.condensed.contains(self.key)
            && (is_position || self.is_complete())
    }

    /// The records with no held row that are not before the applied record in its partition.
    fn beyond(&self, applied: Option<&AppliedVersion>) -> impl Iterator<Item = usize> {
        self.never_held().filter(move |&index| {
            let message = &self.record(index).message;
            applied.is_none_or(|applied| applied.log != message.log.id || applied.offset < message.offset)
        })
    }

    fn never_held(&self) -> impl Iterator<Item = usize> {
        self.records.iter().filter(|(_, held)| held.is_none()).map(|(index, _)| *index)
    }

    fn closed_conflicts(&self) -> impl Iterator<Item = usize> {
        let is_closed = |held: &HeldColumns| held.state == State::Released && held.reason == Reason::Conflict;
        self.records.iter().filter(move |(_, held)| held.is_some_and(is_closed)).map(|(index, _)| *index)
    }

    fn is_passed(&self, index: usize) -> bool {
        let message = &self.record(index).message;
        self.evidence.logs.get(&message.log.id).is_some_and(|log| message.offset < log.committed)
    }

    fn record(&self, index: usize) -> &'a Record {
        &self.entries[index].record
    }

    fn admit(&self, index: usize) -> Admitted<'a> {
        let record = self.record(index);
        let admission = Admission {
            key: self.key.clone(),
            version: version_of(record).cloned().unwrap_or_default(),
            operation: change_of(record).map_or(Operation::Delete, Change::operation),
            forced: false,
            shares_version: false,
            repeat: false,
            overwrites_target: false,
            fence: None,
            claimed_row: None,
        };
        Admitted { entry: index, record, admission }
    }
}

/// The record among `indexes` that `applied` describes, or else a copy of that record.
pub(super) fn current(
    entries: &[Entry],
    indexes: impl Iterator<Item = usize>,
    applied: &AppliedVersion,
) -> Option<usize> {
    let rank = |index: usize| {
        let record = &entries[index].record;
        let change = change_of(record)?;
        let is_applied = is_applied_record(record, change, applied);
        // The guard may have raised a delete's version since, so only its offset identifies it.
        let is_applied_delete =
            is_at(record, applied) && applied.is_delete() && matches!(change, Change::Delete { .. });
        (is_applied || is_applied_delete).then_some((is_at(record, applied), is_applied, index))
    };
    indexes.filter_map(rank).max().map(|(.., index)| index)
}

/// `chain` without the records whose whole effect a later record overwrites.
pub(super) fn without_covered(entries: &[Entry], chain: Vec<usize>) -> Vec<usize> {
    let mut kept: Vec<usize> = Vec::new();
    for index in chain.into_iter().rev() {
        let covers = |later: &usize| entries[*later].record.supersedes(&entries[index].record);
        if !kept.iter().any(covers) {
            kept.push(index);
        }
    }
    kept.reverse();
    kept
}

/// Whether `record` may have been applied before `current`.
fn precedes(record: &Record, current: &Record) -> bool {
    if record.message.log.id == current.message.log.id {
        return (record.message.offset, record.index) < (current.message.offset, current.index);
    }
    let by_version = version_of(record).zip(version_of(current)).and_then(|(own, other)| own.compare(other));
    by_version.unwrap_or_else(|| record.clock().cmp(&current.clock())) == Less
}

fn is_at(record: &Record, applied: &AppliedVersion) -> bool {
    record.message.log.id == applied.log && record.message.offset == applied.offset
}

fn change_of(record: &Record) -> Option<&Change> {
    match &record.body {
        Body::Valid { change, .. } => Some(change),
        _ => None,
    }
}

fn version_of(record: &Record) -> Option<&Version> {
    change_of(record)?.version()
}
