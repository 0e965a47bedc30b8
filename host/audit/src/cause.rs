//! The causes of disorder that an audit can find, and the remedy for each.

use strum::IntoStaticStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Invalid,
    Duplicates,
    Conflicts,
    TooHighVersions,
    Gaps,
    OutOfOrder,
    SplitKeys,
    HotKeys,
}

impl Cause {
    /// The name in JSON output, which must not change.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Invalid => "Invalid records",
            Self::Duplicates => "Duplicates",
            Self::Conflicts => "Conflicts",
            Self::TooHighVersions => "Far-too-high versions",
            Self::Gaps => "Gaps",
            Self::OutOfOrder => "Out of order inside a partition",
            Self::SplitKeys => "Keys in several partitions",
            Self::HotKeys => "Hot keys",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Invalid => {
                "keylane would hold these records. Check `source.format` and the selectors, or drop the records with \
                 `source.filter`."
            }
            Self::Duplicates => {
                "keylane skips duplicates in every mode. To get fewer, set enable.idempotence=true on the producer."
            }
            Self::Conflicts => {
                "Give each change its own version. Until then, keylane holds conflicting records. With \
                 `errors.on_conflict: skip`, it keeps the first and skips the others."
            }
            Self::TooHighVersions => {
                "Such a version makes every later update of its key look old. Fix the producer, and then run `keylane \
                 guard forget PIPELINE --above VERSION` with a version between the ordinary ones and these. \
                 `errors.max_version_jump` holds such records before they do harm."
            }
            Self::Gaps => {
                "Mode `sequence` would wait at each gap. Compaction leaves gaps. If the topic is not compacted, look \
                 for sends that failed unnoticed. An outbox table prevents those."
            }
            Self::OutOfOrder => {
                "If the cause is retries, set enable.idempotence=true on the producer. If it is several producers, send \
                 each key from only one. Modes `latest` and `sequence` correct the order, and `every` holds these \
                 records as late."
            }
            Self::SplitKeys => {
                "Use the contract's key as the Kafka key of every message, and the same partitioner in all producers. \
                 Modes `latest` and `sequence` keep the order across partitions, unless the version is `offset`."
            }
            Self::HotKeys => {
                "The records of one key are applied one at a time. Mode `latest` skips to the newest record. In other \
                 modes, use a more specific key."
            }
        }
    }
}
