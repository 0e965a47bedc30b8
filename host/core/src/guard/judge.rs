//! Judges a batch: finds each entry's held row, groups the entries by key, and runs a [`KeyGuard`] for each key.

use std::collections::{HashMap, HashSet};

use super::held::{
    HeldRecord, HeldRowUpdate, HeldStatus, NewHeldRow, QueuePosition, Reason, RecordAddress, RowId,
    StoredHeldRow,
};
use super::key::{KeyGuard, has_claim};
use super::mode::ModeRules;
use super::{Disposition, Entry, GuardRow, Judgement, LastAttempt, PendingRecord, Rules, Snapshot};
use crate::record::Body;
use crate::{Offset, Outcome};

/// An entry of the batch, and its held row if it has one.
#[derive(Clone, Copy)]
struct Item<'a, 's> {
    index: usize,
    entry: &'a Entry,
    stored: Option<&'s StoredHeldRow>,
}

/// Judges `entries`, in which each key's records must be in the order in which they arrived.
pub fn judge<'a>(entries: &'a [Entry], mut snapshot: Snapshot, rules: &Rules) -> Judgement<'a> {
    let held = std::mem::take(&mut snapshot.held);
    let mut items = with_held_rows(entries, &held);
    if snapshot.is_paused {
        items.retain(|item| {
            item.confirms_call(item.entry.record.lane().and_then(|key| snapshot.rows.get(key)), rules)
        });
    }
    let mode = ModeRules::of(rules.mode);
    // A key's entries are mostly side by side already, so sorting those runs takes far fewer comparisons.
    let mut runs = Vec::from_iter(items.chunk_by(Item::shares_lane));
    runs.sort_by_key(|run| run[0].entry.record.lane());
    let mut items = runs.concat();

    let mut judgement =
        Judgement { dispositions: vec![Disposition::Deferred; entries.len()], ..Judgement::default() };
    judgement.writes.now = snapshot.now;
    for lane in items.chunk_by_mut(Item::shares_lane) {
        lane.sort_by_key(|item| item.queue_order(mode));
        let Some(key) = lane[0].entry.record.lane() else {
            for item in lane {
                judgement.dispositions[item.index] = judge_keyless(item, &mut judgement);
            }
            continue;
        };
        let own_rows = lane.iter().filter_map(|item| item.stored);
        let mut guard = KeyGuard::new(key, rules, own_rows, &mut snapshot, &mut judgement);
        let pending =
            lane.iter().position(|item| item.stored.is_none() && guard.is_pending(&item.entry.record));
        if let Some(first) = pending.or_else(|| guard.choose_overtaking(lane.iter().map(|item| item.entry))) {
            lane[..=first].rotate_right(1);
        }
        for item in lane {
            let disposition = guard.judge(item.index, item.entry, item.stored.map(|stored| stored.row));
            // A key has one call at a time, so the rest of its entries stay `Deferred`.
            if matches!(disposition, Disposition::Claimed(_)) {
                break;
            }
        }
        guard.finish();
    }
    judgement
}

impl Item<'_, '_> {
    fn shares_lane(&self, other: &Self) -> bool {
        self.entry.record.lane() == other.entry.record.lane()
    }

    /// Whether the entry has a call's answer or error to store, and this instance still has that call's claim.
    fn confirms_call(&self, row: Option<&GuardRow>, rules: &Rules) -> bool {
        let pending =
            row.and_then(|row| row.pending.as_deref()).filter(|pending| pending.is(&self.entry.record));
        let status = self.stored.map(|stored| stored.columns.status()).or(pending.map(PendingRecord::status));
        let is_definite =
            matches!(self.entry.last_attempt.as_deref(), Some(LastAttempt::Done | LastAttempt::Rejected(_)));
        (is_definite || self.entry.unsaved_error.is_some())
            && status
                .is_some_and(|status| has_claim(self.entry, status, row.and_then(|row| row.fence), rules))
    }

    /// Orders a key's entries as its queue would: by position, and then held rows before new records.
    fn queue_order(&self, mode: &ModeRules) -> (QueuePosition, RowId) {
        let record = &self.entry.record;
        match self.stored {
            Some(StoredHeldRow { row, columns, .. }) => {
                (columns.queue_position.unwrap_or_else(|| mode.position_of(record, columns.request)), *row)
            }
            None => (mode.position_of(record, None), RowId(i64::MAX)),
        }
    }
}

fn with_held_rows<'a, 's>(entries: &'a [Entry], held: &'s [StoredHeldRow]) -> Vec<Item<'a, 's>> {
    let by_id: HashMap<RowId, &StoredHeldRow> = held.iter().map(|stored| (stored.row, stored)).collect();
    let by_address: HashMap<&RecordAddress, &StoredHeldRow> =
        held.iter().map(|stored| (&stored.address, stored)).collect();
    // An address needs a digest of the message. Checking the offset first saves that for most records.
    let offsets: HashSet<Offset> = held.iter().map(|stored| stored.address.offset).collect();
    let row_of = |entry: &Entry| match entry.held_row() {
        Some(row) => by_id.get(&row).copied(),
        None if !offsets.contains(&entry.record.message.offset) => None,
        None => by_address.get(&RecordAddress::of(&entry.record)).copied(),
    };
    entries.iter().enumerate().map(|(index, entry)| Item { index, entry, stored: row_of(entry) }).collect()
}

/// Judges an invalid or ignored record. Such a record has no guard row and no queue.
fn judge_keyless(item: &Item<'_, '_>, judgement: &mut Judgement<'_>) -> Disposition {
    let Item { entry, stored, .. } = *item;
    let is_requested = stored.is_some_and(|stored| {
        let status = stored.columns.status();
        status.is_open() && status.request().is_some()
    });
    match entry.held_row() {
        // Kafka has redelivered a record that has a row.
        None if stored.is_some() => return Disposition::Done(Outcome::Duplicate),
        // The poller read the row, but no operator's request is pending any more.
        Some(_) if !is_requested => return Disposition::LeftInStore,
        _ => {}
    }

    let Body::Invalid { key, error } = &entry.record.body else {
        // If the ignored record has a row, it was held under settings that did not ignore it.
        if let Some(stored) = stored {
            let columns =
                HeldRecord::from_columns(&stored.columns).with_status(HeldStatus::Released).into_columns();
            judgement.writes.held_updates.push(HeldRowUpdate {
                row: stored.row,
                key: None,
                error: None,
                columns,
            });
        }
        return Disposition::Done(Outcome::Ignored);
    };
    let columns = HeldRecord::invalid().into_columns();
    match stored {
        Some(stored) => judgement.writes.held_updates.push(HeldRowUpdate {
            row: stored.row,
            key: key.clone(),
            error: Some(error.clone()),
            columns,
        }),
        None => judgement.writes.held_inserts.push(NewHeldRow {
            record: entry.record.clone(),
            key: key.clone(),
            error: error.clone(),
            columns,
        }),
    }
    judgement.report_held(entry, key.as_ref(), Reason::Invalid, error)
}
