//! Held rows as an operator sees them: in commands, in metrics and on the web page.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use keylane_core::guard::GuardRow;
use keylane_core::guard::held::{QueuePosition, Reason, RecordAddress, Request, RowId, State};
use keylane_core::guard::operator::RowChange;
use keylane_core::sql::Value;
use keylane_core::{Failure, Key, Message};

use super::guard_rows::{self, guard_key};
use super::held_columns::{id_rows, read_address};
use super::row_changes::{self, GapProgress};
use super::sql::LISTED_ROW;
use super::{GuardStore, Registration, pipelines, schema};
use crate::error::DbResult;
use crate::session::{BulkSql, Cells, OpenTransaction, damaged};

const PAGE_ROWS: i64 = 500;
const PREVIEW_BYTES: usize = 2_000;

/// An open held record, without its message.
#[derive(Clone, Debug)]
pub struct HeldRow {
    pub row: RowId,
    pub address: RecordAddress,
    pub key: Option<Key>,
    pub reason: Reason,
    pub error: String,
    pub held_at: Timestamp,
    /// Measured on the store's clock.
    pub age: Duration,
    /// The record was held before a `guard reset`, so only an operator can release it.
    pub orphaned: bool,
    /// What an operator has asked for, if that has not been done yet.
    pub request: Option<Request>,
    pub queue_position: Option<QueuePosition>,
}

impl HeldRow {
    pub fn position(&self) -> ListPosition {
        ListPosition { reason: self.reason, row: self.row }
    }
}

/// A place in the order in which records are listed: by reason, and then by row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListPosition {
    pub reason: Reason,
    pub row: RowId,
}

/// Selects open records. The default selects all of them.
#[derive(Clone, Debug, Default)]
pub struct HeldFilter {
    pub key: Option<Key>,
    pub reason: Option<Reason>,
    pub row: Option<RowId>,
}

/// Counts of a pipeline's open records.
#[derive(Clone, Debug, Default)]
pub struct HeldSummary {
    pub counts: HashMap<Reason, u64>,
    /// The age of the oldest record, measured on the store's clock.
    pub oldest: Duration,
}

/// What the store has for one key.
#[derive(Clone, Debug)]
pub struct KeyState {
    pub row: Option<GuardRow>,
    /// How many of the key's held rows are in each state.
    pub held: HashMap<State, u64>,
    /// The store's clock, in milliseconds since 1970.
    pub now: i64,
}

pub struct HeldRows<'a>(pub(crate) GuardStore<'a>);

