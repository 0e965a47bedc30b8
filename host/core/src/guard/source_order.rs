//! Orders two changes from a source database when their positions in its log may give the wrong order.
//!
//! A connector sends a key's changes in order, but sends some of them again after a restart. So a higher Kafka
//! offset does not prove that a change is newer. A before-image does prove it: the next change of a row starts
//! from the content that the key has applied.
//!
//! [`doubt`] says whether the positions can be trusted. If they can't, [`verdict`] uses the before-image and
//! the timestamps.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::verdict::Verdict;
use super::{AppliedChange, AppliedVersion};
use crate::record::content::Content;
use crate::record::context::{Context, Weakness};
use crate::record::position::SourcePosition;
use crate::value::json::Json;
use crate::{Record, Version};

/// MySQL gives a change the time at which its statement started, and the statement may then wait for a lock, by
/// default for up to 50 s. So even on one server, a change can have an earlier time than the change before it.
const MAX_LOCK_WAIT_MILLIS: i64 = 60_000;

const SAME_POSITION: &str = "another change was already applied at this position in the source's log, and this change \
    doesn't start from the row that it left. With binlog_transaction_compression, all changes of a transaction share \
    one position. Turn that setting off, or use `version: [offset]`";
const NO_POSITION: &str = "its position in the source's log has no byte offset, and it doesn't start from the row that \
    was applied, so keylane can't tell which is newer. On MariaDB 11.4 or later, set binlog_legacy_event_pos=ON, or use \
    `version: [offset]`";
const NEW_LOG: &str = "its position in the source's log is lower than the applied position, but its time is not earlier. \
    This happens after a failover, a restore or a reset of the log. To continue from the new log, run `keylane guard \
    reset`, start the pipeline, and retry this record. With Maxwell, set output_server_id=true so that keylane can tell \
    two servers apart";

/// Why two positions in one log may give the wrong order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Doubt {
    /// Both have the same byte offset, so they may be in one compressed transaction.
    SameEvent,
    /// A position has no byte offset.
    NoByteOffset,
    /// The source's clock gives the opposite order, so the positions may be from two logs with the same name.
    ClockDisagrees,
    /// One position was saved in store format 1, which has too little detail to compare them.
    Incomparable,
}

/// Whether a change's before-image is the row that its key has applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Follows {
    Yes,
    No,
    /// It is not, but a change between the two may have failed or been filtered out.
    PerhapsIndirectly,
    /// The change has no before-image.
    Unknown,
}

/// `None` means that the versions decide. `has_failed` says that the key has failed records.
pub(super) fn verdict(
    record: &Record,
    incoming: &AppliedVersion,
    applied: &AppliedVersion,
    has_failed: bool,
) -> Option<Verdict> {
    let (position, applied_position) = incoming.version.deciding_positions(&applied.version)?;
    let context = record.context.as_deref()?;
    let doubt = doubt(record, position, applied_position)?;
    let order = incoming.compare_with_tiebreaks(applied);
    if incoming.has_same_content(applied) && (order == Some(Equal) || doubt == Doubt::NoByteOffset) {
        return Some(Verdict::DUPLICATE);
    }
    if incoming.is_earlier_in_partition(applied) {
        return Some(Verdict::STALE);
    }
    let follows = match follows(context, applied) {
        Follows::No if has_failed || context.may_follow_filtered => Follows::PerhapsIndirectly,
        follows => follows,
    };
    let millis_later = position.time.saturating_sub(applied_position.time);
    match doubt {
        Doubt::SameEvent => in_same_event(order?, follows, incoming.timestamp < applied.timestamp),
        Doubt::NoByteOffset => Some(without_byte_offset(follows, millis_later)),
        Doubt::ClockDisagrees if order == Some(Less) => lower_but_not_earlier(follows, millis_later, context),
        Doubt::ClockDisagrees | Doubt::Incomparable => None,
    }
}

