//! An in-memory store, for tests and the simulator.
//!
//! Like a SQL store, it shows the guard only the held rows that [`Snapshot`] promises.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::forget::{ForgetRule, ForgetRules};
use super::held::{
    DueRow, HeldColumns, Owner, QueuePosition, Reason, RecordAddress, RowId, State, StoredHeldRow,
};
use super::operator::{ChangedColumns, RowChange, SkippedGaps};
use super::{
    AppliedChange, AppliedVersion, BEHIND, Entry, Fence, GuardRow, IssuedReceipt, Positions, Receipt,
    Snapshot, Writes, needs_failed_rows,
};
use crate::contract::Mode;
use crate::{Key, Message};

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub address: RecordAddress,
    pub key: Option<Key>,
    pub columns: HeldColumns,
    pub error: String,
    message: Arc<Message>,
}

impl Row {
    fn update(&mut self, update: Option<ChangedColumns>) {
        if let Some(ChangedColumns { state, request, due_at }) = update {
            self.columns = HeldColumns { state, request, due_at, ..self.columns.clone() };
        }
    }
}

/// A held row has no columns for the flags of a delete. The guard gets them from the record itself.
fn as_stored(mut columns: HeldColumns) -> HeldColumns {
    if let Some(version) = &mut columns.version {
        version.change = AppliedChange::from_columns(version.change.content_column(), false, false);
    }
    columns
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Store {
    /// The store's clock, in milliseconds.
    pub now: i64,
    /// Whether an operator has paused the whole fleet.
    pub is_paused: bool,
    pub fence_floor: Fence,
    pub positions: Positions,
    pub rows: HashMap<Key, GuardRow>,
    pub held: BTreeMap<RowId, Row>,
    forget_rules: Vec<ForgetRule>,
    receipts: HashMap<Receipt, (Key, Option<AppliedVersion>)>,
    pruned: HashMap<Key, AppliedVersion>,
    last_row: i64,
}

impl Store {
    /// The held rows that match, in queue order.
    fn select(&self, matches: impl Fn(&Row) -> bool) -> Vec<StoredHeldRow> {
        let rows = self.held.iter().filter(|(_, row)| matches(row));
        let mut selected: Vec<_> = rows
            .map(|(id, row)| StoredHeldRow {
                row: *id,
                address: row.address.clone(),
                columns: row.columns.clone(),
            })
            .collect();
        selected.sort_by_key(|stored| (stored.columns.queue_position, stored.row));
        selected
    }

    pub fn snapshot(&self, entries: &[Entry], mode: Mode) -> Snapshot {
        let offsets: HashSet<_> = entries.iter().map(|entry| entry.record.message.offset).collect();
        let held = self.select(|row| offsets.contains(&row.address.offset));
        let forget_rules = ForgetRules::from_iter(self.forget_rules.clone());
        let mut snapshot = Snapshot {
            now: self.now,
            is_paused: self.is_paused,
            forget_rules,
            fence_floor: self.fence_floor,
            positions: self.positions.clone(),
            held,
            pruned: self.pruned.clone(),
            ..Snapshot::default()
        };
        for (key, guard_row) in &self.rows {
            let lane = || entries.iter().filter(|entry| entry.record.lane() == Some(key));
            let has_key = |row: &Row| row.key.as_ref() == Some(key);
            let is_queued = |row: &Row| row.columns.queue_position.is_some();

            let mut related = self.select(|row| guard_row.has_queue && has_key(row) && is_queued(row));
            related.truncate(Snapshot::queue_window(lane().count()));
            let copies: Vec<_> =
                lane().filter_map(|entry| Receipt::of_copies(entry, guard_row, mode)).map(Some).collect();
            related.extend(self.select(|row| copies.contains(&row.columns.receipt)));
            if guard_row.has_failed && needs_failed_rows(guard_row, lane()) {
                related.extend(self.failed_rows(key));
            } else if guard_row.has_failed {
                snapshot.unread_failed.insert(key.clone());
            }

            let wanted = lane().filter_map(|entry| Receipt::wanted(&entry.record, guard_row));
            snapshot.receipts.extend(wanted.filter(|receipt| self.receipts.contains_key(receipt)));
            snapshot.related_held_rows.insert(key.clone(), related);
            snapshot.rows.insert(key.clone(), guard_row.clone());
        }
        snapshot
    }

    fn failed_rows(&self, key: &Key) -> Vec<StoredHeldRow> {
        self.select(|Row { key: other, columns, .. }| {
            other.as_ref() == Some(key)
                && columns.queue_position.is_none()
                && matches!(columns.reason, Reason::Failed | Reason::Lost)
        })
    }

    /// Whether another writer has already inserted a row that `writes` inserts. The batch must then run again.
    pub fn is_raced(&self, writes: &Writes) -> bool {
        writes.guard_inserts.iter().any(|(key, _)| self.rows.contains_key(key))
            || writes.held_inserts.iter().any(|hold| self.row_at(&RecordAddress::of(&hold.record)).is_some())
    }

    pub fn row_at(&self, address: &RecordAddress) -> Option<RowId> {
        self.held.iter().find(|(_, row)| row.address == *address).map(|(id, _)| *id)
    }

    pub fn write(&mut self, writes: Writes) {
        for (key, row) in writes.guard_inserts {
            assert!(self.rows.insert(key, row).is_none());
        }
        for (key, row) in writes.guard_updates {
            assert!(self.rows.insert(key, row).is_some());
        }
        for (key, reason) in writes.relabelled {
            self.relabel(&key, reason);
        }
        for update in writes.held_updates {
            let row = self.held.get_mut(&update.row).unwrap();
            row.key = update.key;
            row.columns = as_stored(update.columns);
            if let Some(error) = update.error {
                row.error = error;
            }
        }
        self.held.retain(|id, _| !writes.held_deletes.contains(id));
        for hold in writes.held_inserts {
            let address = RecordAddress::of(&hold.record);
            assert!(self.row_at(&address).is_none(), "{address:?} is held twice");
            let message = hold.record.message;
            self.last_row += 1;
            self.held.insert(
                RowId(self.last_row),
                Row { address, key: hold.key, columns: as_stored(hold.columns), error: hold.error, message },
            );
        }
        for IssuedReceipt { key, receipt, applied } in writes.receipts {
            self.receipts.insert(receipt, (key, applied));
        }
        if let Some(obsolete) = writes.obsolete_rows {
            let failed = obsolete.keys.iter().map(|key| (key.clone(), self.failed_rows(key))).collect();
            self.write(obsolete.release(self.rows.clone(), failed));
        }
    }

    fn relabel(&mut self, key: &Key, reason: Reason) {
        for row in self.held.values_mut().filter(|row| row.key.as_ref() == Some(key)) {
            let columns = &mut row.columns;
            if columns.state == State::Open
                && matches!(columns.queue_position, Some(QueuePosition::InOrder(_)))
                && !columns.reason.needs_operator()
                && columns.reason != reason
            {
                columns.reason = reason;
                row.error = BEHIND.to_owned();
            }
        }
    }

    /// The rows that are due. `with_queued` adds every row that is in a queue, as a poller that reads ahead may.
    pub fn due_rows(&self, with_queued: bool) -> Vec<DueRow> {
        let is_wanted = |Row { columns, .. }: &Row| {
            columns.due_at.is_some_and(|due_at| due_at <= self.now)
                || (with_queued && columns.queue_position.is_some())
        };
        let due_row = |StoredHeldRow { row, address, columns }| {
            let Row { message, key, .. } = &self.held[&row];
            DueRow {
                row,
                message: Message::clone(message),
                index: address.index,
                lane: key.clone().filter(|_| columns.version.is_some()),
                has_message: columns.state != State::Skipped && columns.reason != Reason::Lost,
            }
        };
        self.select(is_wanted).into_iter().map(due_row).collect()
    }

    /// Ends the leases of an instance that is stopping, so that other instances need not wait for them.
    /// `keys` are those that it knows it has claimed.
    pub fn release_claims(&mut self, owner: Owner, keys: &[Key]) {
        for key in keys {
            self.rows.entry(key.clone()).and_modify(|row| _ = row.end_lease(owner, self.now));
        }
        for Row { columns, .. } in self.held.values_mut().filter(|row| row.columns.owner == Some(owner)) {
            columns.due_at = columns.due_at.min(Some(self.now));
        }
    }

    /// Makes an operator's change to all open rows that have this reason.
    pub fn change_rows(&mut self, reason: Reason, change: RowChange) {
        self.change_rows_where(reason, |_| true, change);
    }

    /// Makes an operator's change to the open rows that have this reason and are selected.
    pub fn change_rows_where(
        &mut self,
        reason: Reason,
        is_selected: impl Fn(&Row) -> bool,
        change: RowChange,
    ) {
        let mut changed = Vec::new();
        for row in self.held.values_mut().filter(|row| is_selected(row)) {
            let update = change.update(reason, &row.columns, self.now);
            changed.extend(update.map(|_| (row.key.clone(), row.columns.queue_position)));
            row.update(update);
        }
        let gaps =
            SkippedGaps::new(change, reason, changed.iter().map(|(key, position)| (key.as_ref(), *position)));
        for row in self.held.values_mut() {
            row.update(row.key.as_ref().and_then(|key| gaps.update(key, &row.columns, self.now)));
        }
    }

    /// Saves a rule of `guard forget`, and rewrites the guard rows that it covers.
    pub fn forget(&mut self, rule: ForgetRule, mode: Mode) {
        for (key, row) in self.rows.clone() {
            let is_wrong = |applied: &AppliedVersion| rule.covers_applied(&key, applied);
            if !row.applied.as_ref().is_some_and(is_wrong) {
                continue;
            }
            self.receipts
                .retain(|_, (owner, applied)| *owner != key || !applied.as_ref().is_some_and(is_wrong));
            self.pruned.retain(|owner, pruned| *owner != key || !is_wrong(pruned));
            let receipts = self.receipts.values().filter(|(owner, _)| *owner == key);
            let versions = receipts.filter_map(|(_, applied)| applied.as_ref()).chain(self.pruned.get(&key));
            let unqueued =
                self.select(|row| row.key.as_ref() == Some(&key) && row.columns.queue_position.is_none());
            let (row, held_updates) = rule.forget(&key, row, versions.cloned().collect(), &unqueued, mode);
            self.write(Writes { guard_updates: vec![(key.clone(), row)], held_updates, ..Writes::default() });
            for Row { columns, .. } in self.held.values_mut().filter(|row| row.key.as_ref() == Some(&key)) {
                columns.due_at = columns.due_at.or(columns.queue_position.map(|_| self.now));
            }
        }
        self.forget_rules.push(rule);
    }

    /// Prunes all receipts, however young, except receipts of event IDs.
    pub fn prune(&mut self) {
        for (_, (key, applied)) in self.receipts.extract_if(|_, (_, applied)| applied.is_some()) {
            let newest = self.pruned.remove(&key).into_iter().chain(applied).reduce(AppliedVersion::later);
            self.pruned.extend(newest.map(|newest| (key, newest)));
        }
    }

    pub fn open(&self) -> impl Iterator<Item = &Row> {
        self.held.values().filter(|row| row.columns.state == State::Open)
    }
}
