//! Finds the row change in one of Maxwell's events.

use keylane_core::record::context::{Source, SourceOperation, Types, Weakness};
use keylane_core::record::position::{Capture, NO_COORDINATES, SourcePosition};
use keylane_core::text::quote;
use keylane_core::value::json::Json;

use crate::changes::{Changes, RowChange, binlog, names, old_row, parse};
use crate::document::Document;
use crate::document::writer::JsonWriter;
use crate::reader::SourceWarning;

const NO_SERVER_ID: SourceWarning = SourceWarning::new(
    "Maxwell's messages don't name their server, so after a failover some changes may be held. Run Maxwell with \
     output_server_id=true",
);

const NO_KEY: &str = "neither the Kafka key nor the value names the primary key's columns; run Maxwell with \
                      output_primary_key_columns=true, or name them, as in `key: [value.id]`. For a table \
                      with no primary key, set the `table` plugin's `keyless: log`";
const NO_POSITION: &str = "the event has no position; run Maxwell with output_binlog_position=true and \
                           output_xoffset=true, or use `offset`";

pub(super) fn read(document: &Document<'_>, changes: &mut Changes<'_>) -> Result<(), String> {
    let event = &document.json;
    let kind = event.text("type").filter(|_| event.field("database").is_some());
    let kind = kind.ok_or("not a Maxwell message, since it has no `type` and `database`")?;
    if ["table-", "database-"].iter().any(|ddl| kind.starts_with(ddl))
        || ["bootstrap-start", "bootstrap-complete", "heartbeat"].contains(&kind)
    {
        return Ok(());
    }
    let source = Source {
        database: event.text("database").map(str::to_owned),
        schema: None,
        table: event.text("table").unwrap_or_default().to_owned(),
        key: Err(NO_KEY.into()),
        position: position(event, kind).ok_or(NO_POSITION),
        sent: None,
    };
    let data = event.field("data").and_then(|row| Some((row, document.text_of(row)?)));
    let is_row_change = matches!(kind, "insert" | "bootstrap-insert" | "update" | "delete");
    let Some((row, text)) = data.as_ref().filter(|_| is_row_change) else {
        changes.invalid(
            0,
            source,
            format!("an event of the type {} has no row that keylane can read", quote(kind)),
        );
        return Ok(());
    };
    let old_text = event
        .field("old")
        .filter(|_| kind == "update")
        .map(|old| JsonWriter::copy(old_row(row, old)))
        .transpose()?;
    let old = old_text.as_ref().map(parse).transpose()?;
    let (before, after) = match kind {
        "delete" => (Some((*row, text)), None),
        _ => (old.as_ref().zip(old_text.as_ref()), Some((*row, text))),
    };

    let key_text = changes.message.key.clone().filter(|_| changes.reader.reads_primary_key);
    let key = key_text.as_ref().and_then(|text| parse(text).ok()).unwrap_or(Json::Null);
    let mut key_columns = names(event.field("primary_key_columns"));
    if key_columns.is_empty() {
        key_columns = key_columns_of(&key, row);
    }
    let operation = match kind {
        "insert" => SourceOperation::Create,
        "update" => SourceOperation::Update,
        "delete" => SourceOperation::Delete,
        _ => SourceOperation::Snapshot,
    };
    // For a table with no primary key, Maxwell sends an empty list of key columns, or a random key.
    let lists = [event.field("primary_key_columns"), key.items().get(2)];
    let is_keyless = key_columns.is_empty()
        && (key.field("_uuid").is_some()
            || lists.iter().any(|list| matches!(list, Some(Json::Array { items, .. }) if items.is_empty())));
    changes.describe(operation, event.integer("ts").map(|seconds| seconds.saturating_mul(1_000)), is_keyless);
    changes.note_key_order(key_columns.iter().map(|(name, _)| *name));
    let is_change = kind != "bootstrap-insert";
    let is_server_unknown = is_change && event.integer("server_id").is_none() && event.text("gtid").is_none();
    changes.warn_on_positions(is_server_unknown, NO_SERVER_ID);
    changes.warn_on_positions(source.position.is_ok_and(|at| at.lacks_byte()), binlog::NO_BYTE_POSITIONS);
    changes.context.weakness = is_server_unknown.then_some(Weakness::ServerUnknown);
    changes.context.creates = kind == "insert";
    changes.context.types = Types::Schemaless("maxwell");
    changes.context.added_bytes += old_text.as_ref().map_or(0, |text| text.len());
    changes.row(&RowChange { number: 0, before, after, key_columns: &key_columns }, source);
    Ok(())
}

/// The key columns in a Kafka key such as `{"pk.id": 1, …}` or `["db", "table", [{"id": 1}]]`. Maxwell writes those
/// names in lower case, so they are matched with the row's.
fn key_columns_of<'a>(key: &'a Json<'a>, row: &'a Json<'a>) -> Vec<(&'a str, Option<&'a Json<'a>>)> {
    let hashed = key.fields().iter().filter_map(|(name, _)| name.strip_prefix("pk."));
    let listed = key.items().get(2).map_or(&[][..], Json::items).iter().flat_map(Json::fields);
    let as_in_row = |name: &'a str| {
        let column = row.fields().iter().find(|(column, _)| column.eq_ignore_ascii_case(name));
        (column.map_or(name, |(column, _)| column), None)
    };
    hashed.chain(listed.map(|(name, _)| name.as_ref())).map(as_in_row).collect()
}

fn position(event: &Json<'_>, kind: &str) -> Option<SourcePosition> {
    let time = event.integer("ts").unwrap_or(0).saturating_mul(1_000);
    if kind == "bootstrap-insert" {
        // Two reads of a row in one second are then one position, and a conflict if they differ.
        return Some(SourcePosition { capture: Capture::LooseSnapshot, coordinates: NO_COORDINATES, time });
    }
    let (name, byte) = event.text("position")?.rsplit_once(':')?;
    let (base_name, file) = binlog::file(name)?;
    // The last row of a transaction has `commit` in place of its number.
    let row = event.integer("xoffset").or(event.field("commit").map(|_| i32::MAX.into()))?;
    let capture = binlog::change("", event.integer("server_id").unwrap_or(0), base_name, event.text("gtid"));
    Some(SourcePosition { capture, coordinates: [file, binlog::byte(byte.parse().ok()?), row], time })
}
