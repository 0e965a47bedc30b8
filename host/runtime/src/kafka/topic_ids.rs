//! Notices that a topic was deleted, or re-created under its old name.
//!
//! librdkafka goes on in a re-created topic at the old topic's offsets, and ignores its leaders until
//! their epochs pass the old ones. It says so only in a debug line. That line is queued before any
//! message of the new topic, so no such message is taken for one of the old topic.

use std::collections::{BTreeSet, HashMap};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use super::describe::Layout;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TopicId(pub u128);

impl TopicId {
    /// What brokers before Kafka 2.8 give.
    pub const UNKNOWN: Self = Self(0);

    pub fn differs_from(self, other: Self) -> bool {
        self != other && self != Self::UNKNOWN && other != Self::UNKNOWN
    }
}

/// What one client has heard of its topics, from any source.
#[derive(Default)]
pub(super) struct TopicIds {
    first_seen: HashMap<String, TopicId>,
    gone: BTreeSet<String>,
}

impl TopicIds {
    pub fn note(&mut self, topic: &str, id: TopicId) {
        let seen = self.first_seen.entry(topic.to_owned()).or_insert(id);
        if seen.differs_from(id) {
            self.gone.insert(topic.to_owned());
        } else if *seen == TopicId::UNKNOWN {
            *seen = id;
        }
    }

    pub fn note_layout(&mut self, layout: &Layout) {
        for (name, topic) in &layout.topics {
            self.note(name, topic.id);
        }
        let deleted = layout.missing.iter().filter(|topic| self.first_seen.contains_key(*topic));
        self.gone.extend(deleted.cloned());
    }

    pub fn note_log_line(&mut self, line: &str) {
        if let Some((topic, id)) = changed_id(line) {
            self.note(topic, id);
        }
    }

    /// The topics that no longer exist as they were first seen.
    pub fn gone(&self) -> &BTreeSet<String> {
        &self.gone
    }
}

/// Reads `Topic NAME changed id from OLD to NEW`.
fn changed_id(line: &str) -> Option<(&str, TopicId)> {
    let (before, ids) = line.split_once(" changed id from ")?;
    let id = BASE64_STANDARD_NO_PAD.decode(ids.rsplit(' ').next()?).ok()?;
    Some((before.rsplit(' ').next()?, TopicId(u128::from_be_bytes(id.try_into().ok()?))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_is_gone_once_two_sources_disagree_on_its_id() {
        let mut ids = TopicIds::default();
        ids.note("a.b", TopicId::UNKNOWN);
        ids.note_log_line(
            "[thrd:main]: Topic a.b changed id from AAAAAAAAAAAAAAAAAAAAAA to AAAAAAAAAAAAAAAAAAAA/w",
        );
        ids.note("a.b", TopicId(255));
        ids.note("a.b", TopicId::UNKNOWN);
        ids.note_layout(&Layout { missing: vec!["never-seen".into()], ..Layout::default() });
        assert!(ids.gone().is_empty());

        ids.note_log_line("Topic a.b changed id from AAAAAAAAAAAAAAAAAAAA/w to AAAAAAAAAAAAAAAAAAAAAQ");
        assert_eq!(Vec::from_iter(ids.gone()), ["a.b"]);
    }
}
