//! Positions in MySQL's binary log.

use keylane_core::LogId;
use keylane_core::record::position::Capture;

use crate::reader::SourceWarning;

pub(crate) const NO_BYTE_POSITIONS: SourceWarning = SourceWarning::new(
    "the source's positions have no byte offset, which is the default from MariaDB 11.4, so changes that the \
     connector sends twice may be held. Set binlog_legacy_event_pos=ON on the source",
);

/// A file's base name and number. The number grows past six digits, so names don't sort as text.
pub(crate) fn file(name: &str) -> Option<(&str, i64)> {
    let (base, number) = name.rsplit_once('.')?;
    Some((base, number.parse().ok()?))
}

/// A change's byte position. No event is at byte 0, so 0 means an unknown position, as a negative number does.
pub(crate) fn byte(position: i64) -> i64 {
    if position == 0 { -1 } else { position }
}

/// Identifies the log of the server that first wrote a change. A GTID, such as `uuid:7` or MariaDB's `0-1-7`, is the
/// same on all replicas, so the order survives when the connector moves to another replica.
pub(crate) fn change(connector: &str, server_id: i64, base_name: &str, gtid: Option<&str>) -> Capture {
    let numbered = gtid.and_then(|gtid| gtid.rsplit_once(':').or(gtid.rsplit_once('-')));
    let numbered = numbered.and_then(|(origin, number)| Some((origin, number.parse().ok()?)));
    let (origin, transaction) = numbered.unwrap_or((base_name, 0));
    Capture::Change {
        log: LogId::of([connector.as_bytes(), &server_id.to_be_bytes(), origin.as_bytes()]),
        transaction,
    }
}