/// `order` compares the row numbers in the event. It is correct unless the transaction is compressed.
fn in_same_event(order: Ordering, follows: Follows, was_sent_earlier: bool) -> Option<Verdict> {
    match (order, follows) {
        // Row numbers restart in a compressed transaction, so an older change may have the higher number. This one
        // was sent earlier, and does not start from the applied row.
        (Greater, Follows::No) if was_sent_earlier => Some(Verdict::STALE),
        // Nothing contradicts the higher row number, so the versions decide.
        (Greater, _) => None,
        // The row number and the timestamp both say that the change is older.
        (Less, _) if was_sent_earlier => Some(Verdict::STALE),
        // The row number is not higher, but the change starts from the applied row. The numbers have restarted.
        (_, Follows::Yes) if !was_sent_earlier => Some(Verdict::Apply),
        // A restarted connector has sent an uncompressed event again.
        (Less, Follows::No | Follows::Unknown) => Some(Verdict::STALE),
        // Either the row number is the same and the content differs, or a change between the two may be missing.
        _ => Some(Verdict::conflict(SAME_POSITION)),
    }
}

/// `millis_later` is the change's time minus the applied change's time, on the source's clock.
fn without_byte_offset(follows: Follows, millis_later: i64) -> Verdict {
    match follows {
        _ if millis_later < -MAX_LOCK_WAIT_MILLIS => Verdict::STALE,
        Follows::Yes => Verdict::Apply,
        _ if millis_later > 0 => Verdict::Apply,
        Follows::No if millis_later < 0 => Verdict::STALE,
        _ => Verdict::conflict(NO_POSITION),
    }
}

/// For a change with a lower position but no earlier time. Either the source has a new log, or the change is a
/// repeat and the applied change waited for a lock.
fn lower_but_not_earlier(follows: Follows, millis_later: i64, context: &Context) -> Option<Verdict> {
    if millis_later == 0 {
        // A matching before-image proves little here. Within one second a row may return to an earlier state,
        // and a repeated insert always seems to follow the row's delete.
        return (follows == Follows::Yes && !context.creates).then(|| Verdict::conflict(NEW_LOG));
    }
    if follows == Follows::Yes {
        return Some(Verdict::Apply);
    }
    let may_be_new_log =
        millis_later > MAX_LOCK_WAIT_MILLIS || context.weakness == Some(Weakness::ServerUnknown);
    may_be_new_log.then(|| Verdict::conflict(NEW_LOG))
}

/// Whether [`verdict`] may disagree with the order of `version`, which is the record's, and `other`.
pub(super) fn may_be_misordered(record: &Record, version: &Version, other: &Version) -> bool {
    version
        .deciding_positions(other)
        .is_some_and(|(position, other)| doubt(record, position, other).is_some())
}

/// Whether an earlier change of the record's key may have had exactly the same version.
pub(super) fn may_share_version(
    record: &Record,
    version: &Version,
    applied: Option<&AppliedVersion>,
) -> bool {
    let positions = applied.and_then(|applied| version.deciding_positions(&applied.version));
    positions.is_some_and(|(position, other)| {
        matches!(doubt(record, position, other), Some(Doubt::SameEvent | Doubt::NoByteOffset))
    })
}

/// `position` is the record's.
fn doubt(record: &Record, position: &SourcePosition, other: &SourcePosition) -> Option<Doubt> {
    if position.log()? != other.log()? {
        return None;
    }
    let weakness = record.context.as_ref()?.weakness;
    if position.is_unordered_with(other) {
        return Some(Doubt::NoByteOffset);
    }
    if weakness == Some(Weakness::RowNumbersRestart) && position.shares_event_with(other) {
        return Some(Doubt::SameEvent);
    }
    match (position.compare(other), position.time.cmp(&other.time)) {
        (Some(Less), Greater) | (Some(Greater), Less) => Some(Doubt::ClockDisagrees),
        (Some(Less), Equal) if weakness == Some(Weakness::ServerUnknown) => Some(Doubt::ClockDisagrees),
        (Some(_), _) => None,
        (None, _) => Some(Doubt::Incomparable),
    }
}

fn follows(context: &Context, applied: &AppliedVersion) -> Follows {
    if applied.is_delete() || context.creates {
        return if applied.is_delete() && context.creates { Follows::Yes } else { Follows::No };
    }
    match context.sent_before().and_then(|text| Json::parse(text).ok()) {
        Some(before) if applied.change == AppliedChange::Upsert(Content::of_json(&before)) => Follows::Yes,
        Some(_) => Follows::No,
        None => Follows::Unknown,
    }
}
