//! Records: decoded messages whose key and version the contract has identified.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use crate::content::{Content, Fields};
use crate::contract::{Mode, PartKind, VersionSelector};
use crate::json::Json;
use crate::number::Decimal;
use crate::selector::{Found, Selector, Subject};
use crate::sql::Value;
use crate::text::quote;
use crate::version::{Part, Position};
use crate::{Contract, Key, Message, Version};

/// The longest that a `text` part of a version may be, in bytes.
pub const MAX_VERSION_TEXT: usize = 1_024;

/// The longest that a key's parts together, or an id, may be. It is Kafka's default limit on a whole message.
pub const MAX_KEY_TEXT: usize = 1 << 20;

/// A format's reading of a message's value.
pub enum Decoded<'a> {
    /// A document and its text.
    Json(Json<'a>, Bytes),
    Raw(Bytes),
    Tombstone,
}

/// The value that a plugin gets.
#[derive(Clone, Debug)]
pub enum Payload {
    Json(Bytes),
    Raw(Bytes),
}

/// Deletes sort after upserts of the same version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operation {
    Upsert,
    Delete,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Upsert => "upsert",
            Self::Delete => "delete",
        }
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    Upsert {
        version: Version,
        value: Payload,
        content: Content,
        fields: Fields,
    },
    /// A tombstone may have no version of its own.
    Delete {
        version: Option<Version>,
    },
}

impl Change {
    pub fn version(&self) -> Option<&Version> {
        match self {
            Self::Upsert { version, .. } => Some(version),
            Self::Delete { version } => version.as_ref(),
        }
    }

    pub(crate) fn operation(&self) -> Operation {
        match self {
            Self::Upsert { .. } => Operation::Upsert,
            Self::Delete { .. } => Operation::Delete,
        }
    }

