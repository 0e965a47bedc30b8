//! Rows that Debezium's ExtractNewRecordState has taken out of their envelopes.
//!
//! Nothing says that a topic is flattened, so every plain value is looked at for Debezium's two marks.

use keylane_core::Message;
use keylane_core::contract::selector::Selector;
use keylane_core::record::context::Context;
use keylane_core::value::json::Json;

use super::unavailable::{self, Row};
use super::{key_update, placeholders};
use crate::document::{Document, Unreadable};
use crate::{Caution, Decoder};

/// With `delete.tombstone.handling.mode=rewrite`, a delete is the old row with this field.
const DELETED: &str = "__deleted";

/// Notes in `context` whether the row is deleted. Returns the row without its unavailable columns, if it has any.
pub(crate) fn read<'a>(
    decoder: &Decoder,
    message: &Message,
    document: &Document<'a>,
    context: &mut Context,
) -> Result<Option<Row<'a>>, Unreadable> {
    let row = &document.json;
    context.has_delete_flag = row.field(DELETED).is_some();
    context.flagged_deleted =
        row.field(DELETED) == Some(&Json::Bool(true)) || row.text(DELETED) == Some("true");
    if context.flagged_deleted {
        let old_row = placeholders::examine(decoder, message, Some(row)).map_err(Unreadable::Wants)?;
        context.placeholders = old_row.placeholders;
    }
    let trimmed = unavailable::remove_from(row)?;
    context.is_partial = trimmed.is_some() && !context.flagged_deleted;
    if trimmed.is_some() && key_update::is_second_half(message) {
        decoder.cautions.raise(Caution::ToastLostInKeyChange);
    }
    Ok(trimmed)
}

/// Whether `selector` reads the LSN that `add.fields` or `add.headers` has added.
pub(crate) fn is_lsn(selector: &Selector) -> bool {
    let name = match selector {
        Selector::Value(path) if let [name] = &path[..] => name,
        Selector::Header(name) => name,
        _ => return false,
    };
    ["__lsn", "__source_lsn"].contains(&name.as_str())
}
