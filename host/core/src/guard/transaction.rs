//! The guard's input and output in one transaction.

use std::collections::{HashMap, HashSet};

use super::forget::ForgetRules;
use super::held::{HeldRowUpdate, NewHeldRow, Reason, RowId, StoredHeldRow};
use super::{
    Admission, Admitted, AppliedVersion, Entry, Fence, GuardRow, IssuedReceipt, ObsoleteRows, PendingRecord,
    Positions, Receipt, Rules,
};
use crate::{Key, Outcome, Record};

/// The error of a row that is held only because other rows are before it in its queue.
pub const BEHIND: &str = "it is behind an earlier record of its key";

/// What the store knows about a batch's records. It is read while their guard rows are locked.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The store's clock, in milliseconds.
    pub now: i64,
    /// A random ID, for the transaction's [tickets](super::Ticket).
    pub transaction: i64,
    /// Whether an operator has paused the whole fleet. The guard then only stores the answers of earlier calls.
    pub is_paused: bool,
    pub forget_rules: ForgetRules,
    /// The highest fence of the pipeline's earlier epochs.
    pub fence_floor: Fence,
    pub rows: HashMap<Key, GuardRow>,
    /// How far the pipeline has read. It needs only the partitions of the [abandoned](Snapshot::abandoned) records.
    pub positions: Positions,
    /// This epoch's held rows, in any state, at the offsets of the records.
    pub held: Vec<StoredHeldRow>,
    /// Other held rows of each key: the first [`Snapshot::queue_window`] rows of its queue, its open `failed` and
    /// `lost` rows, and the rows that have the [`Receipt::of_copies`] of one of its records.
    pub related_held_rows: HashMap<Key, Vec<StoredHeldRow>>,
    /// The keys whose `failed` rows were left out, because [`needs_failed_rows`](super::needs_failed_rows) is false.
    pub unread_failed: HashSet<Key>,
    /// The records' [`Receipt::wanted`] receipts that exist.
    pub receipts: HashSet<Receipt>,
    /// For each key that wants a receipt, the version of its newest pruned receipt.
    pub pruned: HashMap<Key, AppliedVersion>,
}

impl Snapshot {
    /// How many rows of a key's queue the guard needs, if the batch has this many `records` of the key. Each
    /// record may remove one row, and the guard then looks at the new head and the row behind it.
    pub fn queue_window(records: usize) -> usize {
        records + 2
    }

    /// The pending records that may never come again.
    pub fn abandoned<'a>(&'a self, rules: &'a Rules) -> impl Iterator<Item = &'a PendingRecord> {
        let pending = self.rows.values().filter_map(|row| row.pending.as_deref());
        pending.filter(|pending| pending.is_abandoned(rules, self.now))
    }
}

/// What happens to an entry when the transaction commits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// The entry is finished. The outcome may be that its record is now held.
    Done(Outcome),
    /// The entry came from a held row, and has no new outcome: the row stays held, or another instance handled it.
    LeftInStore,
    /// The entry's external call may now be made.
    Claimed(Box<Admission>),
    /// The entry was not judged, and returns to its lane: an earlier entry of the key was claimed, or the fleet is paused.
    Deferred,
}

/// What the store must write, in the order of these fields. Guard rows are sorted by key.
#[derive(Clone, Debug, Default)]
pub struct Writes {
    /// The snapshot's time.
    pub now: i64,
    /// The snapshot's ID.
    pub transaction: i64,
    /// Guard rows to insert. If another writer has inserted one since the snapshot, the batch must run again.
    pub guard_inserts: Vec<(Key, GuardRow)>,
    pub guard_updates: Vec<(Key, GuardRow)>,
    /// The keys among those whose new pending records have a [ticket](super::Ticket), sorted.
    pub tickets: Vec<Key>,
    /// For each of these keys, every open `early` or `waiting` row that is in order in the queue gets this reason.
    /// A row whose reason changes also gets the error [`BEHIND`].
    pub relabelled: Vec<(Key, Reason)>,
    pub held_updates: Vec<HeldRowUpdate>,
    pub held_deletes: Vec<RowId>,
    pub held_inserts: Vec<NewHeldRow>,
    pub receipts: Vec<IssuedReceipt>,
    /// To be released just before the commit, when the plugin has accepted the records.
    pub obsolete_rows: Option<ObsoleteRows>,
}

/// Reports a record that now needs an operator. A `lost` record has no message, but only its place.
#[derive(Clone, Debug)]
pub struct HeldNotice {
    pub record: Record,
    pub key: Option<Key>,
    pub reason: Reason,
    pub error: String,
}

/// All that the guard has decided about a batch.
#[derive(Debug, Default)]
pub struct Judgement<'a> {
    /// One for each entry, in the same order.
    pub dispositions: Vec<Disposition>,
    /// The records for a transactional plugin, sorted by key and then by version.
    pub admitted: Vec<Admitted<'a>>,
    pub writes: Writes,
    pub notices: Vec<HeldNotice>,
    /// Whether a held row has become due. If so, the held-row poller should run now.
    pub made_rows_due: bool,
    /// How many upserts were stale because their key had been deleted at a higher version.
    pub stale_after_delete: u64,
    /// The entries that are stale although they arrived after their key's applied record. Many of these in a row
    /// mean that the applied version is too high.
    pub stale_updates: Vec<usize>,
}

impl Judgement<'_> {
    /// Adds a notice if the record needs an operator, and returns the disposition of an entry that is held.
    pub(super) fn report_held(
        &mut self,
        entry: &Entry,
        key: Option<&Key>,
        reason: Reason,
        error: &str,
    ) -> Disposition {
        if reason.needs_operator() {
            self.notices.push(HeldNotice {
                record: entry.record.clone(),
                key: key.cloned(),
                reason,
                error: error.to_owned(),
            });
        } else if entry.held_row().is_some() {
            // The record was already held, and only continues to wait.
            return Disposition::LeftInStore;
        }
        Disposition::Done(Outcome::Held(reason))
    }
}
