//! Finds where each newly assigned partition starts. keylane decides that, so that librdkafka never resets an
//! offset by itself.

use std::collections::BTreeSet;
use std::ops::Range;

use keylane_core::{Cause, Failure, Offset};

use super::assignment::PartitionStart;
use super::inspection::leaderless;
use super::out_of_range;
use super::shared::Shared;
use crate::kafka::client::commit_epoch::CommitEpoch;
use crate::kafka::client::partition::PartitionName;
use crate::kafka::client::position::Position;
use crate::kafka::client::{SHORT_TIMEOUT, describe, topics};
use crate::kafka::observer::Observer;
use crate::kafka::offsets::{History, Resume, Saved};

pub(super) struct Found {
    pub starts: Vec<PartitionStart>,
    /// Why the other partitions have no start yet.
    pub wait_reason: Option<String>,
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
    let stored = shared.saved.load()?;
    let commit_epochs: Vec<CommitEpoch> = commits.elements().iter().filter_map(CommitEpoch::on).collect();
    shared.known_epochs.check(commit_epochs.into_iter().filter(|commit| !stored.overrule(commit)))?;
    let (ranges, error) = observer.ranges(&metadata, wanted);

    let mut starts = Vec::new();
    for (name, range) in ranges {
        let Some(topic_id) = metadata.topics.get(&name.topic).map(|topic| topic.id) else { continue };
        let history = History::of(&name, topic_id, &commits, &stored);
        let position = position_in(&name, &range, history.resume(&observer.source.start))?;
        let reset_number = shared.saved.reset_number();
        if history.saved != Some(Saved { topic_id, position, before_reset: false, reset_number }) {
            shared.saved.stage(name.clone(), topic_id, position);
        }
        let is_committed = history.commit.and_then(|(_, commit_epoch)| commit_epoch).is_some_and(|commit| {
            commit.epoch == shared.saved.epoch()
                && commit.topic_id == topic_id
                && commit.reset_number == reset_number
        });
        // A commit of this pipeline may be ahead of the store's copy, and skips nothing.
        let saved = stored.saved.get(&name);
        if saved.is_some_and(|saved| saved.topic_id.differs_from(topic_id))
            || (!is_committed && position.offset > saved.map_or(Offset(0), |saved| saved.position.offset))
        {
            shared.engine.positions.note_skip();
        }
        starts.push(PartitionStart { name, topic_id, position, end: range.end, is_committed });
    }
    shared.saved.save()?;

    let wait_reason = leaderless(&metadata, |name| wanted.contains(name))
        .or_else(|| error.map(|error| request_failure(error).to_string()))
        .or_else(|| metadata.missing.first().map(|topic| topics::no_such_topic(topic)));
    Ok(Found { starts, wait_reason })
}

fn position_in(name: &PartitionName, range: &Range<Offset>, resume: Resume) -> Result<Position, Failure> {
    let beginning = Position { offset: range.start, leader_epoch: None };
    let position = match resume {
        Resume::Committed(position) | Resume::Reset(position) => position,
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
