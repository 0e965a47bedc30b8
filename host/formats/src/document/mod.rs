//! A key or a value as plain JSON, whatever its encoding was.

pub(crate) mod connect;
pub(crate) mod declared;
pub(crate) mod logical;
pub(crate) mod writer;

use bytes::Bytes;
use keylane_core::record::context::Types;
use keylane_core::value::json::Json;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(crate) struct Document<'a> {
    pub json: Json<'a>,
    pub text: Bytes,
    pub types: DocumentTypes,
}

/// The logical types in a document.
#[derive(Clone, Default)]
pub(crate) struct DocumentTypes {
    pub root: Types,
    /// The types of the field `after`, where Debezium has the row.
    pub row: Types,
}

impl DocumentTypes {
    pub fn new(root: Types) -> Self {
        Self { row: root.of_field("after"), root }
    }
}

impl<'a> Document<'a> {
    pub fn parse(text: &'a Bytes, types: DocumentTypes) -> Result<Self, String> {
        let unmarked = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let json = Json::parse(unmarked).map_err(|error| error.to_string())?;
        Ok(Self { json, text: text.slice_ref(unmarked), types })
    }

    /// The text of an object in this document.
    pub fn text_of(&self, part: &Json<'_>) -> Option<Bytes> {
        if let Json::Object { text, .. } = part { Some(self.text.slice_ref(text.as_bytes())) } else { None }
    }
}
