//! Avro. `apache-avro` reads the bytes, by a schema without its logical types. Those are applied here,
//! since the crate drops the ones that only Kafka Connect names, such as Debezium's.

use std::collections::HashMap;
use std::sync::Once;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::{AvroResult, validator};
use bytes::Bytes;
use keylane_core::record::context::Types;
use keylane_core::value::json::MAX_DEPTH;
use keylane_core::value::types::{Fields, Type};
use serde_json::Value as Node;

use crate::Schema;
use crate::document::Typing;
use crate::logical::{Logical, MICROSECOND, MILLISECOND, Raw, decimal};
use crate::write::Out;

/// The most memory that one value may take, since a few bytes can announce a vast array.
const MAX_ALLOCATION: usize = 128 << 20;

#[ouroboros::self_referencing]
struct Decoding {
    /// The writer's comes last, after those that it refers to.
    schemas: Vec<apache_avro::Schema>,
    #[borrows(schemas)]
    #[covariant]
    reader: GenericDatumReader<'this>,
}

pub(crate) struct Avro {
    decoding: Decoding,
    shapes: Shapes,
    root: Shape,
    typing: Typing,
}

/// Where in a value the logical types are.
#[derive(Clone)]
enum Shape {
    Plain,
    Logical(Logical),
    /// A place in [`Shapes::records`], since a record may contain itself.
    Record(usize),
    Array(Box<Shape>),
    Map(Box<Shape>),
    /// It is written as the shape within, and has this logical type.
    Labelled(&'static str, Box<Shape>),
    Union(Vec<Shape>),
    Null,
}

#[derive(Default)]
struct Shapes {
    records: Vec<Vec<(String, Shape)>>,
    /// By full name.
    named: HashMap<String, Shape>,
}

impl Avro {
    pub fn new(schema: &Schema) -> Result<Self, String> {
        configure();
        let (mut shapes, mut root, mut texts) = (Shapes::default(), Shape::Plain, Vec::new());
        for text in schema.references.iter().map(|reference| &reference.text).chain([&schema.text]) {
            let mut node: Node =
                serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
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
        let own = shapes.types(&root);
        let typing = Typing { row: own.of_field("after"), own };
        Ok(Self { decoding: decoding.map_err(|error| error.to_string())?, shapes, root, typing })
    }

    pub fn read(&self, mut body: &[u8]) -> Result<(Bytes, Typing), String> {
        let mut out = Out::new(2 * body.len());
        let value = match self.decoding.borrow_schemas().last() {
            // Confluent's serializers write these as they are, with no length before them.
            Some(apache_avro::Schema::Bytes) => Value::Bytes(std::mem::take(&mut body).to_vec()),
            _ => self.decoding.borrow_reader().read_value(&mut body).map_err(|error| {
                // The crate's advice on its limits is for programmers.
                error.to_string().split(". Change the limit").next().unwrap_or_default().to_owned()
            })?,
        };
        if !body.is_empty() {
            return Err(format!("{} bytes are left over", body.len()));
        }
        self.shapes.write(&self.root, &value, &mut out)?;
        Ok((out.finish(), self.typing.clone()))
    }
}

/// The specification allows only ASCII letters, digits and `_` in a name. Confluent's clients check none
/// when they read, and Debezium names its schemas after topics, tables and columns.
struct AnyName;

impl validator::SchemaNameValidator for AnyName {
    /// Where the name starts, after its namespace.
    fn validate(&self, full_name: &str) -> AvroResult<usize> {
        Ok(full_name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

macro_rules! allow_any {
    ($($validator:ident),*) => {
        $(impl validator::$validator for AnyName {
            fn validate(&self, _: &str) -> AvroResult<()> {
                Ok(())
            }
        })*
    };
}

allow_any!(SchemaNamespaceValidator, EnumSymbolNameValidator, RecordFieldNameValidator);

/// The crate's settings are the process's, and each can be set only before its first use.
fn configure() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        apache_avro::util::max_allocation_bytes(MAX_ALLOCATION);
        apache_avro::util::max_decode_recursion_depth(MAX_DEPTH);
        let _ = validator::set_schema_name_validator(Box::new(AnyName));
        let _ = validator::set_schema_namespace_validator(Box::new(AnyName));
        let _ = validator::set_enum_symbol_name_validator(Box::new(AnyName));
        let _ = validator::set_record_field_name_validator(Box::new(AnyName));
    });
}

impl Shape {
    /// Its type where it isn't null, if that is one thing. A map adds to `records`.
    fn to_type(&self, records: &mut Vec<Fields>) -> Type {
        match self {
            Self::Logical(logical) => Type::named(logical.name()),
            Self::Labelled(label, shape) => Type { logical: Some(label), ..shape.to_type(records) },
            Self::Record(place) => Type { logical: None, fields: Some(*place) },
            Self::Array(items) => items.to_type(records).list(),
            Self::Map(values) => Fields::Map(values.to_type(records)).add_to(records),
            Self::Union(branches) if let [Self::Null, only] | [only, Self::Null] | [only] = &branches[..] => {
                only.to_type(records)
            }
            Self::Union(_) | Self::Plain | Self::Null => Type::default(),
        }
    }
}

impl Shapes {
    /// Reads a schema's shape, and removes its logical types and its defaults, which a reader has no use for.
    fn take_from(&mut self, node: &mut Node, namespace: &str) -> Shape {
        let definition = match node {
            Node::String(name) => return self.find(name, namespace),
            Node::Array(branches) => {
                return Shape::Union(
                    branches.iter_mut().map(|branch| self.take_from(branch, namespace)).collect(),
                );
            }
            Node::Object(_) => node,
            _ => return Shape::Plain,
        };
        let logical = logical(definition).map(Shape::Logical);
        let label = definition["connect.name"].as_str().and_then(Logical::label);
        let labelled = |shape: Shape| match label {
            Some(label) => Shape::Labelled(label, shape.into()),
            None => shape,
        };
        let name = full_name(
            definition["name"].as_str().unwrap_or_default(),
            definition["namespace"].as_str().unwrap_or(namespace),
        );
        definition.as_object_mut().map(|members| members.remove("logicalType"));
        let shape = match definition["type"].as_str() {
            Some("record" | "error") => {
                let (place, namespace) = (self.records.len(), name.rsplit_once('.').unwrap_or_default().0);
                let shape = logical.unwrap_or(labelled(Shape::Record(place)));
                self.records.push(Vec::new());
                self.named.insert(name.clone(), shape.clone());
                let fields = definition["fields"]
                    .as_array_mut()
                    .into_iter()
                    .flatten()
                    .filter(|field| field.is_object());
                self.records[place] = fields.map(|field| self.take_field(field, namespace)).collect();
                return shape;
            }
            Some("enum") => Shape::Logical(Logical::Named("enum")),
            Some("fixed") => logical.unwrap_or(Shape::Logical(Logical::BYTES)),
            Some("array") => return Shape::Array(self.take_from(&mut definition["items"], namespace).into()),
            Some("map") => return Shape::Map(self.take_from(&mut definition["values"], namespace).into()),
            _ => {
                return logical
                    .unwrap_or_else(|| labelled(self.take_from(&mut definition["type"], namespace)));
            }
        };
        self.named.insert(name, shape.clone());
        shape
    }

