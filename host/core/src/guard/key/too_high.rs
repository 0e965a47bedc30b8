//! Keeps a far-too-high version from freezing its key: `errors.max_version_jump` before, and `guard forget` after.

use std::cmp::Ordering::Less;

use super::KeyGuard;
use super::receipts::Stage;
use crate::Outcome;
use crate::guard::Disposition;
use crate::guard::case::Case;
use crate::guard::held::{Reason, Request};
use crate::record::version::Part;

impl<'a> KeyGuard<'a, '_> {
    /// For a record at the head of its queue. The records before it have moved the key as far as they will.
    pub(super) fn attempt_unless_jump(&mut self, mut case: Case<'a>) -> Disposition {
        // The key may have caught up with a held jump. That row still stands for all copies of its record.
        if self.had_jump && !case.has_unanswered_call() && case.entry.last_attempt.is_none() {
            let receipt = case.receipt;
            self.set_receipt(&mut case, Stage::HoldingForOperator);
            if self.is_copy_of_held(&case) {
                return self.complete(&case, Outcome::Duplicate);
            }
            case.receipt = receipt;
        }
        let Some(error) = self.jump_error(&case) else { return self.attempt(case) };
        self.had_jump = true;
        self.hold_for_operator(case, Reason::Jump, error)
    }

    /// The error to hold a record with, if applying it would raise its key's version by more than the limit.
    fn jump_error(&self, case: &Case<'_>) -> Option<String> {
        let limit = self.rules.max_version_jump?;
        let was_attempted = case.reason() == Some(Reason::Failed) || case.has_unanswered_call();
        let is_accepted = matches!(case.request(), Some(Request::Gap | Request::Force));
        match (&self.applied.as_ref()?.version.0[..], &case.change.version()?.0[..]) {
            _ if was_attempted || is_accepted => None,
            ([Part::Integer(from)], [Part::Integer(to)]) if to.saturating_sub(*from) > limit.into() => Some(
                format!("its version jumps from {from} to {to}, and `errors.max_version_jump` is {limit}"),
            ),
            _ => None,
        }
    }

    /// Ignores a record that a rule of `guard forget` covers.
    ///
    /// After a guard reset, the target may still have that record's version, and the guard row doesn't show it. If
    /// the key's newest record is all that matters, its next record therefore overwrites the target.
    pub(super) fn ignore_forgotten(&mut self, case: &Case<'_>) -> Disposition {
        let is_passed =
            self.applied.as_ref().is_some_and(|applied| case.incoming.compare_arrival(applied) == Some(Less));
        self.overwrites_target |= self.mode.supersedes && !is_passed;
        self.complete(case, Outcome::Ignored)
    }

    /// Closes the `failed` records that a rule covers, so that no tombstone takes its version from them.
    pub(super) fn release_forgotten(&mut self) {
        let failed = self.held.failed().filter(|(_, failed)| self.forget_rules.cover_held(self.key, failed));
        let forgotten: Vec<_> = failed.map(|(row, _)| row).collect();
        forgotten.into_iter().for_each(|row| self.held.release(row));
    }
}
