//! All that differs between the modes. Each mode's file fills in one [`ModeRules`].

mod every;
mod exceptions;
mod latest;
mod sequence;

use super::AppliedVersion;
use super::case::Case;
use super::held::{HeldRecord, QueuePosition, Request};
use super::verdict::Verdict;
use crate::Record;
use crate::contract::Mode;
use crate::record::{Body, Change};

pub(super) struct ModeRules {
    /// Compares a record with what its key has applied.
    pub verdict: fn(&Case<'_>, &KeyHistory<'_>) -> Verdict,
    /// Where a record belongs in its key's queue.
    pub queue_position: fn(&Change) -> QueuePosition,
    /// The version that must arrive before a queued record can be applied, if there is one.
    pub missing_version: fn(&HeldRecord, &KeyHistory<'_>) -> Option<i128>,
    /// The new applied version, if it must change because a record was stale or a duplicate.
    pub after_discard: fn(discarded: &AppliedVersion, applied: &AppliedVersion) -> Option<AppliedVersion>,
    /// The applied version of a key that has forgotten this one, if no receipt has an earlier version.
    pub after_forgetting: fn(&AppliedVersion) -> Option<AppliedVersion>,
    pub receipts: ReceiptUse,
    pub operator_skip: OperatorSkip,
    /// Whether a failed record stays in the queue, and so blocks the later records of its key.
    pub failure_blocks_key: bool,
    /// Whether a record is left out if a newer record in the same batch overwrites its effect.
    pub supersedes: bool,
}

/// Which records get a [`Receipt`](super::Receipt). A receipt costs a digest, so a mode makes only those it needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReceiptUse {
    /// Every record gets one, and it is saved when the record is applied.
    AllRecords,
    /// A record gets one with its held row, so that copies of it are not held too.
    HeldRecords,
    /// A record gets one only when it is held for an operator, so that copies of it are not held too.
    RecordsHeldForOperator,
}

/// What happens when a record that an operator skipped reaches the head of its queue.
#[derive(Clone, Copy)]
pub(super) enum OperatorSkip {
    /// The record leaves the queue, and the key's applied version stays.
    LeavesVersion,
    /// The key moves to the record's version, as if the record had been applied, unless another record replaces it.
    AdvancesVersion { replaces: fn(other: &AppliedVersion, skipped: &AppliedVersion) -> bool },
}

/// What a key has been through, as far as a verdict depends on it.
pub(super) struct KeyHistory<'a> {
    pub applied: Option<&'a AppliedVersion>,
    /// Whether the receipt of the record that is being judged has been saved.
    pub has_receipt: bool,
    /// The version of the key's newest pruned receipt.
    pub pruned: Option<&'a AppliedVersion>,
    /// Whether the key has open `failed` records outside its queue.
    pub has_failed: bool,
    /// The version at which a sequence starts.
    pub first: i64,
}

impl ModeRules {
    pub fn of(mode: Mode) -> &'static Self {
        match mode {
            Mode::Latest => &latest::RULES,
            Mode::Every => &every::RULES,
            Mode::Sequence => &sequence::RULES,
        }
    }

    /// Where a record belongs in its key's queue, unless it has an unanswered call.
    pub fn position_of(&self, record: &Record, request: Option<Request>) -> QueuePosition {
        match &record.body {
            _ if request == Some(Request::Force) => QueuePosition::Forced,
            Body::Valid { change, .. } => (self.queue_position)(change),
            _ => QueuePosition::BY_ARRIVAL,
        }
    }
}
