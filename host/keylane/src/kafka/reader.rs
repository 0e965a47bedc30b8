//! The thread that polls Kafka: it decodes messages into the queue, and commits what is finished.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use keylane_core::failure::backoff;
use keylane_core::offsets::Generation;
use keylane_core::{Failure, Message, Offset};
use rdkafka::Message as _;
use rdkafka::consumer::{BaseConsumer, Consumer, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;

use super::assignment::{Member, offset_in};
use super::diagnosis::is_denial;
use super::{Lineage, REQUEST_TIMEOUT, client_config, copy, ffi, start, topics};
use crate::config::Source;
use crate::decoding::Decoding;
use crate::pipeline::{Arrival, Queue};

const POLL_WAIT: Duration = Duration::from_millis(50);
const COMMIT_INTERVAL: Duration = Duration::from_millis(200);

/// How many messages go into the queue under one lock.
const MAX_CHUNK: usize = 512;

/// So many messages from a partition's end, a fuller buffer costs no record any time.
const FAR_BEHIND: i64 = 10_000;

/// Pausing throws away what was prefetched, so a full buffer gets this long to drain first.
const PAUSE_AFTER: Duration = Duration::from_secs(1);

/// The cooperative protocol hands partitions over in rounds, so its first assignment may not be the last.
const COOPERATIVE_SETTLING: Duration = Duration::from_secs(5);

struct Reader<'a> {
    consumer: BaseConsumer<Member>,
    source: &'a Source,
    decoding: &'a Decoding,
    queue: &'a Queue,
    /// With a bar, reading ends where the partitions did when they were assigned.
    catching_up: Option<&'a ProgressBar>,
    subscribed: Vec<String>,
    /// Delivered and not yet decoded. Between polls there are some only while the registry is away.
    undecoded: VecDeque<(Generation, Arc<Message>)>,
    /// How often in a row the registry has failed, and when it is next asked.
    registry_wait: Option<(u32, Instant)>,
}

/// Reads until the queue stops or, with `catching_up`, until caught up. Then it commits and leaves the group.
pub fn read(
    source: &Source,
    decoding: &Decoding,
    queue: &Arc<Queue>,
    lineage: Lineage,
    catching_up: Option<&ProgressBar>,
) -> anyhow::Result<()> {
    // What librdkafka has fetched is outside the buffer, and it counts only the bytes of values.
    let prefetch = (queue.capacity() / 16).clamp(1 << 20, 256 << 20);
    let [prefetch_bytes, prefetch_kilobytes, prefetch_messages] =
        [1, 1_024, 512].map(|unit| (prefetch / unit).to_string());
    let mut config = client_config(
        source,
        &[
            ("group.id", &source.group),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "error"),
            ("isolation.level", "read_committed"),
            ("check.crcs", "true"),
            ("queued.max.messages.kbytes", &prefetch_kilobytes),
            ("queued.min.messages", &prefetch_messages),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "100"),
            ("topic.metadata.refresh.interval.ms", "10000"),
        ],
    );
    // It may not be below the other. A larger message is fetched whatever it says.
    if config.get("fetch.max.bytes").or(config.get("message.max.bytes")).is_none() {
        config.set("fetch.max.bytes", prefetch_bytes);
    }
    // In the newer protocol the broker decides this.
    if config.get("session.timeout.ms").is_none() && config.get("group.protocol") != Some("consumer") {
        config.set("session.timeout.ms", "10000");
    }
    let consumer = config.create_with_context(Member::new(Arc::clone(queue), lineage))?;
    let (subscribed, undecoded, registry_wait) = Default::default();
    let mut reader =
        Reader { consumer, source, decoding, queue, catching_up, subscribed, undecoded, registry_wait };
    let refresh = config.get("topic.metadata.refresh.interval.ms").and_then(|millis| millis.parse().ok());
    let result = reader.run(refresh.map_or(Duration::MAX, Duration::from_millis));
    if result.is_err() || queue.is_stopping() {
        queue.stop();
        queue.await_idle();
    }
    if let Err(error) = reader.member().commit(&reader.consumer) {
        tracing::warn!("the last commit failed, so the next run will skip some duplicates: {error}");
    }
    result
}

