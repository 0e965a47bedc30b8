//! A working copy of one key's held rows, which remembers what the store must write.
//!
//! It has only the rows of the snapshot. Those include more of the queue's front than the transaction can
//! remove, so the head here is always the head of the whole queue. The pending record's claim is before them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::guard::case::RowRef;
use crate::guard::held::{
    HeldColumns, HeldRecord, HeldRowUpdate, HeldStatus, NewHeldRow, QueuePosition, Reason, RowId,
    StoredHeldRow,
};
use crate::guard::{AppliedVersion, PendingRecord, Receipt, Writes};
use crate::{Key, LogId, Offset, Record};

struct Row<'a> {
    source: Source<'a>,
    /// `None` if the row is to be deleted.
    current: Option<HeldRecord>,
    new_error: Option<String>,
}

enum Source<'a> {
    Stored(RowId, HeldColumns),
    New(Cow<'a, Record>),
}

#[derive(Default)]
pub(super) struct HeldRows<'a> {
    /// The pending record, and its claim.
    pending: Option<(Box<PendingRecord>, HeldRecord)>,
    rows: BTreeMap<RowRef, Row<'a>>,
    // The next four fields are indexes of `rows`, which `set` maintains.
    queue: BTreeSet<(QueuePosition, RowRef)>,
    /// Without the `lost` rows, which can't stand for a copy of their records.
    by_receipt: BTreeSet<(Receipt, RowRef)>,
    /// Open `failed` and `lost` rows outside the queue. Only mode `latest` puts them there.
    failed: BTreeSet<RowRef>,
    /// Open `early` rows.
    early: BTreeSet<RowRef>,
    /// Where the records are that this transaction has given rows.
    newly_saved: HashSet<(LogId, Offset, u32)>,
    /// The key may have `failed` rows that are not in the snapshot.
    pub has_unread_failed: bool,
}

impl<'a> HeldRows<'a> {
    pub fn new(has_unread_failed: bool) -> Self {
        Self { has_unread_failed, ..Self::default() }
    }

    pub fn load(&mut self, stored: &StoredHeldRow) {
        let source = || Source::Stored(stored.row, stored.columns.clone());
        let row = RowRef::Stored(stored.row);
        self.rows.entry(row).or_insert_with(|| Row { source: source(), current: None, new_error: None });
        self.set(row, Some(HeldRecord::from_columns(&stored.columns)));
    }

    pub fn pending(&self) -> Option<&PendingRecord> {
        self.pending.as_ref().map(|(pending, _)| &**pending)
    }

    pub fn set_pending(&mut self, pending: Box<PendingRecord>) {
        let claim = pending.to_held();
        self.pending = Some((pending, claim));
    }

    pub fn take_pending(&mut self) -> Option<Box<PendingRecord>> {
        self.pending.take().map(|(pending, _)| pending)
    }

    /// Overwrites the record's `row`, or adds a row if it has none. A pending record that gets a row is no longer pending.
    pub fn save(&mut self, row: Option<RowRef>, record: &'a Record, held: HeldRecord) -> RowRef {
        match row {
            Some(RowRef::Pending) => self.pending = None,
            Some(row) => {
                self.set(row, Some(held));
                return row;
            }
            None => {}
        }
        self.newly_saved.insert(place(record));
        self.add(Cow::Borrowed(record), held)
    }

    pub fn is_newly_saved(&self, record: &Record) -> bool {
        self.newly_saved.contains(&place(record))
    }

    pub fn add(&mut self, record: Cow<'a, Record>, held: HeldRecord) -> RowRef {
        let row = RowRef::New(self.rows.len());
        self.rows.insert(row, Row { source: Source::New(record), current: None, new_error: None });
        self.set(row, Some(held));
        row
    }

    /// Changes a row. The pending record's claim has none.
    pub fn update(&mut self, row: RowRef, change: impl FnOnce(&mut HeldRecord)) {
        if let Some(mut held) = self.get(row).cloned() {
            change(&mut held);
            self.set(row, Some(held));
        }
    }

    pub fn set_error(&mut self, row: RowRef, error: String) {
        self.rows.entry(row).and_modify(|row| row.new_error = Some(error));
    }

    /// Closes the row of a record that now has an outcome.
    ///
    /// The row is deleted if the guard row is enough to discard a redelivery. A record that was held for an
    /// operator would be held again, so its row stays.
    pub fn release(&mut self, row: RowRef) {
        match self.get(row).filter(|held| held.reason.needs_operator()) {
            Some(held) => self.set(row, Some(held.with_status(HeldStatus::Released))),
            None => self.remove(row),
        }
    }

    /// Deletes a row, or ends the pending record's claim.
    pub fn remove(&mut self, row: RowRef) {
        self.pending.take_if(|_| row == RowRef::Pending);
        self.set(row, None);
    }

