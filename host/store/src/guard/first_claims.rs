//! Confirms the calls of new keys to a fenced target without reading their guard rows, as in a first load.
//!
//! The guard judges the answers against the rows that their claims left. One statement then makes each pending record
//! the applied one, if its row still has that claim and nothing else. If one row has changed, the batch runs again.

use std::collections::HashMap;

use keylane_core::Key;
use keylane_core::guard::held::Owner;
use keylane_core::guard::{Entry, GuardRow};
use keylane_core::sql::Value;

use super::guard_rows::{self, guard_key};
use super::sql::ConfirmSql;
use super::{GuardStore, Registration, call_state};
use crate::error::{DbResult, Kind};

/// The claims that a batch has taken on trust, and must confirm.
pub(super) struct FirstClaims {
    owner: Owner,
    /// Each key's row as the statement leaves it, sorted by key.
    confirmed: Vec<(Key, GuardRow)>,
}

impl FirstClaims {
    /// The claims and their guard rows. `None` unless each entry that is known to have a guard row has an expected
    /// one, and is the only entry of its key. So a batch never locks rows both by reading and by confirming, which
    /// would break the order of the locks.
    pub fn of(entries: &[Entry]) -> Option<(Self, HashMap<Key, GuardRow>)> {
        let expected = |entry: &Entry| Some((entry.record.lane()?.clone(), entry.expected_row()?));
        let rows: HashMap<Key, GuardRow> =
            entries.iter().filter(|entry| entry.has_row()).map(expected).collect::<Option<_>>()?;
        let owner = rows.values().next()?.pending.as_ref()?.owner;
        let of_those_keys =
            entries.iter().filter_map(|entry| entry.record.lane()).filter(|key| rows.contains_key(key));
        if of_those_keys.count() != rows.len() {
            return None;
        }
        let confirm = |(key, row): (&Key, &GuardRow)| {
            let applied =
                Some(row.pending.as_ref().filter(|pending| pending.owner == owner)?.version.clone());
            Some((key.clone(), GuardRow { applied, fence: row.fence, ..GuardRow::default() }))
        };
        let mut confirmed: Vec<_> = rows.iter().map(confirm).collect::<Option<_>>()?;
        confirmed.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Some((Self { owner, confirmed }, rows))
    }

    /// Makes the guard's `updates`. Fails as a race unless they only confirm the claims, and every row still has its claim.
    pub async fn confirm(
        &self,
        store: &mut GuardStore<'_>,
        pipeline: &Registration,
        updates: &[(Key, GuardRow)],
    ) -> DbResult<()> {
        let changed = || Kind::Duplicate.error("a guard row has changed since its record was claimed");
        if updates != self.confirmed {
            return Err(changed());
        }
        let answers = match &store.sql.confirm_first_claims {
            ConfirmSql::FromRows(sql) => {
                let owner = Value::Bytes(self.owner.0.to_be_bytes().into());
                store.session.answers(sql, &[owner], guard_rows::values(pipeline, updates)).await?
            }
            ConfirmSql::FromPendingRecords(sql) => {
                let row = |(key, row): &(Key, GuardRow)| {
                    let claim = call_state::first_claim(row.fence.unwrap_or_default(), self.owner);
                    vec![guard_key(key), Value::Bytes([&claim[..], &key.indexed()].concat())]
                };
                store.session.answers(sql, &[pipeline.epoch_id()], updates.iter().map(row).collect()).await?
            }
        };
        if answers.iter().all(|(given, answer)| answer.matched == *given) { Ok(()) } else { Err(changed()) }
    }
}
