//! Selectors: how a contract names a part of a message.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;

use crate::Message;
use crate::json::{Json, JsonError};
use crate::sql::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// The Kafka key as text or, with a path, a field of it as JSON.
    Key(Vec<String>),
    Value(Vec<String>),
    Header(String),
    Topic,
    Partition,
    Offset,
    Timestamp,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (root, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        let path = || {
            parse_path(rest).ok_or_else(|| {
                format!("`{text}` is not a selector: write a field as `{root}.a.b`, or as `{root}[\"a b\"]`")
            })
        };
        match (root.to_ascii_lowercase().as_str(), rest) {
            ("key", _) => Ok(Self::Key(path()?)),
            ("value", _) => Ok(Self::Value(path()?)),
            // Header names often have dots in them, and nothing nests inside a header.
            ("header", _) if !rest.is_empty() => Ok(Self::Header(path()?.join("."))),
            ("topic", "") => Ok(Self::Topic),
            ("partition", "") => Ok(Self::Partition),
            ("offset", "") => Ok(Self::Offset),
            ("timestamp", "") => Ok(Self::Timestamp),
            ("source", _) => {
                Err(format!("`{text}` needs a change-data-capture format, and this build has none"))
            }
            _ => Err(format!(
                "`{text}` is not a selector; did you mean `value.{text}`? \
                 A selector starts with key, value, header, topic, partition, offset or timestamp"
            )),
        }
    }
}

fn parse_path(mut rest: &str) -> Option<Vec<String>> {
    let mut path = Vec::new();
    while !rest.is_empty() {
        if let Some(bare) = rest.strip_prefix('.') {
            let (name, after) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
            path.push(is_bare(name).then(|| name.to_owned())?);
            rest = after;
        } else {
            let quoted = rest.strip_prefix('[')?;
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            path.push(strings.next()?.ok()?);
            rest = quoted[strings.byte_offset()..].strip_prefix(']')?;
        }
    }
    Some(path)
}

fn is_bare(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ".[]\",".contains(c))
}

/// The canonical spelling, which stores keep.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (root, path) = match self {
            Self::Key(path) => ("key", path.as_slice()),
            Self::Value(path) => ("value", path.as_slice()),
            Self::Header(name) => ("header", std::slice::from_ref(name)),
            Self::Topic => return f.write_str("topic"),
            Self::Partition => return f.write_str("partition"),
            Self::Offset => return f.write_str("offset"),
            Self::Timestamp => return f.write_str("timestamp"),
        };
        f.write_str(root)?;
        path.iter().try_for_each(|name| match is_bare(name) {
            true => write!(f, ".{name}"),
            false => write!(f, "[{}]", serde_json::Value::from(name.as_str())),
        })
    }
}

/// What a selector found.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Found<'a> {
    Json(&'a Json<'a>),
    Bytes(&'a [u8]),
    Integer(i64),
    Instant(Timestamp),
}

impl Found<'_> {
    pub(crate) fn to_value(self) -> Value {
        match self {
            Self::Json(Json::Null) => Value::Null,
            Self::Json(Json::Bool(value)) => Value::Boolean(*value),
            Self::Json(Json::Number(text)) => {
                text.parse().map_or_else(|_| Value::Decimal((*text).into()), Value::Integer)
            }
            Self::Json(Json::String(text)) => Value::Text(text.to_string()),
            Self::Json(Json::Array { text, .. } | Json::Object { text, .. }) => Value::Json((*text).into()),
            Self::Bytes(bytes) => String::from_utf8(bytes.into())
                .map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Text),
            Self::Integer(number) => Value::Integer(number),
            Self::Instant(instant) => Value::Timestamp(instant.to_string()),
        }
    }
}

/// A message and its decoded value, for selectors to read.
pub(crate) struct Subject<'a> {
    pub message: &'a Message,
    value: Option<&'a Json<'a>>,
    key: OnceCell<Option<Result<Json<'a>, JsonError>>>,
}

impl<'a> Subject<'a> {
    /// `value` is `None` for a tombstone and for raw bytes.
    pub fn new(message: &'a Message, value: Option<&'a Json<'a>>) -> Self {
        Self { message, value, key: OnceCell::new() }
    }

    /// The error says why there is nothing.
    pub fn find(&self, selector: &Selector) -> Result<Found<'_>, Cow<'static, str>> {
        let message = self.message;
        let found = match selector {
            Selector::Key(path) if path.is_empty() => message.key.as_deref().map(Found::Bytes),
            Selector::Key(path) => self.key_json()?.get(path).map(Found::Json),
            Selector::Value(path) => match (self.value, &message.value) {
                (Some(json), _) => json.get(path).map(Found::Json),
                (None, Some(bytes)) => path.is_empty().then_some(Found::Bytes(bytes)),
                (None, None) => {
                    let field = self.key_json().ok().and_then(|key| key.get(path));
                    return field.map(Found::Json).ok_or_else(|| {
                        "a tombstone has no value, and its Kafka key is not a JSON object with that field"
                            .into()
                    });
                }
            },
            Selector::Header(name) => {
                let last = message.headers.iter().rfind(|header| header.name == name.as_bytes());
                last.map(|header| header.value.as_deref().map_or(Found::Json(&Json::Null), Found::Bytes))
            }
            Selector::Topic => Some(Found::Bytes(message.log.topic.as_bytes())),
            Selector::Partition => Some(Found::Integer(message.log.partition.into())),
            Selector::Offset => Some(Found::Integer(message.offset.0)),
            Selector::Timestamp => message
                .timestamp
                .and_then(|millis| Timestamp::from_millisecond(millis).ok())
                .map(Found::Instant),
        };
        found.ok_or_else(|| "the message doesn't have it".into())
    }

    fn key_json(&self) -> Result<&Json<'a>, Cow<'static, str>> {
        match self.key.get_or_init(|| self.message.key.as_deref().map(Json::parse)) {
            Some(Ok(json)) => Ok(json),
            Some(Err(error)) => Err(format!("the Kafka key is {error}").into()),
            None => Err("the message has no Kafka key".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spellings_become_canonical() {
        for (text, canonical) in [
            ("value.a.b", "value.a.b"),
            (r#"Value["a"].B"#, "value.a.B"),
            (r#"value["a.b"]"#, r#"value["a.b"]"#),
            (" key ", "key"),
            ("header.trace.id", r#"header["trace.id"]"#),
            ("header.x-version", "header.x-version"),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn mistakes_are_explained() {
        assert!("user_id".parse::<Selector>().unwrap_err().contains("did you mean `value.user_id`?"));
        for text in [
            "",
            "value.",
            "value..a",
            "value[a]",
            "value[\"a\"",
            "value.a b",
            "header",
            "offset.a",
            "value[0]",
        ] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::fixtures::seeded())]

        #[test]
        fn any_path_can_be_written(path in prop::collection::vec(r#"[a-b.\[\]" \\é]{0,4}"#, 0..4)) {
            let selector = Selector::Value(path);
            prop_assert_eq!(selector.to_string().parse::<Selector>(), Ok(selector));
        }
    }
}
