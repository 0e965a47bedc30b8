//! Reads the topics from a point in time to their current ends, for `replay` and `audit`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use jiff::Timestamp;
use keylane_core::{Failure, Log, LogId, Message};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{Message as _, Offset, TopicPartitionList};

use super::{Observer, PartitionOffsets};
use crate::kafka::client::message::copy;
use crate::kafka::client::metadata::TopicMetadata;
use crate::kafka::client::{REQUEST_TIMEOUT, topics};

/// A scan fails when it has received no message for this long.
const SCAN_TIMEOUT: Duration = Duration::from_secs(60);

/// The partitions that a scan has not finished, each with its log, next offset and end offset.
type Unfinished = HashMap<String, HashMap<i32, (Arc<Log>, i64, i64)>>;

impl Observer {
    /// Calls `each` with every message from the time `from` to the partitions' current ends, until `each`
    /// returns false. Returns the partitions' offsets.
    pub fn scan(
        &self,
        from: Option<Timestamp>,
        bar: &ProgressBar,
        mut each: impl FnMut(Arc<Message>) -> Result<bool, Failure>,
    ) -> Result<Vec<PartitionOffsets>, Failure> {
        let metadata = self.existing()?;
        let all_offsets = self.all_offsets(&metadata.partitions(), &TopicPartitionList::new())?;
        let mut unfinished = self
            .assign(&metadata, &all_offsets, from)
            .map_err(|error| self.request_failure("the offsets", &error))?;
        let left = |unfinished: &Unfinished| {
            unfinished
                .values()
                .flat_map(HashMap::values)
                .map(|(_, next, end)| (end - next) as u64)
                .sum::<u64>()
        };
        let total = left(&unfinished);
        let mut last_message_at = Instant::now();
        bar.set_length(total);
        for polls in 0_u64.. {
            if polls % 4_096 == 0 {
                bar.set_position(total - left(&unfinished));
            }
            let (topic, partition) = match self.client.poll(Duration::from_millis(100)) {
                _ if unfinished.is_empty() => break,
                Some(Ok(message)) => {
                    let Some((log, next, end)) = unfinished
                        .get_mut(message.topic())
                        .and_then(|unfinished| unfinished.get_mut(&message.partition()))
                    else {
                        continue;
                    };
                    *next = (message.offset() + 1).min(*end);
                    if message.offset() < *end && !each(copy(&message, log))? {
                        break;
                    }
                    last_message_at = Instant::now();
                    if next < end {
                        continue;
                    }
                    (message.topic().to_owned(), message.partition())
                }
                // The event names no topic, and a partition may end in transaction markers, which are never
                // delivered.
                Some(Err(KafkaError::PartitionEOF(_))) | None if last_message_at.elapsed() < SCAN_TIMEOUT => {
                    self.close_finished(&mut unfinished);
                    continue;
                }
                Some(Err(_)) if last_message_at.elapsed() < SCAN_TIMEOUT => continue,
                other => {
                    let error = other.and_then(Result::err).unwrap_or(KafkaError::NoMessageReceived);
                    return Err(self.request_failure("more messages", &error));
                }
            };
            unfinished.entry(topic).or_default().remove(&partition);
            unfinished.retain(|_, partitions| !partitions.is_empty());
        }
        bar.finish_and_clear();
        Ok(all_offsets)
    }

    /// The present end of every partition.
    pub fn ends(&self) -> Result<HashMap<LogId, keylane_core::Offset>, Failure> {
        let metadata = self.existing()?;
        let all_offsets = self.all_offsets(&metadata.partitions(), &TopicPartitionList::new())?;
        let end = |PartitionOffsets { topic, partition, end, .. }| {
            let log = Log::new(&topic, metadata.topics.get(&topic)?.id.0, partition);
            Some((log.id, keylane_core::Offset(end)))
        };
        Ok(all_offsets.into_iter().filter_map(end).collect())
    }

    fn assign(
        &self,
        metadata: &TopicMetadata,
        all_offsets: &[PartitionOffsets],
        from: Option<Timestamp>,
    ) -> KafkaResult<Unfinished> {
        let position = from.map_or(Offset::Beginning, |time| Offset::Offset(time.as_millisecond().max(0)));
        let starts = topics::list_offsets(&self.client, &metadata.partitions(), position, REQUEST_TIMEOUT)?;
        let mut wanted = TopicPartitionList::new();
        let mut unfinished = Unfinished::new();
        for &PartitionOffsets { ref topic, partition, end, .. } in all_offsets {
            if let Some(start) = topics::offset_of(&starts, topic, partition).filter(|start| *start < end)
                && let Some(described) = metadata.topics.get(topic)
            {
                wanted.add_partition_offset(topic, partition, Offset::Offset(start))?;
                let log = Log::new(topic, described.id.0, partition);
                unfinished.entry(topic.clone()).or_default().insert(partition, (log, start, end));
            }
        }
        self.client.assign(&wanted)?;
        Ok(unfinished)
    }

    fn close_finished(&self, unfinished: &mut Unfinished) {
        let positions = self.client.position().unwrap_or_default();
        unfinished.retain(|topic, partitions| {
            partitions.retain(|partition, (_, _, end)| {
                topics::offset_of(&positions, topic, *partition).is_none_or(|at| at < *end)
            });
            !partitions.is_empty()
        });
    }
}
