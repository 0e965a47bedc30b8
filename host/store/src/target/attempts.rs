//! The target's part in a search for bad records, in which the plugin writes, is undone, and writes again.

use keylane_core::Failure;
use keylane_core::contract::Grants;

use super::Target;
use crate::error::{DbError, DbResult};
use crate::session::Session;

/// The state of the plugin's current attempt at its records.
#[derive(Default)]
pub(super) struct Attempt {
    /// Whether an earlier attempt was undone. Many attempts may now fail, so a failure must cost little.
    pub is_repeat: bool,
    /// Whether statements fail at once if they meet a lock.
    pub is_impatient: bool,
    /// The first value of this attempt that did not fit. The attempt's later writes only look for more such values.
    pub first_misfit: Option<DbError>,
    /// The rows of the last write that did not fit.
    pub misfits: Vec<(usize, DbError)>,
    /// The tables of raw SQL are unknown, so only an error shows that they have foreign keys.
    pub raw_sql_broke_reference: bool,
}

impl Target<'_> {
    pub fn start_again(&mut self) {
        self.attempt.is_repeat = true;
        self.attempt.first_misfit = None;
        self.attempt.misfits.clear();
    }

    pub fn take_misfits(&mut self) -> Vec<(usize, Failure)> {
        self.attempt.misfits.drain(..).map(|(row, error)| (row, error.on_target())).collect()
    }

    pub fn has_joined_tables(&self, needs: &Grants) -> bool {
        let mut referenced = self.shapes.values().flat_map(|shape| &shape.references);
        self.attempt.raw_sql_broke_reference || referenced.any(|name| needs.may_allow_table_named(name))
    }

    pub async fn check_shapes(&mut self, session: &mut Session) -> Result<(), Failure> {
        for table in Vec::from_iter(self.shapes.keys().cloned()) {
            self.check_shape(session, &table).await?;
        }
        Ok(())
    }

    pub async fn check_deferred(&mut self, session: &mut Session) -> DbResult<()> {
        if !self.shapes.values().any(|shape| shape.has_deferred_checks) {
            return Ok(());
        }
        session.script("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED").await
    }

    pub async fn stop_waiting_for_locks(&mut self, session: &mut Session) -> DbResult<()> {
        let Some(timeouts) = self.sql.lock_timeouts() else { return Ok(()) };
        self.attempt.is_impatient = true;
        session.script(timeouts.shorten).await
    }

    /// A connection that would keep the short timeout is closed.
    pub async fn restore_lock_timeout(&mut self, session: &mut Session) {
        if self.attempt.is_impatient
            && let Some(restore) = self.sql.lock_timeouts().and_then(|timeouts| timeouts.restore)
            && session.script(&restore).await.is_err()
        {
            session.close();
        }
    }
}