    fn take_field(&mut self, field: &mut Node, namespace: &str) -> (String, Shape) {
        if let Some(members) = field.as_object_mut() {
            members.retain(|member, _| member == "name" || member == "type");
        }
        (field["name"].as_str().unwrap_or_default().to_owned(), self.take_from(&mut field["type"], namespace))
    }

    fn find(&self, name: &str, namespace: &str) -> Shape {
        match name {
            "null" => Shape::Null,
            "bytes" => Shape::Logical(Logical::BYTES),
            _ => self
                .named
                .get(&full_name(name, namespace))
                .or(self.named.get(name))
                .cloned()
                .unwrap_or(Shape::Plain),
        }
    }

    fn fields(&self, shape: &Shape) -> &[(String, Shape)] {
        if let Shape::Record(place) = shape { &self.records[*place] } else { &[] }
    }

    /// Each record keeps its place, and the maps come after them.
    fn types(&self, root: &Shape) -> Types {
        let mut records = vec![Fields::Record(Vec::new()); self.records.len()];
        for (place, fields) in self.records.iter().enumerate() {
            records[place] = Fields::record(
                fields.iter().map(|(name, shape)| (name.clone(), shape.to_type(&mut records))),
            );
        }
        Types::Logical(root.to_type(&mut records), records.into())
    }

