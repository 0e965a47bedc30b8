//! What a search for bad records needs of a transaction: to undo the plugin's writes, and to learn why they failed.

use keylane_core::Failure;
use keylane_core::contract::Grants;

use super::Transaction;
use crate::error::DbError;

impl Transaction<'_> {
    /// Marks the point that [`undo_attempt`](Self::undo_attempt) returns to.
    pub async fn set_savepoint(&mut self) -> Result<(), Failure> {
        Ok(self.open.session().set_savepoint().await?)
    }

    /// Rolls back to the savepoint, after which the plugin may write again. The search must then end with
    /// [`check_tables`](Self::check_tables). After an error, the whole transaction must be rolled back.
    pub async fn undo_attempt(&mut self) -> Result<(), Failure> {
        self.open.session().roll_back_to_savepoint().await?;
        self.target.start_again();
        Ok(())
    }

    /// Fails if a table has been altered since the plugin first used it. Undoing an attempt releases a table's lock.
    pub async fn check_tables(&mut self) -> Result<(), Failure> {
        self.target.check_shapes(self.open.session()).await
    }

    /// Checks now the constraints that the database would check at the commit.
    pub async fn check_deferred(&mut self) -> Result<(), Failure> {
        self.target.check_deferred(self.open.session()).await.map_err(DbError::on_target)
    }

    /// Makes the plugin's statements fail as soon as they can if another client has a lock that they need. Undoing an
    /// attempt may undo this too, unless the savepoint was set afterwards.
    pub async fn stop_waiting_for_locks(&mut self) -> Result<(), Failure> {
        Ok(self.target.stop_waiting_for_locks(self.open.session()).await?)
    }

    /// Must follow [`stop_waiting_for_locks`](Self::stop_waiting_for_locks) before the transaction ends.
    pub async fn restore_lock_timeout(&mut self) {
        self.target.restore_lock_timeout(self.open.session()).await;
    }

    /// Every row of the last request that has a value which does not fit, by its index. After such a request, later
    /// writes fail too: their values are checked, and they send no SQL.
    pub fn take_misfits(&mut self) -> Vec<(usize, Failure)> {
        self.target.take_misfits()
    }

    /// Whether a foreign key joins a table that the plugin has used to a table that it may write, as far as is known.
    pub fn has_joined_tables(&self, needs: &Grants) -> bool {
        self.target.has_joined_tables(needs)
    }
}
