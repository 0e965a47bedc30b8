//! Where each newly assigned partition starts. keylane decides that, so that librdkafka never jumps on its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use keylane_config::Start;
use keylane_core::{Cause, Failure, Offset};
use rdkafka::TopicPartitionList;
use rdkafka::error::{KafkaError, KafkaResult};

use super::describe::{self, Layout};
use super::inspection::leaderless;
use super::position::{PartitionName, Position};
use super::reader::Shared;
use super::saved::Saved;
use super::topic_ids::TopicId;
use super::{CommitEpoch, Observer, SHORT_TIMEOUT, check_stamps, out_of_range, topics};

pub(super) struct Found {
    pub starts: Vec<PartitionStart>,
    /// Why the other partitions have none yet.
    pub obstacle: Option<String>,
}

pub(super) struct PartitionStart {
    pub name: PartitionName,
    pub topic_id: TopicId,
    pub position: Position,
    pub end: Offset,
    /// Whether Kafka has this position, with the stamp that this instance would give it.
    pub is_committed: bool,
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
    /// At the beginning, since all that is known is of an earlier topic of this name.
    Recreated,
    /// At the beginning.
    Unread,
}

impl History {
    /// A commit outranks the store's copy, so that a reset with Kafka's tools is obeyed.
    fn resume(self, start: &Start) -> Resume {
        let is_earlier = |id: TopicId| id.differs_from(self.topic_id);
        match (self.commit, self.saved) {
            (Some((position, None)), _) => Resume::Committed(Position { leader_epoch: None, ..position }),
            (Some((position, Some(stamp))), _) if !is_earlier(stamp.topic_id) => Resume::Committed(position),
            // Resetting the guard and deleting the group is how a target is filled again.
            (_, Some(saved)) if saved.before_reset && *start == Start::Earliest => Resume::Unread,
            (_, Some(saved)) if !is_earlier(saved.topic_id) => Resume::Saved(saved.position),
            (None, None) => Resume::Unread,
            _ => Resume::Recreated,
        }
    }
}

/// Finds the starts of as many of `wanted` as it can, and saves them before anything is read.
pub(super) fn look_up(
    observer: &Observer,
    shared: &Shared,
    wanted: &BTreeSet<PartitionName>,
) -> Result<Found, Failure> {
    let unanswered = |error| {
        let why = observer.unanswered("the offsets to start at", &error).to_string();
        Failure::new(Cause::KafkaUnavailable, why)
    };
    let layout = describe::topics(&observer.client, wanted.iter().map(|name| &name.topic), SHORT_TIMEOUT)
        .map_err(unanswered)?;
    let existing = layout.leaders().map(|(name, _)| name).filter(|name| wanted.contains(name));
    let commits = topics::committed(&observer.client, &PartitionName::list(existing)).map_err(unanswered)?;
    check_stamps(commits.elements().iter().filter_map(CommitEpoch::on), &shared.known_epochs.known)?;
    let all_saved = shared.saved.load()?;
    let (ranges, error) = ranges(observer, &layout, wanted);

    let mut starts = Vec::new();
    for (name, range) in ranges {
        let Some(topic_id) = layout.topics.get(&name.topic).map(|topic| topic.id) else { continue };
        let stamp = commits.find_partition(&name.topic, name.number).as_ref().and_then(CommitEpoch::on);
        let commit = Position::in_list(&commits, &name).map(|position| (position, stamp));
        let saved = all_saved.get(&name).copied();
        let resume = History { topic_id, commit, saved }.resume(&observer.source.start);
        let position = position_in(&name, &range, &resume)?;
        if saved != Some(Saved { topic_id, position, before_reset: false }) {
            shared.saved.note(name.clone(), topic_id, position);
        }
        let is_committed =
            stamp.is_some_and(|stamp| stamp.epoch == shared.known_epochs.own && stamp.topic_id == topic_id);
        starts.push(PartitionStart { name, topic_id, position, end: range.end, is_committed });
    }
    shared.saved.save()?;

    let obstacle = leaderless(&layout, |name| wanted.contains(name))
        .or_else(|| error.map(|error| unanswered(error).to_string()))
        .or_else(|| layout.missing.first().map(|topic| topics::no_such_topic(topic)));
    Ok(Found { starts, obstacle })
}

