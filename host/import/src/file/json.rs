//! The JSON of Kafka Connect's REST API.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::SyntaxError;

type Object<'a> = BTreeMap<String, &'a RawValue>;

pub fn parse(text: &str) -> Result<BTreeMap<String, String>, SyntaxError> {
    let outer = object(text)?;
    let Some(config) = outer.get("config") else { return settings(outer) };
    let mut config = object(config.get())?;
    for (key, value) in outer {
        // `tasks` and `type` are in the API's answers, and are not settings.
        if !["config", "tasks", "type"].contains(&key.as_str()) {
            config.entry(key).or_insert(value);
        }
    }
    settings(config)
}

fn object(text: &str) -> Result<Object<'_>, SyntaxError> {
    serde_json::from_str(text).map_err(|error| match error.is_data() {
        true => SyntaxError::NotAConnector,
        false => SyntaxError::Json { line: error.line(), column: error.column() },
    })
}

/// Kafka Connect takes a number or a boolean as its text, and null as an absent setting.
fn settings(config: Object<'_>) -> Result<BTreeMap<String, String>, SyntaxError> {
    let text = |json: &str| match json {
        _ if json.starts_with(['{', '[']) => Err(SyntaxError::NotAConnector),
        _ if json.starts_with('"') => serde_json::from_str(json).map_err(|_| SyntaxError::NotAConnector),
        _ => Ok(json.to_owned()),
    };
    let present = config.into_iter().filter(|(_, value)| value.get() != "null");
    present.map(|(key, value)| Ok((key, text(value.get())?))).collect()
}
