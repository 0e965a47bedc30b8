//! Kafka Connect's JSON: a `payload` beside its `schema`, or with `schemas.enable=false` the payload alone.

use std::collections::VecDeque;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use keylane_core::record::context::Types;
use keylane_core::value::json::Json;
use keylane_core::value::types::{Fields, Type};
use parking_lot::Mutex;

use crate::Format;
use crate::document::{Document, Typing};
use crate::logical::{Logical, Raw, decimal};
use crate::write::Out;

/// So many schemas, of so many bytes together, are remembered.
const MAX_KNOWN: usize = 1_024;
const MAX_KNOWN_BYTES: usize = 16 << 20;

/// A schema is many times the size of its payload, and the same from message to message. So a message
/// that starts as an earlier one did has only its payload parsed.
#[derive(Default)]
pub(crate) struct ConnectReader(Mutex<VecDeque<Arc<Known>>>);

struct Known {
    /// A message's text up to its payload, which is its last field.
    head: Box<[u8]>,
    shape: Shape,
    typing: Typing,
}

/// Where in a payload there is something to convert.
enum Shape {
    Plain,
    Logical(Logical),
    /// Only the fields that aren't plain, in the order of their names.
    Struct(Vec<(String, Shape)>),
    Array(Box<Shape>),
    /// An object or, if its keys aren't strings, an array of pairs.
    Map(Box<[Shape; 2]>),
}

impl ConnectReader {
    pub fn read<'a>(
        &self,
        format: Format,
        bytes: &'a Bytes,
        rewritten: &'a mut Bytes,
    ) -> Result<Document<'a>, String> {
        if let Some(known) = self.recall(bytes)
            && let Some(text) = bytes[known.head.len()..].strip_suffix(b"}")
            && let Ok(payload) = Json::parse(text)
        {
            return known.convert(payload, bytes, rewritten);
        }
        let schemaless = Types::Schemaless(format.name());
        let document = Document::parse(bytes, Typing { own: schemaless.clone(), row: schemaless })?;
        if !is_envelope(&document.json) {
            return Ok(document);
        }
        let [(_, payload), (_, schema)] = document.json.fields() else { return Ok(document) };
        let typing = match schema {
            Json::Null => document.typing.clone(),
            _ => {
                let mut records = Vec::new();
                let own = Types::Logical(type_of(schema, &mut records), records.into());
                Typing { row: own.of_field("after"), own }
            }
        };
        let head = match payload {
            Json::Object { text, .. } => {
                bytes.strip_suffix(b"}").and_then(|rest| rest.strip_suffix(text.as_bytes()))
            }
            _ => None,
        };
        // Where the payload isn't last, the schema may end as it does.
        let head = head.filter(|head| head.ends_with(br#","payload":"#)).unwrap_or_default();
        let known = Arc::new(Known { head: head.into(), shape: Shape::of(schema), typing });
        if !head.is_empty() {
            self.remember(&known);
        }
        known.convert(payload.clone(), bytes, rewritten)
    }

    fn recall(&self, bytes: &[u8]) -> Option<Arc<Known>> {
        let mut all = self.0.lock();
        let place = all.iter().position(|known| bytes.starts_with(&known.head))?;
        let known = all.remove(place)?;
        all.push_front(Arc::clone(&known));
        Some(known)
    }

    fn remember(&self, known: &Arc<Known>) {
        let (mut all, mut bytes) = (self.0.lock(), 0);
        all.push_front(Arc::clone(known));
        all.truncate(MAX_KNOWN);
        all.retain(|known| {
            bytes += known.head.len();
            bytes <= MAX_KNOWN_BYTES
        });
    }
}

pub(crate) fn is_envelope(json: &Json<'_>) -> bool {
    matches!(json.fields(), [(payload, _), (name, schema)]
        if payload == "payload" && name == "schema" && (*schema == Json::Null || matches!(schema, Json::Object { .. })))
}

impl Known {
    fn convert<'a>(
        &self,
        payload: Json<'a>,
        bytes: &Bytes,
        rewritten: &'a mut Bytes,
    ) -> Result<Document<'a>, String> {
        let typing = self.typing.clone();
        if let (Shape::Plain, Json::Object { text, .. }) = (&self.shape, &payload) {
            return Ok(Document { text: bytes.slice_ref(text.as_bytes()), json: payload, typing });
        }
        let mut out = Out::new(bytes.len() - self.head.len());
        self.shape.write(&payload, &mut out).map_err(|why| format!("at odds with its schema: {why}"))?;
        *rewritten = out.finish();
        Document::parse(rewritten, typing)
    }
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

fn type_of(schema: &Json<'_>, records: &mut Vec<Fields>) -> Type {
    let mut inner = |name| schema.field(name).map(|inner| type_of(inner, records)).unwrap_or_default();
    let within = match (logical(schema), schema.text("type")) {
        (Some(logical), _) => return Type::named(logical.name()),
        (None, Some("array")) => return inner("items").list(),
        (None, Some("map")) => Fields::Map(inner("values")).add_to(records),
        (None, Some("struct")) => {
            let fields =
                field_schemas(schema).map(|(name, field)| (name.to_owned(), type_of(field, records)));
            Fields::record(fields).add_to(records)
        }
        (None, _) => Type::default(),
    };
    Type { logical: schema.text("name").and_then(Logical::label), ..within }
}

impl Shape {
    fn of(schema: &Json<'_>) -> Self {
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

    fn write(&self, json: &Json<'_>, out: &mut Out) -> Result<(), String> {
        let fields = || json.fields().iter().map(|(name, value)| (name, value));
        match (self, json) {
            (Self::Logical(logical), _) if *json != Json::Null => write_logical(*logical, json, out),
            (Self::Struct(shapes), Json::Object { .. }) => out.object(fields(), |out, name, value| {
                let place = shapes.binary_search_by(|(field, _)| field.as_str().cmp(name));
                place.map_or(&Self::Plain, |place| &shapes[place].1).write(value, out)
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

fn write_logical(logical: Logical, json: &Json<'_>, out: &mut Out) -> Result<(), String> {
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
