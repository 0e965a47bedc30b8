//! Reads a message's key and value as documents.

mod encoding;
mod frame;
mod key;
mod schemas;
mod warnings;

use std::sync::Arc;

use bytes::Bytes;
use keylane_core::contract::filter::Filter;
use keylane_core::contract::identify::DecodedRecord;
use keylane_core::contract::selector::{Selector, SourceField};
use keylane_core::record::context::Types;
use keylane_core::transform::{Plan, Step};
use keylane_core::{Contract, Message, Record};

pub(crate) use self::encoding::{Encoding, Framing, Parser};
pub(crate) use self::frame::{Frame, Side, has_schema_id_prefix};
pub use self::frame::{SchemaId, SchemaRequest};
pub(crate) use self::key::DecodedKey;
use self::schemas::SchemaCache;
pub(crate) use self::schemas::{CompiledSchema, SchemaType};
pub use self::schemas::{Schema, SchemaText};
pub use self::warnings::SourceWarning;
use self::warnings::Warnings;
use crate::document::{Document, DocumentTypes};

pub(crate) enum ReadError {
    /// Completes the sentence "the value is …".
    Invalid(String),
    /// The message can be read once this schema has been fetched.
    NeedsSchema(SchemaRequest),
}

impl From<String> for ReadError {
    fn from(reason: String) -> Self {
        Self::Invalid(reason)
    }
}

impl From<SchemaRequest> for ReadError {
    fn from(request: SchemaRequest) -> Self {
        Self::NeedsSchema(request)
    }
}

/// The encoding of a pipeline's keys or of its values, with a parser for it.
pub(crate) struct Codec {
    format: &'static str,
    encoding: &'static Encoding,
    parser: Box<dyn Parser>,
}

impl Codec {
    pub fn new(format: &'static str, encoding: &'static Encoding) -> Self {
        Self { format, encoding, parser: (encoding.parser)(format) }
    }

    /// The types of a document whose schema doesn't give any.
    fn default_types(&self) -> DocumentTypes {
        DocumentTypes::new(if self.encoding.is_untyped {
            Types::Plain
        } else {
            Types::Schemaless(self.format)
        })
    }
}

/// The state for reading one pipeline's messages. It works in the same way for all formats.
pub(crate) struct Reader {
    pub contract: Contract,
    pub filter: Filter,
    pub plan: Plan,
    /// Whether any selector is `source.key`.
    pub reads_primary_key: bool,
    /// Whether any selector is `envelope.…`.
    pub reads_envelope: bool,
    pub has_registry: bool,
    /// `source.deletes: rewrite`.
    pub rewrites_deletes: bool,
    /// `source.delete_flag: keep`.
    pub keeps_delete_flag: bool,
    /// `source.envelopes: keep`.
    pub keeps_envelopes: bool,
    /// `source.key_field`.
    pub key_field: Option<String>,
    pub schemas: SchemaCache,
    pub warnings: Warnings,
    value: Codec,
    /// From `source.key_format`.
    key: Option<Codec>,
}

impl Reader {
    pub fn new(contract: Contract, filter: Filter, plan: Plan, value: Codec, key: Option<Codec>) -> Self {
        let mut reader = Self {
            contract,
            filter,
            plan,
            reads_primary_key: false,
            has_registry: false,
            reads_envelope: false,
            rewrites_deletes: false,
            keeps_delete_flag: false,
            keeps_envelopes: false,
            key_field: None,
            schemas: SchemaCache::default(),
            warnings: Warnings::default(),
            value,
            key,
        };
        let reads_primary_key =
            reader.selectors().any(|selector| *selector == Selector::Source(SourceField::Key));
        reader.reads_primary_key = reads_primary_key;
        let reads_envelope = reader.selectors().any(|selector| matches!(selector, Selector::Envelope(_)));
        reader.reads_envelope = reads_envelope;
        reader
    }

