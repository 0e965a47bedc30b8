//! Finds where each newly assigned partition starts. keylane decides that, so that librdkafka never resets an
//! offset by itself.

use std::collections::BTreeSet;
use std::ops::Range;

use keylane_config::Start;
use keylane_core::{Cause, Failure, Offset};

use super::assignment::PartitionStart;
use super::inspection::leaderless;
use super::out_of_range;
use super::saved_offsets::Saved;
use super::shared::Shared;
use crate::kafka::client::commit_epoch::CommitEpoch;
use crate::kafka::client::partition::{PartitionName, TopicId};
use crate::kafka::client::position::Position;
use crate::kafka::client::{SHORT_TIMEOUT, describe, topics};
use crate::kafka::observer::Observer;

pub(super) struct Found {
    pub starts: Vec<PartitionStart>,
    /// Why the other partitions have no start yet.
    pub wait_reason: Option<String>,
}

/// What is known of how far one partition has been read.
#[derive(Clone, Copy)]
struct History {
    topic_id: TopicId,
    commit: Option<(Position, Option<CommitEpoch>)>,
    saved: Option<Saved>,
}

#[derive(Debug, PartialEq, Eq)]
enum Resume {
    Committed(Position),
    /// Kafka has lost the group's offset.
    Saved(Position),
    /// Start at the beginning, because the known offsets belong to an earlier topic of this name.
    Recreated,
    /// Start at the beginning, because the partition was never read.
    Unread,
}

impl History {
    /// A commit takes priority over the store's copy, so that a reset with Kafka's tools takes effect.
    fn resume(self, start: &Start) -> Resume {
        let is_earlier = |id: TopicId| id.differs_from(self.topic_id);
        match (self.commit, self.saved) {
            (Some((position, None)), _) => Resume::Committed(Position { leader_epoch: None, ..position }),
            (Some((position, Some(commit_epoch))), _) if !is_earlier(commit_epoch.topic_id) => {
                Resume::Committed(position)
            }
            // An operator refills a target by resetting the guard and deleting the group before the next run.
            (_, Some(saved)) if saved.before_reset && *start == Start::Earliest => Resume::Unread,
            (_, Some(saved)) if !is_earlier(saved.topic_id) => Resume::Saved(saved.position),
            (None, None) => Resume::Unread,
            _ => Resume::Recreated,
        }
    }
}

/// Finds the start of as many `wanted` partitions as possible, and saves the starts before anything is read.
pub(super) fn look_up(
    observer: &Observer,
    shared: &Shared,
    wanted: &BTreeSet<PartitionName>,
) -> Result<Found, Failure> {
    let request_failure = |error| {
        let reason = observer.request_failure("the offsets to start at", &error).message;
        Failure::new(Cause::KafkaUnavailable, reason)
    };
    let metadata = describe::topics(&observer.client, wanted.iter().map(|name| &name.topic), SHORT_TIMEOUT)
        .map_err(request_failure)?;
    let existing = metadata.leaders().map(|(name, _)| name).filter(|name| wanted.contains(name));
    let commits =
        topics::committed(&observer.client, &PartitionName::list(existing)).map_err(request_failure)?;
    shared.known_epochs.check(commits.elements().iter().filter_map(CommitEpoch::on))?;
    let all_saved = shared.saved.load()?;
    let (ranges, error) = observer.ranges(&metadata, wanted);

    let mut starts = Vec::new();
    for (name, range) in ranges {
        let Some(topic_id) = metadata.topics.get(&name.topic).map(|topic| topic.id) else { continue };
        let commit_epoch =
            commits.find_partition(&name.topic, name.number).as_ref().and_then(CommitEpoch::on);
        let commit = Position::in_list(&commits, &name).map(|position| (position, commit_epoch));
        let saved = all_saved.get(&name).copied();
        let resume = History { topic_id, commit, saved }.resume(&observer.source.start);
        let position = position_in(&name, &range, &resume)?;
        if saved != Some(Saved { topic_id, position, before_reset: false }) {
            shared.saved.stage(name.clone(), topic_id, position);
        }
        let is_committed = commit_epoch.is_some_and(|commit_epoch| {
            commit_epoch.epoch == shared.saved.epoch() && commit_epoch.topic_id == topic_id
        });
        starts.push(PartitionStart { name, topic_id, position, end: range.end, is_committed });
    }
    shared.saved.save()?;

    let wait_reason = leaderless(&metadata, |name| wanted.contains(name))
        .or_else(|| error.map(|error| request_failure(error).to_string()))
        .or_else(|| metadata.missing.first().map(|topic| topics::no_such_topic(topic)));
    Ok(Found { starts, wait_reason })
}

