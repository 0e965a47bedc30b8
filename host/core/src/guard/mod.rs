//! The guard: a pure function from guard rows and records to verdicts.
//!
//! A store locks and reads a [`Snapshot`], [`judge`] decides, and the store writes the [`Writes`].
//! A transactional plugin gets the [`Admitted`] records in that transaction. An external one gets
//! each [`Claim`] after it, and the answer is judged in another.

mod admitted;
mod entry;
pub mod held;
mod key;
mod ledger;
#[cfg(any(test, feature = "testing"))]
pub mod memory;
mod order;
pub mod outcome;
mod receipt;
mod repair;
mod row;
mod settle;
mod source_order;
#[cfg(test)]
mod tests;
mod verdict;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

pub use admitted::{Admission, Admitted, CLAIM_FRESH_FOR, Claim, LEASE_MARGIN};
pub use entry::{AssignmentId, Entry};
pub(crate) use entry::{ENTRY_OVERHEAD, LaneId, LastAttempt, Origin};
pub use key::BEHIND;
pub use receipt::{IssuedReceipt, Receipt};
pub use repair::{replay, seed};
pub use row::{AppliedVersion, GuardRow};

use self::key::KeyGuard;
use self::ledger::Ledger;
use crate::contract::{Effect, Mode};
use crate::guard::held::{
    HeldRowUpdate, HeldStatus, NewHeldRow, Owner, QueuePosition, Reason, RecordAddress, Request, RowId,
    State, StoredHeldRow,
};
use crate::record::Body;
use crate::{Contract, Key, Offset, Outcome, Record};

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

/// What the guard needs to know of a running pipeline.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub mode: Mode,
    pub first: i64,
    pub has_ids: bool,
    pub effect: Effect,
    pub on_conflict: OnConflict,
    pub owner: Owner,
    /// How long others leave a claim alone.
    pub lease: Duration,
}

impl Rules {
    pub fn new(contract: &Contract, on_conflict: OnConflict, owner: Owner, lease: Duration) -> Self {
        let Contract { mode, first, effect, .. } = *contract;
        Self { mode, first, has_ids: contract.id.is_some(), effect, on_conflict, owner, lease }
    }

    /// Where a record belongs in its key's queue while no call of it is under way.
    fn turn(&self, entry: &Entry, held: Option<&HeldStatus>) -> QueuePosition {
        match (&entry.record.body, self.mode) {
            _ if held.is_some_and(|held| held.request == Some(Request::Force)) => QueuePosition::FORCED,
            (Body::Valid { change, .. }, Mode::Sequence) => {
                QueuePosition::of_number(change.version().map_or(0, order::number))
            }
            _ => QueuePosition::ARRIVAL,
        }
    }
}

/// What the store has on a batch's records, read under the locks of their guard rows.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The store's clock, in milliseconds.
    pub now: i64,
    pub rows: HashMap<Key, GuardRow>,
    /// The rows of this epoch at the places of the records, open or not.
    pub held: Vec<StoredHeldRow>,
    /// For each key: the [`Snapshot::queue_window`] first rows of its queue, its open `failed` rows,
    /// and the rows that have a [`Receipt::of_twins`] of its records.
    pub queued: HashMap<Key, Vec<StoredHeldRow>>,
    /// Those that exist of the ones that are [`Receipt::wanted`].
    pub receipts: HashSet<Receipt>,
    /// For the keys of those, the last receipt that was pruned.
    pub pruned: HashMap<Key, AppliedVersion>,
}

impl Snapshot {
    /// Each of a key's `records` may take a row from its queue, and then its head and the next are looked at.
    pub fn queue_window(records: usize) -> usize {
        records + 2
    }
}

/// What becomes of an entry once the transaction commits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Disposition {
    Done(Outcome),
    /// A swept row that stays in the store as it was, or that another instance has dealt with.
    Dropped,
    Claimed(Box<Admission>),
    /// Its key has a call under way, so it goes back to its lane.
    Later,
}

/// What the store must write, in this order. Guard rows are in key order.
#[derive(Clone, Debug, Default)]
pub struct Writes {
    /// The snapshot's.
    pub now: i64,
    /// Rows that the snapshot lacked. If another writer has created one since, the verdicts are void.
    pub created: Vec<(Key, GuardRow)>,
    pub changed: Vec<(Key, GuardRow)>,
    /// Queues whose open `early` and `waiting` rows all get this reason, and the error [`BEHIND`].
    pub relabelled: Vec<(Key, Reason)>,
    pub amended: Vec<HeldRowUpdate>,
    pub deleted: Vec<RowId>,
    pub holds: Vec<NewHeldRow>,
    pub receipts: Vec<IssuedReceipt>,
}

/// A record that now awaits an operator.
#[derive(Clone, Debug)]
pub struct HeldNotice {
    pub record: Record,
    pub key: Option<Key>,
    pub reason: Reason,
    pub error: String,
}

#[derive(Debug, Default)]
pub struct Verdicts<'a> {
    /// One for each entry.
    pub dispositions: Vec<Disposition>,
    /// In key order, and each key's in version order.
    pub admitted: Vec<Admitted<'a>>,
    pub writes: Writes,
    pub notices: Vec<HeldNotice>,
    /// Whether a held row has become due, so that a sweep now would save it a wait.
    pub woke: bool,
    /// Upserts that were stale because their key had been deleted at a higher version.
    pub stale_after_delete: u64,
}

