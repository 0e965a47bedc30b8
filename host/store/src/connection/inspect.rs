//! What `keylane verify` reads in a transaction. None of it writes.

use std::collections::HashMap;

use keylane_core::guard::{Entry, GuardRow, Snapshot};
use keylane_core::verify::{ExpectedRow, StoredRow};
use keylane_core::{Failure, Key};

use super::Transaction;
use crate::error::DbError;
use crate::guard::Registration;

impl Transaction<'_> {
    /// Reads the guard rows of `keys`, without locking them.
    pub async fn read_rows(
        &mut self,
        pipeline: &Registration,
        keys: &[&Key],
    ) -> Result<HashMap<Key, GuardRow>, Failure> {
        self.batch.read_rows(self.open.session(), pipeline, keys).await
    }

    /// Locks the guard rows of `entries`, and reads their held rows. It works while the pipeline is paused.
    pub async fn lock_to_inspect(
        &mut self,
        pipeline: &Registration,
        entries: &[Entry],
    ) -> Result<Snapshot, Failure> {
        let mut snapshot = self.lock_rows(pipeline, entries).await?;
        self.batch.read_held_rows(self.open.session(), pipeline, entries, &mut snapshot).await?;
        Ok(snapshot)
    }

    /// The target's row under the key of each of `rows`, if it has one, and how that row differs.
    pub async fn find_rows(&mut self, rows: &[&ExpectedRow]) -> Result<Vec<Option<StoredRow>>, Failure> {
        self.target.find_rows(self.open.session(), rows).await.map_err(DbError::on_target)
    }

    /// How many rows a table of the target has.
    pub async fn count_rows(&mut self, table: &str) -> Result<u64, Failure> {
        self.target.count_rows(self.open.session(), table).await.map_err(DbError::on_target)
    }
}
