//! Which column of a table stores the value that a selector finds.

use crate::selector::Selector;

/// The `columns` setting of the `table` plugin: column names, each with the selector that fills the column.
#[derive(Clone, Debug, Default)]
pub struct ColumnMap(Vec<(String, Selector)>);

impl ColumnMap {
    /// The name of the setting in `plugin.config`.
    pub const SETTING: &str = "columns";

    /// Skips malformed selectors, which the host reports when it checks the contract.
    pub fn new<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let parse = |(column, selector): (&str, &str)| Some((column.to_owned(), selector.parse().ok()?));
        Self(entries.into_iter().filter_map(parse).collect())
    }

    pub fn entries(&self) -> &[(String, Selector)] {
        &self.0
    }

    /// The index of the first entry that has `selector`.
    pub fn index_of(&self, selector: &Selector) -> Option<usize> {
        self.0.iter().position(|(_, mapped)| mapped == selector)
    }

    /// The column that the setting names for `selector`, or else the column that has the selector's own name: `id` for
    /// `value.id`, `key.id` or `header.id`, and `topic` for `topic`. A nested field has no such name.
    pub fn column_for<'a>(&'a self, selector: &'a Selector) -> Option<&'a str> {
        match (self.index_of(selector), selector) {
            (Some(index), _) => Some(&self.0[index].0),
            (None, Selector::Source(field)) => Some(field.name()),
            (None, _) => match selector.path() {
                [] => Some(selector.root()),
                [name] => Some(name),
                _ => None,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_goes_to_its_mapped_column_or_to_the_column_of_its_name() {
        let columns = ColumnMap::new([("user", r#"Value["a"].b"#), ("ignored", "value.")]);
        for (selector, column) in [
            ("value.a.b", Some("user")),
            ("value.a.c", None),
            (r#"value["a.b"]"#, Some("a.b")),
            ("key.id", Some("id")),
            ("key", Some("key")),
            ("header.tenant", Some("tenant")),
            ("Source.Table", Some("table")),
            ("topic", Some("topic")),
        ] {
            assert_eq!(columns.column_for(&selector.parse().unwrap()), column, "{selector}");
        }
    }
}
