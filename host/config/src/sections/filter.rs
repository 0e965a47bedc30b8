//! `source.filter`: each key is a selector, and its value lists what the selector must find, or must not find.

use keylane_core::contract::filter::{Condition, Filter};
use keylane_core::value::json::Json;

use crate::reader::{Cursor, Entries, JsonText};

const EXPECTED: &str = "expected a value, a list of values, or `{ not: … }` around a value or a list";

pub fn build(section: &Cursor<'_>, entries: Entries<JsonText>) -> Filter {
    Filter(section.check_entries(entries, condition))
}

fn condition(selector: &str, JsonText(json): JsonText) -> Result<Condition, String> {
    let written = Json::parse(json.as_bytes()).map_err(|_| EXPECTED)?;
    let (wanted, excludes) = match written.fields() {
        [(word, values)] if word.eq_ignore_ascii_case("not") => (values, true),
        _ => (&written, false),
    };
    let values = if let Json::Array { items, .. } = wanted { items } else { std::slice::from_ref(wanted) };
    let value = |value: &Json<'_>| match value {
        Json::Null => Some(None),
        scalar => Some(Some(scalar.canonical_text().ok()?.into_owned())),
    };
    let values: Option<Vec<_>> = values.iter().map(value).collect();
    let values = values.filter(|values| excludes || !values.is_empty()).ok_or(EXPECTED)?;
    Ok(Condition { selector: selector.parse()?, values, excludes })
}
