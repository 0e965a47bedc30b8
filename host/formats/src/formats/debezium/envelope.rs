//! Finds the row change in Debezium's envelope.

use bytes::Bytes;
use keylane_core::contract::identify::REPLICA_IDENTITY;
use keylane_core::record::context::{Envelope, Source, SourceOperation, Weakness};
use keylane_core::text::quote;
use keylane_core::value::json::Json;

use super::position::position;
use crate::changes::unavailable::{self, Row};
use crate::changes::{Changes, Image, RowChange, binlog, parse, placeholders};
use crate::document::Document;
use crate::reader::{ReadError, SourceWarning};

const NO_GTIDS: SourceWarning = SourceWarning::new(
    "the source has no GTIDs, so its positions go back if the connector moves to another replica or the binary log is \
     reset, and changes may then be held. Set gtid_mode=ON on the source",
);

const NO_KEY: &str = "the Kafka key is missing, or doesn't name the primary key's columns. If the table has no primary key, set \
                      Debezium's message.key.columns, or the `table` plugin's `keyless: log`";
const NO_POSITION: &str = "the event's `source` has neither MySQL's `file` and `pos` nor PostgreSQL's `lsn`; \
                           for other sources use `offset`";

pub(super) fn read(document: &Document<'_>, changes: &mut Changes<'_>) -> Result<(), ReadError> {
    read_from(document, changes, source)
}

/// Debezium's table router adds a field to the Kafka key, which is not a column of the row.
pub(crate) fn is_key_column(name: &str) -> bool {
    !name.starts_with("__dbz__")
}

/// `source` is given the envelope and its field `source`.
pub(crate) fn read_from(
    document: &Document<'_>,
    changes: &mut Changes<'_>,
    source: fn(&Json<'_>, &Json<'_>) -> Source,
) -> Result<(), ReadError> {
    let envelope = &document.json;
    let Some((operation, origin)) = envelope.text("op").zip(envelope.field("source")) else {
        return Ok(read_other(envelope, changes)?);
    };
    let source = source(envelope, origin);
    if changes.reader.reads_envelope {
        let types = document.types.root.clone();
        changes.context.envelope = document.text_of(envelope).map(|json| Envelope { json, types }.into());
    }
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
                "c" | "r" | "u" => changes.invalid(0, source, "the event has no row in `after`".into()),
                _ => changes.invalid(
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
        changes.context.key = changes.reader.read_key(&changes.message)?.json;
    }
    changes.context.types = document.types.row.clone();

    let key_text =
        changes.context.key.clone().and_then(Result::ok).filter(|_| changes.reader.reads_primary_key);
    let key = key_text.as_ref().map(parse).transpose()?.unwrap_or(Json::Null);
    let columns = key.fields().iter().filter(|(name, _)| is_key_column(name));
    let key_columns: Vec<_> = columns.map(|(name, value)| (name.as_ref(), Some(value))).collect();
    changes.note_key_order(std::iter::once(&key).flat_map(Json::fields_as_written).map(|(name, _)| name));

    let kind = match operation {
        "c" => SourceOperation::Create,
        "r" => SourceOperation::Snapshot,
        "u" => SourceOperation::Update,
        _ => SourceOperation::Delete,
    };
    // Older versions of Kafka Connect wrap a null key in an envelope.
    let is_keyless = changes.message.key.as_ref().is_none_or(Bytes::is_empty)
        || key_text.as_ref().is_some_and(|text| text == "null");
    changes.describe(kind, origin.integer("ts_ms"), is_keyless);

    let is_postgres = origin.integer("lsn").is_some();
    // An update has a `before` only if PostgreSQL has logged the old row.
    if is_postgres && (operation == "d" || (operation == "u" && before.is_none())) {
        note_unlogged_values(before, changes)?;
    }
    if !is_postgres && operation != "r" {
        let lacks_byte = source.position.is_ok_and(|position| position.lacks_byte());
        changes.warn_on_positions(lacks_byte, binlog::NO_BYTE_POSITIONS);
        changes.warn_on_positions(source.position.is_ok() && origin.text("gtid").is_none(), NO_GTIDS);
        changes.context.weakness = Some(Weakness::RowNumbersRestart);
    }
    changes.context.creates = operation == "c";

    let old = before.map(unavailable::remove_from).transpose()?.flatten();
    let new = after.map(unavailable::remove_from).transpose()?.flatten();
    changes.context.is_partial = new.is_some();
    if operation == "c" && new.is_some() {
        changes.reader.warnings.raise(unavailable::LOST_IN_KEY_CHANGE);
    }
    let whole = after.filter(|_| new.is_some()).map(unavailable::row_for_digest);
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

/// Records in the context which of the row's old values PostgreSQL may not have logged.
fn note_unlogged_values(before: Option<&Json<'_>>, changes: &mut Changes<'_>) -> Result<(), ReadError> {
    let old_row = placeholders::examine(changes.reader, &changes.message, before)?;
    changes.context.placeholders = old_row.placeholders;
    changes.context.invalid_reason = old_row.unlogged_key.map(|selector| {
        format!("the change doesn't say what `{selector}` was, so the row may have had another key. {REPLICA_IDENTITY}").into()
    });
    Ok(())
}

/// Schema changes, heartbeats and transaction markers have no `op`.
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
