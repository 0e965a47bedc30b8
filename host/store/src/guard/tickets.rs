//! Confirms many calls to a fenced target with one write, in `keylane_tickets`.
//!
//! Writing each guard row a second time would double the store's work. So a transaction that claims records also
//! inserts one row here, with a bit for each claim, and each guard row names its bit: its *ticket*. Closing the ticket
//! confirms the claim, and the guard row stays as it is. A row whose tickets are all closed is deleted.
//!
//! One rule makes that safe: **whoever locks a guard row takes its open ticket away.** That transaction closes the
//! ticket and writes the row without it, as an ordinary pending record. Only one of the two can close it. So:
//!
//! - A guard row that has a closed ticket was confirmed.
//! - While a ticket is open, its guard row is as the claim left it, and need not be read.

use std::collections::BTreeMap;

use keylane_core::guard::{GuardRow, Ticket};
use keylane_core::sql::{Row, Value};

use super::GuardStore;
use crate::error::DbResult;
use crate::session::Cells;

/// A bit for each ticket of one transaction, which is set while the ticket is open. The lowest bit is first.
#[derive(Clone, Default, PartialEq, Eq)]
struct Bits(Vec<u8>);

impl Bits {
    fn all_open(count: usize) -> Self {
        let byte = |first: usize| u8::MAX >> 8_usize.saturating_sub(count - first);
        Self((0..count).step_by(8).map(byte).collect())
    }

    fn is_open(&self, index: usize) -> bool {
        self.0.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
    }

    /// Returns whether the ticket was open.
    fn close(&mut self, index: usize) -> bool {
        let was_open = self.is_open(index);
        if was_open {
            self.0[index / 8] ^= 1 << (index % 8);
        }
        was_open
    }
}

/// The tickets of an epoch that were open at one moment. There are only as many as calls without a stored answer.
pub(super) struct OpenTickets(BTreeMap<i64, Bits>);

impl OpenTickets {
    pub async fn read(store: &mut GuardStore<'_>, epoch_id: &Value) -> DbResult<Self> {
        let sql = "SELECT transaction_id, open_tickets FROM keylane_tickets WHERE epoch_id = ?";
        let read = |mut cells: Cells| Ok((cells.integer()?, Bits(cells.bytes()?)));
        let rows = store.session.query(sql, vec![epoch_id.clone()]).await?;
        rows.into_iter().map(Cells::new).map(read).collect::<DbResult<_>>().map(Self)
    }

    pub fn has(&self, ticket: Ticket) -> bool {
        self.0.get(&ticket.transaction).is_some_and(|bits| bits.is_open(ticket.index))
    }

    pub fn transactions(&self) -> impl Iterator<Item = i64> {
        self.0.keys().copied()
    }
}

/// What a guard row means once its ticket is closed. This is part of the stored format.
pub(super) fn confirmed(mut row: GuardRow) -> GuardRow {
    if let Some(pending) = row.pending.take() {
        let mut version = pending.version;
        version.timestamp = version.timestamp.max(row.applied.and_then(|applied| applied.timestamp));
        row.applied = Some(version);
        row.overwrites_target = false;
    }
    row
}

pub(super) async fn open(
    store: &mut GuardStore<'_>,
    epoch_id: &Value,
    transaction: i64,
    count: usize,
) -> DbResult<()> {
    if count > 0 {
        let sql = "INSERT INTO keylane_tickets (epoch_id, transaction_id, open_tickets) VALUES (?, ?, ?)";
        let row = vec![epoch_id.clone(), transaction.into(), Value::Bytes(Bits::all_open(count).0)];
        store.session.call(sql, row).await?;
    }
    Ok(())
}

/// Closes `tickets`, and returns those that were still open, sorted.
pub(super) async fn close(
    store: &mut GuardStore<'_>,
    epoch_id: &Value,
    mut tickets: Vec<Ticket>,
) -> DbResult<Vec<Ticket>> {
    const OF_ROW: &str = "WHERE epoch_id = ? AND transaction_id = ?";
    tickets.sort_unstable();
    let mut closed = Vec::with_capacity(tickets.len());
    for group in tickets.chunk_by(|a, b| a.transaction == b.transaction) {
        let id: Row = vec![epoch_id.clone(), group[0].transaction.into()];
        let select = format!("SELECT open_tickets FROM keylane_tickets {OF_ROW}");
        // A compare-and-set. It fails only if another writer has closed a ticket, so the loop ends.
        while let Some(mut cells) = store.session.query_row(&select, id.clone()).await? {
            let before = Bits(cells.bytes()?);
            let mut after = before.clone();
            let were_open: Vec<Ticket> =
                group.iter().copied().filter(|ticket| after.close(ticket.index)).collect();
            if were_open.is_empty() {
                break;
            }
            let (change, mut parameters) = match after.0.iter().all(|byte| *byte == 0) {
                true => ("DELETE FROM keylane_tickets", Row::new()),
                false => ("UPDATE keylane_tickets SET open_tickets = ?", vec![Value::Bytes(after.0)]),
            };
            parameters.extend(id.iter().cloned().chain([Value::Bytes(before.0)]));
            let sql = format!("{change} {OF_ROW} AND open_tickets = ?");
            if store.session.call(&sql, parameters).await?.matched == 1 {
                closed.extend(were_open);
                break;
            }
        }
    }
    Ok(closed)
}

pub(super) async fn delete_all(store: &mut GuardStore<'_>, epoch_id: i64) -> DbResult<()> {
    store
        .session
        .call("DELETE FROM keylane_tickets WHERE epoch_id = ?", vec![epoch_id.into()])
        .await
        .map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_bits_never_change() {
        assert_eq!([1, 8, 11].map(|count| Bits::all_open(count).0), [&[1][..], &[0xff], &[0xff, 7]]);
        let mut bits = Bits::all_open(11);
        assert_eq!([9, 9, 0, 11, 99].map(|index| bits.close(index)), [true, false, true, false, false]);
        assert_eq!(bits.0, [0xfe, 5]);
    }
}
