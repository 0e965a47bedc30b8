//! An offset together with its leader epoch.

use keylane_core::Offset;
use rdkafka::TopicPartitionList;
use rdkafka::error::KafkaResult;

use super::partition::PartitionName;
use super::{ffi, topics};

/// The next offset to read. With a leader epoch, the broker checks that the log still has that epoch's
/// messages up to the offset. This check detects a truncated log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub offset: Offset,
    pub leader_epoch: Option<i32>,
}

impl Position {
    pub fn in_list(list: &TopicPartitionList, name: &PartitionName) -> Option<Self> {
        Some(Self {
            offset: Offset(topics::offset_of(list, &name.topic, name.number)?),
            leader_epoch: ffi::leader_epoch(list, &name.topic, name.number),
        })
    }

    pub fn add_to(
        self,
        list: &mut TopicPartitionList,
        name: &PartitionName,
        metadata: &str,
    ) -> KafkaResult<()> {
        let mut element = list.add_partition(&name.topic, name.number);
        element.set_offset(rdkafka::Offset::Offset(self.offset.0))?;
        if !metadata.is_empty() {
            element.set_metadata(metadata);
        }
        if let Some(epoch) = self.leader_epoch {
            ffi::set_last_leader_epoch(list, epoch);
        }
        Ok(())
    }
}
