//! Rebalances and commits. All of this code runs on the thread that polls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use keylane_core::guard::AssignmentId;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::assignment::Assignment;
use super::shared::Shared;
use super::topic_ids::TopicIds;
use super::wait_reasons::Step;
use crate::kafka::client::commit_epoch::CommitEpoch;
use crate::kafka::client::diagnosis::Diagnosis;
use crate::kafka::client::metadata::TopicMetadata;
use crate::kafka::client::partition::PartitionName;
use crate::kafka::client::{SHORT_TIMEOUT, describe, ffi};
use crate::kafka::observer::Observer;

/// How long running work may continue after a revoke. The next owner reads unfinished records again.
const REVOKE_GRACE: Duration = Duration::from_secs(2);

pub(super) type GroupConsumer = BaseConsumer<Member>;

/// The consumer's context.
pub(super) struct Member {
    pub shared: Arc<Shared>,
    /// A separate client, so that its requests don't wait behind fetches.
    pub observer: Arc<Observer>,
    pub assignment: Mutex<Assignment>,
    pub topic_ids: Mutex<TopicIds>,
    pub diagnosis: Diagnosis,
    /// librdkafka's last error message about an offset that is out of range.
    pub out_of_range: Mutex<String>,
    pub failed_rebalance: Mutex<Option<KafkaError>>,
}

impl Member {
    pub fn new(shared: Arc<Shared>, observer: Observer) -> Self {
        Self {
            shared,
            observer: Arc::new(observer),
            assignment: Mutex::default(),
            topic_ids: Mutex::default(),
            diagnosis: Diagnosis::default(),
            out_of_range: Mutex::default(),
            failed_rebalance: Mutex::default(),
        }
    }

    /// Whether a topic was deleted. librdkafka's messages and positions may then belong to a new topic of
    /// that name.
    pub fn is_outdated(&self) -> bool {
        !self.topic_ids.lock().deleted().is_empty()
    }

