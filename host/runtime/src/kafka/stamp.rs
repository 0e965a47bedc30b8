//! Each commit is stamped with the epoch of the store that has its records' outcomes. Offsets that bear
//! another store's stamp would pass over records which this store has never seen.
//!
//! The stamp also has the topic's id, since Kafka files a commit under the topic's name: one that
//! arrives just after the topic was re-created would pass over records of the new topic.

use keylane_core::guard::Epoch;
use keylane_core::{Cause, Failure};
use rdkafka::Offset;
use rdkafka::topic_partition_list::TopicPartitionListElem;

use super::topic_ids::TopicId;

const PREFIX: &str = "keylane:";

/// The epoch in a committed offset's metadata. Other consumers' commits, and a reset group's, have none.
#[derive(Clone, Copy)]
pub struct CommitEpoch {
    pub epoch: Epoch,
    /// Unknown in commits that were made on a store of format 1.
    pub(super) topic_id: TopicId,
    passes_records: bool,
}

impl CommitEpoch {
    pub(super) fn metadata(epoch: Epoch, topic_id: TopicId) -> String {
        format!("{PREFIX}{}:{:032x}", hex::encode(epoch.0), topic_id.0)
    }

    pub(super) fn on(commit: &TopicPartitionListElem<'_>) -> Option<Self> {
        let mut fields = commit.metadata().strip_prefix(PREFIX)?.split(':');
        let epoch = Epoch(hex::FromHex::from_hex(fields.next()?).ok()?);
        let topic_id = fields.next().and_then(|id| u128::from_str_radix(id, 16).ok());
        let topic_id = topic_id.map_or(TopicId::UNKNOWN, TopicId);
        Some(Self { epoch, topic_id, passes_records: matches!(commit.offset(), Offset::Offset(1..)) })
    }
}

/// The epoch that a running pipeline stamps its commits with, and all those that it may go on from.
#[derive(Clone)]
pub struct KnownEpochs {
    pub own: Epoch,
    pub known: Vec<Epoch>,
}

/// Refuses commits that pass over records and were made under none of the `known` epochs.
pub fn check_stamps(stamps: impl IntoIterator<Item = CommitEpoch>, known: &[Epoch]) -> Result<(), Failure> {
    if stamps.into_iter().all(|stamp| !stamp.passes_records || known.contains(&stamp.epoch)) {
        return Ok(());
    }
    let message = "the consumer group's offsets were committed under an epoch that this store doesn't have: the store was \
         lost or replaced, or the pipeline renamed. Going on would pass over records that it has never seen.\n  \
         To use the old store, put `store.url` and `name` back.\n  \
         To fill this one from the start, reset the group's offsets to the earliest, or set a new \
         `source.group` with `source.start: earliest`.\n  \
         To go on from the offsets with an empty guard, run `keylane guard reset` on this pipeline";
    Err(Failure::new(Cause::OffsetsFromOtherEpoch, message))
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
            check_stamps(CommitEpoch::on(&commit), &[Epoch([1; 16]), Epoch([2; 16])]).is_ok()
        };
        let [own, inherited, foreign] =
            [1, 2, 3].map(|byte| CommitEpoch::metadata(Epoch([byte; 16]), TopicId(255)));
        assert_eq!(own, "keylane:01010101010101010101010101010101:000000000000000000000000000000ff");
        assert!(is_accepted("keylane:01010101010101010101010101010101", 5));
        assert!(!is_accepted("keylane:03030303030303030303030303030303", 5));
        assert!([&own, &inherited, "", "keylane:x", "other"].iter().all(|metadata| is_accepted(metadata, 5)));
        assert!(is_accepted(&foreign, 0) && !is_accepted(&foreign, 5));
    }
}
