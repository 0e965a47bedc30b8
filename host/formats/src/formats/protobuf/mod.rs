//! `protobuf`: Protobuf in Confluent's wire format.

mod schema;
mod to_json;
mod types;

use self::schema::ProtobufSchema;
use crate::reader::{Encoding, Framing, SchemaType};
use crate::spec::Spec;

pub(super) const SCHEMA_TYPE: &str = "PROTOBUF";

pub(super) const SPEC: Spec = Spec {
    key_names: &["protobuf"],
    encoding: Encoding { framing: Framing::Required, schema_types: &[SCHEMA_TYPE], ..Encoding::JSON },
    schema_type: Some(SchemaType {
        id: SCHEMA_TYPE,
        title: "Protobuf",
        format: "protobuf",
        compile: |schema| Ok(Box::new(ProtobufSchema::new(schema)?)),
    }),
    ..Spec::new("protobuf")
};
