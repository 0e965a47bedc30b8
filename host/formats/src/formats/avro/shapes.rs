//! Finds the logical types in an Avro schema, and applies them while it writes a value as JSON.

use std::collections::HashMap;

use apache_avro::types::Value;
use keylane_core::value::data_type::DataType;
use keylane_core::value::types::{Fields, Type, Types};
use serde_json::Value as Node;

use super::declared;
use crate::document::logical::{Logical, MICROSECOND, MILLISECOND, Raw, decimal};
use crate::document::writer::JsonWriter;

/// Which parts of a value have a logical type.
#[derive(Clone)]
pub(super) enum Shape {
    Plain,
    Logical(Logical),
    /// An index into [`Shapes::records`], since a record may contain itself.
    Record(usize),
    Array(Box<Shape>),
    Map(Box<Shape>),
    /// A value that has this logical type, and is written as the inner shape.
    Labelled(&'static str, Box<Shape>),
    Union(Vec<Shape>),
    Null,
}

#[derive(Clone)]
struct Field {
    name: String,
    shape: Shape,
    declared: Option<DataType>,
}

#[derive(Default)]
pub(super) struct Shapes {
    records: Vec<Vec<Field>>,
    /// The declared type of each named type, by the last part of its name.
    declared: HashMap<String, DataType>,
    /// The named types, by full name.
    named: HashMap<String, Shape>,
}

impl Shape {
    /// The shape's type. A union has a type only if it has one branch besides null. A map adds an entry to `records`.
    fn to_type(&self, records: &mut Vec<Fields>) -> Type {
        match self {
            Self::Logical(logical) => logical.to_type(),
            Self::Labelled(label, shape) => Type { logical: Some(label), ..shape.to_type(records) },
            Self::Record(index) => Type { fields: Some(*index), ..Type::default() },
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
    /// Reads a schema's shape, and removes its logical types and its defaults, which `apache-avro` must not see.
    pub fn take_from(&mut self, node: &mut Node, namespace: &str) -> Shape {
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
        if definition["name"].is_string() {
            let own = declared::of(definition, &self.declared);
            self.declared.extend(own.map(|own| (declared::short_name(&name).to_owned(), own)));
        }
        definition.as_object_mut().map(|members| members.remove("logicalType"));
        let shape = match definition["type"].as_str() {
            Some("record" | "error") => {
                let index = self.records.len();
                let namespace = name.rsplit_once('.').unwrap_or_default().0;
                let shape = logical.unwrap_or(labelled(Shape::Record(index)));
                self.records.push(Vec::new());
                self.named.insert(name.clone(), shape.clone());
                let fields = definition["fields"]
                    .as_array_mut()
                    .into_iter()
                    .flatten()
                    .filter(|field| field.is_object());
                self.records[index] = fields.map(|field| self.take_field(field, namespace)).collect();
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

    fn take_field(&mut self, field: &mut Node, namespace: &str) -> Field {
        if let Some(members) = field.as_object_mut() {
            members.retain(|member, _| member == "name" || member == "type");
        }
        Field {
            name: field["name"].as_str().unwrap_or_default().to_owned(),
            declared: declared::of(&field["type"], &self.declared),
            shape: self.take_from(&mut field["type"], namespace),
        }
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

    fn fields(&self, shape: &Shape) -> &[Field] {
        if let Shape::Record(index) = shape { &self.records[*index] } else { &[] }
    }

    /// Each record keeps its index, and the maps come after them.
    pub fn types(&self, root: &Shape, declared: Option<DataType>) -> Types {
        let mut records = vec![Fields::Record(Vec::new()); self.records.len()];
        for (index, fields) in self.records.iter().enumerate() {
            records[index] =
                Fields::record(fields.iter().zip(0..).map(|(Field { name, shape, declared }, position)| {
                    (name.clone(), shape.to_type(&mut records).declared_at(position, *declared))
                }));
        }
        Types::Logical(Type { declared, ..root.to_type(&mut records) }, records.into())
    }

    pub fn write(&self, shape: &Shape, value: &Value, out: &mut JsonWriter) -> Result<(), String> {
        let each = if let Shape::Array(each) | Shape::Map(each) = shape { each } else { &Shape::Plain };
        match (shape, value) {
            (Shape::Union(branches), Value::Union(branch, value)) => {
                return self.write(branches.get(*branch as usize).unwrap_or(&Shape::Plain), value, out);
            }
            (Shape::Labelled(_, shape), _) => return self.write(shape, value, out),
            (Shape::Logical(logical), _) => return write_logical(*logical, value, out),
            (_, Value::Record(values)) => {
                let shapes = self
                    .fields(shape)
                    .iter()
                    .map(|field| &field.shape)
                    .chain(std::iter::repeat(&Shape::Plain));
                let fields = values.iter().zip(shapes).map(|((name, value), shape)| (name, (shape, value)));
                return out.object(fields, |out, _, (shape, value)| self.write(shape, value, out));
            }
            (_, Value::Array(items)) => return out.array(items, |out, item| self.write(each, item, out)),
            (_, Value::Map(entries)) => {
                // Entries are sorted, because the JSON text of a Kafka key may be used as the record's key.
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

/// As the specification requires, a logical type is ignored if it doesn't match the underlying type.
fn logical(definition: &Node) -> Option<Logical> {
    let parameter = |name: &str| definition["connect.parameters"][name].as_str()?.parse().ok();
    let connect = definition["connect.name"].as_str().and_then(|name| Logical::of_connect(name, parameter));
    connect.or_else(|| {
        let name = definition["logicalType"].as_str()?;
        let timestamp = if name.starts_with("local-") { Logical::LocalTimestamp } else { Logical::Timestamp };
        Some(match (name.strip_prefix("local-").unwrap_or(name), definition["type"].as_str()?) {
            ("decimal", "bytes" | "fixed") => Logical::Decimal(definition["scale"].as_i64().unwrap_or(0)),
            ("date", "int") => Logical::Date,
            ("time-millis", "int") => Logical::Time(MILLISECOND),
            ("time-micros", "long") => Logical::Time(MICROSECOND),
            ("timestamp-millis", "long") => timestamp(MILLISECOND),
            ("timestamp-micros", "long") => timestamp(MICROSECOND),
            ("timestamp-nanos", "long") => timestamp(1),
            ("uuid", "string" | "fixed") => Logical::Uuid,
            _ => return None,
        })
    })
}

fn write_logical(logical: Logical, value: &Value, out: &mut JsonWriter) -> Result<(), String> {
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
