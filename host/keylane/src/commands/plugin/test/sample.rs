//! The records that a plugin is tested with.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::ensure;
use keylane_core::contract::{Mode, PartKind};
use keylane_core::record::Body;
use keylane_core::text::quote;
use keylane_core::{Message, Offset, Record, Version};
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::source::{LineForm, Lines};

const MAX_RECORDS: usize = 10_000;
const MAX_BYTES: u64 = 64 << 20;

pub struct Sample {
    pub records: Vec<Record>,
    /// See [`Chains`](super::script::Chains).
    pub chains: Vec<usize>,
    /// The line of the message at each topic, partition and offset.
    lines: HashMap<(String, i32, Offset), i64>,
}

impl Sample {
    pub fn read(file: &Path, form: LineForm, pipeline: &PipelineDefinition) -> anyhow::Result<Self> {
        let contract = pipeline.plugin.contract();
        let mut reader = Lines::open_as(file, form, contract)?;
        let mut records = Vec::new();
        let mut lines = HashMap::new();
        while let Some(message) = reader.next_message()? {
            lines.insert((message.log.topic.clone(), message.log.partition, message.offset), reader.number());
            records.extend(pipeline.decoding.decoder.decode(message));
            let fits = records.len() <= MAX_RECORDS && reader.bytes_read <= MAX_BYTES;
            ensure!(fits, "{}: a sample has at most {MAX_RECORDS} records and 64 MiB", file.display());
        }
        ensure!(!records.is_empty(), "{}: it has no records", file.display());

        // In `latest` and `sequence`, a key's records may arrive in any order. One exception is two records with the
        // same version, of which the first wins. The other is a key with a tombstone that has no version.
        let is_positional = contract.version.iter().any(|part| part.kind == PartKind::Position);
        let undoes_disorder = contract.mode != Mode::Every && !is_positional;
        let needs_order: HashSet<_> =
            records.iter().filter(|record| version_of(record).is_none()).map(Record::lane).collect();
        let mut firsts = HashMap::new();
        let chain = |(index, record): (usize, &Record)| {
            let version =
                version_of(record).filter(|_| undoes_disorder && !needs_order.contains(&record.lane()));
            *firsts.entry((record.lane().cloned(), version.map(Version::encode))).or_insert(index)
        };
        let chains = records.iter().enumerate().map(chain).collect();
        Ok(Self { chains, records, lines })
    }

    /// A record's line in the file.
    pub fn line(&self, record: usize) -> i64 {
        self.line_of(&self.records[record].message)
    }

    pub fn line_of(&self, message: &Message) -> i64 {
        self.line_at(&message.log.topic, message.log.partition, message.offset)
    }

    pub fn line_at(&self, topic: &str, partition: i32, offset: Offset) -> i64 {
        self.lines.get(&(topic.to_owned(), partition, offset)).copied().unwrap_or(offset.0)
    }

    pub fn key(&self, record: usize) -> Option<String> {
        self.records[record].message.key.as_deref().map(|key| String::from_utf8_lossy(key).into_owned())
    }

    /// `None` is a tombstone.
    pub fn value(&self, record: usize) -> Option<String> {
        self.records[record].message.value.as_deref().map(|value| String::from_utf8_lossy(value).into_owned())
    }

    pub fn text(&self, record: usize) -> String {
        let key = self.key(record).map(|key| format!("the key {}, ", quote(&key))).unwrap_or_default();
        key + self.value(record).as_deref().unwrap_or("a tombstone")
    }
}

fn version_of(record: &Record) -> Option<&Version> {
    if let Body::Valid { change, .. } = &record.body { change.version() } else { None }
}
