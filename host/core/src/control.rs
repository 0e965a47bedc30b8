//! What an operator has told all instances of a pipeline: to pause, or to read from other offsets.
//!
//! The store has one [`Control`] for each pipeline. It changes only under the pipeline's exclusive lock, and every
//! transaction reads it under the shared lock. So no transaction that misses a change commits after that change.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::{Cause, Failure};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Control {
    /// Goes up with every change, so that an instance can tell which of two readings is the later one.
    pub revision: i64,
    pub pause: Option<Pause>,
    /// A rebuild is under way, or was interrupted. The instances wait as they do in a pause.
    pub is_rebuilding: bool,
    pub reset_number: ResetNumber,
}

impl Control {
    /// Whether no record may be applied and no call admitted.
    pub fn is_paused(&self) -> bool {
        self.pause.is_some() || self.is_rebuilding
    }
}

/// How the pipeline was paused. The two differ only in the state that Kafka Connect's routes report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Pause {
    Paused,
    Stopped,
}

impl Pause {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}

/// How many times a pipeline's offsets have been reset. Every commit carries the number that its instance knew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ResetNumber(pub i64);

impl ResetNumber {
    /// Whether this reset of a partition overrules an offset that was written under `written_under`.
    pub fn overrules(self, written_under: Self) -> bool {
        written_under < self
    }
}

/// Ends a run that started under an earlier [`ResetNumber`].
pub fn offsets_were_reset() -> Failure {
    Failure::new(Cause::OffsetsReset, "an operator has reset the pipeline's offsets")
}
