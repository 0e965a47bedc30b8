//! What a record's version says about it, and the comparisons that all modes share.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::AppliedVersion;
use super::held::Reason;
use crate::Outcome;

const OTHER_CONTENT: &str = "this version was already applied with other content";
pub(super) const TIE: &str = "the key's last applied record has the same timestamp and came from another partition, \
    topic or source server, so keylane can't tell which is newer";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Apply the record, as soon as nothing is before it in its key's queue.
    Apply,
    /// Queue the record, because an earlier version in its sequence is missing.
    Early,
    /// Never apply the record, because it is stale, a duplicate or ignored.
    Discard(Outcome),
    /// Hold the record for an operator, with this error.
    Hold(Reason, String),
}

impl Verdict {
    pub const STALE: Self = Self::Discard(Outcome::Stale);
    pub const DUPLICATE: Self = Self::Discard(Outcome::Duplicate);

    pub fn conflict(error: &str) -> Self {
        Self::Hold(Reason::Conflict, error.to_owned())
    }

    /// A newer version is applied, and an older version is stale.
    pub fn by_version(incoming: &AppliedVersion, applied: Option<&AppliedVersion>) -> Self {
        let Some(applied) = applied else { return Self::Apply };
        match incoming.compare_with_tiebreaks(applied) {
            Some(Greater) => Self::Apply,
            Some(Equal) => Self::of_same_version(incoming, applied),
            Some(Less) => Self::STALE,
            None => Self::conflict(TIE),
        }
    }

    pub fn of_same_version(incoming: &AppliedVersion, applied: &AppliedVersion) -> Self {
        if applied.is_seed() {
            Self::STALE
        } else if incoming.has_same_content(applied) {
            Self::DUPLICATE
        } else {
            Self::conflict(OTHER_CONTENT)
        }
    }
}
