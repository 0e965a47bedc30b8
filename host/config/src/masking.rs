//! Keeps secrets out of the errors that name a key or repeat a plugin's words.
//!
//! YAML reads the typos `{password=abc}` and `{password:abc}` as a key with no value. In `{password: abc,def}`, the
//! password's second half is such a key. An error always has its line, so it can leave out a key that may be a secret.

use keylane_core::contract::selector::Selector;
use keylane_core::secret::{MASK, has_credentials, is_plain_name};
use serde_json::Value;

/// Keys that people often give a secret, whichever section they are in.
const CREDENTIAL_KEYS: &[&str] = &["password", "secret", "token", "url", "user", "username"];

/// An unknown key within this many edits of a known key is taken to be a typo of that key.
pub const MAX_TYPO_EDITS: usize = 2;

/// How an error shows the key `name`, in a section that has the keys `known`.
pub fn shown_key(name: &str, has_value: bool, known: &[&str]) -> String {
    let head = leading_name(name);
    let is_typo_of = |known: &&str| {
        let max_edits = MAX_TYPO_EDITS.min(known.len() / 3);
        head.len().abs_diff(known.len()) <= max_edits && edit_distance(head, known) <= max_edits
    };
    let is_known = known.iter().any(is_typo_of) || CREDENTIAL_KEYS.iter().any(is_typo_of);
    let is_whole = head.len() == name.len();
    let is_safe = match (is_whole && has_value, head.contains('.')) {
        (true, true) => true,
        (true, false) => is_plain_name(head),
        (false, has_dot) => has_dot && is_plain_name(head),
    };
    match name[head.len()..].chars().next() {
        _ if !is_known && !is_safe => MASK.to_owned(),
        None => head.to_owned(),
        Some(separator @ ('=' | ':' | ' ')) => format!("{head}{separator}{MASK}"),
        Some(_) => format!("{head}{MASK}"),
    }
}

/// Whether `text` has only the characters of a column's or a header's name.
pub fn is_name(text: &str) -> bool {
    leading_name(text) == text
}

/// The start of `key`, up to the first character that no name has.
pub fn leading_name(key: &str) -> &str {
    let end = key.find(|character: char| !character.is_alphanumeric() && !"._-".contains(character));
    &key[..end.unwrap_or(key.len())]
}

pub fn edit_distance(word: &str, known: &str) -> usize {
    // The time grows with the length, and a key can be as long as the file.
    let word: String = word.chars().take(100).collect();
    strsim::damerau_levenshtein(known, &word.to_lowercase())
}

/// Replaces `text` with `shown` wherever `message` quotes it: alone, or as the last field of a selector.
pub fn replace_quoted(message: &str, text: &str, shown: &str) -> String {
    let text = text.trim();
    if text.is_empty() || text == shown {
        return message.to_owned();
    }
    message
        .replace(&format!("`{text}`"), &format!("`{shown}`"))
        .replace(&format!(".{text}`"), &format!(".{shown}`"))
        .replace(&format!("{text:?}"), &format!("\"{shown}\""))
        .replace(&format!("'{text}'"), &format!("'{shown}'"))
}

/// A plugin's `message` about its `config`, without the keys and values that may be secrets.
pub fn plugin_message(message: &str, config: &Value) -> String {
    mask_parts(message.to_owned(), config)
}

fn mask_parts(message: String, value: &Value) -> String {
    match value {
        Value::String(text) if has_credentials(text) => {
            replace_quoted(&message, text, MASK).replace(text.trim(), MASK)
        }
        Value::String(text) if is_plain_name(text) || starts_as_selector(text) => message,
        Value::String(text) => replace_quoted(&message, text, MASK),
        Value::Number(number) => replace_quoted(&message, &number.to_string(), MASK),
        Value::Array(items) => items.iter().fold(message, mask_parts),
        Value::Object(entries) => entries.iter().fold(message, |message, (name, value)| {
            let shown = shown_key(name, !value.is_null(), &[]);
            let message =
                message.replace(&format!("unknown key `{name}`"), &format!("unknown key `{shown}`"));
            let message = if is_name(name) {
                message
            } else {
                replace_quoted(&message, name, &shown_key(name, false, &[]))
            };
            mask_parts(message, value)
        }),
        Value::Null | Value::Bool(_) => message,
    }
}

fn starts_as_selector(text: &str) -> bool {
    let root = text.trim().split(['.', '[', ' ']).next().unwrap_or_default();
    root.parse::<Selector>().is_ok() || ["header", "source"].contains(&root)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_is_shown_as_far_as_it_is_surely_a_name() {
        for (name, has_value, shown) in [
            ("Topcis", true, "Topcis"),
            ("retries", true, "retries"),
            ("client.id", false, "client.id"),
            ("sasl.password=hunter2", false, "sasl.password=…"),
            ("password:hunter2", false, "password:…"),
            ("password hunter", true, "password …"),
            ("hunter", false, "…"),
            ("hunter2", true, "…"),
            ("aHVudGVy==", false, "…"),
        ] {
            assert_eq!(shown_key(name, has_value, &["topics"]), shown);
        }
    }

    #[test]
    fn a_plugins_message_keeps_names_and_loses_what_may_be_a_secret() {
        let config =
            json!({ "key": ["id", "Hunter2"], "table": null, "hunter": null, "headers": { "A b2": "c" } });
        let message = r#"`id`, `Hunter2`, `value.Hunter2`, `table`, unknown key `hunter`, "A b2""#;
        assert_eq!(
            plugin_message(message, &config),
            r#"`id`, `…`, `value.…`, `table`, unknown key `…`, "…""#
        );
    }
}
