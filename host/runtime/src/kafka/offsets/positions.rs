//! Where a group would continue in given partitions, for the guard to tell which pending records can't come again.

use std::sync::Arc;

use keylane_core::guard::Positions;
use keylane_core::{Failure, Log, Offset};

use super::history::History;
use super::stored::StoredOffsets;
use crate::kafka::client::partition::{PartitionName, TopicId};
use crate::kafka::observer::Observer;

impl Observer {
    /// Leaves out the `logs` of topics that were deleted or re-created, or that the pipeline doesn't read.
    pub(crate) fn positions(&self, logs: &[Arc<Log>], stored: &StoredOffsets) -> Result<Positions, Failure> {
        let metadata = self.metadata()?;
        let commits = self.commits(&metadata.partitions())?;
        let position = |log: &Arc<Log>| {
            let topic = metadata.topics.get(&log.topic).filter(|topic| belongs_to(log, topic.id))?;
            let name = PartitionName::new(&log.topic, log.partition);
            let resume = History::of(&name, topic.id, &commits, stored).resume(&self.source.start);
            Some((log.id, resume.offset().unwrap_or(Offset(0))))
        };
        Ok(logs.iter().filter_map(position).collect())
    }
}

/// An unknown id, then or now, doesn't show that the topic is another one.
fn belongs_to(log: &Log, topic_id: TopicId) -> bool {
    let has_id = |id: TopicId| Log::new(&log.topic, id.0, log.partition).id == log.id;
    topic_id == TopicId::UNKNOWN || has_id(topic_id) || has_id(TopicId::UNKNOWN)
}
