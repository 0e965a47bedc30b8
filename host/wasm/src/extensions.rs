//! Builds a record's `extensions`, and reads those that a plugin sends. wit/ describes each extension.

use keylane_core::record::context::{Context, Types};
use keylane_core::value::types::Type;
use keylane_core::{Contract, Record};

pub(crate) fn find<'a>(extensions: &'a [(String, String)], name: &str) -> Option<&'a str> {
    extensions.iter().find(|(given, _)| given == name).map(|(_, value)| value.as_str())
}

pub(crate) fn of_record(context: &Context, record: &Record, contract: &Contract) -> Vec<(String, String)> {
    let message = &record.message;
    let typing = match context.sent_types() {
        Types::Plain => None,
        Types::Schemaless(format) => Some(("schemaless", *format)),
        Types::Logical(..) => Some(("schema", if context.source.is_some() { "table" } else { "message" })),
    };
    let is_flag_renamed = context.transformed.as_ref().is_some_and(|steps| steps.renames_delete_flag);
    let facts = typing
        .into_iter()
        .chain((context.flagged_deleted && !is_flag_renamed).then_some(("deleted", "true")))
        .chain(context.is_partial.then_some(("partial", "true")))
        .chain(context.is_soft_delete.then_some(("soft-delete", "true")));
    let logged = context.operation.filter(|_| context.is_change_log).map(|kind| ("change-log", kind.name()));
    let mut extensions: Vec<(String, String)> =
        facts.chain(logged).map(|(name, value)| (name.into(), value.into())).collect();
    if context.is_change_log || context.is_soft_delete || context.flagged_deleted {
        extensions
            .extend(context.time_of_change(message).map(|time| ("changed-at".into(), time.to_string())));
    }
    for (list, selectors) in [("key", &contract.key), ("select", &contract.select)] {
        let types = selectors.iter().enumerate().filter_map(|(index, selector)| {
            let logical = logical_type(context.type_of(selector)?, contract)?;
            Some((format!("{list}-type.{index}"), logical.into()))
        });
        extensions.extend(types);
    }
    let null_objects = context.null_objects().iter();
    extensions.extend(null_objects.map(|(field, prefix)| (format!("null-object.{field}"), prefix.clone())));
    let made_up =
        contract.select.iter().enumerate().filter(|(_, selector)| record.has_placeholder_at(selector));
    extensions.extend(made_up.map(|(index, _)| (format!("select-placeholder.{index}"), "true".into())));
    extensions
}

pub(crate) fn field_types(context: &Context, contract: &Contract) -> Vec<(String, String)> {
    let typed = |(name, kind): &(String, Type)| {
        logical_type(*kind, contract).map(|logical| (name.clone(), logical.into()))
    };
    context.types.record().iter().filter_map(typed).collect()
}

/// Without a time zone, a local time counts as UTC, and so is a timestamp like any other.
fn logical_type(kind: Type, contract: &Contract) -> Option<&'static str> {
    if contract.zones.are_set() && kind.is_local { Some("local-timestamp") } else { kind.logical }
}
