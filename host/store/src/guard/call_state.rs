//! Encodes a guard row's fence and pending record, in front of the applied version in the column `version`.
//!
//! That column has room for them in every store, so no table of guard rows needs an ALTER. A row that has none of them
//! has only its version there, as in format 1. `docs/internals/storage.md` has the layout.
//! SQL reads parts of it: see `guard_scan.rs`.

use std::sync::Arc;

use keylane_core::guard::held::Owner;
use keylane_core::guard::{Fence, GuardRow, PendingRecord, Receipt, Ticket};
use keylane_core::{Log, Version};

use super::details::{self, take};

/// The first byte has flags, and is below this. A version starts with a letter, which is above it.
pub(super) const END_OF_FLAGS: u8 = 64;

const HAS_VERSION: u8 = 1;
const HAS_LOST: u8 = 2;
const HAS_RECEIPT: u8 = 4;
/// The second highest flag, for the same reason as the highest.
pub(super) const HAS_TICKET: u8 = 16;
/// The highest flag, so that SQL finds the pending records by comparing the column.
pub(super) const HAS_PENDING: u8 = 32;

/// The fence follows the flags, with its most significant byte first, so that SQL can sort by it. Zero means none.
pub(super) const FENCE_BYTES: usize = 7;

/// Comes before the pending record's version, which is last. No version has this byte.
const BEFORE_PENDING_VERSION: u8 = 0xfe;

/// Enough for a usual pending record and version.
const USUAL_BYTES: usize = 128;

/// The value of the column `version`.
pub(super) fn encode(row: &GuardRow, ticket: Option<Ticket>) -> Option<Vec<u8>> {
    let version = row.applied.as_ref().map(|applied| applied.version.encode());
    let pending = row.pending.as_deref();
    if pending.is_none() && row.fence.is_none() && !row.has_lost {
        return version;
    }
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    bytes.push(details::flags([
        (version.is_some(), HAS_VERSION),
        (row.has_lost, HAS_LOST),
        (pending.is_some_and(|pending| pending.receipt.is_some()), HAS_RECEIPT),
        (ticket.is_some(), HAS_TICKET),
        (pending.is_some(), HAS_PENDING),
    ]));
    bytes.extend(&row.fence.unwrap_or_default().0.to_be_bytes()[8 - FENCE_BYTES..]);
    if let Some(Ticket { transaction, index }) = ticket {
        bytes.extend(transaction.to_be_bytes());
        put_varint(&mut bytes, index as u64);
    }
    if let Some(pending) = pending {
        put_pending(&mut bytes, pending);
    }
    bytes.extend(version.unwrap_or_default());
    if let Some(pending) = pending {
        bytes.push(BEFORE_PENDING_VERSION);
        bytes.extend(pending.version.version.encode());
    }
    Some(bytes)
}

/// Fills in `row` and its `ticket` from the column `version`, and returns the applied version's encoding if there is one.
pub(super) fn decode<'a>(
    column: Option<&'a [u8]>,
    row: &mut GuardRow,
    ticket: &mut Option<Ticket>,
) -> Option<Option<&'a [u8]>> {
    let Some((&flags, mut bytes)) = column.and_then(<[u8]>::split_first) else { return Some(column) };
    if flags >= END_OF_FLAGS {
        return Some(column);
    }
    if flags & !(HAS_VERSION | HAS_LOST | HAS_RECEIPT | HAS_TICKET | HAS_PENDING) != 0 {
        return None;
    }
    let has = |flag| flags & flag != 0;
    row.has_lost = has(HAS_LOST);
    row.fence = Some(fence(take(&mut bytes)?)).filter(|fence| *fence != Fence::default());
    if has(HAS_TICKET) {
        let transaction = i64::from_be_bytes(take(&mut bytes)?);
        *ticket = Some(Ticket { transaction, index: take_varint(&mut bytes)?.try_into().ok()? });
    }
    if has(HAS_PENDING) {
        row.pending = Some(Box::new(take_pending(&mut bytes, has(HAS_RECEIPT))?));
    }
    if has(HAS_VERSION) { Some(Some(bytes)) } else { bytes.is_empty().then_some(None) }
}

pub(super) fn fence(bytes: [u8; FENCE_BYTES]) -> Fence {
    Fence(bytes.into_iter().fold(0, |number, byte| number << 8 | u64::from(byte)))
}

/// Writes all but the record's version.
fn put_pending(bytes: &mut Vec<u8>, pending: &PendingRecord) {
    bytes.extend(pending.owner.0.to_be_bytes());
    let length_at = bytes.len();
    bytes.push(0);
    details::put(bytes, 0, Some(&pending.version));
    bytes[length_at] = (bytes.len() - length_at - 1) as u8;
    put_varint(bytes, pending.lease_end.cast_unsigned());
    put_varint(bytes, pending.log.partition.cast_unsigned().into());
    put_varint(bytes, pending.index.into());
    bytes.extend(pending.receipt.iter().flat_map(|receipt| receipt.0));
    put_varint(bytes, pending.log.topic.len() as u64);
    bytes.extend(pending.log.topic.as_bytes());
}

/// Leaves only the applied version in `bytes`.
fn take_pending(bytes: &mut &[u8], has_receipt: bool) -> Option<PendingRecord> {
    let owner = Owner(i64::from_be_bytes(take(bytes)?));
    let (&flags, mut details) = take_with_length(bytes)?.split_first()?;
    let lease_end = take_varint(bytes)?.cast_signed();
    let partition = u32::try_from(take_varint(bytes)?).ok()?.cast_signed();
    let index = take_varint(bytes)?.try_into().ok()?;
    let receipt = if has_receipt { Some(Receipt(take(bytes)?)) } else { None };
    let topic = std::str::from_utf8(take_with_length(bytes)?).ok()?.to_owned();
    let separator = bytes.iter().position(|byte| *byte == BEFORE_PENDING_VERSION)?;
    let version = Version::decode(&bytes.split_off(separator..)?[1..])?;
    let version = details::take_applied(&mut details, flags, version)?;
    let log = Arc::new(Log { topic, partition, id: version.log });
    details.is_empty().then_some(PendingRecord { version, log, index, receipt, owner, lease_end })
}

/// LEB128: seven bits in each byte, the lowest first. The eighth bit says that another byte follows.
fn put_varint(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let [byte] = take(bytes)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

fn take_with_length<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length: usize = take_varint(bytes)?.try_into().ok()?;
    bytes.split_off(..length)
}
