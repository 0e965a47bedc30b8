//! Avro. `apache-avro` reads the bytes, by a schema without its logical types. Those are applied here,
//! since the crate drops the ones that only Kafka Connect names, such as Debezium's.

use std::collections::HashMap;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use bytes::Bytes;
use keylane_core::context::Types;
use keylane_core::json::MAX_DEPTH;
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
    /// An array or a map.
    Each(Box<Shape>),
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
        apache_avro::util::max_allocation_bytes(MAX_ALLOCATION);
        apache_avro::util::max_decode_recursion_depth(MAX_DEPTH);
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
        let row = shapes.fields(&root).iter().find(|(name, _)| name == "after");
        let typing = Typing {
            own: shapes.types(&root),
            row: row.map(|(_, row)| shapes.types(row)).unwrap_or_default(),
        };
        Ok(Self { decoding: decoding.map_err(|error| error.to_string())?, shapes, root, typing })
    }

    pub fn read(&self, mut body: &[u8]) -> Result<(Bytes, Typing), String> {
        let mut out = Out::new(2 * body.len());
        let value = self.decoding.borrow_reader().read_value(&mut body).map_err(|error| {
            // The crate's advice on its limits is for programmers.
            error.to_string().split(". Change the limit").next().unwrap_or_default().to_owned()
        })?;
        if !body.is_empty() {
            return Err(format!("{} bytes are left over", body.len()));
        }
        self.shapes.write(&self.root, &value, &mut out)?;
        Ok((out.finish(), self.typing.clone()))
    }
}

impl Shape {
    /// What it is where it isn't null, if that is one thing.
    fn when_present(&self) -> &Self {
        match self {
            Self::Union(branches) if let [Self::Null, only] | [only, Self::Null] | [only] = &branches[..] => {
                only
            }
            other => other,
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
        let name = full_name(
            definition["name"].as_str().unwrap_or_default(),
            definition["namespace"].as_str().unwrap_or(namespace),
        );
        definition.as_object_mut().map(|members| members.remove("logicalType"));
        let shape = match definition["type"].as_str() {
            Some("record" | "error") => {
                let (place, namespace) = (self.records.len(), name.rsplit_once('.').unwrap_or_default().0);
                let shape = logical.unwrap_or(Shape::Record(place));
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
            Some("array") => return Shape::Each(self.take_from(&mut definition["items"], namespace).into()),
            Some("map") => return Shape::Each(self.take_from(&mut definition["values"], namespace).into()),
            _ => return logical.unwrap_or_else(|| self.take_from(&mut definition["type"], namespace)),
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
        if let Shape::Record(place) = shape.when_present() { &self.records[*place] } else { &[] }
    }

    fn types(&self, shape: &Shape) -> Types {
        Types::logical(self.fields(shape).iter().filter_map(|(name, shape)| match shape.when_present() {
            Shape::Logical(logical) => Some((name.clone(), logical.name())),
            _ => None,
        }))
    }

    fn write(&self, shape: &Shape, value: &Value, out: &mut Out) -> Result<(), String> {
        let each = if let Shape::Each(each) = shape { each } else { &Shape::Plain };
        match (shape, value) {
            (Shape::Union(branches), Value::Union(branch, value)) => {
                return self.write(branches.get(*branch as usize).unwrap_or(&Shape::Plain), value, out);
            }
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
