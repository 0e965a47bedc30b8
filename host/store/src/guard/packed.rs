//! Encodes a guard row in two columns, `version` and `details`. Each extra column would add about a tenth to the cost
//! of writing a row.
//!
//! `details` starts with a byte of flags. If there is a version, the log id and the offset follow, and then the
//! timestamp and the content digest if the flags say so. Numbers have 8 bytes, the most significant first.

use keylane_core::guard::{AppliedChange, AppliedVersion, GuardRow};
use keylane_core::record::content::Content;
use keylane_core::sql::Value;
use keylane_core::{LogId, Offset, Version};

use crate::error::DbResult;
use crate::session::{Cells, damaged};

const HAS_FAILED: u8 = 1;
const HAS_QUEUE: u8 = 2;
const HAS_TIME: u8 = 4;
const HAS_CONTENT: u8 = 8;
const BY_OFFSET: u8 = 16;
const FLAGGED: u8 = 32;
const OVERWRITES_TARGET: u8 = 64;
const HAD_JUMP: u8 = 128;

const MAX_DETAILS_BYTES: usize = 41;

/// The values of `version` and `details`. Receipts use this encoding too, with only an applied version.
pub(super) fn values(row: &GuardRow) -> [Value; 2] {
    let applied = row.applied.as_ref();
    let time = applied.and_then(|applied| applied.timestamp);
    let content = applied.and_then(|applied| applied.change.content_column());
    let flags = [
        (row.has_failed, HAS_FAILED),
        (row.has_queue, HAS_QUEUE),
        (row.had_jump, HAD_JUMP),
        (row.overwrites_target, OVERWRITES_TARGET),
        (time.is_some(), HAS_TIME),
        (content.is_some(), HAS_CONTENT),
        (applied.is_some_and(|applied| applied.change.is_by_offset()), BY_OFFSET),
        (applied.is_some_and(|applied| applied.change.is_flagged()), FLAGGED),
    ];
    let mut details = Vec::with_capacity(MAX_DETAILS_BYTES);
    details.push(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).sum());
    for number in applied.into_iter().flat_map(|applied| [applied.log.0, applied.offset.0]).chain(time) {
        details.extend(number.to_be_bytes());
    }
    details.extend(content.into_iter().flat_map(|content| content.0));
    [applied.map(|applied| Value::Bytes(applied.version.encode())).into(), Value::Bytes(details)]
}

pub(super) fn read(cells: &mut Cells) -> DbResult<GuardRow> {
    let version = cells.optional(Cells::bytes)?;
    let details = cells.bytes()?;
    unpack(version.as_deref(), &details).ok_or_else(|| damaged("guard row"))
}

fn unpack(version: Option<&[u8]>, mut details: &[u8]) -> Option<GuardRow> {
    let [flags] = take(&mut details)?;
    let has = |flag| flags & flag != 0;
    let applied = match version {
        None => None,
        Some(version) => Some(AppliedVersion {
            version: Version::decode(version)?,
            log: LogId(i64::from_be_bytes(take(&mut details)?)),
            offset: Offset(i64::from_be_bytes(take(&mut details)?)),
            timestamp: if has(HAS_TIME) { Some(i64::from_be_bytes(take(&mut details)?)) } else { None },
            change: AppliedChange::from_columns(
                if has(HAS_CONTENT) { Some(Content(take(&mut details)?)) } else { None },
                has(BY_OFFSET),
                has(FLAGGED),
            ),
        }),
    };
    details.is_empty().then(|| GuardRow {
        applied,
        has_failed: has(HAS_FAILED),
        has_queue: has(HAS_QUEUE),
        had_jump: has(HAD_JUMP),
        overwrites_target: has(OVERWRITES_TARGET),
    })
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_encoding_never_changes() {
        let version = Version::decode(b"i7").unwrap();
        let upsert = AppliedVersion {
            version,
            log: LogId(-2),
            offset: Offset(3),
            timestamp: Some(4),
            change: AppliedChange::Upsert(Content([5; 16])),
        };
        let delete = AppliedVersion {
            timestamp: None,
            change: AppliedChange::Delete { by_offset: false, flagged: false },
            ..upsert.clone()
        };
        for (applied, has_failed, has_queue, expected) in [
            (None, true, false, "01".to_owned()),
            (
                Some(AppliedVersion {
                    change: AppliedChange::Delete { by_offset: true, flagged: true },
                    ..delete.clone()
                }),
                false,
                false,
                "30fffffffffffffffe0000000000000003".to_owned(),
            ),
            (Some(delete), false, true, "02fffffffffffffffe0000000000000003".to_owned()),
            (
                Some(upsert),
                false,
                false,
                format!("0cfffffffffffffffe00000000000000030000000000000004{}", "05".repeat(16)),
            ),
        ] {
            let row = GuardRow { applied, has_failed, has_queue, ..GuardRow::default() };
            let packed = values(&row);
            assert_eq!(packed[1], Value::Bytes(hex::decode(expected).unwrap()));
            assert_eq!(read(&mut Cells::new(packed.into())).unwrap(), row);
        }
        let forgotten = GuardRow { overwrites_target: true, had_jump: true, ..GuardRow::default() };
        assert_eq!(values(&forgotten), [Value::Null, Value::Bytes(vec![0xc0])]);
        assert_eq!(unpack(None, &[0xc0]), Some(forgotten));
        assert_eq!([unpack(Some(b"i7"), &[0]), unpack(None, &[0, 0]), unpack(None, &[])], [None, None, None]);
    }
}
