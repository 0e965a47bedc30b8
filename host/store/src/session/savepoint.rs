//! A transaction's one savepoint. The statements are the same in every database.

use super::Session;
use crate::error::DbResult;

impl Session {
    pub fn has_savepoint(&self) -> bool {
        self.has_savepoint
    }

    /// Sets the savepoint, or moves it here.
    pub async fn set_savepoint(&mut self) -> DbResult<()> {
        let sql = match self.has_savepoint {
            true => "RELEASE SAVEPOINT keylane; SAVEPOINT keylane",
            false => "SAVEPOINT keylane",
        };
        self.script(sql).await?;
        self.has_savepoint = true;
        Ok(())
    }

    /// Fails if the database has rolled back the whole transaction.
    pub async fn roll_back_to_savepoint(&mut self) -> DbResult<()> {
        self.script("ROLLBACK TO SAVEPOINT keylane").await
    }
}
