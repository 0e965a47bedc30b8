//! A connector's or a worker's file, as a list of settings.

mod json;
mod properties;

use std::collections::BTreeMap;

const MAX_SETTINGS: usize = 5_000;

/// This type has no `Debug`, since it holds passwords.
pub struct File(pub(crate) BTreeMap<String, String>);

/// No error quotes the file, since any part of it may be a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("invalid JSON at line {line}, column {column}")]
    Json { line: usize, column: usize },
    #[error(
        "expected one connector: an object with `name` and `config`, or the config alone, as GET \
         /connectors/NAME/config gives it"
    )]
    NotAConnector,
    #[error("line {line}: `\\u` must be followed by the four hex digits of a character")]
    Escape { line: usize },
    #[error("the file has no settings")]
    Empty,
    #[error("the file has JSON, with other text before it; remove that text")]
    TextBeforeJson,
    #[error("the file has more than {MAX_SETTINGS} settings")]
    TooLarge,
}

impl File {
    /// Reads JSON, or else Java properties. If a key is repeated, its last value counts, as in Kafka Connect.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let text = text.trim_start_matches('\u{feff}');
        let is_json = text.trim_start().starts_with(['{', '[']);
        let settings = if is_json { json::parse(text)? } else { properties::parse(text)? };
        match settings.len() {
            0 => Err(SyntaxError::Empty),
            _ if settings.contains_key("{") => Err(SyntaxError::TextBeforeJson),
            1..=MAX_SETTINGS => Ok(Self(settings)),
            _ => Err(SyntaxError::TooLarge),
        }
    }
}
