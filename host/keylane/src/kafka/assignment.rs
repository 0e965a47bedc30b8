//! The partitions that this instance has: rebalances and commits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::offsets::Generation;
use keylane_core::{Log, Offset};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::{Diagnosis, Lineage, REQUEST_TIMEOUT, Stamp, check_stamps, ffi, topics};
use crate::console::Warnings;
use crate::pipeline::Queue;

/// How long running work gets to finish on a revoke. What takes longer is simply done twice.
const REVOKE_GRACE: Duration = Duration::from_secs(2);

pub struct Partition {
    pub log: Arc<Log>,
    pub generation: Generation,
    pub start: Offset,
    /// Where it ended when it was assigned.
    pub end: Offset,
    /// Just past the last message that was delivered.
    pub next: Offset,
    /// The last commit, if it has this epoch's stamp.
    pub committed: Option<Offset>,
}

#[derive(Default)]
pub struct Assignment {
    pub topics: HashMap<String, HashMap<i32, Partition>>,
    /// When the last rebalance ended, unless one is under way.
    pub since: Option<Instant>,
    pub paused: bool,
    /// Partitions were given and couldn't be started, so the group must be joined again.
    pub must_rejoin: bool,
}

impl Assignment {
    pub fn get(&self, topic: &str, partition: i32) -> Option<&Partition> {
        self.topics.get(topic)?.get(&partition)
    }

    pub fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.topics.values().flat_map(HashMap::values)
    }
}

/// The consumer's context. Everything here runs on the thread that polls.
pub struct Member {
    pub queue: Arc<Queue>,
    lineage: Lineage,
    pub assignment: Mutex<Assignment>,
    pub diagnosis: Diagnosis,
    pub warnings: Warnings,
}

type GroupConsumer = BaseConsumer<Member>;

impl Member {
    pub fn new(queue: Arc<Queue>, lineage: Lineage) -> Self {
        Self {
            queue,
            lineage,
            assignment: Mutex::default(),
            diagnosis: Diagnosis::default(),
            warnings: Warnings::default(),
        }
    }

    /// Commits each partition as far as it is finished.
    pub fn commit(&self, consumer: &GroupConsumer) -> KafkaResult<()> {
        let mut assignment = self.assignment.lock();
        let (mut list, mut moved) = (TopicPartitionList::new(), Vec::new());
        for partition in assignment.topics.values_mut().flat_map(HashMap::values_mut) {
            if let Some(offset) = self
                .queue
                .committable(partition.generation)
                .filter(|offset| Some(*offset) != partition.committed)
            {
                let mut commit = list.add_partition(&partition.log.topic, partition.log.partition);
                commit.set_offset(rdkafka::Offset::Offset(offset.0))?;
                commit.set_metadata(Stamp::metadata(self.lineage.own));
                moved.push((partition, offset));
            }
        }
        if !moved.is_empty() {
            consumer.commit(&list, CommitMode::Sync)?;
        }
        moved.into_iter().for_each(|(partition, offset)| partition.committed = Some(offset));
        Ok(())
    }

    /// Pausing discards what was prefetched. librdkafka rewinds only the partitions from which it has
    /// delivered something, and would skip those messages in the others, so this rewinds them all.
    pub fn resume(&self, consumer: &GroupConsumer) -> KafkaResult<()> {
        let mut assignment = self.assignment.lock();
        let mut list = TopicPartitionList::new();
        for Partition { log, next, .. } in assignment.partitions() {
            list.add_partition_offset(&log.topic, log.partition, rdkafka::Offset::Offset(next.0))?;
        }
        if list.count() > 0 {
            consumer.resume(&topics::complete(consumer.seek_partitions(list, REQUEST_TIMEOUT)?)?)?;
        }
        assignment.paused = false;
        Ok(())
    }

