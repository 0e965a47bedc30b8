//! One transaction: the guard's reads and writes, then the plugin's requests, then one commit.

use std::collections::HashMap;
use std::sync::Arc;

use keylane_core::contract::Mode;
use keylane_core::guard::{Entry, Snapshot, Writes};
use keylane_core::sql::Table;
use keylane_core::{Cause, Failure, Key};

use crate::cells::Cells;
use crate::dialect::Dialect;
use crate::error::{DbError, DbResult, Kind};
use crate::migration::check_format;
use crate::{Connection, Registration, guard_rows, held, receipts};

/// Dropping it closes the connection, which rolls it back.
pub struct Transaction<'a> {
    pub(crate) connection: &'a mut Connection,
    /// The tables that the plugin has used, as they then were.
    pub(crate) shapes: HashMap<String, Arc<Table>>,
    /// How many keys it has taken for new, without looking.
    guessed: Option<usize>,
    open: bool,
}

/// How a transaction holds its pipeline's row. Batches share it, and an operator's command has it alone.
#[derive(Clone, Copy)]
pub(crate) enum Share {
    Shared,
    Alone,
}

impl Connection {
    pub async fn begin(&mut self) -> Result<Transaction<'_>, Failure> {
        self.begin_with(self.dialect().begin()).await
    }

    /// It keeps no writer waiting, as [`Connection::begin`] does on SQLite.
    pub async fn begin_reading(&mut self) -> Result<Transaction<'_>, Failure> {
        self.begin_with("BEGIN").await
    }

    async fn begin_with(&mut self, sql: &str) -> Result<Transaction<'_>, Failure> {
        self.start(sql).await?;
        Ok(Transaction { connection: self, shapes: HashMap::new(), guessed: None, open: true })
    }
}

impl Transaction<'_> {
    /// Checks the epoch, locks the guard rows of `entries` in key order, and reads what the guard needs.
    pub async fn lock(&mut self, pipeline: &Registration, entries: &[Entry]) -> Result<Snapshot, Failure> {
        let (mut snapshot, mode) = (Snapshot::default(), pipeline.mode()?);
        if self.connection.new_keys.are_likely() && !entries.iter().any(Entry::has_row) {
            snapshot.now = self.check_epoch(pipeline, Share::Shared).await?;
            self.guessed = Some(sorted_keys(entries).len());
        } else {
            snapshot = self.lock_rows(pipeline, entries).await?;
        }
        snapshot.held = held::snapshot::at_places(self.connection, pipeline, entries).await?;
        snapshot.queued =
            held::snapshot::of_keys(self.connection, pipeline, entries, &snapshot.rows, mode).await?;
        if mode == Mode::Every {
            receipts::read(self.connection, pipeline, entries, &mut snapshot).await?;
        }
        Ok(snapshot)
    }

    /// The same, but it reads only the guard rows.
    pub async fn lock_rows(
        &mut self,
        pipeline: &Registration,
        entries: &[Entry],
    ) -> Result<Snapshot, Failure> {
        let (now, keys) = (self.check_epoch(pipeline, Share::Shared).await?, sorted_keys(entries));
        let rows = guard_rows::lock(self.connection, pipeline, &keys).await?;
        self.connection.new_keys.note_read(keys.len(), rows.len());
        Ok(Snapshot { now, rows, ..Snapshot::default() })
    }

    /// Returns the words with which the pipeline's row must then be read, if that is what takes the lock.
    /// In PostgreSQL those who share a row's lock go past whoever waits to have it alone, so a lock
    /// that has a fair queue stands for it.
    pub(crate) async fn lock_pipeline(&mut self, name: &str, share: Share) -> DbResult<&'static str> {
        let function = match (self.connection.dialect(), share) {
            (Dialect::Sqlite, _) => return Ok(""),
            (Dialect::Mysql, Share::Shared) => return Ok("LOCK IN SHARE MODE"),
            (Dialect::Mysql, Share::Alone) => return Ok("FOR UPDATE"),
            (Dialect::Postgres, Share::Shared) => "pg_advisory_xact_lock_shared",
            (Dialect::Postgres, Share::Alone) => "pg_advisory_xact_lock",
        };
        let sql = format!("SELECT {function}(hashtextextended(?, 'keylane_pipelines'::regclass::bigint))");
        self.connection.call(&sql, vec![name.into()]).await.map(|_| "")
    }

    /// Also checks that this release may still write. Returns the store's clock.
    pub(crate) async fn check_epoch(
        &mut self,
        pipeline: &Registration,
        share: Share,
    ) -> Result<i64, Failure> {
        let (now, lock) = (self.connection.dialect().now(), self.lock_pipeline(&pipeline.name, share).await?);
        let (min_writer, epoch) =
            if pipeline.is_migrated { ("min_writer", "real_epoch") } else { ("1", "epoch") };
        let sql = format!(
            "SELECT {min_writer}, {now} FROM keylane_pipelines WHERE name = ? AND {epoch} = ? {lock}"
        );
        let parameters = vec![pipeline.name.as_str().into(), pipeline.epoch.0.as_slice().into()];
        let Some(mut cells) = self.connection.query(&sql, parameters).await?.pop().map(Cells::new) else {
            return Err(match pipeline.is_migrated {
                true => Failure::new(Cause::EpochChanged, "the guard was reset, or the store replaced"),
                false => Failure::new(Cause::StoreMigrated, "the store was migrated, or the guard was reset"),
            });
        };
        check_format(cells.integer()?)?;
        Ok(cells.integer()?)
    }

    /// Writes the guard's verdicts. Once this has succeeded, no other writer can touch these keys.
    pub async fn write(&mut self, pipeline: &Registration, writes: &Writes) -> Result<(), Failure> {
        let created = match self.guessed {
            Some(keys) if keys != writes.created.len() => {
                Err(Kind::Duplicate.error("a key may have a guard row"))
            }
            _ => guard_rows::create(self.connection, pipeline, &writes.created).await,
        };
        if self.guessed.is_some() && created.is_err() {
            self.connection.new_keys.note_wrong_guess();
        }
        created?;
        guard_rows::change(self.connection, pipeline, &writes.changed).await?;
        held::write::all(self.connection, pipeline, writes).await?;
        Ok(receipts::write(self.connection, pipeline, &writes.receipts, writes.now).await?)
    }

    /// After an error the commit may or may not have happened. Running the batch again is safe either way.
    pub async fn commit(mut self) -> Result<(), Failure> {
        // Only the plugin's rows can break a constraint that is deferred until now.
        self.connection.script(self.connection.dialect().commit()).await.map_err(DbError::on_target)?;
        self.open = false;
        Ok(())
    }

    pub async fn rollback(mut self) {
        self.open = self.connection.script("ROLLBACK").await.is_err();
    }
}

fn sorted_keys(entries: &[Entry]) -> Vec<&Key> {
    let mut keys: Vec<&Key> = entries.iter().filter_map(|entry| entry.record.lane()).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.open {
            self.connection.close();
        }
    }
}
