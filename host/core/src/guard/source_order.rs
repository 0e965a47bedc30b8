//! The order of two changes whose positions in a source's log can't be taken at their word.
//!
//! A connector sends a key's changes in order, but sends some again after a restart. So a later place in Kafka doesn't
//! prove that a change is newer. Its before-image does: the next change starts from the row that the key has applied.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use super::AppliedVersion;
use super::order::{Verdict, conflict};
use crate::record::content::Content;
use crate::record::context::{Context, Weakness};
use crate::record::position::SourcePosition;
use crate::value::json::Json;
use crate::{Outcome, Record, Version};

/// In milliseconds. MySQL stamps a change with the start of its statement, which may then wait for a lock, by default
/// for up to 50 s. So on one server, a change can have a somewhat earlier time than the change before it.
const MAX_LOCK_WAIT: i64 = 60_000;

const SAME_POSITION: &str = "another change was already applied at this position in the source's log, and this one \
    doesn't start from that row. With binlog_transaction_compression, a transaction's changes share one position: turn \
    that off, or use `version: [offset]`";
const NO_POSITION: &str = "its position in the source's log has no byte, and it doesn't start from the row that was \
    applied, so neither is known to be newer. On MariaDB 11.4 or later set binlog_legacy_event_pos=ON, or use \
    `version: [offset]`";
const NEW_LOG: &str = "its position in the source's log is below the applied one, but its time is not, as after a \
    failover, a restore or a reset of the log. To go on from the new log, run `keylane guard reset`, start the \
    pipeline, and retry this record. Maxwell tells two servers apart with output_server_id=true";
pub(super) const REPEATED_INSERT: &str = "an insert of this row was already applied at this position in the source's log, \
    so this one may be a copy";

/// Why two positions in one log may be in the wrong order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Doubt {
    /// The two have one byte position, so they may be in one compressed transaction.
    SameEvent,
    /// Their places say nothing.
    Unplaced,
    /// The source's clock gives the other order, so they may be from two logs with one name.
    ClockObjects,
    /// One is in format 1, which has too little to tell.
    Incomparable,
}

/// Whether a change starts from the row that its key has applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Follows {
    Yes,
    No,
    /// It doesn't, but a change between the two may have failed, or been filtered.
    PerhapsIndirectly,
    /// It has no before-image.
    Unknown,
}

const STALE: Verdict = Verdict::Skip(Outcome::Stale);

/// `None` leaves the verdict to the versions. Where the key `has_failed` records, the change may follow one of those.
pub(super) fn judge(
    record: &Record,
    mark: &AppliedVersion,
    applied: &AppliedVersion,
    has_failed: bool,
) -> Option<Verdict> {
    let (ours, theirs) = mark.version.deciding_positions(&applied.version)?;
    let context = record.context.as_deref()?;
    let doubt = doubt(record, ours, theirs)?;
    let order = mark.compare(applied);
    if mark.content == applied.content && (order == Some(Equal) || doubt == Doubt::Unplaced) {
        return Some(Verdict::Skip(Outcome::Duplicate));
    }
    if mark.is_earlier_in_partition(applied) {
        return Some(STALE);
    }
    let follows = match follows(context, applied) {
        Follows::No if has_failed || context.may_follow_filtered => Follows::PerhapsIndirectly,
        follows => follows,
    };
    let later_by = ours.time.saturating_sub(theirs.time);
    match doubt {
        Doubt::SameEvent => in_one_event(order?, follows, mark.timestamp < applied.timestamp),
        Doubt::Unplaced => Some(without_places(follows, later_by)),
        Doubt::ClockObjects if order == Some(Less) => below_but_later(follows, later_by, context),
        Doubt::ClockObjects | Doubt::Incomparable => None,
    }
}

