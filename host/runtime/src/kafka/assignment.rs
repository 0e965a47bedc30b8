//! The partitions that this instance has, and which of them are being fetched.
//!
//! A partition is first `unplaced`, until its start is known. Then it is a [`Partition`], which goes
//! back and forth between paused and fetching.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::guard::AssignmentId;
use keylane_core::{Log, Offset};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;

use super::lookup::PartitionStart;
use super::position::{Cursor, PartitionName, Position};
use super::topic_ids::TopicId;
use super::{REQUEST_TIMEOUT, topics};

pub(super) struct Partition {
    pub name: PartitionName,
    pub topic_id: TopicId,
    pub log: Arc<Log>,
    pub assignment_id: AssignmentId,
    pub start: Offset,
    /// For a run that ends once it has caught up, where the partition ended when it was placed.
    pub limit: Option<Offset>,
    pub cursor: Cursor,
    /// The last commit, if it has this instance's stamp.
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

    /// Every message below this has been taken.
    pub fn taken_to(&self) -> Offset {
        let next = self.cursor.next.offset;
        self.limit.map_or(next, |limit| next.min(limit))
    }
}

#[derive(Default)]
pub(super) struct Assignment {
    pub unplaced: BTreeSet<PartitionName>,
    placed: HashMap<String, HashMap<i32, Partition>>,
    /// When the last rebalance ended, unless one is under way.
    pub since: Option<Instant>,
    /// How often partitions have been given or taken.
    pub changes: u64,
}

impl Assignment {
    pub fn contains(&self, name: &PartitionName) -> bool {
        self.unplaced.contains(name)
            || self.placed.get(&name.topic).is_some_and(|topic| topic.contains_key(&name.number))
    }

    pub fn get_mut(&mut self, topic: &str, number: i32) -> Option<&mut Partition> {
        self.placed.get_mut(topic)?.get_mut(&number)
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.placed.values().flat_map(HashMap::values)
    }

    pub fn partitions_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.placed.values_mut().flat_map(HashMap::values_mut)
    }

    pub fn place(&mut self, partition: Partition) {
        self.unplaced.remove(&partition.name);
        self.placed.entry(partition.name.topic.clone()).or_default().insert(partition.name.number, partition);
    }

    pub fn remove(&mut self, name: &PartitionName) -> Option<Partition> {
        self.unplaced.remove(name);
        self.placed.get_mut(&name.topic)?.remove(&name.number)
    }

    /// Moves the cursors to librdkafka's `positions`, which also pass transaction markers.
    pub fn advance(&mut self, positions: &TopicPartitionList) {
        for partition in self.partitions_mut().filter(|partition| partition.is_fetching) {
            if let Some(position) = Position::in_list(positions, &partition.name) {
                partition.cursor.advance(position);
            }
        }
    }

    /// This discards what was prefetched.
    pub fn pause(&mut self, consumer: &BaseConsumer<impl ConsumerContext>) -> KafkaResult<()> {
        let mut fetching = Vec::new();
        for partition in self.partitions_mut().filter(|partition| partition.is_fetching) {
            partition.is_fetching = false;
            fetching.push(partition.name.clone());
        }
        consumer.pause(&PartitionName::list(fetching))
    }

    /// Fetches each paused partition from its cursor. librdkafka by itself rewinds only the partitions
    /// from which it has delivered something. One that it is still setting up stays paused for now.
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
        // A broker's thread would notice only after a second's sleep. A request wakes it, and needs no answer.
        let _ = topics::edges(consumer, &ready, rdkafka::Offset::End, Duration::ZERO);
        Ok(())
    }
}
