//! A key or a value as plain JSON, whatever its encoding.

use bytes::Bytes;
use keylane_core::record::context::Types;
use keylane_core::value::json::Json;

use crate::connect::ConnectReader;
use crate::frame::{Frame, SchemaRequest};
use crate::schemas::Schemas;
use crate::{Format, sniff};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) struct Document<'a> {
    pub json: Json<'a>,
    pub text: Bytes,
    pub typing: Typing,
}

/// The logical types in a document.
#[derive(Clone, Default)]
pub(crate) struct Typing {
    pub own: Types,
    /// Those of its field `after`, where Debezium has the row.
    pub row: Types,
}

impl Typing {
    /// Of JSON that says nothing of its types.
    pub fn without_schema(format: Format) -> Self {
        let types = if format == Format::Json { Types::Plain } else { Types::Schemaless(format.name()) };
        Self { own: types.clone(), row: types }
    }
}

pub(crate) enum Unreadable {
    /// What it is, as in "the value is …".
    Bad(String),
    Wants(SchemaRequest),
}

impl From<String> for Unreadable {
    fn from(why: String) -> Self {
        Self::Bad(why)
    }
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a Bytes, typing: Typing) -> Result<Self, String> {
        let within = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let json = Json::parse(within).map_err(|error| error.to_string())?;
        Ok(Self { json, text: text.slice_ref(within), typing })
    }

    /// The text of an object in it.
    pub fn text_of(&self, part: &Json<'_>) -> Option<Bytes> {
        if let Json::Object { text, .. } = part { Some(self.text.slice_ref(text.as_bytes())) } else { None }
    }
}

/// It keeps the schemas that it has met.
#[derive(Default)]
pub(crate) struct Reader {
    connect: ConnectReader,
    pub schemas: Schemas,
}

impl Reader {
    /// Where `bytes` aren't plain JSON already, that is left in `rewritten`.
    pub fn read<'a>(
        &self,
        format: Format,
        bytes: &'a Bytes,
        frame: Option<&Frame<'_>>,
        rewritten: &'a mut Bytes,
    ) -> Result<Document<'a>, Unreadable> {
        Ok(match (format, frame) {
            (_, Some(frame)) => {
                let (text, typing) = self.schemas.read(frame, format)?;
                *rewritten = text;
                Document::parse(rewritten, typing)?
            }
            (Format::Avro | Format::Protobuf, None) => {
                return Err(format!("not in Confluent's wire format: {}", sniff::unframed(bytes)).into());
            }
            // Some producers write this where they mean a tombstone, but a guess would delete a row.
            _ if bytes.is_empty() => {
                return Err("empty, which is neither JSON nor a tombstone".to_owned().into());
            }
            (Format::ConnectJson | Format::Debezium, _) => self.connect.read(format, bytes, rewritten)?,
            _ => Document::parse(bytes, Typing::default())?,
        })
    }
}
