//! The path of one record through the guard of its key.
//!
//! Records are judged one at a time, each against the state that the previous record left. So the guard
//! row and the held rows never depend on where batches begin and end.

mod attempt;
mod claim;
mod corrections;
mod decide;
mod finish;
mod held_rows;
mod outcomes;
mod overtake;
mod pending;
mod receipts;
mod skipped;
mod too_high;

use std::collections::HashSet;

pub(super) use self::claim::has_claim;
use self::held_rows::HeldRows;
use self::receipts::Stage;
use super::case::{Case, HeldAs, RowRef};
use super::forget::ForgetRules;
use super::held::{HeldRecord, HeldStatus, QueuePosition, Reason, RowId, StoredHeldRow};
use super::mode::ModeRules;
use super::verdict::Verdict;
use super::{
    AppliedVersion, Disposition, Entry, Fence, GuardRow, Judgement, Origin, Positions, Receipt, Rules,
    Snapshot, deletes,
};
use crate::record::{Body, Change};
use crate::{Key, Outcome};

const KEY_CHANGED: &str = "it no longer decodes to the key that it was held under";

/// The state of one key during one transaction.
pub(super) struct KeyGuard<'a, 's> {
    key: &'a Key,
    rules: &'s Rules,
    mode: &'static ModeRules,
    forget_rules: &'s ForgetRules,
    positions: &'s Positions,
    fence_floor: Fence,
    /// The store's clock, in milliseconds.
    now: i64,
    /// The guard row before this transaction.
    stored: Option<GuardRow>,
    /// The applied version, including the records that this transaction has applied so far.
    applied: Option<AppliedVersion>,
    /// See [`GuardRow::fence`].
    fence: Option<Fence>,
    /// See [`GuardRow::had_jump`].
    had_jump: bool,
    /// See [`GuardRow::overwrites_target`].
    overwrites_target: bool,
    held: HeldRows<'a>,
    /// The index of the entry that this transaction has made the pending record.
    pending_entry: Option<usize>,
    /// The queued row that may go before the rows in front of it. See `overtake.rs`.
    overtaking: Option<RowRef>,
    receipts: &'s mut HashSet<Receipt>,
    /// The version of the key's newest pruned receipt.
    pruned: Option<AppliedVersion>,
    judgement: &'s mut Judgement<'a>,
}

