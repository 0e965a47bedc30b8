//! The metadata of each offset commit names the epoch of the store that has the records' outcomes. Continuing
//! from a commit with another store's epoch would skip records that this store has never seen.
//!
//! The metadata also has the topic's id, because Kafka stores a commit under the topic's name. A commit that
//! arrives just after the topic was re-created would otherwise skip records of the new topic.
//!
//! Last comes the number of the last reset of the offsets that the instance knew, so that a late commit can't undo a reset.

use keylane_core::control::ResetNumber;
use keylane_core::guard::Epoch;
use keylane_core::{Cause, Failure};
use rdkafka::Offset;
use rdkafka::topic_partition_list::TopicPartitionListElem;

use super::partition::{PartitionName, TopicId};

const PREFIX: &str = "keylane:";

/// The epoch in a committed offset's metadata. Commits by other consumers and by Kafka's tools have none.
#[derive(Clone)]
pub struct CommitEpoch {
    pub epoch: Epoch,
    /// Unknown in commits that were made on a store of format 1.
    pub(in crate::kafka) topic_id: TopicId,
    pub(in crate::kafka) reset_number: ResetNumber,
    pub(in crate::kafka) partition: PartitionName,
    is_past_start: bool,
}

impl CommitEpoch {
    pub(in crate::kafka) fn metadata(epoch: Epoch, topic_id: TopicId, reset_number: ResetNumber) -> String {
        let metadata = format!("{PREFIX}{}:{:032x}", hex::encode(epoch.0), topic_id.0);
        match reset_number.0 {
            0 => metadata,
            number => format!("{metadata}:{number}"),
        }
    }

    pub(in crate::kafka) fn on(commit: &TopicPartitionListElem<'_>) -> Option<Self> {
        let mut fields = commit.metadata().strip_prefix(PREFIX)?.split(':');
        let epoch = Epoch(hex::FromHex::from_hex(fields.next()?).ok()?);
        let topic_id = fields.next().and_then(|id| u128::from_str_radix(id, 16).ok());
        let topic_id = topic_id.map_or(TopicId::UNKNOWN, TopicId);
        let reset_number = fields.next().and_then(|number| number.parse::<u32>().ok());
        Some(Self {
            epoch,
            topic_id,
            reset_number: ResetNumber(reset_number.unwrap_or_default().into()),
            partition: PartitionName::new(commit.topic(), commit.partition()),
            is_past_start: matches!(commit.offset(), Offset::Offset(1..)),
        })
    }
}

/// The epochs whose commits a pipeline may continue from: its own, and those that it inherited.
#[derive(Clone)]
pub struct KnownEpochs(pub Vec<Epoch>);

impl KnownEpochs {
    /// Fails if a commit is past offset 0 and was made under an unknown epoch.
    pub fn check(&self, commits: impl IntoIterator<Item = CommitEpoch>) -> Result<(), Failure> {
        if commits.into_iter().all(|commit| !commit.is_past_start || self.0.contains(&commit.epoch)) {
            return Ok(());
        }
        let message = "the consumer group's offsets were committed under an epoch that this store doesn't have: the store \
             was lost or replaced, or the pipeline was renamed. Continuing would skip records that this store \
             has never seen.\n  \
             To use the old store, restore `store.url` and `name`.\n  \
             To fill this store from the start, reset the group's offsets to the earliest, with `keylane pause`, \
             `keylane offsets reset --to earliest` and `keylane resume`. Or set a new `source.group` with `source.start: earliest`.\n  \
             To continue from the offsets with an empty guard, run `keylane guard reset` on this pipeline";
        Err(Failure::new(Cause::OffsetsFromOtherEpoch, message))
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::TopicPartitionList;

    use super::*;

    #[test]
    fn only_another_stores_commit_of_some_records_is_refused() {
        let is_accepted = |metadata: &str, offset| {
            let mut list = TopicPartitionList::new();
            let mut commit = list.add_partition("t", 0);
            commit.set_offset(Offset::Offset(offset)).unwrap();
            commit.set_metadata(metadata);
            KnownEpochs(vec![Epoch([1; 16]), Epoch([2; 16])]).check(CommitEpoch::on(&commit)).is_ok()
        };
        let [own, inherited, foreign] =
            [1, 2, 3].map(|byte| CommitEpoch::metadata(Epoch([byte; 16]), TopicId(255), ResetNumber(0)));
        assert_eq!(own, "keylane:01010101010101010101010101010101:000000000000000000000000000000ff");
        assert!(is_accepted("keylane:01010101010101010101010101010101", 5));
        assert!(!is_accepted("keylane:03030303030303030303030303030303", 5));
        assert!([&own, &inherited, "", "keylane:x", "other"].iter().all(|metadata| is_accepted(metadata, 5)));
        assert!(is_accepted(&foreign, 0) && !is_accepted(&foreign, 5));
    }
}
