//! `source.start`: where a group that has never read anything begins.

use keylane_config::{Source, Start};
use keylane_core::{Cause, Failure};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::diagnosis::is_denial;
use super::inspection::leaderless;
use super::{Observer, REQUEST_TIMEOUT, SavedOffsets, topics};

/// Commits that place for all partitions at once. Those that appear later then start at their
/// beginnings, as they must for no record to be lost.
pub(super) fn place_new_group(source: &Source, saved: &SavedOffsets) -> Result<(), Failure> {
    if source.start == Start::Earliest {
        return Ok(());
    }
    let observer = Observer::new(source)?;
    let layout = observer.layout()?;
    let partitions = layout.partitions();
    if partitions.count() == 0 || has_offsets(&observer.commits(&partitions)?) || !saved.load()?.is_empty() {
        return Ok(());
    }
    if saved.history_is_unknown()? {
        return Err(Failure::new(
            Cause::OffsetsUnknown,
            format!(
                "the group `{}` has no offsets, and this pipeline has not saved any since its store was migrated. \
             If the offsets have expired or were deleted, `source.start` could skip records.\n  \
             To read all that Kafka has, set `source.start: earliest`.\n  \
             To start elsewhere, reset the group's offsets to that place with Kafka's tools",
                source.group
            ),
        ));
    }
    if let Some(why) = leaderless(&layout, |_| true) {
        return Err(Failure::new(Cause::KafkaUnavailable, format!("can't place the new group: {why}")));
    }
    let starts = starts(&observer, &partitions)?;
    match observer.client.commit(&starts, CommitMode::Sync) {
        // Another instance has joined, having been here first.
        Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::UnknownMemberId)) => Ok(()),
        other => other.map_err(failure),
    }
}

fn starts(observer: &Observer, partitions: &TopicPartitionList) -> Result<TopicPartitionList, Failure> {
    let source = &observer.source;
    let edges = |edge| topics::edges(&observer.client, partitions, edge, REQUEST_TIMEOUT).map_err(failure);
    // The ends are read first, so that a message which arrives meanwhile is not passed over.
    let (otherwise, wanted) = match &source.start {
        Start::Earliest | Start::Latest => (edges(Offset::End)?, TopicPartitionList::new()),
        Start::Time(time) => (edges(Offset::End)?, edges(Offset::Offset(time.as_millisecond().max(0)))?),
        Start::Group(group) => {
            let theirs =
                Observer::new(&Source { group: group.clone(), ..source.clone() })?.commits(partitions)?;
            if !has_offsets(&theirs) {
                return Err(Failure::new(
                    Cause::InvalidConfig,
                    format!(
                        "`source.start`: the group `{group}` has committed no offsets of {}",
                        source.topics
                    ),
                ));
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
    Ok(starts)
}

fn failure(error: KafkaError) -> Failure {
    let why = format!("can't place the new group: {error}");
    match error.rdkafka_error_code().is_some_and(is_denial) {
        true => Failure::new(Cause::KafkaAccessDenied, why),
        false => Failure::new(Cause::KafkaUnavailable, why),
    }
}

fn has_offsets(commits: &TopicPartitionList) -> bool {
    commits.elements().iter().any(|element| element.offset() != Offset::Invalid)
}
