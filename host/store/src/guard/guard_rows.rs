//! Locks, reads and writes `keylane_guard`.

use std::collections::HashMap;

use keylane_core::Key;
use keylane_core::guard::GuardRow;
use keylane_core::sql::{Row, Value};

use super::{GuardStore, Registration, packed};
use crate::error::DbResult;
use crate::session::{BulkSql, Cells, Session, damaged};

pub(super) const READ_ROW: &str =
    "SELECT version, details FROM keylane_guard WHERE epoch_id = ? AND guard_key = ?";

/// Locks and reads the rows that exist, in the order of `keys`.
pub(super) async fn lock(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    keys: &[&Key],
) -> DbResult<HashMap<Key, GuardRow>> {
    select(store.session, &store.sql.lock_guard_rows, pipeline, keys).await
}

/// Reads the rows that exist, without locking them.
pub(super) async fn read_many(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    keys: &[&Key],
) -> DbResult<HashMap<Key, GuardRow>> {
    select(store.session, &store.sql.read_guard_rows, pipeline, keys).await
}

async fn select(
    session: &mut Session,
    sql: &BulkSql,
    pipeline: &Registration,
    keys: &[&Key],
) -> DbResult<HashMap<Key, GuardRow>> {
    let rows = session.for_rows(sql, &[pipeline.epoch_id()], key_rows(keys.iter().copied())).await?;
    let read = |(key, mut cells): (Key, Cells)| Ok((key, packed::read(&mut cells)?));
    with_keys(rows, keys.iter().copied())?.into_iter().map(read).collect()
}

/// Reads one row without locking it.
pub(super) async fn read(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    key: &Key,
) -> DbResult<Option<GuardRow>> {
    let row = store.session.query_row(READ_ROW, vec![pipeline.epoch_id(), guard_key(key)]).await?;
    row.map(|mut cells| packed::read(&mut cells)).transpose()
}

/// A missing row can't be locked, so this plain INSERT is the compare-and-set. If two writers both found no row,
/// one of them fails with a duplicate key, and its batch is judged again.
pub(super) async fn insert(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    store.session.for_rows(&store.sql.insert_guard_rows, &[], values(pipeline, rows)).await.map(drop)
}

/// Overwrites rows that this transaction has locked.
pub(super) async fn replace(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    store.session.for_rows(&store.sql.replace_guard_rows, &[], values(pipeline, rows)).await.map(drop)
}

/// The values of `GUARD_COLUMNS`.
pub(super) fn values(pipeline: &Registration, rows: &[(Key, GuardRow)]) -> Vec<Row> {
    let row = |(key, row): &(Key, GuardRow)| {
        let [version, details] = packed::values(row);
        vec![pipeline.epoch_id(), guard_key(key), version, details]
    };
    rows.iter().map(row).collect()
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
