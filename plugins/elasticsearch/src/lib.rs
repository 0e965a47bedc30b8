//! The bundled `elasticsearch` plugin, also named `opensearch`: each key is a document.
//!
//! A record's fence is its document's external version. With `external_gte`, the server refuses a lower version and
//! accepts an equal one, so a repeat is harmless, and a request that arrives late changes nothing.

mod address;
mod bulk;
mod check;
mod cluster;
mod document;
mod errors;
mod indexes;
mod read;
mod report;
mod silence;
mod write;

use std::time::Duration;

use keylane_parts::batch;
use keylane_sdk::{Contract, Failure, Mode, Plugin, Record, Settings, Written, fence};

use crate::address::Addressing;
use crate::cluster::Cluster;
use crate::indexes::KnownIndexes;
use crate::silence::Unanswered;

const DEFAULT_MAX_RECORDS: u32 = 500;
const DEFAULT_MAX_BYTES: usize = 5 << 20;
const DEFAULT_LINGER: Duration = Duration::from_millis(50);

struct Elasticsearch {
    contract: Contract,
    target: Target,
    indexes: KnownIndexes,
    unanswered: Unanswered,
}

/// Where and how documents are written.
struct Target {
    cluster: Cluster,
    addressing: Addressing,
    /// `write: merge`.
    merges: bool,
    /// `create_index`.
    creates_index: bool,
    /// The name of an ingest pipeline.
    pipeline: Option<String>,
    max_bytes: usize,
}

impl Plugin for Elasticsearch {
    fn new(settings: &mut Settings) -> Self {
        let mut contract = settings.contract(Mode::Latest);
        if contract.mode != Mode::Latest {
            let reason = "`mode` must be latest, since a document is its key's newest state. To keep every \
                          event as a document, make the event's own id the `key`";
            settings.problem("mode", reason);
        }
        let cluster = Cluster::read(settings);
        let addressing = Addressing::read(settings, &mut contract);
        let limits = settings.section("batch", |limits| {
            (batch::max_records(limits), batch::max_bytes(limits), batch::linger(limits))
        });
        let (max_records, max_bytes, linger) = limits.unwrap_or_default();
        let contract = contract
            .external(cluster.servers())
            .fenced()
            .max_batch(max_records.unwrap_or(DEFAULT_MAX_RECORDS))
            .linger(linger.unwrap_or(DEFAULT_LINGER));
        let creates_index = settings.choice("create_index", &[("true", true), ("false", false)]);
        let target = Target {
            merges: settings.choice("write", &[("replace", false), ("merge", true)]).unwrap_or(false),
            creates_index: creates_index.unwrap_or(addressing.fixed_index().is_none()),
            pipeline: settings.parse("pipeline", |name| match name {
                "" => Err("must be the name of an ingest pipeline"),
                name => Ok(name.to_owned()),
            }),
            max_bytes: max_bytes.unwrap_or(DEFAULT_MAX_BYTES),
            cluster,
            addressing,
        };
        Self { contract, target, indexes: KnownIndexes::default(), unanswered: Unanswered::default() }
    }

    fn contract(&self) -> Contract {
        self.contract.clone()
    }

    fn open(&mut self) -> Result<(), Failure> {
        if keylane_sdk::check::requested() { check::run(&self.target) } else { Ok(()) }
    }

    fn write(&mut self, batch: &[Record]) -> Written {
        let report =
            write::run(&self.target, &mut self.indexes, &mut self.unanswered, batch, &fence::fences());
        for (position, found) in report.refusals {
            fence::refused(position, found);
        }
        Ok(report.failures)
    }
}

impl Target {
    /// The path of an API such as `_bulk`. If the index is fixed, the path names it, and the items need not.
    fn path(&self, api: &str) -> String {
        match self.addressing.fixed_index() {
            Some(index) => format!("/{}/{api}", cluster::encoded(index)),
            None => format!("/{api}"),
        }
    }

    fn scope(&self) -> errors::Scope {
        match self.addressing.fixed_index() {
            Some(_) => errors::Scope::Pipeline,
            None => errors::Scope::Record,
        }
    }
}

keylane_sdk::export!(Elasticsearch);
