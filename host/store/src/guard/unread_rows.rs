//! The guard rows that a batch neither reads nor locks, because it has the answers to their open [tickets](super::tickets).

use std::collections::BTreeMap;

use keylane_core::Key;
use keylane_core::guard::{ClaimedRow, Entry, GuardRow, Ticket};
use keylane_core::sql::Value;

use super::GuardStore;
use super::tickets::{self, OpenTickets};
use crate::error::{DbResult, Kind};

#[derive(Default)]
pub(super) struct UnreadRows {
    /// Sorted by key.
    rows: Vec<(Key, ClaimedRow)>,
    /// Their tickets, until the batch has closed them.
    to_close: Vec<Ticket>,
}

impl UnreadRows {
    pub async fn of(store: &mut GuardStore<'_>, epoch_id: &Value, entries: &[Entry]) -> DbResult<Self> {
        let expected = entries.iter().filter_map(|entry| entry.expected_row().zip(entry.record.lane()));
        let expected: BTreeMap<&Key, &ClaimedRow> = expected.map(|(claimed, key)| (key, claimed)).collect();
        if expected.is_empty() {
            return Ok(Self::default());
        }
        let open = OpenTickets::read(store, epoch_id).await?;
        let unread = expected.into_iter().filter(|(_, claimed)| open.has(claimed.ticket));
        let rows = Vec::from_iter(unread.map(|(key, claimed)| (key.clone(), claimed.clone())));
        Ok(Self { to_close: rows.iter().map(|(_, claimed)| claimed.ticket).collect(), rows })
    }

    pub fn has(&self, key: &Key) -> bool {
        self.rows.binary_search_by(|(unread, _)| unread.cmp(key)).is_ok()
    }

    pub fn rows(&self) -> impl Iterator<Item = (Key, GuardRow)> {
        self.rows.iter().map(|(key, claimed)| (key.clone(), claimed.row.clone()))
    }

    /// The rows that must be written, so that the guard's `updates` hold once the tickets are closed. `updates` are
    /// sorted by key.
    pub fn rows_to_write<'a>(&'a self, updates: &'a [(Key, GuardRow)]) -> Vec<(&'a Key, &'a GuardRow)> {
        let mut rows = Vec::new();
        let mut updates = updates.iter().map(|(key, row)| (key, row)).peekable();
        for (key, ClaimedRow { row: claimed, .. }) in &self.rows {
            rows.extend(std::iter::from_fn(|| updates.next_if(|(other, _)| *other < key)));
            let row = updates.next_if(|(other, _)| *other == key).map_or(claimed, |(_, row)| row);
            if *row != tickets::confirmed(claimed.clone()) {
                rows.push((key, row));
            }
        }
        rows.extend(updates);
        rows
    }

    /// Closes the rows' tickets, unless that is done, together with `others`. Returns the tickets that were open, sorted.
    ///
    /// Fails as a race if another transaction has locked one of the rows since the batch began.
    pub async fn close_tickets(
        &mut self,
        store: &mut GuardStore<'_>,
        epoch_id: &Value,
        others: &[Ticket],
    ) -> DbResult<Vec<Ticket>> {
        let own = std::mem::take(&mut self.to_close);
        let closed = tickets::close(store, epoch_id, [own.as_slice(), others].concat()).await?;
        if own.iter().any(|ticket| closed.binary_search(ticket).is_err()) {
            return Err(Kind::Duplicate.error("a guard row has changed since its record was claimed"));
        }
        Ok(closed)
    }
}
