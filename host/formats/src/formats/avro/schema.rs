//! Reads Avro values. `apache-avro` decodes the bytes, using the schema without its logical types. [`Shapes`] applies
//! those, because the crate drops the ones that only Kafka Connect names, such as Debezium's.

use std::collections::HashMap;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use bytes::Bytes;
use serde_json::Value as Node;

use super::declared;
use super::library::configure;
use super::shapes::{Shape, Shapes};
use crate::document::DocumentTypes;
use crate::document::writer::JsonWriter;
use crate::reader::{CompiledSchema, Schema};

#[ouroboros::self_referencing]
struct Decoding {
    /// The writer's schema comes last, after its references.
    schemas: Vec<apache_avro::Schema>,
    #[borrows(schemas)]
    #[covariant]
    reader: GenericDatumReader<'this>,
}

pub(super) struct AvroSchema {
    decoding: Decoding,
    shapes: Shapes,
    root: Shape,
    types: DocumentTypes,
}

impl AvroSchema {
    pub fn new(schema: &Schema) -> Result<Self, String> {
        configure();
        let mut shapes = Shapes::default();
        let mut root = Shape::Plain;
        let mut root_type = None;
        let mut texts = Vec::new();
        for text in schema.references.iter().map(|reference| &reference.text).chain([&schema.text]) {
            let mut node: Node =
                serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
            root_type = declared::of(&node, &HashMap::new());
            root = shapes.take_from(&mut node, "");
            texts.push(node.to_string());
        }
        let own = texts.pop().unwrap_or_default();
        let decoding =
            apache_avro::Schema::parse_str_with_list(&own, &texts).and_then(|(own, mut schemas)| {
                let last = schemas.len();
                schemas.push(own);
                Decoding::try_new(schemas, |schemas| {
                    GenericDatumReader::builder(&schemas[last])
                        .writer_schemata(schemas.iter().collect())?
                        .build()
                })
            });
        let types = DocumentTypes::new(shapes.types(&root, root_type));
        Ok(Self { decoding: decoding.map_err(|error| error.to_string())?, shapes, root, types })
    }
}

impl CompiledSchema for AvroSchema {
    fn read(&self, mut body: &[u8]) -> Result<(Bytes, Option<DocumentTypes>), String> {
        let mut out = JsonWriter::new(2 * body.len());
        let value = match self.decoding.borrow_schemas().last() {
            // Confluent's serializers write top-level bytes with no length prefix.
            Some(apache_avro::Schema::Bytes) => Value::Bytes(std::mem::take(&mut body).to_vec()),
            _ => self.decoding.borrow_reader().read_value(&mut body).map_err(|error| {
                // The crate's advice on its limits is for programmers, so it is removed.
                error.to_string().split(". Change the limit").next().unwrap_or_default().to_owned()
            })?,
        };
        if !body.is_empty() {
            return Err(format!("{} bytes are left over", body.len()));
        }
        self.shapes.write(&self.root, &value, &mut out)?;
        Ok((out.finish(), Some(self.types.clone())))
    }
}
