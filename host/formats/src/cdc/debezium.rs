//! Debezium's envelope.

use bytes::Bytes;
use keylane_core::LogId;
use keylane_core::contract::identify::REPLICA_IDENTITY;
use keylane_core::record::context::{Source, Weakness};
use keylane_core::record::position::{Capture, NO_COORDINATES, SourcePosition};
use keylane_core::text::quote;
use keylane_core::value::json::Json;

use super::unavailable::{self, Row};
use super::{Changes, Image, RowChange, binlog, parse, placeholders};
use crate::Caution;
use crate::document::{Document, Unreadable};

const NO_KEY: &str = "the Kafka key is missing, or doesn't name the primary key's columns. If the table has none, set \
                      Debezium's message.key.columns";
const NO_POSITION: &str = "the event's `source` has neither MySQL's `file` and `pos` nor PostgreSQL's `lsn`; \
                           for other sources use `offset`";

pub(super) fn read(document: &Document<'_>, changes: &mut Changes<'_>) -> Result<(), Unreadable> {
    let envelope = &document.json;
    let (Some(operation), Some(origin)) = (envelope.text("op"), envelope.field("source")) else {
        return Ok(read_other(envelope, changes)?);
    };
    let source = source(envelope, origin);
    let [before, after] =
        ["before", "after"].map(|name| envelope.field(name).filter(|row| matches!(row, Json::Object { .. })));
    let after = match (operation, after) {
        ("c" | "r" | "u", Some(after)) => Some(after),
        ("d", _) => None,
        // PostgreSQL's logical messages.
        ("m", _) => return Ok(()),
        (other, _) => {
            match other {
                "t" => changes.truncate(source),
                "c" | "r" | "u" => changes.refuse(0, source, "the event has no row in `after`".into()),
                _ => changes.refuse(
                    0,
                    source,
                    format!("the operation {} is not one of Debezium's", quote(other)),
                ),
            }
            return Ok(());
        }
    };
    // A delete may have only its Kafka key to say which row it is.
    if after.is_none() && changes.context.key.is_none() {
        changes.context.key = changes.decoder.read_key(&changes.message).map_err(Unreadable::Wants)?.0;
    }
    changes.context.types = document.typing.row.clone();

    let key_text =
        changes.context.key.clone().and_then(Result::ok).filter(|_| changes.decoder.reads_primary_key);
    let key = key_text.as_ref().map(parse).transpose()?.unwrap_or(Json::Null);
    // A transform that routes tables adds a field, and the key has the table already.
    let columns = key.fields().iter().filter(|(name, _)| !name.starts_with("__dbz__"));
    let key_columns: Vec<_> = columns.map(|(name, value)| (name.as_ref(), Some(value))).collect();

    let is_postgres = origin.integer("lsn").is_some();
    // An update has a `before` only where PostgreSQL has logged one.
    if is_postgres && (operation == "d" || (operation == "u" && before.is_none())) {
        note_unlogged_values(before, changes)?;
    }
    if !is_postgres && operation != "r" {
        let lacks_byte = source.position.is_ok_and(|position| position.lacks_byte());
        changes.caution_on_positions(lacks_byte, Caution::NoBytePositions);
        changes
            .caution_on_positions(source.position.is_ok() && origin.text("gtid").is_none(), Caution::NoGtids);
        changes.context.weakness = Some(Weakness::RowNumbersRestart);
    }
    changes.context.creates = operation == "c";

    let old = before.map(unavailable::remove_from).transpose()?.flatten();
    let new = after.map(unavailable::remove_from).transpose()?.flatten();
    changes.context.is_partial = new.is_some();
    if operation == "c" && new.is_some() {
        changes.decoder.cautions.raise(Caution::ToastLostInKeyChange);
    }
    let whole = after.filter(|_| new.is_some()).map(unavailable::as_format_1_read);
    let [before, after] = [before, after].map(|row| row.and_then(|row| Some((row, document.text_of(row)?))));
    let change = RowChange {
        number: 0,
        before: image(&old, &before),
        after: image(&new, &after),
        key_columns: &key_columns,
    };
    changes.row_digested_as(&change, source, whole.as_ref());
    Ok(())
}

/// The `trimmed` row if there is one, and otherwise the row as it was `sent`.
fn image<'a>(trimmed: &'a Option<Row<'_>>, sent: &'a Option<(&Json<'_>, Bytes)>) -> Option<Image<'a>> {
    trimmed.as_ref().map(|row| (&row.json, &row.text)).or(sent.as_ref().map(|(json, text)| (*json, text)))
}

/// Notes what PostgreSQL may not have logged of the row as it was.
fn note_unlogged_values(before: Option<&Json<'_>>, changes: &mut Changes<'_>) -> Result<(), Unreadable> {
    let old_row =
        placeholders::examine(changes.decoder, &changes.message, before).map_err(Unreadable::Wants)?;
    changes.context.placeholders = old_row.placeholders;
    changes.context.objection = old_row.unlogged_key.map(|selector| {
        format!("the change doesn't say what `{selector}` was, so the row may have had another key. {REPLICA_IDENTITY}").into()
    });
    Ok(())
}

/// Schema changes, heartbeats and the marks of transactions have no `op`.
fn read_other(json: &Json<'_>, changes: &mut Changes<'_>) -> Result<(), String> {
    let has = |name| json.field(name).is_some();
    let verb = json.text("ddl").and_then(|ddl| ddl.split_whitespace().next());
    match json.field("source") {
        Some(origin) if verb.is_some_and(|verb| verb.eq_ignore_ascii_case("truncate")) => {
            changes.truncate(source(json, origin));
        }
        Some(_) if has("ddl") || has("tableChanges") => {}
        None if has("status") && has("event_count") => {}
        None if has("ts_ms") && json.fields().iter().all(|(name, _)| name.starts_with("ts_")) => {}
        _ => {
            return Err(
                "not a Debezium envelope, since it has no `op` and `source`. After ExtractNewRecordState, \
                        the format is `connect-json` or `avro`"
                    .into(),
            );
        }
    }
    Ok(())
}

fn source(envelope: &Json<'_>, origin: &Json<'_>) -> Source {
    let name = |field| origin.text(field).map(str::to_owned);
    Source {
        database: name("db"),
        schema: name("schema"),
        table: name("table").unwrap_or_default(),
        key: Err(NO_KEY.into()),
        position: position(envelope, origin).ok_or(NO_POSITION),
        sent: envelope.integer("ts_ms"),
    }
}

fn position(envelope: &Json<'_>, origin: &Json<'_>) -> Option<SourcePosition> {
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
        // Flink CDC's snapshots name no file and no time. Only when they were sent tells two of them apart.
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
    // A standby that takes over goes on from the same LSN, so the connector's name is the log.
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
