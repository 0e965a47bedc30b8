//! A JSON document that borrows from its text and keeps its numbers as they were written.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, Peek};
use smallvec::SmallVec;

use crate::text::quote;
use crate::value::number::Decimal;

/// How deep arrays and objects may nest.
pub const MAX_DEPTH: usize = 128;

/// How many values a document may have. This limits the memory that parsing uses.
pub const MAX_VALUES: usize = 1_000_000;

/// The initial capacity of an object near the top of a document, which is usually a row.
const USUAL_FIELDS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(Cow<'a, str>),
    Array {
        text: &'a str,
        items: Vec<Json<'a>>,
    },
    /// Fields are sorted by name.
    Object {
        text: &'a str,
        fields: Vec<(Cow<'a, str>, Json<'a>)>,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("not UTF-8 at byte {}", .0.valid_up_to())]
    Encoding(#[from] std::str::Utf8Error),
    #[error("not JSON: {} at byte {}", .0.error_type, .0.index)]
    Syntax(#[from] JiterError),
    #[error("JSON nested deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("JSON with more than {MAX_VALUES} values")]
    TooMany,
    /// Parsers differ on which of the two fields counts, so the guard and a plugin could see different values.
    #[error("ambiguous JSON: the field {} appears twice", quote(.0))]
    RepeatedField(String),
}

impl<'a> Json<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, JsonError> {
        let mut parser = Parser { text: std::str::from_utf8(bytes)?, tokens: Jiter::new(bytes), values: 0 };
        let first = parser.tokens.peek()?;
        let json = parser.value(first, 0)?;
        parser.tokens.finish()?;
        Ok(json)
    }

    /// The value at `path`, which is a list of nested field names.
    pub fn get(&self, path: &[String]) -> Option<&Self> {
        path.iter().try_fold(self, |json, name| json.field(name))
    }

    pub fn field(&self, name: &str) -> Option<&Self> {
        let fields = self.fields();
        Some(&fields[fields.binary_search_by(|(field, _)| field.as_ref().cmp(name)).ok()?].1)
    }

    /// An object's fields. Empty for any other value.
    pub fn fields(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Object { fields, .. } = self { fields } else { &[] }
    }

    /// An object's fields in the order of its text, which the addresses of their names still give. A name that had
    /// escapes was copied, and goes last.
    pub fn fields_as_written(&self) -> impl Iterator<Item = (&str, &Self)> {
        let mut fields: SmallVec<[_; 32]> = self.fields().iter().collect();
        fields.sort_by_key(
            |(name, _)| if let Cow::Borrowed(name) = name { name.as_ptr().addr() } else { usize::MAX },
        );
        fields.into_iter().map(|(name, value)| (name.as_ref(), value))
    }

    /// An array's items. Empty for any other value.
    pub fn items(&self) -> &[Self] {
        if let Self::Array { items, .. } = self { items } else { &[] }
    }

    /// The string in a field.
    pub fn text(&self, name: &str) -> Option<&str> {
        if let Self::String(text) = self.field(name)? { Some(text) } else { None }
    }

    /// The integer in a field, which may be in quotes.
    pub fn integer(&self, name: &str) -> Option<i64> {
        match self.field(name)? {
            Self::Number(text) => text.parse().ok(),
            Self::String(text) => text.parse().ok(),
            _ => None,
        }
    }

    /// The canonical text of a scalar, which is the same for `42`, `42.0` and `"42"`. The error says why a value has none.
    pub fn canonical_text(&self) -> Result<Cow<'_, str>, Cow<'static, str>> {
        match self {
            Self::String(text) => Ok(Cow::Borrowed(text)),
            Self::Number(text) if text.bytes().all(|byte| byte.is_ascii_digit()) => Ok(Cow::Borrowed(text)),
            Self::Number(text) => match Decimal::parse(text).and_then(|number| number.to_plain()) {
                Some(plain) => Ok(plain.into()),
                None => Err(format!("the number {} is too long", quote(text)).into()),
            },
            Self::Bool(value) => Ok(value.to_string().into()),
            Self::Null => Err("it is null".into()),
            Self::Array { .. } | Self::Object { .. } => Err("it is an array or an object".into()),
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Jiter<'a>,
    values: usize,
}

impl<'a> Parser<'a> {
    fn value(&mut self, peek: Peek, depth: usize) -> Result<Json<'a>, JsonError> {
        let text = self.text;
        let start = self.tokens.current_index();
        self.values += 1;
        Ok(match peek {
            _ if self.values > MAX_VALUES => return Err(JsonError::TooMany),
            Peek::Array | Peek::Object if depth == MAX_DEPTH => return Err(JsonError::TooDeep),
            Peek::Null => self.tokens.known_null().map(|()| Json::Null)?,
            Peek::True | Peek::False => Json::Bool(self.tokens.known_bool(peek)?),
            Peek::String => Json::String(borrow_from(text, self.tokens.known_str()?)),
            Peek::Array => {
                let mut items = Vec::new();
                let mut next = self.tokens.known_array()?;
                while let Some(peek) = next {
                    items.push(self.value(peek, depth + 1)?);
                    next = self.tokens.array_step()?;
                }
                Json::Array { text: &text[start..self.tokens.current_index()], items }
            }
            Peek::Object => {
                let mut fields = Vec::with_capacity(if depth < 2 { USUAL_FIELDS } else { 0 });
                let mut next = self.tokens.known_object()?.map(|name| borrow_from(text, name));
                while let Some(name) = next {
                    let peek = self.tokens.peek()?;
                    fields.push((name, self.value(peek, depth + 1)?));
                    next = self.tokens.next_key()?.map(|name| borrow_from(text, name));
                }
                fields.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                if let Some(pair) = fields.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                    return Err(JsonError::RepeatedField(pair[0].0.to_string()));
                }
                Json::Object { text: &text[start..self.tokens.current_index()], fields }
            }
            _ => {
                self.tokens.known_number_bytes(peek)?;
                Json::Number(&text[start..self.tokens.current_index()])
            }
        })
    }
}

