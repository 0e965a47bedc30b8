//! Shows and moves a group's offsets without joining the group.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use keylane_core::control::ResetNumber;
use keylane_core::guard::Epoch;
use keylane_core::text::quote;
use keylane_core::{Cause, Failure};
use keylane_store::ResetOffset;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::history::History;
use super::stored::StoredOffsets;
use crate::kafka::client::commit_epoch::CommitEpoch;
use crate::kafka::client::diagnosis::is_denial;
use crate::kafka::client::metadata::TopicMetadata;
use crate::kafka::client::partition::{PartitionName, TopicId};
use crate::kafka::client::position::Position;
use crate::kafka::client::{REQUEST_TIMEOUT, topics};
use crate::kafka::observer::{Observer, PartitionOffsets};

/// How long a reset waits for the group's members to replace another client's commits with their own.
const FOREIGN_COMMIT_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_millis(250);

/// How far the group is in one partition.
#[derive(Clone)]
pub struct Progress {
    pub offsets: PartitionOffsets,
    /// Where an instance would continue. It differs from the commit if that was lost, or replaced by a reset.
    /// `None` if the group has never read the partition.
    pub next: Option<i64>,
    topic_id: TopicId,
    /// The reset number in the commit. It is above the store's number if the store was replaced or restored.
    reset_number: ResetNumber,
}

impl Progress {
    pub fn lag(&self) -> i64 {
        self.offsets.end.saturating_sub(self.next_readable()).max(0)
    }

    fn next_readable(&self) -> i64 {
        self.next.unwrap_or_default().max(self.offsets.first)
    }

    fn name(&self) -> PartitionName {
        PartitionName::new(&self.offsets.topic, self.offsets.partition)
    }
}

/// Where an operator moves the group to.
#[derive(Clone, Debug)]
pub enum Destination {
    Earliest,
    Latest,
    /// Each partition's first message that is not older than this.
    Time(Timestamp),
    /// Only these topics and partitions. With no offset, a partition moves to its earliest.
    Offsets(BTreeMap<(String, i32), Option<i64>>),
}

/// One partition's part of a reset.
#[derive(Clone)]
pub struct Move {
    pub from: Progress,
    pub to: i64,
}

impl Move {
    /// How many offsets that Kafka still has will never be read.
    pub fn skipped(&self) -> u64 {
        (self.to - self.from.next_readable()).max(0).cast_unsigned()
    }

    /// How many offsets will be read again.
    pub fn repeated(&self) -> u64 {
        (self.from.next_readable().min(self.from.offsets.end) - self.to).max(0).cast_unsigned()
    }

    pub fn to_stored(&self, group: &str) -> ResetOffset {
        ResetOffset {
            group: group.to_owned(),
            topic: self.from.offsets.topic.clone(),
            partition: self.from.offsets.partition,
            topic_id: self.from.topic_id.0,
            next_offset: self.to,
            reset_number: self.from.reset_number,
        }
    }
}

impl Observer {
    /// The progress in each partition that has a leader, and a message for each topic or partition that is left out.
    pub fn group_progress(&self, stored: &StoredOffsets) -> Result<(Vec<Progress>, Vec<String>), Failure> {
        let metadata = self.metadata()?;
        let mut left_out = topics::missing(&self.source.topics, &metadata);
        left_out.extend(leaderless(&metadata).map(|name| format!("Kafka has no leader for {name}")));
        Ok((self.progress_in(&metadata, stored)?, left_out))
    }

    /// What a reset to `destination` would do. This changes nothing.
    pub fn plan_moves(
        &self,
        stored: &StoredOffsets,
        destination: &Destination,
    ) -> Result<Vec<Move>, Failure> {
        let metadata = self.metadata()?;
        if metadata.topics.is_empty() {
            let missing = topics::missing(&self.source.topics, &metadata);
            return Err(Failure::new(Cause::TopicMissing, missing.join("; ")));
        }
        if let Some(name) = leaderless(&metadata).next() {
            return Err(Failure::new(Cause::KafkaUnavailable, format!("Kafka has no leader for {name}")));
        }
        // The ends are read before the times, so that a message that arrives between the requests is not skipped.
        let all = self.progress_in(&metadata, stored)?;
        let move_all = |to: &dyn Fn(&PartitionOffsets) -> i64| -> Vec<Move> {
            all.iter().map(|from| Move { to: to(&from.offsets), from: from.clone() }).collect()
        };
        match destination {
            Destination::Earliest => Ok(move_all(&|offsets| offsets.first)),
            Destination::Latest => Ok(move_all(&|offsets| offsets.end)),
            Destination::Time(time) => {
                let time = Offset::Offset(time.as_millisecond().max(0));
                let found = topics::list_offsets(&self.client, &metadata.partitions(), time, REQUEST_TIMEOUT)
                    .map_err(|error| self.request_failure("the offsets", &error))?;
                Ok(move_all(&|offsets| {
                    let at_time = topics::offset_of(&found, &offsets.topic, offsets.partition);
                    at_time.unwrap_or(offsets.end).min(offsets.end)
                }))
            }
            Destination::Offsets(wanted) => {
                wanted.iter().map(|((topic, partition), to)| move_one(&all, topic, *partition, *to)).collect()
            }
        }
    }

