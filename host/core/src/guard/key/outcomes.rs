//! Carries out what the guard has decided for a record: discards it, holds it, or moves its key to it.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::KeyGuard;
use super::receipts::Stage;
use crate::Outcome;
use crate::guard::case::{Case, RowRef};
use crate::guard::held::{HeldRecord, HeldStatus, QueueSlot, Reason};
use crate::guard::{AppliedVersion, BEHIND, Disposition, Entry, OnConflict};

impl<'a> KeyGuard<'a, '_> {
    /// Discards a record that is stale, a duplicate or ignored.
    pub(super) fn discard(&mut self, case: &Case<'_>, outcome: Outcome) -> Disposition {
        // The record arrived in order, and is stale only because the engine sent a newer one first.
        if outcome == Outcome::Stale && case.entry.overtaken {
            return self.complete(case, Outcome::Superseded);
        }
        if let Some(applied) = &self.applied {
            if outcome == Outcome::Stale && applied.is_delete() && !case.incoming.is_delete() {
                self.judgement.stale_after_delete += 1;
            }
            if outcome == Outcome::Stale
                && !matches!(case.incoming.compare_arrival(applied), Some(Less | Equal))
            {
                self.judgement.stale_updates.push(case.index);
            }
            if let Some(extended) = (self.mode.after_discard)(&case.incoming, applied) {
                self.advance(extended);
            }
        }
        self.complete(case, outcome)
    }

    /// Holds a record outside the queue, where it blocks no other record.
    pub(super) fn hold_for_operator(
        &mut self,
        mut case: Case<'a>,
        reason: Reason,
        error: String,
    ) -> Disposition {
        let skips_conflict = self.rules.on_conflict == OnConflict::Skip || case.record().filtered;
        if reason == Reason::Conflict && skips_conflict {
            return self.complete(&case, Outcome::Duplicate);
        }
        // A `failed` row can't stand for a copy, so it gets no receipt. Once the cause has gone, the copy would be sent
        // if it were read again.
        if reason != Reason::Failed {
            self.set_receipt(&mut case, Stage::HoldingForOperator);
            if self.is_copy_of_held(&case) {
                return self.complete(&case, Outcome::Duplicate);
            }
        }
        self.hold(case.entry, case.row(), case.to_held(HeldStatus::Unqueued(None), reason), error)
    }

    /// Puts a record in the key's queue. `own_reason` is the reason that it would have if it were the head.
    pub(super) fn enqueue(&mut self, mut case: Case<'a>, own_reason: Reason) -> Disposition {
        if let Some(held) = case.held.filter(|held| held.status.queue_position().is_some()) {
            return self.keep_waiting(held.row);
        }
        self.set_receipt(&mut case, Stage::Holding);
        if self.is_copy_of_held(&case) {
            return Disposition::Done(Outcome::Duplicate);
        }
        // All waiting rows of a queue have one reason, so the front of the queue shows whether any must be relabelled.
        let reason = if self.held.has_early() {
            Reason::Early
        } else if self.held.is_first(case.position, case.row()) {
            own_reason
        } else {
            Reason::Waiting
        };
        if self.may_hide_its_label() {
            self.relabel_in_store(reason);
        }
        let slot = QueueSlot { position: case.position, due_at: None, request: case.request() };
        let held = case.to_held(HeldStatus::Queued(slot), case.reason_unless_forced(reason));
        self.hold(case.entry, case.row(), held, BEHIND.to_owned())
    }

    /// Leaves a row that can't be applied yet. Clearing a past due time keeps the poller from reading the row
    /// again and again. [`Self::finish`] makes the row due when it can be applied.
    pub(super) fn keep_waiting(&mut self, row: RowRef) -> Disposition {
        let now = self.now;
        self.held.update(row, |held| {
            held.status.reschedule(held.status.due_at().filter(|due_at| *due_at > now));
        });
        Disposition::LeftInStore
    }

    /// Saves a record in its held `row`, or in a new row.
    pub(super) fn hold(
        &mut self,
        entry: &'a Entry,
        row: Option<RowRef>,
        held: HeldRecord,
        error: String,
    ) -> Disposition {
        let disposition = self.judgement.report_held(entry, Some(self.key), held.reason, &error);
        let row = self.held.save(row, &entry.record, held);
        self.held.set_error(row, error);
        disposition
    }

    /// Gives a record its final outcome, and closes its held row if it has one.
    pub(super) fn complete(&mut self, case: &Case<'_>, outcome: Outcome) -> Disposition {
        if let Some(row) = case.row() {
            self.held.release(row);
        }
        Disposition::Done(if case.record().filtered { Outcome::Ignored } else { outcome })
    }

    /// Moves the key to `version`, and releases the failed records that it overtakes, repeats or corrects.
    pub(super) fn advance(&mut self, mut version: AppliedVersion) {
        version.timestamp =
            version.timestamp.max(self.applied.as_ref().and_then(|applied| applied.timestamp));
        let is_obsolete =
            |(_, failed): &(RowRef, &AppliedVersion)| match failed.compare_with_tiebreaks(&version) {
                Some(Less) => true,
                Some(Equal) => failed.has_same_content(&version) || version.revises(failed),
                Some(Greater) | None => false,
            };
        let obsolete: Vec<RowRef> = self.held.failed().filter(is_obsolete).map(|(row, _)| row).collect();
        obsolete.into_iter().for_each(|row| self.held.release(row));
        self.applied = Some(version);
    }
}
