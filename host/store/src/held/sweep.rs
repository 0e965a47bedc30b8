//! Finds the held rows that are due. It takes no locks: the guard judges each again under them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use keylane_core::guard::held::{DueRow, Owner, RowId, State};
use keylane_core::sql::Row;
use keylane_core::{Failure, Key, Log, LogId, Message};

use super::{DELIVERY_COLUMNS, by_ids, decode_headers, queue_fronts, read_address};
use crate::cells::Cells;
use crate::error::DbResult;
use crate::{Connection, Registration};

/// The most that one sweep reads.
const MAX_ROWS: usize = 2_048;
const MAX_BYTES: usize = 16 << 20;
const MAX_ROWS_OF_A_QUEUE: usize = 256;

impl Connection {
    /// The rows that are due and not `in_hand`, with those behind them in their queues, up to
    /// `rows` and about `bytes`. Each key's are in order.
    pub(crate) async fn sweep(
        &mut self,
        pipeline: &Registration,
        in_hand: &HashSet<RowId>,
        (rows, bytes): (usize, usize),
    ) -> Result<Vec<DueRow>, Failure> {
        self.connect().await?;
        let (rows, mut bytes) = (rows.min(MAX_ROWS), bytes.min(MAX_BYTES));
        // What has failed before is likely to again, so the rows behind it stay where they are for now.
        let sql = format!(
            "SELECT id, message_bytes, turn IS NOT NULL AND state <> 'claimed' AND COALESCE(request, '') <> 'retry', guard_key
             FROM keylane_held {} WHERE epoch_id = ? AND due_at <= {} ORDER BY due_at, id LIMIT ?",
            self.dialect().index("by_due"),
            self.dialect().now()
        );
        let (mut due, mut queues) = (Vec::new(), BTreeSet::new());
        for row in self.query(&sql, vec![pipeline.epoch_id(), ((in_hand.len() + rows) as i64).into()]).await?
        {
            let mut cells = Cells::new(row);
            let found = read_size(&mut cells)?;
            if !in_hand.contains(&found.0) {
                due.push(found);
                if cells.flag()? {
                    queues.insert(Key::from_bytes(&cells.bytes()?));
                }
            }
        }
        let window = (rows / queues.len().max(1)).clamp(1, MAX_ROWS_OF_A_QUEUE);
        let windows: Vec<_> = queues.iter().map(|key| (key, window)).collect();
        let fronts = queue_fronts(self, pipeline, "id, message_bytes", &windows).await?;
        let fronts =
            fronts.into_iter().map(|row| read_size(&mut Cells::new(row))).collect::<DbResult<Vec<_>>>()?;

        let mut places = HashMap::new();
        for (row, size) in fronts.into_iter().chain(due).filter(|(row, _)| !in_hand.contains(row)) {
            if places.len() < rows && bytes > 0 && !places.contains_key(&row) {
                bytes = bytes.saturating_sub(size);
                places.insert(row, places.len());
            }
        }
        let head = format!(
            "SELECT id, state, CASE WHEN version IS NOT NULL THEN whole_key END, {DELIVERY_COLUMNS}, log_id, kafka_time,
             kafka_key, kafka_value, kafka_headers FROM keylane_held WHERE state <> 'released' AND id IN ("
        );
        let (template, ids) = by_ids(head, places.keys().copied());
        let mut swept =
            self.for_rows(&template, ids).await?.into_iter().map(read_swept).collect::<DbResult<Vec<_>>>()?;
        swept.sort_by_key(|swept| places.get(&swept.row).copied());
        Ok(swept)
    }

    /// The newest row of all, or one before the first.
    pub(crate) async fn last_held(&mut self) -> Result<RowId, Failure> {
        self.connect().await?;
        let row = self.query("SELECT COALESCE(MAX(id), 0) FROM keylane_held", Row::new()).await?.pop();
        Ok(RowId(Cells::new(row.unwrap_or_default()).integer()?))
    }

    /// Whether any row up to `last` will be tried, now or after a wait, with no help from an operator or Kafka.
    pub(crate) async fn has_pending(
        &mut self,
        pipeline: &Registration,
        last: RowId,
    ) -> Result<bool, Failure> {
        self.connect().await?;
        let sql = format!(
            "SELECT 1 FROM keylane_held {} WHERE epoch_id = ? AND due_at IS NOT NULL AND id <= ? LIMIT 1",
            self.dialect().index("by_due")
        );
        Ok(!self.query(&sql, vec![pipeline.epoch_id(), last.0.into()]).await?.is_empty())
    }

    /// Ends the leases of `owner`, which has no call under way, so that nobody waits for them.
    pub(crate) async fn give_up_claims(
        &mut self,
        pipeline: &Registration,
        owner: Owner,
    ) -> Result<(), Failure> {
        self.connect().await?;
        let (index, now) = (self.dialect().index("by_due"), self.dialect().now());
        let sql = format!(
            "UPDATE keylane_held {index} SET due_at = {now} WHERE epoch_id = ? AND due_at > {now} AND state = 'claimed' AND owner = ?"
        );
        Ok(self.call(&sql, vec![pipeline.epoch_id(), owner.0.into()]).await.map(drop)?)
    }
}

fn read_size(cells: &mut Cells) -> DbResult<(RowId, usize)> {
    Ok((RowId(cells.integer()?), cells.integer()?))
}

fn read_swept(row: Row) -> DbResult<DueRow> {
    let mut cells = Cells::new(row);
    let (row, skipped) = (RowId(cells.integer()?), cells.named(State::from_name)? == State::Skipped);
    let lane = cells.optional(Cells::bytes)?.map(|bytes| Key::from_bytes(&bytes));
    let address = read_address(&mut cells)?;
    let message = Message {
        log: Arc::new(Log {
            topic: address.topic,
            partition: address.partition,
            id: LogId(cells.integer()?),
        }),
        offset: address.offset,
        timestamp: cells.optional(Cells::integer)?,
        key: cells.optional(Cells::bytes)?.map(Into::into),
        value: cells.optional(Cells::bytes)?.map(Into::into),
        headers: cells.optional(|cells| decode_headers(&cells.bytes()?))?.unwrap_or_default(),
    };
    Ok(DueRow { row, message, index: address.index, lane, skipped })
}