    /// Decides where each partition starts, so that librdkafka never jumps on its own. Returns what to read.
    fn start(&self, consumer: &GroupConsumer, given: &TopicPartitionList) -> KafkaResult<TopicPartitionList> {
        let mut starts = TopicPartitionList::new();
        if given.count() == 0 || self.queue.is_stopping() {
            return Ok(starts);
        }
        let committed = topics::committed(consumer, given)?;
        if let Err(why) = check_stamps(committed.elements().iter().filter_map(Stamp::on), &self.lineage.known)
        {
            self.queue.fail(why);
            return Ok(starts);
        }
        let lows = topics::edges(consumer, given, rdkafka::Offset::Beginning)?;
        let ends = topics::edges(consumer, given, rdkafka::Offset::End)?;
        let (mut ids, mut places) = (HashMap::new(), Vec::new());
        for element in &given.elements() {
            let (topic, number) = (element.topic(), element.partition());
            if !ids.contains_key(topic) {
                ids.insert(
                    topic.to_owned(),
                    ffi::describe_topic(consumer.client(), topic, REQUEST_TIMEOUT)
                        .map_err(KafkaError::MetadataFetch)?
                        .id,
                );
            }
            let log = Log::new(topic, ids[topic], number);
            let stamp = committed.find_partition(topic, number).as_ref().and_then(Stamp::on);
            let [committed, low, end] = [&committed, &lows, &ends].map(|list| offset_in(list, &log));
            let (low, end) = low.zip(end).ok_or(KafkaError::NoMessageReceived)?;
            let start = committed.unwrap_or(low);
            if start < low {
                let (first, last) = (start.0, low.0 - 1);
                self.queue.fail(format!(
                    "records were missed: Kafka has deleted offsets {first} to {last} of {log}, which were not yet applied. \
                     To go on without them, reset the group's offsets to the earliest"
                ));
                return Ok(TopicPartitionList::new());
            }
            starts.add_partition_offset(topic, number, rdkafka::Offset::Offset(start.0))?;
            let is_ours = stamp.is_some_and(|stamp| stamp.epoch == self.lineage.own);
            places.push((log, start, end, committed.filter(|_| is_ours)));
        }

        let mut assignment = self.assignment.lock();
        for (log, start, end, committed) in places {
            let partitions = assignment.topics.entry(log.topic.clone()).or_default();
            partitions.insert(
                log.partition,
                Partition { generation: self.queue.assign(start), log, start, end, next: start, committed },
            );
        }
        Ok(starts)
    }

    fn assign(&self, consumer: &GroupConsumer, given: &TopicPartitionList) -> KafkaResult<()> {
        let started = self.start(consumer, given).inspect_err(|error| {
            self.warnings.say(format!(
                "waiting for Kafka: can't find the offsets to start at: {}",
                self.diagnosis.explain(error)
            ));
        });
        let mut assignment = self.assignment.lock();
        assignment.must_rejoin |= started.is_err();
        assignment.since = started.is_ok().then(Instant::now);
        let starts = started.unwrap_or_default();
        match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => consumer.incremental_assign(&starts)?,
            _ => consumer.assign(&starts)?,
        }
        self.queue.monitor.rebalances.inc();
        tracing::info!("partitions assigned: {}", names(&starts));
        if assignment.paused { consumer.pause(&starts) } else { Ok(()) }
    }

    fn revoke(&self, consumer: &GroupConsumer, taken: &TopicPartitionList) -> KafkaResult<()> {
        let generations: Vec<Generation> = {
            let assignment = self.assignment.lock();
            let ours = taken
                .elements()
                .into_iter()
                .filter_map(|element| assignment.get(element.topic(), element.partition()));
            ours.map(|partition| partition.generation).collect()
        };
        if consumer.assignment_lost() {
            tracing::warn!(
                "partitions lost, since the group didn't hear from this instance in time: {}",
                names(taken)
            );
        } else if !self.queue.is_stopping() {
            self.queue.wind_down(&generations, REVOKE_GRACE);
            let _ = self
                .commit(consumer)
                .inspect_err(|error| tracing::debug!("no commit before the revoke: {error}"));
            tracing::info!("partitions revoked: {}", names(taken));
        }
        self.queue.revoke(&generations);
        let mut assignment = self.assignment.lock();
        assignment.topics.values_mut().for_each(|partitions| {
            partitions.retain(|_, partition| !generations.contains(&partition.generation))
        });
        assignment.since = None;
        if assignment.paused {
            // librdkafka would remember the pause when the partition is next assigned.
            let _ = consumer.resume(taken);
        }
        match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => consumer.incremental_unassign(taken),
            _ => consumer.unassign(),
        }
    }
}

pub fn offset_in(list: &TopicPartitionList, log: &Log) -> Option<Offset> {
    topics::offset_of(list, &log.topic, log.partition).map(Offset)
}

fn names(list: &TopicPartitionList) -> String {
    let names: Vec<String> = list
        .elements()
        .iter()
        .map(|element| format!("{}/{}", element.topic(), element.partition()))
        .collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.diagnosis.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.diagnosis.error(error, reason);
    }
}

impl ConsumerContext for Member {
    fn rebalance(
        &self,
        consumer: &GroupConsumer,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        let result = match event {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => self.assign(consumer, partitions),
            _ => self.revoke(consumer, partitions),
        };
        if let Err(error) = result {
            tracing::debug!("the rebalance failed: {error}");
            self.assignment.lock().must_rejoin = true;
        }
    }
}
