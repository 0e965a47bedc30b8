//! How a format's bytes become a document.

use bytes::Bytes;

use crate::document::{Document, DocumentTypes};

pub(crate) struct Encoding {
    pub framing: Framing,
    /// The types of registry schema that a frame may name.
    pub schema_types: &'static [&'static str],
    /// Creates the parser for bytes that have no frame. The argument is the format's name.
    pub parser: fn(&'static str) -> Box<dyn Parser>,
    /// The producer has no types beyond JSON's. A key without a frame is then used as it is.
    pub is_untyped: bool,
    /// Keys and tombstones may be wrapped in Kafka Connect's JSON envelope too.
    pub has_connect_envelope: bool,
}

impl Encoding {
    /// JSON text that never has a frame.
    pub const JSON: Self = Self {
        framing: Framing::Never,
        schema_types: &[],
        parser: |_| Box::new(JsonParser),
        is_untyped: false,
        has_connect_envelope: false,
    };
}

/// Whether a key or a value is in Confluent's wire format, whose frame names a schema in a registry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    Never,
    /// A frame is recognised only if the pipeline has a registry.
    WithRegistry,
    Optional,
    Required,
}

pub(crate) trait Parser: Send + Sync {
    /// If `bytes` are not plain JSON, the parser writes JSON to `converted`, and the document borrows from there. An
    /// error completes the sentence "the value is …".
    fn parse<'a>(&self, bytes: &'a Bytes, converted: &'a mut Bytes) -> Result<Document<'a>, String>;
}

struct JsonParser;

impl Parser for JsonParser {
    fn parse<'a>(&self, bytes: &'a Bytes, _: &'a mut Bytes) -> Result<Document<'a>, String> {
        Document::parse(bytes, DocumentTypes::default())
    }
}
