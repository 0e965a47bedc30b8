//! The guard rows that a batch neither reads nor locks, because it has the answers to their open [tickets](super::tickets).

use std::collections::BTreeMap;

use keylane_core::Key;
use keylane_core::guard::{ClaimedRow, Entry, GuardRow};
use keylane_core::sql::Value;

use super::GuardStore;
use super::tickets::{self, OpenTickets};
use crate::error::{DbResult, Kind};

/// Sorted by key.
#[derive(Default)]
pub(super) struct UnreadRows(Vec<(Key, ClaimedRow)>);

impl UnreadRows {
    pub async fn of(store: &mut GuardStore<'_>, epoch_id: &Value, entries: &[Entry]) -> DbResult<Self> {
        let expected = entries.iter().filter_map(|entry| entry.expected_row().zip(entry.record.lane()));
        let expected: BTreeMap<&Key, &ClaimedRow> = expected.map(|(claimed, key)| (key, claimed)).collect();
        if expected.is_empty() {
            return Ok(Self::default());
        }
        let open = OpenTickets::read(store, epoch_id).await?;
        let unread = expected.into_iter().filter(|(_, claimed)| open.has(claimed.ticket));
        Ok(Self(unread.map(|(key, claimed)| (key.clone(), claimed.clone())).collect()))
    }

    pub fn has(&self, key: &Key) -> bool {
        self.0.binary_search_by(|(unread, _)| unread.cmp(key)).is_ok()
    }

    pub fn rows(&self) -> impl Iterator<Item = (Key, GuardRow)> {
        self.0.iter().map(|(key, claimed)| (key.clone(), claimed.row.clone()))
    }

    /// The rows that must be written, so that the guard's `updates` hold once the tickets are closed. `updates` are
    /// sorted by key.
    pub fn rows_to_write<'a>(&'a self, updates: &'a [(Key, GuardRow)]) -> Vec<(&'a Key, &'a GuardRow)> {
        let mut rows = Vec::new();
        let mut updates = updates.iter().map(|(key, row)| (key, row)).peekable();
        for (key, ClaimedRow { row: claimed, .. }) in &self.0 {
            rows.extend(std::iter::from_fn(|| updates.next_if(|(other, _)| *other < key)));
            let row = updates.next_if(|(other, _)| *other == key).map_or(claimed, |(_, row)| row);
            if *row != tickets::confirmed(claimed.clone()) {
                rows.push((key, row));
            }
        }
        rows.extend(updates);
        rows
    }

    /// Fails as a race if another transaction has locked one of the rows since the batch began.
    pub async fn close_tickets(&self, store: &mut GuardStore<'_>, epoch_id: &Value) -> DbResult<()> {
        let all = self.0.iter().map(|(_, claimed)| claimed.ticket).collect();
        if tickets::close(store, epoch_id, all).await?.len() < self.0.len() {
            return Err(Kind::Duplicate.error("a guard row has changed since its record was claimed"));
        }
        Ok(())
    }
}
