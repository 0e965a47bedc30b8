//! Reads the guard's state for `keylane verify`. Nothing here writes.

use std::collections::HashMap;

use keylane_core::guard::{Entry, GuardRow, Snapshot};
use keylane_core::{Failure, Key};

use super::held_columns::read_stored_row;
use super::{Batch, GuardStore, Registration, Seeds, guard_rows, held_reads};
use crate::session::{Cells, Session};

impl Batch<'_> {
    /// Reads the guard rows that exist, without locking them.
    pub async fn read_rows(
        &self,
        session: &mut Session,
        pipeline: &Registration,
        keys: &[&Key],
    ) -> Result<HashMap<Key, GuardRow>, Failure> {
        Ok(guard_rows::read_many(&mut GuardStore { session, sql: self.sql }, pipeline, keys).await?)
    }

    /// Adds the held rows to a snapshot. Unlike [`Batch::lock`], it includes the rows of earlier epochs, and deletes
    /// none of them.
    pub async fn read_held_rows(
        &self,
        session: &mut Session,
        pipeline: &Registration,
        entries: &[Entry],
        snapshot: &mut Snapshot,
    ) -> Result<(), Failure> {
        let store = &mut GuardStore { session, sql: self.sql };
        for mut cells in held_reads::read_offsets(store, pipeline, entries).await?.into_iter().map(Cells::new)
        {
            let _is_of_this_epoch = cells.flag()?;
            snapshot.held.push(read_stored_row(&mut cells)?);
        }
        Ok(held_reads::of_keys(store, pipeline, entries, snapshot, pipeline.mode()?).await?)
    }
}

impl Seeds<'_> {
    /// Whether `guard seed` has run for the pipeline.
    pub async fn exists(&mut self, pipeline: &Registration) -> Result<bool, Failure> {
        self.0.session.connect().await?;
        let sql = "SELECT 1 FROM keylane_seeds WHERE name = ?";
        Ok(self.0.session.query_row(sql, vec![pipeline.name.as_str().into()]).await?.is_some())
    }
}
