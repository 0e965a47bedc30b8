//! An update of a row's primary key, which Debezium sends as a delete and a create. Each has the other's key in a header.

use keylane_core::Message;
use keylane_core::contract::Mode;
use keylane_core::contract::selector::{Selector, SourceField};
use keylane_core::value::json::Json;

use crate::{Decoder, SchemaRequest, connect};

const NEW_KEY: &str = "__debezium.newkey";
const OLD_KEY: &str = "__debezium.oldkey";

/// Whether the message is such a delete, or its tombstone, and the contract's key stays the same. The create is then
/// an update of one row. Without the delete, that row keeps the TOASTed values that the create lacks.
pub(crate) fn keeps_contract_key(decoder: &Decoder, message: &Message) -> Result<bool, SchemaRequest> {
    let Some(new) = message
        .header(NEW_KEY)
        .and_then(|header| header.value.as_deref())
        .filter(|_| decoder.contract.mode == Mode::Latest)
    else {
        return Ok(false);
    };
    let old = decoder.key_text(message)?.unwrap_or_default();
    let (Ok(old), Ok(new)) = (Json::parse(&old), Json::parse(new)) else { return Ok(false) };
    let new = new.field("payload").filter(|_| connect::is_envelope(&new)).unwrap_or(&new);
    // A row that the filter no longer wants has no create to keep it.
    Ok(decoder.contract.key.iter().chain(decoder.settings.filter.selectors()).all(
        |selector| match selector {
            Selector::Key(path) | Selector::Value(path) if !path.is_empty() => {
                old.get(path).is_some_and(|part| new.get(path) == Some(part))
            }
            Selector::Topic
            | Selector::Source(SourceField::Database | SourceField::Schema | SourceField::Table) => true,
            _ => false,
        },
    ))
}

pub(super) fn is_second_half(message: &Message) -> bool {
    message.header(OLD_KEY).is_some()
}
