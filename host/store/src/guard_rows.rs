//! Locks, reads and writes `keylane_guard`.

use std::collections::HashMap;

use keylane_core::content::Content;
use keylane_core::guard::{GuardRow, Mark};
use keylane_core::sql::{Row, Value};
use keylane_core::{Key, LogId, Offset, Version};

use crate::cells::{Cells, damaged};
use crate::error::DbResult;
use crate::statement::Template;
use crate::{Connection, Registration};

const KEY_COLUMNS: &str = "epoch_id, guard_key";

/// Receipts and held records have these columns too.
pub(crate) const MARK_COLUMNS: &str = "version, content, log_id, kafka_offset, kafka_time";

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
        "SELECT guard_key, has_failed, has_queue, {MARK_COLUMNS} FROM keylane_guard {} WHERE epoch_id = ? AND guard_key IN (",
        connection.dialect().index("PRIMARY")
    );
    let template = Template::list(head).tail(format!(" {lock}")).leading(vec![pipeline.epoch_id()]);
    let rows = connection.for_rows(&template, keys.iter().map(|key| vec![indexed(key)]).collect()).await?;
    let read = |(key, mut cells): (Key, Cells)| {
        Ok((
            key,
            GuardRow { has_failed: cells.flag()?, has_queue: cells.flag()?, applied: read_mark(&mut cells)? },
        ))
    };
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
    let head = format!("INSERT INTO keylane_guard ({KEY_COLUMNS}, has_failed, has_queue, {MARK_COLUMNS})");
    write(connection, pipeline, Template::values(&head, 9), rows).await
}

/// Overwrites rows that this transaction has locked.
pub(crate) async fn change(
    connection: &mut Connection,
    pipeline: &Registration,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    let others = format!("has_failed, has_queue, {MARK_COLUMNS}");
    write(connection, pipeline, connection.dialect().replacing("keylane_guard", KEY_COLUMNS, &others), rows)
        .await
}

async fn write(
    connection: &mut Connection,
    pipeline: &Registration,
    template: Template,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    let row = |(key, row): &(Key, GuardRow)| -> Row {
        let flags = [row.has_failed, row.has_queue].map(|flag| Value::Integer(flag.into()));
        [pipeline.epoch_id(), indexed(key)]
            .into_iter()
            .chain(flags)
            .chain(mark_values(row.applied.as_ref()))
            .collect()
    };
    connection.for_rows(&template, rows.iter().map(row).collect()).await.map(drop)
}

/// The values of [`MARK_COLUMNS`].
pub(crate) fn mark_values(mark: Option<&Mark>) -> [Value; 5] {
    [
        mark.map(|mark| Value::Bytes(mark.version.encode())).into(),
        mark.and_then(|mark| mark.content).map(|content| Value::Bytes(content.0.into())).into(),
        mark.map(|mark| mark.log.0).into(),
        mark.map(|mark| mark.offset.0).into(),
        mark.and_then(|mark| mark.timestamp).into(),
    ]
}

pub(crate) fn indexed(key: &Key) -> Value {
    Value::Bytes(key.indexed().into_owned())
}

/// Reads [`MARK_COLUMNS`], which come last in a row.
pub(crate) fn read_mark(cells: &mut Cells) -> DbResult<Option<Mark>> {
    cells.optional(|cells| {
        Ok(Mark {
            version: Version::decode(&cells.bytes()?).ok_or_else(|| damaged("version"))?,
            content: cells.optional(Cells::array)?.map(Content),
            log: LogId(cells.integer()?),
            offset: Offset(cells.integer()?),
            timestamp: cells.optional(Cells::integer)?,
        })
    })
}
