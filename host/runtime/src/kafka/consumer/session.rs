//! The life of one consumer: it polls messages into the engine, and commits what is finished.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use indicatif::ProgressBar;
use keylane_config::Source;
use keylane_core::Offset;
use rdkafka::Message as _;
use rdkafka::consumer::{Consumer, RebalanceProtocol};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;

use super::decode_buffer::DecodeBuffer;
use super::housekeeping::Housekeeping;
use super::member::{GroupConsumer, Member};
use super::out_of_range;
use super::shared::Shared;
use super::wait_reasons::Step;
use crate::kafka::client::diagnosis::is_denial;
use crate::kafka::client::message::copy;
use crate::kafka::client::partition::PartitionName;
use crate::kafka::client::position::Position;
use crate::kafka::client::{ffi, settings};
use crate::kafka::observer::Observer;

pub(super) const POLL_WAIT: Duration = Duration::from_millis(50);
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);

/// How many messages go into the engine under one lock.
const MAX_CHUNK: usize = 512;

/// Above this lag, workers wait for fuller batches.
const FAR_BEHIND: i64 = 10_000;

/// Pausing discards prefetched messages, so a full buffer gets this long to drain first.
const PAUSE_AFTER: Duration = Duration::from_secs(1);

/// The cooperative protocol moves partitions in rounds, so the first assignment may not be the final one.
const COOPERATIVE_SETTLE_TIME: Duration = Duration::from_secs(5);

/// Why a session ends before its work does.
pub(super) enum Interruption {
    /// A topic was deleted, and only a new consumer has no cached state of that topic.
    Reconnect,
    /// The group refuses this instance for now, and a refused consumer doesn't try again by itself.
    Wait(String),
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Interruption {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) struct Session<'a, 'b> {
    consumer: GroupConsumer,
    shared: &'a Shared,
    decode_buffer: &'a mut DecodeBuffer<'b>,
    /// The progress bar of `--until-caught-up`. Reading then stops at the end offsets seen at assignment.
    catching_up: Option<&'a ProgressBar>,
    housekeeping: Housekeeping,
    is_paused: bool,
}

impl<'a, 'b> Session<'a, 'b> {
    pub fn new(
        source: &Source,
        shared: &'a Arc<Shared>,
        decode_buffer: &'a mut DecodeBuffer<'b>,
        catching_up: Option<&'a ProgressBar>,
    ) -> anyhow::Result<Self> {
        let config = settings::for_member(source, shared.engine.capacity());
        let consumer = config.create_with_context(Member::new(Arc::clone(shared), Observer::new(source)?))?;
        let housekeeping = Housekeeping::new(&config, catching_up.is_some());
        Ok(Self { consumer, shared, decode_buffer, catching_up, housekeeping, is_paused: false })
    }