impl<'a, 's> KeyGuard<'a, 's> {
    /// Takes the key's state out of `snapshot`. `own_rows` are the held rows of the entries to be judged.
    pub fn new<'r>(
        key: &'a Key,
        rules: &'s Rules,
        own_rows: impl Iterator<Item = &'r StoredHeldRow>,
        snapshot: &'s mut Snapshot,
        judgement: &'s mut Judgement<'a>,
    ) -> Self {
        let mut held = HeldRows::new(snapshot.unread_failed.contains(key));
        snapshot.related_held_rows.remove(key).iter().flatten().for_each(|row| held.load(row));
        own_rows.for_each(|row| held.load(row));
        let stored = snapshot.rows.remove(key);
        judgement.writes.transaction = snapshot.transaction;
        if let Some(pending) = stored.as_ref().and_then(|row| row.pending.clone()) {
            held.set_pending(pending);
        }
        let mut guard = Self {
            key,
            rules,
            mode: ModeRules::of(rules.mode),
            forget_rules: &snapshot.forget_rules,
            positions: &snapshot.positions,
            fence_floor: snapshot.fence_floor,
            now: snapshot.now,
            fence: stored.as_ref().and_then(|row| row.fence),
            had_jump: stored.as_ref().is_some_and(|row| row.had_jump),
            overwrites_target: stored.as_ref().is_some_and(|row| row.overwrites_target),
            applied: stored.as_ref().and_then(|row| row.applied.clone()),
            stored,
            held,
            pending_entry: None,
            overtaking: None,
            pruned: snapshot.pruned.remove(key),
            receipts: &mut snapshot.receipts,
            judgement,
        };
        guard.release_forgotten();
        guard
    }

    /// Judges the key's next entry, which has `index` in its batch and may have a held `row`.
    pub fn judge(&mut self, index: usize, entry: &'a Entry, row: Option<RowId>) -> &Disposition {
        let is_pending = row.is_none() && self.is_pending(&entry.record);
        if !is_pending {
            self.give_up_if_lost(entry);
        }
        let row = row.map(RowRef::Stored).or(is_pending.then_some(RowRef::Pending));
        let ready_row = row.and_then(|row| self.if_ready(entry, row));
        self.judgement.dispositions[index] = match (entry.origin, row, ready_row) {
            // A claimed record outlives a rebalance, so one batch may have both it and its redelivery.
            (Origin::Read { .. }, None, _) if self.held.is_newly_saved(&entry.record) => {
                Disposition::Done(Outcome::Duplicate)
            }
            // The usual case: a record from Kafka that is not held.
            (Origin::Read { .. }, None, _) => self.judge_ready(index, entry, None),
            // The record has a claim that is this instance's own, or that it may take over. This entry continues it.
            (Origin::Read { .. }, Some(_), Some(HeldAs { status: HeldStatus::Claimed { .. }, .. })) => {
                self.judge_ready(index, entry, ready_row)
            }
            // Another instance has the pending record, and its lease has not ended.
            (Origin::Read { .. }, Some(RowRef::Pending), _) => self.wait_for_lease(entry),
            // Kafka has redelivered a record that has a row. If the row is still open, the poller brings it.
            (Origin::Read { .. }, Some(_), _) => Disposition::Done(Outcome::Duplicate),
            // The row has gone since the poller read it, for example because another instance applied it.
            (Origin::Held(_), None, _) => Disposition::LeftInStore,
            // The poller read the row, but it is not ready. For example, it is not the head of its queue.
            (Origin::Held(_), Some(row), None) => self.keep_waiting(row),
            // The poller read the row, and it is ready.
            (Origin::Held(_), Some(_), Some(_)) => self.judge_ready(index, entry, ready_row),
        };
        &self.judgement.dispositions[index]
    }

    /// How a row is held, if its record may be judged now.
    fn if_ready(&self, entry: &Entry, row: RowRef) -> Option<HeldAs> {
        let held = self.held.get(row)?;
        let is_due = held.status.due_at().is_none_or(|due_at| due_at <= self.now);
        let is_head = self.held.head().is_some_and(|(head, _)| head == row);
        let is_ready = match held.status {
            HeldStatus::Unqueued(request) => request.is_some(),
            HeldStatus::Queued(_) => {
                (is_head && is_due && !held.is_blocked_on_operator())
                    || self.may_repeat_head(&entry.record, held.receipt)
                    || self.overtaking == Some(row)
            }
            HeldStatus::Claimed { .. } => self.may_take_claim(entry, held.status),
            HeldStatus::SkippedInQueue(_) => is_head,
            HeldStatus::Skipped { .. } | HeldStatus::Released => false,
        };
        is_ready.then_some(HeldAs { row, status: held.status, reason: held.reason })
    }

    /// Judges a record that is new, or whose held row is ready.
    fn judge_ready(&mut self, index: usize, entry: &'a Entry, held: Option<HeldAs>) -> Disposition {
        if let Some(held) = held.filter(|held| self.is_skipped(entry, *held)) {
            return self.remove_skipped(held.row);
        }
        let Body::Valid { change, .. } = &entry.record.body else {
            return self.hold(
                entry,
                held.map(|held| held.row),
                HeldRecord::invalid(),
                KEY_CHANGED.to_owned(),
            );
        };
        let mut case = self.open_case(index, entry, change, held);
        if self.forget_rules.cover(&entry.record) {
            return self.ignore_forgotten(&case);
        }
        self.set_receipt(&mut case, Stage::Judging);
        let corrected = self.corrected_by(&case);
        // A copy of an event that has an ID may have a different version, so look for a held copy first.
        if self.rules.has_ids && corrected.is_none() {
            self.set_receipt(&mut case, Stage::Holding);
            if self.is_copy_of_held(&case) {
                return Disposition::Done(Outcome::Duplicate);
            }
        }
        match (self.decide(&case), corrected) {
            (Verdict::Discard(outcome), _) => self.discard(&case, outcome),
            (Verdict::Hold(..), _) if self.has_id_of_unsaved_head(&case) => {
                self.enqueue(case, Reason::Waiting)
            }
            (Verdict::Hold(reason, error), _) => self.hold_for_operator(case, reason, error),
            (Verdict::Early | Verdict::Apply, Some(corrected)) => self.correct(corrected, case),
            (Verdict::Early, None) => self.enqueue(case, Reason::Early),
            (Verdict::Apply, None) if self.is_first(&case) => self.attempt_unless_jump(case),
            (Verdict::Apply, None) => self.repeat_head_or_enqueue(case),
        }
    }

    fn is_first(&self, case: &Case<'_>) -> bool {
        self.held.is_first(case.position, case.row())
            || (self.overtaking.is_some() && self.overtaking == case.row())
    }

    fn open_case(
        &self,
        index: usize,
        entry: &'a Entry,
        change: &'a Change,
        held: Option<HeldAs>,
    ) -> Case<'a> {
        let record = &entry.record;
        let saved = held.and_then(|held| self.held.get(held.row));
        let fixed_version =
            saved.filter(|saved| saved.status.has_fixed_version()).and_then(|saved| saved.version.as_ref());
        let incoming = match (change, fixed_version) {
            (Change::Upsert { version, content, .. }, _) => {
                AppliedVersion::upsert(record, version.clone(), *content)
            }
            (Change::Delete { version: Some(version), .. }, _) => {
                AppliedVersion::delete(record, version.clone())
            }
            (Change::Delete { version: None, .. }, Some(fixed)) => {
                AppliedVersion::versionless_delete(record, fixed.version.clone())
            }
            (Change::Delete { version: None, .. }, None) => {
                let failed = self.held.failed().map(|(_, version)| version);
                deletes::tombstone_version(record, self.applied.as_ref(), failed)
            }
        };
        let position = match self.mode.position_of(record, held.and_then(|held| held.status.request())) {
            // In any other place in the queue, the tombstone would lose its version.
            QueuePosition::BY_ARRIVAL if change.version().is_none() && fixed_version.is_some() => {
                QueuePosition::AHEAD
            }
            position => position,
        };
        Case {
            index,
            entry,
            change,
            held,
            incoming,
            is_ordered_by_offset: change.version().is_none() && fixed_version.is_none(),
            receipt: saved.and_then(|saved| saved.receipt),
            position,
        }
    }
}
