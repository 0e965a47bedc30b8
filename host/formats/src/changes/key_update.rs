//! An update of a row's primary key, which Debezium sends as a delete and a create. Each of the two
//! has the other's key in a header.

use keylane_core::Message;
use keylane_core::contract::Mode;
use keylane_core::contract::selector::{Selector, SourceField};
use keylane_core::value::json::Json;

use crate::document::connect;
use crate::reader::{Reader, SchemaRequest};

const NEW_KEY: &str = "__debezium.newkey";
const OLD_KEY: &str = "__debezium.oldkey";

/// Whether the message is such a delete, or its tombstone, and the contract's key stays the same. The create is then
/// an update of the same row, and the delete is ignored. That way the row keeps the TOASTed values that the create lacks.
pub(crate) fn keeps_contract_key(reader: &Reader, message: &Message) -> Result<bool, SchemaRequest> {
    let Some(new) = message
        .header(NEW_KEY)
        .and_then(|header| header.value.as_deref())
        .filter(|_| reader.contract.mode == Mode::Latest)
    else {
        return Ok(false);
    };
    let old = reader.key_text(message)?.unwrap_or_default();
    let Ok(old) = Json::parse(&old) else { return Ok(false) };
    let Ok(new) = Json::parse(new) else { return Ok(false) };
    let new = connect::payload(&new);
    // The filter's fields must stay the same too. If the filter dropped the create, the delete would be needed.
    Ok(reader.plan.sent().key.iter().chain(reader.filtered()).all(|selector| match selector {
        Selector::Key(path) | Selector::Value(path) if !path.is_empty() => {
            old.get(path).is_some_and(|part| new.get(path) == Some(part))
        }
        Selector::Topic
        | Selector::Source(SourceField::Database | SourceField::Schema | SourceField::Table) => true,
        _ => false,
    }))
}

/// Whether the message is the create of such an update.
pub(super) fn is_second_half(message: &Message) -> bool {
    message.header(OLD_KEY).is_some()
}
