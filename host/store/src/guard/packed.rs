//! Encodes a guard row in two columns, `version` and `details`. Each extra column would add about a tenth to the cost
//! of writing a row. `call_state.rs` and `details.rs` have the parts.

use keylane_core::Version;
use keylane_core::guard::{GuardRow, Ticket};
use keylane_core::sql::Value;

use super::call_state;
use super::details::{self, HAD_JUMP, HAS_FAILED, HAS_QUEUE, OVERWRITES_TARGET};
use crate::error::DbResult;
use crate::session::{Cells, damaged};

/// The values of `version` and `details`. Receipts use this encoding too, with only an applied version.
pub(super) fn values(row: &GuardRow) -> [Value; 2] {
    values_with_ticket(row, None)
}

pub(super) fn values_with_ticket(row: &GuardRow, ticket: Option<Ticket>) -> [Value; 2] {
    let key_flags = details::flags([
        (row.has_failed, HAS_FAILED),
        (row.has_queue, HAS_QUEUE),
        (row.had_jump, HAD_JUMP),
        (row.overwrites_target, OVERWRITES_TARGET),
    ]);
    let mut details = Vec::with_capacity(details::MAX_BYTES);
    details::put(&mut details, key_flags, row.applied.as_ref());
    [call_state::encode(row, ticket).map(Value::Bytes).into(), Value::Bytes(details)]
}

/// Ignores a ticket, so a confirmed record may seem pending.
pub(super) fn read(cells: &mut Cells) -> DbResult<GuardRow> {
    read_with_ticket(cells).map(|(row, _)| row)
}

/// If the ticket is closed, the row's pending record has been [confirmed](super::tickets::confirmed).
pub(super) fn read_with_ticket(cells: &mut Cells) -> DbResult<(GuardRow, Option<Ticket>)> {
    let version = cells.optional(Cells::bytes)?;
    let details = cells.bytes()?;
    unpack(version.as_deref(), &details).ok_or_else(|| damaged("guard row"))
}

fn unpack(version: Option<&[u8]>, mut details: &[u8]) -> Option<(GuardRow, Option<Ticket>)> {
    let [flags] = details::take(&mut details)?;
    let has = |flag| flags & flag != 0;
    let mut row = GuardRow {
        has_failed: has(HAS_FAILED),
        has_queue: has(HAS_QUEUE),
        had_jump: has(HAD_JUMP),
        overwrites_target: has(OVERWRITES_TARGET),
        ..GuardRow::default()
    };
    let mut ticket = None;
    if let Some(version) = call_state::decode(version, &mut row, &mut ticket)? {
        row.applied = Some(details::take_applied(&mut details, flags, Version::decode(version)?)?);
    }
    details.is_empty().then_some((row, ticket))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use keylane_core::guard::held::Owner;
    use keylane_core::guard::{AppliedChange, AppliedVersion, Fence, PendingRecord, Receipt};
    use keylane_core::record::content::Content;
    use keylane_core::{Log, LogId, Offset};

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
        assert_eq!(unpack(None, &[0xc0]), Some((forgotten, None)));
        assert_eq!([unpack(Some(b"i7"), &[0]), unpack(None, &[0, 0]), unpack(None, &[])], [None, None, None]);
    }

    fn pending() -> PendingRecord {
        let version = AppliedVersion {
            version: Version::decode(b"i8").unwrap(),
            log: LogId(-2),
            offset: Offset(3),
            timestamp: None,
            change: AppliedChange::Delete { by_offset: true, flagged: true },
        };
        let log = Arc::new(Log { topic: "t".into(), partition: 300, id: LogId(-2) });
        PendingRecord { version, log, index: 1, receipt: None, owner: Owner(-3), lease_end: 128 }
    }

    #[test]
    fn the_encoding_of_fences_and_pending_records_never_changes() {
        let applied = AppliedVersion { version: Version::decode(b"i7").unwrap(), ..pending().version };
        let forgotten = AppliedVersion { version: Version::default(), ..applied.clone() };
        let with_receipt = PendingRecord { receipt: Some(Receipt([6; 16])), ..pending() };
        let claim = "fffffffffffffffd 11 30fffffffffffffffe0000000000000003 8001 ac02 01";
        let receipt = "06".repeat(16);
        for (applied, pending, fence, has_lost, expected) in [
            (Some(&applied), None, None, false, "6937".to_owned()),
            (Some(&forgotten), None, None, false, String::new()),
            (Some(&applied), None, Some(Fence::MAX), false, "01 1fffffffffffff 6937".to_owned()),
            (Some(&forgotten), None, Some(Fence(1)), false, "01 00000000000001".to_owned()),
            (None, None, Some(Fence(258)), true, "02 00000000000102".to_owned()),
            (None, Some(pending()), Some(Fence(1)), false, format!("20 00000000000001 {claim} 0174 fe6938")),
            (
                Some(&applied),
                Some(with_receipt),
                None,
                false,
                format!("25 00000000000000 {claim} {receipt} 0174 6937 fe6938"),
            ),
        ] {
            let pending = pending.map(Box::new);
            let row = GuardRow { applied: applied.cloned(), pending, fence, has_lost, ..GuardRow::default() };
            let packed = values(&row);
            assert_eq!(packed[0], Value::Bytes(hex::decode(expected.replace(' ', "")).unwrap()));
            assert_eq!(packed[1], values(&GuardRow { applied: applied.cloned(), ..GuardRow::default() })[1]);
            assert_eq!(read(&mut Cells::new(packed.into())).unwrap(), row);
        }
    }

    #[test]
    fn a_pending_record_that_is_cut_short_or_too_long_or_has_an_unknown_flag_is_refused() {
        let row =
            GuardRow { pending: Some(Box::new(pending())), fence: Some(Fence(258)), ..GuardRow::default() };
        let ticket = Some(Ticket { transaction: -2, index: 300 });
        let whole = call_state::encode(&row, ticket).unwrap();
        assert_eq!(unpack(Some(&whole), &[0]), Some((row, ticket)));
        assert!(hex::encode(&whole).starts_with("3000000000000102fffffffffffffffeac02fffffffffffffffd"));
        let mut damaged: Vec<_> = (0..whole.len() - 2).map(|length| whole[..length].to_vec()).collect();
        damaged.extend([[&whole[..], &[0]].concat(), [&[whole[0] | 8], &whole[1..]].concat()]);
        assert!(damaged.iter().all(|version| unpack(Some(version), &[0]).is_none()));
    }
}
