//! Confluent's wire format: how a key or a value names its schema.

use std::borrow::Cow;
use std::fmt;

use apache_avro::Uuid;
use keylane_core::Message;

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

/// A schema to ask a registry for. Each of a registry's contexts has numbers of its own, and the subject picks one.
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
    /// `bytes` are the message's key or value. The schema is named in a header, or else at their front.
    pub fn of(message: &Message, side: Side, bytes: &'a [u8]) -> Option<Self> {
        let (header, suffix) = match side {
            Side::Key => ("__key_schema_id", "-key"),
            Side::Value => ("__value_schema_id", "-value"),
        };
        let (id, body) = match message.header(header).and_then(|header| split_id(header.value.as_deref()?)) {
            Some((id, [])) => (id, Cow::Borrowed(bytes)),
            // Protobuf's place among its schema's messages follows the id.
            Some((id, indexes)) => (id, Cow::Owned([indexes, bytes].concat())),
            // A key of plain bytes may well start with a one.
            None if side == Side::Key && !has_prefix(bytes) => return None,
            None => split_id(bytes).map(|(id, body)| (id, Cow::Borrowed(body)))?,
        };
        Some(Self { request: SchemaRequest { id, subject: [&message.log.topic, suffix].concat() }, body })
    }
}

/// Whether `bytes` start with a zero, which no text does, and a schema's number.
pub(crate) fn has_prefix(bytes: &[u8]) -> bool {
    matches!(split_id(bytes), Some((SchemaId::Number(_), _)))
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
