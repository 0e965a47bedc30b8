//! Receipts: in mode `every`, what tells an event that was applied from one that is late.

use std::cmp::Ordering::{Equal, Greater};

use super::source_order::may_be_misordered;
use super::{AppliedVersion, GuardRow};
use crate::contract::Mode;
use crate::guard::Entry;
use crate::record::Body;
use crate::record::message::digest;
use crate::{Key, Record, Version};

/// A digest of an event's key and id or, where it has no id, of its key, version and operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Receipt(pub [u8; 16]);

impl Receipt {
    /// Every valid record has one, but for a tombstone without a version.
    pub fn of(record: &Record) -> Option<Self> {
        let Body::Valid { key, id, change } = &record.body else { return None };
        let (key, version) = (Some(key.as_bytes()), change.version()?.identity());
        Some(Self(match id {
            Some(id) => digest([key, Some(id.as_bytes())]),
            None => digest([key, Some(&version), Some(change.operation().name().as_bytes())]),
        }))
    }

    /// The receipt that the guard may ask for, given the key's guard row. A record that is newer
    /// than its row and has no id costs no look-up.
    pub fn wanted(record: &Record, row: &GuardRow) -> Option<Self> {
        (!is_surely_new(record, row)).then(|| Self::of(record))?
    }

    /// The receipt by which the guard may look for a twin among the held rows.
    pub fn of_twins(entry: &Entry, row: &GuardRow, mode: Mode) -> Option<Self> {
        let record = &entry.record;
        let may_have_one = match (mode, &record.body, &row.applied) {
            (Mode::Latest, Body::Valid { change, .. }, Some(applied)) => {
                change.version().is_some_and(|version| may_conflict(record, version, &applied.version))
            }
            (Mode::Latest, ..) => false,
            _ => !entry.has_row() && (row.has_queue || !is_surely_new(record, row)),
        };
        may_have_one.then(|| Self::of(record))?
    }
}

fn may_conflict(record: &Record, version: &Version, applied: &Version) -> bool {
    version.compare(applied) == Some(Equal) || may_be_misordered(record, version, applied)
}

/// A higher version shows that, unless there is an id: a copy that is sent again may have a version of its own.
fn is_surely_new(record: &Record, row: &GuardRow) -> bool {
    let Body::Valid { change, id: None, .. } = &record.body else { return false };
    let versions = change.version().zip(row.applied.as_ref());
    versions.is_none_or(|(version, applied)| {
        version.compare(&applied.version) == Some(Greater)
            && !may_be_misordered(record, version, &applied.version)
    })
}

/// A receipt for the store to write.
#[derive(Clone, Debug)]
pub struct IssuedReceipt {
    pub key: Key,
    pub receipt: Receipt,
    /// What its key will remember once it is pruned. A receipt of an id is kept for good.
    pub mark: Option<AppliedVersion>,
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
