//! The sample form: how one line of a file describes a Kafka message. docs/reference/samples.md specifies it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use jiff::Timestamp;
use keylane_core::record::message::Header;
use keylane_core::text::quote;
use keylane_core::value::json::Json;

/// A line that has only this field is a whole message.
const MARKER: &str = "$message";

/// What messages show as an example of the form.
pub(super) const EXAMPLE: &str = r#"{"$message": {"key": …, "headers": {…}, "value": …}}"#;

const FIELDS: [&str; 9] =
    ["key", "value", "headers", "topic", "partition", "offset", "timestamp", "key_base64", "value_base64"];

/// The fields that only `kcat -J` writes. The first two are its names for `value` and `timestamp`.
const KCAT_FIELDS: [&str; 6] = ["payload", "ts", "tstype", "broker", "key_schema_id", "value_schema_id"];

/// Kafka's limit.
const MAX_TOPIC_BYTES: usize = 249;

/// How the lines of a file are read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LineForm {
    /// A line is a value, unless it has the marker.
    #[default]
    Auto,
    /// Every line is a value.
    Values,
    /// Every line is a message, with or without the marker.
    Messages,
}

/// A message as a line describes it. What the line leaves out is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// Whether the line describes a whole message, and not only a value.
    pub is_message: bool,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    /// Milliseconds since 1970.
    pub timestamp: Option<i64>,
    /// `Some(None)` if the line says that the message has no key.
    pub key: Option<Option<Bytes>>,
    /// `None` is a tombstone.
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
}

impl Sample {
    pub fn parse(line: &[u8], form: LineForm) -> Result<Self, String> {
        let only_value = || Ok(Self { value: Some(Bytes::copy_from_slice(line)), ..Self::default() });
        if form == LineForm::Values || (form == LineForm::Auto && !starts_with_marker(line)) {
            return only_value();
        }
        let json = Json::parse(line).map_err(|error| format!("the line is {error}"))?;
        match (json.fields(), form) {
            ([(name, message @ Json::Object { .. })], _) if name == MARKER => Self::of_message(message),
            (_, LineForm::Messages) => Self::of_message(&json),
            _ => only_value(),
        }
    }

    fn of_message(message: &Json<'_>) -> Result<Self, String> {
        if let Some((name, _)) = message.fields().iter().find(|(name, _)| !is_field(name)) {
            return Err(format!("a message has no field {}; it has {}", quote(name), FIELDS.join(", ")));
        }
        // A forgotten value must not delete a row.
        let value = bytes_in(message, &["value", "value_base64", "payload"])?
            .ok_or(r#"the message has no `value`; for a tombstone, write "value": null"#)?;
        let given = |name: &str| message.field(name).filter(|json| **json != Json::Null);
        Ok(Self {
            is_message: true,
            topic: given("topic").map(topic).transpose()?,
            partition: given("partition").map(|json| position("partition", json)).transpose()?,
            offset: given("offset").map(|json| position("offset", json)).transpose()?,
            timestamp: given("timestamp").or(given("ts")).map(timestamp).transpose()?,
            key: bytes_in(message, &["key", "key_base64"])?,
            value,
            headers: given("headers").map(headers).transpose()?.unwrap_or_default(),
        })
    }
}

/// Whether a line that was read as a value was probably meant as a message.
pub(super) fn resembles_message(json: &Json<'_>) -> bool {
    let plain = |name: &str| name.trim_start_matches('$').to_lowercase();
    let has_only_its_fields = |json: &Json<'_>| {
        let names: Vec<String> = json.fields().iter().map(|(name, _)| plain(name)).collect();
        names.iter().all(|name| is_field(name))
            && names.iter().any(|name| name == "value" || name == "payload")
    };
    (json.fields().len() > 1 && has_only_its_fields(json))
        || json.fields().iter().any(|(name, inner)| plain(name) == "message" && has_only_its_fields(inner))
}

fn is_field(name: &str) -> bool {
    FIELDS.contains(&name) || KCAT_FIELDS.contains(&name)
}

