//! What `rename`, `cast`, `mask` and `set` say about each of their fields.

use keylane_core::transform::{Cast, Constant, FieldPath, Hash, Mask, NewValue, TimeCast, TimeForm};
use keylane_core::value::json::Json;

use crate::reader::{Cursor, Entries, JsonText};
use crate::sections::filter::one_or_list;

pub fn renames(step: &Cursor<'_>, entries: Entries<String>) -> Vec<(FieldPath, FieldPath)> {
    step.check_entries(entries, |old, new| Ok((old.parse::<FieldPath>()?, new.parse::<FieldPath>()?)))
}

pub fn for_fields<T>(
    step: &Cursor<'_>,
    entries: Entries<JsonText>,
    operand: fn(&Json<'_>) -> Result<T, String>,
) -> Vec<(FieldPath, T)> {
    step.check_entries(entries, |field, JsonText(text)| {
        let json = Json::parse(text.as_bytes()).map_err(|error| format!("the value is {error}"))?;
        Ok((field.parse::<FieldPath>()?, operand(&json)?))
    })
}

pub fn cast(written: &Json<'_>) -> Result<Cast, String> {
    const EXPECTED: &str = "expected a type, a date pattern, or a mapping with `from`, `to` and `truncate`";

    if let Json::String(word) = written {
        return word.parse();
    }
    let [from, to, truncate] = options(written, ["from", "to", "truncate"]).ok_or(EXPECTED)?;
    let form = |json: &Json<'_>| text(json).ok_or(EXPECTED)?.parse::<TimeForm>();
    let plain = to
        .and_then(text)
        .and_then(|word| word.parse::<Cast>().ok())
        .filter(|cast| !matches!(cast, Cast::Time(_)));
    match (plain, from, truncate) {
        (Some(_), Some(_), _) => {
            Err("`from` is only for casts between dates, times and epoch numbers".into())
        }
        (Some(Cast::Integer { bits, .. }), None, Some(Json::Bool(truncate))) => {
            Ok(Cast::Integer { bits, truncate: *truncate })
        }
        (Some(cast), None, None) => Ok(cast),
        // A cast to a larger unit of time always truncates.
        (None, from, None | Some(Json::Bool(true))) => {
            let from = from.map_or(&[][..], one_or_list).iter().map(form).collect::<Result<_, _>>()?;
            TimeCast::new(from, to.map(form).transpose()?).map(Cast::Time)
        }
        _ => Err("`truncate` is true or false, and is only for a cast to an integer".into()),
    }
}

pub fn mask(written: &Json<'_>) -> Result<Mask, String> {
    const EXPECTED: &str =
        "expected a constant, null, `{ hash: sha256 }`, `{ hash: sha256, key: … }` or `{ empty: true }`";
    const HASH_WORDS: [&str; 5] = ["hash", "md5", "sha1", "sha256", "sha512"];

    if text(written).is_some_and(|text| HASH_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))) {
        return Err("every value would become that word. For a hash, write `{ hash: sha256 }`".into());
    }
    if !matches!(written, Json::Object { .. }) {
        return Ok(Mask::Constant(Constant::new(written)));
    }
    match options(written, ["hash", "key", "empty"]) {
        Some([None, None, Some(Json::Bool(true))]) => Ok(Mask::Empty),
        Some([Some(algorithm), key, None]) => {
            let algorithm =
                text(algorithm).and_then(|word| word.parse().ok()).ok_or("`hash` is sha256 or sha512")?;
            let key = key.map(|key| {
                text(key).filter(|key| !key.is_empty()).ok_or("the hash's `key` is empty or is not text")
            });
            Ok(Mask::Hash(Hash { algorithm, key: key.transpose()?.map(str::to_owned) }))
        }
        _ => Err(EXPECTED.into()),
    }
}

pub fn new_value(written: &Json<'_>) -> Result<NewValue, String> {
    match options(written, ["from", "value"]) {
        Some([Some(from), None]) => {
            let selector = text(from).and_then(|text| text.parse().ok());
            selector
                .map(NewValue::From)
                .ok_or_else(|| "`from` must be a selector, such as `topic` or `value.name`".into())
        }
        Some([None, Some(constant)]) => Ok(NewValue::Constant(Constant::new(constant))),
        _ => Ok(NewValue::Constant(Constant::new(written))),
    }
}

/// The value of each of these keys, if `json` is a mapping that has some of them and no others.
fn options<'j, const N: usize>(json: &'j Json<'j>, names: [&str; N]) -> Option<[Option<&'j Json<'j>>; N]> {
    let find = |name: &str| {
        json.fields().iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    };
    let found = names.map(find);
    let count = found.iter().flatten().count();
    (count > 0 && count == json.fields().len()).then_some(found)
}

/// YAML reads text that has only digits as a number.
fn text<'j>(json: &'j Json<'_>) -> Option<&'j str> {
    match json {
        Json::String(text) => Some(text),
        Json::Number(digits) => Some(digits),
        _ => None,
    }
}
