//! The pending record: a claim that is kept in its key's guard row, without its message.
//!
//! Kafka has the message, since its offset is committed only after the outcome. So the usual call writes only the
//! guard row. To the guard's rules, a pending record is a claim at the front of its key's queue. The claim moves to a
//! held row, with its message, only if the record has to wait: its call has failed, or another instance has read it.

use std::collections::HashMap;
use std::sync::Arc;

use super::held::{ClaimStage, HeldRecord, HeldStatus, Owner, Reason, RowId};
use super::replay::is_applied_record;
use super::{AppliedVersion, Entry, Fence, GuardRow, Origin, Receipt, Rules};
use crate::record::Body;
use crate::record::message::Header;
use crate::{Key, Log, LogId, Message, Offset, Record};

/// A record whose external call has been admitted, and has no stored answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingRecord {
    /// What the guard row will say once the record is applied. It has the record's offset.
    pub version: AppliedVersion,
    pub log: Arc<Log>,
    /// The record's index in its message.
    pub index: u32,
    pub receipt: Option<Receipt>,
    pub owner: Owner,
    /// When another instance may repeat the call, in milliseconds on the store's clock.
    pub lease_end: i64,
}

/// Names a fenced claim, so that a store can confirm it without writing its guard row again. A store need not use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    /// The transaction that made the claim.
    pub transaction: i64,
    /// The key's place in that transaction's [`Writes::tickets`](super::Writes::tickets).
    pub index: usize,
}

/// A guard row as a claim has left it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimedRow {
    pub ticket: Ticket,
    pub row: GuardRow,
}

/// For each partition that a pipeline reads, an offset below which every record has its outcome or was skipped.
pub type Positions = HashMap<LogId, Offset>;

impl PendingRecord {
    /// Whether this instance would take the record over, if it read it now. If so, the guard needs [`Snapshot::positions`](super::Snapshot::positions).
    pub fn is_abandoned(&self, rules: &Rules, now: i64) -> bool {
        self.lease_end <= now || (rules.is_fenced && self.owner != rules.owner)
    }

    /// Whether the record can't come again: its offset is committed, or the pipeline no longer reads its partition.
    pub fn is_lost(&self, positions: &Positions, now: i64) -> bool {
        match positions.get(&self.log.id) {
            Some(next) => *next > self.version.offset,
            None => self.lease_end <= now,
        }
    }

    /// An entry that only has the guard look at `key`, and so hold this record if it is lost. No row has the id 0.
    pub fn probe(&self, key: &Key) -> Entry {
        Entry::new(self.placeholder(key, None), Origin::Held(RowId(0)))
    }

    /// Whether `record` is this one, and not a copy.
    pub(super) fn is(&self, record: &Record) -> bool {
        let Body::Valid { change, .. } = &record.body else { return false };
        let message = &record.message;
        (self.log.id, self.version.offset, self.index) == (message.log.id, message.offset, record.index)
            && is_applied_record(record, change, &self.version)
    }

    pub(super) fn status(&self) -> HeldStatus {
        let Self { owner, lease_end, .. } = *self;
        HeldStatus::Claimed { owner, lease_end: Some(lease_end), request: None, stage: ClaimStage::Calling }
    }

    pub(super) fn to_held(&self) -> HeldRecord {
        let version = Some(self.version.clone());
        HeldRecord { status: self.status(), reason: Reason::Waiting, version, receipt: self.receipt }
    }

    /// Stands in for the record in a `lost` row. The header keeps the rows apart if one record is lost twice.
    pub(super) fn placeholder(&self, key: &Key, fence: Option<Fence>) -> Record {
        let claim = format!("{} {}", self.lease_end, fence.unwrap_or_default().0);
        let claim = Header { name: "keylane.claim".into(), value: Some(claim.into()) };
        let AppliedVersion { offset, timestamp, .. } = self.version;
        let message = Message {
            log: Arc::clone(&self.log),
            offset,
            timestamp,
            key: None,
            value: None,
            headers: vec![claim],
        };
        Record::placeholder(Arc::new(message), self.index, Some(key.clone()))
    }
}

impl GuardRow {
    /// Ends the lease of `owner`, which has stopped, on this key's pending record. Returns whether the row has changed.
    pub fn end_lease(&mut self, owner: Owner, now: i64) -> bool {
        let leased =
            self.pending.as_mut().filter(|pending| pending.owner == owner && pending.lease_end > now);
        leased.map(|pending| pending.lease_end = now).is_some()
    }
}
