//! Takes a record that an operator has skipped off the head of its queue.

use super::KeyGuard;
use crate::Outcome;
use crate::guard::Disposition;
use crate::guard::case::RowRef;
use crate::guard::held::HeldStatus;
use crate::guard::mode::OperatorSkip;
use crate::guard::verdict::Verdict;

impl KeyGuard<'_, '_> {
    pub(super) fn remove_skipped(&mut self, row: RowRef) -> Disposition {
        let Some(held) = self.held.get(row).cloned() else { return Disposition::LeftInStore };
        // Skipping a record does not skip the gap before it.
        if self.missing_version(&held).is_some() {
            return self.keep_waiting(row);
        }
        if let OperatorSkip::AdvancesVersion { replaces } = self.mode.operator_skip
            && let Some(version) = &held.version
            && !self.forget_rules.cover_held(self.key, version)
        {
            // If a corrected copy is next in the queue, the key must stay where it is, so that the copy is applied.
            let next = self.held.queue().nth(1).and_then(|(_, next)| next.version.as_ref());
            if !next.is_some_and(|next| replaces(next, version)) {
                let applied = self.applied.as_ref();
                let was_replaced = applied.is_some_and(|applied| replaces(applied, version));
                if !was_replaced && Verdict::by_version(version, applied) == Verdict::Apply {
                    self.advance(version.clone());
                }
                self.save_receipt(held.receipt);
            }
        }
        self.held.update(row, |held| held.status = HeldStatus::Skipped { request: None });
        Disposition::Done(Outcome::Ignored)
    }
}
