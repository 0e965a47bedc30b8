//! The guard: a pure function from guard rows and records to verdicts.
//!
//! A store locks and reads a [`Snapshot`], [`judge`] decides, and the store writes the
//! [`Writes`] in the transaction in which the plugin gets the [`Admitted`] records.

mod latest;
mod row;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

pub use row::{GuardRow, Mark};

use crate::batch::Entry;
use crate::held::{Failed, HeldId, Hold, Reason};
use crate::message::digest;
use crate::record::{Body, Operation};
use crate::{Key, Offset, Outcome, Record, Version};

/// A random name for one life of a pipeline's guard rows. `keylane guard reset` starts another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(pub [u8; 16]);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    #[default]
    Hold,
    /// Count it as a duplicate.
    Skip,
}

/// What the store has on a batch's records, read under the locks of their guard rows.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub rows: HashMap<Key, GuardRow>,
    /// The open `failed` records of the rows that say they have some.
    pub failed: HashMap<Key, Vec<Failed>>,
    /// Records held in this epoch, open or not, among the offsets of the batch.
    pub held: HashSet<HeldId>,
}

/// A record that the guard lets through. Only the guard makes these, and a plugin takes no other.
#[derive(Clone, Debug)]
pub struct Admitted<'a> {
    entry: usize,
    record: &'a Record,
    key: &'a Key,
    version: Version,
    operation: Operation,
}

impl Admitted<'_> {
    /// Its place among the entries that were judged.
    pub fn entry(&self) -> usize {
        self.entry
    }

    pub fn record(&self) -> &Record {
        self.record
    }

    pub fn key(&self) -> &Key {
        self.key
    }

    /// Its own version or, for a tombstone without one, the one that it counts as.
    pub fn version(&self) -> &Version {
        &self.version
    }

    pub fn operation(&self) -> Operation {
        self.operation
    }

    /// Names this effect, the same on every repeat.
    pub fn token(&self, epoch: Epoch) -> String {
        let operation: &[u8] = match self.operation {
            Operation::Upsert => b"upsert",
            Operation::Delete => b"delete",
        };
        hex::encode(digest::<32>(
            [&epoch.0, self.key.as_bytes(), &self.version.encode(), operation].map(Some),
        ))
    }
}

/// What the store must write. Guard rows are in key order.
#[derive(Clone, Debug, Default)]
pub struct Writes {
    /// Rows that the snapshot lacked. If another writer has created one since, the verdicts are void.
    pub created: Vec<(Key, GuardRow)>,
    pub changed: Vec<(Key, GuardRow)>,
    pub holds: Vec<Hold>,
    /// `failed` records that their key has moved past. They may be among `holds`.
    pub released: Vec<HeldId>,
}

#[derive(Debug, Default)]
pub struct Verdicts<'a> {
    /// One for each entry, true once the transaction commits.
    pub outcomes: Vec<Outcome>,
    /// In key order, and each key's in version order.
    pub admitted: Vec<Admitted<'a>>,
    pub writes: Writes,
}

/// Judges `entries`, in which each key's records are in the order that they arrived.
pub fn judge(entries: &[Entry], mut snapshot: Snapshot, on_conflict: OnConflict) -> Verdicts<'_> {
    // Hashing a message is the slow way to learn that it isn't held, so look at its offset first.
    let held_offsets: HashSet<Offset> = snapshot.held.iter().map(|id| id.offset).collect();
    let was_held = |record: &Record| {
        held_offsets.contains(&record.message.offset) && snapshot.held.contains(&HeldId::of(record))
    };

    let mut by_key: Vec<(usize, &Entry)> = entries.iter().enumerate().collect();
    by_key.sort_by_key(|(_, entry)| entry.record.lane());

    let mut verdicts = Verdicts { outcomes: vec![Outcome::Ignored; entries.len()], ..Verdicts::default() };
    for lane in by_key.chunk_by(|(_, a), (_, b)| a.record.lane() == b.record.lane()) {
        let mut guard = lane[0].1.record.lane().map(|key| {
            let failed = snapshot.failed.remove(key).unwrap_or_default();
            latest::KeyGuard::new(key, snapshot.rows.remove(key), failed, on_conflict)
        });
        for &(place, entry) in lane {
            let record = &entry.record;
            verdicts.outcomes[place] = match (&record.body, &mut guard) {
                _ if was_held(record) => Outcome::Duplicate,
                (Body::Valid { change, .. }, Some(guard)) => guard.judge(place, entry, change, &mut verdicts),
                (Body::Invalid { key, error }, _) => {
                    verdicts.hold(record, key.as_ref(), Reason::Invalid, error, None)
                }
                _ => Outcome::Ignored,
            };
        }
        if let Some(guard) = guard {
            guard.finish(&mut verdicts.writes);
        }
    }
    verdicts
}

impl Verdicts<'_> {
    fn hold(
        &mut self,
        record: &Record,
        key: Option<&Key>,
        reason: Reason,
        error: &str,
        mark: Option<Mark>,
    ) -> Outcome {
        let hold = Hold { record: record.clone(), key: key.cloned(), reason, error: error.to_owned(), mark };
        self.writes.holds.push(hold);
        Outcome::Held(reason)
    }
}
