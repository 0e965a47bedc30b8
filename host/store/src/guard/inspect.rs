//! Reads the guard's state for `keylane verify`. Nothing here writes.

use std::collections::HashMap;

use keylane_core::guard::{Entry, GuardRow, Snapshot};
use keylane_core::{Failure, Key};

use super::guard_rows::{key_rows, with_keys};
use super::held_columns::read_stored_row;
use super::{Batch, GuardStore, Registration, Seeds, held_reads, packed};
use crate::session::{Cells, Session};

impl Batch<'_> {
    /// Reads the guard rows that exist, without locking them.
    pub async fn read_rows(
        &self,
        session: &mut Session,
        pipeline: &Registration,
        keys: &[&Key],
    ) -> Result<HashMap<Key, GuardRow>, Failure> {
        let wanted = key_rows(keys.iter().copied());
        let rows = session.for_rows(&self.sql.read_guard_rows, &[pipeline.epoch_id()], wanted).await?;
        let mut found = HashMap::new();
        for (key, mut cells) in with_keys(rows, keys.iter().copied())? {
            found.insert(key, packed::read(&mut cells)?);
        }
        Ok(found)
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
