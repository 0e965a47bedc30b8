//! The top-level fields of a JSON object. Their values stay text, so every number keeps its digits.

use std::borrow::Cow;
use std::collections::BTreeMap;

use keylane_sdk::Record;
use serde::Deserialize;
use serde_json::value::RawValue;

/// The logical type of a timestamp whose `Z` only stands for "no zone".
const LOCAL_TIMESTAMP: &str = "local-timestamp";

/// Each field's name, with its value as JSON.
pub struct Fields<'a>(pub BTreeMap<Cow<'a, str>, Cow<'a, str>>);

/// A string that is copied only if it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Fields<'a> {
    /// `None` if `json` is not an object.
    pub fn parse(json: &'a str) -> Option<Self> {
        let fields: BTreeMap<Text<'a>, &'a RawValue> = serde_json::from_str(json).ok()?;
        Some(Self(fields.into_iter().map(|(name, value)| (name.0, value.get().into())).collect()))
    }

    /// The fields of the record's value, `json`.
    pub fn of_record(json: &'a str, record: &Record) -> Option<Self> {
        let mut fields = Self::parse(json)?;
        for name in local_timestamps(record) {
            if let Some(value) = fields.0.get_mut(name)
                && let Some(start) = value.strip_suffix("Z\"")
            {
                *value = format!("{start}\"").into();
            }
        }
        Some(fields)
    }

    pub fn to_json(&self) -> String {
        let field = |(name, value): (&Cow<'_, str>, &Cow<'_, str>)| {
            format!("{}:{value}", serde_json::Value::from(name.as_ref()))
        };
        format!("{{{}}}", Vec::from_iter(self.0.iter().map(field)).join(","))
    }
}

pub fn local_timestamps(record: &Record) -> impl Iterator<Item = &str> {
    record.field_types.iter().filter(|(_, kind)| kind == LOCAL_TIMESTAMP).map(|(name, _)| name.as_str())
}

/// A value as a hash has it: a string without its quotes and escapes, and anything else as JSON. `None` for a string
/// that is not Unicode.
pub fn unquoted(json: Cow<'_, str>) -> Option<Cow<'_, str>> {
    match json {
        _ if !json.starts_with('"') => Some(json),
        Cow::Borrowed(json) => serde_json::from_str(json).ok().map(|Text(text)| text),
        Cow::Owned(json) => serde_json::from_str::<String>(&json).ok().map(Cow::Owned),
    }
}