fn position_in(name: &PartitionName, range: &Range<Offset>, resume: &Resume) -> Result<Position, Failure> {
    let beginning = Position { offset: range.start, leader_epoch: None };
    let position = match *resume {
        Resume::Committed(position) => position,
        // A start is saved before it is committed, so the group may never have had this one.
        Resume::Saved(position) if position.offset == range.start => position,
        Resume::Saved(position) => {
            tracing::warn!(
                "the group's offset of {name} has expired or was deleted; going on from {}, which the store has saved",
                position.offset.0
            );
            position
        }
        Resume::Recreated => {
            tracing::warn!(
                "{name} is of a re-created topic; reading it from its first offset, {}",
                range.start.0
            );
            beginning
        }
        Resume::Unread => beginning,
    };
    if position.offset < range.start {
        let why = out_of_range::deleted(name, position.offset..range.start);
        return Err(Failure::new(Cause::RecordsMissed, format!("records were missed: {why}")));
    }
    Ok(position)
}

/// The offsets that each of `wanted` holds. Each leader is asked on its own, so that one that doesn't
/// answer leaves out only its own partitions. Its error is returned too.
pub(super) fn ranges(
    observer: &Observer,
    layout: &Layout,
    wanted: &BTreeSet<PartitionName>,
) -> (BTreeMap<PartitionName, Range<Offset>>, Option<KafkaError>) {
    let mut by_leader: BTreeMap<i32, Vec<PartitionName>> = BTreeMap::new();
    for (name, leader) in layout.leaders().filter(|(name, _)| wanted.contains(name)) {
        if let Some(leader) = leader {
            by_leader.entry(leader).or_default().push(name);
        }
    }
    let mut ranges = BTreeMap::new();
    let mut error = None;
    std::thread::scope(|scope| {
        let asked: Vec<_> = by_leader
            .into_values()
            .map(|names| scope.spawn(|| ranges_of_one_leader(observer, names)))
            .collect();
        for answer in asked {
            match answer.join().unwrap_or(Err(KafkaError::Canceled)) {
                Ok(more) => ranges.extend(more),
                Err(unanswered) => error = Some(unanswered),
            }
        }
    });
    (ranges, error)
}

fn ranges_of_one_leader(
    observer: &Observer,
    names: Vec<PartitionName>,
) -> KafkaResult<Vec<(PartitionName, Range<Offset>)>> {
    let list = PartitionName::list(names.iter().cloned());
    let firsts = topics::edges(&observer.client, &list, rdkafka::Offset::Beginning, SHORT_TIMEOUT)?;
    let ends = topics::edges(&observer.client, &list, rdkafka::Offset::End, SHORT_TIMEOUT)?;
    let offset = |edges: &TopicPartitionList, name: &PartitionName| {
        topics::offset_of(edges, &name.topic, name.number).map(Offset).ok_or(KafkaError::NoMessageReceived)
    };
    let range = |name| {
        let range = offset(&firsts, &name)?..offset(&ends, &name)?;
        Ok((name, range))
    };
    names.into_iter().map(range).collect()
}

#[cfg(test)]
mod tests {
    use keylane_core::guard::Epoch;

    use super::*;

    const OLD: TopicId = TopicId(1);
    const NEW: TopicId = TopicId(2);

    fn at(offset: i64) -> Position {
        Position { offset: Offset(offset), leader_epoch: Some(3) }
    }

    fn stamped(topic_id: TopicId) -> Option<(Position, Option<CommitEpoch>)> {
        let mut list = TopicPartitionList::new();
        let mut commit = list.add_partition("t", 0);
        commit.set_metadata(CommitEpoch::metadata(Epoch([1; 16]), topic_id));
        Some((at(7), CommitEpoch::on(&commit)))
    }

    fn saved(topic_id: TopicId, before_reset: bool) -> Option<Saved> {
        Some(Saved { topic_id, position: at(5), before_reset })
    }

    #[test]
    fn only_offsets_of_this_very_topic_are_resumed_from() {
        let unchecked = Position { leader_epoch: None, ..at(2) };
        for (commit, saved, start, expected) in [
            (stamped(NEW), saved(NEW, false), Start::Latest, Resume::Committed(at(7))),
            (stamped(TopicId::UNKNOWN), None, Start::Latest, Resume::Committed(at(7))),
            (Some((at(2), None)), saved(NEW, false), Start::Latest, Resume::Committed(unchecked)),
            (stamped(OLD), saved(NEW, false), Start::Latest, Resume::Saved(at(5))),
            (stamped(OLD), saved(OLD, false), Start::Latest, Resume::Recreated),
            (stamped(OLD), None, Start::Latest, Resume::Recreated),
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
