//! Finds a record's key and version, as its contract says.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::contract::filter::{Filter, FilterMatch};
use crate::contract::selector::Selector;
use crate::contract::view::{Explanation, Found, MessageView, ValueView};
use crate::contract::{Mode, PartKind, VersionSelector};
use crate::record::content::{Content, Fields};
use crate::record::context::{Context, SourceOperation};
use crate::record::version::{Part, Position};
use crate::record::{Body, Change, Operation, Payload};
use crate::text::quote;
use crate::value::json::Json;
use crate::{Contract, Key, Message, Record, Version};

/// The maximum length of a `text` part of a version, in bytes.
pub const MAX_VERSION_TEXT: usize = 1_024;

/// The maximum length of an id, or of all parts of a key together. This is Kafka's default limit on a whole message.
pub const MAX_KEY_TEXT: usize = 1 << 20;

/// The advice for a record that lacks its row's old values.
pub const REPLICA_IDENTITY: &str = "PostgreSQL logs a row's old values only under REPLICA IDENTITY FULL. Set that on the \
                                    source table, or use only its primary key's columns";

/// One record of a message, as its format decoded it.
pub struct DecodedRecord<'a> {
    /// The record's index among the records of its message.
    pub index: u32,
    pub value: Decoded<'a>,
    pub context: Option<Context>,
}

pub enum Decoded<'a> {
    /// A document and its text.
    Json(&'a Json<'a>, Bytes),
    /// A document from which the format has removed fields. The digest is taken over `whole`, as in store format 1.
    Trimmed { json: &'a Json<'a>, text: Bytes, whole: &'a Json<'a> },
    /// The message's value, not decoded.
    Raw,
    /// The result of the pipeline's steps, with the digest from before them. `json` is `None` for bytes.
    Transformed { json: Option<&'a Json<'a>>, payload: Payload, content: Content },
    /// A tombstone, or a captured delete with the old row.
    Deleted(Option<&'a Json<'a>>),
    /// The reason that the value can't be decoded. The record still has a key, unless the key is read from the value.
    Unreadable(String),
}

impl<'a> Decoded<'a> {
    /// `is_flagged` says that the row has a flag that marks it as deleted.
    pub(crate) fn view(&self, is_flagged: bool) -> ValueView<'a> {
        match *self {
            Self::Json(json, _) | Self::Trimmed { json, .. } | Self::Transformed { json: Some(json), .. } => {
                if is_flagged {
                    ValueView::Deleted(Some(json))
                } else {
                    ValueView::Json(json)
                }
            }
            Self::Raw | Self::Transformed { json: None, .. } => ValueView::Bytes,
            Self::Unreadable(_) => ValueView::Unreadable,
            Self::Deleted(before) => ValueView::Deleted(before),
        }
    }

    pub(crate) fn content(&self, message: &Message) -> Content {
        match self {
            Self::Json(whole, _) | Self::Trimmed { whole, .. } => Content::of_json(whole),
            Self::Transformed { content, .. } => *content,
            Self::Raw | Self::Unreadable(_) | Self::Deleted(_) => {
                Content::of_bytes(message.value.as_deref().unwrap_or_default())
            }
        }
    }
}

impl<'a> From<Decoded<'a>> for DecodedRecord<'a> {
    fn from(value: Decoded<'a>) -> Self {
        Self { index: 0, value, context: None }
    }
}

impl Record {
    pub fn identify(
        contract: &Contract,
        filter: &Filter,
        message: &Arc<Message>,
        decoded: DecodedRecord<'_>,
    ) -> Self {
        Self::identify_filtered(contract, message, decoded, filter.may_split_a_key(), |view| {
            filter.evaluate(view)
        })
    }