    /// A delete supersedes anything. An upsert supersedes only an upsert whose fields it all has.
    pub(crate) fn supersedes(&self, older: &Record) -> bool {
        match (self, &older.body) {
            (Self::Delete { .. }, _) => true,
            (
                Self::Upsert { fields, .. },
                Body::Valid { change: Self::Upsert { fields: theirs, .. }, .. },
            ) => fields.covers(theirs),
            (Self::Upsert { .. }, _) => false,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Body {
    Valid {
        key: Key,
        /// The event's own, where the contract has a selector for it.
        id: Option<Box<str>>,
        change: Change,
    },
    /// It can't be decoded, or has no key or no version.
    Invalid { key: Option<Key>, error: String },
    /// The format or the configuration says to drop it.
    Ignored,
    /// A held row of this key whose message is gone, or no longer decodes to that key.
    Unread { key: Key },
}

#[derive(Clone, Debug)]
pub struct Record {
    pub message: Arc<Message>,
    /// Its place among the records of its message.
    pub index: u32,
    pub body: Body,
}

impl Record {
    /// Finds the key and version of the `index`th record of `message`.
    pub fn identify(contract: &Contract, message: &Arc<Message>, index: u32, decoded: Decoded<'_>) -> Self {
        let (json, value) = match decoded {
            Decoded::Json(json, text) => (Some(json), Some(Payload::Json(text))),
            Decoded::Raw(bytes) => (None, Some(Payload::Raw(bytes))),
            Decoded::Tombstone => (None, None),
        };
        let subject = Subject::new(message, json.as_ref());
        let change = |version: Result<Version, Unread>| match (version, value) {
            (Ok(version), None) => Ok(Change::Delete { version: Some(version) }),
            (Err(Unread::Missing(_)), None) if contract.mode == Mode::Latest => {
                Ok(Change::Delete { version: None })
            }
            (Err(Unread::Missing(error)), None) => Err(format!(
                "it is a tombstone with {error}. To drop tombstones, set `source.tombstones: ignore`"
            )),
            (Err(Unread::Missing(error) | Unread::Malformed(error)), _) => Err(error),
            (Ok(version), Some(value)) => {
                let (Payload::Json(bytes) | Payload::Raw(bytes)) = &value;
                let content = json.as_ref().map_or_else(|| Content::of_bytes(bytes), Content::of_json);
                let fields = Fields::of(json.as_ref(), &message.headers);
                Ok(Change::Upsert { version, value, content, fields })
            }
        };
        let body = match (
            key_of(contract, &subject),
            change(version_of(contract, &subject, index)),
            id_of(contract, &subject),
        ) {
            (Err(error), ..) => Body::Invalid { key: None, error },
            (Ok(key), Err(error), _) | (Ok(key), _, Err(error)) => Body::Invalid { key: Some(key), error },
            (Ok(key), Ok(change), Ok(id)) => Body::Valid { key, id, change },
        };
        Self { message: Arc::clone(message), index, body }
    }

    /// The record of a message that can't be decoded. It has a key if the value isn't needed for one.
    pub fn undecodable(contract: &Contract, message: &Arc<Message>, error: String) -> Self {
        let key = key_of(contract, &Subject::new(message, None)).ok();
        Self { message: Arc::clone(message), index: 0, body: Body::Invalid { key, error } }
    }

    /// A held record that its message no longer gives.
    pub(crate) fn unread(message: Arc<Message>, index: u32, lane: Option<Key>) -> Self {
        let invalid = || Body::Invalid { key: None, error: "its message no longer decodes to it".into() };
        Self { message, index, body: lane.map_or_else(invalid, |key| Body::Unread { key }) }
    }

    /// The key whose lane and guard row it belongs to. Invalid and ignored records have none.
    pub fn lane(&self) -> Option<&Key> {
        match &self.body {
            Body::Valid { key, .. } | Body::Unread { key } => Some(key),
            Body::Invalid { .. } | Body::Ignored => None,
        }
    }

    pub fn payload(&self) -> Option<&Payload> {
        match &self.body {
            Body::Valid { change: Change::Upsert { value, .. }, .. } => Some(value),
            _ => None,
        }
    }

    /// What each selector finds. This parses the value again, so that a backlog holds no trees.
    pub fn select(&self, selectors: &[Selector]) -> Vec<Option<Value>> {
        let json = match self.payload() {
            Some(Payload::Json(text)) if !selectors.is_empty() => Json::parse(text).ok(),
            _ => None,
        };
        let subject = Subject::new(&self.message, json.as_ref());
        selectors.iter().map(|selector| subject.find(selector).ok().map(Found::to_value)).collect()
    }
}

fn key_of(contract: &Contract, subject: &Subject<'_>) -> Result<Key, String> {
    let mut room = MAX_KEY_TEXT;
    let part = |selector| {
        let text = subject.find(selector).and_then(|found| name_within(found, &mut room));
        text.map_err(|why| format!("no key at `{selector}`: {why}"))
    };
    Ok(Key::new(&contract.key.iter().map(part).collect::<Result<Vec<_>, _>>()?))
}

fn id_of(contract: &Contract, subject: &Subject<'_>) -> Result<Option<Box<str>>, String> {
    let find = |selector| {
        let text = subject.find(selector).and_then(|found| name_within(found, &mut { MAX_KEY_TEXT }));
        text.map(Into::into).map_err(|why| format!("no id at `{selector}`: {why}"))
    };
    contract.id.as_ref().map(find).transpose()
}

/// The text of an id or of a key's part, whose bytes it takes from `room`.
fn name_within<'a>(found: Found<'a>, room: &mut usize) -> Result<Cow<'a, str>, Cow<'static, str>> {
    let text = canonical_text(found)?;
    *room = (room.checked_sub(text.len()))
        .ok_or_else(|| format!("it is longer than {} MiB", MAX_KEY_TEXT >> 20))?;
    Ok(text)
}

enum Unread {
    Missing(String),
    /// There is something, but it isn't a version. Even on a tombstone that is a mistake to show.
    Malformed(String),
}

fn version_of(contract: &Contract, subject: &Subject<'_>, index: u32) -> Result<Version, Unread> {
    let part = |VersionSelector { selector, kind }: &VersionSelector| {
        let explain = |why: Cow<'_, str>| format!("no version at `{selector}`: {why}");
        let text = match subject.find(selector).map_err(|why| Unread::Missing(explain(why)))? {
            Found::Json(Json::Null) => return Err(Unread::Missing(explain("it is null".into()))),
            Found::Instant(instant) => return Ok(Part::Timestamp(instant)),
            Found::Integer(offset) if *kind == PartKind::Position => {
                return Ok(Part::Position(Position {
                    log: subject.message.log.id,
                    place: [offset, index.into(), 0],
                }));
            }
            found => canonical_text(found),
        };
        text.and_then(|text| parse_part(*kind, &text)).map_err(|why| Unread::Malformed(explain(why)))
    };
    let mut parts = Vec::with_capacity(contract.version.len());
    for selector in &contract.version {
        parts.push(part(selector)?);
    }
    match parts[..] {
        [Part::Integer(number)] if contract.mode == Mode::Sequence && number < contract.first.into() => {
            Err(Unread::Malformed(format!(
                "version {number} is below the sequence's `first`, {}",
                contract.first
            )))
        }
        _ => Ok(Version(parts)),
    }
}

fn parse_part(kind: PartKind, text: &str) -> Result<Part, Cow<'static, str>> {
    let wanted = match kind {
        PartKind::Text if text.len() <= MAX_VERSION_TEXT => return Ok(Part::Text(text.to_owned())),
        PartKind::Text => return Err(format!("it is longer than {MAX_VERSION_TEXT} bytes").into()),
        PartKind::Timestamp => match text.parse() {
            Ok(instant) => return Ok(Part::Timestamp(instant)),
            Err(_) => "an RFC 3339 timestamp with an offset, such as 2026-03-01T10:00:00Z",
        },
        PartKind::Integer | PartKind::Position => match text.parse::<i128>() {
            Ok(number) if number.unsigned_abs() < 10_u128.pow(38) => return Ok(Part::Integer(number)),
            _ => "an integer of at most 38 digits; for other versions add `as timestamp` or `as text`",
        },
    };
    Err(format!("{} is not {wanted}", quote(text)).into())
}

/// One spelling for each scalar, so that `42`, `42.0` and `"42"` are the same.
fn canonical_text(found: Found<'_>) -> Result<Cow<'_, str>, Cow<'static, str>> {
    match found {
        Found::Json(Json::String(text)) => Ok(Cow::Borrowed(text)),
        Found::Json(Json::Number(text)) if text.bytes().all(|byte| byte.is_ascii_digit()) => {
            Ok(Cow::Borrowed(text))
        }
        Found::Json(Json::Number(text)) => match Decimal::parse(text).and_then(|number| number.to_plain()) {
            Some(plain) => Ok(plain.into()),
            None => Err(format!("the number {} is too long", quote(text)).into()),
        },
        Found::Json(Json::Bool(value)) => Ok(value.to_string().into()),
        Found::Json(Json::Null) => Err("it is null".into()),
        Found::Json(Json::Array { .. } | Json::Object { .. }) => Err("it is an array or an object".into()),
        Found::Bytes(bytes) => {
            std::str::from_utf8(bytes).map(Cow::Borrowed).map_err(|_| "it is not UTF-8 text".into())
        }
        Found::Integer(number) => Ok(number.to_string().into()),
        Found::Instant(instant) => Ok(instant.to_string().into()),
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering;

    use super::*;
    use crate::fixtures::{contract, identify, message};
    use crate::message::Header;

    fn body(version: &str, value: &str) -> Body {
        identify(&contract(&["value.id"], &[version]), message(0, 0, 0, Some(value))).body
    }

    fn key(id: &str) -> Key {
        let Body::Valid { key, .. } = body("offset", &format!(r#"{{"id":{id}}}"#)) else {
            panic!("{id} is invalid")
        };
        key
    }

    fn compare(selector: &str, a: &str, b: &str) -> Option<Ordering> {
        let version = |v| match body(selector, &format!(r#"{{"id":1,"v":{v}}}"#)) {
            Body::Valid { change: Change::Upsert { version, .. }, .. } => version,
            other => panic!("{other:?}"),
        };
        version(a).compare(&version(b))
    }

    fn error(version: &str, value: &str) -> String {
        let Body::Invalid { error, .. } = body(version, value) else { panic!("{value} is valid") };
        error
    }

    #[test]
    fn keys_are_canonical_text_and_never_floats() {
        assert_eq!(key("42"), key(r#""42""#));
        assert_eq!(key("42"), key("4.20e1"));
        assert_ne!(key("42"), key(r#""042""#));
        assert_ne!(key("9007199254740992"), key("9007199254740993"));
    }

    #[test]
    fn a_keys_parts_together_may_be_as_long_as_the_limit_and_no_longer() {
        let body = |length: usize| {
            let value = format!(r#"{{"a":"{}","b":"x"}}"#, "k".repeat(length - 1));
            identify(&contract(&["value.a", "value.b"], &["offset"]), message(0, 0, 0, Some(&value))).body
        };
        assert!(matches!(body(MAX_KEY_TEXT), Body::Valid { .. }));
        let Body::Invalid { key: None, error } = body(MAX_KEY_TEXT + 1) else { panic!("it has a key") };
        assert_eq!(error, "no key at `value.b`: it is longer than 1 MiB");
    }

    #[test]
    fn versions_compare_by_their_kind() {
        assert_eq!(compare("value.v", r#""1040""#, r#""950""#), Some(Ordering::Greater));
        assert_eq!(compare("value.v as text", r#""1040""#, r#""950""#), Some(Ordering::Less));
        assert_eq!(compare("value.v", "9007199254740992", "9007199254740993"), Some(Ordering::Less));
        assert_eq!(compare("value.v", "7.0", r#""7""#), Some(Ordering::Equal));
        let instants = |a, b| compare("value.v as timestamp", a, b);
        assert_eq!(
            instants(r#""2026-03-01T10:00:00+08:00""#, r#""2026-03-01T03:00:00Z""#),
            Some(Ordering::Less)
        );
        assert_eq!(
            instants(r#""2026-03-01 10:00:00+08:00""#, r#""2026-03-01t02:00:00.0z""#),
            Some(Ordering::Equal)
        );
    }

    #[test]
    fn invalid_records_say_why() {
        assert_eq!(error("value.v", r#"{"v":1}"#), "no key at `value.id`: the message doesn't have it");
        assert_eq!(error("value.v", r#"{"id":null,"v":1}"#), "no key at `value.id`: it is null");
        assert_eq!(
            error("value.v", r#"{"id":[1],"v":1}"#),
            "no key at `value.id`: it is an array or an object"
        );
        assert_eq!(error("value.v", r#"{"id":1}"#), "no version at `value.v`: the message doesn't have it");
        assert!(error("value.v", r#"{"id":1,"v":1.5}"#).contains(r#""1.5" is not an integer"#));
        assert!(error("value.v", r#"{"id":1,"v":1e38}"#).contains("at most 38 digits"));
        assert!(
            error("value.v as timestamp", r#"{"id":1,"v":"2026-03-01 10:00:00"}"#).contains("with an offset")
        );
    }

    #[test]
    fn a_tombstone_reads_its_value_fields_from_its_key() {
        let tombstone = |key: &'static str| {
            identify(
                &contract(&["value.id"], &["value.v"]),
                Message { key: Some(key.into()), ..message(0, 0, 0, None) },
            )
            .body
        };
        assert!(matches!(
            tombstone(r#"{"id":1,"v":5}"#),
            Body::Valid { change: Change::Delete { version: Some(_) }, .. }
        ));
        assert!(matches!(
            tombstone(r#"{"id":1}"#),
            Body::Valid { change: Change::Delete { version: None }, .. }
        ));
        assert!(matches!(tombstone(r#"{"id":1,"v":"x"}"#), Body::Invalid { key: Some(_), .. }));
        assert!(matches!(tombstone("1"), Body::Invalid { key: None, .. }));
    }

    #[test]
    fn selects_from_every_part_of_the_message() {
        let header = |value: &'static [u8]| Header { name: "h".into(), value: Some(value.into()) };
        let headers = vec![header(b"first"), header(b"\xff")];
        let message = Message { headers, ..message(3, 9, 1_000, Some(r#"{"a":{"b":0.10}}"#)) };
        let record = identify(&contract(&["key"], &["offset"]), message);
        let selectors = ["value.a.b", "value.a", "value.x", "header.h", "partition", "timestamp"]
            .map(|s| s.parse().unwrap());
        let expected = [
            Some(Value::Decimal("0.10".into())),
            Some(Value::Json(r#"{"b":0.10}"#.into())),
            None,
            Some(Value::Bytes(vec![0xFF])),
            Some(Value::Integer(3)),
            Some(Value::Timestamp("1970-01-01T00:00:01Z".into())),
        ];
        assert_eq!(record.select(&selectors), expected);
    }
}
