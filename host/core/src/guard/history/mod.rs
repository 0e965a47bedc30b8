//! `keylane verify`: works out which records of a key have made its row in the target.
//!
//! The guard row names the key's current record. [`judge`] answers the two questions that remain:
//!
//! - Would the guard still apply a record that the consumer group has passed? Such a record was *missed*, for
//!   example because the offsets were moved. It belongs in the row.
//! - Which earlier records set columns that the current record leaves out? They are judged again from an empty
//!   guard row. That repeats what really happened only if they arrived in a known order and none is gone.

mod key_records;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use self::key_records::{KeyRecords, current, without_covered};
use super::{Admitted, AppliedVersion, AssignmentId, Entry, Origin, Rules, Snapshot, Writes, judge};
use crate::{Key, LogId, Offset, Record};

/// A partition, as it was when it was read.
#[derive(Clone, Copy, Debug)]
pub struct LogState {
    /// Every record before this offset has its outcome in the store.
    pub committed: Offset,
    pub end: Offset,
    /// Whether neither retention nor compaction has removed a record.
    pub is_whole: bool,
}

/// What is known about the records in addition to their guard rows.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub rules: &'a Rules,
    pub logs: &'a HashMap<LogId, LogState>,
    /// A seed may have made a key's first records stale.
    pub was_seeded: bool,
    /// The keys that have lost records to [`condense`].
    pub condensed: &'a HashSet<Key>,
    /// Whether to count an earlier record whose held row was closed. It was either retried or overtaken.
    pub includes_released: bool,
}

/// One record that has made a row.
pub struct Step<'a> {
    pub admitted: Admitted<'a>,
    /// If not, the record may have been stale or held when it arrived.
    pub is_certain: bool,
}

pub enum Expectation<'a> {
    /// The row is what these records make, in this order.
    Records(Vec<Step<'a>>),
    /// The current record is not among those that were read. The guard row still says whether the key has a row,
    /// and any `other` record says which row that is.
    Presence {
        exists: bool,
        other: Admitted<'a>,
    },
    Unknown,
}

pub struct History<'a> {
    pub key: &'a Key,
    pub expectation: Expectation<'a>,
    /// Records that the row may rightly show instead. A record that is not applied yet may have been applied
    /// before a rebuild, and a record that an operator forced leaves no trace in the guard row.
    pub alternatives: Vec<Admitted<'a>>,
    /// The key has a newer record that the pipeline has yet to apply, or that was sent after the topics were read.
    pub is_pending: bool,
    /// A record of the key is held, or was skipped, and no newer record has been applied.
    pub is_held: bool,
    /// The guard would apply or hold a record that the group has passed. Only the held rows can explain that.
    pub has_missed: bool,
    /// Whether no earlier record that set a column can be absent from the expectation.
    pub is_complete: bool,
}

impl<'a> History<'a> {
    /// The records whose writes make the expected row.
    pub fn records(&self) -> Vec<&Admitted<'a>> {
        match &self.expectation {
            Expectation::Records(steps) => steps.iter().map(|step| &step.admitted).collect(),
            Expectation::Presence { other, .. } => vec![other],
            Expectation::Unknown => Vec::new(),
        }
    }
}

/// An entry for a record that no engine has queued.
pub fn entry(record: Record) -> Entry {
    Entry::new(record, Origin::Read { assignment_id: AssignmentId(0), serial: 0 })
}

/// Roughly the memory that an entry takes, in bytes.
pub fn cost(entry: &Entry) -> usize {
    entry.cost()
}

