//! A cache of the schemas that have been fetched from a registry.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::RwLock;

use super::ReadError;
use super::frame::{Frame, SchemaRequest};
use crate::document::DocumentTypes;

/// When the cache has this many pairs of an id and a subject, it is cleared.
const MAX_SCHEMAS: usize = 10_000;

/// A missing or unusable schema is fetched again after this time, so that `held retry` finds a fixed one.
const ERROR_LIFETIME: Duration = Duration::from_secs(2);

/// A schema as a registry returns it.
#[derive(Clone, Debug)]
pub struct Schema {
    /// The registry's `schemaType`.
    pub kind: String,
    pub text: String,
    /// All schemas that this one refers to, directly or not. Each comes after its own references.
    pub references: Vec<SchemaText>,
}

#[derive(Clone, Debug)]
pub struct SchemaText {
    /// The name under which the schema is imported.
    pub name: String,
    pub text: String,
}

/// A schema language that registries know.
pub(crate) struct SchemaType {
    /// The registry's `schemaType`.
    pub id: &'static str,
    /// The language's name in messages.
    pub title: &'static str,
    /// The format to suggest for messages with such a schema.
    pub format: &'static str,
    pub compile: fn(Schema) -> Result<Box<dyn CompiledSchema>, String>,
}

pub(crate) trait CompiledSchema: Send + Sync {
    /// Converts the body of a frame to JSON. Also returns its logical types, if the schema gives them.
    fn read(&self, body: &[u8]) -> Result<(Bytes, Option<DocumentTypes>), String>;
}

enum Compiled {
    Usable(&'static SchemaType, Box<dyn CompiledSchema>),
    /// `since` is a time on [`State::clock`].
    Unusable {
        reason: String,
        since: Duration,
    },
}

struct Entry {
    compiled: Compiled,
    text: Bytes,
}

#[derive(Default)]
pub(crate) struct SchemaCache(RwLock<State>);

struct State {
    entries: HashMap<SchemaRequest, Arc<Entry>>,
    started: Instant,
    /// The total time spent waiting for the registry.
    waited: Duration,
}

impl Default for State {
    fn default() -> Self {
        Self { entries: HashMap::new(), started: Instant::now(), waited: Duration::ZERO }
    }
}

impl State {
    /// This clock stops while keylane waits for the registry. Otherwise, with a slow registry, one error would expire
    /// while the next schema is fetched, and a message with two missing schemas would be retried indefinitely.
    fn clock(&self) -> Duration {
        self.started.elapsed().saturating_sub(self.waited)
    }
}

impl SchemaCache {
    /// Compiles and stores a schema, or stores the reason that there is none.
    pub fn insert(&self, request: SchemaRequest, schema: Result<(&'static SchemaType, Schema), String>) {
        let text = schema.as_ref().map(|(_, schema)| Bytes::from(schema.text.clone())).unwrap_or_default();
        let compiled = schema.and_then(|(kind, schema)| Ok(Compiled::Usable(kind, (kind.compile)(schema)?)));
        let mut state = self.0.write();
        let compiled = compiled.unwrap_or_else(|reason| Compiled::Unusable { reason, since: state.clock() });
        if state.entries.len() >= MAX_SCHEMAS {
            state.entries.clear();
        }
        state.entries.insert(request, Arc::new(Entry { compiled, text }));
    }

    pub fn add_wait(&self, wait: Duration) {
        let mut state = self.0.write();
        // Waits that overlap must not turn the clock back past its start.
        let wait = wait.min(state.clock());
        state.waited += wait;
    }

    /// The text of a schema that is in the cache.
    pub fn text(&self, request: &SchemaRequest) -> Option<Bytes> {
        self.0.read().entries.get(request).map(|entry| entry.text.clone())
    }

    /// Converts the frame's body to JSON. The frame's schema must be of one of the `accepted` types.
    pub fn read(
        &self,
        frame: &Frame<'_>,
        accepted: &[&str],
    ) -> Result<(Bytes, Option<DocumentTypes>), ReadError> {
        let Frame { request, body } = frame;
        let entry = self.0.read().entries.get(request).cloned().ok_or_else(|| request.clone())?;
        let id = request.id;
        let converted = match &entry.compiled {
            Compiled::Unusable { since, .. } if self.0.read().clock() > *since + ERROR_LIFETIME => {
                return Err(request.clone().into());
            }
            Compiled::Unusable { reason, .. } => {
                Err(format!("in the schema {id}, which can't be used: {reason}"))
            }
            Compiled::Usable(kind, schema) if accepted.contains(&kind.id) => {
                schema.read(body).map_err(|reason| format!("not valid for its schema {id}: {reason}"))
            }
            Compiled::Usable(SchemaType { title, format, .. }, _) => {
                Err(format!("{title}, according to its schema {id}; that is the format `{format}`"))
            }
        };
        Ok(converted?)
    }
}
