//! Closes the `failed` records that a newer record has made obsolete, without reading them for every attempt.
//!
//! In mode `latest`, a key whose every record is rejected collects `failed` rows. Reading them all before each attempt
//! would cost quadratic time, and few verdicts depend on them. So a store leaves them out of the [`Snapshot`] if it
//! can, and reads them only when the key has moved and the transaction is about to commit.

use std::collections::HashMap;

use super::forget::ForgetRules;
use super::held::StoredHeldRow;
use super::key::KeyGuard;
use super::source_order::may_be_misordered;
use super::{Entry, GuardRow, Judgement, Rules, Snapshot, Writes};
use crate::Key;
use crate::record::Body;

/// Whether the verdict on any of one key's `entries` may depend on that key's `failed` rows.
pub fn needs_failed_rows<'e>(row: &GuardRow, entries: impl IntoIterator<Item = &'e Entry>) -> bool {
    let applied = row.applied.as_ref().map(|applied| &applied.version);
    let mut previous = None;
    let mut previous_log = None;
    row.has_lost
        || entries.into_iter().any(|Entry { record, .. }| {
            let Body::Valid { change, .. } = &record.body else { return false };
            // A tombstone with no version takes one from the failed records.
            let Some(version) = change.version() else { return true };
            // Across partitions, the key's last version may not be comparable with a record that an earlier one has passed.
            let log = record.message.log.id;
            if previous_log.replace(log).is_some_and(|previous_log| previous_log != log) {
                return true;
            }
            let mut earlier = applied.into_iter().chain(previous.replace(version));
            earlier.any(|earlier| may_be_misordered(record, version, earlier))
                || record.context.as_ref().is_some_and(|context| {
                    context.is_partial
                        || context.is_soft_delete
                        || context.may_restart_version
                        || context.ignore_if_key_is_new
                })
        })
}

/// The keys that a transaction has moved while their `failed` rows were unread.
#[derive(Clone, Debug)]
pub struct ObsoleteRows {
    pub keys: Vec<Key>,
    pub(super) rules: Rules,
    pub(super) forget_rules: ForgetRules,
}

impl ObsoleteRows {
    /// What the store must write before it commits. It has read the keys' guard `rows` and their open `failed` rows,
    /// after the transaction's other writes.
    pub fn release(&self, rows: HashMap<Key, GuardRow>, failed: HashMap<Key, Vec<StoredHeldRow>>) -> Writes {
        let forget_rules = self.forget_rules.clone();
        let mut snapshot = Snapshot { rows, related_held_rows: failed, forget_rules, ..Snapshot::default() };
        let mut judgement = Judgement::default();
        for key in &self.keys {
            KeyGuard::new(key, &self.rules, std::iter::empty(), &mut snapshot, &mut judgement)
                .release_obsolete();
        }
        judgement.writes
    }
}
