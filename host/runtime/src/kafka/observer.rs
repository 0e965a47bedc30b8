//! Looks at a pipeline's topics and group from outside: it joins no group.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use jiff::Timestamp;
use keylane_config::Source;
use keylane_core::{Cause, Failure, Log, Message};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Message as _, Offset, TopicPartitionList};

use super::describe::{self, Layout};
use super::diagnosis::is_denial;
use super::{CommitEpoch, Diagnosis, REQUEST_TIMEOUT, copy, settings, topics};

/// A scan gives up when it has had nothing for so long.
const SCAN_PATIENCE: Duration = Duration::from_secs(60);

/// One broker's refusal counts once no other has answered for so long.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);

pub struct Observer {
    pub(super) client: BaseConsumer<Diagnosis>,
    pub(super) source: Source,
}

pub struct Survey {
    /// A sentence for each topic that doesn't exist.
    pub missing: Vec<String>,
    /// Those of the group's commits.
    pub stamps: Vec<CommitEpoch>,
}

/// One partition.
#[derive(Clone)]
pub struct Extent {
    pub topic: String,
    pub partition: i32,
    pub first: i64,
    pub end: i64,
    pub committed: Option<i64>,
}

impl Extent {
    pub fn lag(&self) -> i64 {
        (self.end - self.committed.unwrap_or(self.first)).max(0)
    }
}

impl Observer {
    pub fn new(source: &Source) -> Result<Self, Failure> {
        let client = settings::for_observer(source).create_with_context(Diagnosis::default());
        Ok(Self {
            client: client
                .map_err(|error| Failure::new(Cause::InvalidConfig, format!("`source.kafka`: {error}")))?,
            source: source.clone(),
        })
    }

    pub fn survey(&self) -> Result<Survey, Failure> {
        let layout = self.layout()?;
        let denied = describe::unreadable(self.client.client(), layout.topics.keys(), REQUEST_TIMEOUT);
        if let Some(topic) = denied.unwrap_or_default().first() {
            let denied = KafkaError::MetadataFetch(RDKafkaErrorCode::TopicAuthorizationFailed);
            return Err(self.unanswered(&format!("the records of `{topic}`"), &denied));
        }
        let commits = self.commits(&layout.partitions())?;
        Ok(Survey {
            missing: topics::missing(&self.source.topics, &layout),
            stamps: commits.elements().iter().filter_map(CommitEpoch::on).collect(),
        })
    }

    /// The topics, or a failure if one is missing.
    pub fn existing(&self) -> Result<Layout, Failure> {
        let layout = self.layout()?;
        let missing = topics::missing(&self.source.topics, &layout);
        missing.into_iter().next().map_or(Ok(layout), |topic| Err(Failure::new(Cause::TopicMissing, topic)))
    }

    /// With the group's commits. A partition that has no leader is left out, since nobody knows its end.
    pub fn progress(&self) -> Result<Vec<Extent>, Failure> {
        let partitions = self.layout()?.partitions_with_leaders();
        self.extents(&partitions, &self.commits(&partitions)?)
    }

    /// Gives `each` the messages from the first at or after `from` to where the partitions end now, for as
    /// long as it returns true. Returns the partitions.
    pub fn scan(
        &self,
        from: Option<Timestamp>,
        bar: &ProgressBar,
        mut each: impl FnMut(Arc<Message>) -> Result<bool, Failure>,
    ) -> Result<Vec<Extent>, Failure> {
        let layout = self.existing()?;
        let extents = self.extents(&layout.partitions(), &TopicPartitionList::new())?;
        let mut open =
            self.assign(&layout, &extents, from).map_err(|error| self.unanswered("the offsets", &error))?;
        let left = |open: &Open| {
            open.values().flat_map(HashMap::values).map(|(_, next, end)| (end - next) as u64).sum::<u64>()
        };
        let (total, mut heard) = (left(&open), Instant::now());
        bar.set_length(total);
        for polls in 0_u64.. {
            if polls % 4_096 == 0 {
                bar.set_position(total - left(&open));
            }
            let (topic, partition) = match self.client.poll(Duration::from_millis(100)) {
                _ if open.is_empty() => break,
                Some(Ok(message)) => {
                    let Some((log, next, end)) =
                        open.get_mut(message.topic()).and_then(|open| open.get_mut(&message.partition()))
                    else {
                        continue;
                    };
                    *next = (message.offset() + 1).min(*end);
                    if message.offset() < *end && !each(copy(&message, log))? {
                        break;
                    }
                    heard = Instant::now();
                    if next < end {
                        continue;
                    }
                    (message.topic().to_owned(), message.partition())
                }
                // The event names no topic, and a partition may end in markers that are never delivered.
                Some(Err(KafkaError::PartitionEOF(_))) | None if heard.elapsed() < SCAN_PATIENCE => {
                    self.close_finished(&mut open);
                    continue;
                }
                Some(Err(_)) if heard.elapsed() < SCAN_PATIENCE => continue,
                other => {
                    let error = other.and_then(Result::err).unwrap_or(KafkaError::NoMessageReceived);
                    return Err(self.unanswered("more messages", &error));
                }
            };
            open.entry(topic).or_default().remove(&partition);
            open.retain(|_, partitions| !partitions.is_empty());
        }
        bar.finish_and_clear();
        Ok(extents)
    }

