//! Questions about topics and offsets.

use std::time::{Duration, Instant};

use keylane_config::Topics;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::REQUEST_TIMEOUT;
use super::describe::Layout;

/// In order. For a pattern, those that exist now.
pub(super) fn names<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topics: &Topics,
    patience: Duration,
) -> KafkaResult<Vec<String>> {
    if let Topics::Named(names) = topics {
        return Ok(names.clone());
    }
    let all = consumer.fetch_metadata(None, patience)?;
    let mut names: Vec<String> = all.topics().iter().map(|topic| topic.name().to_owned()).collect();
    names.retain(|name| topics.include(name));
    names.sort();
    Ok(names)
}

/// A sentence for each of `topics` that doesn't exist.
pub(super) fn missing(topics: &Topics, layout: &Layout) -> Vec<String> {
    match topics {
        Topics::Named(_) => layout.missing.iter().map(|topic| no_such_topic(topic)).collect(),
        Topics::Matching(pattern, _) if layout.topics.is_empty() => {
            vec![format!("a topic whose whole name matches `{pattern}` doesn't exist")]
        }
        Topics::Matching(..) => Vec::new(),
    }
}

pub(super) fn no_such_topic(topic: &str) -> String {
    format!("the topic `{topic}` doesn't exist")
}

/// Where each of `partitions` begins, ends for a reader of committed transactions, or reaches a time.
pub(super) fn edges<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &TopicPartitionList,
    edge: Offset,
    patience: Duration,
) -> KafkaResult<TopicPartitionList> {
    if partitions.count() == 0 {
        return Ok(TopicPartitionList::new());
    }
    let mut asked = partitions.clone();
    asked.set_all_offsets(edge)?;
    complete(consumer.offsets_for_times(asked, patience)?)
}

pub(super) fn committed<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    partitions: &TopicPartitionList,
) -> KafkaResult<TopicPartitionList> {
    if partitions.count() == 0 {
        return Ok(TopicPartitionList::new());
    }
    // A cluster's first group waits for its coordinator to be set up.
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

pub(super) fn offset_of(list: &TopicPartitionList, topic: &str, partition: i32) -> Option<i64> {
    if let Offset::Offset(offset) = list.find_partition(topic, partition)?.offset() {
        Some(offset)
    } else {
        None
    }
}
