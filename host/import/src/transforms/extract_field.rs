//! `ExtractField`.

use keylane_syntax::selector::Selector;

use super::{Transform, field, unwrap};
use crate::draft::Unwrap;
use crate::key::Key;

pub fn value(transform: &mut Transform<'_>) {
    let path = path(transform);
    if path == ["after"] && !transform.draft.has_value_steps && transform.draft.unwrap.is_none() {
        transform.settings.assume("The field `after` is that of a Debezium envelope, so a delete has none");
        return unwrap::start(transform, Unwrap::Tombstone);
    }
    for name in path {
        transform.change("extract", field(&name), |_| true);
    }
}

pub fn key(transform: &mut Transform<'_>) {
    let path = path(transform);
    let Some((first, rest)) = path.split_first().filter(|_| transform.changes_every_key()) else { return };
    match transform.draft.key.field(first) {
        Some(mut selector) => {
            if let Selector::Key(inner) | Selector::Value(inner) = &mut selector {
                inner.extend_from_slice(rest);
            }
            transform.draft.key = Key::Scalar(selector);
        }
        None => transform.lose_key(),
    }
}

/// In the syntax V2, dots separate nested fields.
fn path(transform: &Transform<'_>) -> Vec<String> {
    let is_nested = transform.settings.choice("field.syntax.version", &[("V1", false), ("V2", true)]);
    let Some(text) = transform.settings.required("field") else { return Vec::new() };
    if is_nested && text.contains('`') {
        transform
            .settings
            .refuse("field", "write a name that has a dot as an ExtractField of its own, in the syntax V1");
    }
    if is_nested { text.split('.').map(str::to_owned).collect() } else { vec![text] }
}
