//! Gives a record its receipt, and uses the receipt to find a held copy of the record.

use super::KeyGuard;
use crate::guard::case::Case;
use crate::guard::mode::ReceiptUse;
use crate::guard::{IssuedReceipt, Receipt};

/// How far a record has come. A receipt costs a digest, so each mode makes it at the last stage that it can.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// The record has no verdict yet.
    Judging,
    /// The record is about to be compared with the held rows, or to be saved as queued, claimed or rejected.
    Holding,
    /// The record's verdict is `Verdict::Hold`.
    HoldingForOperator,
}

impl KeyGuard<'_, '_> {
    /// Makes the record's receipt if its mode needs one at this `stage`. Until then, a case has only the receipt
    /// that was saved in its held row.
    pub(super) fn set_receipt(&self, case: &mut Case<'_>, stage: Stage) {
        case.receipt = match (self.mode.receipts, stage) {
            (ReceiptUse::AllRecords, Stage::Judging) => Receipt::of(case.record()).or(case.receipt),
            (ReceiptUse::HeldRecords, Stage::Holding | Stage::HoldingForOperator)
            | (ReceiptUse::RecordsHeldForOperator, Stage::HoldingForOperator) => Receipt::of(case.record()),
            _ => case.receipt,
        };
    }

    /// Whether another held row has the record's receipt. If so, that row stands for both records, whatever happens
    /// to it later. Call [`Self::set_receipt`] first.
    pub(super) fn is_copy_of_held(&self, case: &Case<'_>) -> bool {
        // In `every` and `sequence`, a record is checked once, before it gets its row. `latest` must check again:
        // it queues and claims records without a receipt, so the first check had nothing to look for.
        let was_checked = case.held.is_some() && self.mode.receipts != ReceiptUse::RecordsHeldForOperator;
        if was_checked {
            return false;
        }
        let own_row = case.row();
        case.receipt.into_iter().flat_map(|receipt| self.held.with_receipt(receipt)).any(|(row, other)| {
            Some(row) != own_row && (self.rules.has_ids || other.has_same_content(&case.incoming))
        })
    }

    /// Saves the receipt of a record that was applied or skipped by an operator, in a mode that saves receipts.
    pub(super) fn save_receipt(&mut self, receipt: Option<Receipt>) {
        if let Some(receipt) = receipt
            && self.mode.receipts == ReceiptUse::AllRecords
            && self.receipts.insert(receipt)
        {
            // This is the key's version and not the record's. A forced record is older than the key's version, and
            // pruning its receipt must not move the key's pruned version back.
            let applied = self.applied.clone().filter(|_| !self.rules.has_ids);
            self.judgement.writes.receipts.push(IssuedReceipt { key: self.key.clone(), receipt, applied });
        }
    }
}
