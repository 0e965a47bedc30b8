//! The records that a plugin is tested with.

use std::collections::HashMap;
use std::path::Path;

use anyhow::ensure;
use keylane_core::contract::{Mode, PartKind};
use keylane_core::record::Body;
use keylane_core::{Record, Version};
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::source::Lines;

const MAX_RECORDS: usize = 10_000;
const MAX_BYTES: u64 = 64 << 20;

pub struct Sample {
    pub records: Vec<Record>,
    /// See [`Chains`](super::script::Chains).
    pub chains: Vec<usize>,
}

impl Sample {
    pub fn read(file: &Path, pipeline: &PipelineDefinition) -> anyhow::Result<Self> {
        let contract = pipeline.plugin.contract();
        let mut lines = Lines::open(file, contract)?;
        let mut records = Vec::new();
        while let Some(message) = lines.next_message()? {
            records.extend(pipeline.decoding.decoder.decode(message));
            let fits = records.len() <= MAX_RECORDS && lines.bytes_read <= MAX_BYTES;
            ensure!(fits, "{}: a sample has at most {MAX_RECORDS} records and 64 MiB", file.display());
        }
        ensure!(!records.is_empty(), "{}: it has no records", file.display());

        // In `latest` and `sequence`, a key's records may arrive in any order. The exception is two records with the
        // same version, of which the first wins.
        let is_positional = contract.version.iter().any(|part| part.kind == PartKind::Position);
        let undoes_disorder = contract.mode != Mode::Every && !is_positional;
        let mut firsts = HashMap::new();
        let chain = |(index, record): (usize, &Record)| {
            let version = match &record.body {
                Body::Valid { change, .. } if undoes_disorder => change.version().map(Version::encode),
                _ => None,
            };
            *firsts.entry((record.lane().cloned(), version)).or_insert(index)
        };
        Ok(Self { chains: records.iter().enumerate().map(chain).collect(), records })
    }

    /// A record's line in the file.
    pub fn line(&self, record: usize) -> i64 {
        self.records[record].message.offset.0
    }

    pub fn text(&self, record: usize) -> String {
        String::from_utf8_lossy(self.records[record].message.value.as_deref().unwrap_or_default())
            .into_owned()
    }
}