/// Judges `entries`, in which each key's records are in the order that they arrived.
pub fn judge<'a>(entries: &'a [Entry], snapshot: Snapshot, rules: &Rules) -> Verdicts<'a> {
    let Snapshot { now, mut rows, held, mut queued, mut receipts, mut pruned } = snapshot;
    let mut cases = with_rows(entries, &held);
    // As in a queue: a sequence sorts itself, and otherwise what was held goes before what has just arrived.
    cases.sort_by_key(|(_, entry, kept)| {
        let status = kept.map(|kept| &kept.status);
        let turn = status.and_then(|held| held.turn).unwrap_or_else(|| rules.turn(entry, status));
        (entry.record.lane(), turn, kept.map_or(i64::MAX, |kept| kept.row.0))
    });

    let mut verdicts =
        Verdicts { dispositions: vec![Disposition::Later; entries.len()], ..Verdicts::default() };
    verdicts.writes.now = now;
    for lane in cases.chunk_by(|(_, a, _), (_, b, _)| a.record.lane() == b.record.lane()) {
        let Some(key) = lane[0].1.record.lane() else {
            lane.iter().for_each(|&(place, entry, kept)| {
                verdicts.dispositions[place] = verdicts.keyless(entry, kept)
            });
            continue;
        };
        let (stored, mut ledger) = (rows.remove(key), Ledger::default());
        let others = queued.remove(key).unwrap_or_default();
        others.iter().chain(lane.iter().filter_map(|(.., kept)| *kept)).for_each(|kept| ledger.read(kept));
        let (applied, pruned) = (stored.as_ref().and_then(|row| row.applied.clone()), pruned.remove(key));
        let (receipts, verdicts) = (&mut receipts, &mut verdicts);
        let mut guard = KeyGuard { key, rules, now, stored, applied, ledger, receipts, pruned, verdicts };
        for &(place, entry, kept) in lane {
            guard.verdicts.dispositions[place] = guard.judge(place, entry, kept.map(|kept| kept.row));
            if let Disposition::Claimed(_) = guard.verdicts.dispositions[place] {
                break;
            }
        }
        guard.settle();
    }
    verdicts
}

/// Each entry with its place, and its row if it has one.
fn with_rows<'a, 'k>(
    entries: &'a [Entry],
    held: &'k [StoredHeldRow],
) -> Vec<(usize, &'a Entry, Option<&'k StoredHeldRow>)> {
    let by_row: HashMap<RowId, &StoredHeldRow> = held.iter().map(|kept| (kept.row, kept)).collect();
    let by_address: HashMap<&RecordAddress, &StoredHeldRow> =
        held.iter().map(|kept| (&kept.address, kept)).collect();
    // Hashing a message is the slow way to learn that it isn't held, so look at its offset first.
    let offsets: HashSet<Offset> = held.iter().map(|kept| kept.address.offset).collect();
    let row_of = |entry: &Entry| match entry.held_row() {
        Some(row) => by_row.get(&row).copied(),
        None if !offsets.contains(&entry.record.message.offset) => None,
        None => by_address.get(&RecordAddress::of(&entry.record)).copied(),
    };
    entries.iter().enumerate().map(|(place, entry)| (place, entry, row_of(entry))).collect()
}

impl Verdicts<'_> {
    /// Judges a record that is invalid or ignored, and so has no guard row.
    fn keyless(&mut self, entry: &Entry, kept: Option<&StoredHeldRow>) -> Disposition {
        let is_asked_for = |held: &HeldStatus| held.state == State::Open && held.request.is_some();
        match (entry.held_row(), kept) {
            (None, Some(_)) => return Disposition::Done(Outcome::Duplicate),
            (Some(_), kept) if !kept.is_some_and(|kept| is_asked_for(&kept.status)) => {
                return Disposition::Dropped;
            }
            _ => {}
        }
        let Body::Invalid { key, error } = &entry.record.body else {
            let release = |kept: &StoredHeldRow| HeldRowUpdate {
                row: kept.row,
                key: None,
                error: None,
                status: kept.status.closed(State::Released),
            };
            self.writes.amended.extend(kept.map(release));
            return Disposition::Done(Outcome::Ignored);
        };
        let disposition = self.held(entry, key.as_ref(), Reason::Invalid, error);
        let (key, error, status) = (key.clone(), error.clone(), HeldStatus::open(Reason::Invalid));
        match kept {
            Some(kept) => {
                self.writes.amended.push(HeldRowUpdate { row: kept.row, key, error: Some(error), status })
            }
            None => self.writes.holds.push(NewHeldRow { record: entry.record.clone(), key, error, status }),
        }
        disposition
    }

    /// A swept row that only goes on waiting has no new outcome.
    fn held(&mut self, entry: &Entry, key: Option<&Key>, reason: Reason, error: &str) -> Disposition {
        if reason.needs_operator() {
            self.notices.push(HeldNotice {
                record: entry.record.clone(),
                key: key.cloned(),
                reason,
                error: error.to_owned(),
            });
        } else if entry.held_row().is_some() {
            return Disposition::Dropped;
        }
        Disposition::Done(Outcome::Held(reason))
    }
}
