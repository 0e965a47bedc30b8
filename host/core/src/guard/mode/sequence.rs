//! Mode `sequence`: a key's versions are consecutive integers, and each waits for the one before it.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::{KeyHistory, ModeRules, OperatorSkip, ReceiptUse, exceptions};
use crate::Version;
use crate::guard::AppliedVersion;
use crate::guard::case::Case;
use crate::guard::held::{HeldRecord, HeldStatus, QueuePosition, Reason, Request};
use crate::guard::verdict::Verdict;
use crate::record::version::Part;

pub(super) static RULES: ModeRules = ModeRules {
    verdict,
    queue_position: |change| QueuePosition::of_sequence_number(change.version().map_or(0, number)),
    missing_version,
    after_discard: |_, _| None,
    after_forgetting: |wrong| Some(wrong.without_version()),
    receipts: ReceiptUse::HeldRecords,
    operator_skip: OperatorSkip::AdvancesVersion { replaces: AppliedVersion::is_at_version_of },
    failure_blocks_key: true,
    supersedes: false,
};

fn verdict(case: &Case<'_>, history: &KeyHistory<'_>) -> Verdict {
    if let Some(verdict) = exceptions::after_forgetting(case, history) {
        return verdict;
    }
    let incoming = &case.incoming;
    match number(&incoming.version).cmp(&next_number(history)) {
        Equal => Verdict::Apply,
        Greater if case.held.is_some_and(|held| is_gap_skipped(held.status, held.reason)) => Verdict::Apply,
        Greater => Verdict::Early,
        Less => match history.applied {
            Some(applied) if incoming.version == applied.version || applied.is_seed() => {
                Verdict::of_same_version(incoming, applied)
            }
            _ => Verdict::DUPLICATE,
        },
    }
}

fn missing_version(held: &HeldRecord, history: &KeyHistory<'_>) -> Option<i128> {
    if history.applied.is_some_and(AppliedVersion::is_forgotten) {
        return None;
    }
    let next = next_number(history);
    let is_early = number(&held.version.as_ref()?.version) > next;
    (is_early && !is_gap_skipped(held.status, held.reason)).then_some(next)
}

/// Whether an operator has skipped the gap before a held record. If a queued record has been attempted, any gap
/// before it was skipped at that time, and a retry does not wait for the gap again.
fn is_gap_skipped(status: HeldStatus, reason: Reason) -> bool {
    let was_attempted =
        status.has_unanswered_call() || (reason == Reason::Failed && status.queue_position().is_some());
    was_attempted || status.request() == Some(Request::Gap)
}

fn next_number(history: &KeyHistory<'_>) -> i128 {
    history.applied.map_or(history.first.into(), |applied| number(&applied.version) + 1)
}

/// The contract of a sequence allows only a version that is one integer.
fn number(version: &Version) -> i128 {
    match version.0[..] {
        [Part::Integer(number)] => number,
        _ => 0,
    }
}
