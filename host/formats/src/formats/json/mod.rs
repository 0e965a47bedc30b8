//! `json`: each value is one JSON document. With a registry, it may be in Confluent's wire format too.

use bytes::Bytes;

use crate::document::DocumentTypes;
use crate::reader::{CompiledSchema, Encoding, Framing, SchemaType};
use crate::spec::Spec;

pub(super) const SCHEMA_TYPE: &str = "JSON";

pub(super) const SPEC: Spec = Spec {
    key_names: &["json"],
    encoding: Encoding {
        framing: Framing::WithRegistry,
        schema_types: &[SCHEMA_TYPE],
        is_untyped: true,
        ..Encoding::JSON
    },
    schema_type: Some(SchemaType {
        id: SCHEMA_TYPE,
        title: "JSON",
        format: "json",
        compile: |_| Ok(Box::new(JsonSchema)),
    }),
    ..Spec::new("json")
};

/// A JSON Schema is not needed to read a document, and keylane does not validate against it.
struct JsonSchema;

impl CompiledSchema for JsonSchema {
    fn read(&self, body: &[u8]) -> Result<(Bytes, Option<DocumentTypes>), String> {
        Ok((Bytes::copy_from_slice(body), None))
    }
}