    /// Returns once the engine stops, or the session has caught up.
    pub fn run(&mut self) -> Result<(), Interruption> {
        let mut committed_at = Instant::now();
        while !self.shared.engine.is_stopping() {
            self.housekeeping.run(&self.consumer)?;
            self.check_member()?;
            self.apply_backpressure()?;
            self.read_chunk()?;
            if committed_at.elapsed() >= COMMIT_INTERVAL {
                self.member().advance(&self.consumer.position()?);
                self.skip_gaps();
                self.commit()?;
                committed_at = Instant::now();
                if self.catching_up.is_some_and(|bar| self.is_caught_up(bar)) {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Commits what is finished, and leaves the group.
    pub fn close(self) {
        // Pausing polls, which may start a rebalance, so what is finished is committed first.
        let committed = self.member().commit(&self.consumer).and_then(|()| {
            // The next run reports any error that this poll finds.
            let _ = self.pause();
            self.skip_gaps();
            self.member().commit(&self.consumer)
        });
        if let Err(error) = committed {
            tracing::warn!("the last commit failed, so the next run will skip some duplicates: {error}");
        }
    }

    /// Leaves the group while the pipeline keeps running.
    pub fn abandon(self) {
        let assignment = self.member().assignment.lock();
        let names: Vec<PartitionName> =
            assignment.partitions().map(|partition| partition.name.clone()).collect();
        drop(assignment);
        self.skip_gaps();
        self.member().release(&self.consumer, &names);
    }

    fn member(&self) -> &Member {
        self.consumer.context()
    }

    fn check_member(&self) -> Result<(), Interruption> {
        if let Some(error) = self.member().failed_rebalance.lock().take() {
            return Err(Interruption::Wait(format!("a rebalance failed: {error}")));
        }
        let topic_ids = self.member().topic_ids.lock();
        for topic in topic_ids.deleted() {
            tracing::warn!(
                "the topic `{topic}` was deleted, with any records that were not yet read; \
                 a new topic of that name is read from its beginning"
            );
        }
        if topic_ids.deleted().is_empty() { Ok(()) } else { Err(Interruption::Reconnect) }
    }

    /// Polling continues while partitions are paused, which keeps the group membership alive.
    fn apply_backpressure(&mut self) -> Result<(), Interruption> {
        let engine = &self.shared.engine;
        let is_full = engine.monitor.is_paused()
            || !self.decode_buffer.is_empty()
            || !engine.await_room(if self.is_paused { POLL_WAIT } else { PAUSE_AFTER });
        if is_full && !self.is_paused {
            tracing::debug!("reading is paused");
            self.pause()?;
        } else if !is_full && let Err(error) = self.member().assignment.lock().resume(&self.consumer) {
            tracing::debug!("still paused: {error}");
        }
        self.is_paused = is_full;
        Ok(())
    }

    /// Pauses all partitions. It first polls once, to move past the transaction markers that follow the last
    /// message: if retention deleted those markers during the pause, they would look like missed records. A
    /// message that this poll returns is read again after the pause.
    fn pause(&self) -> Result<(), Interruption> {
        let polled = self.consumer.poll(Duration::ZERO);
        let mut positions = self.consumer.position()?;
        if let Some(Ok(message)) = &polled {
            let unread = rdkafka::Offset::Offset(message.offset());
            positions.set_partition_offset(message.topic(), message.partition(), unread)?;
        }
        self.member().advance(&positions);
        self.member().assignment.lock().pause(&self.consumer)?;
        match polled {
            Some(Err(error)) => self.handle_poll_error(&error),
            _ => Ok(()),
        }
    }

    fn read_chunk(&mut self) -> Result<(), Interruption> {
        let room = self.shared.engine.room();
        let mut bytes = 0;
        for polls in 0..MAX_CHUNK {
            match self.consumer.poll(if polls == 0 { POLL_WAIT } else { Duration::ZERO }) {
                Some(Ok(message)) => {
                    bytes += message.payload_len() + message.key_len();
                    accept_message(self.consumer.context(), &message, self.decode_buffer);
                }
                Some(Err(error)) => self.handle_poll_error(&error)?,
                None => break,
            }
            if bytes >= room {
                break;
            }
        }
        if let Some(last) = self.decode_buffer.last()
            && ffi::known_end(self.consumer.client(), &last.log.topic, last.log.partition)
                .is_some_and(|end| end - last.offset.0 > FAR_BEHIND)
        {
            self.shared.engine.note_high_lag();
        }
        Ok(self.decode_buffer.decode()?)
    }

    /// A partition may end in transaction markers, which move the cursor without being delivered. Their
    /// offsets can be skipped only if every delivered message is in the engine.
    fn skip_gaps(&self) {
        if !self.decode_buffer.is_empty() {
            return;
        }
        let Shared { engine, deleted_partitions, .. } = self.shared;
        let mut deleted_partitions = deleted_partitions.lock();
        for partition in self.member().assignment.lock().partitions().chain(&*deleted_partitions) {
            engine.skip_to(partition.assignment_id, partition.read_up_to());
        }
        let finished = deleted_partitions.extract_if(.., |partition| {
            engine.committable(partition.assignment_id) >= Some(partition.read_up_to())
        });
        let finished: Vec<_> = finished.map(|partition| partition.assignment_id).collect();
        if !finished.is_empty() {
            engine.revoke(&finished);
        }
    }

    fn commit(&self) -> Result<(), Interruption> {
        let wait_reason = match self.member().commit(&self.consumer) {
            Ok(()) => None,
            Err(error) => {
                self.explain_if_recoverable(&error)?.map(|reason| format!("can't commit offsets: {reason}"))
            }
        };
        self.shared.wait_reasons.set(Step::Commit, wait_reason);
        Ok(())
    }

    fn is_caught_up(&self, bar: &ProgressBar) -> bool {
        let assignment = self.member().assignment.lock();
        let mut total = 0;
        let mut left = 0;
        for partition in assignment.partitions() {
            let until_limit =
                |from: Offset| partition.limit.map_or(0, |limit| (limit.0 - from.0).max(0).cast_unsigned());
            total += until_limit(partition.start);
            left += until_limit(partition.committed.unwrap_or(partition.start));
        }
        bar.set_length(total);
        bar.set_position(total.saturating_sub(left));
        let settle_time = match self.consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => COOPERATIVE_SETTLE_TIME,
            _ => Duration::ZERO,
        };
        left == 0
            && assignment.awaiting_start.is_empty()
            && assignment.since.is_some_and(|since| since.elapsed() >= settle_time)
            && self.housekeeping.trusts_assignment()
            && self.shared.deleted_partitions.lock().is_empty()
            && !self.member().is_outdated()
    }

    fn handle_poll_error(&self, error: &KafkaError) -> Result<(), Interruption> {
        match self.explain_if_recoverable(error)? {
            Some(reason) if self.member().assignment.lock().since.is_none() => {
                self.shared
                    .wait_reasons
                    .set(Step::Join, Some(format!("can't join the consumer group: {reason}")));
            }
            Some(reason) => self.shared.wait_reasons.log_recoverable(&reason),
            None => {}
        }
        Ok(())
    }

    /// librdkafka recovers from most errors by itself. For those this returns an explanation, or `None` if
    /// the error is routine. Any other error ends the session, because librdkafka would stall or could skip
    /// messages.
    fn explain_if_recoverable(&self, error: &KafkaError) -> Result<Option<String>, Interruption> {
        use RDKafkaErrorCode::{
            AutoOffsetReset, BadCompression, BadMessage, FencedInstanceId, IllegalGeneration, NotImplemented,
            RebalanceInProgress, StaleMemberEpoch, UnknownMemberId, UnreleasedInstanceId,
        };
        let unreadable = |reason: String| Err(anyhow!("can't read from Kafka: {reason}").into());
        let explanation = || self.member().diagnosis.explain(error);
        let fatal = self.consumer.client().fatal_error().map(|(code, _)| code);
        match (error, fatal.or(error.rdkafka_error_code())) {
            (_, Some(AutoOffsetReset)) => Err(self.out_of_range()),
            (_, Some(UnreleasedInstanceId)) => Err(Interruption::Wait(
                "the group still has a member with this `group.instance.id`; a killed member is removed \
                 after the broker's `group.consumer.session.timeout.ms`"
                    .to_owned(),
            )),
            (_, Some(FencedInstanceId)) => unreadable(
                "another instance has joined with this `group.instance.id`; give each instance its own"
                    .to_owned(),
            ),
            (_, Some(code)) if is_denial(code) => unreadable(code.to_string()),
            (KafkaError::MessageConsumptionFatal(_), _)
            | (KafkaError::MessageConsumption(BadCompression | BadMessage | NotImplemented), _) => {
                unreadable(explanation())
            }
            (_, Some(IllegalGeneration | RebalanceInProgress | StaleMemberEpoch | UnknownMemberId)) => {
                tracing::debug!("during a rebalance: {error}");
                Ok(None)
            }
            _ => Ok(Some(explanation())),
        }
    }

    fn out_of_range(&self) -> Interruption {
        let member = self.member();
        member.advance(&self.consumer.position().unwrap_or_default());
        let next: BTreeMap<PartitionName, Offset> = (member.assignment.lock().partitions())
            .map(|partition| (partition.name.clone(), partition.cursor.next.offset))
            .collect();
        let metadata = member.check_topics(next.keys());
        if let Err(interruption) = self.check_member() {
            return interruption;
        }
        let reason = out_of_range::explain(&member.observer, &metadata, &next, &member.out_of_range.lock());
        anyhow!("records may have been missed: {reason}").into()
    }
}

fn accept_message(member: &Member, message: &BorrowedMessage<'_>, decode_buffer: &mut DecodeBuffer<'_>) {
    let mut assignment = member.assignment.lock();
    let partition = assignment.get_mut(message.topic(), message.partition());
    let Some(partition) = partition.filter(|partition| partition.is_fetching && !member.is_outdated()) else {
        return;
    };
    let offset = Offset(message.offset());
    partition.cursor.advance(Position { offset: offset.next(), leader_epoch: ffi::message_epoch(message) });
    if partition.limit.is_none_or(|limit| offset < limit) {
        decode_buffer.add(partition.assignment_id, copy(message, &partition.log));
    }
}
