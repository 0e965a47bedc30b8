//! Confluent's wire format: how a key or a value names its schema.

use std::borrow::Cow;
use std::fmt;

use apache_avro::Uuid;
use keylane_core::Message;
use keylane_core::value::json::Json;

/// A registry's name for a schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    Number(u32),
    Guid(u128),
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => Uuid::from_u128(*guid).fmt(f),
        }
    }
}

/// A schema to fetch from a registry. Each registry context has its own ids, and the subject selects the context.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SchemaRequest {
    pub id: SchemaId,
    pub subject: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Key,
    Value,
}

pub(crate) struct Frame<'a> {
    pub request: SchemaRequest,
    pub body: Cow<'a, [u8]>,
}

impl<'a> Frame<'a> {
    /// `bytes` are the message's key or value. The schema is named in a header, or else in a prefix of `bytes`.
    pub fn of(message: &Message, side: Side, bytes: &'a [u8]) -> Option<Self> {
        let (header, suffix) = match side {
            Side::Key => ("__key_schema_id", "-key"),
            Side::Value => ("__value_schema_id", "-value"),
        };
        let (id, body) = match message.header(header).and_then(|header| split_id(header.value.as_deref()?)) {
            Some((id, [])) => (id, Cow::Borrowed(bytes)),
            // For Protobuf, the id is followed by the indexes of the message type within the schema.
            Some((id, indexes)) => (id, Cow::Owned([indexes, bytes].concat())),
            // A binary key may start with the byte 1 by chance, so a key's prefix is never read as a GUID.
            None if side == Side::Key && !has_schema_id_prefix(bytes) => return None,
            None => split_id(bytes).map(|(id, body)| (id, Cow::Borrowed(body)))?,
        };
        Some(Self { request: SchemaRequest { id, subject: [&message.log.topic, suffix].concat() }, body })
    }
}

/// Whether `bytes` start with a zero byte, which no text does, followed by a schema's number.
pub(crate) fn has_schema_id_prefix(bytes: &[u8]) -> bool {
    matches!(split_id(bytes), Some((SchemaId::Number(_), _)))
}

/// Says what `bytes` are, given that they have no frame.
pub(super) fn describe_unframed(bytes: &[u8]) -> &'static str {
    match bytes {
        [b'O', b'b', b'j', 1, ..] => "it is an Avro container file, which carries its own schema",
        _ if Json::parse(bytes).is_ok() => "it is JSON",
        _ => "it doesn't start with a zero byte and a schema id",
    }
}

fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => {
            rest.split_first_chunk().map(|(id, body)| (SchemaId::Number(u32::from_be_bytes(*id)), body))
        }
        (1, rest) => {
            rest.split_first_chunk().map(|(id, body)| (SchemaId::Guid(u128::from_be_bytes(*id)), body))
        }
        _ => None,
    }
}
