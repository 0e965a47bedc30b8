//! A working copy of one key's held rows, which remembers what the store must write.
//!
//! It has only the rows of the snapshot. Those include more of the queue's front than the transaction can
//! remove, so the head here is always the head of the whole queue.

use std::collections::{BTreeMap, BTreeSet};

use crate::guard::held::{
    HeldColumns, HeldRecord, HeldRowUpdate, HeldStatus, NewHeldRow, QueuePosition, Reason, RowId,
    StoredHeldRow,
};
use crate::guard::{AppliedVersion, Receipt, Writes};
use crate::{Key, Record};

/// Refers to a row. New rows sort after stored rows, as they will when the store has given them IDs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RowRef {
    Stored(RowId),
    New(usize),
}

impl From<RowId> for RowRef {
    fn from(id: RowId) -> Self {
        Self::Stored(id)
    }
}

struct Row<'a> {
    source: Source<'a>,
    /// `None` if the row is to be deleted.
    current: Option<HeldRecord>,
    new_error: Option<String>,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation for each row that is read")]
enum Source<'a> {
    Stored(RowId, HeldColumns),
    New(&'a Record),
}

#[derive(Default)]
pub(super) struct HeldRows<'a> {
    rows: BTreeMap<RowRef, Row<'a>>,
    // The next four fields are indexes of `rows`, which `set` maintains.
    queue: BTreeSet<(QueuePosition, RowRef)>,
    by_receipt: BTreeSet<(Receipt, RowRef)>,
    /// Open `failed` rows outside the queue. Only mode `latest` puts them there.
    failed: BTreeSet<RowRef>,
    /// Open `early` rows.
    early: BTreeSet<RowRef>,
    /// The key may have `failed` rows that are not in the snapshot.
    pub has_unread_failed: bool,
}

impl<'a> HeldRows<'a> {
    pub fn new(has_unread_failed: bool) -> Self {
        Self { has_unread_failed, ..Self::default() }
    }

    pub fn load(&mut self, stored: &StoredHeldRow) {
        let source = || Source::Stored(stored.row, stored.columns.clone());
        let row = stored.row.into();
        self.rows.entry(row).or_insert_with(|| Row { source: source(), current: None, new_error: None });
        self.set(row, Some(HeldRecord::from_columns(&stored.columns)));
    }

    /// Overwrites the stored row `id`, or adds a row for `record` if it has none.
    pub fn save(&mut self, id: Option<RowId>, record: &'a Record, held: HeldRecord) -> RowRef {
        let row = id.map_or(RowRef::New(self.rows.len()), RowRef::Stored);
        self.rows.entry(row).or_insert(Row { source: Source::New(record), current: None, new_error: None });
        self.set(row, Some(held));
        row
    }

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
        let remaining = self.get(row).filter(|held| held.reason.needs_operator());
        self.set(row, remaining.map(|held| held.with_status(HeldStatus::Released)));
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
        self.by_receipt.extend(held.receipt.map(|receipt| (receipt, row)));
        if held.reason == Reason::Failed && matches!(held.status, HeldStatus::Unqueued(_)) {
            self.failed.insert(row);
        }
        if held.reason == Reason::Early && held.status.is_open() {
            self.early.insert(row);
        }
    }

    pub fn get(&self, row: RowRef) -> Option<&HeldRecord> {
        self.rows.get(&row)?.current.as_ref()
    }

    /// The front of the queue, in order.
    pub fn queue(&self) -> impl Iterator<Item = (RowRef, &HeldRecord)> {
        self.queue.iter().filter_map(|(_, row)| Some((*row, self.get(*row)?)))
    }

    pub fn head(&self) -> Option<(RowRef, &HeldRecord)> {
        self.queue().next()
    }

    /// Whether a record is the head of the queue, or would be the head at `position`.
    pub fn is_first(&self, position: QueuePosition, id: Option<RowId>) -> bool {
        let Some(&(head_position, head)) = self.queue.first() else { return true };
        match id.map(RowRef::Stored) {
            Some(row) => row == head || (position, row) < (head_position, head),
            None => position < head_position,
        }
    }

    pub fn with_receipt(&self, receipt: Receipt) -> impl Iterator<Item = (RowRef, &AppliedVersion)> {
        let all_rows = (receipt, RowRef::Stored(RowId(i64::MIN)))..=(receipt, RowRef::New(usize::MAX));
        self.by_receipt.range(all_rows).filter_map(|(_, row)| self.with_version(*row))
    }

    /// The open `failed` rows outside the queue.
    pub fn failed(&self) -> impl Iterator<Item = (RowRef, &AppliedVersion)> {
        self.failed.iter().filter_map(|row| self.with_version(*row))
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
                    writes.held_inserts.push(NewHeldRow { record: record.clone(), key, error, columns });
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
