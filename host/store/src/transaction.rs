//! One transaction: the guard's reads and writes, then the plugin's requests, then one commit.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use keylane_core::batch::Entry;
use keylane_core::guard::{Snapshot, Writes};
use keylane_core::held::HeldId;
use keylane_core::sql::Table;
use keylane_core::{Failure, Key, Message};

use crate::error::DbError;
use crate::{Connection, Registration, guard_rows, held};

/// Dropping it closes the connection, which rolls it back.
pub struct Transaction<'a> {
    pub(crate) connection: &'a mut Connection,
    /// The tables that the plugin has used, as they then were.
    pub(crate) shapes: HashMap<String, Arc<Table>>,
    open: bool,
}

impl Connection {
    pub async fn begin(&mut self) -> Result<Transaction<'_>, Failure> {
        self.start(self.dialect().begin()).await?;
        Ok(Transaction { connection: self, shapes: HashMap::new(), open: true })
    }
}

impl Transaction<'_> {
    /// Checks the epoch, locks the guard rows of `entries` in key order, and reads what the guard needs.
    pub async fn lock(&mut self, pipeline: &Registration, entries: &[Entry]) -> Result<Snapshot, Failure> {
        self.check_epoch(pipeline).await?;
        let mut keys: Vec<&Key> = entries.iter().filter_map(|entry| entry.record.lane()).collect();
        keys.sort_unstable();
        keys.dedup();
        let rows = guard_rows::lock(self.connection, pipeline, &keys).await?;

        keys.retain(|key| rows.get(key).is_some_and(|row| row.has_failed));
        let failed = held::failed(self.connection, pipeline, &keys).await?;

        let messages: Vec<&Message> = entries.iter().map(|entry| &*entry.record.message).collect();
        let (held, earlier): (Vec<_>, Vec<_>) = held::among(self.connection, pipeline, &messages)
            .await?
            .into_iter()
            .partition(|(_, current)| *current);
        if !earlier.is_empty() {
            // What an earlier epoch held is about to be judged again, and this verdict replaces that one.
            let ours: HashSet<HeldId> = entries.iter().map(|entry| HeldId::of(&entry.record)).collect();
            let replaced: Vec<HeldId> =
                earlier.into_iter().map(|(id, _)| id).filter(|id| ours.contains(id)).collect();
            held::remove(self.connection, pipeline, &replaced).await?;
        }
        Ok(Snapshot { rows, failed, held: held.into_iter().map(|(id, _)| id).collect() })
    }

    /// The shared lock makes `guard reset` wait for this transaction.
    async fn check_epoch(&mut self, pipeline: &Registration) -> Result<(), Failure> {
        let lock = self.connection.dialect().mysql_only("LOCK IN SHARE MODE");
        let sql = format!("SELECT 1 FROM keylane_pipelines WHERE name = ? AND epoch = ? {lock}");
        let parameters = vec![pipeline.name.as_str().into(), pipeline.epoch.0.as_slice().into()];
        if self.connection.query(&sql, parameters).await?.is_empty() {
            return Err(Failure::Fatal(
                "the guard was reset, or the store replaced; start the pipeline again".into(),
            ));
        }
        Ok(())
    }

    /// Writes the guard's verdicts. Once this has succeeded, no other writer can touch these keys.
    pub async fn write(&mut self, pipeline: &Registration, writes: &Writes) -> Result<(), Failure> {
        guard_rows::create(self.connection, pipeline, &writes.created).await?;
        guard_rows::change(self.connection, pipeline, &writes.changed).await?;
        held::hold(self.connection, pipeline, &writes.holds).await?;
        Ok(held::release(self.connection, pipeline, &writes.released).await?)
    }

    /// After an error the commit may or may not have happened. Running the batch again is safe either way.
    pub async fn commit(mut self) -> Result<(), Failure> {
        // Only the plugin's rows can break a constraint that is deferred until now.
        self.connection.script("COMMIT").await.map_err(DbError::on_target)?;
        self.open = false;
        Ok(())
    }

    pub async fn rollback(mut self) {
        self.open = self.connection.script("ROLLBACK").await.is_err();
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.open {
            self.connection.close();
        }
    }
}
