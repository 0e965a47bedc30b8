//! The life of one consumer: it polls messages into the queue, and commits what is finished.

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

use super::diagnosis::is_denial;
use super::intake::Intake;
use super::member::{GroupConsumer, Member};
use super::obstacles::Step;
use super::position::{PartitionName, Position};
use super::reader::Shared;
use super::upkeep::Upkeep;
use super::{Observer, copy, ffi, out_of_range, settings};

pub(super) const POLL_WAIT: Duration = Duration::from_millis(50);
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);

/// How many messages go into the queue under one lock.
const MAX_CHUNK: usize = 512;

/// Above this lag, workers wait for fuller batches.
const FAR_BEHIND: i64 = 10_000;

/// Pausing throws away what was prefetched, so a full buffer gets this long to drain first.
const PAUSE_AFTER: Duration = Duration::from_secs(1);

/// The cooperative protocol hands partitions over in rounds, so its first assignment may not be the last.
const COOPERATIVE_SETTLING: Duration = Duration::from_secs(5);

/// Why a session ends before its work does.
pub(super) enum Interruption {
    /// Only a new consumer forgets what this one knows of a topic.
    Reconnect,
    /// The group won't have this instance now, and a consumer that was refused doesn't try again.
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
    intake: &'a mut Intake<'b>,
    /// With a bar, reading ends where the partitions did when they were assigned.
    catching_up: Option<&'a ProgressBar>,
    upkeep: Upkeep,
    is_paused: bool,
}

impl<'a, 'b> Session<'a, 'b> {
    pub fn new(
        source: &Source,
        shared: &'a Arc<Shared>,
        intake: &'a mut Intake<'b>,
        catching_up: Option<&'a ProgressBar>,
    ) -> anyhow::Result<Self> {
        let config = settings::for_member(source, shared.queue.capacity());
        let consumer = config.create_with_context(Member::new(Arc::clone(shared), Observer::new(source)?))?;
        let upkeep = Upkeep::new(&config, catching_up.is_some());
        Ok(Self { consumer, shared, intake, catching_up, upkeep, is_paused: false })
    }