    fn assign(&self, layout: &Layout, extents: &[Extent], from: Option<Timestamp>) -> KafkaResult<Open> {
        let edge = from.map_or(Offset::Beginning, |time| Offset::Offset(time.as_millisecond().max(0)));
        let starts = topics::edges(&self.client, &layout.partitions(), edge, REQUEST_TIMEOUT)?;
        let mut wanted = TopicPartitionList::new();
        let mut open = Open::new();
        for &Extent { ref topic, partition, end, .. } in extents {
            if let Some(start) = topics::offset_of(&starts, topic, partition).filter(|start| *start < end)
                && let Some(described) = layout.topics.get(topic)
            {
                wanted.add_partition_offset(topic, partition, Offset::Offset(start))?;
                let log = Log::new(topic, described.id.0, partition);
                open.entry(topic.clone()).or_default().insert(partition, (log, start, end));
            }
        }
        self.client.assign(&wanted)?;
        Ok(open)
    }

    fn close_finished(&self, open: &mut Open) {
        let positions = self.client.position().unwrap_or_default();
        open.retain(|topic, partitions| {
            partitions.retain(|partition, (_, _, end)| {
                topics::offset_of(&positions, topic, *partition).is_none_or(|at| at < *end)
            });
            !partitions.is_empty()
        });
    }

    /// The first try is short, so that brokers that refuse this client are known soon.
    pub(super) fn layout(&self) -> Result<Layout, Failure> {
        let (topics, diagnosis) = (&self.source.topics, self.client.context());
        let ask = |patience| {
            describe::topics(&self.client, &topics::names(&self.client, topics, patience)?, patience)
        };
        let asked = ask(FIRST_PATIENCE).or_else(|error| {
            self.hear_explanations();
            diagnosis.look_for_tls();
            if diagnosis.was_refused() { Err(error) } else { ask(REQUEST_TIMEOUT - FIRST_PATIENCE) }
        });
        asked.map_err(|error| self.unanswered(&topics.to_string(), &error))
    }

    /// They arrive as events.
    pub(super) fn hear_explanations(&self) {
        (0..100).map_while(|_| self.client.poll(Duration::from_millis(10))).for_each(drop);
    }

    pub(super) fn commits(&self, partitions: &TopicPartitionList) -> Result<TopicPartitionList, Failure> {
        topics::committed(&self.client, partitions)
            .map_err(|error| self.unanswered(&format!("the group `{}`", self.source.group), &error))
    }

    pub(super) fn extents(
        &self,
        partitions: &TopicPartitionList,
        commits: &TopicPartitionList,
    ) -> Result<Vec<Extent>, Failure> {
        let edges = |edge| {
            topics::edges(&self.client, partitions, edge, REQUEST_TIMEOUT)
                .map_err(|error| self.unanswered("the offsets", &error))
        };
        let (firsts, ends) = (edges(Offset::Beginning)?, edges(Offset::End)?);
        let extent = |(topic, partition): (&str, i32)| {
            let [first, end, committed] =
                [&firsts, &ends, commits].map(|list| topics::offset_of(list, topic, partition));
            Extent {
                topic: topic.to_owned(),
                partition,
                first: first.unwrap_or(0),
                end: end.unwrap_or(0),
                committed,
            }
        };
        Ok(partitions
            .elements()
            .iter()
            .map(|element| extent((element.topic(), element.partition())))
            .collect())
    }

    pub(super) fn unanswered(&self, subject: &str, error: &KafkaError) -> Failure {
        self.hear_explanations();
        let diagnosis = self.client.context();
        let refused = diagnosis.was_refused() || error.rdkafka_error_code().is_some_and(is_denial);
        let why = format!(
            "can't ask Kafka at {} about {subject}: {}",
            self.source.brokers,
            diagnosis.explain(error)
        );
        if refused {
            Failure::new(Cause::KafkaAccessDenied, why)
        } else {
            Failure::new(Cause::KafkaUnavailable, why)
        }
    }
}

/// The partitions that a scan has yet to finish: each one's log, next offset and end.
type Open = HashMap<String, HashMap<i32, (Arc<Log>, i64, i64)>>;
