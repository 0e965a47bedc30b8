//! Claims a record for an external call, and says whose answer to that call counts.

use std::sync::Arc;

use super::KeyGuard;
use super::receipts::Stage;
use crate::guard::case::{Case, HeldAs, RowRef};
use crate::guard::held::{ClaimStage, HeldStatus, Reason};
use crate::guard::{Disposition, Entry, Fence, LEASE_MARGIN, LastAttempt, Origin, PendingRecord, Rules};

/// A guard row has 64 KiB for the applied version and the pending one. A longer version is claimed in a held row.
const MAX_PENDING_VERSION_PARTS: usize = 16;

/// Whether a record that has this `status` is still under the claim that `entry` was sent with. `fence` is the key's.
///
/// Several instances may send a fenced record at once, with one fence. The first answer then counts.
pub(in crate::guard) fn has_claim(
    entry: &Entry,
    status: HeldStatus,
    fence: Option<Fence>,
    rules: &Rules,
) -> bool {
    let HeldStatus::Claimed { owner, .. } = status else { return false };
    entry.fence == fence && (fence.is_some() || owner == rules.owner)
}

impl<'a> KeyGuard<'a, '_> {
    pub(super) fn has_claim(&self, case: &Case<'_>) -> bool {
        case.held.is_some_and(|held| has_claim(case.entry, held.status, self.fence, self.rules))
    }

    /// Whether the key's last call had a fence, and its next call will have one.
    pub(super) fn is_fenced(&self) -> bool {
        self.rules.is_fenced && self.fence.is_some()
    }

    /// Whether `entry` may go on with its record's claim.
    pub(super) fn may_take_claim(&self, entry: &Entry, status: HeldStatus) -> bool {
        let HeldStatus::Claimed { owner, lease_end, stage, .. } = status else { return false };
        // The poller also reads rows that are not due, and would take them from their owners again and again.
        let is_unasked = matches!(entry.origin, Origin::Held(_)) && !entry.claimed;
        owner == self.rules.owner
            || lease_end.is_none_or(|end| end <= self.now)
            || (self.is_fenced() && stage != ClaimStage::Skipped && !is_unasked)
    }

    /// Whether an operator has skipped the record of a row that is ready. The skip of a claim comes too late if the
    /// call that was under way has succeeded: the record is then applied, and the guard row must say so.
    pub(super) fn is_skipped(&self, entry: &Entry, held: HeldAs) -> bool {
        match held.status {
            HeldStatus::SkippedInQueue(_) => true,
            HeldStatus::Claimed { stage: ClaimStage::Skipped, .. } => {
                !has_claim(entry, held.status, self.fence, self.rules)
                    || !matches!(entry.last_attempt.as_deref(), Some(LastAttempt::Done))
            }
            _ => false,
        }
    }

    /// Saves the error of a call that will be repeated, which shows the claim to operators. The lease stays as it is.
    pub(super) fn save_call_error(&mut self, case: &Case<'a>, error: &str) -> Disposition {
        if let Some(HeldAs { row, mut status, .. }) = case.held.filter(|_| self.has_claim(case)) {
            if let HeldStatus::Claimed { stage, .. } = &mut status {
                *stage = ClaimStage::Retrying;
            }
            let claim = case.to_held(status, case.reason_unless_forced(Reason::Waiting));
            let row = self.held.save(Some(row), case.record(), claim);
            self.held.set_error(row, error.to_owned());
        }
        Disposition::Deferred
    }

    /// Makes a claim, or renews one. If this instance dies, another instance repeats the call.
    pub(super) fn claim(&mut self, mut case: Case<'a>) -> Disposition {
        if let Err(error) = self.set_fence(&case) {
            return self.hold_failed(case, &error);
        }
        self.set_receipt(&mut case, Stage::Holding);
        // An earlier transaction has normally saved this error, but it may have been rolled back.
        let error = match case.entry.last_attempt.as_deref() {
            Some(LastAttempt::Retrying { error, .. }) if !case.is_retried_call() => Some(error.clone()),
            _ => None,
        };
        let fits = case.incoming.version.0.len() <= MAX_PENDING_VERSION_PARTS;
        if error.is_none() && fits && matches!(case.row(), None | Some(RowRef::Pending)) {
            self.pending_entry = Some(case.index);
            self.held.set_pending(Box::new(PendingRecord {
                version: case.incoming.clone(),
                log: Arc::clone(&case.record().message.log),
                index: case.record().index,
                receipt: case.receipt,
                owner: self.rules.owner,
                lease_end: self.time_after(self.rules.lease),
            }));
        } else {
            self.claim_in_row(&case, error);
        }
        Disposition::Claimed(Box::new(self.admission(&case)))
    }

    /// For a record that is held already, or whose call has failed with `new_error`.
    fn claim_in_row(&mut self, case: &Case<'a>, new_error: Option<String>) {
        let has_failed = new_error.is_some() || case.is_retried_call();
        // A fenced call may be repeated at any time, so its lease only says when the poller does that.
        let lease = if self.rules.is_fenced { self.rules.lease.min(LEASE_MARGIN) } else { self.rules.lease };
        let status = HeldStatus::Claimed {
            owner: self.rules.owner,
            lease_end: Some(self.time_after(lease)),
            request: case.request(),
            stage: if has_failed { ClaimStage::Retrying } else { ClaimStage::Calling },
        };
        let reason = match has_failed {
            true => case.reason_unless_forced(Reason::Waiting),
            false => case.reason().unwrap_or(Reason::Waiting),
        };
        let row = self.held.save(case.row(), case.record(), case.to_held(status, reason));
        if let Some(error) = new_error {
            self.held.set_error(row, error);
        }
    }

    /// Gives the key the fence that the record is sent with. A repeat keeps its fence, unless the target has refused it.
    fn set_fence(&mut self, case: &Case<'_>) -> Result<(), String> {
        let refused = case.entry.refused;
        if !self.rules.is_fenced {
            self.fence = None;
        } else if !case.has_unanswered_call() || self.fence <= refused {
            self.fence = Some(Fence::next(self.fence, self.fence_floor, refused, self.now)?);
        }
        Ok(())
    }
}
