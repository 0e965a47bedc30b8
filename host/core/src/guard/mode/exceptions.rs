//! The cases in which comparing two versions would give the wrong verdict.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::KeyHistory;
use crate::guard::case::Case;
use crate::guard::held::Reason;
use crate::guard::verdict::Verdict;
use crate::guard::{deletes, source_order};

const BEFORE_FORGOTTEN: &str = "its key's version was forgotten, and it was sent no later than a record that the \
    key has applied, so it may have been applied too";

/// For a key whose version `guard forget` has left unknown, in a mode that must not repeat an effect. The key
/// continues from its first record that can't have been judged before the forgotten one.
pub(super) fn after_forgetting(case: &Case<'_>, history: &KeyHistory<'_>) -> Option<Verdict> {
    let forgotten = history.applied.filter(|applied| applied.is_forgotten())?;
    Some(match case.incoming.compare_arrival(forgotten) {
        _ if case.held.is_some() => Verdict::Apply,
        // The guard row has the latest timestamp of all applied records. Some may have overtaken the forgotten one.
        Some(Greater) if case.incoming.timestamp > forgotten.timestamp => Verdict::Apply,
        Some(Less | Equal) if case.incoming.log == forgotten.log => Verdict::DUPLICATE,
        _ => Verdict::conflict(BEFORE_FORGOTTEN),
    })
}

/// `None` means that the versions decide, as they do for most records.
pub(super) fn verdict(case: &Case<'_>, history: &KeyHistory<'_>) -> Option<Verdict> {
    let incoming = &case.incoming;
    let applied = history.applied?;
    if applied.is_upsert_of_flagged_row(case.change) && incoming.is_at_version_of(applied) {
        return Some(Verdict::DUPLICATE);
    }
    if let Some(verdict) = source_order::verdict(case.record(), incoming, applied, history.has_failed) {
        return Some(verdict);
    }
    if !applied.is_delete() || incoming.is_delete() {
        return None;
    }
    if incoming.version.compare(&applied.version) == Some(Greater) {
        let was_uncounted = matches!(case.reason(), Some(Reason::Invalid | Reason::Conflict));
        deletes::upsert_above_delete(incoming, applied, was_uncounted)
    } else {
        deletes::upsert_not_above_delete(case.record(), incoming, applied)
    }
}