/// Borrows `string` from the document if it is part of it. A string that had escapes is in the tokenizer's own
/// buffer, and must be copied.
fn borrow_from<'a>(document: &'a str, string: &str) -> Cow<'a, str> {
    let start = string.as_ptr().addr().checked_sub(document.as_ptr().addr());
    let within = start.and_then(|start| document.get(start..start + string.len()));
    within.map_or_else(|| Cow::Owned(string.to_owned()), Cow::Borrowed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn error(text: &[u8]) -> String {
        Json::parse(text).unwrap_err().to_string()
    }

    #[test]
    fn keeps_numbers_and_unescapes_strings() {
        let json = Json::parse(br#" {"b": {"n": 0.10, "list": [1, 2]}, "a\n": "\u00e9"} "#).unwrap();
        let get = |path: &[&str]| json.get(&path.iter().map(|name| name.to_string()).collect::<Vec<_>>());
        assert_eq!(get(&["b", "n"]), Some(&Json::Number("0.10")));
        assert_eq!(get(&["a\n"]), Some(&Json::String("é".into())));
        assert!(matches!(get(&["b", "list"]), Some(Json::Array { text: "[1, 2]", .. })));
        assert_eq!(get(&["b", "n", "deeper"]), None);
    }

    #[test]
    fn errors_say_what_is_wrong() {
        assert_eq!(error(b"{\"a\":\"\xff\"}"), "not UTF-8 at byte 6");
        assert_eq!(error(br#"{"a":1,"a":2}"#), r#"ambiguous JSON: the field "a" appears twice"#);
        assert!(error(b"{} x").starts_with("not JSON"));
        assert!(error(b"NaN").starts_with("not JSON"));
    }

    #[test]
    fn depth_and_size_are_limited() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(Json::parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert_eq!(error(nested(10_000).as_bytes()), "JSON nested deeper than 128 levels");
        let wide = format!("[{}0]", "0,".repeat(MAX_VALUES));
        assert_eq!(error(wide.as_bytes()), "JSON with more than 1000000 values");
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded())]

        #[test]
        fn accepts_what_another_parser_accepts(text in r#"([\[\]{}:, -]|"é"|"\\n"|1|0\.5|null|true){0,8}"#) {
            let reference = serde_json::from_str::<serde_json::Value>(&text);
            prop_assert_eq!(Json::parse(text.as_bytes()).is_ok(), reference.is_ok());
        }
    }
}
