//! `keylane guard forget`: frees keys that a far-too-high version has frozen.
//!
//! The command saves a [`ForgetRule`], and then rewrites the guard rows whose versions the rule covers. From then on
//! the guard ignores the records that the rule covers, however often they are read. A rule covers only records that
//! were in Kafka when it was made, so a key may later reach the same version honestly.

use std::cmp::Ordering::{Equal, Greater};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::held::{
    HeldRecord, HeldRowUpdate, HeldStatus, QueuePosition, QueueSlot, Reason, State, StoredHeldRow,
};
use super::mode::ModeRules;
use super::verdict::Verdict;
use super::{AppliedVersion, BEHIND, GuardRow};
use crate::contract::Mode;
use crate::record::Body;
use crate::{Key, LogId, Offset, Record, Version};

/// The most rules that a pipeline may have. Each one costs a look-up for every record.
pub const MAX_RULES: usize = 100;

/// The versions that a rule declares wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WrongVersions {
    /// For every key, the versions above this one.
    Above(Version),
    /// For each of these keys, this version and the higher ones.
    OfKeys(BTreeMap<Key, Version>),
}

impl WrongVersions {
    pub fn include(&self, key: &Key, version: &Version) -> bool {
        match self {
            Self::Above(highest) => version.compare(highest) == Some(Greater),
            Self::OfKeys(keys) => {
                keys.get(key).is_some_and(|lowest| matches!(version.compare(lowest), Some(Equal | Greater)))
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForgetRule {
    pub versions: WrongVersions,
    /// Each partition's end offset when the rule was made.
    pub ends: HashMap<LogId, Offset>,
}

impl ForgetRule {
    fn is_before_end(&self, log: LogId, offset: Offset) -> bool {
        self.ends.get(&log).is_some_and(|end| offset < *end)
    }

    /// Whether a key must forget this applied version.
    ///
    /// Its offset matters only if it is a record's own version, from a partition that still exists. A seed has no
    /// offset, and a tombstone takes its version from an earlier record.
    pub fn covers_applied(&self, key: &Key, applied: &AppliedVersion) -> bool {
        let is_after_end = self.ends.get(&applied.log).is_some_and(|end| applied.offset >= *end);
        (!is_after_end || applied.change.is_by_offset()) && self.versions.include(key, &applied.version)
    }

    /// The key's guard row once it has forgotten what the rule covers. Its next record overwrites the target.
    ///
    /// `receipts` has the versions in the key's receipts, and `held` has its rows that are in no queue. The `late`
    /// records that are now in order join the queue, so that no newer record overtakes them.
    pub fn forget(
        &self,
        key: &Key,
        row: GuardRow,
        receipts: Vec<AppliedVersion>,
        held: &[StoredHeldRow],
        mode: Mode,
    ) -> (GuardRow, Vec<HeldRowUpdate>) {
        let late = || held.iter().filter(|held| held.columns.reason == Reason::Late);
        let applied = match row.applied {
            Some(wrong) if self.covers_applied(key, &wrong) => {
                // The receipt of a forced record has only the key's version.
                let forced = late().filter(|late| late.columns.state == State::Released);
                let earlier =
                    receipts.into_iter().chain(forced.filter_map(|forced| forced.columns.version.clone()));
                let right = earlier.filter(|earlier| !self.covers_applied(key, earlier));
                right.reduce(AppliedVersion::later).or_else(|| (ModeRules::of(mode).after_forgetting)(&wrong))
            }
            // The record never reached the target, so it may be applied if it is read again.
            Some(kept_out) if kept_out.is_kept_out() && ModeRules::of(mode).supersedes => None,
            applied => applied,
        };
        let is_in_order = |late: &&StoredHeldRow| {
            let version = late.columns.version.as_ref().filter(|_| late.columns.state == State::Open);
            version.is_some_and(|version| Verdict::by_version(version, applied.as_ref()) == Verdict::Apply)
        };
        let enqueue = |late: &StoredHeldRow| {
            let status = HeldStatus::Queued(QueueSlot {
                position: QueuePosition::BY_ARRIVAL,
                due_at: None,
                request: None,
            });
            let held =
                HeldRecord { status, reason: Reason::Waiting, ..HeldRecord::from_columns(&late.columns) };
            HeldRowUpdate {
                row: late.row,
                key: Some(key.clone()),
                error: Some(BEHIND.to_owned()),
                columns: held.into_columns(),
            }
        };
        let queued: Vec<HeldRowUpdate> = late().filter(is_in_order).map(enqueue).collect();
        let has_queue = row.has_queue || !queued.is_empty();
        (GuardRow { applied, has_queue, overwrites_target: true, ..row }, queued)
    }
}

/// All rules of a pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ForgetRules(Arc<[ForgetRule]>);

impl FromIterator<ForgetRule> for ForgetRules {
    fn from_iter<I: IntoIterator<Item = ForgetRule>>(rules: I) -> Self {
        Self(rules.into_iter().collect())
    }
}

impl ForgetRules {
    /// Whether the record must be ignored. A tombstone with no version never is.
    pub fn cover(&self, record: &Record) -> bool {
        let Body::Valid { key, change, .. } = &record.body else { return false };
        let message = &record.message;
        change.version().is_some_and(|version| self.cover_at(key, version, message.log.id, message.offset))
    }

    /// Like [`cover`](Self::cover), for a record of which only the held row is known.
    pub(super) fn cover_held(&self, key: &Key, held: &AppliedVersion) -> bool {
        self.cover_at(key, &held.version, held.log, held.offset)
    }

    fn cover_at(&self, key: &Key, version: &Version, log: LogId, offset: Offset) -> bool {
        self.0.iter().any(|rule| rule.is_before_end(log, offset) && rule.versions.include(key, version))
    }
}
