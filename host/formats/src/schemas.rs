//! The schemas that a registry has given.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::RwLock;

use crate::Format;
use crate::avro::Avro;
use crate::document::{Typing, Unreadable};
use crate::frame::{Frame, SchemaRequest};
use crate::protobuf::Protobuf;

/// Past so many pairs of an id and a subject, all are forgotten and fetched again.
const MAX_SCHEMAS: usize = 10_000;

/// A schema that was missing or unusable is asked for again after this long, so `held retry` finds a fixed one.
const ASK_AGAIN: Duration = Duration::from_secs(2);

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
    /// A JSON Schema, which a reader has no use for.
    Json,
    /// `since` is by [`Known::clock`].
    Unusable {
        why: String,
        since: Duration,
    },
}

struct Entry {
    compiled: Compiled,
    text: Bytes,
}

#[derive(Default)]
pub(crate) struct Schemas(RwLock<Known>);

struct Known {
    entries: HashMap<SchemaRequest, Arc<Entry>>,
    started: Instant,
    /// For the registry's answers, in all.
    waited: Duration,
}

impl Default for Known {
    fn default() -> Self {
        Self { entries: HashMap::new(), started: Instant::now(), waited: Duration::ZERO }
    }
}

impl Known {
    /// It stands still while the registry is asked. Otherwise each slow answer would outdate the one before, and a
    /// message with two missing schemas would never be done.
    fn clock(&self) -> Duration {
        self.started.elapsed().saturating_sub(self.waited)
    }
}

impl Schemas {
    pub fn learn(&self, request: SchemaRequest, schema: Result<Schema, String>) {
        let text = schema.as_ref().map(|schema| Bytes::from(schema.text.clone())).unwrap_or_default();
        let compiled = schema.and_then(|schema| match schema.kind.as_str() {
            "AVRO" => Avro::new(&schema).map(Box::new).map(Compiled::Avro),
            "PROTOBUF" => Protobuf::new(schema).map(Compiled::Protobuf),
            "JSON" => Ok(Compiled::Json),
            other => Err(format!(
                "its type is {}, and not Avro, Protobuf or JSON",
                keylane_core::text::quote(other)
            )),
        });
        let mut known = self.0.write();
        let compiled = compiled.unwrap_or_else(|why| Compiled::Unusable { why, since: known.clock() });
        if known.entries.len() >= MAX_SCHEMAS {
            known.entries.clear();
        }
        known.entries.insert(request, Arc::new(Entry { compiled, text }));
    }

    pub fn count_wait(&self, wait: Duration) {
        let mut known = self.0.write();
        // Waits that overlap must not turn the clock back past its start.
        let wait = wait.min(known.clock());
        known.waited += wait;
    }

    /// Of a schema that has been learnt.
    pub fn text(&self, request: &SchemaRequest) -> Option<Bytes> {
        self.0.read().entries.get(request).map(|entry| entry.text.clone())
    }

    /// The frame's body as JSON.
    pub fn read(&self, frame: &Frame<'_>, format: Format) -> Result<(Bytes, Typing), Unreadable> {
        let Frame { request, body } = frame;
        let wants = || Unreadable::Wants(request.clone());
        let entry = self.0.read().entries.get(request).cloned().ok_or_else(wants)?;
        let id = request.id;
        let misfit = |why| format!("at odds with its schema {id}: {why}");
        let other_format =
            |name: &str| format!("{name}, by its schema {id}; that is the format `{}`", name.to_lowercase());
        Ok(match (&entry.compiled, format) {
            (Compiled::Unusable { since, .. }, _) if self.0.read().clock() > *since + ASK_AGAIN => {
                return Err(wants());
            }
            (Compiled::Unusable { why, .. }, _) => {
                Err(format!("in the schema {id}, which can't be used: {why}"))
            }
            (Compiled::Avro(avro), Format::Avro | Format::Debezium) => avro.read(body).map_err(misfit),
            (Compiled::Protobuf(protobuf), Format::Protobuf) => protobuf.read(body).map_err(misfit),
            (Compiled::Json, Format::Json | Format::ConnectJson | Format::Debezium) => {
                Ok((Bytes::copy_from_slice(body), Typing::without_schema(format)))
            }
            (Compiled::Avro(_), _) => Err(other_format("Avro")),
            (Compiled::Protobuf(_), _) => Err(other_format("Protobuf")),
            (Compiled::Json, _) => Err(other_format("JSON")),
        }?)
    }
}
