//! Topics, their partitions and their leaders, as a broker described them.

use std::collections::BTreeMap;

use rdkafka::TopicPartitionList;

use super::partition::{PartitionName, TopicId};

/// The topics that exist, and the names of the requested topics that don't.
#[derive(Default)]
pub struct TopicMetadata {
    pub(in crate::kafka) topics: BTreeMap<String, Topic>,
    pub(in crate::kafka) missing: Vec<String>,
}

pub(in crate::kafka) struct Topic {
    pub id: TopicId,
    /// Each partition's leader, if it has one.
    pub leaders: BTreeMap<i32, Option<i32>>,
    /// False only if the request asked for the ACLs, and they deny reading.
    pub may_read: bool,
}

impl TopicMetadata {
    pub(in crate::kafka) fn leaders(&self) -> impl Iterator<Item = (PartitionName, Option<i32>)> {
        self.topics.iter().flat_map(|(name, topic)| {
            topic.leaders.iter().map(|(number, leader)| (PartitionName::new(name, *number), *leader))
        })
    }

    pub(in crate::kafka) fn partitions(&self) -> TopicPartitionList {
        PartitionName::list(self.leaders().map(|(name, _)| name))
    }

    pub(in crate::kafka) fn partitions_with_leaders(&self) -> TopicPartitionList {
        PartitionName::list(self.leaders().filter_map(|(name, leader)| leader.map(|_| name)))
    }
}
