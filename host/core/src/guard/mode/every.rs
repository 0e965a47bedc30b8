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
    after_skip: |_, _| None,
    receipts: ReceiptUse::AllRecords,
    operator_skip: OperatorSkip::AdvancesVersion { replaces },
    failure_blocks_key: true,
    supersedes: false,
};

fn verdict(case: &Case<'_>, history: &KeyHistory<'_>) -> Verdict {
    let Some(applied) = history.applied else { return Verdict::Apply };
    let version = &case.version;
    let is_insert = || case.record().context.as_ref().is_some_and(|context| context.creates);
    match exceptions::verdict(case, history) {
        None => match version.compare(applied) {
            Some(Greater) => Verdict::Apply,
            Some(Equal) => Verdict::of_same_version(version, applied),
            Some(Less) => late(version, applied, history),
            None => seen_before(version, history).unwrap_or_else(|| Verdict::conflict(TIE)),
        },
        Some(Verdict::STALE) => late(version, applied, history),
        Some(Verdict::Hold(..)) if history.has_receipt && !version.is_at_version_of(applied) => {
            Verdict::DUPLICATE
        }
        // An insert has no before-image, so only its receipt shows that it may have been applied.
        Some(Verdict::Apply) if history.has_receipt && is_insert() => Verdict::conflict(REPEATED_INSERT),
        Some(verdict) => verdict,
    }
}

/// For an event that is older than the applied version.
fn late(version: &AppliedVersion, applied: &AppliedVersion, history: &KeyHistory<'_>) -> Verdict {
    seen_before(version, history).unwrap_or_else(|| {
        Verdict::Hold(Reason::Late, format!("version {} was applied before it", applied.version))
    })
}

/// Skips an event that has a receipt, or is so old that its receipt would have been pruned.
fn seen_before(version: &AppliedVersion, history: &KeyHistory<'_>) -> Option<Verdict> {
    if history.has_receipt {
        return Some(Verdict::DUPLICATE);
    }
    (version.compare(history.pruned?) != Some(Greater)).then_some(Verdict::STALE)
}

/// An upsert and a delete with the same version are two events, so neither replaces the other.
fn replaces(other: &AppliedVersion, skipped: &AppliedVersion) -> bool {
    other.is_at_version_of(skipped) && other.operation() == skipped.operation()
}
