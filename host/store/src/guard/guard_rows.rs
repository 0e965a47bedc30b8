//! Locks, reads and writes `keylane_guard`.

use std::collections::{BTreeSet, HashMap};

use keylane_core::Key;
use keylane_core::guard::{GuardRow, Ticket, Writes};
use keylane_core::sql::{Row, Value};

use super::tickets::{self, OpenTickets};
use super::unread_rows::UnreadRows;
use super::{GuardStore, Registration, packed};
use crate::error::DbResult;
use crate::session::{BulkSql, Cells, Session, damaged};

pub(super) const READ_ROW: &str =
    "SELECT version, details FROM keylane_guard WHERE epoch_id = ? AND guard_key = ?";

/// A row as it is stored: its key, what it says, and its ticket.
type StoredRow = (Key, GuardRow, Option<Ticket>);

/// Locks and reads the rows that exist, in the order of `keys`. Takes their open tickets away.
pub(super) async fn lock(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    keys: &[&Key],
) -> DbResult<HashMap<Key, GuardRow>> {
    lock_beside(store, pipeline, keys, &mut UnreadRows::default()).await
}

/// [`lock`], for a batch that also confirms `unread` rows. If it takes a ticket away, it closes theirs at the same time,
/// so that it locks all rows of `keylane_tickets` in one order. Two batches that took each other's would otherwise deadlock.
pub(super) async fn lock_beside(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    keys: &[&Key],
    unread: &mut UnreadRows,
) -> DbResult<HashMap<Key, GuardRow>> {
    let rows = select(store.session, &store.sql.lock_guard_rows, pipeline, keys).await?;
    let mut taken: Vec<Ticket> = rows.iter().filter_map(|(.., ticket)| *ticket).collect();
    if !taken.is_empty() {
        let open = OpenTickets::read(store, &pipeline.epoch_id()).await?;
        taken.retain(|ticket| open.has(*ticket));
    }
    if !taken.is_empty() {
        taken = unread.close_tickets(store, &pipeline.epoch_id(), &taken).await?;
    }
    let is_taken = |ticket: &Ticket| taken.binary_search(ticket).is_ok();
    let unconfirmed = rows.iter().filter(|(.., ticket)| ticket.as_ref().is_some_and(is_taken));
    let unconfirmed = values(pipeline, unconfirmed.map(|(key, row, _)| (key, row)), None);
    store.session.for_rows(&store.sql.replace_guard_rows, &[], unconfirmed).await?;
    Ok(rows.into_iter().map(|row| resolve(row, is_taken)).collect())
}

/// Reads the rows that exist, without locking them.
pub(super) async fn read_many(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    keys: &[&Key],
) -> DbResult<HashMap<Key, GuardRow>> {
    let mut rows = select(store.session, &store.sql.read_guard_rows, pipeline, keys).await?;
    let mut closed: BTreeSet<Ticket> = rows.iter().filter_map(|(.., ticket)| *ticket).collect();
    if !closed.is_empty() {
        let open = OpenTickets::read(store, &pipeline.epoch_id()).await?;
        closed.retain(|ticket| !open.has(*ticket));
        // A ticket is also closed when it is taken away. Only if its row still has it was the record confirmed.
        rows = select(store.session, &store.sql.read_guard_rows, pipeline, keys).await?;
    }
    Ok(rows.into_iter().map(|row| resolve(row, |ticket| !closed.contains(ticket))).collect())
}

fn resolve((key, row, ticket): StoredRow, is_unconfirmed: impl Fn(&Ticket) -> bool) -> (Key, GuardRow) {
    (key, if ticket.as_ref().is_none_or(is_unconfirmed) { row } else { tickets::confirmed(row) })
}

async fn select(
    session: &mut Session,
    sql: &BulkSql,
    pipeline: &Registration,
    keys: &[&Key],
) -> DbResult<Vec<StoredRow>> {
    let rows = session.for_rows(sql, &[pipeline.epoch_id()], key_rows(keys.iter().copied())).await?;
    let read = |(key, mut cells): (Key, Cells)| {
        packed::read_with_ticket(&mut cells).map(|(row, ticket)| (key, row, ticket))
    };
    with_keys(rows, keys.iter().copied())?.into_iter().map(read).collect()
}

/// Reads one row without locking it.
pub(super) async fn read(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    key: &Key,
) -> DbResult<Option<GuardRow>> {
    Ok(read_many(store, pipeline, &[key]).await?.remove(key))
}

/// Makes a batch's changes. It has locked the rows that it updates, except for the `unread` ones.
pub(super) async fn write(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    writes: &Writes,
    unread: &UnreadRows,
) -> DbResult<()> {
    let GuardStore { session, sql } = store;
    let updates = values(pipeline, unread.rows_to_write(&writes.guard_updates), Some(writes));
    session.for_rows(&sql.replace_guard_rows, &[], updates).await?;
    let inserts = values(pipeline, writes.guard_inserts.iter().map(by_reference), Some(writes));
    session.for_rows(&sql.insert_guard_rows, &[], inserts).await?;
    tickets::open(store, &pipeline.epoch_id(), writes.transaction, writes.tickets.len()).await
}

/// A missing row can't be locked, so this plain INSERT is the compare-and-set. If two writers both found no row,
/// one of them fails with a duplicate key, and its batch is judged again.
pub(super) async fn insert(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    store
        .session
        .for_rows(&store.sql.insert_guard_rows, &[], values(pipeline, rows.iter().map(by_reference), None))
        .await
        .map(drop)
}

/// Overwrites rows that this transaction has locked.
pub(super) async fn replace(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    store
        .session
        .for_rows(&store.sql.replace_guard_rows, &[], values(pipeline, rows.iter().map(by_reference), None))
        .await
        .map(drop)
}

fn by_reference((key, row): &(Key, GuardRow)) -> (&Key, &GuardRow) {
    (key, row)
}

/// The values of `GUARD_COLUMNS`. The rows get their tickets from `writes`.
fn values<'a>(
    pipeline: &Registration,
    rows: impl IntoIterator<Item = (&'a Key, &'a GuardRow)>,
    writes: Option<&Writes>,
) -> Vec<Row> {
    let ticket = |key| {
        let Writes { transaction, tickets, .. } = writes?;
        Some(Ticket { transaction: *transaction, index: tickets.binary_search(key).ok()? })
    };
    let row = |(key, row)| {
        let [version, details] = packed::values_with_ticket(row, ticket(key));
        vec![pipeline.epoch_id(), guard_key(key), version, details]
    };
    rows.into_iter().map(row).collect()
}

/// The value of the column `guard_key`, in which a long key is shortened.
pub(super) fn guard_key(key: &Key) -> Value {
    Value::Bytes(key.indexed().into_owned())
}

/// One row of parameters for each key.
pub(super) fn key_rows<'a>(keys: impl IntoIterator<Item = &'a Key>) -> Vec<Row> {
    keys.into_iter().map(|key| vec![guard_key(key)]).collect()
}

/// Pairs each row with its whole key. Each row starts with the `guard_key` of one of `keys`.
pub(super) fn with_keys<'a>(
    rows: Vec<Row>,
    keys: impl Iterator<Item = &'a Key>,
) -> DbResult<Vec<(Key, Cells)>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let keys: HashMap<_, &Key> = keys.map(|key| (key.indexed(), key)).collect();
    let pair = |row| {
        let mut cells = Cells::new(row);
        let key = keys.get(cells.bytes()?.as_slice()).ok_or_else(|| damaged("key"))?;
        Ok(((*key).clone(), cells))
    };
    rows.into_iter().map(pair).collect()
}