    /// `may_follow_filtered` says that the key's previous record may have been dropped.
    pub(crate) fn identify_filtered(
        contract: &Contract,
        message: &Arc<Message>,
        decoded: DecodedRecord<'_>,
        may_follow_filtered: bool,
        filter: impl FnOnce(&MessageView<'_>) -> FilterMatch,
    ) -> Self {
        let DecodedRecord { index, value, mut context } = decoded;
        let is_flagged = context.as_ref().is_some_and(|context| context.flagged_deleted);
        let view = MessageView::new(message, value.view(is_flagged), context.as_ref());
        let filter_match = filter(&view);
        let filtered = filter_match == FilterMatch::No;
        let body = match value {
            _ if filtered && contract.mode != Mode::Sequence => Body::Ignored,
            Decoded::Unreadable(error) if !filtered => {
                Body::Invalid { key: key_of(contract, &view).ok(), error }
            }
            value => match body_of(contract, &view, index, value, is_flagged) {
                Body::Invalid { .. } if filtered => Body::Ignored,
                body => body,
            },
        };
        let is_soft_delete = contract.soft_deletes
            && !view.is_change_log()
            && view.operation() == Some(SourceOperation::Delete);
        if let Some(reason) = reason_to_hold(contract, &view, &body) {
            context.get_or_insert_default().invalid_reason = Some(reason.into());
        }
        if is_soft_delete {
            context.get_or_insert_default().is_soft_delete = true;
        }
        if let Some(context) = &mut context {
            context.ignore_if_key_is_new = is_flagged && filter_match == FilterMatch::Unknown;
            context.may_follow_filtered = may_follow_filtered;
            context.may_restart_version =
                contract.soft_deletes && context.source.is_some() && contract.has_version_in_row();
        }
        Self {
            message: Arc::clone(message),
            index,
            body,
            context: context.map(Context::into_shared),
            filtered,
        }
    }
}

/// The reason not to apply a record that has a valid key and version.
fn reason_to_hold(contract: &Contract, view: &MessageView<'_>, body: &Body) -> Option<String> {
    let Body::Valid { change, .. } = body else { return None };
    if let Some(selector) =
        contract.key.iter().chain(&contract.id).find(|selector| view.is_placeholder(selector))
    {
        return Some(format!("the deleted row has only a placeholder at `{selector}`. {REPLICA_IDENTITY}"));
    }
    let mut selected = contract.select.iter().filter(|_| change.operation() == Operation::Upsert);
    selected.find_map(|selector| {
        Some(format!("no value at `{selector}`: {}", view.key_decoding_error(selector)?))
    })
}

fn body_of(
    contract: &Contract,
    view: &MessageView<'_>,
    index: u32,
    value: Decoded<'_>,
    is_flagged: bool,
) -> Body {
    let message = view.message;
    let is_tombstone = matches!(value, Decoded::Deleted(None));
    // The payload for the plugin, its digest, and its parsed JSON.
    let content = (!matches!(value, Decoded::Deleted(_))).then(|| value.content(message));
    let row = content.map(|content| match value {
        Decoded::Json(json, text) | Decoded::Trimmed { json, text, .. } => {
            (Payload::Json(text), content, Some(json))
        }
        Decoded::Transformed { json, payload, .. } => (payload, content, json),
        _ => (Payload::Raw(message.value.clone().unwrap_or_default()), content, None),
    });
    let is_latest = contract.mode == Mode::Latest;
    let is_delete = row.is_none() || (is_flagged && is_latest);
    let delete = |version, row: Option<(Payload, Content, _)>| Change::Delete {
        version,
        flagged_row: row.map(|(value, content, _)| (value, content)),
    };
    let change = match (version_of(contract, view, index), row) {
        (Ok(version), Some((value, content, json))) if !is_delete => {
            Ok(Change::Upsert { version, value, content, fields: Fields::of(json, &message.headers) })
        }
        (Ok(version), row) => Ok(delete(Some(version), row)),
        // A captured delete without a position has nothing else to order it by.
        (Err(VersionError::Missing(error)), _)
            if message.value.is_some() && contract.has_source_position() =>
        {
            Err(error)
        }
        (Err(VersionError::Missing(_)), row) if is_delete && is_latest => Ok(delete(None, row)),
        (Err(VersionError::Missing(error)), _) if is_tombstone => Err(format!(
            "the record is a tombstone with {error}. To drop tombstones, set `source.tombstones: ignore`"
        )),
        (Err(VersionError::Missing(error) | VersionError::Malformed(error)), _) => Err(error),
    };
    match (key_of(contract, view), change, id_of(contract, view)) {
        (Err(error), ..) => Body::Invalid { key: None, error },
        (Ok(key), Err(error), _) | (Ok(key), _, Err(error)) => Body::Invalid { key: Some(key), error },
        (Ok(key), Ok(change), Ok(id)) => Body::Valid { key, id, change },
    }
}

fn key_of(contract: &Contract, view: &MessageView<'_>) -> Result<Key, String> {
    let mut remaining = MAX_KEY_TEXT;
    let part = |selector| {
        let text = find_part(contract, view, selector).and_then(|found| bounded_text(found, &mut remaining));
        text.map_err(|reason| match view.may_be_placeholder(selector) {
            true => format!("no key at `{selector}`: {reason}. {REPLICA_IDENTITY}"),
            false => format!("no key at `{selector}`: {reason}"),
        })
    };
    Ok(Key::new(&contract.key.iter().map(part).collect::<Result<SmallVec<[_; 4]>, _>>()?))
}

fn id_of(contract: &Contract, view: &MessageView<'_>) -> Result<Option<Box<str>>, String> {
    let find = |selector| {
        let text =
            find_part(contract, view, selector).and_then(|found| bounded_text(found, &mut { MAX_KEY_TEXT }));
        text.map(Into::into).map_err(|reason| format!("no id at `{selector}`: {reason}"))
    };
    contract.id.as_ref().map(find).transpose()
}

/// Finds the id, or one part of the key.
fn find_part<'a>(
    contract: &Contract,
    view: &'a MessageView<'_>,
    selector: &Selector,
) -> Result<Found<'a>, Explanation> {
    match selector {
        Selector::Topic if contract.identifies_by_place() => {
            Ok(Found::Bytes(view.message.log.topic.as_bytes()))
        }
        _ => view.find(selector),
    }
}

