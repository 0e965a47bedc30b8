//! The two steps of `guard reset`: end the epoch, then delete its rows.

use keylane_core::guard::Epoch;
use keylane_core::sql::Row;

use super::registration::{epoch_id, start_locking};
use super::{GuardStore, controls, fence_floor, migration, offsets, pipelines, schema, tickets};
use crate::error::DbResult;
use crate::session::{Cells, OpenTransaction, Session};

/// The writes that come before an epoch ends. They do no harm if the epoch then goes on.
pub(super) async fn prepare(store: &mut GuardStore<'_>, name: &str) -> DbResult<()> {
    let format = migration::create_tables(store).await?;
    // A reset must also work on a row that can't be read. That pipeline's history then counts as unknown.
    if schema::oldest_format(store).await? < format
        && let Ok(Some(pipeline)) = pipelines::find(store, name).await
        && pipeline.is_current()
    {
        offsets::keep_history_known(store, &pipeline).await?;
    }
    store.session.call(store.sql.reset.record_reset, vec![name.into()]).await.map(drop)
}

/// Waits for the pipeline's running transactions. Its later transactions fail their check of the epoch.
pub(super) async fn end_epoch(store: &mut GuardStore<'_>, name: &str) -> DbResult<()> {
    let sql = store.sql;
    let may_have_fences = schema::is_current(store).await?;
    if may_have_fences {
        controls::insert_if_missing(store, name).await?;
    }
    let mut transaction = OpenTransaction::begin(store.session).await?;
    let store = &mut GuardStore { session: transaction.session(), sql };
    let locking_clause = start_locking(store, name, sql.exclusive_lock).await?;
    if may_have_fences {
        fence_floor::note_ending_epoch(store, name, locking_clause).await?;
    }
    delete_pipeline(store, name).await?;
    transaction.commit().await
}

pub(super) async fn delete_pipeline(store: &mut GuardStore<'_>, name: &str) -> DbResult<()> {
    store.session.call("DELETE FROM keylane_pipelines WHERE name = ?", vec![name.into()]).await.map(drop)
}

/// Clears the rows of every epoch that has ended, including rows that an interrupted reset left behind.
/// Returns how many guard rows it deleted.
pub(super) async fn clear_ended_epochs(store: &mut GuardStore<'_>) -> DbResult<u64> {
    // The current epochs are read last, so that an epoch which starts in between is not taken to have ended.
    let mut used = epoch_ids(store.session, "keylane_guard").await?;
    used.extend(epoch_ids(store.session, "keylane_held").await?);
    let mut current = Vec::new();
    for row in store.session.query("SELECT epoch FROM keylane_pipelines", Row::new()).await? {
        current.push(epoch_id(Epoch(Cells::new(row).array()?)));
    }
    // Each epoch that has ended by now is either in its pipeline's floor or noted.
    used.retain(|id| !current.contains(id));
    if schema::is_current(store).await? {
        fence_floor::raise_all(store).await?;
        for ended in &used {
            tickets::delete_all(store, *ended).await?;
        }
    }
    let GuardStore { session, sql } = store;
    let mut deleted = 0;
    for ended in used {
        repeat(session, &sql.reset.delete_closed_rows, ended).await?;
        repeat(session, &sql.reset.orphan_rows, ended).await?;
        repeat(session, &sql.reset.delete_receipts, ended).await?;
        deleted += repeat(session, &sql.reset.delete_guard_rows, ended).await?;
    }
    Ok(deleted)
}

/// Finds the distinct ids one at a time, because SELECT DISTINCT reads the whole table in some databases.
async fn epoch_ids(session: &mut Session, table: &str) -> DbResult<Vec<i64>> {
    let sql = format!("SELECT MIN(epoch_id) FROM {table} WHERE epoch_id >= ?");
    let mut ids = Vec::new();
    let mut next = Some(i64::MIN);
    while let Some(lowest) = next
        && let Some(id) =
            session.query_one(&sql, vec![lowest.into()]).await?.optional(Cells::integer::<i64>)?
    {
        ids.push(id);
        next = id.checked_add(1);
    }
    Ok(ids)
}

/// Runs `sql` until it matches no row, each time in its own transaction. Returns how many rows it matched in all.
async fn repeat(session: &mut Session, sql: &str, epoch_id: i64) -> DbResult<u64> {
    let mut total = 0;
    loop {
        match session.call(sql, vec![epoch_id.into()]).await?.matched {
            0 => return Ok(total),
            matched => total += matched,
        }
    }
}
