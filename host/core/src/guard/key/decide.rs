//! Finds the verdict on one record. Nothing here changes the key's state.

use std::cmp::Ordering::Less;

use super::KeyGuard;
use crate::Outcome;
use crate::guard::case::Case;
use crate::guard::held::{QueuePosition, Reason};
use crate::guard::mode::KeyHistory;
use crate::guard::verdict::Verdict;
use crate::guard::{Receipt, deletes};

const NEEDS_EARLIER: &str = "it leaves out unchanged TOASTed values, and an earlier change of its row that may have \
    those values is held. Retry the two together";
const MARKS_OUTDATED_ROW: &str = "a soft delete keeps the row's values, and an earlier change of those values is held. \
    Retry the two together, or skip the earlier change and then retry the delete";
const NEEDS_LOST: &str = "it leaves out values that an earlier change of its row may have had, and that change is `lost`. \
    Snapshot the row again, or skip the lost change and then retry this one";
const FOLLOWS_HELD_DELETE: &str = "it follows a delete of its row that is held as `failed`, and its version has started \
    over. Retry the delete, and then this record";

impl KeyGuard<'_, '_> {
    pub(super) fn decide(&self, case: &Case<'_>) -> Verdict {
        if self.restarts_after_held_delete(case) {
            // As a `failed` record, it would be closed when the old row's higher version is applied.
            return Verdict::Hold(Reason::Invalid, FOLLOWS_HELD_DELETE.to_owned());
        }
        match self.by_order(case) {
            Verdict::Apply => {
                self.below_lost(case).or_else(|| self.by_content(case)).unwrap_or(Verdict::Apply)
            }
            verdict => verdict,
        }
    }

    /// The key's history, for a record that has this `receipt`.
    pub(super) fn history(&self, receipt: Option<Receipt>) -> KeyHistory<'_> {
        KeyHistory {
            applied: self.applied.as_ref(),
            has_receipt: receipt.is_some_and(|receipt| self.receipts.contains(&receipt)),
            pruned: self.pruned.as_ref(),
            has_failed: self.held.has_failed(),
            first: self.rules.first,
        }
    }

    /// Such a record can't be ordered until the delete is applied.
    fn restarts_after_held_delete(&self, case: &Case<'_>) -> bool {
        case.record().context.as_ref().is_some_and(|context| context.may_restart_version)
            && self.held.failed().any(|(_, failed)| {
                failed.is_earlier_in_partition(&case.incoming)
                    && deletes::restarts_version(&case.incoming, failed)
            })
    }

    fn by_order(&self, case: &Case<'_>) -> Verdict {
        if case.is_ordered_by_offset {
            let is_behind_queue = !self.held.is_first(QueuePosition::BY_ARRIVAL, case.row());
            return deletes::tombstone_verdict(&case.incoming, self.applied.as_ref(), is_behind_queue);
        }
        let mut history = self.history(case.receipt);
        // These records were new when they were held, so none of the pruned receipts is theirs.
        history
            .pruned
            .take_if(|_| matches!(case.reason(), Some(Reason::Failed | Reason::Jump | Reason::Waiting)));
        // Without IDs, a conflict has the same receipt as the record that was applied. So the receipt shows that
        // a forced record was applied only if that record is late.
        let is_forced_late = case.is_forced() && case.reason() == Some(Reason::Late);
        if history.has_receipt && (self.rules.has_ids || is_forced_late) {
            return Verdict::DUPLICATE;
        }
        if case.is_forced() {
            return Verdict::Apply;
        }
        (self.mode.verdict)(case, &history)
    }

    /// The verdict if the record's format has found a reason not to apply it, although its version allows that.
    fn by_content(&self, case: &Case<'_>) -> Option<Verdict> {
        let record = case.record();
        let context = record.context.as_ref().filter(|_| !record.filtered)?;
        if let Some(error) = &context.invalid_reason {
            return Some(Verdict::Hold(Reason::Invalid, error.to_string()));
        }
        // The filter could not tell whether this flagged delete is wanted. It is, if the key was wanted before.
        if context.ignore_if_key_is_new && self.applied.is_none() && !self.held.has_failed() {
            return Some(Verdict::Discard(Outcome::Ignored));
        }
        // Applying a partial change or a soft delete would release the failed record before it, which has the only
        // copy of the values that the change leaves out.
        let error = match context.is_soft_delete && case.incoming.is_delete() {
            true => MARKS_OUTDATED_ROW,
            false => context.is_partial.then_some(NEEDS_EARLIER)?,
        };
        let error = if self.held.lost().next().is_some() { NEEDS_LOST } else { error };
        let follows_failed = || {
            self.held.failed().any(|(_, failed)| failed.compare_with_tiebreaks(&case.incoming) == Some(Less))
        };
        (!case.is_forced() && follows_failed()).then(|| Verdict::Hold(Reason::Failed, error.to_owned()))
    }
}
