//! `InsertHeader`, `DropHeaders` and `HeaderFrom`. No connector here writes a record's headers, so these matter only
//! to a later setting that reads one.

use super::{Transform, fields};

pub fn insert(transform: &mut Transform<'_>) {
    transform.settings.unneeded(&["value.literal"], "the connector doesn't write the record's headers");
    transform.draft.changed_headers.extend(transform.settings.required("header"));
}

pub fn drop(transform: &mut Transform<'_>) {
    transform.draft.changed_headers.extend(transform.settings.list("headers"));
}

pub fn from_value(transform: &mut Transform<'_>) {
    if let Some(moved) = moved_fields(transform) {
        transform.change("drop", fields(&moved), |name| moved.iter().any(|field| field == name));
    }
}

pub fn from_key(transform: &mut Transform<'_>) {
    if moved_fields(transform).is_some() {
        transform.lose_key();
    }
}

/// `None` if the fields are only copied.
fn moved_fields(transform: &mut Transform<'_>) -> Option<Vec<String>> {
    let settings = &transform.settings;
    ["fields", "headers", "operation"].into_iter().for_each(|key| settings.require(key));
    transform.draft.changed_headers.extend(settings.list("headers"));
    let fields = settings.list("fields");
    settings.choice("operation", &[("copy", false), ("move", true)]).then_some(fields)
}
