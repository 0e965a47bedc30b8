//! The partitions that are assigned to this instance, and which of them are being fetched.
//!
//! A partition is in `awaiting_start` until its start is known. Then it is a [`Partition`], which is either
//! paused or fetching.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::guard::AssignmentId;
use keylane_core::{Log, Offset};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;

use super::cursor::Cursor;
use crate::kafka::client::partition::{PartitionName, TopicId};
use crate::kafka::client::position::Position;
use crate::kafka::client::{REQUEST_TIMEOUT, topics};

/// Where an assigned partition starts.
pub(super) struct PartitionStart {
    pub name: PartitionName,
    pub topic_id: TopicId,
    pub position: Position,
    pub end: Offset,
    /// Whether Kafka already has this position, with this instance's commit epoch.
    pub is_committed: bool,
}

/// An assigned partition whose start is known.
pub(super) struct Partition {
    pub name: PartitionName,
    pub topic_id: TopicId,
    pub log: Arc<Log>,
    pub assignment_id: AssignmentId,
    pub start: Offset,
    /// With `--until-caught-up`, the partition's end offset at the time when its start was looked up.
    pub limit: Option<Offset>,
    pub cursor: Cursor,
    /// The last committed offset, if that commit has this instance's epoch.
    pub committed: Option<Offset>,
    pub is_fetching: bool,
}

impl Partition {
    pub fn new(start: PartitionStart, assignment_id: AssignmentId, is_catching_up: bool) -> Self {
        let PartitionStart { name, topic_id, position, end, is_committed } = start;
        Self {
            log: Log::new(&name.topic, topic_id.0, name.number),
            name,
            topic_id,
            assignment_id,
            start: position.offset,
            limit: is_catching_up.then_some(end),
            cursor: Cursor::new(position),
            committed: is_committed.then_some(position.offset),
            is_fetching: false,
        }
    }

    /// Every message below this offset has been read.
    pub fn read_up_to(&self) -> Offset {
        let next = self.cursor.next.offset;
        self.limit.map_or(next, |limit| next.min(limit))
    }
}

#[derive(Default)]
pub(super) struct Assignment {
    pub awaiting_start: BTreeSet<PartitionName>,
    started: HashMap<String, HashMap<i32, Partition>>,
    /// When the last rebalance ended. `None` during a rebalance.
    pub since: Option<Instant>,
    /// How many times partitions have been assigned or revoked.
    pub changes: u64,
}

impl Assignment {
    pub fn contains(&self, name: &PartitionName) -> bool {
        self.awaiting_start.contains(name)
            || self.started.get(&name.topic).is_some_and(|topic| topic.contains_key(&name.number))
    }

    pub fn get_mut(&mut self, topic: &str, number: i32) -> Option<&mut Partition> {
        self.started.get_mut(topic)?.get_mut(&number)
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.started.values().flat_map(HashMap::values)
    }

    pub fn partitions_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.started.values_mut().flat_map(HashMap::values_mut)
    }

    pub fn insert(&mut self, partition: Partition) {
        self.awaiting_start.remove(&partition.name);
        self.started
            .entry(partition.name.topic.clone())
            .or_default()
            .insert(partition.name.number, partition);
    }

    pub fn remove(&mut self, name: &PartitionName) -> Option<Partition> {
        self.awaiting_start.remove(name);
        self.started.get_mut(&name.topic)?.remove(&name.number)
    }

    /// Moves the cursors to librdkafka's `positions`, which also advance past transaction markers.
    pub fn advance(&mut self, positions: &TopicPartitionList) {
        for partition in self.partitions_mut().filter(|partition| partition.is_fetching) {
            if let Some(position) = Position::in_list(positions, &partition.name) {
                partition.cursor.advance(position);
            }
        }
    }

    /// Pauses all partitions. librdkafka then discards the messages that it has prefetched.
    pub fn pause(&mut self, consumer: &BaseConsumer<impl ConsumerContext>) -> KafkaResult<()> {
        let mut fetching = Vec::new();
        for partition in self.partitions_mut().filter(|partition| partition.is_fetching) {
            partition.is_fetching = false;
            fetching.push(partition.name.clone());
        }
        consumer.pause(&PartitionName::list(fetching))
    }

    /// Resumes each paused partition at its cursor. The seek is needed because librdkafka rewinds only the
    /// partitions from which it has delivered a message. A partition that librdkafka is still setting up
    /// stays paused until the next call.
    pub fn resume(&mut self, consumer: &BaseConsumer<impl ConsumerContext>) -> KafkaResult<()> {
        let mut cursors = TopicPartitionList::new();
        for partition in self.partitions().filter(|partition| !partition.is_fetching) {
            partition.cursor.next.add_to(&mut cursors, &partition.name, "")?;
        }
        if cursors.count() == 0 {
            return Ok(());
        }
        let sought = consumer.seek_partitions(cursors, REQUEST_TIMEOUT)?;
        let mut ready = TopicPartitionList::new();
        for element in sought.elements().iter().filter(|element| element.error().is_ok()) {
            ready.add_partition(element.topic(), element.partition());
        }
        consumer.resume(&ready)?;
        for name in PartitionName::all_in(&ready) {
            if let Some(partition) = self.get_mut(&name.topic, name.number) {
                partition.is_fetching = true;
            }
        }
        // librdkafka's broker thread would notice the resume only after a second's sleep. Any request wakes
        // that thread, so the answer is ignored.
        let _ = topics::list_offsets(consumer, &ready, rdkafka::Offset::End, Duration::ZERO);
        Ok(())
    }
}
