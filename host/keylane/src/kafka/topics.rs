//! Questions about topics and offsets.

use std::time::Duration;

use keylane_core::Failure;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::{Diagnosis, REQUEST_TIMEOUT, Stamp, client_config, ffi};
use crate::config::{Source, Topics};

pub struct Survey {
    /// A sentence for each topic that doesn't exist.
    pub missing: Vec<String>,
    /// Those of the group's commits.
    pub stamps: Vec<Stamp>,
}

/// This joins no group and writes nothing.
pub fn survey(source: &Source) -> Result<Survey, Failure> {
    use RDKafkaErrorCode::{GroupAuthorizationFailed, TopicAuthorizationFailed};
    let config = client_config(source, &[("group.id", &source.group), ("enable.auto.commit", "false")]);
    let client: BaseConsumer<Diagnosis> = (config.create_with_context(Diagnosis::default()))
        .map_err(|error| Failure::Fatal(format!("`source.kafka`: {error}")))?;
    let unanswered = |subject: &str, error: KafkaError| {
        // The explanations arrive as events.
        (0..100).map_while(|_| client.poll(Duration::from_millis(10))).for_each(drop);
        let refused = client.context().was_turned_away()
            || matches!(
                error.rdkafka_error_code(),
                Some(TopicAuthorizationFailed | GroupAuthorizationFailed)
            );
        let reason = client.context().explain(&error);
        let why = format!("can't ask Kafka at {} about {subject}: {reason}", source.brokers);
        if refused { Failure::Fatal(why) } else { Failure::Outage { why, after: None } }
    };
    let (partitions, missing) =
        partitions(&client, &source.topics).map_err(|error| unanswered(&source.topics.to_string(), error))?;
    let commits = committed(&client, &partitions)
        .map_err(|error| unanswered(&format!("the group `{}`", source.group), error))?;
    Ok(Survey { missing, stamps: commits.elements().iter().filter_map(Stamp::on).collect() })
}

/// In order. For a pattern, those that exist now.
pub(super) fn names<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topics: &Topics,
) -> KafkaResult<Vec<String>> {
    if let Topics::Named(names) = topics {
        return Ok(names.clone());
    }
    let all = consumer.fetch_metadata(None, REQUEST_TIMEOUT)?;
    let mut names: Vec<String> = all.topics().iter().map(|topic| topic.name().to_owned()).collect();
    names.retain(|name| topics.include(name));
    names.sort();
    Ok(names)
}

/// All the partitions of `topics`, and what [`Survey::missing`] says.
pub(super) fn partitions<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topics: &Topics,
) -> KafkaResult<(TopicPartitionList, Vec<String>)> {
    let (mut partitions, mut missing) = (TopicPartitionList::new(), Vec::new());
    for topic in names(consumer, topics)? {
        match ffi::describe_topic(consumer.client(), &topic) {
            Ok(described) => partitions.add_partition_range(&topic, 0, described.partitions - 1),
            Err(RDKafkaErrorCode::UnknownTopicOrPartition) => {
                missing.push(format!("the topic `{topic}` doesn't exist"))
            }
            Err(code) => return Err(KafkaError::MetadataFetch(code)),
        }
    }
    if let (Topics::Matching(pattern, _), 0) = (topics, partitions.count()) {
        missing = vec![format!("a topic whose whole name matches `{pattern}` doesn't exist")];
    }
    Ok((partitions, missing))
}

/// Where each of `partitions` begins, or ends for a reader of committed transactions.
pub(super) fn edges<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &TopicPartitionList,
    edge: Offset,
) -> KafkaResult<TopicPartitionList> {
    let mut asked = partitions.clone();
    asked.set_all_offsets(edge)?;
    complete(consumer.offsets_for_times(asked, REQUEST_TIMEOUT)?)
}

pub(super) fn committed<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &TopicPartitionList,
) -> KafkaResult<TopicPartitionList> {
    if partitions.count() == 0 {
        return Ok(TopicPartitionList::new());
    }
    complete(consumer.committed_offsets(partitions.clone(), REQUEST_TIMEOUT)?)
}

/// A request can succeed and still fail for some of its partitions.
pub(super) fn complete(answer: TopicPartitionList) -> KafkaResult<TopicPartitionList> {
    answer.elements().iter().try_for_each(|element| element.error())?;
    Ok(answer)
}

/// Commits the ends of the topics, if the group has never committed. Partitions that appear later
/// then start at their beginnings, as they must for no record to be lost.
pub(super) fn start_new_group_at_end<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topics: &Topics,
) -> KafkaResult<()> {
    let (partitions, _) = partitions(consumer, topics)?;
    if partitions.count() == 0
        || committed(consumer, &partitions)?
            .elements()
            .iter()
            .any(|element| element.offset() != Offset::Invalid)
    {
        return Ok(());
    }
    match consumer.commit(&edges(consumer, &partitions, Offset::End)?, CommitMode::Sync) {
        // Another instance has joined, having been here first.
        Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::UnknownMemberId)) => Ok(()),
        other => other,
    }
}
