//! Requests for topic names and offsets.

use std::time::{Duration, Instant};

use keylane_config::Topics;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::REQUEST_TIMEOUT;
use super::metadata::TopicMetadata;

/// The configured topic names or, for a pattern, the sorted names of the topics that match now.
pub fn names<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topics: &Topics,
    timeout: Duration,
) -> KafkaResult<Vec<String>> {
    if let Topics::Named(names) = topics {
        return Ok(names.clone());
    }
    let all = consumer.fetch_metadata(None, timeout)?;
    let mut names: Vec<String> = all.topics().iter().map(|topic| topic.name().to_owned()).collect();
    names.retain(|name| topics.include(name));
    names.sort();
    Ok(names)
}

/// An error message for each of `topics` that doesn't exist.
pub fn missing(topics: &Topics, metadata: &TopicMetadata) -> Vec<String> {
    match topics {
        Topics::Named(_) => metadata.missing.iter().map(|topic| no_such_topic(topic)).collect(),
        Topics::Matching(pattern, _) if metadata.topics.is_empty() => {
            vec![format!("a topic whose whole name matches `{pattern}` doesn't exist")]
        }
        Topics::Matching(..) => Vec::new(),
    }
}

pub fn no_such_topic(topic: &str) -> String {
    format!("the topic `{topic}` doesn't exist")
}

/// Each partition's offset at `position`: its beginning, its last stable offset, or a timestamp.
pub fn list_offsets<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &TopicPartitionList,
    position: Offset,
    timeout: Duration,
) -> KafkaResult<TopicPartitionList> {
    if partitions.count() == 0 {
        return Ok(TopicPartitionList::new());
    }
    let mut asked = partitions.clone();
    asked.set_all_offsets(position)?;
    complete(consumer.offsets_for_times(asked, timeout)?)
}

pub fn committed<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &TopicPartitionList,
) -> KafkaResult<TopicPartitionList> {
    if partitions.count() == 0 {
        return Ok(TopicPartitionList::new());
    }
    // The first group of a cluster has to wait until its coordinator is set up.
    let deadline = Instant::now() + REQUEST_TIMEOUT;
    loop {
        use RDKafkaErrorCode::{CoordinatorLoadInProgress, CoordinatorNotAvailable, NotCoordinator};
        let answer = consumer.committed_offsets(partitions.clone(), REQUEST_TIMEOUT).and_then(complete);
        match answer.as_ref().err().and_then(KafkaError::rdkafka_error_code) {
            Some(CoordinatorLoadInProgress | CoordinatorNotAvailable | NotCoordinator)
                if Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(100));
            }
            _ => return answer,
        }
    }
}

/// A request can succeed and still fail for some of its partitions.
fn complete(answer: TopicPartitionList) -> KafkaResult<TopicPartitionList> {
    answer.elements().iter().try_for_each(|element| element.error())?;
    Ok(answer)
}

pub fn offset_of(list: &TopicPartitionList, topic: &str, partition: i32) -> Option<i64> {
    if let Offset::Offset(offset) = list.find_partition(topic, partition)?.offset() {
        Some(offset)
    } else {
        None
    }
}
