//! The verdict on one record, from its key's guard row, receipts and held rows. It changes nothing.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::key::{Case, KeyGuard};
use super::order::{self, Verdict};
use super::{AppliedVersion, source_order};
use crate::Outcome;
use crate::contract::Mode;
use crate::guard::held::{HeldStatus, Reason};

const NEEDS_EARLIER: &str = "it leaves out unchanged TOASTed values, and an earlier change of its row, which may have \
                             them, is held. Retry the two together";

impl KeyGuard<'_, '_> {
    pub fn verdict(&self, case: &Case<'_>) -> Verdict {
        let (mark, applied) = (&case.mark, self.applied.as_ref());
        let has_receipt = case.status.receipt.is_some_and(|receipt| self.receipts.contains(&receipt));
        // A conflict shares its version, and so its receipt, with what was applied.
        let is_done =
            has_receipt && (self.rules.has_ids || (case.is_forced() && case.status.reason == Reason::Late));
        match self.rules.mode {
            _ if is_done => Verdict::Skip(Outcome::Duplicate),
            _ if case.is_forced() => Verdict::Apply,
            Mode::Latest => self.second_look(case).unwrap_or_else(|| order::latest(mark, applied)),
            Mode::Every => match self.second_look(case).zip(applied) {
                Some((Verdict::Skip(Outcome::Stale), applied)) => {
                    order::late(mark, applied, has_receipt, self.pruned.as_ref())
                }
                Some((Verdict::Refer(..), _)) if has_receipt && !self.is_at_applied_version(mark) => {
                    Verdict::Skip(Outcome::Duplicate)
                }
                // An insert has no before-image, so only its receipt tells that it may have been applied.
                Some((Verdict::Apply, _))
                    if has_receipt
                        && case.entry.record.context.as_ref().is_some_and(|context| context.creates) =>
                {
                    order::conflict(source_order::REPEATED_INSERT)
                }
                Some((verdict, _)) => verdict,
                None => order::every(mark, applied, has_receipt, self.pruned.as_ref()),
            },
            Mode::Sequence => match order::sequence(mark, applied, self.rules.first) {
                Verdict::Early if case.status.waives_gap() => Verdict::Apply,
                other => other,
            },
        }
    }

    /// The verdict where the versions alone would give the wrong one.
    fn second_look(&self, case: &Case<'_>) -> Option<Verdict> {
        let Case { entry, change, mark, status, .. } = case;
        let record = &entry.record;
        let applied = self.applied.as_ref()?;
        if change.is_flagged_row(applied.content) && self.is_at_applied_version(mark) {
            return Some(Verdict::Skip(Outcome::Duplicate));
        }
        let has_failed = self.ledger.failed().next().is_some();
        source_order::judge(record, mark, applied, has_failed).or_else(|| match self.is_above_applied(mark) {
            true => order::before_tombstone(
                mark,
                applied,
                matches!(status.reason, Reason::Invalid | Reason::Conflict),
            ),
            false => order::after_delete(record, mark, applied),
        })
    }

    fn is_at_applied_version(&self, mark: &AppliedVersion) -> bool {
        self.applied.as_ref().is_some_and(|applied| mark.version.compare(&applied.version) == Some(Equal))
    }

    pub fn is_above_applied(&self, mark: &AppliedVersion) -> bool {
        self.applied.as_ref().is_some_and(|applied| mark.version.compare(&applied.version) == Some(Greater))
    }

    /// Whether it has to wait for a missing version.
    pub fn is_gapped(&self, mark: &AppliedVersion, status: &HeldStatus) -> bool {
        self.rules.mode == Mode::Sequence
            && !status.waives_gap()
            && order::sequence(mark, self.applied.as_ref(), self.rules.first) == Verdict::Early
    }

    /// What keeps a record from being applied, though its version allows that.
    pub fn objection(&self, case: &Case<'_>) -> Option<Verdict> {
        let record = &case.entry.record;
        let context = record.context.as_ref().filter(|_| !record.filtered)?;
        if let Some(why) = &context.objection {
            return Some(Verdict::Refer(Reason::Invalid, why.to_string()));
        }
        if context.needs_known_key && self.applied.is_none() && self.ledger.failed().next().is_none() {
            return Some(Verdict::Skip(Outcome::Ignored));
        }
        // Applying it would release the failed record, and with it the only copy of those values.
        let follows_failed =
            || self.ledger.failed().any(|(_, failed)| failed.compare(&case.mark) == Some(Less));
        (context.is_partial && !case.is_forced() && follows_failed())
            .then(|| Verdict::Refer(Reason::Failed, NEEDS_EARLIER.to_owned()))
    }
}
