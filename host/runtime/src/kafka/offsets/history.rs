//! Decides where one partition continues.

use keylane_config::Start;
use keylane_core::Offset;
use rdkafka::TopicPartitionList;

use super::stored::{Reset, Saved, StoredOffsets};
use crate::kafka::client::commit_epoch::CommitEpoch;
use crate::kafka::client::partition::{PartitionName, TopicId};
use crate::kafka::client::position::Position;

/// What is known of how far one partition has been read. What a reset has overruled is left out.
pub(in crate::kafka) struct History {
    topic_id: TopicId,
    pub commit: Option<(Position, Option<CommitEpoch>)>,
    pub saved: Option<Saved>,
    reset: Option<Reset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::kafka) enum Resume {
    Committed(Position),
    /// Kafka has lost the group's offset, or a late commit from before a reset has overwritten it.
    Saved(Position),
    /// An operator has moved the offset, and nothing has been read since.
    Reset(Position),
    /// Start at the beginning, because the known offsets belong to an earlier topic of this name.
    Recreated,
    /// Start at the beginning, because the partition was never read.
    Unread,
}

impl Resume {
    /// `None` for the partition's beginning.
    pub fn offset(self) -> Option<Offset> {
        match self {
            Self::Committed(next) | Self::Saved(next) | Self::Reset(next) => Some(next.offset),
            Self::Recreated | Self::Unread => None,
        }
    }
}

impl History {
    pub fn of(
        name: &PartitionName,
        topic_id: TopicId,
        commits: &TopicPartitionList,
        stored: &StoredOffsets,
    ) -> Self {
        let commit_epoch =
            commits.find_partition(&name.topic, name.number).as_ref().and_then(CommitEpoch::on);
        let is_overruled = commit_epoch.as_ref().is_some_and(|commit| stored.overrule(commit));
        let commit = Position::in_list(commits, name).filter(|_| !is_overruled);
        let reset = stored.resets.get(name).copied();
        let counts = |saved: &Saved| !reset.is_some_and(|reset| reset.number.overrules(saved.reset_number));
        Self {
            topic_id,
            commit: commit.map(|position| (position, commit_epoch)),
            saved: stored.saved.get(name).copied().filter(counts),
            reset,
        }
    }

    /// A commit takes priority over the store's copy, so that a reset with Kafka's tools takes effect.
    pub fn resume(&self, start: &Start) -> Resume {
        let is_earlier = |id: TopicId| id.differs_from(self.topic_id);
        match (&self.commit, self.saved, self.reset) {
            (Some((position, None)), ..) => Resume::Committed(Position { leader_epoch: None, ..*position }),
            (Some((position, Some(commit_epoch))), ..) if !is_earlier(commit_epoch.topic_id) => {
                Resume::Committed(*position)
            }
            // An operator refills a target by resetting the guard and deleting the group before the next run.
            (_, Some(saved), _) if saved.before_reset && *start == Start::Earliest => Resume::Unread,
            (_, Some(saved), Some(reset))
                if !is_earlier(saved.topic_id) && saved.position.offset == reset.offset =>
            {
                Resume::Reset(saved.position)
            }
            (_, Some(saved), _) if !is_earlier(saved.topic_id) => Resume::Saved(saved.position),
            (_, _, Some(reset)) if !is_earlier(reset.topic_id) => {
                Resume::Reset(Position { offset: reset.offset, leader_epoch: None })
            }
            (None, None, None) => Resume::Unread,
            _ => Resume::Recreated,
        }
    }
}

#[cfg(test)]
mod tests {
    use keylane_core::control::ResetNumber;
    use keylane_core::guard::Epoch;

    use super::*;

    const OLD: TopicId = TopicId(1);
    const NEW: TopicId = TopicId(2);

    fn at(offset: i64) -> Position {
        Position { offset: Offset(offset), leader_epoch: None }
    }

    fn committed(topic_id: TopicId, reset_number: i64) -> Option<String> {
        Some(CommitEpoch::metadata(Epoch([1; 16]), topic_id, ResetNumber(reset_number)))
    }

    fn saved(topic_id: TopicId, before_reset: bool, reset_number: i64) -> Option<Saved> {
        Some(Saved { topic_id, position: at(5), before_reset, reset_number: ResetNumber(reset_number) })
    }

    /// The commit is at offset 7, the store's copy at 5, and reset number 2 at 3.
    fn resume(
        metadata: Option<String>,
        saved: Option<Saved>,
        reset: Option<TopicId>,
        start: &Start,
    ) -> Resume {
        let name = PartitionName::new("t", 0);
        let mut commits = TopicPartitionList::new();
        if let Some(metadata) = metadata {
            at(7).add_to(&mut commits, &name, &metadata).unwrap();
        }
        let mut stored = StoredOffsets::default();
        stored.saved.extend(saved.map(|saved| (name.clone(), saved)));
        let reset = reset.map(|topic_id| Reset { topic_id, offset: Offset(3), number: ResetNumber(2) });
        stored.resets.extend(reset.map(|reset| (name.clone(), reset)));
        History::of(&name, NEW, &commits, &stored).resume(start)
    }

    #[test]
    fn offsets_of_an_earlier_topic_of_the_same_name_are_ignored() {
        for (commit, saved, start, expected) in [
            (committed(NEW, 0), saved(NEW, false, 0), Start::Latest, Resume::Committed(at(7))),
            (committed(TopicId::UNKNOWN, 0), None, Start::Latest, Resume::Committed(at(7))),
            (Some("other".into()), saved(NEW, false, 0), Start::Latest, Resume::Committed(at(7))),
            (committed(OLD, 0), saved(NEW, false, 0), Start::Latest, Resume::Saved(at(5))),
            (committed(OLD, 0), saved(OLD, false, 0), Start::Latest, Resume::Recreated),
            (committed(OLD, 0), None, Start::Latest, Resume::Recreated),
            (None, saved(OLD, false, 0), Start::Latest, Resume::Recreated),
            (None, saved(NEW, false, 0), Start::Earliest, Resume::Saved(at(5))),
            (None, saved(NEW, true, 0), Start::Latest, Resume::Saved(at(5))),
            (None, saved(NEW, true, 0), Start::Earliest, Resume::Unread),
            (None, None, Start::Latest, Resume::Unread),
        ] {
            assert_eq!(resume(commit, saved, None, &start), expected);
        }
    }

    #[test]
    fn a_reset_overrules_only_what_was_written_without_knowing_it() {
        for (commit, saved, reset, expected) in [
            (committed(NEW, 1), saved(NEW, false, 1), NEW, Resume::Reset(at(3))),
            (None, None, NEW, Resume::Reset(at(3))),
            (committed(NEW, 1), saved(NEW, false, 2), NEW, Resume::Saved(at(5))),
            (committed(NEW, 2), saved(NEW, false, 1), NEW, Resume::Committed(at(7))),
            (committed(NEW, 3), None, NEW, Resume::Committed(at(7))),
            (Some("other".into()), None, NEW, Resume::Committed(at(7))),
            (committed(OLD, 1), None, OLD, Resume::Recreated),
        ] {
            assert_eq!(resume(commit, saved, Some(reset), &Start::Latest), expected);
        }
    }
}
