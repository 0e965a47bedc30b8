//! Questions about topics and offsets.

use std::time::Duration;

use keylane_core::Failure;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::{Diagnosis, REQUEST_TIMEOUT, client_config, ffi};
use crate::config::Source;

/// Returns the topics that don't exist. This joins no group and writes nothing.
pub fn check(source: &Source) -> Result<Vec<String>, Failure> {
    let client: BaseConsumer<Diagnosis> = (client_config(source, &[])
        .create_with_context(Diagnosis::default()))
    .map_err(|error| Failure::Fatal(format!("`source.kafka`: {error}")))?;
    let mut missing = Vec::new();
    for topic in &source.topics {
        match ffi::describe_topic(client.client(), topic) {
            Ok(_) => {}
            Err(RDKafkaErrorCode::UnknownTopicOrPartition) => missing.push(topic.clone()),
            Err(code) => {
                // The explanations arrive as events.
                (0..100).map_while(|_| client.poll(Duration::from_millis(10))).for_each(drop);
                let refused =
                    client.context().was_turned_away() || code == RDKafkaErrorCode::TopicAuthorizationFailed;
                let reason = client.context().explain(&KafkaError::MetadataFetch(code));
                let why = format!("can't ask Kafka at {} about `{topic}`: {reason}", source.brokers);
                return Err(if refused { Failure::Fatal(why) } else { Failure::Outage { why, after: None } });
            }
        }
    }
    Ok(missing)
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
    topics: &[String],
) -> KafkaResult<()> {
    let mut partitions = TopicPartitionList::new();
    for topic in topics {
        match ffi::describe_topic(consumer.client(), topic) {
            Ok(described) => partitions.add_partition_range(topic, 0, described.partitions - 1),
            Err(RDKafkaErrorCode::UnknownTopicOrPartition) => {}
            Err(code) => return Err(KafkaError::MetadataFetch(code)),
        }
    }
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
