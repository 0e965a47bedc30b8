//! What `held retry` and `held skip` do to held rows.
//!
//! 1. [`OperatorCommand::change_for`] chooses the [`RowChange`] for one selected row, or declines.
//! 2. [`RowChange::update`] gives that row's [`ChangedColumns`], which the store writes.
//! 3. [`SkippedGaps`] updates the rows before it in its queue, if the change skips a gap.
//!
//! A command applies no record. It saves a [`Request`] in a row, or marks the row as skipped. A running instance
//! judges the row again when it is due.
//!
//! Each function looks at one row, so a store can work through a long queue in pages.

use std::collections::BTreeMap;

use super::held::{
    ClaimStage, HeldColumns, HeldStatus, PendingRequest, QueuePosition, QueueSlot, Reason, Request, State,
};
use crate::Key;

/// An operator's command, from the command line or the web page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperatorCommand {
    Retry { force: bool },
    Skip { gap: bool },
}

/// What an [`OperatorCommand`] needs to know about an open row.
#[derive(Clone, Copy, Debug)]
pub struct SelectedRow {
    pub reason: Reason,
    /// The row was held before a `guard reset`, so only an operator can release it.
    pub orphaned: bool,
    /// The operator selected the row with `--reason`.
    pub by_reason: bool,
    /// The record's own external call has failed, and is being retried.
    pub is_retried_call: bool,
}

/// Why an [`OperatorCommand`] leaves a row unchanged. Each message is about all such rows of one command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum NotApplicable {
    #[error("--gap is only for records that wait at a gap")]
    NoGap,
    #[error("to apply them out of order, add --force")]
    NeedsForce,
    #[error("to accept their versions, add --force")]
    JumpNeedsForce,
    #[error("keylane applies them automatically")]
    Automatic,
    #[error("keylane applies them automatically; to skip them, add --reason waiting")]
    NeedsReason,
    #[error("keylane applies them when the missing versions arrive, or after `held skip --gap`")]
    WaitsAtGap,
    #[error("their messages are gone, so they can only be skipped")]
    NoMessage,
}

impl OperatorCommand {
    pub fn change_for(self, row: SelectedRow) -> Result<RowChange, NotApplicable> {
        match self {
            Self::Retry { force } => match row.reason {
                Reason::Late | Reason::Conflict if force => Ok(RowChange::SetRequest(Request::Force)),
                Reason::Jump if force => Ok(RowChange::SetRequest(Request::Gap)),
                Reason::Lost => Err(NotApplicable::NoMessage),
                _ if row.orphaned => Ok(RowChange::SetRequest(Request::Retry)),
                Reason::Failed | Reason::Invalid => Ok(RowChange::SetRequest(Request::Retry)),
                Reason::Late | Reason::Conflict => Err(NotApplicable::NeedsForce),
                Reason::Jump => Err(NotApplicable::JumpNeedsForce),
                Reason::Early => Err(NotApplicable::WaitsAtGap),
                Reason::Waiting => Err(NotApplicable::Automatic),
            },
            Self::Skip { gap: true } => match row.reason {
                Reason::Early if !row.orphaned => Ok(RowChange::SetRequest(Request::Gap)),
                _ => Err(NotApplicable::NoGap),
            },
            Self::Skip { gap: false } => match row.reason {
                _ if row.is_retried_call => Ok(RowChange::Skip),
                // An operator who skips a key's bad record does not mean to lose the good records behind it.
                Reason::Waiting if !row.by_reason && !row.orphaned => Err(NotApplicable::NeedsReason),
                _ => Ok(RowChange::Skip),
            },
        }
    }
}

/// What an [`OperatorCommand`] does to one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowChange {
    /// Save the request in the row, and make the row due.
    SetRequest(Request),
    /// Never apply the record.
    Skip,
}

/// The new values of the only columns that a [`RowChange`] sets. A store deletes the message of a skipped row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChangedColumns {
    pub state: State,
    pub request: Option<Request>,
    pub due_at: Option<i64>,
}

