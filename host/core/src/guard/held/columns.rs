//! How a [`HeldRecord`] is stored in `keylane_held`. This encoding is released, and must not change.
//!
//! | status | `state` | `turn` | `due_at` | `owner` | `request` |
//! | --- | --- | --- | --- | --- | --- |
//! | `Unqueued` | `open` | | with a request | | optional |
//! | `Queued` | `open` | set | optional | | optional |
//! | `Claimed`, calling | `claimed` | `Called` | the lease's end | set | optional |
//! | `Claimed`, retrying (since format 2) | `open` | `Called` | the lease's end | set | optional |
//! | `Claimed`, skipped (since format 2) | `skipped` | `Called` | the lease's end | set | optional |
//! | `SkippedInQueue` | `skipped` | set | optional | | optional |
//! | `Skipped` | `skipped` | | | | optional |
//! | `Released` | `released` | | | | |
//!
//! keylane writes no other combination. A row that was edited by hand loads as the nearest status.

use strum::{EnumString, IntoStaticStr};

use super::{
    ClaimStage, HeldRecord, HeldStatus, Owner, PendingRequest, QueuePosition, QueueSlot, Reason, Request,
};
use crate::guard::{AppliedVersion, Receipt};

/// The columns of a held row that the guard reads and changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldColumns {
    pub state: State,
    pub reason: Reason,
    /// The column `turn`.
    pub queue_position: Option<QueuePosition>,
    /// When the held-row poller should read the row, in milliseconds on the store's clock.
    pub due_at: Option<i64>,
    /// The instance that has the claim.
    pub owner: Option<Owner>,
    pub request: Option<Request>,
    /// The columns `version` and `content`, with the message's own log, offset and timestamp.
    pub version: Option<AppliedVersion>,
    pub receipt: Option<Receipt>,
}

/// The column `state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum State {
    Open,
    Claimed,
    Released,
    Skipped,
}

impl State {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}

const CALLED: i64 = i64::MIN;
const FORCED: i64 = i64::MIN + 1;

/// The column `turn`, whose numbers sort as the positions do.
impl QueuePosition {
    pub fn from_column(number: i64) -> Self {
        match number {
            CALLED => Self::Called,
            FORCED => Self::Forced,
            number => Self::InOrder(number),
        }
    }

    pub fn to_column(self) -> i64 {
        match self {
            Self::Called => CALLED,
            Self::Forced => FORCED,
            Self::InOrder(number) => number,
        }
    }

    /// The position of a sequence number, limited to the numbers that the column has left for it.
    pub(in crate::guard) fn of_sequence_number(number: i128) -> Self {
        Self::InOrder(number.clamp((FORCED + 1).into(), i64::MAX.into()) as i64)
    }
}

impl HeldColumns {
    pub(in crate::guard) fn status(&self) -> HeldStatus {
        let Self { state, due_at, request, .. } = *self;
        let slot = self.queue_position.map(|position| QueueSlot { position, due_at, request });
        let is_called = self.queue_position == Some(QueuePosition::Called);
        let claimed = |owner, stage| HeldStatus::Claimed { owner, lease_end: due_at, request, stage };
        match (state, slot, self.owner) {
            (State::Claimed, _, Some(owner)) => claimed(owner, ClaimStage::Calling),
            (State::Open, _, Some(owner)) if is_called => claimed(owner, ClaimStage::Retrying),
            (State::Skipped, _, Some(owner)) if is_called => claimed(owner, ClaimStage::Skipped),
            (State::Open | State::Claimed, Some(slot), _) => HeldStatus::Queued(slot),
            (State::Open | State::Claimed, None, _) => {
                let due_at = due_at.unwrap_or_default();
                HeldStatus::Unqueued(request.map(|request| PendingRequest { request, due_at }))
            }
            (State::Skipped, Some(slot), _) => HeldStatus::SkippedInQueue(slot),
            (State::Skipped, None, _) => HeldStatus::Skipped { request },
            (State::Released, ..) => HeldStatus::Released,
        }
    }
}

impl HeldStatus {
    pub fn state_column(self) -> State {
        match self {
            Self::Unqueued(_) | Self::Queued(_) => State::Open,
            Self::Claimed { stage: ClaimStage::Calling, .. } => State::Claimed,
            Self::Claimed { stage: ClaimStage::Retrying, .. } => State::Open,
            Self::Claimed { stage: ClaimStage::Skipped, .. } => State::Skipped,
            Self::SkippedInQueue(_) | Self::Skipped { .. } => State::Skipped,
            Self::Released => State::Released,
        }
    }
}

