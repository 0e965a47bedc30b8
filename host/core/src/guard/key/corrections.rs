//! Lets a corrected record take the place of the `failed` record that blocks its key's queue.
//!
//! A correction is the same event as the failed record, sent later with other content. In mode `latest` a failed
//! record blocks nothing, and `KeyGuard::advance` closes it.

use super::KeyGuard;
use super::receipts::Stage;
use crate::Outcome;
use crate::guard::case::{Case, RowRef};
use crate::guard::held::{HeldStatus, QueuePosition, QueueSlot, Reason};
use crate::guard::mode::OperatorSkip;
use crate::guard::{AppliedVersion, Disposition, Receipt};

/// The failed head of a queue, which a record corrects.
#[derive(Clone, Copy)]
pub(super) struct Corrected {
    row: RowRef,
    /// Events with IDs may be corrected at a higher version.
    has_same_version: bool,
}

impl<'a> KeyGuard<'a, '_> {
    pub(super) fn corrected_by(&self, case: &Case<'_>) -> Option<Corrected> {
        let (row, head) = self.held.head()?;
        let OperatorSkip::AdvancesVersion { replaces } = self.mode.operator_skip else { return None };
        let failed =
            head.version.as_ref().filter(|_| head.reason == Reason::Failed && head.status.is_open())?;
        let has_same_version = replaces(&case.incoming, failed);
        let is_same_event =
            || if self.rules.has_ids { head.receipt == Receipt::of(case.record()) } else { has_same_version };
        let is_correction = case.held.is_none()
            && !case.record().filtered
            && case.incoming.revises(failed)
            && is_same_event();
        is_correction.then_some(Corrected { row, has_same_version })
    }

    /// Closes the failed record, and goes on with its correction.
    pub(super) fn correct(&mut self, corrected: Corrected, mut case: Case<'a>) -> Disposition {
        self.set_receipt(&mut case, Stage::Holding);
        if self.rules.has_ids {
            // The ID now belongs to the correction, which must not look like a copy of the closed row.
            self.held.update(corrected.row, |failed| failed.receipt = None);
        } else if self.is_copy_of_held(&case) {
            return Disposition::Done(Outcome::Duplicate);
        }
        self.held.release(corrected.row);
        if corrected.has_same_version {
            self.attempt(case)
        } else if self.held.is_first(case.position, None) {
            self.attempt_unless_jump(case)
        } else {
            self.enqueue(case, Reason::Waiting)
        }
    }

    /// For a held record that has just been rejected. If its correction is already in the queue, this closes the record
    /// and moves the correction to the front.
    pub(super) fn yield_to_queued_correction(&mut self, case: &Case<'a>) -> Option<Disposition> {
        let own_row = case
            .row()
            .filter(|_| self.mode.failure_blocks_key && !self.rules.has_ids && !case.is_forced())?;
        let is_correction = |(row, other): &(RowRef, &AppliedVersion)| {
            let is_queued =
                self.held.get(*row).is_some_and(|held| matches!(held.status, HeldStatus::Queued(_)));
            is_queued && other.revises(&case.incoming)
        };
        let (correction, _) = self.held.with_receipt(case.receipt?).find(is_correction)?;
        let position = just_before(case.position);
        self.held.update(correction, |held| {
            held.status = HeldStatus::Queued(QueueSlot { position, due_at: None, request: case.request() });
        });
        self.held.save(Some(own_row), case.record(), case.to_held(HeldStatus::Released, Reason::Failed));
        Some(Disposition::Done(Outcome::Superseded))
    }

    /// Where a record that was attempted waits. A correction stays before the records that arrived before it.
    pub(super) fn front_position(&self, case: &Case<'_>) -> QueuePosition {
        let own_row = case.row();
        let next = self.held.queue().find(|(row, _)| Some(*row) != own_row);
        let would_lose_its_place = next.is_some_and(|(row, next)| {
            next.status.queue_position() == Some(case.position) && own_row.is_none_or(|own_row| row < own_row)
        });
        if would_lose_its_place && self.mode.failure_blocks_key {
            just_before(case.position)
        } else {
            case.position
        }
    }
}

fn just_before(position: QueuePosition) -> QueuePosition {
    match position {
        QueuePosition::InOrder(number) => QueuePosition::of_sequence_number(i128::from(number) - 1),
        QueuePosition::Called | QueuePosition::Forced => position,
    }
}
