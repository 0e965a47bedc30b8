//! `guard forget`: finds the guard rows that have wrong versions, and rewrites them.

use keylane_core::contract::Mode;
use keylane_core::guard::forget::ForgetRule;
use keylane_core::guard::held::StoredHeldRow;
use keylane_core::guard::{AppliedVersion, GuardRow, Writes};
use keylane_core::sql::Value;
use keylane_core::{Failure, Key};

use super::guard_rows::{self, guard_key, key_rows};
use super::held_columns::read_stored_row;
use super::sql::STORED_ROW;
use super::{GuardStore, Registration, held_writes, packed, table_claims};
use crate::error::DbResult;
use crate::session::{Cells, OpenTransaction};

const PAGE_ROWS: usize = 4_096;

pub struct Forgetting<'a>(pub(crate) GuardStore<'a>);

impl Forgetting<'_> {
    /// Reads one guard row without locking it.
    pub async fn row(&mut self, pipeline: &Registration, key: &Key) -> Result<Option<GuardRow>, Failure> {
        self.0.session.connect().await?;
        Ok(guard_rows::read(&mut self.0, pipeline, key).await?)
    }

    /// The next guard rows of records, in key order, without locks. A long key comes in the short form that the store indexes.
    pub async fn rows_after(
        &mut self,
        pipeline: &Registration,
        previous: Option<&Key>,
    ) -> Result<Vec<(Key, GuardRow)>, Failure> {
        self.0.session.connect().await?;
        let comparison = if previous.is_some() { ">" } else { ">=" };
        let sql = format!(
            "SELECT guard_key, version, details FROM keylane_guard WHERE epoch_id = ? AND guard_key {comparison} ? \
             AND guard_key NOT BETWEEN ? AND ? ORDER BY guard_key LIMIT {PAGE_ROWS}"
        );
        let start = previous.map_or(Value::Bytes(Vec::new()), guard_key);
        let [first_claim, last_claim] = table_claims::key_range();
        let rows =
            self.0.session.query(&sql, vec![pipeline.epoch_id(), start, first_claim, last_claim]).await?;
        let read = |mut cells: Cells| Ok((Key::from_bytes(&cells.bytes()?), packed::read(&mut cells)?));
        let mut rows: Vec<(Key, GuardRow)> =
            rows.into_iter().map(Cells::new).map(read).collect::<DbResult<_>>()?;
        // A record that seems pending may have been confirmed by its ticket.
        let pending = rows.iter().filter(|(_, row)| row.pending.is_some());
        let keys: Vec<&Key> = pending.map(|(key, _)| key).collect();
        let mut current = guard_rows::read_many(&mut self.0, pipeline, &keys).await?;
        for (key, row) in &mut rows {
            if let Some(current) = current.remove(key) {
                *row = current;
            }
        }
        Ok(rows)
    }

    /// Makes `keys`, which are sorted, forget the versions that a saved `rule` covers. It is one transaction.
    pub async fn forget(
        &mut self,
        pipeline: &Registration,
        rule: &ForgetRule,
        keys: &[Key],
    ) -> Result<(), Failure> {
        let sql = self.0.sql;
        let mode = pipeline.mode()?;
        let mut transaction = OpenTransaction::begin(self.0.session).await?;
        let store = &mut GuardStore { session: transaction.session(), sql };
        let now = pipeline.lock_and_check(store, sql.shared_lock).await?.now;
        let mut rows = guard_rows::lock(store, pipeline, &keys.iter().collect::<Vec<_>>()).await?;
        let mut writes = Writes { now, ..Writes::default() };
        for key in keys {
            let (receipts, held) = match mode {
                Mode::Every => (
                    forget_receipts(store, pipeline, rule, key).await?,
                    unqueued_rows(store, pipeline, key).await?,
                ),
                Mode::Latest | Mode::Sequence => Default::default(),
            };
            let row = rows.remove(key);
            let list = if row.is_some() { &mut writes.guard_updates } else { &mut writes.guard_inserts };
            let (row, queued) = rule.forget(key, row.unwrap_or_default(), receipts, &held, mode);
            list.push((key.clone(), row));
            writes.held_updates.extend(queued);
        }
        guard_rows::insert(store, pipeline, &writes.guard_inserts).await?;
        guard_rows::replace(store, pipeline, &writes.guard_updates).await?;
        held_writes::write(store, pipeline, &writes).await?;
        let queues =
            key_rows(writes.guard_updates.iter().filter(|(_, row)| row.has_queue).map(|(key, _)| key));
        store.session.for_rows(&sql.make_queues_due, &[now.into(), pipeline.epoch_id()], queues).await?;
        Ok(transaction.commit().await?)
    }
}

async fn unqueued_rows(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    key: &Key,
) -> DbResult<Vec<StoredHeldRow>> {
    let sql = format!(
        "SELECT {STORED_ROW} FROM keylane_held WHERE epoch_id = ? AND guard_key = ? AND turn IS NULL"
    );
    let rows = store.session.query(&sql, vec![pipeline.epoch_id(), guard_key(key)]).await?;
    rows.into_iter().map(|row| read_stored_row(&mut Cells::new(row))).collect()
}

/// Deletes the key's receipts that have a wrong version, which would make later events stale once they are pruned.
/// Returns the versions of the other receipts.
async fn forget_receipts(
    store: &mut GuardStore<'_>,
    pipeline: &Registration,
    rule: &ForgetRule,
    key: &Key,
) -> DbResult<Vec<AppliedVersion>> {
    let sql = "SELECT receipt, version, details FROM keylane_receipts \
               WHERE epoch_id = ? AND guard_key = ? AND version IS NOT NULL";
    let mut right = Vec::new();
    let mut wrong = Vec::new();
    for row in store.session.query(sql, vec![pipeline.epoch_id(), guard_key(key)]).await? {
        let mut cells = Cells::new(row);
        let receipt = Value::Bytes(cells.bytes()?);
        match packed::read(&mut cells)?.applied {
            Some(applied) if rule.covers_applied(key, &applied) => {
                wrong.push(vec![pipeline.epoch_id(), guard_key(key), receipt]);
            }
            applied => right.extend(applied),
        }
    }
    store.session.for_rows(&store.sql.delete_receipts, &[], wrong).await?;
    Ok(right)
}
