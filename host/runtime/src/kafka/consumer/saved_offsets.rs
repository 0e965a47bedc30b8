//! The store's copy of the group's offsets. It is used when Kafka's offsets have expired or were deleted.
//!
//! The copy is written outside the batches' transactions and may lag behind them. Some records are then read
//! twice.

use std::collections::BTreeMap;

use keylane_config::Topics;
use keylane_core::control::{ResetNumber, offsets_were_reset};
use keylane_core::guard::Epoch;
use keylane_core::{Failure, Offset};
use keylane_store::{Connection, Registration, SavedOffset};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::kafka::client::partition::{PartitionName, TopicId};
use crate::kafka::client::position::Position;
use crate::kafka::offsets::StoredOffsets;

/// The partition number of a row which only says that the group has started before its topic existed.
const NO_PARTITION: i32 = -1;

/// The topic of such a row if `source.topic_pattern` is set. No topic has this name.
const ANY_TOPIC: &str = "";

/// The methods that use the store block the thread.
pub struct SavedOffsets {
    runtime: Handle,
    connection: Mutex<Connection>,
    pipeline: Registration,
    group: String,
    unsaved: Mutex<BTreeMap<PartitionName, (TopicId, Position)>>,
}

impl SavedOffsets {
    pub fn new(connection: Connection, pipeline: Registration, group: String) -> Self {
        Self {
            runtime: Handle::current(),
            connection: connection.into(),
            pipeline,
            group,
            unsaved: Mutex::default(),
        }
    }

    /// The epoch that the pipeline runs under, and puts into its commits.
    pub(super) fn epoch(&self) -> Epoch {
        self.pipeline.epoch
    }

    /// The last reset of the offsets that this run knows. It goes into the commits too.
    pub(super) fn reset_number(&self) -> ResetNumber {
        self.pipeline.control.reset_number
    }

    /// Fails if the offsets have been reset since the run started.
    pub(super) fn load(&self) -> Result<StoredOffsets, Failure> {
        let mut connection = self.connection.lock();
        let loading =
            StoredOffsets::load(&mut connection, &self.pipeline.name, Some(self.epoch()), &self.group);
        let stored = self.runtime.block_on(loading)?;
        if stored.last_reset == self.reset_number() { Ok(stored) } else { Err(offsets_were_reset()) }
    }

    /// Whether an earlier run of this group has saved an offset or has waited for one of `topics`, or an operator has
    /// given the group offsets.
    pub(super) fn has_started(&self, topics: &Topics) -> Result<bool, Failure> {
        let counts = |name: &PartitionName| {
            name.number != NO_PARTITION || name.topic == ANY_TOPIC || topics.include(&name.topic)
        };
        let stored = self.load()?;
        Ok(stored.saved.keys().chain(stored.resets.keys()).any(counts))
    }

    /// Saves that the group has started while none of `topics` exists.
    pub(super) fn save_start_without_topics(&self, topics: &Topics) -> Result<(), Failure> {
        let names = match topics {
            Topics::Named(names) => names.iter().map(String::as_str).collect(),
            Topics::Matching(..) => vec![ANY_TOPIC],
        };
        for topic in names {
            let beginning = Position { offset: Offset(0), leader_epoch: None };
            self.stage(PartitionName::new(topic, NO_PARTITION), TopicId::UNKNOWN, beginning);
        }
        self.save()
    }

    /// Whether the pipeline may have read Kafka before the store kept offsets, and has saved none since.
    pub(super) fn history_is_unknown(&self) -> Result<bool, Failure> {
        self.runtime.block_on(self.connection.lock().offsets().history_is_unknown(&self.pipeline))
    }

    /// Remembers an offset for the next [`save`](Self::save). This doesn't block.
    pub(super) fn stage(&self, name: PartitionName, topic_id: TopicId, position: Position) {
        self.unsaved.lock().insert(name, (topic_id, position));
    }

    pub(super) fn has_unsaved(&self) -> bool {
        !self.unsaved.lock().is_empty()
    }

    pub(super) fn save(&self) -> Result<(), Failure> {
        let mut connection = self.connection.lock();
        let unsaved = self.unsaved.lock().clone();
        let row = |(name, (topic_id, position)): (&PartitionName, &(TopicId, Position))| SavedOffset {
            topic: name.topic.clone(),
            partition: name.number,
            topic_id: topic_id.0,
            next_offset: position.offset.0,
            leader_epoch: position.leader_epoch,
            reset_number: self.reset_number(),
        };
        let rows = unsaved.iter().map(row).collect();
        self.runtime.block_on(connection.offsets().save(&self.pipeline, &self.group, rows))?;
        self.unsaved.lock().retain(|name, staged| unsaved.get(name) != Some(staged));
        Ok(())
    }
}