/// This check spares a plain line from being parsed twice.
fn starts_with_marker(line: &[u8]) -> bool {
    let name = line.strip_prefix(b"{").and_then(|rest| rest.trim_ascii_start().strip_prefix(b"\""));
    name.and_then(|name| name.strip_prefix(MARKER.as_bytes())).is_some_and(|rest| rest.starts_with(b"\""))
}

/// The bytes in whichever of these fields the message has.
fn bytes_in(message: &Json<'_>, names: &[&str]) -> Result<Option<Option<Bytes>>, String> {
    let found: Vec<_> = names.iter().filter_map(|name| Some((*name, message.field(name)?))).collect();
    match found[..] {
        [] => Ok(None),
        [(name, json)] if name.ends_with("_base64") => {
            let decoded = bytes_of(json).map(|text| BASE64_STANDARD.decode(text)).transpose();
            Ok(Some(decoded.map_err(|_| format!("`{name}` is not base64"))?.map(Bytes::from)))
        }
        [(_, json)] => Ok(Some(bytes_of(json))),
        [(first, _), (second, _), ..] => Err(format!("the message has both `{first}` and `{second}`")),
    }
}

/// A string stands for its text, and null for nothing. Other JSON stands for itself, exactly as it was written.
pub fn bytes_of(json: &Json<'_>) -> Option<Bytes> {
    let text: &str = match json {
        Json::Null => return None,
        Json::Bool(true) => "true",
        Json::Bool(false) => "false",
        Json::String(text) => text,
        Json::Number(text) | Json::Array { text, .. } | Json::Object { text, .. } => text,
    };
    Some(Bytes::copy_from_slice(text.as_bytes()))
}

fn topic(json: &Json<'_>) -> Result<String, String> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    match json {
        Json::String(name) if (1..=MAX_TOPIC_BYTES).contains(&name.len()) && name.bytes().all(is_legal) => {
            Ok(name.to_string())
        }
        _ => Err(format!("`topic` must have 1 to {MAX_TOPIC_BYTES} letters, digits, `.`, `_` and `-`")),
    }
}

fn position<T: TryFrom<u64>>(name: &str, json: &Json<'_>) -> Result<T, String> {
    let number = json.canonical_text().ok().and_then(|text| text.parse::<u64>().ok());
    number
        .and_then(|number| T::try_from(number).ok())
        .ok_or_else(|| format!("`{name}` must be a whole number from 0, within Kafka's limit"))
}

fn timestamp(json: &Json<'_>) -> Result<i64, String> {
    let text = json.canonical_text().unwrap_or_default();
    let instant = match text.parse::<i64>() {
        Ok(milliseconds) => Timestamp::from_millisecond(milliseconds),
        Err(_) => text.parse(),
    };
    instant.ok().map(Timestamp::as_millisecond).filter(|milliseconds| *milliseconds >= 0).ok_or_else(|| {
        "`timestamp` must be milliseconds since 1970, or a time such as 2026-03-01T10:00:00Z".to_owned()
    })
}