    fn set(&mut self, row: RowRef, held: Option<HeldRecord>) {
        let Some(Row { current, .. }) = self.rows.get_mut(&row) else { return };
        if let Some(position) = current.as_ref().and_then(|old| old.status.queue_position()) {
            self.queue.remove(&(position, row));
        }
        if let Some(receipt) = current.as_ref().and_then(|old| old.receipt) {
            self.by_receipt.remove(&(receipt, row));
        }
        self.failed.remove(&row);
        self.early.remove(&row);

        *current = held;
        let Some(held) = current else { return };
        self.queue.extend(held.status.queue_position().map(|position| (position, row)));
        self.by_receipt
            .extend(held.receipt.filter(|_| held.reason != Reason::Lost).map(|receipt| (receipt, row)));
        if matches!(held.reason, Reason::Failed | Reason::Lost)
            && matches!(held.status, HeldStatus::Unqueued(_))
        {
            self.failed.insert(row);
        }
        if held.reason == Reason::Early && held.status.is_open() {
            self.early.insert(row);
        }
    }

    pub fn get(&self, row: RowRef) -> Option<&HeldRecord> {
        match row {
            RowRef::Pending => self.pending.as_ref().map(|(_, claim)| claim),
            row => self.rows.get(&row)?.current.as_ref(),
        }
    }

    /// The front of the queue, in order.
    pub fn queue(&self) -> impl Iterator<Item = (RowRef, &HeldRecord)> {
        self.pending.iter().map(|(_, claim)| (RowRef::Pending, claim)).chain(self.queued_rows())
    }

    /// The front of the queue without the pending record.
    pub fn queued_rows(&self) -> impl Iterator<Item = (RowRef, &HeldRecord)> {
        self.queue.iter().filter_map(|(_, row)| Some((*row, self.get(*row)?)))
    }

    pub fn head(&self) -> Option<(RowRef, &HeldRecord)> {
        self.queue().next()
    }

    /// Whether a record is the head of the queue, or would be the head at `position`.
    pub fn is_first(&self, position: QueuePosition, row: Option<RowRef>) -> bool {
        if self.pending.is_some() {
            return row == Some(RowRef::Pending);
        }
        let Some(&(head_position, head)) = self.queue.first() else { return true };
        match row {
            Some(row) => row == head || (position, row) < (head_position, head),
            None => position < head_position,
        }
    }

    pub fn with_receipt(&self, receipt: Receipt) -> impl Iterator<Item = (RowRef, &AppliedVersion)> {
        let all_rows = (receipt, RowRef::Stored(RowId(i64::MIN)))..=(receipt, RowRef::New(usize::MAX));
        self.by_receipt.range(all_rows).filter_map(|(_, row)| self.with_version(*row))
    }

    /// The open `failed` and `lost` rows outside the queue.
    pub fn failed(&self) -> impl Iterator<Item = (RowRef, &AppliedVersion)> {
        self.failed.iter().filter_map(|row| self.with_version(*row))
    }

    /// The versions of the open `lost` rows outside the queue.
    pub fn lost(&self) -> impl Iterator<Item = &AppliedVersion> {
        let is_lost = |row| self.get(row).is_some_and(|held| held.reason == Reason::Lost);
        self.failed().filter(move |(row, _)| is_lost(*row)).map(|(_, version)| version)
    }

    fn with_version(&self, row: RowRef) -> Option<(RowRef, &AppliedVersion)> {
        Some((row, self.get(row)?.version.as_ref()?))
    }

    pub fn has_failed(&self) -> bool {
        self.has_unread_failed || self.failed().next().is_some()
    }

    pub fn has_early(&self) -> bool {
        !self.early.is_empty()
    }

    pub fn write_changes(self, key: &Key, writes: &mut Writes) {
        for Row { source, current, new_error } in self.rows.into_values() {
            let key = Some(key.clone());
            match (source, current.map(HeldRecord::into_columns)) {
                (Source::New(record), Some(columns)) => {
                    let error = new_error.unwrap_or_default();
                    writes.held_inserts.push(NewHeldRow { record: record.into_owned(), key, error, columns });
                }
                (Source::Stored(row, before), Some(columns)) if columns != before || new_error.is_some() => {
                    writes.held_updates.push(HeldRowUpdate { row, key, error: new_error, columns });
                }
                (Source::Stored(row, _), None) => writes.held_deletes.push(row),
                (Source::Stored(..), Some(_)) | (Source::New(_), None) => {}
            }
        }
    }
}

fn place(record: &Record) -> (LogId, Offset, u32) {
    (record.message.log.id, record.message.offset, record.index)
}
