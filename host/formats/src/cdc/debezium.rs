//! Debezium's envelope.

use bytes::Bytes;
use keylane_core::LogId;
use keylane_core::context::Source;
use keylane_core::json::Json;
use keylane_core::position::{Capture, SourcePosition, UNPLACED};
use keylane_core::text::quote;

use super::{Changes, RowChange, binlog, parse};
use crate::document::{Document, Unreadable};
use crate::write::Out;

const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// How that reads in a column of bytes, of UUIDs, and of hstore.
const UNAVAILABLE_SPELLINGS: [&str; 4] = [
    UNAVAILABLE,
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
];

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

    let [before, after] = [before, after].map(|row| row.map(|row| Available::new(document, row)).transpose());
    let (before, after) = (before?, after?);
    let [old, new] = [&before, &after].map(|row| row.as_ref().map(Available::reparse).transpose());
    let (old, new) = (old?.flatten(), new?.flatten());
    let before = before.as_ref().map(|row| (old.as_ref().unwrap_or(row.whole), &row.text));
    let after = after.as_ref().map(|row| (new.as_ref().unwrap_or(row.whole), &row.text));
    changes.row(&RowChange { number: 0, before, after, key_columns: &key_columns }, source);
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
    let (capture, place) = match (in_binlog, origin.integer("lsn"), snapshot) {
        (Some(((base_name, file), byte)), _, "") => {
            let server_id = origin.integer("server_id").unwrap_or(0);
            let capture = binlog::change(connector, server_id, base_name, origin.text("gtid"));
            (capture, [file, byte, origin.integer("row").unwrap_or(0)])
        }
        (Some(((_, file), byte)), _, "incremental") => (Capture::LooseSnapshot, [file, byte, 0]),
        (Some(((_, file), byte)), ..) => (Capture::Snapshot, [file, byte, 0]),
        // A standby that takes over goes on from the same LSN, so the connector's name is the log.
        (None, Some(lsn), "") => {
            (Capture::Change { log: LogId::of([connector.as_bytes()]), transaction: 0 }, [lsn, 0, 0])
        }
        (None, Some(lsn), _) => (Capture::LooseSnapshot, [lsn, 0, 0]),
        (None, None, "incremental") => (Capture::LooseSnapshot, UNPLACED),
        (None, None, _) => return None,
    };
    let seconds = || origin.integer("ts_sec").map(|seconds| seconds.saturating_mul(1_000));
    Some(SourcePosition { capture, place, time: origin.integer("ts_ms").or_else(seconds).unwrap_or(0) })
}

/// A row without the columns that Debezium couldn't read, such as PostgreSQL's unchanged TOASTed ones.
struct Available<'a> {
    whole: &'a Json<'a>,
    text: Bytes,
    is_whole: bool,
}

impl<'a> Available<'a> {
    fn new(document: &Document<'_>, whole: &'a Json<'a>) -> Result<Self, String> {
        let is_whole = !whole.fields().iter().any(|(_, value)| is_unavailable(value));
        let fields = whole.fields().iter().filter(|(_, value)| !is_unavailable(value));
        let text = match document.text_of(whole) {
            Some(text) if is_whole => text,
            _ => Out::copy(fields.map(|(name, value)| (name.as_ref(), value)))?,
        };
        Ok(Self { whole, text, is_whole })
    }

    fn reparse(&self) -> Result<Option<Json<'_>>, String> {
        (!self.is_whole).then(|| parse(&self.text)).transpose()
    }
}

fn is_unavailable(value: &Json<'_>) -> bool {
    let is_byte =
        |(item, byte): (&Json<'_>, u8)| matches!(item, Json::Number(text) if text.parse() == Ok(byte));
    match value {
        Json::String(text) => UNAVAILABLE_SPELLINGS.contains(&text.as_ref()),
        Json::Array { items, .. } if let [only] = &items[..] => is_unavailable(only),
        Json::Array { items, .. } => {
            items.len() == UNAVAILABLE.len() && items.iter().zip(UNAVAILABLE.bytes()).all(is_byte)
        }
        Json::Object { .. } => value.field(UNAVAILABLE).is_some(),
        _ => false,
    }
}
