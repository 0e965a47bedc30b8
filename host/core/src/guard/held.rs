//! Held records: what cannot be applied now, and is kept in the store with a reason.
//!
//! Rows that have a [`QueuePosition`] form their key's queue. Only the head of a queue may be applied, and a
//! record from Kafka only if it would be the head.

use std::sync::Arc;

use crate::guard::{AppliedVersion, Receipt};
use crate::{Key, Message, Offset, Record, named};

named! {
    Reason {
        /// The plugin or the database rejected it.
        Failed = "failed",
        /// It can't be decoded, or has no key or version.
        Invalid = "invalid",
        /// A newer version of its key was applied before it arrived.
        Late = "late",
        /// Its version was applied with other content, or nothing says which of the two is newer.
        Conflict = "conflict",
        /// There is a gap before it in its sequence.
        Early = "early",
        /// It is behind another record of its key, or has been retrying for long.
        Waiting = "waiting",
    }
}

impl Reason {
    /// The others release themselves.
    pub fn needs_operator(self) -> bool {
        !matches!(self, Self::Early | Self::Waiting)
    }
}

named! {
    State {
        Open = "open",
        /// An instance is making its external call, or was when it died.
        Claimed = "claimed",
        /// It was applied or overtaken. The row stays, so that a replay doesn't hold it again.
        Released = "released",
        /// An operator dropped it. If it is in a queue it still takes its turn, with no effect.
        Skipped = "skipped",
    }
}

named! {
    /// What is to be done with a row once it is due.
    Request {
        /// Judge it again.
        Retry = "retry",
        /// Apply it out of order.
        Force = "force",
        /// Don't wait for the versions that are missing before it.
        Gap = "gap",
    }
}

/// A row's place in its key's queue. Rows of one turn go in the order that they were held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueuePosition(pub i64);

impl QueuePosition {
    /// A call that has no definite answer yet comes before anything else.
    pub const CALLED: Self = Self(i64::MIN);
    pub const FORCED: Self = Self(i64::MIN + 1);
    /// Outside `sequence`, records go in the order that they arrived.
    pub const ARRIVAL: Self = Self(0);

    pub(crate) fn of_number(number: i128) -> Self {
        Self(number.clamp((Self::FORCED.0 + 1).into(), i64::MAX.into()) as i64)
    }
}

/// A random name for one run of a pipeline on one instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner(pub i64);

/// A row's number in the store. It rises in the order that records were held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId(pub i64);

/// Names one delivery of a record, so that a redelivery finds its row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordAddress {
    pub topic: String,
    pub partition: i32,
    pub offset: Offset,
    pub index: u32,
    /// A digest of the message, because a recreated topic uses the same offsets again.
    pub fingerprint: [u8; 16],
}

impl RecordAddress {
    pub fn of(record: &Record) -> Self {
        let message = &record.message;
        Self {
            topic: message.log.topic.clone(),
            partition: message.log.partition,
            offset: message.offset,
            index: record.index,
            fingerprint: message.fingerprint(),
        }
    }
}

/// The part of a row that the guard reads and changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HeldStatus {
    pub state: State,
    pub reason: Reason,
    pub turn: Option<QueuePosition>,
    /// When a sweep is to pick it up, in milliseconds on the store's clock. A claim's lease ends then.
    pub due: Option<i64>,
    /// Who has the claim.
    pub owner: Option<Owner>,
    pub request: Option<Request>,
    /// What it would leave in its guard row. Invalid records have none.
    pub mark: Option<AppliedVersion>,
    /// Finds a twin: another copy of this record, which needs no row of its own. Mode `latest` has none.
    pub receipt: Option<Receipt>,
}

impl HeldStatus {
    pub fn open(reason: Reason) -> Self {
        let (turn, due, owner, request, mark, receipt) = Default::default();
        Self { state: State::Open, reason, turn, due, owner, request, mark, receipt }
    }

    /// It has failed, and no operator has asked for another try.
    pub(crate) fn awaits_retry(&self) -> bool {
        self.state == State::Open && self.reason == Reason::Failed && self.request.is_none()
    }

    /// Whether an operator has skipped the gap before it. One that has been tried was let past it then.
    pub(crate) fn waives_gap(&self) -> bool {
        let was_tried =
            self.turn.is_some_and(|turn| turn == QueuePosition::CALLED || self.reason == Reason::Failed);
        was_tried || self.request == Some(Request::Gap)
    }

    /// Out of its queue for good.
    pub(crate) fn closed(&self, state: State) -> Self {
        Self { state, mark: self.mark.clone(), receipt: self.receipt, ..Self::open(self.reason) }
    }
}

/// A row as the guard sees it, without its message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredHeldRow {
    pub row: RowId,
    pub address: RecordAddress,
    pub status: HeldStatus,
}

/// A new row.
#[derive(Clone, Debug)]
pub struct NewHeldRow {
    pub record: Record,
    pub key: Option<Key>,
    pub error: String,
    pub status: HeldStatus,
}

/// A change to a row. One that is released drops its message.
#[derive(Clone, Debug)]
pub struct HeldRowUpdate {
    pub row: RowId,
    pub key: Option<Key>,
    /// `None` leaves it as it is.
    pub error: Option<String>,
    pub status: HeldStatus,
}

/// A row that a sweep has read, to be judged again.
#[derive(Clone, Debug)]
pub struct DueRow {
    pub row: RowId,
    /// A skipped row's has no key, value or headers.
    pub message: Message,
    pub index: u32,
    /// The key whose guard row knows of it, if one does.
    pub lane: Option<Key>,
    pub skipped: bool,
}

impl DueRow {
    /// `decode` may read the message otherwise than when it was held, after a change of format.
    /// It then stays in its old lane, where its queue is.
    pub fn into_record(self, decode: impl FnOnce(Message) -> Vec<Record>) -> Record {
        let Self { message, index, lane, skipped, .. } = self;
        let decoded = if skipped { Vec::new() } else { decode(message.clone()) };
        let fits =
            |record: &Record| record.index == index && (lane.is_none() || record.lane() == lane.as_ref());
        decoded.into_iter().find(fits).unwrap_or_else(|| Record::unread(Arc::new(message), index, lane))
    }
}