impl ChangedColumns {
    fn to(status: HeldStatus) -> Self {
        Self { state: status.state_column(), request: status.request(), due_at: status.due_at() }
    }
}

impl RowChange {
    /// The update for a row that the operator selected. `None` if the row is no longer open, or no longer
    /// has the reason that the operator saw.
    pub fn update(self, seen_reason: Reason, row: &HeldColumns, now: i64) -> Option<ChangedColumns> {
        if row.reason != seen_reason {
            return None;
        }
        let status = match (row.status(), self) {
            (HeldStatus::Unqueued(_), Self::SetRequest(request)) => {
                HeldStatus::Unqueued(Some(PendingRequest { request, due_at: now }))
            }
            (HeldStatus::Unqueued(_), Self::Skip) => HeldStatus::Skipped { request: row.request },
            (HeldStatus::Queued(slot), Self::SetRequest(request)) => {
                HeldStatus::Queued(QueueSlot { request: Some(request), due_at: Some(now), ..slot })
            }
            (HeldStatus::Queued(slot), Self::Skip) => {
                HeldStatus::SkippedInQueue(QueueSlot { due_at: Some(now), ..slot })
            }
            // The lease stays, so the key's next call can't start beside a call that is under way.
            (HeldStatus::Claimed { stage: ClaimStage::Retrying, owner, lease_end, request }, Self::Skip) => {
                HeldStatus::Claimed { stage: ClaimStage::Skipped, owner, lease_end, request }
            }
            _ => return None,
        };
        Some(ChangedColumns::to(status))
    }
}

/// The parts of queues in which a command has skipped all gaps.
///
/// A row can't be applied until the rows before it are, so skipping the gap before a row also skips the
/// gaps before those rows. Gaps further back in the queue stay, because the operator has not seen them.
#[derive(Debug)]
pub struct SkippedGaps<'a> {
    bounds: BTreeMap<&'a Key, QueuePosition>,
}

impl<'a> SkippedGaps<'a> {
    /// `rows` are the keys and queue positions of the rows that got `change`.
    pub fn new(
        change: RowChange,
        seen_reason: Reason,
        rows: impl IntoIterator<Item = (Option<&'a Key>, Option<QueuePosition>)>,
    ) -> Self {
        let skips_gaps = match change {
            RowChange::SetRequest(Request::Gap) => true,
            // A failed record was attempted, so any gap before it had been skipped. A retry doesn't wait for it again.
            RowChange::SetRequest(Request::Retry) => seen_reason == Reason::Failed,
            RowChange::SetRequest(Request::Force) | RowChange::Skip => false,
        };
        let mut bounds = BTreeMap::new();
        if skips_gaps {
            for (key, position) in rows.into_iter().filter_map(|(key, position)| key.zip(position)) {
                let bound = bounds.entry(key).or_insert(position);
                *bound = position.max(*bound);
            }
        }
        Self { bounds }
    }

    /// For each affected key, the position before which rows may need an update.
    pub fn bounds(&self) -> impl Iterator<Item = (&'a Key, QueuePosition)> {
        self.bounds.iter().map(|(key, bound)| (*key, *bound))
    }

    /// The update for a row of `key`, as it is after [`RowChange::update`]. A row that has been updated gets no
    /// second update, so a store need not read it again for the next page of a command.
    pub fn update(&self, key: &Key, row: &HeldColumns, now: i64) -> Option<ChangedColumns> {
        if row.queue_position? >= *self.bounds.get(key)? {
            return None;
        }
        let past_gap = |slot| QueueSlot { request: Some(Request::Gap), due_at: Some(now), ..slot };
        let status = match row.status() {
            HeldStatus::Queued(slot) if slot.request.is_none() && !row.reason.needs_operator() => {
                HeldStatus::Queued(past_gap(slot))
            }
            HeldStatus::SkippedInQueue(slot)
                if slot.request != Some(Request::Gap) || slot.due_at.is_none() =>
            {
                HeldStatus::SkippedInQueue(past_gap(slot))
            }
            _ => return None,
        };
        Some(ChangedColumns::to(status))
    }
}
