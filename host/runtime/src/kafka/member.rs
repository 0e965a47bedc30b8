//! This instance as a member of the group: rebalances and commits. All of it runs on the thread that polls.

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
use super::describe::{self, Layout};
use super::obstacles::Step;
use super::position::PartitionName;
use super::reader::Shared;
use super::topic_ids::TopicIds;
use super::{CommitEpoch, Diagnosis, Observer, SHORT_TIMEOUT, ffi};

/// How long running work gets to finish on a revoke. What takes longer is simply done twice.
const REVOKE_GRACE: Duration = Duration::from_secs(2);

pub(super) type GroupConsumer = BaseConsumer<Member>;

/// The consumer's context.
pub(super) struct Member {
    pub shared: Arc<Shared>,
    /// Another client, whose requests don't queue behind fetches.
    pub observer: Arc<Observer>,
    pub assignment: Mutex<Assignment>,
    pub topic_ids: Mutex<TopicIds>,
    pub diagnosis: Diagnosis,
    /// What librdkafka last said of an offset that is out of range.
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

    /// Once a topic is gone, librdkafka's messages and positions may be of its successor.
    pub fn is_outdated(&self) -> bool {
        !self.topic_ids.lock().gone().is_empty()
    }

    /// Asks whether the topics of these partitions are still the same. With no answer, they count as such.
    pub fn check_topics<'a>(&self, names: impl IntoIterator<Item = &'a PartitionName>) -> Layout {
        let topics = names.into_iter().map(|name| &name.topic);
        let layout = describe::topics(&self.observer.client, topics, SHORT_TIMEOUT).unwrap_or_default();
        self.topic_ids.lock().note_layout(&layout);
        layout
    }

    pub fn advance(&self, positions: &TopicPartitionList) {
        if !self.is_outdated() {
            self.assignment.lock().advance(positions);
        }
    }

    /// Commits each partition as far as it is finished, unless its topic is gone.
    pub fn commit(&self, consumer: &GroupConsumer) -> KafkaResult<()> {
        let Shared { queue, known_epochs, saved, .. } = &*self.shared;
        let mut assignment = self.assignment.lock();
        let mut moved = Vec::new();
        for partition in assignment.partitions_mut() {
            let finished = queue.committable(partition.assignment_id);
            if let Some(offset) = finished.filter(|offset| Some(*offset) != partition.committed) {
                moved.push((partition.cursor.position_at(offset), partition));
            }
        }
        self.check_topics(moved.iter().map(|(_, partition)| &partition.name));
        moved.retain(|(_, partition)| !self.topic_ids.lock().gone().contains(&partition.name.topic));

        let mut list = TopicPartitionList::new();
        for (position, partition) in &moved {
            position.add_to(
                &mut list,
                &partition.name,
                &CommitEpoch::metadata(known_epochs.own, partition.topic_id),
            )?;
            saved.note(partition.name.clone(), partition.topic_id, *position);
        }
        if !moved.is_empty() {
            consumer.commit(&list, CommitMode::Sync)?;
        }
        for (position, partition) in moved {
            partition.committed = Some(position.offset);
        }
        Ok(())
    }

    /// Gives up partitions. Their queued records are dropped, for the next owner to read. But nobody can
    /// read the records of a topic that is gone, so those stay.
    pub fn release(&self, consumer: &GroupConsumer, names: &[PartitionName]) {
        let Shared { queue, orphans, .. } = &*self.shared;
        if !queue.is_stopping() {
            self.check_topics(names);
        }
        let gone = self.topic_ids.lock().gone().clone();
        let mut assignment_ids: Vec<AssignmentId> = Vec::new();
        let mut assignment = self.assignment.lock();
        for name in names {
            if gone.contains(&name.topic) {
                orphans.lock().extend(assignment.remove(name));
            } else {
                assignment_ids
                    .extend(assignment.get_mut(&name.topic, name.number).map(|ours| ours.assignment_id));
            }
        }
        drop(assignment);

        if !consumer.assignment_lost() && !queue.is_stopping() {
            queue.wind_down(&assignment_ids, REVOKE_GRACE);
            if let Err(error) = self.commit(consumer) {
                tracing::debug!("no commit before the revoke: {error}");
            }
        }
        queue.revoke(&assignment_ids);
        let mut assignment = self.assignment.lock();
        for name in names {
            assignment.remove(name);
        }
    }

    /// The group expects all of them to be taken, so they are, but paused. Nothing here waits for a broker.
    fn assign(&self, consumer: &GroupConsumer, given: &[PartitionName]) -> KafkaResult<()> {
        let mut list = PartitionName::list(given.iter().cloned());
        // With no offset librdkafka would look one up, and move there whenever it had the answer.
        list.set_all_offsets(rdkafka::Offset::Offset(0))?;
        given.iter().for_each(|name| ffi::introduce(consumer.client(), name));
        consumer.pause(&list)?;
        match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => consumer.incremental_assign(&list)?,
            _ => consumer.assign(&list)?,
        }
        let mut assignment = self.assignment.lock();
        assignment.unplaced.extend(given.iter().cloned());
        assignment.since = Some(Instant::now());
        self.shared.obstacles.set(Step::Join, None);
        self.shared.queue.monitor.rebalances.inc();
        tracing::info!("partitions assigned: {}", PartitionName::join(given));
        Ok(())
    }

    fn revoke(&self, consumer: &GroupConsumer, taken: &[PartitionName]) -> KafkaResult<()> {
        self.release(consumer, taken);
        let names = PartitionName::join(taken);
        if consumer.assignment_lost() {
            tracing::warn!(
                "partitions lost, since the group didn't hear from this instance in time: {names}"
            );
        } else if !self.shared.queue.is_stopping() {
            tracing::info!("partitions revoked: {names}");
        }
        match consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => {
                consumer.incremental_unassign(&PartitionName::list(taken.iter().cloned()))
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
            RDKafkaLogLevel::Debug => self.topic_ids.lock().note_log_line(message),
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
        // librdkafka has discarded what it had prefetched, of the partitions that stay too.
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
