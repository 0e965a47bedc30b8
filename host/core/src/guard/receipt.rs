//! Receipts identify events, so that the guard can recognise an event that it has seen before.
//!
//! In mode `every`, the store saves the receipt of each applied event. An event below its key's applied version is
//! a duplicate if its receipt exists, and late if not. In all modes a held row may have a receipt, so that a copy
//! of its record at another offset is not held again.
//!
//! Each look-up costs the store time. [`Receipt::wanted`] and [`Receipt::of_copies`] say which are needed.

use std::cmp::Ordering::{Equal, Greater};

use super::source_order::may_be_misordered;
use super::{AppliedVersion, Entry, GuardRow, LastAttempt};
use crate::contract::Mode;
use crate::record::Body;
use crate::record::message::digest;
use crate::{Key, Record};

/// A digest of an event's key and ID. Without an ID, a digest of its key, version and operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Receipt(pub [u8; 16]);

impl Receipt {
    /// `None` for a record that is not valid, and for a tombstone with no version.
    pub fn of(record: &Record) -> Option<Self> {
        let Body::Valid { key, id, change } = &record.body else { return None };
        let key = Some(key.as_bytes());
        let version = change.version()?.identity();
        Some(Self(match id {
            Some(id) => digest([key, Some(id.as_bytes())]),
            None => digest([key, Some(&version), Some(change.operation().name().as_bytes())]),
        }))
    }

    /// The receipt that the store must look for among the saved receipts, if the record may be a repeat.
    pub fn wanted(record: &Record, row: &GuardRow) -> Option<Self> {
        if is_certainly_new(record, row) { None } else { Self::of(record) }
    }

    /// The receipt that the store must look for among the held rows, if the record may be a copy of one.
    pub fn of_copies(entry: &Entry, row: &GuardRow, mode: Mode) -> Option<Self> {
        let record = &entry.record;
        let may_be_copy = match mode {
            Mode::Latest => may_conflict(record, row) || may_be_below_lost(entry, row),
            // The rejected record's correction may be waiting behind it.
            _ if matches!(entry.last_attempt.as_deref(), Some(LastAttempt::Rejected(_))) && row.has_queue => {
                true
            }
            Mode::Every | Mode::Sequence => {
                !entry.has_row() && (row.has_queue || !is_certainly_new(record, row))
            }
        };
        if may_be_copy || row.had_jump { Self::of(record) } else { None }
    }
}

/// The pending record may turn out to be lost, unless this entry has its claim or follows the entry that has.
fn may_be_below_lost(entry: &Entry, row: &GuardRow) -> bool {
    row.has_lost || (row.pending.is_some() && row.fence.is_some() && !entry.claimed && !entry.overtaken)
}

fn may_conflict(record: &Record, row: &GuardRow) -> bool {
    let Body::Valid { change, .. } = &record.body else { return false };
    change.version().zip(row.applied.as_ref()).is_some_and(|(version, applied)| {
        version.compare(&applied.version) == Some(Equal)
            || may_be_misordered(record, version, &applied.version)
    })
}

/// A higher version proves that a record is new, unless it has an ID: a copy of such an event may have any version.
fn is_certainly_new(record: &Record, row: &GuardRow) -> bool {
    let Body::Valid { change, id: None, .. } = &record.body else { return false };
    change.version().zip(row.applied.as_ref()).is_none_or(|(version, applied)| {
        version.compare(&applied.version) == Some(Greater)
            && !may_be_misordered(record, version, &applied.version)
    })
}

/// A receipt for the store to save.
#[derive(Clone, Debug)]
pub struct IssuedReceipt {
    pub key: Key,
    pub receipt: Receipt,
    /// The key's applied version. When the receipt is pruned, events up to this version become stale instead of
    /// late. `None` for the receipt of an event ID, which is never pruned.
    pub applied: Option<AppliedVersion>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Contract;
    use crate::contract::Declaration;
    use crate::fixtures::{identify, message};

    #[test]
    fn receipts_never_change() {
        let receipt = |id: Option<&str>| {
            let declared = Declaration::new(&["value.k"], &["value.v"]);
            let contract =
                Contract::new(Declaration { mode: Mode::Every, id: id.map(Into::into), ..declared });
            let record = identify(&contract.unwrap(), message(0, 0, 0, Some(r#"{"k":42,"v":7,"e":"a"}"#)));
            hex::encode(Receipt::of(&record).unwrap().0)
        };
        assert_eq!(
            [receipt(None), receipt(Some("value.e"))],
            ["df14efdb8ceaddf5d58c19bbd82e52ca", "3edce89fd128d9919a3042cab5e2374b"]
        );
    }
}
