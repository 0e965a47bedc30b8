//! Encodes what a guard row says about a record besides its version: its place, time and content.
//!
//! A byte of flags comes first. The log id and the offset follow, and then the timestamp and the content digest if the
//! flags say so. Numbers have 8 bytes, the most significant first.

use keylane_core::guard::{AppliedChange, AppliedVersion};
use keylane_core::record::content::Content;
use keylane_core::{LogId, Offset, Version};

pub(super) const HAS_FAILED: u8 = 1;
pub(super) const HAS_QUEUE: u8 = 2;
const HAS_TIME: u8 = 4;
const HAS_CONTENT: u8 = 8;
const BY_OFFSET: u8 = 16;
const FLAGGED: u8 = 32;
pub(super) const OVERWRITES_TARGET: u8 = 64;
pub(super) const HAD_JUMP: u8 = 128;

pub(super) const MAX_BYTES: usize = 41;

/// `key_flags` are the flags that concern the whole key. With no record, only they are written.
pub(super) fn put(bytes: &mut Vec<u8>, key_flags: u8, applied: Option<&AppliedVersion>) {
    let time = applied.and_then(|applied| applied.timestamp);
    let content = applied.and_then(|applied| applied.change.content_column());
    let record_flags = flags([
        (time.is_some(), HAS_TIME),
        (content.is_some(), HAS_CONTENT),
        (applied.is_some_and(|applied| applied.change.is_by_offset()), BY_OFFSET),
        (applied.is_some_and(|applied| applied.change.is_flagged()), FLAGGED),
    ]);
    bytes.push(key_flags | record_flags);
    for number in applied.into_iter().flat_map(|applied| [applied.log.0, applied.offset.0]).chain(time) {
        bytes.extend(number.to_be_bytes());
    }
    bytes.extend(content.into_iter().flat_map(|content| content.0));
}

/// Reads what follows the byte of `flags`.
pub(super) fn take_applied(bytes: &mut &[u8], flags: u8, version: Version) -> Option<AppliedVersion> {
    let has = |flag| flags & flag != 0;
    Some(AppliedVersion {
        version,
        log: LogId(i64::from_be_bytes(take(bytes)?)),
        offset: Offset(i64::from_be_bytes(take(bytes)?)),
        timestamp: if has(HAS_TIME) { Some(i64::from_be_bytes(take(bytes)?)) } else { None },
        change: AppliedChange::from_columns(
            if has(HAS_CONTENT) { Some(Content(take(bytes)?)) } else { None },
            has(BY_OFFSET),
            has(FLAGGED),
        ),
    })
}

/// A byte that has the flags which are paired with `true`.
pub(super) fn flags<const N: usize>(flags: [(bool, u8); N]) -> u8 {
    flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).sum()
}

pub(super) fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
