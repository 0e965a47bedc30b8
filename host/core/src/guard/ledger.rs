//! One key's held rows during one transaction, and what the store must write of them.
//!
//! It has only the rows that the snapshot read. Those include more of the queue's front than the
//! transaction has records to take from it, so its head is always the real one.

use std::collections::{BTreeMap, BTreeSet};

use super::{AppliedVersion, Receipt, Writes};
use crate::guard::held::{
    HeldRowUpdate, HeldStatus, NewHeldRow, QueuePosition, Reason, RowId, State, StoredHeldRow,
};
use crate::{Key, Record};

/// Rows that the store has yet to number come after all that it has.
const FIRST_NEW_ROW: i64 = i64::MAX / 2;

enum Origin<'a> {
    Stored(HeldStatus),
    New(&'a Record),
}

struct Row<'a> {
    origin: Origin<'a>,
    /// `None` once it is to be deleted.
    status: Option<HeldStatus>,
    error: Option<String>,
}

#[derive(Default)]
pub(super) struct Ledger<'a> {
    rows: BTreeMap<RowId, Row<'a>>,
    queue: BTreeSet<(QueuePosition, RowId)>,
    by_receipt: BTreeSet<(Receipt, RowId)>,
    /// Open `failed` rows outside the queue, which only `latest` has.
    failed: BTreeSet<RowId>,
    /// Open `early` rows.
    early: BTreeSet<RowId>,
}

impl<'a> Ledger<'a> {
    pub fn read(&mut self, StoredHeldRow { row, status, .. }: &StoredHeldRow) {
        self.rows.entry(*row).or_insert(Row {
            origin: Origin::Stored(status.clone()),
            status: None,
            error: None,
        });
        self.put(*row, Some(status.clone()));
    }

    /// A row for `record`, which is written only if it is given a standing.
    pub fn add(&mut self, record: &'a Record) -> RowId {
        let row = RowId(FIRST_NEW_ROW + self.rows.len() as i64);
        self.rows.insert(row, Row { origin: Origin::New(record), status: None, error: None });
        row
    }

    pub fn get(&self, row: RowId) -> Option<&HeldStatus> {
        self.rows.get(&row)?.status.as_ref()
    }

    pub fn put(&mut self, id: RowId, status: Option<HeldStatus>) {
        let Some(row) = self.rows.get_mut(&id) else { return };
        if let Some(turn) = row.status.as_ref().and_then(|old| old.turn) {
            self.queue.remove(&(turn, id));
        }
        self.failed.remove(&id);
        match &status {
            Some(HeldStatus { state: State::Open, reason: Reason::Early, .. }) => self.early.insert(id),
            _ => self.early.remove(&id),
        };
        match &status {
            Some(HeldStatus { turn: Some(turn), .. }) => drop(self.queue.insert((*turn, id))),
            Some(HeldStatus { state: State::Open, reason: Reason::Failed, .. }) => {
                self.failed.insert(id);
            }
            _ => {}
        }
        self.by_receipt
            .extend(status.as_ref().and_then(|status| status.receipt).map(|receipt| (receipt, id)));
        row.status = status;
    }

    pub fn update(&mut self, row: RowId, change: impl FnOnce(&mut HeldStatus)) {
        let mut status = self.get(row).cloned();
        status.as_mut().map(change);
        self.put(row, status);
    }

    pub fn explain(&mut self, row: RowId, error: String) {
        self.rows.entry(row).and_modify(|row| row.error = Some(error));
    }

    /// Its record has an outcome. A replay finds that from the guard row, unless an operator had a hand in it.
    pub fn resolve(&mut self, row: RowId) {
        let kept = self.get(row).filter(|status| status.reason.needs_operator());
        self.put(row, kept.map(|status| status.closed(State::Released)));
    }

    /// In order.
    pub fn queue(&self) -> impl Iterator<Item = (RowId, &HeldStatus)> {
        self.queue.iter().filter_map(|(_, row)| Some((*row, self.get(*row)?)))
    }

    pub fn head(&self) -> Option<(RowId, &HeldStatus)> {
        self.queue().next()
    }

    /// Whether a record with this turn and row, or with none yet, is or would be the head.
    pub fn is_first(&self, turn: QueuePosition, row: Option<RowId>) -> bool {
        let place = (turn, row.unwrap_or(RowId(i64::MAX)));
        self.queue.first().is_none_or(|head| place <= *head || Some(head.1) == row)
    }

    /// The rows that have this receipt, with their marks.
    pub fn twins(&self, receipt: Receipt) -> impl Iterator<Item = (RowId, &AppliedVersion)> {
        let rows = self.by_receipt.range((receipt, RowId(i64::MIN))..=(receipt, RowId(i64::MAX)));
        rows.filter_map(|(_, row)| Some((*row, self.get(*row)?.mark.as_ref()?)))
    }

    pub fn failed(&self) -> impl Iterator<Item = (RowId, &AppliedVersion)> {
        self.failed.iter().filter_map(|row| Some((*row, self.get(*row)?.mark.as_ref()?)))
    }

    pub fn has_early(&self) -> bool {
        !self.early.is_empty()
    }

    pub fn is_new(row: RowId) -> bool {
        row.0 >= FIRST_NEW_ROW
    }

    pub fn finish(self, key: Option<&Key>, writes: &mut Writes) {
        for (row, Row { origin, status, error }) in self.rows {
            let key = key.cloned();
            match (origin, status) {
                (Origin::New(record), Some(status)) => {
                    writes.holds.push(NewHeldRow {
                        record: record.clone(),
                        key,
                        error: error.unwrap_or_default(),
                        status,
                    });
                }
                (Origin::Stored(before), Some(status)) if status != before || error.is_some() => {
                    writes.amended.push(HeldRowUpdate { row, key, error, status });
                }
                (Origin::Stored(_), None) => writes.deleted.push(row),
                _ => {}
            }
        }
    }
}
