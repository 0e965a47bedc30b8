//! `source.filter`, and a step's `when`: each key is a selector, and its value says what the selector must find.

use keylane_core::contract::filter::{Bound, Condition, Filter, Test};
use keylane_core::contract::selector::{Selector, SourceField};
use keylane_core::record::context::SourceOperation;
use keylane_core::transform::When;
use keylane_core::value::json::Json;
use keylane_core::value::pattern::Pattern;

use crate::reader::{Cursor, Entries, JsonText};

const EXPECTED: &str = "expected a value, a list of values, or a mapping with the keys eq, in, not, gt, gte, lt, lte, \
    matches or exists";

pub fn build(section: &Cursor<'_>, entries: Entries<JsonText>) -> Filter {
    Filter(section.check_entries(entries, condition))
}

/// A step's conditions may also have the key `tombstone`.
pub fn when(section: &Cursor<'_>, Entries(mut entries): Entries<JsonText>) -> When {
    let written = entries.extract_if(.., |(name, _)| name.eq_ignore_ascii_case("tombstone")).next();
    let tombstone = written.and_then(|(name, JsonText(text))| {
        section.child(&name).check(text.parse().map_err(|_| "expected true or false"))
    });
    When { filter: build(section, Entries(entries)), tombstone }
}

pub fn one_or_list<'j, 'a>(json: &'j Json<'a>) -> &'j [Json<'a>] {
    if let Json::Array { items, .. } = json { items } else { std::slice::from_ref(json) }
}

fn condition(selector: &str, JsonText(json): JsonText) -> Result<Condition, String> {
    let written = Json::parse(json.as_bytes()).map_err(|_| EXPECTED)?;
    match test(&written)? {
        Test::OneOf(values) if values.is_empty() => Err(EXPECTED.into()),
        test => match selector.parse()? {
            Selector::Source(SourceField::Operation) if !names_only_operations(&test) => {
                Err(format!("an operation is one of {}", SourceOperation::NAMES.join(", ")))
            }
            selector => Ok(Condition { selector, test }),
        },
    }
}

/// A connector's own word, such as `d` or `insert`, would silently match no record.
fn names_only_operations(test: &Test) -> bool {
    match test {
        Test::OneOf(values) => {
            values.iter().flatten().all(|name| SourceOperation::NAMES.contains(&name.as_str()))
        }
        Test::Not(test) => names_only_operations(test),
        Test::All(tests) => tests.iter().all(names_only_operations),
        Test::Compare(..) | Test::MatchesAny(_) | Test::Exists => true,
    }
}

fn test(written: &Json<'_>) -> Result<Test, String> {
    match written.fields() {
        [] => one_of(written),
        [(name, operand)] => operator(name, operand),
        several => several
            .iter()
            .map(|(name, operand)| operator(name, operand))
            .collect::<Result<_, _>>()
            .map(Test::All),
    }
}

fn operator(name: &str, operand: &Json<'_>) -> Result<Test, String> {
    let text = |json: &Json<'_>| {
        json.canonical_text().map(String::from).map_err(|_| format!("`{name}` needs a number or text"))
    };
    match (name.to_ascii_lowercase().as_str(), operand) {
        ("eq" | "in", _) => one_of(operand),
        ("not", _) => Ok(Test::Not(test(operand)?.into())),
        ("exists", Json::Bool(true)) => Ok(Test::Exists),
        ("exists", Json::Bool(false)) => Ok(Test::Not(Test::Exists.into())),
        ("exists", _) => Err("`exists` is true or false".into()),
        ("matches", _) if !one_or_list(operand).is_empty() => one_or_list(operand)
            .iter()
            .map(|pattern| text(pattern)?.parse::<Pattern>())
            .collect::<Result<_, _>>()
            .map(Test::MatchesAny),
        _ => Ok(Test::Compare(name.parse().map_err(|_| EXPECTED)?, Bound::new(&text(operand)?))),
    }
}

fn one_of(written: &Json<'_>) -> Result<Test, String> {
    let value = |value: &Json<'_>| match value {
        Json::Null => Some(None),
        scalar => Some(Some(scalar.canonical_text().ok()?.into_owned())),
    };
    Ok(Test::OneOf(one_or_list(written).iter().map(value).collect::<Option<_>>().ok_or(EXPECTED)?))
}