/// The history of each key, and the writes that move the guard rows past the missed records. `entries` must be
/// sorted by key, and each key's entries must be in the order in which they were read.
pub fn histories<'a>(
    entries: &'a [Entry],
    mut snapshot: Snapshot,
    evidence: Evidence<'_>,
) -> (Vec<History<'a>>, Writes) {
    let held_rows = std::mem::take(&mut snapshot.held);
    let mut keys = KeyRecords::group(entries, &held_rows, &snapshot.forget_rules, evidence);
    keys.iter().for_each(|key| key.reopen_if_kept_out(&mut snapshot));

    let passed = keys.iter().flat_map(|key| key.passed(applied_of(&snapshot, key.key)));
    let (missed, trial) = judge_some(entries, passed, &snapshot, evidence.rules);
    let would_hold: HashSet<Key> = trial.held_inserts.into_iter().filter_map(|row| row.key).collect();

    // A seed declares the table to be right, so no record from before the seed may overwrite a row.
    let is_seeded = |key: &Key| applied_of(&snapshot, key).is_some_and(AppliedVersion::is_seed);
    let moving = keys.iter().filter(|key| missed.contains_key(key.key) && !is_seeded(key.key));
    let moving = moving.flat_map(|key| key.passed(applied_of(&snapshot, key.key)));
    let (_, writes) = judge_some(entries, moving, &snapshot, evidence.rules);
    snapshot.rows.extend(writes.guard_inserts.iter().chain(&writes.guard_updates).cloned());

    let unread = keys.iter().flat_map(|key| key.unread(applied_of(&snapshot, key.key)));
    let (pending, _) = judge_some(entries, unread, &snapshot, evidence.rules);

    keys.iter_mut().for_each(|key| key.find_current(applied_of(&snapshot, key.key)));
    let earlier = keys.iter().flat_map(KeyRecords::up_to_current);
    let (mut chains, _) = judge_some(entries, earlier, &Snapshot::default(), evidence.rules);

    let history = |key: &KeyRecords<'a, '_>| {
        let row = snapshot.rows.get(key.key);
        let applied = applied_of(&snapshot, key.key);
        let missed = missed.get(key.key).map_or(&[][..], Vec::as_slice);
        let chain = chains.remove(key.key).unwrap_or_default();
        let is_unread = |applied: &AppliedVersion| {
            evidence.logs.get(&applied.log).is_some_and(|log| applied.offset >= log.end)
        };
        History {
            key: key.key,
            expectation: match applied {
                Some(seed) if seed.is_seed() && !missed.is_empty() => Expectation::Unknown,
                Some(applied) => key.expectation(applied, chain, missed),
                None => Expectation::Unknown,
            },
            alternatives: key.alternatives(applied, pending.contains_key(key.key)),
            is_pending: pending.contains_key(key.key)
                || row.is_some_and(|row| row.has_queue)
                || applied.is_some_and(is_unread),
            is_held: key.is_held(applied),
            has_missed: !missed.is_empty() || would_hold.contains(key.key),
            is_complete: key.is_complete(),
        }
    };
    (keys.iter().map(history).collect(), writes)
}

/// Drops the records of one key that no longer matter, and then the oldest of the others until they cost at most
/// `budget`. The key's current record stays.
pub fn condense(entries: &mut Vec<Entry>, snapshot: &Snapshot, rules: &Rules, budget: usize) {
    let wanted = (0..entries.len()).filter(|&index| !snapshot.forget_rules.cover(&entries[index].record));
    let (chains, _) = judge_some(entries, wanted, &Snapshot::default(), rules);
    let mut kept = HashSet::new();
    let mut total = 0;
    let chain = chains.into_values().next().unwrap_or_default();
    for index in without_covered(entries, chain).into_iter().rev() {
        total += entries[index].cost();
        if kept.is_empty() || total <= budget {
            kept.insert(index);
        }
    }
    let applied = entries.first().and_then(|entry| applied_of(snapshot, entry.record.lane()?));
    kept.extend(applied.and_then(|applied| current(entries, 0..entries.len(), applied)));
    if kept.is_empty() {
        // Without a record, the key would not be counted.
        kept.insert(0);
    }
    let mut indexes = 0..;
    entries.retain(|_| indexes.next().is_some_and(|index| kept.contains(&index)));
}

fn applied_of<'s>(snapshot: &'s Snapshot, key: &Key) -> Option<&'s AppliedVersion> {
    snapshot.rows.get(key)?.applied.as_ref()
}

/// Judges the entries at `indexes`. Returns the indexes that are admitted for each key, in order, and the writes.
fn judge_some(
    entries: &[Entry],
    indexes: impl Iterator<Item = usize>,
    snapshot: &Snapshot,
    rules: &Rules,
) -> (HashMap<Key, Vec<usize>>, Writes) {
    let indexes: Vec<usize> = indexes.collect();
    if indexes.is_empty() {
        return Default::default();
    }
    let chosen: Vec<Entry> = indexes.iter().map(|&index| entries[index].clone()).collect();
    let judgement = judge(&chosen, snapshot.clone(), rules);
    let mut by_key: HashMap<Key, Vec<usize>> = HashMap::new();
    for admitted in &judgement.admitted {
        by_key.entry(admitted.key().clone()).or_default().push(indexes[admitted.entry()]);
    }
    (by_key, judgement.writes)
}
