//! Reads a pipeline's topics and its group's offsets without joining the group.

mod ranges;
mod sample;
mod scan;

use std::time::Duration;

use keylane_config::Source;
use keylane_core::{Cause, Failure};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

pub use self::sample::topic_settings;
use super::client::commit_epoch::CommitEpoch;
use super::client::diagnosis::{Diagnosis, is_denial};
use super::client::metadata::TopicMetadata;
use super::client::{REQUEST_TIMEOUT, describe, settings, topics};

/// If one broker refuses this client, the other brokers have this long to answer before that is an error.
const FIRST_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Observer {
    pub(super) client: BaseConsumer<Diagnosis>,
    pub(super) source: Source,
}

pub struct Survey {
    /// An error message for each topic that doesn't exist.
    pub missing: Vec<String>,
    /// Whether the group has committed an offset of any of the topics.
    pub has_commits: bool,
    /// The epochs of the group's commits.
    pub commit_epochs: Vec<CommitEpoch>,
}

/// The offsets of one partition.
#[derive(Clone)]
pub struct PartitionOffsets {
    pub topic: String,
    pub partition: i32,
    pub first: i64,
    pub end: i64,
    pub committed: Option<i64>,
}

impl PartitionOffsets {
    pub fn lag(&self) -> i64 {
        (self.end - self.committed.unwrap_or(self.first)).max(0)
    }
}

impl Observer {
    pub fn new(source: &Source) -> Result<Self, Failure> {
        let client = settings::for_observer(source).create_with_context(Diagnosis::default());
        Ok(Self {
            client: client.map_err(|error| settings::rejected(source, &error))?,
            source: source.clone(),
        })
    }

    pub fn survey(&self) -> Result<Survey, Failure> {
        let metadata = self.metadata()?;
        let denied = describe::unreadable(self.client.client(), metadata.topics.keys(), REQUEST_TIMEOUT);
        if let Some(topic) = denied.unwrap_or_default().first() {
            let denied = KafkaError::MetadataFetch(RDKafkaErrorCode::TopicAuthorizationFailed);
            return Err(self.request_failure(&format!("the records of `{topic}`"), &denied));
        }
        let commits = self.commits(&metadata.partitions())?;
        Ok(Survey {
            missing: topics::missing(&self.source.topics, &metadata),
            has_commits: commits.elements().iter().any(|commit| commit.offset() != Offset::Invalid),
            commit_epochs: commits.elements().iter().filter_map(CommitEpoch::on).collect(),
        })
    }

    /// The topics, or a failure if one is missing.
    pub fn existing(&self) -> Result<TopicMetadata, Failure> {
        let metadata = self.metadata()?;
        let missing = topics::missing(&self.source.topics, &metadata);
        missing.into_iter().next().map_or(Ok(metadata), |topic| Err(Failure::new(Cause::TopicMissing, topic)))
    }

    /// Each partition's offsets, with the group's commit. A partition with no leader is left out, because its
    /// end is unknown.
    pub fn progress(&self) -> Result<Vec<PartitionOffsets>, Failure> {
        let partitions = self.metadata()?.partitions_with_leaders();
        self.all_offsets(&partitions, &self.commits(&partitions)?)
    }

    /// The cluster's id, if an earlier request has brought it.
    pub fn cluster_id(&self) -> Option<String> {
        self.client.client().fetch_cluster_id(Duration::ZERO)
    }

    /// The first attempt has a short timeout, so that refused credentials are reported quickly.
    pub(super) fn metadata(&self) -> Result<TopicMetadata, Failure> {
        let topics = &self.source.topics;
        let diagnosis = self.client.context();
        let ask =
            |timeout| describe::topics(&self.client, &topics::names(&self.client, topics, timeout)?, timeout);
        let asked = ask(FIRST_TIMEOUT).or_else(|error| {
            self.poll_error_events();
            diagnosis.probe_for_tls();
            if diagnosis.was_refused() { Err(error) } else { ask(REQUEST_TIMEOUT - FIRST_TIMEOUT) }
        });
        asked.map_err(|error| self.request_failure(&topics.to_string(), &error))
    }

    /// Lets the [`Diagnosis`] receive librdkafka's errors, which are delivered only by a poll.
    pub(super) fn poll_error_events(&self) {
        (0..100).map_while(|_| self.client.poll(Duration::from_millis(10))).for_each(drop);
    }

    pub(super) fn commits(&self, partitions: &TopicPartitionList) -> Result<TopicPartitionList, Failure> {
        topics::committed(&self.client, partitions)
            .map_err(|error| self.request_failure(&format!("the group `{}`", self.source.group), &error))
    }

    pub(super) fn all_offsets(
        &self,
        partitions: &TopicPartitionList,
        commits: &TopicPartitionList,
    ) -> Result<Vec<PartitionOffsets>, Failure> {
        let list_offsets = |position| {
            topics::list_offsets(&self.client, partitions, position, REQUEST_TIMEOUT)
                .map_err(|error| self.request_failure("the offsets", &error))
        };
        let firsts = list_offsets(Offset::Beginning)?;
        let ends = list_offsets(Offset::End)?;
        let offsets = |(topic, partition): (&str, i32)| {
            let [first, end, committed] =
                [&firsts, &ends, commits].map(|list| topics::offset_of(list, topic, partition));
            PartitionOffsets {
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
            .map(|element| offsets((element.topic(), element.partition())))
            .collect())
    }

    pub(super) fn request_failure(&self, subject: &str, error: &KafkaError) -> Failure {
        self.poll_error_events();
        let diagnosis = self.client.context();
        let refused = diagnosis.was_refused() || error.rdkafka_error_code().is_some_and(is_denial);
        let reason = format!(
            "can't ask Kafka at {} about {subject}: {}",
            self.source.brokers,
            diagnosis.explain(error)
        );
        if refused {
            Failure::new(Cause::KafkaAccessDenied, reason)
        } else {
            Failure::new(Cause::KafkaUnavailable, reason)
        }
    }
}