impl HeldRows<'_> {
    /// The page of a pipeline's open records that follows `after`. Records are ordered by reason and then oldest
    /// first. All records of one page have the same reason.
    pub async fn list(
        &mut self,
        pipeline: &str,
        filter: &HeldFilter,
        after: Option<&HeldRow>,
    ) -> Result<Vec<HeldRow>, Failure> {
        self.list_after(pipeline, filter, after.map(HeldRow::position)).await
    }

    /// Like [`Self::list`], from a position at which there may be no record.
    pub async fn list_after(
        &mut self,
        pipeline: &str,
        filter: &HeldFilter,
        after: Option<ListPosition>,
    ) -> Result<Vec<HeldRow>, Failure> {
        let store = &mut self.0;
        if !schema::has_tables(store).await? {
            return Ok(Vec::new());
        }
        let epoch_id = pipelines::find(store, pipeline).await?.map(|saved| saved.epoch_id());
        let key = Value::from(filter.key.as_ref().map(guard_key));
        let reasons =
            Reason::ALL.iter().skip_while(|reason| after.is_some_and(|after| after.reason != **reason));
        for &reason in reasons.filter(|reason| filter.reason.is_none_or(|wanted| wanted == **reason)) {
            let previous_id = after.filter(|after| after.reason == reason).map_or(0, |after| after.row.0);
            let (previous_id, limit) = match filter.row {
                Some(wanted) => (previous_id.max(wanted.0.saturating_sub(1)), 1),
                None => (previous_id, PAGE_ROWS),
            };
            let parameters = vec![
                pipeline.into(),
                reason.name().into(),
                previous_id.into(),
                key.clone(),
                key.clone(),
                limit.into(),
            ];
            let rows = store.session.query(&store.sql.list_open, parameters).await?;
            let mut page = rows
                .into_iter()
                .map(|row| read_row(Cells::new(row), epoch_id.as_ref()))
                .collect::<DbResult<Vec<_>>>()?;
            page.retain(|held| filter.row.is_none_or(|wanted| wanted == held.row));
            if !page.is_empty() {
                return Ok(page);
            }
        }
        Ok(Vec::new())
    }

    /// Those of `rows` that [`Self::list`] would still list, in any order.
    pub async fn find(&mut self, pipeline: &str, rows: Vec<RowId>) -> Result<Vec<HeldRow>, Failure> {
        let store = &mut self.0;
        if !schema::has_tables(store).await? {
            return Ok(Vec::new());
        }
        let epoch_id = pipelines::find(store, pipeline).await?.map(|saved| saved.epoch_id());
        // With the pipeline or the state in the WHERE, SQLite would read all the pipeline's rows by `by_state`.
        let head =
            format!("SELECT pipeline, state, {LISTED_ROW}, {} FROM keylane_held WHERE id IN", store.sql.now);
        let mut found = Vec::new();
        for row in store.session.for_rows(&BulkSql::list(head, ""), &[], id_rows(rows)).await? {
            let mut cells = Cells::new(row);
            if cells.text()? == pipeline && cells.named(State::from_name)? == State::Open {
                found.push(read_row(cells, epoch_id.as_ref())?);
            }
        }
        Ok(found)
    }

    /// The whole message of a row, unless the row has been resolved or its record is lost.
    pub async fn message(&mut self, row: RowId) -> Result<Option<Message>, Failure> {
        self.0.session.connect().await?;
        let mut rows = self.0.session.for_rows(&self.0.sql.due_messages, &[], id_rows([row])).await?;
        let due = rows.pop().map(super::poller::read_due_row).transpose()?;
        Ok(due.filter(|due| due.has_message).map(|due| due.message))
    }

    /// Makes an operator's `change` to rows of one page, and returns how many rows it changed. It changes the rows
    /// that are still open for the reason that the operator saw. No batch of the pipeline runs at the same time.
    ///
    /// Pass the same `progress` for all pages of one command.
    pub async fn change_rows(
        &mut self,
        pipeline: &Registration,
        change: RowChange,
        rows: &[HeldRow],
        progress: &mut GapProgress,
    ) -> Result<u64, Failure> {
        let Some(seen_reason) = rows.first().map(|row| row.reason) else { return Ok(0) };
        let sql = self.0.sql;
        let mut transaction = OpenTransaction::begin(self.0.session).await?;
        let store = &mut GuardStore { session: transaction.session(), sql };
        let now = pipeline.lock_and_check(store, sql.exclusive_lock).await?.now;
        let page = row_changes::Page { pipeline, change, seen_reason, now };
        let changed = page.update_selected(store, rows.iter().map(|row| row.row).collect()).await?;
        let positions = rows.iter().map(|row| (row.key.as_ref(), row.queue_position)).collect();
        let advanced = page.skip_gaps(store, positions, progress).await?;
        transaction.commit().await?;
        progress.extend(advanced);
        Ok(changed)
    }

    /// How many of a pipeline's records are waiting for an operator.
    pub async fn count_needing_operator(&mut self, pipeline: &str) -> Result<u64, Failure> {
        let GuardStore { session, sql } = &mut self.0;
        session.connect().await?;
        Ok(session.query_one(&sql.count_needing_operator, vec![pipeline.into()]).await?.integer()?)
    }

    pub async fn summary(&mut self, pipeline: &str) -> Result<HeldSummary, Failure> {
        let mut summary = HeldSummary::default();
        if !schema::has_tables(&mut self.0).await? {
            return Ok(summary);
        }
        let GuardStore { session, sql } = &mut self.0;
        let mut oldest_ids = Vec::new();
        for mut cells in
            session.query(sql.count_by_reason, vec![pipeline.into()]).await?.into_iter().map(Cells::new)
        {
            summary.counts.insert(cells.named(Reason::from_name)?, cells.integer()?);
            oldest_ids.push(RowId(cells.integer()?));
        }
        let ages = BulkSql::list(format!("SELECT {} - held_at FROM keylane_held WHERE id IN", sql.now), "");
        for row in session.for_rows(&ages, &[], id_rows(oldest_ids)).await? {
            summary.oldest = summary.oldest.max(age(Cells::new(row).integer()?));
        }
        Ok(summary)
    }

    /// The first bytes of each row's Kafka value.
    pub async fn previews(&mut self, rows: Vec<RowId>) -> Result<HashMap<RowId, Vec<u8>>, Failure> {
        self.0.session.connect().await?;
        let sql = BulkSql::list(
            format!(
                "SELECT id, SUBSTR(kafka_value, 1, {PREVIEW_BYTES}) FROM keylane_held
                 WHERE kafka_value IS NOT NULL AND id IN"
            ),
            "",
        );
        let mut previews = HashMap::new();
        for mut cells in self.0.session.for_rows(&sql, &[], id_rows(rows)).await?.into_iter().map(Cells::new)
        {
            previews.insert(RowId(cells.integer()?), cells.optional(Cells::bytes)?.unwrap_or_default());
        }
        Ok(previews)
    }

    /// Takes no locks.
    pub async fn key_state(&mut self, pipeline: &Registration, key: &Key) -> Result<KeyState, Failure> {
        let store = &mut self.0;
        store.session.connect().await?;
        let row = guard_rows::read(store, pipeline, key).await?;
        let counts =
            store.session.query(store.sql.count_by_state, vec![pipeline.epoch_id(), guard_key(key)]).await?;
        let mut held = HashMap::new();
        for mut cells in counts.into_iter().map(Cells::new) {
            held.insert(cells.named(State::from_name)?, cells.integer()?);
        }
        Ok(KeyState { row, held, now: store.now().await? })
    }
}

/// Reads the columns `sql::LISTED_ROW`, and then the store's clock.
fn read_row(mut cells: Cells, current_epoch_id: Option<&Value>) -> DbResult<HeldRow> {
    let row = RowId(cells.integer()?);
    let address = read_address(&mut cells)?;
    let key = cells.optional(Cells::bytes)?.map(|bytes| Key::from_bytes(&bytes));
    let reason = cells.named(Reason::from_name)?;
    let error = cells.text()?;
    let held_at: i64 = cells.integer()?;
    Ok(HeldRow {
        row,
        address,
        key,
        reason,
        error,
        held_at: Timestamp::from_millisecond(held_at).map_err(|_| damaged("time"))?,
        orphaned: Some(&Value::Integer(cells.integer()?)) != current_epoch_id,
        request: cells.optional(|cells| cells.named(Request::from_name))?,
        queue_position: cells.optional(Cells::integer)?.map(QueuePosition::from_column),
        age: age(cells.integer::<i64>()?.saturating_sub(held_at)),
    })
}

/// The number is negative if the store's clock was set back.
fn age(milliseconds: i64) -> Duration {
    Duration::from_millis(milliseconds.try_into().unwrap_or(0))
}
