//! Carries a pipeline's highest fence from one epoch to the next, as the floor of its new fences.
//!
//! Finding that fence means reading all guard rows, which takes too long for the transaction that ends the epoch. So
//! that transaction only notes the epoch in `keylane_controls`. Until [`raise`] has replaced the note with the floor,
//! no new epoch of the pipeline starts, and the old epoch's rows stay. Whoever needs either one raises the floor.

use keylane_core::guard::Epoch;
use keylane_core::sql::{Row, Value};

use super::registration::epoch_id;
use super::{GuardStore, guard_scan};
use crate::error::DbResult;
use crate::session::Cells;

/// For the transaction that deletes the pipeline's row, before it does. The pipeline must have a control.
pub(super) async fn note_ending_epoch(
    store: &mut GuardStore<'_>,
    name: &str,
    locking_clause: &str,
) -> DbResult<()> {
    let select = format!("SELECT epoch FROM keylane_pipelines WHERE name = ? {locking_clause}");
    let row = store.session.query_row(&select, vec![name.into()]).await?;
    // A reset must also work on a row that can't be read.
    let Some(Ok(epoch)) = row.map(|mut cells| cells.array()) else { return Ok(()) };
    let update = "UPDATE keylane_controls SET ended_epoch_id = ? WHERE pipeline = ?";
    store.session.call(update, vec![epoch_id(Epoch(epoch)).into(), name.into()]).await.map(drop)
}

/// The id of the pipeline's ended epoch, if the floor does not yet include its fences.
pub(super) async fn noted_epoch(store: &mut GuardStore<'_>, name: &str) -> DbResult<Option<i64>> {
    let select =
        "SELECT ended_epoch_id FROM keylane_controls WHERE pipeline = ? AND ended_epoch_id IS NOT NULL";
    store.session.query_row(select, vec![name.into()]).await?.map(|mut cells| cells.integer()).transpose()
}

/// Several may do this at once. The first to finish has seen all rows, since they are deleted only after that.
pub(super) async fn raise(store: &mut GuardStore<'_>, ended_epoch_id: i64) -> DbResult<()> {
    let highest = guard_scan::highest_fence(store, ended_epoch_id.into()).await?;
    let highest = Value::Integer(highest.0.cast_signed());
    let update = "UPDATE keylane_controls
                  SET fence_floor = CASE WHEN fence_floor < ? THEN ? ELSE fence_floor END, ended_epoch_id = NULL
                  WHERE ended_epoch_id = ?";
    store.session.call(update, vec![highest.clone(), highest, ended_epoch_id.into()]).await.map(drop)
}

/// Raises the floors of all pipelines that have a noted epoch.
pub(super) async fn raise_all(store: &mut GuardStore<'_>) -> DbResult<()> {
    let select = "SELECT ended_epoch_id FROM keylane_controls WHERE ended_epoch_id IS NOT NULL";
    for row in store.session.query(select, Row::new()).await? {
        raise(store, Cells::new(row).integer()?).await?;
    }
    Ok(())
}
