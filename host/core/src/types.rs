//! Logical types: what a schema says of a value that its JSON doesn't show.

use std::sync::Arc;

/// What is known of a value's fields that JSON doesn't show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Types {
    #[default]
    Plain,
    /// The fields that have a logical type, in the order of their names.
    Logical(Arc<[(String, &'static str)]>),
    /// This format has sent no schema, so only a target's column tells what a value is.
    Schemaless(&'static str),
}

impl Types {
    pub fn logical(fields: impl IntoIterator<Item = (String, &'static str)>) -> Self {
        let mut fields: Vec<_> = fields.into_iter().collect();
        fields.sort_unstable();
        Self::Logical(fields.into())
    }
}
