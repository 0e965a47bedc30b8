//! A registered pipeline, and the check that begins each of its transactions.

use keylane_core::contract::{Mode, StoredContract};
use keylane_core::guard::Epoch;
use keylane_core::sql::Value;
use keylane_core::{Cause, Failure};

use super::GuardStore;
use super::schema::check_format;
use super::sql::PipelineLock;
use crate::error::DbResult;
use crate::session::damaged;

/// A pipeline's row in `keylane_pipelines`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Registration {
    pub name: String,
    pub epoch: Epoch,
    pub contract: StoredContract,
    /// Whether the row is in format 2. Commands other than `run` also work on a row in format 1.
    pub(super) is_migrated: bool,
}

impl Registration {
    pub fn mode(&self) -> Result<Mode, Failure> {
        Ok(Mode::from_name(&self.contract.mode).ok_or_else(|| damaged("contract"))?)
    }

    pub(super) fn epoch_id(&self) -> Value {
        epoch_id(self.epoch).into()
    }

    /// Takes `lock`, and checks that the epoch has not ended and that this release may still write.
    /// Returns the store's clock.
    pub(super) async fn lock_and_check(
        &self,
        store: &mut GuardStore<'_>,
        lock: PipelineLock,
    ) -> Result<i64, Failure> {
        let locking_clause = start_locking(store, &self.name, lock).await?;
        let now = store.sql.now;
        let min_writer = if self.is_migrated { "min_writer" } else { "1" };
        let epoch = if self.is_migrated { "real_epoch" } else { "epoch" };
        let sql = format!(
            "SELECT {min_writer}, {now} FROM keylane_pipelines WHERE name = ? AND {epoch} = ? {locking_clause}"
        );
        let parameters = vec![self.name.as_str().into(), self.epoch.0.as_slice().into()];
        let Some(mut cells) = store.session.query_row(&sql, parameters).await? else {
            return Err(match self.is_migrated {
                true => Failure::new(Cause::EpochChanged, "the guard was reset, or the store was replaced"),
                false => Failure::new(Cause::StoreMigrated, "the store was migrated, or the guard was reset"),
            });
        };
        check_format(cells.integer()?)?;
        Ok(cells.integer()?)
    }
}

/// The first 8 bytes of the epoch, which identify it in the rows of the other tables.
pub(super) fn epoch_id(epoch: Epoch) -> i64 {
    i64::from_be_bytes(std::array::from_fn(|index| epoch.0[index]))
}

/// Runs the lock's statement, if it has one. Returns the clause to add when the pipeline's row is read.
pub(super) async fn start_locking(
    store: &mut GuardStore<'_>,
    name: &str,
    lock: PipelineLock,
) -> DbResult<&'static str> {
    match lock {
        PipelineLock::Clause(clause) => Ok(clause),
        PipelineLock::Statement(sql) => store.session.call(sql, vec![name.into()]).await.map(|_| ""),
        PipelineLock::Implicit => Ok(""),
    }
}