    /// Checks whether the topics of these partitions were deleted or re-created. If Kafka doesn't answer,
    /// they count as unchanged.
    pub fn check_topics<'a>(&self, names: impl IntoIterator<Item = &'a PartitionName>) -> TopicMetadata {
        let topics = names.into_iter().map(|name| &name.topic);
        let metadata = describe::topics(&self.observer.client, topics, SHORT_TIMEOUT).unwrap_or_default();
        self.topic_ids.lock().observe_metadata(&metadata);
        metadata
    }

    pub fn advance(&self, positions: &TopicPartitionList) {
        if !self.is_outdated() {
            self.assignment.lock().advance(positions);
        }
    }

    /// Commits each partition up to its first unfinished record. Partitions of deleted topics are left out.
    pub fn commit(&self, consumer: &GroupConsumer) -> KafkaResult<()> {
        let Shared { engine, saved, .. } = &*self.shared;
        let mut assignment = self.assignment.lock();
        let mut moved = Vec::new();
        for partition in assignment.partitions_mut() {
            let finished = engine.committable(partition.assignment_id);
            if let Some(offset) = finished.filter(|offset| Some(*offset) != partition.committed) {
                moved.push((partition.cursor.position_at(offset), partition));
            }
        }
        self.check_topics(moved.iter().map(|(_, partition)| &partition.name));
        moved.retain(|(_, partition)| !self.topic_ids.lock().deleted().contains(&partition.name.topic));

        let mut list = TopicPartitionList::new();
        for (position, partition) in &moved {
            position.add_to(
                &mut list,
                &partition.name,
                &CommitEpoch::metadata(saved.epoch(), partition.topic_id, saved.reset_number()),
            )?;
            saved.stage(partition.name.clone(), partition.topic_id, *position);
        }
        if !moved.is_empty() {
            consumer.commit(&list, CommitMode::Sync)?;
        }
        for (position, partition) in moved {
            partition.committed = Some(position.offset);
        }
        Ok(())
    }

    /// Gives up partitions. Their queued records are dropped, and the next owner reads them again. The
    /// records of a deleted topic stay in the engine, because nobody can read them again.
    pub fn release(&self, consumer: &GroupConsumer, names: &[PartitionName]) {
        let Shared { engine, deleted_partitions, .. } = &*self.shared;
        if !engine.is_stopping() {
            self.check_topics(names);
        }
        let deleted = self.topic_ids.lock().deleted().clone();
        let mut assignment_ids: Vec<AssignmentId> = Vec::new();
        let mut assignment = self.assignment.lock();
        for name in names {
            if deleted.contains(&name.topic) {
                deleted_partitions.lock().extend(assignment.remove(name));
            } else {
                assignment_ids.extend(
                    assignment.get_mut(&name.topic, name.number).map(|partition| partition.assignment_id),
                );
            }
        }
        drop(assignment);

        if !consumer.assignment_lost() && !engine.is_stopping() {
            engine.wind_down(&assignment_ids, REVOKE_GRACE);
            if let Err(error) = self.commit(consumer) {
                tracing::debug!("no commit before the revoke: {error}");
            }
        }
        engine.revoke(&assignment_ids);
        let mut assignment = self.assignment.lock();
        for name in names {
            assignment.remove(name);
        }
    }

    /// Accepts all the partitions, as the group expects, but pauses them. Nothing here waits for a broker.
    fn assign(&self, consumer: &GroupConsumer, assigned: &[PartitionName]) -> KafkaResult<()> {
        let mut list = PartitionName::list(assigned.iter().cloned());
        // Without an offset, librdkafka would look one up, and seek to it whenever the answer arrived.
        list.set_all_offsets(rdkafka::Offset::Offset(0))?;
        assigned.iter().for_each(|name| ffi::register_partition(consumer.client(), name));
        consumer.pause(&list)?;
        match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => consumer.incremental_assign(&list)?,
            _ => consumer.assign(&list)?,
        }
        let mut assignment = self.assignment.lock();
        assignment.awaiting_start.extend(assigned.iter().cloned());
        assignment.since = Some(Instant::now());
        self.shared.wait_reasons.set(Step::Join, None);
        self.shared.engine.monitor.rebalances.inc();
        tracing::info!("partitions assigned: {}", PartitionName::join(assigned));
        Ok(())
    }

    fn revoke(&self, consumer: &GroupConsumer, revoked: &[PartitionName]) -> KafkaResult<()> {
        self.release(consumer, revoked);
        let names = PartitionName::join(revoked);
        if consumer.assignment_lost() {
            tracing::warn!(
                "partitions lost, because this instance's session or poll interval timed out: {names}"
            );
        } else if !self.shared.engine.is_stopping() {
            tracing::info!("partitions revoked: {names}");
        }
        match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => {
                consumer.incremental_unassign(&PartitionName::list(revoked.iter().cloned()))
            }
            _ => {
                self.assignment.lock().since = None;
                consumer.unassign()
            }
        }
    }
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        match level {
            RDKafkaLogLevel::Debug => self.topic_ids.lock().observe_log_line(message),
            _ => self.diagnosis.log(level, facility, message),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::AutoOffsetReset) => reason.clone_into(&mut self.out_of_range.lock()),
            _ => self.diagnosis.error(error, reason),
        }
    }
}

impl ConsumerContext for Member {
    fn rebalance(
        &self,
        consumer: &GroupConsumer,
        event: RDKafkaRespErr,
        partitions: &mut TopicPartitionList,
    ) {
        // librdkafka has discarded its prefetched messages, also for the partitions that this instance keeps.
        self.advance(&consumer.position().unwrap_or_default());
        let paused = self.assignment.lock().pause(consumer);
        self.assignment.lock().changes += 1;

        let names = PartitionName::all_in(partitions);
        let changed = match event {
            RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS => self.assign(consumer, &names),
            _ => self.revoke(consumer, &names),
        };
        if let Err(error) = paused.and(changed) {
            *self.failed_rebalance.lock() = Some(error);
        }
    }
}