    /// A commit by another client has no reset number, and so counts as newer than any reset. Before a reset is saved,
    /// this moves such commits to the same offsets, as Kafka's tools would.
    pub fn move_foreign_commits(&self, moves: &[Move]) -> Result<(), Failure> {
        let deadline = Instant::now() + FOREIGN_COMMIT_TIMEOUT;
        loop {
            let commits = self.commits(&PartitionName::list(moves.iter().map(|step| step.from.name())))?;
            let is_foreign = |step: &&Move| {
                let commit = commits.find_partition(&step.from.offsets.topic, step.from.offsets.partition);
                commit.is_some_and(|commit| {
                    matches!(commit.offset(), Offset::Offset(offset) if offset != step.to)
                        && CommitEpoch::on(&commit).is_none()
                })
            };
            let Err(error) = self.commit_moves(moves.iter().filter(is_foreign), |_| String::new()) else {
                return Ok(());
            };
            if error.rdkafka_error_code().is_some_and(is_denial) {
                return Err(self.request_failure(&format!("the group `{}`", self.source.group), &error));
            }
            if Instant::now() >= deadline {
                let message = format!(
                    "the offsets of the group `{}` were committed by another client, and Kafka refuses to move them: \
                     {error}. Stop the group's other consumers, and run the command again",
                    self.source.group
                );
                return Err(Failure::new(Cause::CommandRefused, message));
            }
            std::thread::sleep(RETRY_AFTER);
        }
    }

    /// Lets Kafka's own tools see a reset that the store has saved. Kafka refuses this while the group has members,
    /// and they then commit the offsets themselves. These commits have no reset number, so no instance relies on them.
    pub fn publish_moves(&self, moves: &[Move], epoch: Option<Epoch>) {
        let epoch = epoch.unwrap_or(Epoch([0; 16]));
        let metadata = |step: &Move| CommitEpoch::metadata(epoch, step.from.topic_id, ResetNumber::default());
        if let Err(error) = self.commit_moves(moves.iter(), metadata) {
            tracing::debug!("the instances will commit the new offsets: {error}");
        }
    }

    fn commit_moves<'a>(
        &self,
        moves: impl Iterator<Item = &'a Move>,
        metadata: impl Fn(&Move) -> String,
    ) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        for step in moves {
            let position = Position { offset: keylane_core::Offset(step.to), leader_epoch: None };
            position.add_to(&mut list, &step.from.name(), &metadata(step))?;
        }
        if list.count() == 0 { Ok(()) } else { self.client.commit(&list, CommitMode::Sync) }
    }

    fn progress_in(
        &self,
        metadata: &TopicMetadata,
        stored: &StoredOffsets,
    ) -> Result<Vec<Progress>, Failure> {
        let partitions = metadata.partitions_with_leaders();
        let commits = self.commits(&partitions)?;
        let progress = |offsets: PartitionOffsets| {
            let name = PartitionName::new(&offsets.topic, offsets.partition);
            let topic_id = metadata.topics.get(&name.topic).map_or(TopicId::UNKNOWN, |topic| topic.id);
            let history = History::of(&name, topic_id, &commits, stored);
            let next = history.resume(&self.source.start).offset().map(|next| next.0);
            let commit_epoch = history.commit.and_then(|(_, commit_epoch)| commit_epoch);
            let reset_number = commit_epoch.map(|commit| commit.reset_number).unwrap_or_default();
            Progress { offsets, next, topic_id, reset_number }
        };
        Ok(self.all_offsets(&partitions, &commits)?.into_iter().map(progress).collect())
    }
}

fn leaderless(metadata: &TopicMetadata) -> impl Iterator<Item = PartitionName> {
    metadata.leaders().filter_map(|(name, leader)| leader.is_none().then_some(name))
}

fn move_one(all: &[Progress], topic: &str, partition: i32, to: Option<i64>) -> Result<Move, Failure> {
    let refusal = |message: String| Failure::new(Cause::CommandRefused, message);
    let from = all
        .iter()
        .find(|from| from.offsets.topic == topic && from.offsets.partition == partition)
        .ok_or_else(|| refusal(format!("the pipeline reads no partition {partition} of {}", quote(topic))))?;
    let PartitionOffsets { first, end, .. } = from.offsets;
    match to.unwrap_or(first) {
        to if (first..=end).contains(&to) => Ok(Move { from: from.clone(), to }),
        to => {
            Err(refusal(format!("the offset of {} must be from {first} to {end}, and not {to}", from.name())))
        }
    }
}
