//! `avro`: Avro in Confluent's wire format.

mod declared;
mod library;
mod schema;
mod shapes;

use self::schema::AvroSchema;
use crate::reader::{Encoding, Framing, SchemaType};
use crate::spec::Spec;

pub(super) const SCHEMA_TYPE: &str = "AVRO";

pub(super) const SPEC: Spec = Spec {
    key_names: &["avro"],
    encoding: Encoding { framing: Framing::Required, schema_types: &[SCHEMA_TYPE], ..Encoding::JSON },
    schema_type: Some(SchemaType {
        id: SCHEMA_TYPE,
        title: "Avro",
        format: "avro",
        compile: |schema| Ok(Box::new(AvroSchema::new(&schema)?)),
    }),
    ..Spec::new("avro")
};
