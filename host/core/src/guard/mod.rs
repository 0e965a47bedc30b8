//! The guard: a pure function from guard rows and records to verdicts.
//!
//! A store locks and reads a [`Snapshot`], [`judge`] decides, and the store writes the [`Writes`].
//! A transactional plugin gets the [`Admitted`] records in that transaction. An external one gets
//! each [`Claim`] after it, and the answer is judged in another.

mod admitted;
mod key;
mod ledger;
#[cfg(any(test, feature = "memory-store"))]
pub mod memory;
mod order;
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

pub use admitted::{Admitted, CLAIM_FRESH_FOR, Claim, LEASE_MARGIN, Pass};
pub use key::BEHIND;
pub use receipt::{Issued, Receipt};
pub use repair::{replay, seed};
pub use row::{GuardRow, Mark};
pub(crate) use source_order::may_be_misordered;

use self::key::KeyGuard;
use self::ledger::Ledger;
use crate::batch::Entry;
use crate::contract::{Effect, Mode};
use crate::held::{Amendment, Delivery, Hold, Kept, Owner, Reason, Request, RowId, Standing, State, Turn};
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
    fn turn(&self, entry: &Entry, held: Option<&Standing>) -> Turn {
        match (&entry.record.body, self.mode) {
            _ if held.is_some_and(|held| held.request == Some(Request::Force)) => Turn::FORCED,
            (Body::Valid { change, .. }, Mode::Sequence) => {
                Turn::of_number(change.version().map_or(0, order::number))
            }
            _ => Turn::ARRIVAL,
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
    pub held: Vec<Kept>,
    /// For each key: the [`Snapshot::queue_window`] first rows of its queue, its open `failed` rows,
    /// and the rows that have a [`Receipt::of_twins`] of its records.
    pub queued: HashMap<Key, Vec<Kept>>,
    /// Those that exist of the ones that are [`Receipt::wanted`].
    pub receipts: HashSet<Receipt>,
    /// For the keys of those, the last receipt that was pruned.
    pub pruned: HashMap<Key, Mark>,
}

impl Snapshot {
    /// Each of a key's `records` may take a row from its queue, and then its head and the next are looked at.
    pub fn queue_window(records: usize) -> usize {
        records + 2
    }
}

/// What becomes of an entry once the transaction commits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    Done(Outcome),
    /// A swept row that stays in the store as it was, or that another instance has dealt with.
    Dropped,
    Claimed(Box<Pass>),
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
    pub amended: Vec<Amendment>,
    pub deleted: Vec<RowId>,
    pub holds: Vec<Hold>,
    pub receipts: Vec<Issued>,
}

/// A record that now awaits an operator.
#[derive(Clone, Debug)]
pub struct Notice {
    pub record: Record,
    pub key: Option<Key>,
    pub reason: Reason,
    pub error: String,
}

#[derive(Debug, Default)]
pub struct Verdicts<'a> {
    /// One for each entry.
    pub fates: Vec<Fate>,
    /// In key order, and each key's in version order.
    pub admitted: Vec<Admitted<'a>>,
    pub writes: Writes,
    pub notices: Vec<Notice>,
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
        let standing = kept.map(|kept| &kept.standing);
        let turn = standing.and_then(|held| held.turn).unwrap_or_else(|| rules.turn(entry, standing));
        (entry.record.lane(), turn, kept.map_or(i64::MAX, |kept| kept.row.0))
    });

    let mut verdicts = Verdicts { fates: vec![Fate::Later; entries.len()], ..Verdicts::default() };
    verdicts.writes.now = now;
    for lane in cases.chunk_by(|(_, a, _), (_, b, _)| a.record.lane() == b.record.lane()) {
        let Some(key) = lane[0].1.record.lane() else {
            lane.iter()
                .for_each(|&(place, entry, kept)| verdicts.fates[place] = verdicts.keyless(entry, kept));
            continue;
        };
        let (stored, mut ledger) = (rows.remove(key), Ledger::default());
        let others = queued.remove(key).unwrap_or_default();
        others.iter().chain(lane.iter().filter_map(|(.., kept)| *kept)).for_each(|kept| ledger.read(kept));
        let (applied, pruned) = (stored.as_ref().and_then(|row| row.applied.clone()), pruned.remove(key));
        let (receipts, verdicts) = (&mut receipts, &mut verdicts);
        let mut guard = KeyGuard { key, rules, now, stored, applied, ledger, receipts, pruned, verdicts };
        for &(place, entry, kept) in lane {
            guard.verdicts.fates[place] = guard.judge(place, entry, kept.map(|kept| kept.row));
            if let Fate::Claimed(_) = guard.verdicts.fates[place] {
                break;
            }
        }
        guard.settle();
    }
    verdicts
}

/// Each entry with its place, and its row if it has one.
fn with_rows<'a, 'k>(entries: &'a [Entry], held: &'k [Kept]) -> Vec<(usize, &'a Entry, Option<&'k Kept>)> {
    let by_row: HashMap<RowId, &Kept> = held.iter().map(|kept| (kept.row, kept)).collect();
    let by_delivery: HashMap<&Delivery, &Kept> = held.iter().map(|kept| (&kept.delivery, kept)).collect();
    // Hashing a message is the slow way to learn that it isn't held, so look at its offset first.
    let offsets: HashSet<Offset> = held.iter().map(|kept| kept.delivery.offset).collect();
    let row_of = |entry: &Entry| match entry.swept() {
        Some(row) => by_row.get(&row).copied(),
        None if !offsets.contains(&entry.record.message.offset) => None,
        None => by_delivery.get(&Delivery::of(&entry.record)).copied(),
    };
    entries.iter().enumerate().map(|(place, entry)| (place, entry, row_of(entry))).collect()
}

impl Verdicts<'_> {
    /// Judges a record that is invalid or ignored, and so has no guard row.
    fn keyless(&mut self, entry: &Entry, kept: Option<&Kept>) -> Fate {
        let is_asked_for = |held: &Standing| held.state == State::Open && held.request.is_some();
        match (entry.swept(), kept) {
            (None, Some(_)) => return Fate::Done(Outcome::Duplicate),
            (Some(_), kept) if !kept.is_some_and(|kept| is_asked_for(&kept.standing)) => {
                return Fate::Dropped;
            }
            _ => {}
        }
        let Body::Invalid { key, error } = &entry.record.body else {
            let release = |kept: &Kept| Amendment {
                row: kept.row,
                key: None,
                error: None,
                standing: kept.standing.closed(State::Released),
            };
            self.writes.amended.extend(kept.map(release));
            return Fate::Done(Outcome::Ignored);
        };
        let fate = self.held(entry, key.as_ref(), Reason::Invalid, error);
        let (key, error, standing) = (key.clone(), error.clone(), Standing::open(Reason::Invalid));
        match kept {
            Some(kept) => {
                self.writes.amended.push(Amendment { row: kept.row, key, error: Some(error), standing })
            }
            None => self.writes.holds.push(Hold { record: entry.record.clone(), key, error, standing }),
        }
        fate
    }

    /// A swept row that only goes on waiting has no new outcome.
    fn held(&mut self, entry: &Entry, key: Option<&Key>, reason: Reason, error: &str) -> Fate {
        if reason.needs_operator() {
            self.notices.push(Notice {
                record: entry.record.clone(),
                key: key.cloned(),
                reason,
                error: error.to_owned(),
            });
        } else if entry.swept().is_some() {
            return Fate::Dropped;
        }
        Fate::Done(Outcome::Held(reason))
    }
}
