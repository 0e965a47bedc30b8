//! Builds a record's `extensions`. wit/ describes each extension.

use keylane_core::Contract;
use keylane_core::contract::selector::Selector;
use keylane_core::record::context::{Context, Types};

pub(crate) fn of_record(context: &Context, contract: &Contract) -> Vec<(String, String)> {
    let typing = match &context.types {
        Types::Plain => None,
        Types::Schemaless(format) => Some(("schemaless", *format)),
        Types::Logical(..) => Some(("schema", if context.source.is_some() { "table" } else { "message" })),
    };
    let facts = typing.into_iter().chain(context.flagged_deleted.then_some(("deleted", "true")));
    let mut extensions: Vec<_> = facts.map(|(name, value)| (name.into(), value.into())).collect();
    for (list, selectors) in [("key", &contract.key), ("select", &contract.select)] {
        let types = selectors.iter().enumerate().filter_map(|(index, selector)| {
            let logical = logical_type(context, selector)?;
            Some((format!("{list}-type.{index}"), logical.into()))
        });
        extensions.extend(types);
    }
    extensions
}

/// If the Kafka key has no schema, each of its fields gets the type of the value's field of the same name.
fn logical_type(context: &Context, selector: &Selector) -> Option<&'static str> {
    match (selector, &context.key_types) {
        (Selector::Key(path), types @ Types::Logical(..)) => types.at(path),
        (Selector::Key(path), _) if path.is_empty() => None,
        (Selector::Key(path) | Selector::Value(path), _) => context.types.at(path),
        _ => None,
    }
}