/// The text of an id or of one part of a key. Subtracts the text's length from `remaining`.
fn bounded_text<'a>(found: Found<'a>, remaining: &mut usize) -> Result<Cow<'a, str>, Explanation> {
    let text = found.canonical_text()?;
    *remaining = (remaining.checked_sub(text.len()))
        .ok_or_else(|| format!("it is longer than {} MiB", MAX_KEY_TEXT >> 20))?;
    Ok(text)
}

enum VersionError {
    Missing(String),
    /// The selector found a value that isn't a version. This is an error even for a tombstone.
    Malformed(String),
}

fn version_of(contract: &Contract, view: &MessageView<'_>, index: u32) -> Result<Version, VersionError> {
    // An entry of a change log is the only record of its key. Other content at its place is then a conflict.
    if view.is_change_log() {
        return Ok(Version::from_iter([Part::Integer(contract.first.into())]));
    }
    let part = |VersionSelector { selector, kind }: &VersionSelector| {
        let explain = |reason: Cow<'_, str>| format!("no version at `{selector}`: {reason}");
        if view.is_placeholder(selector) {
            let reason = format!("the deleted row has only a placeholder there. {REPLICA_IDENTITY}");
            return Err(VersionError::Missing(explain(reason.into())));
        }
        let text = match view.find(selector).map_err(|reason| VersionError::Missing(explain(reason)))? {
            Found::Json(Json::Null) => return Err(VersionError::Missing(explain("it is null".into()))),
            Found::Instant(instant) => return Ok(Part::Timestamp(instant)),
            Found::Integer(offset) if *kind == PartKind::Position => {
                return Ok(Part::Position(Position {
                    log: view.message.log.id,
                    coordinates: [offset, index.into(), 0],
                }));
            }
            Found::Position(position) => return Ok(Part::Source(Box::new(*position))),
            found => found.canonical_text(),
        };
        let parse = |text: Cow<'_, str>| {
            if *kind == PartKind::Timestamp && contract.zones.are_set() {
                let local = if view.is_local_time(selector) { text.trim_end_matches('Z') } else { &text };
                if let Some(instant) = contract.zones.instant(local)? {
                    return Ok(Part::Timestamp(instant));
                }
            }
            parse_part(*kind, &text)
        };
        text.and_then(parse).map_err(|reason| VersionError::Malformed(explain(reason)))
    };
    let version: Version = contract.version.iter().map(part).collect::<Result<_, _>>()?;
    match version.0[..] {
        [Part::Integer(number)] if contract.mode == Mode::Sequence && number < contract.first.into() => {
            Err(VersionError::Malformed(format!(
                "version {number} is below the sequence's `first`, {}",
                contract.first
            )))
        }
        _ => Ok(version),
    }
}

/// Parses one part of a version from its canonical text.
pub fn parse_part(kind: PartKind, text: &str) -> Result<Part, Explanation> {
    let expected = match kind {
        PartKind::Text if text.len() <= MAX_VERSION_TEXT => return Ok(Part::Text(text.to_owned())),
        PartKind::Text => return Err(format!("it is longer than {MAX_VERSION_TEXT} bytes").into()),
        PartKind::Timestamp => match text.parse() {
            Ok(instant) => return Ok(Part::Timestamp(instant)),
            Err(_) => {
                "an RFC 3339 timestamp with an offset, such as 2026-03-01T10:00:00Z; for local times, set `source.time_zone`"
            }
        },
        PartKind::Integer | PartKind::Position => match text.parse::<i128>() {
            Ok(number) if number.unsigned_abs() < 10_u128.pow(38) => return Ok(Part::Integer(number)),
            _ => "an integer of at most 38 digits; for other versions add `as timestamp` or `as text`",
        },
    };
    Err(format!("{} is not {expected}", quote(text)).into())
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering;

    use super::*;
    use crate::fixtures::{contract, identify, message};
    use crate::record::message::Header;
    use crate::sql::Value;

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
    fn invalid_records_give_the_reason() {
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
            Body::Valid { change: Change::Delete { version: Some(_), .. }, .. }
        ));
        assert!(matches!(
            tombstone(r#"{"id":1}"#),
            Body::Valid { change: Change::Delete { version: None, .. }, .. }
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
