//! A store in memory, for tests and the simulator. Like a real one,
//! it gives the guard no more than [`Snapshot`] promises.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::contract::Mode;
use crate::guard::held::{
    DueRow, HeldStatus, QueuePosition, Reason, RecordAddress, Request, RowId, State, StoredHeldRow,
};
use crate::guard::{AppliedVersion, BEHIND, Entry, GuardRow, Receipt, Snapshot, Writes};
use crate::{Key, Message};

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub address: RecordAddress,
    pub key: Option<Key>,
    pub status: HeldStatus,
    pub error: String,
    message: Arc<Message>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Store {
    pub now: i64,
    pub rows: HashMap<Key, GuardRow>,
    pub held: BTreeMap<RowId, Row>,
    receipts: HashMap<Receipt, (Key, Option<AppliedVersion>)>,
    pruned: HashMap<Key, AppliedVersion>,
    last_row: i64,
}

impl Store {
    fn kept(&self, wanted: impl Fn(&Row) -> bool) -> Vec<StoredHeldRow> {
        let rows = self.held.iter().filter(|(_, row)| wanted(row));
        let mut kept: Vec<_> = rows
            .map(|(id, row)| StoredHeldRow {
                row: *id,
                address: row.address.clone(),
                status: row.status.clone(),
            })
            .collect();
        kept.sort_by_key(|kept| (kept.status.turn, kept.row));
        kept
    }

    pub fn snapshot(&self, entries: &[Entry], mode: Mode) -> Snapshot {
        let offsets: HashSet<_> = entries.iter().map(|entry| entry.record.message.offset).collect();
        let held = self.kept(|row| offsets.contains(&row.address.offset));
        let mut snapshot =
            Snapshot { now: self.now, held, pruned: self.pruned.clone(), ..Snapshot::default() };
        for (key, guard) in &self.rows {
            let lane = || entries.iter().filter(|entry| entry.record.lane() == Some(key));
            let records = || lane().map(|entry| &entry.record);
            let ours = |row: &Row| row.key.as_ref() == Some(key);
            let mut queued = self.kept(|row| guard.has_queue && ours(row) && row.status.turn.is_some());
            queued.truncate(Snapshot::queue_window(records().count()));
            let twins: Vec<_> =
                lane().filter_map(|entry| Receipt::of_twins(entry, guard, mode)).map(Some).collect();
            queued.extend(self.kept(|row| twins.contains(&row.status.receipt)));
            queued.extend(self.kept(|row| {
                guard.has_failed
                    && ours(row)
                    && row.status.turn.is_none()
                    && row.status.reason == Reason::Failed
            }));
            let wanted = records().filter_map(|record| Receipt::wanted(record, guard));
            snapshot.receipts.extend(wanted.filter(|receipt| self.receipts.contains_key(receipt)));
            snapshot.queued.insert(key.clone(), queued);
            snapshot.rows.insert(key.clone(), guard.clone());
        }
        snapshot
    }

    /// Whether another writer has added a row that these writes add, which makes them void.
    pub fn is_raced(&self, writes: &Writes) -> bool {
        let is_held = |address: RecordAddress| self.held.values().any(|row| row.address == address);
        writes.created.iter().any(|(key, _)| self.rows.contains_key(key))
            || writes.holds.iter().any(|hold| is_held(RecordAddress::of(&hold.record)))
    }

    pub fn write(&mut self, writes: Writes) {
        for (key, row) in writes.created {
            assert!(self.rows.insert(key, row).is_none());
        }
        for (key, row) in writes.changed {
            assert!(self.rows.insert(key, row).is_some());
        }
        for (key, reason) in writes.relabelled {
            for row in self.held.values_mut().filter(|row| row.key.as_ref() == Some(&key)) {
                let HeldStatus { state, turn, reason: old, .. } = row.status;
                if state == State::Open
                    && turn > Some(QueuePosition::FORCED)
                    && !old.needs_operator()
                    && old != reason
                {
                    (row.status.reason, row.error) = (reason, BEHIND.to_owned());
                }
            }
        }
        for change in writes.amended {
            let row = self.held.get_mut(&change.row).unwrap();
            (row.key, row.status) = (change.key, change.status);
            row.error = change.error.unwrap_or(row.error.clone());
        }
        self.held.retain(|id, _| !writes.deleted.contains(id));
        for hold in writes.holds {
            let (address, message) = (RecordAddress::of(&hold.record), hold.record.message);
            assert!(self.held.values().all(|row| row.address != address), "{address:?} is held twice");
            self.last_row += 1;
            self.held.insert(
                RowId(self.last_row),
                Row { address, key: hold.key, status: hold.status, error: hold.error, message },
            );
        }
        self.receipts
            .extend(writes.receipts.into_iter().map(|issued| (issued.receipt, (issued.key, issued.mark))));
    }

    /// The rows that are due and, if `eagerly`, all that are in a queue.
    pub fn sweep(&self, eagerly: bool) -> Vec<DueRow> {
        let is_wanted = |row: &Row| {
            row.status.due.is_some_and(|due| due <= self.now) || (eagerly && row.status.turn.is_some())
        };
        let swept = |StoredHeldRow { row, status, .. }| {
            let Row { message, key, .. } = &self.held[&row];
            let (lane, skipped) =
                (key.clone().filter(|_| status.mark.is_some()), status.state == State::Skipped);
            DueRow { row, message: Message::clone(message), index: 0, lane, skipped }
        };
        self.kept(is_wanted).into_iter().map(swept).collect()
    }

    /// `held retry` and `held skip --gap`, or with no request `held skip`, for all open rows of a reason.
    pub fn order(&mut self, reason: Reason, request: Option<Request>) {
        self.order_for(|row| row.status.reason == reason, request);
    }

    pub fn order_for(&mut self, is_meant: impl Fn(&Row) -> bool, request: Option<Request>) {
        let passes_gaps = |row: &&Row| {
            request == Some(Request::Gap)
                || (request == Some(Request::Retry) && row.status.reason == Reason::Failed)
        };
        let meant = self.open().filter(|row| is_meant(row)).filter(passes_gaps);
        let passing: Vec<_> = meant.map(|row| (row.key.clone(), row.status.turn)).collect();
        for row in self.held.values_mut() {
            let (is_meant, Row { key, status, .. }) = (is_meant(row), row);
            let is_open = status.state == State::Open;
            let is_idle = status.state == State::Skipped
                || (is_open && !status.reason.needs_operator() && status.request.is_none());
            let is_before = |(theirs, turn): &(Option<Key>, Option<QueuePosition>)| {
                theirs == key && status.turn.is_some() && *turn > status.turn
            };
            if is_open && is_meant {
                status.state = if request.is_none() { State::Skipped } else { status.state };
                status.due = (request.is_some() || status.turn.is_some()).then_some(self.now);
                status.request = request.or(status.request);
            } else if is_idle && passing.iter().any(is_before) {
                (status.request, status.due) = (Some(Request::Gap), Some(self.now));
            }
        }
    }

    /// Prunes every receipt that may be.
    pub fn prune(&mut self) {
        for (_, (key, mark)) in self.receipts.extract_if(|_, (_, mark)| mark.is_some()) {
            let last = self.pruned.remove(&key).into_iter().chain(mark).reduce(AppliedVersion::later);
            self.pruned.extend(last.map(|last| (key, last)));
        }
    }

    pub fn open(&self) -> impl Iterator<Item = &Row> {
        self.held.values().filter(|row| row.status.state == State::Open)
    }
}
