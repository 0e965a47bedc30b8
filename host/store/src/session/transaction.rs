//! A transaction that can't be left open by accident.

use super::Session;
use crate::error::DbResult;

/// Dropping it without a commit or a rollback closes the connection, which rolls the transaction back.
pub(crate) struct OpenTransaction<'a> {
    session: &'a mut Session,
    has_ended: bool,
}

impl<'a> OpenTransaction<'a> {
    /// Begins a transaction that will write.
    pub async fn begin(session: &'a mut Session) -> DbResult<Self> {
        let statement = session.dialect.begin_writing;
        Self::begin_with(session, statement).await
    }

    pub async fn begin_with(session: &'a mut Session, statement: &str) -> DbResult<Self> {
        session.start(statement).await?;
        Ok(Self { session, has_ended: false })
    }

    pub fn session(&mut self) -> &mut Session {
        self.session
    }

    pub async fn commit(mut self) -> DbResult<()> {
        self.session.script(self.session.dialect.commit).await?;
        self.has_ended = true;
        Ok(())
    }

    pub async fn rollback(mut self) {
        self.has_ended = self.session.script("ROLLBACK").await.is_ok();
    }
}

impl Drop for OpenTransaction<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.session.close();
        }
    }
}
