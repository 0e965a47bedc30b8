//! Reads which format keylane's tables have.

use keylane_core::sql::Row;

use super::{GuardStore, privileges};
use crate::error::{DbResult, Kind};
use crate::session::Cells;

/// The version of keylane's tables, and of every encoding in their columns.
pub const FORMAT: i64 = 2;

/// The column of `keylane_pipelines` that the migration adds after all other columns and tables.
pub(super) const LAST_ADDED_COLUMN: &str = "rules_revision";

/// The last column of `keylane_controls`.
pub(super) const LAST_CONTROL_COLUMN: &str = "ended_epoch_id";

/// Whether a store that has the current format also has all of its tables and columns.
pub(super) async fn is_complete(store: &mut GuardStore<'_>) -> DbResult<bool> {
    let columns = privileges::column_names(store, "keylane_pipelines").await?;
    if !columns.iter().any(|name| name == LAST_ADDED_COLUMN) {
        return Ok(false);
    }
    // The table exists by now. If its columns are hidden from the user, the first read of it names the missing grant.
    let columns = privileges::column_names(store, "keylane_controls").await?;
    Ok(columns.is_empty() || columns.iter().any(|name| name == LAST_CONTROL_COLUMN))
}

/// Whether the store has the current format, with all of its tables and columns.
pub(super) async fn is_current(store: &mut GuardStore<'_>) -> DbResult<bool> {
    Ok(format(store).await? == Some(FORMAT) && is_complete(store).await?)
}

/// The store's format, or `None` if keylane's tables don't exist. Fails if a later release has migrated the store.
pub(super) async fn format(store: &mut GuardStore<'_>) -> DbResult<Option<i64>> {
    store.session.connect().await?;
    let row = match privileges::query_row(store, "SELECT MAX(version) FROM keylane_schema", Row::new()).await
    {
        Err(error) if error.kind == Kind::NoTable => return Ok(None),
        row => row?,
    };
    let format = row.unwrap_or_default().optional(Cells::integer)?;
    format.map(check_format).transpose()?;
    Ok(format)
}

/// The format in which the store was created. The store must have keylane's tables.
pub(super) async fn oldest_format(store: &mut GuardStore<'_>) -> DbResult<i64> {
    store.session.query_one("SELECT MIN(version) FROM keylane_schema", Row::new()).await?.integer()
}

pub(super) async fn has_tables(store: &mut GuardStore<'_>) -> DbResult<bool> {
    Ok(format(store).await?.is_some())
}

/// Fails if only a later release knows the `required` format.
pub(super) fn check_format(required: i64) -> DbResult<()> {
    if required <= FORMAT {
        return Ok(());
    }
    Err(Kind::Setup.error(format!(
        "the store's tables are from a later release: they are at version {required}, and this keylane \
         knows only versions up to {FORMAT}; upgrade keylane"
    )))
}