    fn write(&self, shape: &Shape, value: &Value, out: &mut Out) -> Result<(), String> {
        let each = if let Shape::Array(each) | Shape::Map(each) = shape { each } else { &Shape::Plain };
        match (shape, value) {
            (Shape::Union(branches), Value::Union(branch, value)) => {
                return self.write(branches.get(*branch as usize).unwrap_or(&Shape::Plain), value, out);
            }
            (Shape::Labelled(_, shape), _) => return self.write(shape, value, out),
            (Shape::Logical(logical), _) => return write_logical(*logical, value, out),
            (_, Value::Record(values)) => {
                let shapes =
                    self.fields(shape).iter().map(|(_, shape)| shape).chain(std::iter::repeat(&Shape::Plain));
                let fields = values.iter().zip(shapes).map(|((name, value), shape)| (name, (shape, value)));
                return out.object(fields, |out, _, (shape, value)| self.write(shape, value, out));
            }
            (_, Value::Array(items)) => return out.array(items, |out, item| self.write(each, item, out)),
            (_, Value::Map(entries)) => {
                // In one order, since the text of a Kafka key may be the key.
                let mut entries: Vec<_> = entries.iter().collect();
                entries.sort_unstable_by_key(|(name, _)| *name);
                return out.object(entries, |out, _, value| self.write(each, value, out));
            }
            (_, Value::Null) => out.raw("null"),
            (_, Value::Boolean(value)) => out.boolean(*value),
            (_, Value::Int(number)) => out.integer(*number),
            (_, Value::Long(number)) => out.integer(*number),
            (_, Value::Float(number)) => out.float(*number),
            (_, Value::Double(number)) => out.float(*number),
            (_, Value::String(text)) => out.string(text),
            _ => return Err("its type is not one of Avro's".into()),
        }
        Ok(())
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

/// The specification has a reader ignore a logical type that doesn't suit the type beneath it.
fn logical(definition: &Node) -> Option<Logical> {
    let parameter = |name: &str| definition["connect.parameters"][name].as_str()?.parse().ok();
    let connect = definition["connect.name"].as_str().and_then(|name| Logical::of_connect(name, parameter));
    connect.or_else(|| {
        let name = definition["logicalType"].as_str()?;
        Some(match (name.strip_prefix("local-").unwrap_or(name), definition["type"].as_str()?) {
            ("decimal", "bytes" | "fixed") => Logical::Decimal(definition["scale"].as_i64().unwrap_or(0)),
            ("date", "int") => Logical::Date,
            ("time-millis", "int") => Logical::Time(MILLISECOND),
            ("time-micros", "long") => Logical::Time(MICROSECOND),
            ("timestamp-millis", "long") => Logical::Timestamp(MILLISECOND),
            ("timestamp-micros", "long") => Logical::Timestamp(MICROSECOND),
            ("timestamp-nanos", "long") => Logical::Timestamp(1),
            ("uuid", "string" | "fixed") => Logical::Uuid,
            _ => return None,
        })
    })
}

fn write_logical(logical: Logical, value: &Value, out: &mut Out) -> Result<(), String> {
    let raw = match value {
        Value::Int(number) => Raw::Integer((*number).into()),
        Value::Long(number) => Raw::Integer(*number),
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => Raw::Bytes(bytes),
        Value::String(text) | Value::Enum(_, text) => Raw::Text(text),
        Value::Record(fields) if let [(_, Value::Int(scale)), (_, Value::Bytes(bytes))] = &fields[..] => {
            return decimal(bytes, (*scale).into(), out);
        }
        _ => return Err(logical.mismatch()),
    };
    logical.write(raw, out)
}
