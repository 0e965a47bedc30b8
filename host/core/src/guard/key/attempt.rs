//! Handles a record that may be applied now: starts an attempt at it, or saves the result of the last attempt.

use std::time::Duration;

use super::KeyGuard;
use super::receipts::Stage;
use crate::Outcome;
use crate::contract::Effect;
use crate::guard::case::Case;
use crate::guard::held::{HeldStatus, QueuePosition, QueueSlot, Reason, Request};
use crate::guard::{Admission, Admitted, Disposition, Judgement, LastAttempt, deletes, source_order};

impl<'a> KeyGuard<'a, '_> {
    pub(super) fn attempt(&mut self, case: Case<'a>) -> Disposition {
        if let Some(error) = &case.entry.unsaved_error {
            return self.save_call_error(&case, error);
        }
        let is_external = self.rules.effect == Effect::External;
        // The answer to a call counts only while this instance still has the claim.
        let last_attempt =
            case.entry.last_attempt.as_deref().filter(|_| !is_external || self.has_claim(&case));
        match last_attempt {
            Some(LastAttempt::Done) => self.record_as_applied(&case),
            Some(LastAttempt::Rejected(error)) => self.hold_failed(case, error),
            Some(LastAttempt::MoveToStore { error, delay }) => self.hold_for_retry(case, error, *delay),
            // A filtered record only moves its sequence forward. The plugin never gets it.
            _ if case.record().filtered && !case.has_unanswered_call() => self.record_as_applied(&case),
            _ if let Some(error) = case.entry.record.step_failure() => self.hold_failed(case, error),
            _ if is_external => self.claim(case),
            _ => {
                self.admit(&case);
                self.record_as_applied(&case)
            }
        }
    }

    /// Records that the effect has happened, or will commit with this transaction.
    fn record_as_applied(&mut self, case: &Case<'_>) -> Disposition {
        if !case.is_forced() {
            self.advance(case.incoming.clone());
            // A filtered record writes nothing.
            self.overwrites_target &= case.record().filtered;
        }
        self.save_receipt(case.receipt);
        self.complete(case, Outcome::Applied)
    }

    /// Holds a rejected record until an operator retries it.
    pub(super) fn hold_failed(&mut self, mut case: Case<'a>, error: &str) -> Disposition {
        self.set_receipt(&mut case, Stage::Holding);
        if let Some(disposition) = self.yield_to_queued_correction(&case) {
            return disposition;
        }
        let status = if self.mode.failure_blocks_key && !case.is_forced() {
            HeldStatus::Queued(QueueSlot {
                position: self.front_position(&case),
                due_at: None,
                request: None,
            })
        } else {
            HeldStatus::Unqueued(None)
        };
        let held = case.to_held(status, case.reason_unless_forced(Reason::Failed));
        self.hold(case.entry, case.row(), held, error.to_owned())
    }

    /// Moves a record that is being retried to the store, so that its offset can be committed.
    fn hold_for_retry(&mut self, mut case: Case<'a>, error: &str, delay: Duration) -> Disposition {
        self.set_receipt(&mut case, Stage::Holding);
        let slot = QueueSlot {
            position: if case.has_unanswered_call() {
                QueuePosition::Called
            } else {
                self.front_position(&case)
            },
            due_at: Some(self.time_after(delay)),
            request: case.request().or(Some(Request::Retry)),
        };
        let held = case.to_held(HeldStatus::Queued(slot), case.reason_unless_forced(Reason::Waiting));
        self.hold(case.entry, case.row(), held, error.to_owned())
    }

    /// Adds a record to those that the transactional plugin gets, and removes the records that it supersedes.
    ///
    /// Records are removed only from the end of the list. An earlier record may create the row that a partial
    /// update after it needs.
    fn admit(&mut self, case: &Case<'a>) {
        let mut admission = self.admission(case);
        let Judgement { admitted, dispositions, .. } = self.judgement;
        let is_superseded = |older: &mut Admitted<'_>| {
            self.mode.supersedes
                && case.entry.may_supersede()
                && !case.is_forced()
                && !older.admission.forced
                && older.key() == self.key
                && case.record().supersedes(older.record)
        };
        while let Some(older) = admitted.pop_if(is_superseded) {
            dispositions[older.entry] = Disposition::Done(Outcome::Superseded);
            admission.overwrites_target |= older.admission.overwrites_target;
        }
        admitted.push(Admitted { entry: case.index, record: case.record(), admission });
    }

    pub(super) fn admission(&self, case: &Case<'_>) -> Admission {
        let version = &case.incoming.version;
        // A claim that is renewed before its first call looks like an unanswered call, but nothing has failed. Nor
        // does a fenced target care whether another instance's call is still under way.
        let is_renewal = (case.entry.claimed || self.rules.is_fenced) && case.entry.last_attempt.is_none();
        let replaces_marked_row = self.rules.soft_deletes
            && !case.is_forced()
            && self
                .applied
                .as_ref()
                .is_some_and(|applied| deletes::restarts_version(&case.incoming, applied));
        Admission {
            key: self.key.clone(),
            version: version.clone(),
            operation: case.change.operation(),
            forced: case.is_forced(),
            shares_version: case.is_forced()
                || source_order::may_share_version(case.record(), version, self.applied.as_ref()),
            repeat: case.is_retried_call() || (case.has_unanswered_call() && !is_renewal),
            overwrites_target: self.overwrites_target || replaces_marked_row,
            fence: self.fence.filter(|_| self.rules.is_fenced),
            claimed_row: None,
        }
    }

    pub(super) fn time_after(&self, delay: Duration) -> i64 {
        self.now.saturating_add(delay.as_millis().try_into().unwrap_or(i64::MAX))
    }
}
