//! Evaluates selectors on a message.

use std::borrow::Cow;
use std::cell::OnceCell;

use jiff::Timestamp;

use crate::Message;
use crate::contract::selector::{Selector, SourceField};
use crate::record::context::{Context, Source, SourceOperation, Transformed};
use crate::record::position::SourcePosition;
use crate::sql::Value;
use crate::value::json::{Json, JsonError};

/// The reason that a selector found nothing usable.
pub(crate) type Explanation = Cow<'static, str>;

/// What a selector found.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Found<'a> {
    Json(&'a Json<'a>),
    Bytes(&'a [u8]),
    Integer(i64),
    Instant(Timestamp),
    PrimaryKey {
        source: &'a Source,
        /// What names the row in the guard.
        key: &'a [(String, String)],
        /// The same columns after the steps.
        columns: &'a [(String, String)],
    },
    Position(&'a SourcePosition),
}

impl<'a> Found<'a> {
    /// One spelling for each scalar, so that `42`, `42.0` and `"42"` are the same.
    pub(crate) fn canonical_text(self) -> Result<Cow<'a, str>, Explanation> {
        match self {
            Self::Json(json) => json.canonical_text(),
            Self::Bytes(bytes) => {
                std::str::from_utf8(bytes).map(Cow::Borrowed).map_err(|_| "it is not UTF-8 text".into())
            }
            Self::Integer(number) => Ok(number.to_string().into()),
            Self::Instant(instant) => Ok(instant.to_string().into()),
            Self::PrimaryKey { source, key, .. } => Ok(source.name_row(key).into()),
            Self::Position(position) => Ok(position.to_string().into()),
        }
    }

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
            Self::PrimaryKey { columns, .. } => {
                Value::Json(columns.iter().cloned().collect::<serde_json::Value>().to_string())
            }
            Self::Position(position) => Value::Text(position.to_string()),
        }
    }
}

/// What the selector `value` reads.
#[derive(Clone, Copy)]
pub(crate) enum ValueView<'a> {
    Json(&'a Json<'a>),
    /// The message's bytes, which have no fields.
    Bytes,
    /// The bytes of a message that can't be decoded.
    Unreadable,
    /// A delete, with the old row if that is known.
    Deleted(Option<&'a Json<'a>>),
}

/// A message and its decoded parts, for selectors to read.
pub(crate) struct MessageView<'a> {
    pub message: &'a Message,
    value: ValueView<'a>,
    context: Option<&'a Context>,
    key: OnceCell<Option<Result<Json<'a>, JsonError>>>,
    key_fields: OnceCell<Option<Json<'a>>>,
    envelope: OnceCell<Option<Json<'a>>>,
}

impl<'a> MessageView<'a> {
    pub fn new(message: &'a Message, value: ValueView<'a>, context: Option<&'a Context>) -> Self {
        Self {
            message,
            value,
            context,
            key: OnceCell::new(),
            key_fields: OnceCell::new(),
            envelope: OnceCell::new(),
        }
    }

