//! Reads, writes and prunes `keylane_receipts`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use keylane_core::guard::{AppliedVersion, Entry, IssuedReceipt, Receipt, Snapshot};
use keylane_core::sql::{Row, Value};
use keylane_core::{Failure, Key};

use crate::cells::Cells;
use crate::error::DbResult;
use crate::guard_rows::{self, indexed, with_keys};
use crate::packed::{self, COLUMNS as MARK_COLUMNS};
use crate::statement::Template;
use crate::transaction::Share;
use crate::{Connection, Registration};

/// Under this, each key keeps the mark of the last receipt of its that was pruned.
const PRUNED: Receipt = Receipt([0; 16]);

const PRUNE_ROWS: usize = 1_024;

const ONE_RECEIPT: &str = "(epoch_id = ? AND guard_key = ? AND receipt = ?)";

/// Fills in the snapshot's receipts, given its guard rows.
pub(crate) async fn read(
    connection: &mut Connection,
    pipeline: &Registration,
    entries: &[Entry],
    snapshot: &mut Snapshot,
) -> DbResult<()> {
    let mut wanted = BTreeSet::new();
    for Entry { record, .. } in entries {
        if let Some(key) = record.lane()
            && let Some(receipt) = snapshot.rows.get(key).and_then(|row| Receipt::wanted(record, row))
        {
            wanted.insert((key, receipt));
            wanted.extend(pipeline.contract.id.is_none().then_some((key, PRUNED)));
        }
    }
    for (key, receipt, mark) in find(connection, pipeline, &wanted).await? {
        match receipt {
            PRUNED => snapshot.pruned.extend(mark.map(|mark| (key, mark))),
            _ => snapshot.receipts.extend([receipt]),
        }
    }
    Ok(())
}

async fn find(
    connection: &mut Connection,
    pipeline: &Registration,
    wanted: &BTreeSet<(&Key, Receipt)>,
) -> DbResult<Vec<(Key, Receipt, Option<AppliedVersion>)>> {
    let head = format!(
        "SELECT guard_key, receipt, {MARK_COLUMNS} FROM keylane_receipts {} WHERE ",
        connection.dialect().index("PRIMARY")
    );
    let rows = wanted.iter().map(|(key, receipt)| name(pipeline, key, *receipt)).collect();
    let rows = connection.for_rows(&Template::new(head, ONE_RECEIPT, " OR "), rows).await?;
    let read = |(key, mut cells): (Key, Cells)| {
        Ok((key, Receipt(cells.array()?), packed::read(&mut cells)?.applied))
    };
    with_keys(rows, wanted.iter().map(|(key, _)| *key))?.into_iter().map(read).collect()
}

/// The guard rows of their keys are locked. Those that may be pruned are stamped with `now`.
pub(crate) async fn write(
    connection: &mut Connection,
    pipeline: &Registration,
    receipts: &[IssuedReceipt],
    now: i64,
) -> DbResult<()> {
    let others = format!("written_at, {MARK_COLUMNS}");
    let template =
        connection.dialect().replacing("keylane_receipts", "epoch_id, guard_key, receipt", &others);
    let row = |IssuedReceipt { key, receipt, applied: mark }: &IssuedReceipt| {
        let mut row = name(pipeline, key, *receipt);
        row.push((mark.is_some() && *receipt != PRUNED).then_some(now).into());
        row.extend(packed::values(mark.as_ref(), false, false));
        row
    };
    connection.for_rows(&template, receipts.iter().map(row).collect()).await.map(drop)
}

/// From now on, a version at or below its key's mark is stale, and not late.
pub(crate) async fn set_horizons(
    connection: &mut Connection,
    pipeline: &Registration,
    marks: impl Iterator<Item = (Key, AppliedVersion)>,
    now: i64,
) -> DbResult<()> {
    let markers: Vec<_> =
        marks.map(|(key, mark)| IssuedReceipt { key, receipt: PRUNED, applied: Some(mark) }).collect();
    write(connection, pipeline, &markers, now).await
}

fn name(pipeline: &Registration, key: &Key, receipt: Receipt) -> Row {
    vec![pipeline.epoch_id(), indexed(key), Value::Bytes(receipt.0.into())]
}

impl Connection {
    /// Removes some of the receipts that are older than `keep`, and returns whether more may be left.
    /// It locks their guard rows, so that no batch sees a receipt gone and its key not yet told.
    pub(crate) async fn prune(&mut self, pipeline: &Registration, keep: Duration) -> Result<bool, Failure> {
        self.connect().await?;
        let sql = format!(
            "SELECT guard_key, receipt, {MARK_COLUMNS} FROM keylane_receipts {}
             WHERE epoch_id = ? AND written_at < {} - ? ORDER BY written_at LIMIT {PRUNE_ROWS}",
            self.dialect().index("by_age"),
            self.dialect().now()
        );
        let keep = i64::try_from(keep.as_millis()).unwrap_or(i64::MAX);
        let (mut old, mut last) = (Vec::new(), BTreeMap::<Key, Vec<AppliedVersion>>::new());
        for mut cells in
            self.query(&sql, vec![pipeline.epoch_id(), keep.into()]).await?.into_iter().map(Cells::new)
        {
            let key = Key::from_bytes(&cells.bytes()?);
            old.push(name(pipeline, &key, Receipt(cells.array()?)));
            last.entry(key).or_default().extend(packed::read(&mut cells)?.applied);
        }
        if old.is_empty() {
            return Ok(false);
        }

        let mut transaction = self.begin().await?;
        let now = transaction.check_epoch(pipeline, Share::Shared).await?;
        let connection = &mut *transaction.connection;
        guard_rows::lock(connection, pipeline, &last.keys().collect::<Vec<_>>()).await?;
        let before = find(connection, pipeline, &last.keys().map(|key| (key, PRUNED)).collect()).await?;
        let mut before: HashMap<Key, AppliedVersion> =
            before.into_iter().filter_map(|(key, _, mark)| Some((key, mark?))).collect();
        let horizon = |(key, marks): (Key, Vec<AppliedVersion>)| {
            let mark = before.remove(&key).into_iter().chain(marks).reduce(AppliedVersion::later)?;
            Some((key, mark))
        };
        set_horizons(connection, pipeline, last.into_iter().filter_map(horizon), now).await?;
        let (is_full, head) =
            (old.len() == PRUNE_ROWS, connection.dialect().delete_by_primary_key("keylane_receipts"));
        connection.for_rows(&Template::new(head + " WHERE ", ONE_RECEIPT, " OR "), old).await?;
        transaction.commit().await?;
        Ok(is_full)
    }
}
