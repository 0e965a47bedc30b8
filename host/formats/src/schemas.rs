//! Confluent's wire format, and the schemas that a registry has given for it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::RwLock;

use crate::Format;
use crate::avro::Avro;
use crate::document::{Typing, Unreadable};
use crate::protobuf::Protobuf;

/// Past so many, all are forgotten and fetched again.
const MAX_SCHEMAS: usize = 10_000;

/// A schema that was missing or unusable is asked for again after this long, so `held retry` finds a mended one.
const ASK_AGAIN: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SchemaId(pub u32);

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A schema as a registry has it.
#[derive(Clone, Debug)]
pub struct Schema {
    /// Its `schemaType`.
    pub kind: String,
    pub text: String,
    /// All that it refers to, each after those that it refers to itself.
    pub references: Vec<SchemaText>,
}

#[derive(Clone, Debug)]
pub struct SchemaText {
    /// What it is imported as.
    pub name: String,
    pub text: String,
}

enum Compiled {
    Avro(Box<Avro>),
    Protobuf(Protobuf),
    Unusable { why: String, since: Instant },
}

#[derive(Default)]
pub(crate) struct Schemas(RwLock<HashMap<SchemaId, Arc<Compiled>>>);

/// A zero byte, which no text starts with, the schema's id, and the body.
pub(crate) fn frame(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    let (id, body) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
    Some((SchemaId(u32::from_be_bytes(*id)), body))
}

impl Schemas {
    pub fn learn(&self, id: SchemaId, schema: Result<Schema, String>) {
        let compiled = schema.and_then(|schema| match schema.kind.as_str() {
            "AVRO" => Avro::new(&schema).map(Box::new).map(Compiled::Avro),
            "PROTOBUF" => Protobuf::new(schema).map(Compiled::Protobuf),
            other => {
                Err(format!("its type is {}, and not Avro or Protobuf", keylane_core::text::quote(other)))
            }
        });
        let compiled = compiled.unwrap_or_else(|why| Compiled::Unusable { why, since: Instant::now() });
        let mut all = self.0.write();
        if all.len() >= MAX_SCHEMAS {
            all.clear();
        }
        all.insert(id, Arc::new(compiled));
    }

    pub fn read(&self, id: SchemaId, format: Format, body: &[u8]) -> Result<(Bytes, Typing), Unreadable> {
        let compiled = self.0.read().get(&id).cloned().ok_or(Unreadable::Wants(id))?;
        let misfit = |why| format!("at odds with its schema {id}: {why}");
        Ok(match (&*compiled, format) {
            (Compiled::Unusable { since, .. }, _) if since.elapsed() > ASK_AGAIN => {
                return Err(Unreadable::Wants(id));
            }
            (Compiled::Unusable { why, .. }, _) => {
                Err(format!("in the schema {id}, which can't be used: {why}"))
            }
            (Compiled::Avro(avro), Format::Avro | Format::Debezium) => avro.read(body).map_err(misfit),
            (Compiled::Protobuf(protobuf), Format::Protobuf) => protobuf.read(body).map_err(misfit),
            (Compiled::Avro(_), _) => Err(format!("Avro, by its schema {id}; that is the format `avro`")),
            (Compiled::Protobuf(_), _) => {
                Err(format!("Protobuf, by its schema {id}; that is the format `protobuf`"))
            }
        }?)
    }
}
