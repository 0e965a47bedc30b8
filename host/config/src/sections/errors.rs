//! The section `errors`.

use keylane_core::guard::OnConflict;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Topics;
use crate::reader::Cursor;
use crate::syntax::{Choice, Integer, One, TopicName};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Errors {
    /// How many times a record is tried after a plugin trap or a constraint violation, before it is held. The default
    /// is 5.
    #[serde(with = "One::<Integer<u32, 1, 1_000>>")]
    pub attempts: u32,
    /// The pipeline stops when this many held records need an operator. The default is 100000.
    #[serde(with = "One::<Integer<u64, 1, 1_000_000_000>>")]
    pub max_held: u64,
    /// What to do when a version arrives again with different content. The default is `hold`.
    #[serde(with = "One::<OnConflict>")]
    pub on_conflict: OnConflict,
    /// A record is held if it would raise its key's version by more than this. The version must be one integer. There
    /// is no limit by default.
    #[serde(with = "One::<Integer<u64, 1, 1_000_000_000_000_000_000>>")]
    pub max_version_jump: Option<u64>,
    /// A topic that gets a copy of each held record that needs an operator.
    #[serde(with = "One::<TopicName>")]
    pub dead_letter_topic: Option<String>,
}

impl Default for Errors {
    fn default() -> Self {
        Self {
            attempts: 5,
            max_held: 100_000,
            on_conflict: OnConflict::Hold,
            max_version_jump: None,
            dead_letter_topic: None,
        }
    }
}

impl Errors {
    pub(crate) fn check(&self, section: &Cursor<'_>, topics: &Topics) {
        if self.dead_letter_topic.as_ref().is_some_and(|topic| topics.include(topic)) {
            section
                .child("dead_letter_topic")
                .reject("the pipeline reads this topic, so it would read and hold its own dead letters");
        }
    }
}

impl Choice for OnConflict {
    type Value = Self;

    fn choices() -> impl Iterator<Item = (&'static str, Self)> {
        [("hold", Self::Hold), ("skip", Self::Skip)].into_iter()
    }
}