/// An object, or a list in which names and values alternate. Only a list can repeat a name.
fn headers(json: &Json<'_>) -> Result<Vec<Header>, String> {
    let header = |name: &str, value: &Json<'_>| Header {
        name: Bytes::copy_from_slice(name.as_bytes()),
        value: bytes_of(value),
    };
    let pair = |pair: &[Json<'_>]| match pair {
        [Json::String(name), value] => Some(header(name, value)),
        _ => None,
    };
    let headers = match json {
        Json::Object { fields, .. } => Some(fields.iter().map(|(name, value)| header(name, value)).collect()),
        Json::Array { items, .. } => items.chunks(2).map(pair).collect(),
        _ => None,
    };
    headers.ok_or_else(|| r#"`headers` must be {"name": "value"} or ["name", "value", …]"#.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str, form: LineForm) -> Sample {
        Sample::parse(line.as_bytes(), form).unwrap()
    }

    fn header(name: &'static str, value: Option<&'static str>) -> Header {
        Header { name: name.into(), value: value.map(Into::into) }
    }

    #[test]
    fn a_line_without_the_marker_as_its_only_field_is_a_value() {
        let marked = r#"{"$message": {"value": 1}}"#;
        let plain = [
            r#"{"key": "a", "value": 1}"#,
            r#"{"$message": "hello"}"#,
            r#"{"$message": {"value": 1}, "id": 1}"#,
            r#"{"$messages": {"value": 1}}"#,
            "null",
            "not JSON",
        ];
        for (line, form) in
            plain.map(|line| (line, LineForm::Auto)).into_iter().chain([(marked, LineForm::Values)])
        {
            assert_eq!(parse(line, form), Sample { value: Some(line.into()), ..Sample::default() });
        }
    }

    #[test]
    fn a_message_has_every_part_and_keeps_its_numbers() {
        let line = r#"{ "$message": {"key": 7, "value": {"n": 0.10, "big": 123456789012345678901}, "headers": {"a": 1, "b": null},
            "topic": "t", "partition": 2, "offset": 9, "timestamp": "1970-01-01T00:00:01Z"}}"#;
        let expected = Sample {
            is_message: true,
            topic: Some("t".into()),
            partition: Some(2),
            offset: Some(9),
            timestamp: Some(1_000),
            key: Some(Some("7".into())),
            value: Some(r#"{"n": 0.10, "big": 123456789012345678901}"#.into()),
            headers: vec![header("a", Some("1")), header("b", None)],
        };
        assert_eq!(parse(line, LineForm::Auto), expected);
        assert_eq!(parse(line, LineForm::Messages), expected);

        let tombstone = parse(r#"{"$message": {"key_base64": "/wA=", "value": null}}"#, LineForm::Auto);
        assert_eq!((tombstone.key, tombstone.value), (Some(Some(vec![0xFF, 0].into())), None));
    }

    #[test]
    fn the_output_of_kcat_is_read() {
        let line = r#"{"topic":"t","partition":0,"offset":5,"tstype":"create","ts":12,"broker":1,
            "headers":["a","1","a",null],"key":null,"payload":"{\"id\":1}"}"#;
        let sample = parse(line, LineForm::Messages);
        assert_eq!((sample.timestamp, sample.key), (Some(12), Some(None)));
        assert_eq!(sample.value, Some(r#"{"id":1}"#.into()));
        assert_eq!(sample.headers, [header("a", Some("1")), header("a", None)]);
    }

    #[test]
    fn a_wrong_message_names_its_field() {
        for (message, error) in [
            (r#"{"key": 1}"#, "no `value`"),
            (r#"{"value": 1, "header": {}}"#, "no field \"header\""),
            (r#"{"value": 1, "payload": 1}"#, "both `value` and `payload`"),
            (r#"{"value_base64": "?"}"#, "not base64"),
            (r#"{"value": 1, "topic": "a b"}"#, "`topic`"),
            (r#"{"value": 1, "partition": 2147483648}"#, "`partition`"),
            (r#"{"value": 1, "offset": -1}"#, "`offset`"),
            (r#"{"value": 1, "timestamp": "soon"}"#, "`timestamp`"),
            (r#"{"value": 1, "headers": ["a"]}"#, "`headers`"),
            (r#"{"value": "#, "not JSON"),
        ] {
            let line = format!(r#"{{"$message": {message}}}"#);
            let found = Sample::parse(line.as_bytes(), LineForm::Auto).unwrap_err();
            assert!(found.contains(error), "{found}");
        }
    }

    #[test]
    fn near_misses_resemble_a_message_and_rows_do_not() {
        let resembles = |line: &str| resembles_message(&Json::parse(line.as_bytes()).unwrap());
        let near_misses = [
            r#"{"key": 1, "value": null}"#,
            r#"{"$key": 1, "$Value": 2}"#,
            r#"{"message": {"value": 1}}"#,
            r#"{"$message": {"value": 1}, "key": 1}"#,
        ];
        assert!(near_misses.into_iter().all(resembles));
        let rows = [r#"{"id": 1, "value": 2}"#, r#"{"value": 1}"#, r#"{"schema": null, "payload": 1}"#, "[]"];
        assert!(!rows.into_iter().any(resembles));
    }
}