impl HeldRecord {
    pub fn from_columns(columns: &HeldColumns) -> Self {
        Self {
            status: columns.status(),
            reason: columns.reason,
            version: columns.version.clone(),
            receipt: columns.receipt,
        }
    }

    pub fn into_columns(self) -> HeldColumns {
        let Self { status, reason, version, receipt } = self;
        HeldColumns {
            state: status.state_column(),
            reason,
            queue_position: status.queue_position(),
            due_at: status.due_at(),
            owner: if let HeldStatus::Claimed { owner, .. } = status { Some(owner) } else { None },
            request: status.request(),
            version,
            receipt,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATES: [State; 4] = [State::Open, State::Claimed, State::Released, State::Skipped];
    const REQUESTS: [Request; 3] = [Request::Retry, Request::Force, Request::Gap];

    fn every_combination() -> Vec<HeldColumns> {
        let positions = [None, Some(i64::MIN), Some(i64::MIN + 1), Some(-3), Some(0), Some(i64::MAX)];
        let mut all = Vec::new();
        for state in STATES {
            for position in positions {
                for request in REQUESTS.map(Some).into_iter().chain([None]) {
                    for (due_at, owner) in
                        [(None, None), (Some(5), None), (None, Some(7)), (Some(5), Some(7))]
                    {
                        all.push(HeldColumns {
                            state,
                            queue_position: position.map(QueuePosition::from_column),
                            due_at,
                            owner: owner.map(Owner),
                            request,
                            ..HeldRecord::invalid().into_columns()
                        });
                    }
                }
            }
        }
        all
    }

    /// The table at the top of this file.
    fn is_written_by_keylane(columns: &HeldColumns) -> bool {
        let HeldColumns { state, queue_position, due_at, owner, request, .. } = *columns;
        let fits_state = match (state, queue_position) {
            (State::Open, None) => due_at.is_some() == request.is_some(),
            (State::Open | State::Skipped, Some(_)) => true,
            (State::Claimed, position) => position == Some(QueuePosition::Called),
            (State::Skipped, None) => due_at.is_none(),
            (State::Released, position) => position.is_none() && due_at.is_none() && request.is_none(),
        };
        let fits_owner = match owner {
            Some(_) => queue_position == Some(QueuePosition::Called),
            None => state != State::Claimed,
        };
        fits_state && fits_owner
    }

    #[test]
    fn valid_columns_load_unchanged_and_all_others_load_as_a_valid_status() {
        for columns in every_combination() {
            let saved = HeldRecord::from_columns(&columns).into_columns();
            assert!(is_written_by_keylane(&saved), "{columns:?} became {saved:?}");
            assert_eq!(saved == columns, is_written_by_keylane(&columns), "{columns:?} became {saved:?}");
        }
    }

    #[test]
    fn stored_names_never_change() {
        assert_eq!(STATES.map(State::name), ["open", "claimed", "released", "skipped"]);
        assert_eq!(REQUESTS.map(Request::name), ["retry", "force", "gap"]);
        let reasons: Vec<_> = Reason::ALL.iter().map(|reason| reason.name()).collect();
        assert_eq!(reasons, ["failed", "invalid", "late", "conflict", "jump", "lost", "early", "waiting"]);
        assert_eq!(Reason::from_name("LATE"), Some(Reason::Late));
    }

    #[test]
    fn every_reason_fits_the_column_in_mysql() {
        for reason in Reason::ALL {
            assert!(reason.name().len() <= 16, "{reason:?}");
        }
    }

    #[test]
    fn stored_positions_never_change_and_sort_as_positions_do() {
        let positions = [
            QueuePosition::Called,
            QueuePosition::Forced,
            QueuePosition::of_sequence_number(i128::MIN),
            QueuePosition::BY_ARRIVAL,
            QueuePosition::of_sequence_number(i128::MAX),
        ];
        let stored = positions.map(QueuePosition::to_column);
        assert!(positions.is_sorted());
        assert_eq!(stored, [i64::MIN, i64::MIN + 1, i64::MIN + 2, 0, i64::MAX]);
        assert_eq!(stored.map(QueuePosition::from_column), positions);
    }
}