    /// Returns once the queue stops, or the session has caught up.
    pub fn run(&mut self) -> Result<(), Interruption> {
        let mut committed_at = Instant::now();
        while !self.shared.queue.is_stopping() {
            self.upkeep.run(&self.consumer)?;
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
            // An error that this finds is the next run's to report.
            let _ = self.pause();
            self.skip_gaps();
            self.member().commit(&self.consumer)
        });
        if let Err(error) = committed {
            tracing::warn!("the last commit failed, so the next run will skip some duplicates: {error}");
        }
    }

    /// Leaves the group while the pipeline goes on.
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
        for topic in topic_ids.gone() {
            tracing::warn!(
                "the topic `{topic}` was deleted, with any records that were not yet read; \
                 a new topic of that name is read from its beginning"
            );
        }
        if topic_ids.gone().is_empty() { Ok(()) } else { Err(Interruption::Reconnect) }
    }

    /// Polling goes on while partitions are paused, which keeps the group membership alive.
    fn apply_backpressure(&mut self) -> Result<(), Interruption> {
        let queue = &self.shared.queue;
        let is_full = queue.monitor.is_paused()
            || !self.intake.is_empty()
            || !queue.await_room(if self.is_paused { POLL_WAIT } else { PAUSE_AFTER });
        if is_full && !self.is_paused {
            tracing::debug!("reading is paused");
            self.pause()?;
        } else if !is_full && let Err(error) = self.member().assignment.lock().resume(&self.consumer) {
            tracing::debug!("still paused: {error}");
        }
        self.is_paused = is_full;
        Ok(())
    }

    /// First it passes the transaction markers that follow the last message. If retention deleted those
    /// during the pause, they would look like missed records. Only a poll passes them, and a message that
    /// the poll brings is left to be read again.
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
            Some(Err(error)) => self.trouble(&error),
            _ => Ok(()),
        }
    }

    fn read_chunk(&mut self) -> Result<(), Interruption> {
        let room = self.shared.queue.room();
        let mut bytes = 0;
        for polls in 0..MAX_CHUNK {
            match self.consumer.poll(if polls == 0 { POLL_WAIT } else { Duration::ZERO }) {
                Some(Ok(message)) => {
                    bytes += message.payload_len() + message.key_len();
                    take(self.consumer.context(), &message, self.intake);
                }
                Some(Err(error)) => self.trouble(&error)?,
                None => break,
            }
            if bytes >= room {
                break;
            }
        }
        if let Some(last) = self.intake.last()
            && ffi::known_end(self.consumer.client(), &last.log.topic, last.log.partition)
                .is_some_and(|end| end - last.offset.0 > FAR_BEHIND)
        {
            self.shared.queue.note_far_behind();
        }
        Ok(self.intake.decode()?)
    }

    /// A partition may end in transaction markers, which move the cursor without being delivered.
    /// That is a gap only if everything that was delivered is in the queue.
    fn skip_gaps(&self) {
        if !self.intake.is_empty() {
            return;
        }
        let Shared { queue, orphans, .. } = self.shared;
        let mut orphans = orphans.lock();
        for partition in self.member().assignment.lock().partitions().chain(&*orphans) {
            queue.skip_to(partition.assignment_id, partition.taken_to());
        }
        let finished = orphans
            .extract_if(.., |orphan| queue.committable(orphan.assignment_id) >= Some(orphan.taken_to()));
        let finished: Vec<_> = finished.map(|orphan| orphan.assignment_id).collect();
        if !finished.is_empty() {
            queue.revoke(&finished);
        }
    }

    fn commit(&self) -> Result<(), Interruption> {
        let obstacle = match self.member().commit(&self.consumer) {
            Ok(()) => None,
            Err(error) => self.passing(&error)?.map(|why| format!("can't commit offsets: {why}")),
        };
        self.shared.obstacles.set(Step::Commit, obstacle);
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
        let settling = match self.consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => COOPERATIVE_SETTLING,
            _ => Duration::ZERO,
        };
        left == 0
            && assignment.unplaced.is_empty()
            && assignment.since.is_some_and(|since| since.elapsed() >= settling)
            && self.upkeep.trusts_assignment()
            && self.shared.orphans.lock().is_empty()
            && !self.member().is_outdated()
    }

    fn trouble(&self, error: &KafkaError) -> Result<(), Interruption> {
        match self.passing(error)? {
            Some(why) if self.member().assignment.lock().since.is_none() => {
                self.shared.obstacles.set(Step::Join, Some(format!("can't join the consumer group: {why}")));
            }
            Some(why) => self.shared.obstacles.mention(&why),
            None => {}
        }
        Ok(())
    }

    /// Most errors pass, and librdkafka recovers by itself: this explains them, unless they are routine.
    /// After the others it would stand still, or could skip messages.
    fn passing(&self, error: &KafkaError) -> Result<Option<String>, Interruption> {
        use RDKafkaErrorCode::{
            AutoOffsetReset, BadCompression, BadMessage, FencedInstanceId, IllegalGeneration, NotImplemented,
            RebalanceInProgress, StaleMemberEpoch, UnknownMemberId, UnreleasedInstanceId,
        };
        let unreadable = |why: String| Err(anyhow!("can't read from Kafka: {why}").into());
        let explanation = || self.member().diagnosis.explain(error);
        let fatal = self.consumer.client().fatal_error().map(|(code, _)| code);
        match (error, fatal.or(error.rdkafka_error_code())) {
            (_, Some(AutoOffsetReset)) => Err(self.out_of_range()),
            (_, Some(UnreleasedInstanceId)) => Err(Interruption::Wait(
                "the group still has a member with this `group.instance.id`; one that was killed is dropped \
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
        let layout = member.check_topics(next.keys());
        if let Err(interruption) = self.check_member() {
            return interruption;
        }
        let why = out_of_range::explain(&member.observer, &layout, &next, &member.out_of_range.lock());
        anyhow!("records may have been missed: {why}").into()
    }
}

fn take(member: &Member, message: &BorrowedMessage<'_>, intake: &mut Intake<'_>) {
    let mut assignment = member.assignment.lock();
    let partition = assignment.get_mut(message.topic(), message.partition());
    let Some(partition) = partition.filter(|partition| partition.is_fetching && !member.is_outdated()) else {
        return;
    };
    let offset = Offset(message.offset());
    partition.cursor.advance(Position { offset: offset.next(), leader_epoch: ffi::message_epoch(message) });
    if partition.limit.is_none_or(|limit| offset < limit) {
        intake.add(partition.assignment_id, copy(message, &partition.log));
    }
}
