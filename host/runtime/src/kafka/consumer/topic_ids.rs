//! Detects that a topic was deleted, or re-created under its old name.
//!
//! librdkafka continues in a re-created topic at the old topic's offsets, and ignores the new leaders until
//! their epochs exceed the old epochs. It reports this only in a debug log line. That line is queued before
//! any message of the new topic, so no new message is mistaken for a message of the old topic.

use std::collections::{BTreeSet, HashMap};

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;

use crate::kafka::client::metadata::TopicMetadata;
use crate::kafka::client::partition::TopicId;

/// The topic ids that one client has seen, in metadata or in librdkafka's log.
#[derive(Default)]
pub(super) struct TopicIds {
    first_seen: HashMap<String, TopicId>,
    deleted: BTreeSet<String>,
}

impl TopicIds {
    pub fn observe(&mut self, topic: &str, id: TopicId) {
        let seen = self.first_seen.entry(topic.to_owned()).or_insert(id);
        if seen.differs_from(id) {
            self.deleted.insert(topic.to_owned());
        } else if *seen == TopicId::UNKNOWN {
            *seen = id;
        }
    }

    pub fn observe_metadata(&mut self, metadata: &TopicMetadata) {
        for (name, topic) in &metadata.topics {
            self.observe(name, topic.id);
        }
        let missing = metadata.missing.iter().filter(|topic| self.first_seen.contains_key(*topic));
        self.deleted.extend(missing.cloned());
    }

    pub fn observe_log_line(&mut self, line: &str) {
        if let Some((topic, id)) = changed_id(line) {
            self.observe(topic, id);
        }
    }

    /// The topics that were deleted or re-created after they were first seen.
    pub fn deleted(&self) -> &BTreeSet<String> {
        &self.deleted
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
    fn a_topic_counts_as_deleted_once_two_sources_disagree_on_its_id() {
        let mut ids = TopicIds::default();
        ids.observe("a.b", TopicId::UNKNOWN);
        ids.observe_log_line(
            "[thrd:main]: Topic a.b changed id from AAAAAAAAAAAAAAAAAAAAAA to AAAAAAAAAAAAAAAAAAAA/w",
        );
        ids.observe("a.b", TopicId(255));
        ids.observe("a.b", TopicId::UNKNOWN);
        ids.observe_metadata(&TopicMetadata {
            missing: vec!["never-seen".into()],
            ..TopicMetadata::default()
        });
        assert!(ids.deleted().is_empty());

        ids.observe_log_line("Topic a.b changed id from AAAAAAAAAAAAAAAAAAAA/w to AAAAAAAAAAAAAAAAAAAAAQ");
        assert_eq!(Vec::from_iter(ids.deleted()), ["a.b"]);
    }
}
