//! Parses Kafka Connect's JSON: a `payload` beside its `schema`, or with `schemas.enable=false` the payload alone.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use keylane_core::record::context::Types;
use keylane_core::value::json::Json;
use keylane_core::value::types::Type;
use parking_lot::Mutex;

use super::shape::{Shape, declared, type_of};
use crate::document::connect::is_envelope;
use crate::document::writer::JsonWriter;
use crate::document::{Document, DocumentTypes};
use crate::reader::Parser;

/// The limits on the number of cached schemas, and on their total size.
const MAX_CACHED: usize = 1_024;
const MAX_CACHED_BYTES: usize = 16 << 20;

/// A schema is many times larger than its payload, and is the same from message to message. So if a message starts
/// with the same bytes as an earlier one, only its payload is parsed.
pub(super) struct ConnectParser {
    format: &'static str,
    /// The most recently used schema is first.
    cache: Mutex<VecDeque<Arc<CachedSchema>>>,
}

struct CachedSchema {
    /// A message's text up to its payload, which is its last field.
    prefix: Box<[u8]>,
    shape: Shape,
    types: DocumentTypes,
}

impl Parser for ConnectParser {
    fn parse<'a>(&self, bytes: &'a Bytes, converted: &'a mut Bytes) -> Result<Document<'a>, String> {
        if let Some(cached) = self.lookup(bytes)
            && let Some(text) = bytes[cached.prefix.len()..].strip_suffix(b"}")
            && let Ok(payload) = Json::parse(text)
        {
            return cached.convert(payload, bytes, converted);
        }
        let document = Document::parse(bytes, DocumentTypes::new(Types::Schemaless(self.format)))?;
        if !is_envelope(&document.json) {
            return Ok(document);
        }
        let [(_, payload), (_, schema)] = document.json.fields() else { return Ok(document) };
        let types = match schema {
            Json::Null => document.types.clone(),
            _ => {
                let mut records = Vec::new();
                let root = Type { declared: declared(schema), ..type_of(schema, &mut records) };
                DocumentTypes::new(Types::Logical(root, records.into()))
            }
        };
        let prefix = match payload {
            Json::Object { text, .. } => {
                bytes.strip_suffix(b"}").and_then(|rest| rest.strip_suffix(text.as_bytes()))
            }
            _ => None,
        };
        // If the payload isn't the last field, the schema could end in the same bytes by chance.
        let prefix = prefix.filter(|prefix| prefix.ends_with(br#","payload":"#)).unwrap_or_default();
        let cached = Arc::new(CachedSchema { prefix: prefix.into(), shape: Shape::of(schema), types });
        if !prefix.is_empty() {
            self.insert(&cached);
        }
        cached.convert(payload.clone(), bytes, converted)
    }
}

impl ConnectParser {
    pub fn new(format: &'static str) -> Self {
        Self { format, cache: Mutex::default() }
    }

    fn lookup(&self, bytes: &[u8]) -> Option<Arc<CachedSchema>> {
        let mut cache = self.cache.lock();
        let index = cache.iter().position(|cached| bytes.starts_with(&cached.prefix))?;
        let cached = cache.remove(index)?;
        cache.push_front(Arc::clone(&cached));
        Some(cached)
    }

    fn insert(&self, cached: &Arc<CachedSchema>) {
        let mut cache = self.cache.lock();
        let mut bytes = 0;
        cache.push_front(Arc::clone(cached));
        cache.truncate(MAX_CACHED);
        cache.retain(|cached| {
            bytes += cached.prefix.len();
            bytes <= MAX_CACHED_BYTES
        });
    }
}

impl CachedSchema {
    fn convert<'a>(
        &self,
        payload: Json<'a>,
        bytes: &Bytes,
        converted: &'a mut Bytes,
    ) -> Result<Document<'a>, String> {
        let types = self.types.clone();
        if let (Shape::Plain, Json::Object { text, .. }) = (&self.shape, &payload) {
            return Ok(Document { text: bytes.slice_ref(text.as_bytes()), json: payload, types });
        }
        let mut out = JsonWriter::new(bytes.len() - self.prefix.len());
        self.shape
            .write(&payload, &mut out)
            .map_err(|reason| format!("not valid for its schema: {reason}"))?;
        *converted = out.finish();
        Document::parse(converted, types)
    }
}