/// `order` is by row number, which is right unless the transaction is compressed.
fn in_one_event(order: Ordering, follows: Follows, was_sent_earlier: bool) -> Option<Verdict> {
    match (order, follows) {
        (Greater, Follows::No) if was_sent_earlier => Some(STALE),
        (Greater, _) => None,
        (Less, _) if was_sent_earlier => Some(STALE),
        (_, Follows::Yes) if !was_sent_earlier => Some(Verdict::Apply),
        // An ordinary event that a restarted connector sends again.
        (Less, Follows::No | Follows::Unknown) => Some(STALE),
        _ => Some(conflict(SAME_POSITION)),
    }
}

/// `later_by` is in milliseconds of the source's clock.
fn without_places(follows: Follows, later_by: i64) -> Verdict {
    match follows {
        _ if later_by < -MAX_LOCK_WAIT => STALE,
        Follows::Yes => Verdict::Apply,
        _ if later_by > 0 => Verdict::Apply,
        Follows::No if later_by < 0 => STALE,
        _ => conflict(NO_POSITION),
    }
}

/// For a change with a lower position and no earlier time: from a new log, or sent again after a wait for a lock.
fn below_but_later(follows: Follows, later_by: i64, context: &Context) -> Option<Verdict> {
    let may_be_new_log = later_by > MAX_LOCK_WAIT || context.weakness == Some(Weakness::ServerUnknown);
    match follows {
        // In one second a row may return to an earlier state, and an insert that is sent again always follows its delete.
        _ if later_by == 0 => (follows == Follows::Yes && !context.creates).then(|| conflict(NEW_LOG)),
        Follows::Yes => Some(Verdict::Apply),
        _ => may_be_new_log.then(|| conflict(NEW_LOG)),
    }
}

/// Whether [`judge`] may have another verdict on `record`, which has `version`, than the two versions do.
pub(crate) fn may_be_misordered(record: &Record, version: &Version, other: &Version) -> bool {
    version.deciding_positions(other).is_some_and(|(ours, theirs)| doubt(record, ours, theirs).is_some())
}

/// Whether an earlier change of the record's key may have had the very same version.
pub(super) fn may_share_version(
    record: &Record,
    version: &Version,
    applied: Option<&AppliedVersion>,
) -> bool {
    let positions = applied.and_then(|applied| version.deciding_positions(&applied.version));
    positions.is_some_and(|(ours, theirs)| {
        matches!(doubt(record, ours, theirs), Some(Doubt::SameEvent | Doubt::Unplaced))
    })
}

fn doubt(record: &Record, ours: &SourcePosition, theirs: &SourcePosition) -> Option<Doubt> {
    if ours.log()? != theirs.log()? {
        return None;
    }
    let weakness = record.context.as_ref()?.weakness;
    match ours.compare(theirs) {
        _ if ours.is_unplaced_beside(theirs) => Some(Doubt::Unplaced),
        _ if weakness == Some(Weakness::RowNumbersRestart) && ours.shares_event_with(theirs) => {
            Some(Doubt::SameEvent)
        }
        Some(Less) if ours.time > theirs.time => Some(Doubt::ClockObjects),
        Some(Less) if ours.time == theirs.time && weakness == Some(Weakness::ServerUnknown) => {
            Some(Doubt::ClockObjects)
        }
        Some(Greater) if ours.time < theirs.time => Some(Doubt::ClockObjects),
        Some(_) => None,
        None => Some(Doubt::Incomparable),
    }
}

fn follows(context: &Context, applied: &AppliedVersion) -> Follows {
    let creates = context.creates;
    let before = context.before.as_ref().and_then(|text| Json::parse(text).ok());
    match (applied.content, before) {
        (None, _) if creates => Follows::Yes,
        (None, _) => Follows::No,
        (Some(_), _) if creates => Follows::No,
        (Some(content), Some(before)) if Content::of_json(&before) == content => Follows::Yes,
        (Some(_), Some(_)) => Follows::No,
        (Some(_), None) => Follows::Unknown,
    }
}
