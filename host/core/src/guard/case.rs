//! A valid record that is being judged.

use super::held::{ClaimStage, HeldRecord, HeldStatus, QueuePosition, Reason, Request, RowId};
use super::{AppliedVersion, Entry, Receipt};
use crate::Record;
use crate::record::Change;

pub(super) struct Case<'a> {
    /// The entry's index in its batch.
    pub index: usize,
    pub entry: &'a Entry,
    pub change: &'a Change,
    /// `None` if the record is neither held nor pending.
    pub held: Option<HeldAs>,
    /// What the guard row will say if the record is applied.
    pub incoming: AppliedVersion,
    /// The record is a tombstone with no version, and its offset decides whether it is applied.
    pub is_ordered_by_offset: bool,
    /// Set by `KeyGuard::set_receipt`, at the stage at which the mode needs it.
    pub receipt: Option<Receipt>,
    /// Where the record belongs in its key's queue, unless it has an unanswered call.
    pub position: QueuePosition,
}

/// Refers to one of a key's held rows. New rows sort after stored rows, as they will when the store has given them IDs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RowRef {
    Stored(RowId),
    New(usize),
    /// The claim of the pending record. If it gets a row, that row is the newest.
    Pending,
}

/// How a record was held or claimed before this transaction judged it.
#[derive(Clone, Copy)]
pub(super) struct HeldAs {
    pub row: RowRef,
    pub status: HeldStatus,
    pub reason: Reason,
}

impl<'a> Case<'a> {
    pub fn record(&self) -> &'a Record {
        &self.entry.record
    }

    pub fn row(&self) -> Option<RowRef> {
        self.held.map(|held| held.row)
    }

    pub fn reason(&self) -> Option<Reason> {
        self.held.map(|held| held.reason)
    }

    pub fn request(&self) -> Option<Request> {
        self.held?.status.request()
    }

    pub fn is_forced(&self) -> bool {
        self.request() == Some(Request::Force)
    }

    pub fn has_unanswered_call(&self) -> bool {
        self.held.is_some_and(|held| held.status.has_unanswered_call())
    }

    /// Whether the record's row says that a call has failed and will be repeated.
    pub fn is_retried_call(&self) -> bool {
        self.has_unanswered_call()
            && self.held.is_some_and(|held| held.status.claim_stage() != Some(ClaimStage::Calling))
    }

    pub fn to_held(&self, status: HeldStatus, reason: Reason) -> HeldRecord {
        HeldRecord { status, reason, version: Some(self.incoming.clone()), receipt: self.receipt }
    }

    /// `reason`, unless the record is forced. A forced record stays `late` or `conflict`, so that its row is
    /// not deleted when it is applied.
    pub fn reason_unless_forced(&self, reason: Reason) -> Reason {
        self.reason().filter(|_| self.is_forced()).unwrap_or(reason)
    }
}
