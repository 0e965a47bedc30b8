//! `source.filter`: selectors, each with the values that it must find, or with `not` those that it mustn't.

use keylane_core::contract::filter::{Condition, Filter};
use keylane_core::value::json::Json;

use super::section::Section;

pub(super) fn read(source: &mut Section<'_>) -> Filter {
    let (text, lines) = source.section("filter").into_json();
    let json = Json::parse(text.as_bytes()).unwrap_or(Json::Null);
    let read = |(selector, line): (String, usize)| {
        let condition = condition(&selector, json.field(&selector)?);
        condition.map_err(|why| source.note(line, format!("`source.filter`: {why}"))).ok()
    };
    Filter(lines.into_iter().filter_map(read).collect())
}

fn condition(selector: &str, wanted: &Json<'_>) -> Result<Condition, String> {
    let (wanted, excludes) = match wanted.fields() {
        [(word, values)] if word.eq_ignore_ascii_case("not") => (values, true),
        _ => (wanted, false),
    };
    let values = if let Json::Array { items, .. } = wanted { items } else { std::slice::from_ref(wanted) };
    let value = |value: &Json<'_>| match value {
        Json::Null => Some(None),
        scalar => Some(Some(scalar.canonical_text().ok()?.into_owned())),
    };
    let values: Option<Vec<_>> = values.iter().map(value).collect();
    let values = values.filter(|values| excludes || !values.is_empty()).ok_or_else(|| {
        format!("`{selector}` takes a value, a list of values, or `{{ not: … }}` around those")
    })?;
    Ok(Condition { selector: selector.parse()?, values, excludes })
}