fn position_in(name: &PartitionName, range: &Range<Offset>, resume: &Resume) -> Result<Position, Failure> {
    let beginning = Position { offset: range.start, leader_epoch: None };
    let position = match *resume {
        Resume::Committed(position) => position,
        // No warning: a start is saved before it is committed, so the group may never have had this offset.
        Resume::Saved(position) if position.offset == range.start => position,
        Resume::Saved(position) => {
            tracing::warn!(
                "the group's offset of {name} has expired or was deleted; continuing from {}, which the store has saved",
                position.offset.0
            );
            position
        }
        Resume::Recreated => {
            tracing::warn!(
                "{name} belongs to a re-created topic; reading it from its first offset, {}",
                range.start.0
            );
            beginning
        }
        Resume::Unread => beginning,
    };
    if position.offset < range.start {
        let reason = out_of_range::deleted(name, position.offset..range.start);
        return Err(Failure::new(Cause::RecordsMissed, format!("records were missed: {reason}")));
    }
    Ok(position)
}

#[cfg(test)]
mod tests {
    use keylane_core::guard::Epoch;
    use rdkafka::TopicPartitionList;

    use super::*;

    const OLD: TopicId = TopicId(1);
    const NEW: TopicId = TopicId(2);

    fn at(offset: i64) -> Position {
        Position { offset: Offset(offset), leader_epoch: Some(3) }
    }

    fn committed(topic_id: TopicId) -> Option<(Position, Option<CommitEpoch>)> {
        let mut list = TopicPartitionList::new();
        let mut commit = list.add_partition("t", 0);
        commit.set_metadata(CommitEpoch::metadata(Epoch([1; 16]), topic_id));
        Some((at(7), CommitEpoch::on(&commit)))
    }

    fn saved(topic_id: TopicId, before_reset: bool) -> Option<Saved> {
        Some(Saved { topic_id, position: at(5), before_reset })
    }

    #[test]
    fn offsets_of_an_earlier_topic_of_the_same_name_are_ignored() {
        let unchecked = Position { leader_epoch: None, ..at(2) };
        for (commit, saved, start, expected) in [
            (committed(NEW), saved(NEW, false), Start::Latest, Resume::Committed(at(7))),
            (committed(TopicId::UNKNOWN), None, Start::Latest, Resume::Committed(at(7))),
            (Some((at(2), None)), saved(NEW, false), Start::Latest, Resume::Committed(unchecked)),
            (committed(OLD), saved(NEW, false), Start::Latest, Resume::Saved(at(5))),
            (committed(OLD), saved(OLD, false), Start::Latest, Resume::Recreated),
            (committed(OLD), None, Start::Latest, Resume::Recreated),
            (None, saved(OLD, false), Start::Latest, Resume::Recreated),
            (None, saved(NEW, false), Start::Earliest, Resume::Saved(at(5))),
            (None, saved(NEW, true), Start::Latest, Resume::Saved(at(5))),
            (None, saved(NEW, true), Start::Earliest, Resume::Unread),
            (None, None, Start::Latest, Resume::Unread),
        ] {
            assert_eq!(History { topic_id: NEW, commit, saved }.resume(&start), expected);
        }
    }
}
