//! What the store has of a group's offsets: its copy of the commits, and an operator's resets.

use std::collections::BTreeMap;

use keylane_core::control::ResetNumber;
use keylane_core::guard::Epoch;
use keylane_core::{Failure, Offset};
use keylane_store::Connection;

use crate::kafka::client::commit_epoch::CommitEpoch;
use crate::kafka::client::partition::{PartitionName, TopicId};
use crate::kafka::client::position::Position;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::kafka) struct Saved {
    pub topic_id: TopicId,
    pub position: Position,
    /// Whether the guard was reset after this offset was saved.
    pub before_reset: bool,
    pub reset_number: ResetNumber,
}

/// The last reset of one partition's offset.
#[derive(Clone, Copy, Debug)]
pub(in crate::kafka) struct Reset {
    pub topic_id: TopicId,
    pub offset: Offset,
    pub number: ResetNumber,
}

#[derive(Default)]
pub struct StoredOffsets {
    pub(in crate::kafka) saved: BTreeMap<PartitionName, Saved>,
    pub(in crate::kafka) resets: BTreeMap<PartitionName, Reset>,
    /// The number of the pipeline's last reset, of any group and partition.
    pub(in crate::kafka) last_reset: ResetNumber,
}

impl StoredOffsets {
    /// For a store of any format, and a pipeline that may never have run.
    pub async fn find(connection: &mut Connection, pipeline: &str, group: &str) -> Result<Self, Failure> {
        if !connection.controls().exist().await? {
            return Ok(Self::default());
        }
        let epoch = connection.pipelines().registration(pipeline).await?.map(|pipeline| pipeline.epoch);
        Self::load(connection, pipeline, epoch, group).await
    }

    /// `epoch` is the pipeline's, if it has one.
    pub(in crate::kafka) async fn load(
        connection: &mut Connection,
        pipeline: &str,
        epoch: Option<Epoch>,
        group: &str,
    ) -> Result<Self, Failure> {
        let mut stored = Self::default();
        for (row, is_of_this_epoch) in connection.offsets().load_by_name(pipeline, epoch, group).await? {
            let saved = Saved {
                topic_id: TopicId(row.topic_id),
                position: Position { offset: Offset(row.next_offset), leader_epoch: row.leader_epoch },
                before_reset: !is_of_this_epoch,
                reset_number: row.reset_number,
            };
            stored.saved.insert(PartitionName { topic: row.topic, number: row.partition }, saved);
        }
        let (last_reset, resets) = connection.controls().reset_offsets(pipeline).await?;
        stored.last_reset = last_reset;
        for row in resets.into_iter().filter(|row| row.group == group) {
            let reset = Reset {
                topic_id: TopicId(row.topic_id),
                offset: Offset(row.next_offset),
                number: row.reset_number,
            };
            stored.resets.insert(PartitionName { topic: row.topic, number: row.partition }, reset);
        }
        Ok(stored)
    }

    /// Whether a reset has replaced this commit. Its offset and its epoch then mean nothing.
    pub fn overrule(&self, commit: &CommitEpoch) -> bool {
        self.resets.get(&commit.partition).is_some_and(|reset| reset.number.overrules(commit.reset_number))
    }
}