impl Reader<'_> {
    fn member(&self) -> &Member {
        self.consumer.context()
    }

    /// A pattern is matched again after each `refresh`.
    fn run(&mut self, refresh: Duration) -> anyhow::Result<()> {
        while !self.queue.is_stopping()
            && let Err(failure) = start::place_new_group(&self.consumer, self.source)
        {
            anyhow::ensure!(matches!(failure, Failure::Outage { .. }), failure);
            self.wait_for(&failure.to_string());
            self.consumer.poll(PAUSE_AFTER);
        }
        let (mut committed_at, mut matched_at) = (Instant::now(), None::<Instant>);
        while !self.queue.is_stopping() {
            if matched_at.is_none_or(|at| at.elapsed() >= refresh && self.catching_up.is_none()) {
                match self.subscribe() {
                    Ok(()) => matched_at = Some(Instant::now()),
                    Err(error) => self.trouble(&error)?,
                }
            }
            self.apply_backpressure()?;
            self.read_chunk()?;
            if committed_at.elapsed() >= COMMIT_INTERVAL {
                self.skip_gaps()?;
                self.member().commit(&self.consumer).or_else(|error| self.trouble(&error))?;
                committed_at = Instant::now();
                if self.catching_up.is_some_and(|bar| self.is_caught_up(bar)) {
                    break;
                }
            }
            if std::mem::take(&mut self.member().assignment.lock().must_rejoin) {
                self.consumer.unsubscribe();
                (self.subscribed, matched_at) = (Vec::new(), None);
            }
        }
        Ok(())
    }

    /// By name, since librdkafka's own patterns are another dialect, and match a part of a name.
    fn subscribe(&mut self) -> KafkaResult<()> {
        let names = topics::names(&self.consumer, &self.source.topics, REQUEST_TIMEOUT)?;
        if names != self.subscribed && !names.is_empty() {
            self.consumer.subscribe(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
            self.subscribed = names;
        }
        Ok(())
    }

    /// Polling goes on while partitions are paused, which keeps the group membership alive.
    fn apply_backpressure(&self) -> KafkaResult<()> {
        let was_paused = self.member().assignment.lock().paused;
        let full = self.queue.monitor.is_paused()
            || !self.undecoded.is_empty()
            || !self.queue.await_room(if was_paused { POLL_WAIT } else { PAUSE_AFTER });
        if full && !was_paused {
            tracing::debug!("reading is paused");
            self.consumer.pause(&self.consumer.assignment()?)?;
            self.member().assignment.lock().paused = true;
        } else if was_paused && !full {
            // A partition that is only just starting can't be rewound yet. It stays paused until it can.
            let _ = self
                .member()
                .resume(&self.consumer)
                .inspect_err(|error| tracing::debug!("still paused: {error}"));
        }
        Ok(())
    }

    fn read_chunk(&mut self) -> anyhow::Result<()> {
        let (mut bytes, room) = (0, self.queue.room());
        for polls in 0..MAX_CHUNK {
            match self.consumer.poll(if polls == 0 { POLL_WAIT } else { Duration::ZERO }) {
                Some(Ok(message)) => {
                    bytes += message.payload_len() + message.key_len();
                    let taken = self.take(&message);
                    self.undecoded.extend(taken);
                }
                Some(Err(error)) => self.trouble(&error)?,
                None => break,
            }
            if bytes >= room {
                break;
            }
        }
        if let Some((_, last)) = self.undecoded.back()
            && ffi::known_end(self.consumer.client(), &last.log)
                .is_some_and(|end| end - last.offset.0 > FAR_BEHIND)
        {
            self.queue.note_far_behind();
        }
        self.decode()
    }

    fn take(&self, message: &BorrowedMessage<'_>) -> Option<(Generation, Arc<Message>)> {
        let (mut assignment, offset) = (self.member().assignment.lock(), Offset(message.offset()));
        let partition = assignment.topics.get_mut(message.topic())?.get_mut(&message.partition())?;
        partition.next = offset.next();
        (self.catching_up.is_none() || offset < partition.end)
            .then(|| (partition.generation, copy(message, &partition.log)))
    }

    /// Messages reach the queue in order, so all wait behind one whose schema can't be had yet.
    fn decode(&mut self) -> anyhow::Result<()> {
        if self.registry_wait.is_some_and(|(_, until)| Instant::now() < until) {
            return Ok(());
        }
        let mut chunk = Vec::with_capacity(self.undecoded.len());
        while let Some((generation, message)) = self.undecoded.front() {
            match self.decoding.decode_blocking(message) {
                Ok(records) => {
                    chunk.push(Arrival { generation: *generation, offset: message.offset, records })
                }
                Err(Failure::Outage { why, .. }) => {
                    let failures = self.registry_wait.map_or(1, |(failures, _)| failures.saturating_add(1));
                    self.registry_wait = Some((failures, Instant::now() + backoff(failures)));
                    self.wait_for(&why);
                    break;
                }
                Err(failure) => anyhow::bail!(failure),
            }
            self.undecoded.pop_front();
            self.registry_wait = None;
        }
        self.queue.push(chunk);
        Ok(())
    }

    /// A partition may end in transaction markers, which move the position without being delivered.
    /// That is a gap only if everything that was delivered is in the queue.
    fn skip_gaps(&self) -> KafkaResult<()> {
        if !self.undecoded.is_empty() {
            return Ok(());
        }
        let positions = self.consumer.position()?;
        for partition in self.member().assignment.lock().partitions() {
            if let Some(position) = offset_in(&positions, &partition.log) {
                let limit = if self.catching_up.is_some() { partition.end } else { position };
                self.queue.skip_to(partition.generation, position.min(limit));
            }
        }
        Ok(())
    }

    fn is_caught_up(&self, bar: &ProgressBar) -> bool {
        let assignment = self.member().assignment.lock();
        let span = |from: Offset, to: Offset| u64::try_from(to.0 - from.0).unwrap_or(0);
        let total: u64 = assignment.partitions().map(|partition| span(partition.start, partition.end)).sum();
        let left: u64 = assignment
            .partitions()
            .map(|partition| span(partition.committed.unwrap_or(partition.start), partition.end))
            .sum();
        bar.set_length(total);
        bar.set_position(total.saturating_sub(left));
        let settling = match self.consumer.rebalance_protocol() {
            RebalanceProtocol::Cooperative => COOPERATIVE_SETTLING,
            _ => Duration::ZERO,
        };
        left == 0 && assignment.since.is_some_and(|since| since.elapsed() >= settling)
    }

    fn wait_for(&self, why: &str) {
        self.member().warnings.say(format!("waiting: {why}"));
        self.queue.monitor.waits(why);
    }

    /// Most errors pass, and librdkafka recovers by itself. After the others it could skip messages.
    fn trouble(&self, error: &KafkaError) -> anyhow::Result<()> {
        use RDKafkaErrorCode::{
            AutoOffsetReset, BadCompression, BadMessage, IllegalGeneration, NotImplemented,
            RebalanceInProgress, UnknownMemberId,
        };
        let Member { diagnosis, warnings, .. } = self.member();
        match (error, error.rdkafka_error_code()) {
            (_, Some(AutoOffsetReset)) => anyhow::bail!(
                "records may have been missed: an offset is no longer in its partition, so Kafka has deleted records, \
                 or the topic was made anew. To go on, reset the group's offsets to the earliest"
            ),
            (KafkaError::MessageConsumptionFatal(_), _)
            | (KafkaError::MessageConsumption(BadCompression | BadMessage | NotImplemented), _) => {
                anyhow::bail!("can't read from Kafka: {}", diagnosis.explain(error))
            }
            (_, Some(code)) if is_denial(code) => anyhow::bail!("can't read from Kafka: {code}"),
            (_, Some(IllegalGeneration | RebalanceInProgress | UnknownMemberId)) => {
                tracing::debug!("during a rebalance: {error}")
            }
            _ => warnings.say(format!("waiting for Kafka: {}", diagnosis.explain(error))),
        }
        Ok(())
    }
}
