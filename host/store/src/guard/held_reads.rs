//! Reads the held rows that the guard needs in order to judge a batch.

use std::collections::{BTreeMap, HashMap, HashSet};

use keylane_core::contract::Mode;
use keylane_core::guard::held::{RecordAddress, StoredHeldRow};
use keylane_core::guard::{Entry, GuardRow, Receipt, Snapshot, needs_failed_rows};
use keylane_core::sql::{Row, Value};
use keylane_core::{Key, Offset};

use super::guard_rows::{key_rows, with_keys};
use super::held_columns::read_stored_row;
use super::{GuardStore, Registration, held_writes, queues};
use crate::error::DbResult;
use crate::session::Cells;

/// Reading a range of offsets is cheaper than naming each offset, even if it returns this many rows of other records.
const EXTRA_ROWS: usize = 256;

/// This epoch's rows at the offsets of `entries`, and perhaps some rows between those offsets. If an earlier epoch
/// held one of these records, that row is deleted, because the record is about to be judged again.
pub(super) async fn at_offsets(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    entries: &[Entry],
) -> DbResult<Vec<StoredHeldRow>> {
    let mut current = Vec::new();
    let mut earlier = Vec::new();
    for mut cells in read_offsets(store, pipeline, entries).await?.into_iter().map(Cells::new) {
        let list = if cells.flag()? { &mut current } else { &mut earlier };
        list.push(read_stored_row(&mut cells)?);
    }
    if !earlier.is_empty() {
        let in_batch: HashSet<_> = entries.iter().map(|entry| RecordAddress::of(&entry.record)).collect();
        earlier.retain(|stored| in_batch.contains(&stored.address));
        held_writes::delete(store, earlier.iter().map(|stored| stored.row).collect()).await?;
    }
    Ok(current)
}

/// Reads one range of offsets for each partition. If the ranges contain too many rows, reads each offset alone.
pub(super) async fn read_offsets(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    entries: &[Entry],
) -> DbResult<Vec<Row>> {
    let messages = || entries.iter().map(|entry| &entry.record.message);
    let range = |topic: &str, partition: i32, first: Offset, last: Offset| -> Row {
        let name = pipeline.name.as_str();
        vec![name.into(), topic.into(), i64::from(partition).into(), first.0.into(), last.0.into()]
    };
    let mut bounds = BTreeMap::new();
    for message in messages() {
        let partition = (message.log.topic.as_str(), message.log.partition);
        let (first, last) = bounds.entry(partition).or_insert((message.offset, message.offset));
        *first = message.offset.min(*first);
        *last = message.offset.max(*last);
    }
    let ranges =
        bounds.into_iter().map(|((topic, partition), (first, last))| range(topic, partition, first, last));

    let sql = &store.sql.held_in_offset_ranges;
    let limit = (entries.len() + EXTRA_ROWS).next_power_of_two();
    let rows =
        store.session.for_rows(sql, &[pipeline.epoch_id(), (limit as i64).into()], ranges.collect()).await?;
    if rows.len() < limit {
        return Ok(rows);
    }
    let offsets = messages()
        .map(|message| range(&message.log.topic, message.log.partition, message.offset, message.offset));
    store.session.for_rows(sql, &[pipeline.epoch_id(), i64::MAX.into()], offsets.collect()).await
}

/// Adds the related held rows to a snapshot that has its guard rows. No statement is sent for a new record of a key
/// that has no held rows.
pub(super) async fn of_keys(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    entries: &[Entry],
    snapshot: &mut Snapshot,
    mode: Mode,
) -> DbResult<()> {
    let mut keys = Vec::new();
    let mut records_by_queue = BTreeMap::<&Key, usize>::new();
    let mut entries_of_failed_keys = BTreeMap::<&Key, (&GuardRow, Vec<&Entry>)>::new();
    let mut receipts = Vec::new();
    for entry in entries {
        let Some((key, row)) = entry.record.lane().and_then(|key| snapshot.rows.get_key_value(key)) else {
            continue;
        };
        keys.push(key);
        if row.has_queue {
            *records_by_queue.entry(key).or_default() += 1;
        }
        if row.has_failed {
            entries_of_failed_keys.entry(key).or_insert((row, Vec::new())).1.push(entry);
        }
        if let Some(receipt) = Receipt::of_copies(entry, row, mode) {
            receipts.push(vec![Value::Bytes(receipt.0.into())]);
        }
    }
    let fronts: Vec<_> =
        records_by_queue.into_iter().map(|(key, records)| (key, Snapshot::queue_window(records))).collect();
    let mut failed = Vec::new();
    for (key, (row, entries)) in entries_of_failed_keys {
        if needs_failed_rows(row, entries) {
            failed.push(key);
        } else {
            snapshot.unread_failed.insert(key.clone());
        }
    }

    let GuardStore { session, sql } = store;
    let epoch_id = [pipeline.epoch_id()];
    let mut rows = queues::fronts(session, &sql.queue_fronts, pipeline, &fronts).await?;
    rows.extend(session.for_rows(&sql.held_by_receipt, &epoch_id, receipts).await?);
    rows.extend(session.for_rows(&sql.unqueued_failed, &epoch_id, key_rows(failed)).await?);
    snapshot.related_held_rows = by_key(rows, keys)?;
    Ok(())
}

/// The open `failed` and `lost` rows of `keys` that are in no queue.
pub(super) async fn failed(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    keys: Vec<&Key>,
) -> DbResult<HashMap<Key, Vec<StoredHeldRow>>> {
    let GuardStore { session, sql } = store;
    let wanted = key_rows(keys.iter().copied());
    by_key(session.for_rows(&sql.unqueued_failed, &[pipeline.epoch_id()], wanted).await?, keys)
}

/// Reads rows that have the columns `guard_key, STORED_ROW`.
fn by_key(rows: Vec<Row>, keys: Vec<&Key>) -> DbResult<HashMap<Key, Vec<StoredHeldRow>>> {
    let mut held: HashMap<Key, Vec<StoredHeldRow>> = HashMap::new();
    for (key, mut cells) in with_keys(rows, keys.into_iter())? {
        held.entry(key).or_default().push(read_stored_row(&mut cells)?);
    }
    Ok(held)
}
