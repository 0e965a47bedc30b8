//! Locks, reads and writes `keylane_guard`.

use std::collections::HashMap;

use keylane_core::Key;
use keylane_core::guard::GuardRow;
use keylane_core::sql::{Row, Value};

use crate::cells::{Cells, damaged};
use crate::error::DbResult;
use crate::statement::Template;
use crate::{Connection, Registration, packed};

const KEY_COLUMNS: &str = "epoch_id, guard_key";

/// Locks the rows that exist, in the order of `keys`.
pub(crate) async fn lock(
    connection: &mut Connection,
    pipeline: &Registration,
    keys: &[&Key],
) -> DbResult<HashMap<Key, GuardRow>> {
    read(connection, pipeline, keys, connection.dialect().for_update()).await
}

pub(crate) async fn read(
    connection: &mut Connection,
    pipeline: &Registration,
    keys: &[&Key],
    lock: &str,
) -> DbResult<HashMap<Key, GuardRow>> {
    let head = format!(
        "SELECT guard_key, {} FROM keylane_guard {} WHERE epoch_id = ? AND guard_key IN (",
        packed::COLUMNS,
        connection.dialect().index("PRIMARY")
    );
    let template = Template::list(head).tail(format!(" {lock}")).leading(vec![pipeline.epoch_id()]);
    let rows = connection.for_rows(&template, keys.iter().map(|key| vec![indexed(key)]).collect()).await?;
    let read = |(key, mut cells): (Key, Cells)| Ok((key, packed::read(&mut cells)?));
    with_keys(rows, keys.iter().copied())?.into_iter().map(read).collect()
}

/// Pairs each row with the one of `keys` that is in its first column.
pub(crate) fn with_keys<'a>(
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

/// A missing row can't be locked, so this plain INSERT is the compare-and-set: of two writers that
/// both found none, one fails as a duplicate and is judged again.
pub(crate) async fn create(
    connection: &mut Connection,
    pipeline: &Registration,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    let head = format!("INSERT INTO keylane_guard ({KEY_COLUMNS}, {})", packed::COLUMNS);
    write(connection, pipeline, Template::values(&head, 4), rows).await
}

/// Overwrites rows that this transaction has locked.
pub(crate) async fn change(
    connection: &mut Connection,
    pipeline: &Registration,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    let template = connection.dialect().replacing("keylane_guard", KEY_COLUMNS, packed::COLUMNS);
    write(connection, pipeline, template, rows).await
}

async fn write(
    connection: &mut Connection,
    pipeline: &Registration,
    template: Template,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    let row = |(key, row): &(Key, GuardRow)| -> Row {
        let [version, details] = packed::values(row.applied.as_ref(), row.has_failed, row.has_queue);
        vec![pipeline.epoch_id(), indexed(key), version, details]
    };
    connection.for_rows(&template, rows.iter().map(row).collect()).await.map(drop)
}

pub(crate) fn indexed(key: &Key) -> Value {
    Value::Bytes(key.indexed().into_owned())
}