    /// All selectors of the contract, of the filter and of the steps.
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let of_steps = self.plan.transform().steps.iter().flat_map(Step::selectors);
        self.contract
            .identifying()
            .chain(&self.contract.select)
            .chain(self.filter.selectors())
            .chain(of_steps)
    }

    /// What the filter and the `filter` steps read of a message as it was sent.
    pub fn filtered(&self) -> impl Iterator<Item = &Selector> {
        self.filter.selectors().chain(&self.plan.sent().filtered)
    }

    /// `bytes` are the message's value. If they are not plain JSON, the document borrows from `converted`.
    pub fn read_value<'a>(
        &self,
        message: &Message,
        bytes: &'a Bytes,
        converted: &'a mut Bytes,
    ) -> Result<Document<'a>, ReadError> {
        let frame = self.frame(&self.value, message, Side::Value, bytes);
        self.read(&self.value, bytes, frame.as_ref(), converted)
    }

    pub fn read_key(&self, message: &Message) -> Result<DecodedKey, SchemaRequest> {
        let Some(bytes) = &message.key else { return Ok(DecodedKey::default()) };
        let key = self.decode_key(message, bytes)?;
        Ok(match &self.key_field {
            Some(name) => key.into_field(name, bytes),
            None => key,
        })
    }

    fn decode_key(&self, message: &Message, bytes: &Bytes) -> Result<DecodedKey, SchemaRequest> {
        let codec = self.key.as_ref().unwrap_or(&self.value);
        let frame = self.frame(codec, message, Side::Key, bytes);
        let is_encoded = match self.key {
            _ if frame.is_some() => true,
            Some(_) => !codec.encoding.is_untyped,
            None => codec.encoding.has_connect_envelope && bytes.starts_with(b"{"),
        };
        if !is_encoded {
            return Ok(DecodedKey::default());
        }
        match self.read(codec, bytes, frame.as_ref(), &mut Bytes::new()) {
            Ok(document) => Ok(DecodedKey { json: Some(Ok(document.text)), types: document.types.root }),
            Err(ReadError::Invalid(reason)) => {
                Ok(DecodedKey { json: Some(Err(reason)), types: Types::Plain })
            }
            Err(ReadError::NeedsSchema(request)) => Err(request),
        }
    }

    /// The Kafka key as text, which is JSON if the key has fields. `None` if the key is missing or can't be decoded.
    pub fn key_text(&self, message: &Message) -> Result<Option<Bytes>, SchemaRequest> {
        Ok(self.read_key(message)?.json.map_or_else(|| message.key.clone(), Result::ok))
    }

    /// A text that contains the value's schema: the schema from the registry, or else the value itself.
    pub fn schema_text(&self, message: &Message) -> Option<Bytes> {
        let bytes = message.value.as_ref()?;
        match self.frame(&self.value, message, Side::Value, bytes) {
            Some(frame) => self.schemas.text(&frame.request),
            None => Some(bytes.clone()),
        }
    }

    pub fn reads_framed_values(&self) -> bool {
        self.reads_frames(&self.value)
    }

    /// Applies the filter, the steps and the contract.
    pub fn identify(&self, message: &Arc<Message>, decoded: DecodedRecord<'_>) -> Record {
        self.plan.identify(&self.contract, &self.filter, message, decoded)
    }

    fn read<'a>(
        &self,
        codec: &Codec,
        bytes: &'a Bytes,
        frame: Option<&Frame<'_>>,
        converted: &'a mut Bytes,
    ) -> Result<Document<'a>, ReadError> {
        let document = match frame {
            Some(frame) => {
                let (text, types) = self.schemas.read(frame, codec.encoding.schema_types)?;
                *converted = text;
                Document::parse(converted, types.unwrap_or_else(|| codec.default_types()))
            }
            None if codec.encoding.framing == Framing::Required => {
                Err(format!("not in Confluent's wire format: {}", frame::describe_unframed(bytes)))
            }
            // Some producers write an empty value where they mean a tombstone, but a wrong guess would delete a row.
            None if bytes.is_empty() => Err("empty, which is neither JSON nor a tombstone".to_owned()),
            None => codec.parser.parse(bytes, converted),
        };
        Ok(document?)
    }

    fn reads_frames(&self, codec: &Codec) -> bool {
        match codec.encoding.framing {
            Framing::Never => false,
            Framing::WithRegistry => self.has_registry,
            Framing::Optional | Framing::Required => true,
        }
    }

    fn frame<'a>(&self, codec: &Codec, message: &Message, side: Side, bytes: &'a [u8]) -> Option<Frame<'a>> {
        self.reads_frames(codec).then(|| Frame::of(message, side, bytes))?
    }
}
