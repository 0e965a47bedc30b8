//! Places in MySQL's binary log.

use keylane_core::LogId;
use keylane_core::record::position::Capture;

/// A file's base name and number. The number grows past six digits, so names don't sort as text.
pub(super) fn file(name: &str) -> Option<(&str, i64)> {
    let (base, number) = name.rsplit_once('.')?;
    Some((base, number.parse().ok()?))
}

/// A change's byte position. No event is at 0, so that stands for a position that is unknown, as a negative one does.
pub(super) fn byte(position: i64) -> i64 {
    if position == 0 { -1 } else { position }
}

/// The log of the server that first wrote a change. A GTID, `uuid:7` or MariaDB's `0-1-7`, is the same
/// on each of its replicas, so it keeps the order when the connector moves from one to another.
pub(super) fn change(connector: &str, server_id: i64, base_name: &str, gtid: Option<&str>) -> Capture {
    let numbered = gtid.and_then(|gtid| gtid.rsplit_once(':').or(gtid.rsplit_once('-')));
    let numbered = numbered.and_then(|(origin, number)| Some((origin, number.parse().ok()?)));
    let (origin, transaction) = numbered.unwrap_or((base_name, 0));
    Capture::Change {
        log: LogId::of([connector.as_bytes(), &server_id.to_be_bytes(), origin.as_bytes()]),
        transaction,
    }
}
