//! Held rows as they pass between the guard and a store.

use std::sync::Arc;

use super::HeldColumns;
use crate::{Key, Message, Offset, Record};

/// A row's ID in the store. IDs rise in the order in which records were held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId(pub i64);

/// Where a record is in Kafka. A redelivered record finds its held row by this address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordAddress {
    pub topic: String,
    pub partition: i32,
    pub offset: Offset,
    /// The record's index in its message.
    pub index: u32,
    /// A digest of the message, because a re-created topic uses the same offsets again.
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

/// A row that a store has read for the guard, without its message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredHeldRow {
    pub row: RowId,
    pub address: RecordAddress,
    pub columns: HeldColumns,
}

/// A row for the store to insert.
#[derive(Clone, Debug)]
pub struct NewHeldRow {
    pub record: Record,
    pub key: Option<Key>,
    pub error: String,
    pub columns: HeldColumns,
}

/// A change to a stored row. If the new state is `released`, the store also deletes the row's message.
#[derive(Clone, Debug)]
pub struct HeldRowUpdate {
    pub row: RowId,
    pub key: Option<Key>,
    /// `None` keeps the stored error.
    pub error: Option<String>,
    pub columns: HeldColumns,
}

/// A row that the held-row poller has read, so that the guard can judge it again.
#[derive(Clone, Debug)]
pub struct DueRow {
    pub row: RowId,
    /// Without `has_message`, only the message's place counts.
    pub message: Message,
    pub index: u32,
    /// The key whose guard row refers to this row, if any.
    pub lane: Option<Key>,
    /// False for a row that is skipped or `lost`.
    pub has_message: bool,
}

impl DueRow {
    /// Decodes the row's record. If the pipeline's format has changed, the message may now decode to another
    /// key, or not at all. The result is then a placeholder in the old lane, because the row's queue is there.
    /// A row that has no message always gives a placeholder.
    pub fn into_record(self, decode: impl FnOnce(Message) -> Vec<Record>) -> Record {
        let Self { message, index, lane, has_message, .. } = self;
        let decoded = if has_message { decode(message.clone()) } else { Vec::new() };
        let is_same =
            |record: &Record| record.index == index && (lane.is_none() || record.lane() == lane.as_ref());
        decoded
            .into_iter()
            .find(is_same)
            .unwrap_or_else(|| Record::placeholder(Arc::new(message), index, lane))
    }
}
