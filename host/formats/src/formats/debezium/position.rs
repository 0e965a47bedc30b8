//! A change's position in the source's log, from the `source` block of Debezium's envelope.

use keylane_core::LogId;
use keylane_core::record::position::{Capture, NO_COORDINATES, SourcePosition};
use keylane_core::value::json::Json;

use crate::changes::binlog;

/// `origin` is the envelope's `source`.
pub(super) fn position(envelope: &Json<'_>, origin: &Json<'_>) -> Option<SourcePosition> {
    let snapshot = match origin.field("snapshot") {
        Some(Json::Bool(true)) => "true",
        Some(Json::String(kind)) if kind != "false" => kind,
        _ if envelope.text("op") == Some("r") => "true",
        _ => "",
    };
    let connector = origin.text("name").unwrap_or_default();
    let in_binlog = origin.text("file").and_then(binlog::file).zip(origin.integer("pos"));
    let (capture, coordinates) = match (in_binlog, origin.integer("lsn"), snapshot) {
        (Some(((base_name, file), byte)), _, "") => {
            let server_id = origin.integer("server_id").unwrap_or(0);
            let capture = binlog::change(connector, server_id, base_name, origin.text("gtid"));
            (capture, [file, binlog::byte(byte), origin.integer("row").unwrap_or(0)])
        }
        (Some(((_, file), byte)), _, "incremental") => (Capture::LooseSnapshot, [file, byte, 0]),
        (Some(((_, file), byte)), ..) => (Capture::Snapshot, [file, byte, 0]),
        (None, Some(lsn), "") => (wal_change(connector, origin), [lsn, 0, 0]),
        (None, Some(lsn), _) => (Capture::LooseSnapshot, [lsn, 0, 0]),
        (None, None, "incremental") => (Capture::LooseSnapshot, NO_COORDINATES),
        // Flink CDC's snapshots name no file and no time. Only the time of sending tells two of them apart.
        (None, None, snapshot) if !snapshot.is_empty() && origin.text("file") == Some("") => {
            let time = envelope.integer("ts_ms").unwrap_or(0);
            return Some(SourcePosition {
                capture: Capture::LooseSnapshot,
                coordinates: NO_COORDINATES,
                time,
            });
        }
        (None, None, _) => return None,
    };
    let seconds = || origin.integer("ts_sec").map(|seconds| seconds.saturating_mul(1_000));
    Some(SourcePosition { capture, coordinates, time: origin.integer("ts_ms").or_else(seconds).unwrap_or(0) })
}

/// `sequence` is a JSON array in a string: the LSN of the last commit that the connector has seen, and the change's.
fn wal_change(connector: &str, origin: &Json<'_>) -> Capture {
    // A promoted standby continues from the same LSN, so the connector's name identifies the log.
    let log = LogId::of([connector.as_bytes()]);
    let sequence = origin.text("sequence").and_then(|text| Json::parse(text.as_bytes()).ok());
    let previous_commit = sequence.and_then(|lsns| lsns.items().first()?.canonical_text().ok()?.parse().ok());
    match previous_commit {
        Some(previous_commit) => {
            Capture::Committed { log, txid: origin.integer("txId").unwrap_or(0), previous_commit }
        }
        None => Capture::Change { log, transaction: 0 },
    }
}
