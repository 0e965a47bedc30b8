//! What a proposal is made from, and what it consists of.

use keylane_core::Contract;
use keylane_core::contract::{Declaration, Mode, Problem};
use keylane_formats::Format;
use serde::Serialize;

use crate::observation::Observation;
use crate::target::Target;

pub struct Facts<'a> {
    pub topic: &'a str,
    pub is_compacted: bool,
    pub format: Format,
    /// The sampled records that could be decoded.
    pub records: &'a [Observation],
    pub target: Target,
}

impl Facts<'_> {
    pub(crate) fn upserts(&self) -> impl Iterator<Item = &Observation> {
        self.records.iter().filter(|record| !record.is_delete)
    }
}

/// A setting's value, and the reasons for it. Each reason is one or more sentences.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Choice<T> {
    pub value: T,
    pub evidence: Vec<String>,
    /// Where the evidence is weak, or what may go wrong.
    pub warnings: Vec<String>,
}

impl<T> Choice<T> {
    pub fn new(value: T) -> Self {
        Self { value, evidence: Vec::new(), warnings: Vec::new() }
    }

    pub fn because(mut self, evidence: impl Into<String>) -> Self {
        self.evidence.push(evidence.into());
        self
    }

    pub fn but(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Choice<U> {
        Choice { value: convert(self.value), evidence: self.evidence, warnings: self.warnings }
    }
}

/// The settings of the `table` plugin.
#[derive(Debug, Default)]
pub struct Proposal {
    pub table: Choice<String>,
    pub key: Choice<Vec<String>>,
    pub version: Choice<Vec<String>>,
    pub mode: Choice<&'static str>,
    /// `write: append`.
    pub appends: bool,
    /// `schema: evolve`.
    pub evolves: bool,
    /// `source.tombstones: ignore`.
    pub ignores_tombstones: bool,
    /// `source.key_field`.
    pub key_field: Option<String>,
    /// The field in which a `wrap` step puts the value.
    pub wrap: Option<&'static str>,
    /// Column names, each with its selector.
    pub columns: Vec<(String, String)>,
}

impl Proposal {
    pub fn contract(&self) -> Result<Contract, Vec<Problem>> {
        Contract::new(Declaration {
            key: self.key.value.clone(),
            version: self.version.value.clone(),
            mode: Mode::from_name(self.mode.value).unwrap_or(Mode::Latest),
            ..Declaration::new(&[], &[])
        })
    }
}

/// Names for a sentence, as in "`a`, `b`".
pub(crate) fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const MAX_NAMES: usize = 10;
    let mut names = names.into_iter().map(|name| format!("`{}`", name.as_ref()));
    let shown = names.by_ref().take(MAX_NAMES).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
