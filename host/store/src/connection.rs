//! Joins the guard's store and the plugin's target on one database session, so that both commit together.

mod attempts;
mod inspect;
mod tables;

use std::time::Duration;

use keylane_core::Failure;
use keylane_core::guard::{Entry, Snapshot, Writes};
use keylane_core::sql::{Reply, Request, Row};

use crate::address::Address;
use crate::database::Database;
use crate::ddl::{DdlSql, DdlState};
use crate::error::DbError;
use crate::guard::{
    Batch, Checked, Controls, Cursor, DueRows, Forgetting, GuardStore, HeldRows, Instances, NewKeys, Offsets,
    Pipelines, Receipts, Registration, RuleCache, Schema, SeedSource, Seeds,
};
use crate::session::{Access, OpenTransaction, Session};
use crate::target::{ShapeCache, Target};

/// A connection to the store. It opens on first use, and again after it was lost.
pub struct Connection {
    database: &'static Database,
    session: Session,
    new_keys: NewKeys,
    rules: RuleCache,
    shapes: ShapeCache,
    ddl: DdlState,
}

impl Connection {
    /// `call_timeout` is the longest that a plugin keeps a transaction waiting. The database drops a
    /// connection that is silent for much longer, which frees the locks of a frozen instance.
    pub fn new(address: Address, access: Access, call_timeout: Duration) -> Self {
        let Address { database, endpoint } = address;
        Self {
            database,
            session: Session::new(endpoint, database.dialect, access, call_timeout),
            new_keys: NewKeys::default(),
            rules: RuleCache::default(),
            shapes: ShapeCache::default(),
            ddl: DdlState::default(),
        }
    }

    pub async fn begin(&mut self) -> Result<Transaction<'_>, Failure> {
        self.begin_with(self.database.dialect.begin_writing).await
    }

    /// Begins a transaction that blocks no writer, even in a database that allows only one writer.
    pub async fn begin_reading(&mut self) -> Result<Transaction<'_>, Failure> {
        self.begin_with("BEGIN").await
    }

    async fn begin_with(&mut self, statement: &str) -> Result<Transaction<'_>, Failure> {
        Ok(Transaction {
            open: OpenTransaction::begin_with(&mut self.session, statement).await?,
            batch: Batch::new(self.database.guard, &mut self.new_keys, &mut self.rules),
            target: Target::new(self.database.target, &mut self.shapes),
            ddl: &mut self.ddl,
            ddl_sql: self.database.ddl,
        })
    }

    /// Reads the rows of a user's table that follow `cursor`, and returns them with the next cursor. Each row has
    /// the key's columns and then the version's. It takes no row locks.
    pub async fn seed_page(
        &mut self,
        source: &SeedSource,
        cursor: &Cursor,
    ) -> Result<(Vec<Row>, Cursor), Failure> {
        let SeedSource { table, key, version } = source;
        let mut target = Target::new(self.database.target, &mut self.shapes);
        Ok(target.read_page(&mut self.session, table, key, version, cursor).await?)
    }

    pub fn schema(&mut self) -> Schema<'_> {
        Schema(self.guard_store())
    }

    pub fn pipelines(&mut self) -> Pipelines<'_> {
        Pipelines(self.guard_store())
    }

    pub fn controls(&mut self) -> Controls<'_> {
        Controls(self.guard_store())
    }

    pub fn instances(&mut self) -> Instances<'_> {
        Instances(self.guard_store())
    }

    pub fn held_rows(&mut self) -> HeldRows<'_> {
        HeldRows(self.guard_store())
    }

    pub fn due_rows(&mut self) -> DueRows<'_> {
        DueRows(self.guard_store())
    }

    pub fn receipts(&mut self) -> Receipts<'_> {
        Receipts(self.guard_store())
    }

    pub fn offsets(&mut self) -> Offsets<'_> {
        Offsets(self.guard_store())
    }

    pub fn seeds(&mut self) -> Seeds<'_> {
        Seeds(self.guard_store())
    }

    pub fn forgetting(&mut self) -> Forgetting<'_> {
        Forgetting(self.guard_store())
    }

    fn guard_store(&mut self) -> GuardStore<'_> {
        GuardStore { session: &mut self.session, sql: self.database.guard }
    }
}

/// One batch's transaction: the guard's reads and writes, then the plugin's requests, then one commit.
/// Dropping it closes the connection, which rolls it back.
pub struct Transaction<'a> {
    open: OpenTransaction<'a>,
    batch: Batch<'a>,
    target: Target<'a>,
    ddl: &'a mut DdlState,
    ddl_sql: &'static dyn DdlSql,
}

impl Transaction<'_> {
    /// Checks the epoch, locks the guard rows of `entries` in key order, and reads all that the guard needs.
    pub async fn lock(&mut self, pipeline: &Registration, entries: &[Entry]) -> Result<Snapshot, Failure> {
        self.batch.lock(self.open.session(), pipeline, entries).await
    }

    /// What [`lock`](Self::lock) or [`lock_rows`](Self::lock_rows) has read of the pipeline.
    pub fn checked(&self) -> Checked {
        self.batch.checked
    }

    /// Like [`lock`](Self::lock), but reads no held rows and no receipts. It is for repairs, so it ignores a pause.
    pub async fn lock_rows(
        &mut self,
        pipeline: &Registration,
        entries: &[Entry],
    ) -> Result<Snapshot, Failure> {
        self.batch.lock_rows(self.open.session(), pipeline, entries).await
    }

    /// Saves the guard's writes. Once this has succeeded, no other writer can touch the batch's keys.
    pub async fn write(&mut self, pipeline: &Registration, writes: &Writes) -> Result<(), Failure> {
        Ok(self.batch.write(self.open.session(), pipeline, writes).await?)
    }

    /// Answers a request of the plugin. After an error, the transaction or the attempt must be undone.
    pub async fn serve(&mut self, request: Request) -> Result<Reply, Failure> {
        match request {
            Request::Claim { table, source } => {
                Ok(self.batch.claim(self.open.session(), &table, source).await?)
            }
            Request::EnsureTables(wanted) => {
                self.ddl.check(self.ddl_sql, self.open.session(), &mut self.target, wanted).await
            }
            request => self.target.serve(self.open.session(), request).await,
        }
    }

    /// After an error, the commit may or may not have happened. Running the batch again is safe in both cases.
    pub async fn commit(mut self) -> Result<(), Failure> {
        self.ddl.committed();
        self.batch.before_commit(self.open.session()).await?;
        // Only the plugin's rows can violate a constraint that is checked at commit.
        self.open.commit().await.map_err(DbError::on_target)
    }

    pub async fn rollback(self) {
        self.open.rollback().await;
    }
}
