//! `source.start`: where a group that has never read anything begins.

use keylane_config::{Source, Start};
use keylane_core::{Cause, Failure};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::inspection::leaderless;
use super::saved_offsets::SavedOffsets;
use crate::kafka::client::diagnosis::is_denial;
use crate::kafka::client::{REQUEST_TIMEOUT, topics};
use crate::kafka::observer::Observer;

/// Commits the start of all partitions at once. A partition that appears later then starts at its beginning,
/// so that none of its records is lost.
pub(super) fn commit_start(source: &Source, saved: &SavedOffsets) -> Result<(), Failure> {
    if source.start == Start::Earliest {
        return Ok(());
    }
    let observer = Observer::new(source)?;
    let metadata = observer.metadata()?;
    let partitions = metadata.partitions();
    if partitions.count() == 0 {
        // There is nothing to commit. But a later run must not take the group for new: its `latest` would skip
        // the records of a topic that was created in between. An unknown history must stay unknown.
        if source.start == Start::Latest && !saved.history_is_unknown()? {
            saved.save_start_without_topics(&source.topics)?;
        }
        return Ok(());
    }
    if has_offsets(&observer.commits(&partitions)?) || saved.has_started(&source.topics)? {
        return Ok(());
    }
    if saved.history_is_unknown()? {
        return Err(Failure::new(
            Cause::OffsetsUnknown,
            format!(
                "the group `{}` has no offsets, and this pipeline has not saved any since its store was migrated. \
             If the offsets have expired or were deleted, `source.start` could skip records.\n  \
             To read all that Kafka has, set `source.start: earliest`.\n  \
             To start elsewhere, run `keylane pause`, `keylane offsets reset --to latest` or `--to TIME`, and \
             `keylane resume`",
                source.group
            ),
        ));
    }
    if let Some(reason) = leaderless(&metadata, |_| true) {
        return Err(Failure::new(
            Cause::KafkaUnavailable,
            format!("can't commit the start of the new group: {reason}"),
        ));
    }
    let starts = starts(&observer, &partitions)?;
    match observer.client.commit(&starts, CommitMode::Sync) {
        // Another instance has already committed the start and joined the group.
        Err(KafkaError::ConsumerCommit(RDKafkaErrorCode::UnknownMemberId)) => Ok(()),
        other => other.map_err(failure),
    }
}

fn starts(observer: &Observer, partitions: &TopicPartitionList) -> Result<TopicPartitionList, Failure> {
    let source = &observer.source;
    let list_offsets = |position| {
        topics::list_offsets(&observer.client, partitions, position, REQUEST_TIMEOUT).map_err(failure)
    };
    // The end offsets are read first, so that a message that arrives between the two requests is not skipped.
    let (defaults, wanted) = match &source.start {
        Start::Earliest | Start::Latest => (list_offsets(Offset::End)?, TopicPartitionList::new()),
        Start::Time(time) => {
            (list_offsets(Offset::End)?, list_offsets(Offset::Offset(time.as_millisecond().max(0)))?)
        }
        Start::Group(group) => {
            let other_commits =
                Observer::new(&Source { group: group.clone(), ..source.clone() })?.commits(partitions)?;
            if !has_offsets(&other_commits) {
                return Err(Failure::new(
                    Cause::InvalidConfig,
                    format!(
                        "`source.start`: the group `{group}` has committed no offsets of {}",
                        source.topics
                    ),
                ));
            }
            (list_offsets(Offset::Beginning)?, other_commits)
        }
    };
    let mut starts = TopicPartitionList::new();
    for element in defaults.elements() {
        let start = topics::offset_of(&wanted, element.topic(), element.partition())
            .map_or(element.offset(), Offset::Offset);
        starts.add_partition_offset(element.topic(), element.partition(), start).map_err(failure)?;
    }
    Ok(starts)
}

fn failure(error: KafkaError) -> Failure {
    let reason = format!("can't commit the start of the new group: {error}");
    match error.rdkafka_error_code().is_some_and(is_denial) {
        true => Failure::new(Cause::KafkaAccessDenied, reason),
        false => Failure::new(Cause::KafkaUnavailable, reason),
    }
}

fn has_offsets(commits: &TopicPartitionList) -> bool {
    commits.elements().iter().any(|element| element.offset() != Offset::Invalid)
}
