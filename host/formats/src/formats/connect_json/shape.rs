//! Reads a Kafka Connect schema, and converts a payload's logical types to plain JSON.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_core::value::data_type::DataType;
use keylane_core::value::json::Json;
use keylane_core::value::types::{Fields, Type};

use crate::document::declared::{of_connect, of_primitive};
use crate::document::logical::{Logical, Raw, decimal};
use crate::document::writer::JsonWriter;

/// Which parts of a payload need to be converted.
pub(super) enum Shape {
    Plain,
    Logical(Logical),
    /// Only the fields that aren't plain, in the order of their names.
    Struct(Vec<(String, Shape)>),
    Array(Box<Shape>),
    /// An object or, if its keys aren't strings, an array of pairs.
    Map(Box<[Shape; 2]>),
}

fn field_schemas<'a>(schema: &'a Json<'a>) -> impl Iterator<Item = (&'a str, &'a Json<'a>)> {
    let fields = schema.field("fields").map_or(&[][..], Json::items);
    fields.iter().filter_map(|field| Some((field.text("field")?, field)))
}

fn logical(schema: &Json<'_>) -> Option<Logical> {
    let parameter = |name: &str| schema.field("parameters")?.integer(name);
    let named = schema.text("name").and_then(|name| Logical::of_connect(name, parameter));
    named.or((schema.text("type") == Some("bytes")).then_some(Logical::BYTES))
}

pub(super) fn declared(schema: &Json<'_>) -> Option<DataType> {
    let parameter =
        |name: &str| Some(schema.field("parameters")?.field(name)?.canonical_text().ok()?.into_owned());
    Some(of_connect(schema.text("name"), of_primitive(schema.text("type")?)?, parameter))
}

pub(super) fn type_of(schema: &Json<'_>, records: &mut Vec<Fields>) -> Type {
    let mut inner = |name| schema.field(name).map(|inner| type_of(inner, records)).unwrap_or_default();
    let within = match (logical(schema), schema.text("type")) {
        (Some(logical), _) => return logical.to_type(),
        (None, Some("array")) => return inner("items").list(),
        (None, Some("map")) => Fields::Map(inner("values")).add_to(records),
        (None, Some("struct")) => {
            let fields = field_schemas(schema).zip(0..).map(|((name, field), position)| {
                (name.to_owned(), type_of(field, records).declared_at(position, declared(field)))
            });
            Fields::record(fields).add_to(records)
        }
        (None, _) => Type::default(),
    };
    Type { logical: schema.text("name").and_then(Logical::label), ..within }
}

impl Shape {
    pub fn of(schema: &Json<'_>) -> Self {
        let inner = |name| schema.field(name).map_or(Self::Plain, Self::of);
        let shape = match (logical(schema), schema.text("type")) {
            (Some(Logical::Named(_) | Logical::Uuid), _) => Self::Plain,
            (Some(logical), _) => Self::Logical(logical),
            (None, Some("struct")) => {
                let fields = field_schemas(schema).map(|(name, field)| (name.to_owned(), Self::of(field)));
                let mut fields: Vec<_> = fields.filter(|(_, shape)| !matches!(shape, Self::Plain)).collect();
                fields.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                Self::Struct(fields)
            }
            (None, Some("array")) => Self::Array(inner("items").into()),
            (None, Some("map")) => Self::Map([inner("keys"), inner("values")].into()),
            (None, _) => Self::Plain,
        };
        match &shape {
            Self::Struct(fields) if fields.is_empty() => Self::Plain,
            _ => shape,
        }
    }

    pub fn write(&self, json: &Json<'_>, out: &mut JsonWriter) -> Result<(), String> {
        let fields = || json.fields().iter().map(|(name, value)| (name, value));
        match (self, json) {
            (Self::Logical(logical), _) if *json != Json::Null => write_logical(*logical, json, out),
            (Self::Struct(shapes), Json::Object { .. }) => out.object(fields(), |out, name, value| {
                let index = shapes.binary_search_by(|(field, _)| field.as_str().cmp(name));
                index.map_or(&Self::Plain, |index| &shapes[index].1).write(value, out)
            }),
            (Self::Array(shape), Json::Array { items, .. }) => {
                out.array(items, |out, item| shape.write(item, out))
            }
            (Self::Map(shapes), Json::Object { .. }) => {
                out.object(fields(), |out, _, value| shapes[1].write(value, out))
            }
            (Self::Map(shapes), Json::Array { items, .. }) => out.array(items, |out, pair| {
                out.array(shapes.iter().zip(pair.items()), |out, (shape, half)| shape.write(half, out))
            }),
            _ => {
                out.json(json);
                Ok(())
            }
        }
    }
}

fn write_logical(logical: Logical, json: &Json<'_>, out: &mut JsonWriter) -> Result<(), String> {
    let bytes = |text: &str| BASE64_STANDARD.decode(text).map_err(|_| logical.mismatch());
    match (logical, json) {
        // With `decimal.format=NUMERIC`.
        (Logical::Decimal(_), Json::Number(text)) => {
            out.raw(text);
            Ok(())
        }
        (Logical::Decimal(_) | Logical::Bits, Json::String(text)) => {
            logical.write(Raw::Bytes(&bytes(text)?), out)
        }
        (Logical::VariableDecimal, _)
            if let Some((value, scale)) = json.text("value").zip(json.integer("scale")) =>
        {
            decimal(&bytes(value)?, scale, out)
        }
        (_, Json::Number(text)) if let Ok(number) = text.parse() => logical.write(Raw::Integer(number), out),
        (_, Json::String(text)) => logical.write(Raw::Text(text), out),
        _ => Err(logical.mismatch()),
    }
}
