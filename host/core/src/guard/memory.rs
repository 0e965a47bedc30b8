//! A store in memory, for tests and the simulator. Like a real one,
//! it gives the guard no more than [`Snapshot`] promises.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::batch::Entry;
use crate::contract::Mode;
use crate::guard::{BEHIND, GuardRow, Mark, Receipt, Snapshot, Writes};
use crate::held::{Delivery, Kept, Reason, Request, RowId, Standing, State, Swept, Turn};
use crate::{Key, Message};

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub delivery: Delivery,
    pub key: Option<Key>,
    pub standing: Standing,
    pub error: String,
    message: Arc<Message>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Store {
    pub now: i64,
    pub rows: HashMap<Key, GuardRow>,
    pub held: BTreeMap<RowId, Row>,
    receipts: HashMap<Receipt, (Key, Option<Mark>)>,
    pruned: HashMap<Key, Mark>,
    last_row: i64,
}

impl Store {
    fn kept(&self, wanted: impl Fn(&Row) -> bool) -> Vec<Kept> {
        let rows = self.held.iter().filter(|(_, row)| wanted(row));
        let mut kept: Vec<_> = rows
            .map(|(id, row)| Kept {
                row: *id,
                delivery: row.delivery.clone(),
                standing: row.standing.clone(),
            })
            .collect();
        kept.sort_by_key(|kept| (kept.standing.turn, kept.row));
        kept
    }

    pub fn snapshot(&self, entries: &[Entry], mode: Mode) -> Snapshot {
        let offsets: HashSet<_> = entries.iter().map(|entry| entry.record.message.offset).collect();
        let held = self.kept(|row| offsets.contains(&row.delivery.offset));
        let mut snapshot =
            Snapshot { now: self.now, held, pruned: self.pruned.clone(), ..Snapshot::default() };
        for (key, guard) in &self.rows {
            let lane = || entries.iter().filter(|entry| entry.record.lane() == Some(key));
            let records = || lane().map(|entry| &entry.record);
            let ours = |row: &Row| row.key.as_ref() == Some(key);
            let mut queued = self.kept(|row| guard.has_queue && ours(row) && row.standing.turn.is_some());
            queued.truncate(Snapshot::queue_window(records().count()));
            let twins: Vec<_> =
                lane().filter_map(|entry| Receipt::of_twins(entry, guard, mode)).map(Some).collect();
            queued.extend(self.kept(|row| twins.contains(&row.standing.receipt)));
            queued.extend(self.kept(|row| {
                guard.has_failed
                    && ours(row)
                    && row.standing.turn.is_none()
                    && row.standing.reason == Reason::Failed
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
        let is_held = |delivery: Delivery| self.held.values().any(|row| row.delivery == delivery);
        writes.created.iter().any(|(key, _)| self.rows.contains_key(key))
            || writes.holds.iter().any(|hold| is_held(Delivery::of(&hold.record)))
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
                let Standing { state, turn, reason: old, .. } = row.standing;
                if state == State::Open && turn > Some(Turn::FORCED) && !old.needs_operator() && old != reason
                {
                    (row.standing.reason, row.error) = (reason, BEHIND.to_owned());
                }
            }
        }
        for change in writes.amended {
            let row = self.held.get_mut(&change.row).unwrap();
            (row.key, row.standing) = (change.key, change.standing);
            row.error = change.error.unwrap_or(row.error.clone());
        }
        self.held.retain(|id, _| !writes.deleted.contains(id));
        for hold in writes.holds {
            let (delivery, message) = (Delivery::of(&hold.record), hold.record.message);
            assert!(self.held.values().all(|row| row.delivery != delivery), "{delivery:?} is held twice");
            self.last_row += 1;
            self.held.insert(
                RowId(self.last_row),
                Row { delivery, key: hold.key, standing: hold.standing, error: hold.error, message },
            );
        }
        self.receipts
            .extend(writes.receipts.into_iter().map(|issued| (issued.receipt, (issued.key, issued.mark))));
    }

    /// The rows that are due and, if `eagerly`, all that are in a queue.
    pub fn sweep(&self, eagerly: bool) -> Vec<Swept> {
        let is_wanted = |row: &Row| {
            row.standing.due.is_some_and(|due| due <= self.now) || (eagerly && row.standing.turn.is_some())
        };
        let swept = |Kept { row, standing, .. }| {
            let Row { message, key, .. } = &self.held[&row];
            let (lane, skipped) =
                (key.clone().filter(|_| standing.mark.is_some()), standing.state == State::Skipped);
            Swept { row, message: Message::clone(message), index: 0, lane, skipped }
        };
        self.kept(is_wanted).into_iter().map(swept).collect()
    }

    /// `held retry` and `held skip --gap`, or with no request `held skip`, for all open rows of a reason.
    pub fn order(&mut self, reason: Reason, request: Option<Request>) {
        self.order_for(|row| row.standing.reason == reason, request);
    }

    pub fn order_for(&mut self, is_meant: impl Fn(&Row) -> bool, request: Option<Request>) {
        let passes_gaps = |row: &&Row| {
            request == Some(Request::Gap)
                || (request == Some(Request::Retry) && row.standing.reason == Reason::Failed)
        };
        let meant = self.open().filter(|row| is_meant(row)).filter(passes_gaps);
        let passing: Vec<_> = meant.map(|row| (row.key.clone(), row.standing.turn)).collect();
        for row in self.held.values_mut() {
            let (is_meant, Row { key, standing, .. }) = (is_meant(row), row);
            let is_open = standing.state == State::Open;
            let is_idle = standing.state == State::Skipped
                || (is_open && !standing.reason.needs_operator() && standing.request.is_none());
            let is_before = |(theirs, turn): &(Option<Key>, Option<Turn>)| {
                theirs == key && standing.turn.is_some() && *turn > standing.turn
            };
            if is_open && is_meant {
                standing.state = if request.is_none() { State::Skipped } else { standing.state };
                standing.due = (request.is_some() || standing.turn.is_some()).then_some(self.now);
                standing.request = request.or(standing.request);
            } else if is_idle && passing.iter().any(is_before) {
                (standing.request, standing.due) = (Some(Request::Gap), Some(self.now));
            }
        }
    }

    /// Prunes every receipt that may be.
    pub fn prune(&mut self) {
        for (_, (key, mark)) in self.receipts.extract_if(|_, (_, mark)| mark.is_some()) {
            let last = self.pruned.remove(&key).into_iter().chain(mark).reduce(Mark::later);
            self.pruned.extend(last.map(|last| (key, last)));
        }
    }

    pub fn open(&self) -> impl Iterator<Item = &Row> {
        self.held.values().filter(|row| row.standing.state == State::Open)
    }
}
