//! Rows that Debezium's ExtractNewRecordState has taken out of their envelopes.
//!
//! Nothing says that a topic is flattened, so every single-record value is checked for Debezium's two markers:
//! the `__deleted` field, and the placeholder for an unavailable value.

use keylane_core::contract::selector::Selector;
use keylane_core::record::context::{Context, DELETE_FLAG};
use keylane_core::value::json::Json;
use keylane_core::{Contract, Message};

use super::unavailable::{self, Row};
use super::{key_update, placeholders};
use crate::document::Document;
use crate::reader::{ReadError, Reader, SourceWarning};

const LSN_AS_VERSION: SourceWarning = SourceWarning::new(
    "PostgreSQL's LSN is not commit order, so as a version it can drop an insert that waited for a delete. Use \
     `version: [offset]`, or the format `debezium` with `source.position`",
);

/// Records in `context` whether the row is deleted. Returns the row without its unavailable columns, if it has any.
pub(crate) fn read<'a>(
    reader: &Reader,
    message: &Message,
    document: &Document<'a>,
    context: &mut Context,
) -> Result<Option<Row<'a>>, ReadError> {
    let row = &document.json;
    context.has_delete_flag = !reader.keeps_delete_flag && row.field(DELETE_FLAG).is_some();
    context.flagged_deleted = context.has_delete_flag
        && (row.field(DELETE_FLAG) == Some(&Json::Bool(true)) || row.text(DELETE_FLAG) == Some("true"));
    if context.flagged_deleted {
        let old_row = placeholders::examine(reader, message, Some(row))?;
        context.placeholders = old_row.placeholders;
    }
    let trimmed = unavailable::remove_from(row)?;
    context.is_partial = trimmed.is_some() && !context.flagged_deleted;
    if trimmed.is_some() && key_update::is_second_half(message) {
        reader.warnings.raise(unavailable::LOST_IN_KEY_CHANGE);
    }
    Ok(trimmed)
}

pub(crate) fn check_contract(contract: &Contract) -> Option<SourceWarning> {
    contract.version.iter().any(|part| is_lsn(&part.selector)).then_some(LSN_AS_VERSION)
}

/// Whether `selector` reads the LSN that `add.fields` or `add.headers` has added.
fn is_lsn(selector: &Selector) -> bool {
    let name = match selector {
        Selector::Value(path) if let [name] = &path[..] => name,
        Selector::Header(name) => name,
        _ => return false,
    };
    ["__lsn", "__source_lsn"].contains(&name.as_str())
}
