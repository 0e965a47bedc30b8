//! Mode `every`: each event is applied, in rising versions that may have gaps.
//!
//! An event below the applied version is either a repeat or late. Its receipt tells which.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::{KeyHistory, ModeRules, OperatorSkip, ReceiptUse, exceptions};
use crate::guard::AppliedVersion;
use crate::guard::case::Case;
use crate::guard::held::{QueuePosition, Reason};
use crate::guard::verdict::{TIE, Verdict};

const REPEATED_INSERT: &str = "an insert of this row was already applied at this position in the source's log, \
    so this insert may be a copy";

pub(super) static RULES: ModeRules = ModeRules {
    verdict,
    queue_position: |_| QueuePosition::BY_ARRIVAL,
    missing_version: |_, _| None,
    after_discard: |_, _| None,
    after_forgetting: |wrong| Some(wrong.without_version()),
    receipts: ReceiptUse::AllRecords,
    operator_skip: OperatorSkip::AdvancesVersion { replaces },
    failure_blocks_key: true,
    supersedes: false,
};

fn verdict(case: &Case<'_>, history: &KeyHistory<'_>) -> Verdict {
    let Some(applied) = history.applied else { return Verdict::Apply };
    if let Some(verdict) = exceptions::after_forgetting(case, history) {
        return verdict;
    }
    let incoming = &case.incoming;
    let is_insert = || case.record().context.as_ref().is_some_and(|context| context.creates);
    match exceptions::verdict(case, history) {
        // No exception applies, so the versions decide.
        None => match incoming.compare_with_tiebreaks(applied) {
            // 6 after 5, or 9 after 5: gaps are allowed.
            Some(Greater) => Verdict::Apply,
            // 5 after 5 is a duplicate, or a conflict if the content differs.
            Some(Equal) => Verdict::of_same_version(incoming, applied),
            // 4 after 5 is a repeat if it has a receipt, and otherwise late.
            Some(Less) => late(incoming, applied, history),
            // The versions are from different logs and have one timestamp, so only a receipt can decide.
            None => seen_before(incoming, history).unwrap_or_else(|| Verdict::conflict(TIE)),
        },
        // `latest` would discard an older event. Here it may never have been applied, so it may be late.
        Some(Verdict::STALE) => late(incoming, applied, history),
        // The order is unknown, but the receipt shows that the event was applied. At the applied version, a receipt
        // shows nothing, because a different event with that version has the same receipt.
        Some(Verdict::Hold(..)) if history.has_receipt && !incoming.is_at_version_of(applied) => {
            Verdict::DUPLICATE
        }
        // An insert has no before-image, so only its receipt shows that it may have been applied.
        Some(Verdict::Apply) if history.has_receipt && is_insert() => Verdict::conflict(REPEATED_INSERT),
        // Any other exception means the same as in `latest`.
        Some(verdict) => verdict,
    }
}

/// For an event that is older than the applied version.
fn late(incoming: &AppliedVersion, applied: &AppliedVersion, history: &KeyHistory<'_>) -> Verdict {
    seen_before(incoming, history).unwrap_or_else(|| {
        Verdict::Hold(Reason::Late, format!("version {} was applied before it", applied.version))
    })
}

/// Discards an event that has a receipt, or is so old that its receipt would have been pruned.
fn seen_before(incoming: &AppliedVersion, history: &KeyHistory<'_>) -> Option<Verdict> {
    if history.has_receipt {
        return Some(Verdict::DUPLICATE);
    }
    (incoming.compare_with_tiebreaks(history.pruned?) != Some(Greater)).then_some(Verdict::STALE)
}

/// An upsert and a delete with the same version are two events, so neither replaces the other.
fn replaces(other: &AppliedVersion, skipped: &AppliedVersion) -> bool {
    other.is_at_version_of(skipped) && other.operation() == skipped.operation()
}
