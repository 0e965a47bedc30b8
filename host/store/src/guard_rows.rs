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

/// Held records have these columns too.
pub(crate) const MARK_COLUMNS: &str = "version, content, log_id, kafka_offset, kafka_time";

/// Locks the rows that exist, in the order of `keys`.
pub(crate) async fn lock(
    connection: &mut Connection,
    pipeline: &Registration,
    keys: &[&Key],
) -> DbResult<HashMap<Key, GuardRow>> {
    let dialect = connection.dialect();
    let head = format!(
        "SELECT guard_key, has_failed, {MARK_COLUMNS} FROM keylane_guard {} WHERE epoch_id = ? AND guard_key IN (",
        dialect.mysql_only("FORCE INDEX (PRIMARY)")
    );
    let tail = format!(") {}", dialect.mysql_only("FOR UPDATE"));
    let template = Template::new(head, "?", ",").tail(tail).leading(vec![pipeline.epoch_id()]);
    let mut rows = HashMap::new();
    for (key, mut cells) in by_key(connection, &template, keys).await? {
        rows.insert(
            key,
            GuardRow { has_failed: cells.integer::<i64>()? != 0, applied: read_mark(&mut cells)? },
        );
    }
    Ok(rows)
}

/// Runs `template` over `keys`, and pairs each row that it returns with the key in its first column.
pub(crate) async fn by_key(
    connection: &mut Connection,
    template: &Template,
    keys: &[&Key],
) -> DbResult<Vec<(Key, Cells)>> {
    let rows = connection.for_rows(template, keys.iter().map(|key| vec![indexed(key)]).collect()).await?;
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let keys: HashMap<_, &Key> = keys.iter().map(|key| (key.indexed(), *key)).collect();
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
    write(connection, pipeline, "INSERT", rows).await
}

/// Overwrites rows that this transaction has locked.
pub(crate) async fn change(
    connection: &mut Connection,
    pipeline: &Registration,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    write(connection, pipeline, "REPLACE", rows).await
}

async fn write(
    connection: &mut Connection,
    pipeline: &Registration,
    verb: &str,
    rows: &[(Key, GuardRow)],
) -> DbResult<()> {
    let head = format!("{verb} INTO keylane_guard (epoch_id, guard_key, has_failed, {MARK_COLUMNS})");
    let row = |(key, row): &(Key, GuardRow)| -> Row {
        let mark = row.applied.as_ref();
        vec![
            pipeline.epoch_id(),
            indexed(key),
            Value::Boolean(row.has_failed),
            mark.map(|mark| Value::Bytes(mark.version.encode())).into(),
            mark.and_then(|mark| mark.content).map(|content| Value::Bytes(content.0.into())).into(),
            mark.map(|mark| mark.log.0).into(),
            mark.map(|mark| mark.offset.0).into(),
            mark.and_then(|mark| mark.timestamp).into(),
        ]
    };
    connection.for_rows(&Template::values(&head, 8), rows.iter().map(row).collect()).await.map(drop)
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
