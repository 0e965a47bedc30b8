//! Finds the row changes in a Canal message. A message has many rows, whose values are all strings.

use std::sync::Arc;

use bytes::Bytes;
use keylane_core::Message;
use keylane_core::record::context::{Source, SourceOperation};
use keylane_core::text::quote;
use keylane_core::value::json::Json;

use super::columns::{declared_types, logical_types, typed};
use crate::changes::{Changes, RowChange, names, old_row, parse};
use crate::document::Document;
use crate::document::writer::JsonWriter;

const NO_KEY: &str = "the table has no primary key, so name its key's columns, as in `key: [value.id]`, or set the \
                      `table` plugin's `keyless: log`";

/// Each record carries its message, in the buffer and when it is held. If all those copies would exceed this size,
/// the message is split, and each record carries a message with only its own row.
const MAX_SHARED_BYTES: usize = 256 << 10;

/// The limit on the total size of the split messages.
const MAX_SPLIT_BYTES: usize = 256 << 20;

/// The field of a split message that has the row's index in the original message.
const ROW_NUMBER: &str = "keylaneRow";

pub(super) fn read(document: &Document<'_>, changes: &mut Changes<'_>) -> Result<(), String> {
    let event = &document.json;
    let kind = event.text("type").filter(|_| event.field("isDdl").is_some());
    let kind = kind.ok_or(
        "not a Canal message, since it has no `type` and `isDdl`; Canal needs canal.mq.flatMessage=true",
    )?;
    let source = || Source {
        database: event.text("database").map(str::to_owned),
        schema: None,
        table: event.text("table").unwrap_or_default().to_owned(),
        key: Err(NO_KEY.into()),
        position: Err("Canal's messages have no position"),
        sent: None,
    };
    let [rows, olds] = ["data", "old"].map(|name| event.field(name).map_or(&[][..], Json::items));
    let is_ddl = event.field("isDdl") == Some(&Json::Bool(true));
    match kind {
        "TRUNCATE" => {
            changes.truncate(source());
            return Ok(());
        }
        "INSERT" | "UPDATE" | "DELETE" | "INIT" if !is_ddl && !rows.is_empty() => {}
        // A heartbeat, a transaction marker or the text of a statement has no `data`. The server's own
        // heartbeat has no table either, and has Canal's default type, UPDATE.
        _ if is_ddl
            || (!["INSERT", "UPDATE", "DELETE"].contains(&kind) || event.text("table") == Some(""))
                && event.field("data").is_none_or(|data| *data == Json::Null) =>
        {
            return Ok(());
        }
        _ => {
            let reason =
                format!("a message of the type {} has no list of rows that keylane knows", quote(kind));
            changes.invalid(0, source(), reason);
            return Ok(());
        }
    }

    let columns = event.field("mysqlType").unwrap_or(&Json::Null);
    let key_columns = names(event.field("pkNames"));
    changes.context.types =
        if changes.reader.contract.needs.ddl { declared_types(columns) } else { logical_types(columns) };
    changes.note_key_order(key_columns.iter().map(|(name, _)| *name));
    let operation = match kind {
        "INSERT" => SourceOperation::Create,
        "UPDATE" => SourceOperation::Update,
        "DELETE" => SourceOperation::Delete,
        _ => SourceOperation::Snapshot,
    };
    changes.describe(operation, event.integer("es"), key_columns.is_empty());
    let whole = Arc::clone(&changes.message);
    let mut split_bytes = 0;
    let first = event
        .integer(ROW_NUMBER)
        .and_then(|number| u32::try_from(number).ok())
        .filter(|number| *number < 1 << 24);
    for (index, (number, row)) in (first.unwrap_or(0)..).zip(rows).enumerate() {
        let old = olds.get(index).filter(|_| kind == "UPDATE");
        if rows.len() > 1 && rows.len() * whole.size() > MAX_SHARED_BYTES {
            changes.message = Arc::new(Message {
                value: Some(single_row_message(event, number, row, old)?),
                ..Message::clone(&whole)
            });
            split_bytes += changes.message.size();
            if split_bytes > MAX_SPLIT_BYTES {
                return Err(format!(
                    "more than {} MiB, after it is split into one message for each row",
                    MAX_SPLIT_BYTES >> 20
                ));
            }
        }
        let change = RowChange { number, before: None, after: None, key_columns: &key_columns };
        if let Err(reason) = read_row(change, kind, (row, old), columns, source(), changes) {
            changes.invalid(
                number,
                source(),
                format!("row {} of the message can't be read: {reason}", number + 1),
            );
        }
    }
    Ok(())
}

fn read_row(
    change: RowChange<'_>,
    kind: &str,
    (row, old): (&Json<'_>, Option<&Json<'_>>),
    columns: &Json<'_>,
    source: Source,
    changes: &mut Changes<'_>,
) -> Result<(), String> {
    if !matches!(row, Json::Object { .. }) {
        return Err("it is not an object".into());
    }
    let text = typed(old_row(row, &Json::Null), columns)?;
    let old_text = old.map(|old| typed(old_row(row, old), columns)).transpose()?;
    let json = parse(&text)?;
    let old = old_text.as_ref().map(parse).transpose()?;
    let (before, after) = match kind {
        "DELETE" => (Some((&json, &text)), None),
        _ => (old.as_ref().zip(old_text.as_ref()), Some((&json, &text))),
    };
    changes.context.added_bytes = text.len() + old_text.as_ref().map_or(0, Bytes::len);
    changes.row(&RowChange { before, after, ..change }, source);
    Ok(())
}

fn single_row_message(
    event: &Json<'_>,
    number: u32,
    row: &Json<'_>,
    old: Option<&Json<'_>>,
) -> Result<Bytes, String> {
    let mut out = JsonWriter::new(1_024);
    let others = event.fields().iter().filter(|(name, _)| name != "sql" && name != ROW_NUMBER);
    let fields = others.map(|(name, value)| (name.as_ref(), value)).chain([(ROW_NUMBER, &Json::Null)]);
    out.object(fields, |out, name, value| {
        match name {
            "data" | "old" => {
                out.raw("[");
                out.json(if name == "data" { row } else { old.unwrap_or(&Json::Null) });
                out.raw("]");
            }
            ROW_NUMBER => out.integer(number),
            _ => out.json(value),
        }
        Ok(())
    })?;
    Ok(out.finish())
}
