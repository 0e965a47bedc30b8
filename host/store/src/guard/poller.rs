//! The held-row poller's reads. They take no locks, because the guard judges each row again under its key's lock.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use keylane_core::guard::PendingRecord;
use keylane_core::guard::held::{DueRow, Reason, RowId, State};
use keylane_core::sql::Row;
use keylane_core::{Failure, Key, Log, LogId, Message};

use super::held_columns::{decode_headers, id_rows, read_address};
use super::{GuardStore, Registration, guard_rows, queues};
use crate::error::DbResult;
use crate::session::Cells;

/// The most that one poll reads.
const MAX_ROWS: usize = 2_048;
const MAX_BYTES: usize = 16 << 20;
const MAX_ROWS_PER_QUEUE: usize = 256;

pub struct DueRows<'a>(pub(crate) GuardStore<'a>);

/// A row that a poll may return, if its message fits.
struct Candidate {
    id: RowId,
    message_bytes: usize,
}

impl DueRows<'_> {
    /// The due rows that are not `in_progress`, and the rows behind them in their queues. Each key's rows are in
    /// queue order. It returns at most `max_rows` rows, and stops once their messages reach `max_bytes`.
    pub async fn poll(
        &mut self,
        pipeline: &Registration,
        in_progress: &HashSet<RowId>,
        (max_rows, max_bytes): (usize, usize),
    ) -> Result<Vec<DueRow>, Failure> {
        self.0.session.connect().await?;
        let max_rows = max_rows.min(MAX_ROWS);
        let mut bytes_left = max_bytes.min(MAX_BYTES);
        // Each chosen row, and its index in the result.
        let mut chosen = HashMap::new();
        for Candidate { id, message_bytes } in self.candidates(pipeline, in_progress, max_rows).await? {
            let has_room = chosen.len() < max_rows && bytes_left > 0;
            if has_room && !in_progress.contains(&id) && !chosen.contains_key(&id) {
                bytes_left = bytes_left.saturating_sub(message_bytes);
                chosen.insert(id, chosen.len());
            }
        }
        let ids = id_rows(chosen.keys().copied());
        let rows = self.0.session.for_rows(&self.0.sql.due_messages, &[], ids).await?;
        let mut rows = rows.into_iter().map(read_due_row).collect::<DbResult<Vec<_>>>()?;
        rows.sort_by_key(|due| chosen.get(&due.row).copied());
        Ok(rows)
    }

    /// The fronts of the queues that have a due row, and then all due rows. A row may appear twice.
    async fn candidates(
        &mut self,
        pipeline: &Registration,
        in_progress: &HashSet<RowId>,
        max_rows: usize,
    ) -> DbResult<Vec<Candidate>> {
        let GuardStore { session, sql } = &mut self.0;
        let limit = (in_progress.len() + max_rows) as i64;
        let mut due = Vec::new();
        let mut keys = BTreeSet::new();
        for row in session.query(&sql.due_rows, vec![pipeline.epoch_id(), limit.into()]).await? {
            let mut cells = Cells::new(row);
            let candidate = read_candidate(&mut cells)?;
            if in_progress.contains(&candidate.id) {
                continue;
            }
            due.push(candidate);
            let should_read_queue = cells.flag()?;
            if should_read_queue {
                keys.insert(Key::from_bytes(&cells.bytes()?));
            }
        }
        let rows_per_queue = (max_rows / keys.len().max(1)).clamp(1, MAX_ROWS_PER_QUEUE);
        let wanted: Vec<_> = keys.iter().map(|key| (key, rows_per_queue)).collect();
        let fronts = queues::fronts(session, &sql.queue_front_sizes, pipeline, &wanted).await?;
        let fronts = fronts.into_iter().map(|row| read_candidate(&mut Cells::new(row)));
        fronts.chain(due.into_iter().map(Ok)).collect()
    }

    /// The id of the newest held row of any pipeline, or an id below all ids if there are no rows.
    pub async fn last_row(&mut self) -> Result<RowId, Failure> {
        self.0.session.connect().await?;
        let sql = "SELECT COALESCE(MAX(id), 0) FROM keylane_held";
        Ok(RowId(self.0.session.query_one(sql, Row::new()).await?.integer()?))
    }

    /// Whether any row up to `last` will be tried, now or after a delay, without an operator or a new record.
    pub async fn has_pending(&mut self, pipeline: &Registration, last: RowId) -> Result<bool, Failure> {
        self.0.session.connect().await?;
        let parameters = vec![pipeline.epoch_id(), last.0.into()];
        Ok(self.0.session.query_row(self.0.sql.any_pending, parameters).await?.is_some())
    }

    /// The pending records that the rows of [`has_pending`](Self::has_pending) wait behind. It is empty unless each of
    /// those rows waits behind one whose lease has ended.
    pub async fn awaited_records(
        &mut self,
        pipeline: &Registration,
        last: RowId,
    ) -> Result<Vec<PendingRecord>, Failure> {
        let store = &mut self.0;
        store.session.connect().await?;
        let sql = "SELECT CASE WHEN turn IS NOT NULL THEN guard_key END FROM keylane_held
                   WHERE epoch_id = ? AND due_at IS NOT NULL AND id <= ?";
        let mut keys = BTreeSet::new();
        for row in store.session.query(sql, vec![pipeline.epoch_id(), last.0.into()]).await? {
            let Some(key) = Cells::new(row).optional(Cells::bytes)? else { return Ok(Vec::new()) };
            keys.insert(Key::from_bytes(&key));
        }
        let keys: Vec<&Key> = keys.iter().collect();
        let rows = guard_rows::read_many(store, pipeline, &keys).await?;
        let now = store.now().await?;
        let pending = rows.into_values().filter_map(|row| row.pending).map(|pending| *pending);
        let awaited: Vec<PendingRecord> = pending.filter(|pending| pending.lease_end <= now).collect();
        Ok(if awaited.len() == keys.len() { awaited } else { Vec::new() })
    }
}

fn read_candidate(cells: &mut Cells) -> DbResult<Candidate> {
    Ok(Candidate { id: RowId(cells.integer()?), message_bytes: cells.integer()? })
}

/// Reads the columns `sql::DUE_MESSAGE`.
pub(super) fn read_due_row(row: Row) -> DbResult<DueRow> {
    let mut cells = Cells::new(row);
    let row = RowId(cells.integer()?);
    let state = cells.named(State::from_name)?;
    let reason = cells.named(Reason::from_name)?;
    let has_message = state != State::Skipped && reason != Reason::Lost;
    let lane = cells.optional(Cells::bytes)?.map(|bytes| Key::from_bytes(&bytes));
    let address = read_address(&mut cells)?;
    let log = Log { topic: address.topic, partition: address.partition, id: LogId(cells.integer()?) };
    let message = Message {
        log: Arc::new(log),
        offset: address.offset,
        timestamp: cells.optional(Cells::integer)?,
        key: cells.optional(Cells::bytes)?.map(Into::into),
        value: cells.optional(Cells::bytes)?.map(Into::into),
        headers: cells.optional(|cells| decode_headers(&cells.bytes()?))?.unwrap_or_default(),
    };
    Ok(DueRow { row, message, index: address.index, lane, has_message })
}
