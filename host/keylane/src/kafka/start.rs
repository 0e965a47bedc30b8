//! `source.start`: where a group that has never committed begins.

use keylane_core::Failure;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::diagnosis::is_denial;
use super::{Observer, REQUEST_TIMEOUT, topics};
use crate::config::{Source, Start};

/// Commits that place for all partitions at once. Those that appear later then start at their
/// beginnings, as they must for no record to be lost.
pub(super) fn place_new_group<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    source: &Source,
) -> Result<(), Failure> {
    let failure = |error: KafkaError| {
        let why = format!("can't place the new group: {error}");
        match error.rdkafka_error_code().is_some_and(is_denial) {
            true => Failure::Fatal(why),
            false => Failure::Outage { why, after: None },
        }
    };
    if source.start == Start::Earliest {
        return Ok(());
    }
    let (partitions, _) = topics::partitions(consumer, &source.topics, REQUEST_TIMEOUT).map_err(failure)?;
    if partitions.count() == 0 || has_offsets(&topics::committed(consumer, &partitions).map_err(failure)?) {
        return Ok(());
    }
    let edges = |edge| topics::edges(consumer, &partitions, edge).map_err(failure);
    // The ends are read first, so that a message which arrives meanwhile is not passed over.
    let (otherwise, wanted) = match &source.start {
        Start::Earliest | Start::Latest => (edges(Offset::End)?, TopicPartitionList::new()),
        Start::Time(time) => (edges(Offset::End)?, edges(Offset::Offset(time.as_millisecond().max(0)))?),
        Start::Group(group) => {
            let theirs =
                Observer::new(&Source { group: group.clone(), ..source.clone() })?.commits(&partitions)?;
            if !has_offsets(&theirs) {
                return Err(Failure::Fatal(format!(
                    "`source.start`: the group `{group}` has committed no offsets of {}",
                    source.topics
                )));
            }
            (edges(Offset::Beginning)?, theirs)
        }
    };
    let mut starts = TopicPartitionList::new();
    for element in otherwise.elements() {
        let start = topics::offset_of(&wanted, element.topic(), element.partition())
            .map_or(element.offset(), Offset::Offset);
        starts.add_partition_offset(element.topic(), element.partition(), start).map_err(failure)?;
    }
    match consumer.commit(&starts, CommitMode::Sync) {
        // Another instance has joined, having been here first.
        Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::UnknownMemberId)) => Ok(()),
        other => other.map_err(failure),
    }
}

fn has_offsets(commits: &TopicPartitionList) -> bool {
    commits.elements().iter().any(|element| element.offset() != Offset::Invalid)
}