    pub fn find(&self, selector: &Selector) -> Result<Found<'_>, Explanation> {
        let message = self.message;
        let found = match selector {
            Selector::Key(path) if path.is_empty() => match self.decoded_key()? {
                None => message.key.as_deref().map(Found::Bytes),
                Some(text) => Some(match self.key_json()? {
                    Json::Array { .. } | Json::Object { .. } => Found::Bytes(text),
                    scalar => Found::Json(scalar),
                }),
            },
            Selector::Key(path) => self.key_json()?.get(path).map(Found::Json),
            Selector::Value(path) => match self.value {
                ValueView::Json(json) => json.get(path).map(Found::Json),
                ValueView::Bytes | ValueView::Unreadable => {
                    message.value.as_deref().filter(|_| path.is_empty()).map(Found::Bytes)
                }
                ValueView::Deleted(before) => return self.find_in_delete(before, path),
            },
            Selector::Header(name) => {
                let last = message.header(name);
                last.map(|header| header.value.as_deref().map_or(Found::Json(&Json::Null), Found::Bytes))
            }
            Selector::Topic => Some(Found::Bytes(Context::topic(self.context, message).as_bytes())),
            Selector::Partition => Some(Found::Integer(message.log.partition.into())),
            Selector::Offset => Some(Found::Integer(message.offset.0)),
            Selector::Timestamp => message
                .timestamp
                .and_then(|millis| Timestamp::from_millisecond(millis).ok())
                .map(Found::Instant),
            Selector::Source(field) => self.find_in_source(*field)?,
            Selector::Envelope(path) => {
                let envelope =
                    self.envelope.get_or_init(|| Json::parse(&self.context?.envelope.as_ref()?.json).ok());
                envelope.as_ref().and_then(|envelope| envelope.get(path)).map(Found::Json)
            }
        };
        found.ok_or_else(|| "the message doesn't have it".into())
    }

    /// Whether `selector` may find nothing only because the message is a delete or can't be decoded.
    pub fn may_be_unknown(&self, selector: &Selector) -> bool {
        let reads_value =
            matches!(selector, Selector::Value(_) | Selector::Source(_) | Selector::Envelope(_));
        (reads_value && !matches!(self.value, ValueView::Json(_)))
            || (matches!(selector, Selector::Key(_)) && self.decoded_key().is_err())
    }

    /// Whether `selector` reads a column of a deleted row whose value the connector may have made up.
    pub fn may_be_placeholder(&self, selector: &Selector) -> bool {
        let Some((column, context)) = selector.value_field().zip(self.context) else { return false };
        matches!(self.value, ValueView::Deleted(_))
            && context.placeholders.columns.iter().any(|name| name == column)
    }

    /// Like [`Self::may_be_placeholder`], but only if no other column of the row has a real value.
    pub fn is_placeholder(&self, selector: &Selector) -> bool {
        self.may_be_placeholder(selector)
            && self.context.is_some_and(|context| context.placeholders.fill_the_row)
    }

    /// The decoding error, if `selector` reads a Kafka key that is present but can't be decoded.
    pub fn key_decoding_error(&self, selector: &Selector) -> Option<Explanation> {
        match selector {
            Selector::Key(path) if path.is_empty() => self.decoded_key().err(),
            Selector::Source(SourceField::Key) => self.decoded_key().err(),
            Selector::Key(_) if self.message.key.is_some() => self.key_json().err(),
            _ => None,
        }
    }

    fn find_in_delete(
        &self,
        before: Option<&'a Json<'a>>,
        path: &[String],
    ) -> Result<Found<'_>, Explanation> {
        let in_row = before.and_then(|row| row.get(path)).filter(|field| **field != Json::Null);
        if in_row.is_none() {
            self.decoded_key()?;
        }
        in_row.or_else(|| self.in_key(path)).map(Found::Json).ok_or(match before {
            Some(_) => "neither the deleted row nor the Kafka key has that field".into(),
            None => "a tombstone has no value, and its Kafka key is not a JSON object with that field".into(),
        })
    }

    /// The steps change the fields that a delete takes from its key, as they would change those of its row.
    fn in_key(&self, path: &[String]) -> Option<&Json<'a>> {
        match self.transformed().and_then(|transformed| transformed.key_fields.as_ref()) {
            Some(text) if !path.is_empty() => {
                self.key_fields.get_or_init(|| Json::parse(text).ok()).as_ref()?.get(path)
            }
            _ => self.key_json().ok()?.get(path),
        }
    }

    fn transformed(&self) -> Option<&'a Transformed> {
        self.context?.transformed.as_deref()
    }

    /// Whether the schema says that `selector` reads a local time.
    pub fn is_local_time(&self, selector: &Selector) -> bool {
        self.context.is_some_and(|context| context.type_of(selector).is_some_and(|kind| kind.is_local))
    }

    pub fn is_change_log(&self) -> bool {
        self.context.is_some_and(|context| context.is_change_log)
    }

    pub fn operation(&self) -> Option<SourceOperation> {
        let captured = self.context.and_then(|context| context.operation);
        match self.value {
            ValueView::Deleted(_) => Some(SourceOperation::Delete),
            _ if self.context.is_some_and(|context| context.flagged_deleted) => Some(SourceOperation::Delete),
            ValueView::Unreadable => captured,
            ValueView::Json(_) | ValueView::Bytes => captured.or(Some(SourceOperation::Upsert)),
        }
    }

    fn find_in_source(&self, field: SourceField) -> Result<Option<Found<'a>>, Explanation> {
        let name = |name: &'a String| Found::Bytes(name.as_bytes());
        Ok(match (field, self.context.and_then(|context| context.source.as_ref())) {
            (SourceField::Operation, _) => {
                self.operation().map(|operation| Found::Bytes(operation.name().as_bytes()))
            }
            (_, None) => None,
            (SourceField::Database, Some(source)) => source.database.as_ref().map(name),
            (SourceField::Schema, Some(source)) => source.schema.as_ref().map(name),
            (SourceField::Table, Some(source)) => Some(name(&source.table)),
            (SourceField::Key, Some(source)) => {
                let key = source.key.as_ref().map_err(Clone::clone)?;
                let changed = self.transformed().and_then(|transformed| transformed.primary_key.as_ref());
                Some(Found::PrimaryKey { source, key, columns: changed.unwrap_or(key) })
            }
            (SourceField::Position, Some(source)) => {
                Some(Found::Position(source.position.as_ref().map_err(|reason| *reason)?))
            }
        })
    }

    fn decoded_key(&self) -> Result<Option<&'a [u8]>, Explanation> {
        match self.context.and_then(|context| context.key.as_ref()) {
            Some(Err(reason)) => Err(format!("the Kafka key is {reason}").into()),
            Some(Ok(text)) => Ok(Some(text)),
            None => Ok(None),
        }
    }

    pub fn key_json(&self) -> Result<&Json<'a>, Explanation> {
        let text = self.decoded_key()?.or(self.message.key.as_deref());
        match self.key.get_or_init(|| text.map(Json::parse)) {
            Some(Ok(json)) => Ok(json),
            Some(Err(error)) => Err(format!("the Kafka key is {error}").into()),
            None => Err("the message has no Kafka key".into()),
        }
    }
}
