//! What becomes of a pending record whose owner may be gone.
//!
//! | the record | then |
//! | --- | --- |
//! | comes again, and its lease has ended or the target is fenced | Its call is repeated. |
//! | comes again during another instance's lease | Its message is saved, and the poller brings it when the lease ends. |
//! | has a copy with the same digest, and its lease has ended or the target is fenced | The copy is sent in its place. |
//! | can't come again | It is held as `lost`, when the next record of its key finds it. |
//!
//! Nobody knows whether a lost record took effect. So it blocks its key until an operator skips it. A fenced target
//! refuses a late request, so there it blocks nothing: a higher version releases it, and a lower one is a `conflict`.

use std::borrow::Cow;
use std::cmp::Ordering::{Equal, Greater};

use super::KeyGuard;
use super::receipts::Stage;
use crate::guard::case::{Case, HeldAs, RowRef};
use crate::guard::held::{HeldRecord, HeldStatus, QueuePosition, QueueSlot, Reason};
use crate::guard::verdict::Verdict;
use crate::guard::{Disposition, Entry, HeldNotice, Receipt, replay, source_order};
use crate::record::Body;
use crate::{Outcome, Record};

const LOST: &str = "its call has no answer, so it may have taken effect, and its message can't be read again";
const BELOW_LOST: &str = "a record of its key that is no older is held as `lost`, and may have taken effect";

impl<'a> KeyGuard<'a, '_> {
    pub fn is_pending(&self, record: &Record) -> bool {
        self.held.pending().is_some_and(|pending| pending.is(record))
    }

    /// Moves another instance's claim to a held row, so that the record's offset can be committed meanwhile.
    pub(super) fn wait_for_lease(&mut self, entry: &'a Entry) -> Disposition {
        if let Some(claim) = self.held.get(RowRef::Pending).cloned() {
            self.held.save(Some(RowRef::Pending), &entry.record, claim);
        }
        Disposition::Done(Outcome::Duplicate)
    }

    /// Whether the head of the queue has no message, and `record` may be sent in its place now.
    pub(super) fn may_repeat_head(&self, record: &Record, receipt: Option<Receipt>) -> bool {
        let Some((row, head)) = self.held.head() else { return false };
        let is_free = match self.held.pending().filter(|_| row == RowRef::Pending) {
            Some(pending) => {
                pending.owner == self.rules.owner || pending.lease_end <= self.now || self.is_fenced()
            }
            None => head.reason == Reason::Lost && head.status.is_open(),
        };
        let (true, Some(theirs), Body::Valid { change, .. }) = (is_free, &head.version, &record.body) else {
            return false;
        };
        let is_same_message = (theirs.log, theirs.offset) == (record.message.log.id, record.message.offset);
        // A repeat must have the same token.
        let has_same_token = (!self.rules.has_ids || receipt == head.receipt)
            && (is_same_message
                || !source_order::may_share_version(record, &theirs.version, self.applied.as_ref()));
        has_same_token && replay::is_applied_record(record, change, theirs)
    }

    /// Whether a new record is a copy, by its ID, of a record that is pending or `lost`. That one has no message, so it
    /// can't stand for both. The copy must wait for its outcome, whatever its own version.
    pub(super) fn has_id_of_unsaved_head(&self, case: &Case<'_>) -> bool {
        let is_original = |(row, head): (RowRef, &HeldRecord)| {
            (row == RowRef::Pending || head.reason == Reason::Lost) && head.receipt == case.receipt
        };
        self.rules.has_ids
            && case.held.is_none()
            && case.receipt.is_some()
            && self.held.head().is_some_and(is_original)
    }

    /// For a record that could be applied, but is not first in its queue.
    pub(super) fn repeat_head_or_enqueue(&mut self, mut case: Case<'a>) -> Disposition {
        self.set_receipt(&mut case, Stage::Holding);
        let is_repeat = !case.is_forced() && self.may_repeat_head(case.record(), case.receipt);
        let Some((head, claim)) = self.held.head().filter(|_| is_repeat) else {
            return self.enqueue(case, Reason::Waiting);
        };
        case.held = match case.held {
            None if head == RowRef::Pending => {
                Some(HeldAs { row: head, status: claim.status, reason: claim.reason })
            }
            own => {
                self.held.remove(head);
                let slot =
                    QueueSlot { position: QueuePosition::Called, due_at: None, request: case.request() };
                let (status, reason) = (HeldStatus::Queued(slot), case.reason().unwrap_or(Reason::Waiting));
                let row = self.held.save(own.map(|own| own.row), case.record(), case.to_held(status, reason));
                Some(HeldAs { row, status, reason })
            }
        };
        self.attempt(case)
    }

    /// Holds the pending record as `lost` if it can't come again, and `entry` can't stand in for it.
    pub(super) fn give_up_if_lost(&mut self, entry: &Entry) {
        let Some(pending) = self.held.pending() else { return };
        if !pending.is_abandoned(self.rules, self.now)
            || !pending.is_lost(self.positions, self.now)
            || self.may_repeat_head(&entry.record, Receipt::of(&entry.record))
        {
            return;
        }
        let status = match self.is_fenced() {
            true => HeldStatus::Unqueued(None),
            false => {
                HeldStatus::Queued(QueueSlot { position: QueuePosition::Called, due_at: None, request: None })
            }
        };
        let lost = HeldRecord { status, reason: Reason::Lost, ..pending.to_held() };
        let record = pending.placeholder(self.key, self.fence);
        let key = Some(self.key.clone());
        self.judgement.notices.push(HeldNotice {
            record: record.clone(),
            key,
            reason: Reason::Lost,
            error: LOST.into(),
        });
        self.stop_watching_pending();
        self.held.remove(RowRef::Pending);
        let row = self.held.add(Cow::Owned(record), lost);
        self.held.set_error(row, LOST.to_owned());
        // A version that `guard forget` has declared wrong must not make the honest ones conflicts.
        self.release_forgotten();
    }

    /// The verdict if the target may have a lost record that is no older than this one.
    pub(super) fn below_lost(&self, case: &Case<'_>) -> Option<Verdict> {
        let is_passed = |lost| match case.incoming.compare_with_tiebreaks(lost) {
            Some(Greater) => true,
            Some(Equal) => case.incoming.has_same_content(lost),
            _ => false,
        };
        (!case.is_forced() && !self.held.lost().all(is_passed)).then(|| Verdict::conflict(BELOW_LOST))
    }
}
