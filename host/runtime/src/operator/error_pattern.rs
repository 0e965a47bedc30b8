//! Reduces an error to its pattern, so that errors that differ only in a value or a key are counted together.
//!
//! Errors come from databases, plugins and HTTP servers, so a pattern is a guess from their usual forms. Names of
//! columns and constraints, and error codes, stay in the pattern, because they tell causes apart.

use keylane_core::Key;
use keylane_core::text::{clip, one_line};

/// Stands for a value in a pattern.
const VALUE: &str = "…";

const MAX_ERROR_BYTES: usize = 2_000;
pub const MAX_PATTERN_BYTES: usize = 300;

/// A shorter key, such as `a`, is more likely to be a word of the sentence.
const MIN_KEY_BYTES: usize = 3;

/// Quoted text after one of these words is a name.
const BEFORE_NAME: [&str; 6] = ["column ", "constraint ", "field ", "index ", "relation ", "table "];

/// A number after one of these words is an HTTP status.
const BEFORE_STATUS: [&str; 3] = ["answered ", "HTTP ", "status "];

/// `key` is the key of the record that has the error.
pub fn pattern(error: &str, key: Option<&Key>) -> String {
    let code_start = error.rfind(" (error ").filter(|_| error.ends_with(')'));
    let (sentence, code) = error.split_at(code_start.unwrap_or(error.len()));
    let sentence = without_row_values(&clip(sentence, MAX_ERROR_BYTES));
    let mut key_parts = key.map(Key::parts).unwrap_or_default();
    key_parts.retain(|part| part.len() >= MIN_KEY_BYTES);
    // SQLite writes only names after these words, and doesn't quote them.
    let has_only_names = sentence.contains(" constraint failed: ");
    let masked = if has_only_names { sentence } else { mask(&sentence, &key_parts) };
    clip(&one_line(&(masked + code)), MAX_PATTERN_BYTES)
}

/// PostgreSQL adds the values of a row or of a key to an error, in brackets and without quotes.
fn without_row_values(sentence: &str) -> String {
    for opening in ["Failing row contains (", ")=("] {
        if let Some((before, values)) = sentence.split_once(opening) {
            let after = values.rfind(')').map_or("", |end| &values[end..]);
            return format!("{before}{opening}{VALUE}{after}");
        }
    }
    sentence.to_owned()
}

fn mask(sentence: &str, key_parts: &[String]) -> String {
    let mut masked = String::new();
    let mut rest = sentence;
    while let Some(first) = rest.chars().next() {
        let starts_word = !masked.ends_with(char::is_alphanumeric);
        let length = match first {
            '`' => rest[1..].find('`').map_or(1, |end| end + 2),
            // The type in "column `total` (decimal(10,2)): ".
            '(' if masked.ends_with("` ") => rest.find("): ").unwrap_or(1),
            '"' | '\'' if starts_word => quoted_length(rest, first),
            '-' if rest[1..].starts_with(|next: char| next.is_ascii_digit()) => word_length(rest),
            _ if first.is_alphanumeric() => word_length(rest),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        let follows = |words: &[&str]| words.iter().any(|word| masked.ends_with(word));
        let is_value = match first {
            '`' | '(' => false,
            // A sentence in a JSON response.
            '"' if follows(&["\":", "\": "]) && token.contains(' ') => {
                masked += &format!("\"{}\"", mask(token.trim_matches('"'), key_parts));
                rest = after;
                continue;
            }
            '"' if after.starts_with(':') && masked.trim_end().ends_with(['{', ',']) => false,
            '\'' if follows(&["for key "]) => false,
            '"' | '\'' => starts_word && !follows(&BEFORE_NAME),
            _ if token.len() == 3 && follows(&BEFORE_STATUS) => false,
            _ => {
                token.contains(|character: char| character.is_ascii_digit() || character == '@')
                    || key_parts.iter().any(|part| part == token)
            }
        };
        masked += if is_value { VALUE } else { token };
        rest = after;
    }
    masked
}

/// The length of the quotation at the start of `text`. MySQL doesn't escape the quote in `'O'Brien'`, so a quote
/// before a letter doesn't end the quotation.
fn quoted_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (index, character) in text.char_indices().skip(1) {
        if character == quote && !is_escaped && !text[index + 1..].starts_with(char::is_alphanumeric) {
            return index + 1;
        }
        is_escaped = quote == '"' && character == '\\' && !is_escaped;
    }
    text.len()
}

/// The length of the word, number, time or address at the start of `text`, without the punctuation after it.
fn word_length(text: &str) -> usize {
    let is_joiner = |character: char| "-_.:@/+".contains(character);
    let end = text.find(|character: char| !character.is_alphanumeric() && !is_joiner(character));
    text[..end.unwrap_or(text.len())].trim_end_matches(is_joiner).len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn values_and_keys_are_masked_and_names_and_codes_are_kept() {
        let key = Key::new(&["eu", "alice"]);
        for (error, expected) in [
            (
                r#"column `n2` (decimal(10,2)): "a \" b" is not a number"#,
                "column `n2` (decimal(10,2)): … is not a number",
            ),
            (
                "Duplicate entry 'O'Brien' for key 't.email2' (error 1062)",
                "Duplicate entry … for key 't.email2' (error 1062)",
            ),
            (
                "Out of range value for column 'x' at row 17 (error 1264)",
                "Out of range value for column 'x' at row … (error 1264)",
            ),
            (
                r#"violates check constraint "c1": Failing row contains (1, it's (so), null). (error 23514)"#,
                r#"violates check constraint "c1": Failing row contains (…). (error 23514)"#,
            ),
            (
                r#"Key (owner)=(bob) is not present in table "users". (error 23503)"#,
                r#"Key (owner)=(…) is not present in table "users". (error 23503)"#,
            ),
            (
                r#"the server answered 422: {"id":"x","error":"alice has -5.5 left"}"#,
                r#"the server answered 422: {"id":…,"error":"… has … left"}"#,
            ),
            ("order B-2 of a@b.example isn't paid.\n", "order … of … isn't paid.\\n"),
            ("NOT NULL constraint failed: t.line2", "NOT NULL constraint failed: t.line2"),
        ] {
            assert_eq!(pattern(error, Some(&key)), expected);
        }
    }

    proptest! {
        #[test]
        fn any_error_has_a_short_pattern_on_one_line(error in r#"["'`(){}:,=\\ \n\-_aé1…]{0,400}"#) {
            let pattern = pattern(&error, None);
            prop_assert!(pattern.len() <= MAX_PATTERN_BYTES + VALUE.len() && !pattern.contains('\n'));
        }
    }
}
