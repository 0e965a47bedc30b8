//! The held rows that the guard needs in order to judge a batch.

use std::collections::{BTreeMap, HashMap, HashSet};

use keylane_core::contract::Mode;
use keylane_core::guard::held::{RecordAddress, StoredHeldRow};
use keylane_core::guard::{Entry, GuardRow, Receipt, Snapshot};
use keylane_core::sql::{Row, Value};
use keylane_core::{Key, Offset};

use super::{kept_columns, queue_fronts, read_kept, write};
use crate::cells::Cells;
use crate::dialect::Dialect;
use crate::error::DbResult;
use crate::guard_rows::{indexed, with_keys};
use crate::statement::Template;
use crate::{Connection, Registration};

/// Up to this many rows of other records are read along with a batch's own, to save naming each offset.
const STRAY_ROWS: usize = 256;

/// The rows of this epoch at the places of `entries`, and perhaps some between them. What an earlier
/// epoch held of these records is about to be judged again, so it is removed.
pub(crate) async fn at_places(
    connection: &mut Connection,
    pipeline: &Registration,
    entries: &[Entry],
) -> DbResult<Vec<StoredHeldRow>> {
    let places = entries.iter().map(|entry| &entry.record.message);
    let places = places.map(|message| ((message.log.topic.as_str(), message.log.partition), message.offset));
    let mut spans = BTreeMap::new();
    for (log, offset) in places.clone() {
        let span = spans.entry(log).or_insert((offset, offset));
        *span = (span.0.min(offset), span.1.max(offset));
    }
    let row = |((topic, partition), (low, high)): ((&str, i32), (Offset, Offset))| -> Row {
        vec![
            pipeline.name.as_str().into(),
            topic.into(),
            i64::from(partition).into(),
            low.0.into(),
            high.0.into(),
        ]
    };
    let head = format!(
        "SELECT epoch_id = ?, {} FROM keylane_held {} WHERE ",
        kept_columns(),
        connection.dialect().index("by_place")
    );
    let span = "(pipeline = ? AND topic = ? AND kafka_partition = ? AND kafka_offset BETWEEN ? AND ?)";
    let template = || Template::new(&head, span, " OR ").leading(vec![pipeline.epoch_id()]);

    // A power of two, so that few statements need preparing.
    let most = (entries.len() + STRAY_ROWS).next_power_of_two();
    let mut rows = connection
        .for_rows(&template().tail(format!(" LIMIT {most}")), spans.into_iter().map(row).collect())
        .await?;
    if rows.len() >= most {
        let exact = places.map(|(log, offset)| row((log, (offset, offset))));
        rows = connection.for_rows(&template(), exact.collect()).await?;
    }

    let (mut current, mut earlier) = (Vec::new(), Vec::new());
    for mut cells in rows.into_iter().map(Cells::new) {
        let list = if cells.flag()? { &mut current } else { &mut earlier };
        list.push(read_kept(&mut cells)?);
    }
    if !earlier.is_empty() {
        let ours: HashSet<RecordAddress> =
            entries.iter().map(|entry| RecordAddress::of(&entry.record)).collect();
        let replaced = earlier.iter().filter(|kept| ours.contains(&kept.address)).map(|kept| kept.row);
        write::delete(connection, replaced.collect()).await?;
    }
    Ok(current)
}

/// What [`Snapshot::queued`] has. A new record of a key whose guard row says that it has nothing held costs nothing.
pub(crate) async fn of_keys(
    connection: &mut Connection,
    pipeline: &Registration,
    entries: &[Entry],
    guard_rows: &HashMap<Key, GuardRow>,
    mode: Mode,
) -> DbResult<HashMap<Key, Vec<StoredHeldRow>>> {
    let (mut queues, mut receipts, mut keys) = (BTreeMap::<&Key, usize>::new(), Vec::new(), Vec::new());
    for entry @ Entry { record, .. } in entries {
        let Some((key, row)) = record.lane().and_then(|key| guard_rows.get_key_value(key)) else { continue };
        keys.push(key);
        if row.has_queue {
            *queues.entry(key).or_default() += 1;
        }
        receipts
            .extend(Receipt::of_copies(entry, row, mode).map(|receipt| vec![Value::Bytes(receipt.0.into())]));
    }
    let failed: Vec<&Key> = guard_rows.iter().filter(|(_, row)| row.has_failed).map(|(key, _)| key).collect();

    let columns = format!("guard_key, {}", kept_columns());
    let select = |index: &str, condition: &str| {
        let head =
            format!("SELECT {columns} FROM keylane_held {index} WHERE epoch_id = ? AND {condition} IN (");
        Template::list(head).leading(vec![pipeline.epoch_id()])
    };
    let twins = select(&connection.dialect().index("by_receipt"), "receipt");
    let open_failed = select(
        &connection.dialect().index("by_turn"),
        "turn IS NULL AND state = 'open' AND reason = 'failed' AND guard_key",
    );
    let windows: Vec<_> =
        queues.iter().map(|(key, records)| (*key, Snapshot::queue_window(*records))).collect();

    let mut rows = match short_queue_fronts(connection, pipeline, &columns, &windows).await? {
        Some(rows) => rows,
        None => queue_fronts(connection, pipeline, &columns, &windows).await?,
    };
    rows.extend(connection.for_rows(&twins, receipts).await?);
    rows.extend(
        connection.for_rows(&open_failed, failed.iter().map(|key| vec![indexed(key)]).collect()).await?,
    );
    let mut held: HashMap<Key, Vec<StoredHeldRow>> = HashMap::new();
    for (key, mut cells) in with_keys(rows, keys.into_iter())? {
        held.entry(key).or_default().push(read_kept(&mut cells)?);
    }
    Ok(held)
}

/// What [`queue_fronts`] reads, at a fraction of its cost. `None` if the queues are too long to read whole.
async fn short_queue_fronts(
    connection: &mut Connection,
    pipeline: &Registration,
    columns: &str,
    wanted: &[(&Key, usize)],
) -> DbResult<Option<Vec<Row>>> {
    // PostgreSQL looks for each key on its own anyway.
    if wanted.is_empty() || connection.dialect() == Dialect::Postgres {
        return Ok(None);
    }
    let most = 1 + wanted.iter().map(|(_, count)| count).sum::<usize>();
    let head = format!(
        "SELECT {columns} FROM keylane_held {} WHERE epoch_id = ? AND turn IS NOT NULL AND guard_key IN (",
        connection.dialect().index("by_turn")
    );
    let template = Template::list(head)
        .tail(format!(" ORDER BY guard_key, turn, id LIMIT {most}"))
        .leading(vec![pipeline.epoch_id()]);
    let mut rows =
        connection.for_rows(&template, wanted.iter().map(|(key, _)| vec![indexed(key)]).collect()).await?;
    if rows.len() >= most {
        return Ok(None);
    }
    let mut room: HashMap<_, _> =
        wanted.iter().map(|(key, count)| (key.indexed().into_owned(), 0..*count)).collect();
    rows.retain(
        |row| matches!(&row[0], Value::Bytes(key) if room.get_mut(key).and_then(Iterator::next).is_some()),
    );
    Ok(Some(rows))
}
