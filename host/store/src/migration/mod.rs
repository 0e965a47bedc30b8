//! The store's format: creating keylane's tables, and migrating those of an earlier release.
//!
//! Nothing records a migration's progress. Each [`Step`] is one statement whose effect can be seen in the store, so
//! any number of instances, or an administrator, can go on from wherever another has stopped.

mod privileges;
mod steps;

use keylane_core::Failure;
use keylane_core::sql::Row;

pub(crate) use self::steps::RELEASE_STOPPER;
use self::steps::{STEPS, Step};
use crate::Connection;
use crate::cells::Cells;
use crate::error::{DbResult, Kind};

/// The version of keylane's tables, and of every encoding that their columns hold.
pub const FORMAT: i64 = 2;

/// How often a step is tried while it loses races with other instances.
const MAX_TRIES: u32 = 5;

/// What a store lacks of the present format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Migration {
    /// The store's format. `None` if keylane's tables have yet to be created.
    pub from: Option<i64>,
    /// What an administrator would run, in order, with the grants that the store's user needs. Empty if nothing is lacking.
    pub statements: Vec<String>,
    /// What the store's user would need to migrate it, and doesn't have.
    pub denied: Vec<String>,
}

impl Connection {
    /// Whether [`migrate`](Self::migrate) has anything to do. This writes nothing.
    pub(crate) async fn needs_migration(&mut self) -> Result<bool, Failure> {
        for step in STEPS {
            if self.is_pending(step).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// This writes nothing.
    pub(crate) async fn plan_migration(&mut self) -> Result<Migration, Failure> {
        let mut migration =
            Migration { from: self.format().await?, statements: Vec::new(), denied: Vec::new() };
        for step in STEPS {
            // Before the running instances are stopped, so that a refused grant costs no downtime.
            if step == Step::SetFormat {
                self.plan_grants(&mut migration).await?;
            }
            if self.is_pending(step).await? {
                migration.statements.push(step.statement(self.dialect()));
                let denied = self.denied(step).await?.filter(|denied| !migration.denied.contains(denied));
                migration.denied.extend(denied);
            }
        }
        if !migration.statements.is_empty() {
            migration.statements.splice(..0, self.choose_namespace().await?);
        }
        Ok(migration)
    }

    /// Brings the store to the present format, which stops the instances of earlier releases.
    /// See first, with [`plan_migration`](Self::plan_migration), that nothing is denied.
    pub(crate) async fn migrate(&mut self) -> Result<(), Failure> {
        for step in STEPS {
            self.take(step).await?;
        }
        Ok(())
    }

    async fn take(&mut self, step: Step) -> DbResult<()> {
        let mut tries = 0;
        while self.is_pending(step).await? {
            tries += 1;
            let Err(error) = self.script(&step.statement(self.dialect())).await else { break };
            // Each database has its own error for a column or table that another instance has just added.
            let is_final = error.kind != Kind::Race || tries == MAX_TRIES;
            if error.kind == Kind::Unavailable || (is_final && self.is_pending(step).await?) {
                return Err(error.kind.error(format!("can't set up keylane's tables: {}", error.message)));
            }
        }
        Ok(())
    }

    /// The store's format, if it has keylane's tables. It fails if a later release has changed them.
    pub(crate) async fn format(&mut self) -> DbResult<Option<i64>> {
        self.connect().await?;
        let row = match self.query("SELECT MAX(version) FROM keylane_schema", Row::new()).await {
            Err(error) if error.kind == Kind::NoTable => return Ok(None),
            rows => rows?.pop().unwrap_or_default(),
        };
        let format = Cells::new(row).optional(Cells::integer)?;
        format.map(check_format).transpose()?;
        Ok(format)
    }

    pub(crate) async fn has_tables(&mut self) -> DbResult<bool> {
        Ok(self.format().await?.is_some())
    }

    /// Creates keylane's tables if there are none, and leaves those of an earlier format as they are.
    pub(crate) async fn create_tables(&mut self) -> Result<i64, Failure> {
        match self.format().await? {
            Some(format) => Ok(format),
            None => self.migrate().await.map(|()| FORMAT),
        }
    }
}

/// Fails if the store wants a later release than this one.
pub(crate) fn check_format(wanted: i64) -> DbResult<()> {
    if wanted <= FORMAT {
        return Ok(());
    }
    Err(Kind::Setup.error(format!(
        "the store's tables are from a later release: they are at version {wanted}, and this keylane \
         knows only versions up to {FORMAT}; upgrade keylane"
    )))
}
