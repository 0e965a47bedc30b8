//! The states of a held record.
//!
//! ```text
//! Unqueued ── retry, force ──▶ judged again, like a new record
//! Queued ──── at the head ───▶ applied, or for an external plugin Claimed
//! Claimed ─── the answer ────▶ applied, or back to Queued or Unqueued
//! applied ───────────────────▶ Released if it was held for an operator, otherwise the row is deleted
//!
//! Unqueued ── skip ──▶ Skipped
//! Queued ──── skip ──▶ SkippedInQueue ── at the head ──▶ Skipped
//! Claimed ─── skip, once a call has failed ── when no call can be under way ──▶ Skipped
//! ```

use strum::{EnumString, IntoStaticStr};

use super::Reason;
use crate::guard::{AppliedVersion, Receipt};

/// What the guard knows about one held record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldRecord {
    pub status: HeldStatus,
    pub reason: Reason,
    /// What the guard row will say once this record is applied. A record that can't be decoded has none.
    pub version: Option<AppliedVersion>,
    /// Lets the guard recognise a copy of this record. A copy gets no row of its own.
    pub receipt: Option<Receipt>,
}

/// Where a held record is in its life. All times are milliseconds on the store's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeldStatus {
    /// The record blocks no other record. It is judged again only if an operator asks.
    Unqueued(Option<PendingRequest>),
    /// The record is in its key's queue, and blocks the records behind it.
    Queued(QueueSlot),
    /// `owner` is making the record's external call, or was making it when it died. The record is in
    /// the queue at [`QueuePosition::Called`]. A [pending record](crate::guard::PendingRecord) is such a claim too,
    /// and has no row.
    Claimed {
        owner: Owner,
        /// When another instance may take over. `None` if the lease has ended and the record has to wait
        /// for another record's unanswered call.
        lease_end: Option<i64>,
        request: Option<Request>,
        stage: ClaimStage,
    },
    /// An operator skipped the record. It stays in the queue, so that at the head it can move the key's
    /// applied version past itself.
    SkippedInQueue(QueueSlot),
    /// An operator skipped the record. The row stays, so that a redelivery is not held again.
    Skipped {
        /// A request from before the skip, which is never carried out.
        request: Option<Request>,
    },
    /// The record was applied, or a newer record was. The row stays, so that a redelivery is not held again.
    Released,
}

/// How a claim's calls have gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimStage {
    /// No call is known to have failed. Operators don't see the record.
    Calling,
    /// A call has failed, and the row has its error. Operators can list and skip the record.
    Retrying,
    /// An operator skipped the record. A call may be under way, so the claim still blocks its key, until the owner
    /// reports back or the lease ends.
    Skipped,
}

/// An operator's request for a record that is in no queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PendingRequest {
    pub request: Request,
    pub due_at: i64,
}

/// A record's membership of its key's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueSlot {
    pub position: QueuePosition,
    /// When the held-row poller should read the row. `None` while the record waits for something other than time.
    pub due_at: Option<i64>,
    pub request: Option<Request>,
}

/// Orders a key's queue. Rows with equal positions are in the order in which they were held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum QueuePosition {
    /// The record's external call has no definite answer yet, so nothing else may be sent for the key.
    Called,
    /// An operator asked for the record to be applied out of order.
    Forced,
    /// The record's sequence number. Other modes give all records [`Self::BY_ARRIVAL`].
    InOrder(i64),
}

impl QueuePosition {
    pub const BY_ARRIVAL: Self = Self::InOrder(0);
    /// Before the records that are queued by arrival.
    pub const AHEAD: Self = Self::InOrder(-1);
}

/// What to do with a row when it is due. The names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Request {
    /// Judge the record again.
    Retry,
    /// Apply the record out of order.
    Force,
    /// Don't wait for the versions that are missing before the record, and accept its jump over them.
    Gap,
}

impl Request {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}

/// A random ID for one run of a pipeline on one instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner(pub i64);

impl HeldStatus {
    /// Whether the record is held, and has no claim.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Unqueued(_) | Self::Queued(_))
    }

    pub fn queue_position(self) -> Option<QueuePosition> {
        match self {
            Self::Queued(slot) | Self::SkippedInQueue(slot) => Some(slot.position),
            Self::Claimed { .. } => Some(QueuePosition::Called),
            Self::Unqueued(_) | Self::Skipped { .. } | Self::Released => None,
        }
    }

    pub fn request(self) -> Option<Request> {
        match self {
            Self::Unqueued(pending) => pending.map(|pending| pending.request),
            Self::Queued(slot) | Self::SkippedInQueue(slot) => slot.request,
            Self::Claimed { request, .. } | Self::Skipped { request } => request,
            Self::Released => None,
        }
    }

    /// When the held-row poller should read the row.
    pub fn due_at(self) -> Option<i64> {
        match self {
            Self::Unqueued(pending) => pending.map(|pending| pending.due_at),
            Self::Queued(slot) | Self::SkippedInQueue(slot) => slot.due_at,
            Self::Claimed { lease_end, .. } => lease_end,
            Self::Skipped { .. } | Self::Released => None,
        }
    }

    /// Changes the due time of a record that is in a queue. Other records are not affected.
    pub fn reschedule(&mut self, time: Option<i64>) {
        match self {
            Self::Queued(slot) | Self::SkippedInQueue(slot) => slot.due_at = time,
            Self::Claimed { lease_end, .. } => *lease_end = time,
            Self::Unqueued(_) | Self::Skipped { .. } | Self::Released => {}
        }
    }

    /// Whether a versionless delete in this state keeps the version that was saved in its row. If not, the guard
    /// works out the version again, because the records before it in the queue may have raised the key's version.
    pub fn has_fixed_version(self) -> bool {
        match self {
            // It was held for an operator, and newer records of its key may have been applied since.
            Self::Unqueued(_) => true,
            // The version has been sent to the target, so a repeated call must send the same one.
            Self::Claimed { .. } => true,
            Self::Queued(slot) | Self::SkippedInQueue(slot) => match slot.position {
                // These come from the two states above: a claim with no answer, and a record that was forced.
                QueuePosition::Called | QueuePosition::Forced => true,
                // A record with a sequence number has a version of its own, and a tombstone that is `AHEAD` kept its.
                position @ QueuePosition::InOrder(_) => position != QueuePosition::BY_ARRIVAL,
            },
            // The record is never judged again.
            Self::Skipped { .. } | Self::Released => true,
        }
    }

    pub fn claim_stage(self) -> Option<ClaimStage> {
        if let Self::Claimed { stage, .. } = self { Some(stage) } else { None }
    }

    /// Whether the record's external call has been made, or may have been, and has no definite answer.
    pub fn has_unanswered_call(self) -> bool {
        self.queue_position() == Some(QueuePosition::Called)
    }
}

impl HeldRecord {
    /// A record that can't be decoded, and so has no version.
    pub fn invalid() -> Self {
        Self { status: HeldStatus::Unqueued(None), reason: Reason::Invalid, version: None, receipt: None }
    }

    pub fn with_status(&self, status: HeldStatus) -> Self {
        Self { status, ..self.clone() }
    }

    /// Whether the record is lost, or has failed and no operator has asked for another attempt.
    pub fn is_blocked_on_operator(&self) -> bool {
        let has_failed = self.reason == Reason::Failed && self.status.request().is_none();
        self.status.is_open() && (has_failed || self.reason == Reason::Lost)
    }
}
