//! Creates keylane's tables, and migrates the tables of an earlier release.
//!
//! A migration's progress is not recorded. Each [`Step`] is one statement whose effect is visible in the store, so
//! any instance or administrator can continue where another one stopped.

use keylane_core::Failure;
use keylane_core::sql::Row;

use super::GuardStore;
use super::privileges::{self, column_names};
use super::schema::{self, FORMAT};
use super::sql::MigrationSql;
use crate::error::{DbResult, Kind};
use crate::session::Privilege;

/// How many times a step is tried if it conflicts with other instances.
const MAX_ATTEMPTS: u32 = 5;

/// What must be done to bring a store to the current format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Migration {
    /// The store's format. `None` if keylane's tables don't exist yet.
    pub from: Option<i64>,
    /// What an administrator would run, in order, including the grants that the store's user needs.
    /// Empty if there is nothing to do.
    pub statements: Vec<String>,
    /// The privileges that the store's user lacks in order to migrate the store itself.
    pub denied: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    CreateFirstTables,
    AddColumn {
        table: &'static str,
        column: &'static str,
    },
    CreateTable {
        table: &'static str,
    },
    /// After this step, no earlier release starts.
    SetFormat,
    /// Waits for the transactions of running instances of format 1, and makes their next transactions fail.
    StopFormat1,
}

/// The steps from an empty database or from format 1, each with its statement.
///
/// Steps that running instances don't notice come first, so the instances keep running if such a step is blocked.
/// A step that changes existing data belongs after `StopFormat1`. A new column must also be added to
/// `create_first_tables`, because creating a store must not need the ALTER privilege.
fn steps(sql: &MigrationSql) -> [(Step, String); 16] {
    let add_column = |column| Step::AddColumn { table: "keylane_pipelines", column };
    let add_to_controls = |column| Step::AddColumn { table: "keylane_controls", column };
    [
        (Step::CreateFirstTables, sql.create_first_tables),
        (add_column("real_epoch"), sql.add_real_epoch),
        (add_column("min_writer"), sql.add_min_writer),
        (add_column("created_in_format"), sql.add_created_in_format),
        (Step::CreateTable { table: "keylane_offsets" }, sql.create_offsets),
        (Step::AddColumn { table: "keylane_offsets", column: "reset_number" }, sql.add_reset_number),
        (Step::CreateTable { table: "keylane_rules" }, sql.create_rules),
        (Step::CreateTable { table: "keylane_tickets" }, sql.create_tickets),
        (Step::CreateTable { table: "keylane_controls" }, sql.create_controls),
        (add_to_controls("fence_floor"), sql.add_fence_floor),
        (add_to_controls(schema::LAST_CONTROL_COLUMN), sql.add_ended_epoch_id),
        (Step::CreateTable { table: "keylane_instances" }, sql.create_instances),
        (add_column("binding"), sql.add_binding),
        (add_column(schema::LAST_ADDED_COLUMN), sql.add_rules_revision),
        (Step::SetFormat, &format!("INSERT INTO keylane_schema (version) VALUES ({FORMAT})")),
        (Step::StopFormat1, &sql.stop_format_1),
    ]
    .map(|(step, statement)| (step, statement.trim_end().trim_end_matches(';').to_owned()))
}

pub struct Schema<'a>(pub(crate) GuardStore<'a>);

impl Schema<'_> {
    /// Whether [`migrate`](Self::migrate) has anything to do. This writes nothing.
    pub async fn needs_migration(&mut self) -> Result<bool, Failure> {
        for (step, _) in steps(&self.0.sql.migration) {
            if step.is_pending(&mut self.0).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// This writes nothing.
    pub async fn plan_migration(&mut self) -> Result<Migration, Failure> {
        let store = &mut self.0;
        let from = schema::format(store).await?;
        if from.is_some() {
            // A database may hide the columns of a table that the user can't read, and the plan would then lack steps.
            privileges::query_row(store, "SELECT 1 FROM keylane_pipelines LIMIT 1", Row::new()).await?;
        }
        let mut migration = Migration { from, statements: Vec::new(), denied: Vec::new() };
        for (step, statement) in steps(&store.sql.migration) {
            // Grants come before running instances are stopped, so that a grant that fails causes no downtime.
            if step == Step::SetFormat {
                privileges::plan_grants(store, &mut migration.statements, &mut migration.denied).await?;
            }
            if step.is_pending(store).await? {
                migration.statements.push(statement);
                let missing = step.missing_privilege(store).await?;
                migration.denied.extend(missing.filter(|missing| !migration.denied.contains(missing)));
            }
        }
        if !migration.statements.is_empty() {
            migration.statements.splice(..0, store.sql.accounts.select_namespace(store.session).await?);
        }
        Ok(migration)
    }

    /// Brings the store to the current format, which stops the instances of earlier releases.
    /// First use [`plan_migration`](Self::plan_migration) to check that no privilege is missing.
    pub async fn migrate(&mut self) -> Result<(), Failure> {
        Ok(migrate(&mut self.0).await?)
    }

    /// Fails unless the user may use keylane's tables, and may create them if they don't exist. This writes nothing.
    pub async fn check_privileges(&mut self) -> Result<(), Failure> {
        let format = schema::format(&mut self.0).await?;
        Ok(privileges::check(&mut self.0, format).await?)
    }
}

/// Creates keylane's tables if they don't exist, and returns their format. Tables of an earlier format stay as they are.
pub(super) async fn create_tables(store: &mut GuardStore<'_>) -> DbResult<i64> {
    match schema::format(store).await? {
        Some(format) => Ok(format),
        None => migrate(store).await.map(|()| FORMAT),
    }
}

async fn migrate(store: &mut GuardStore<'_>) -> DbResult<()> {
    for (step, statement) in steps(&store.sql.migration) {
        step.run(store, &statement).await?;
    }
    Ok(())
}

impl Step {
    async fn run(self, store: &mut GuardStore<'_>, statement: &str) -> DbResult<()> {
        let mut attempts = 0;
        while self.is_pending(store).await? {
            attempts += 1;
            let Err(error) = store.session.script(statement).await else { break };
            // Another instance may have just run this step. Each database has its own error for that, so the
            // store is checked again before an error is reported.
            let is_final = error.kind != Kind::Race || attempts == MAX_ATTEMPTS;
            if error.kind.is_outage() || (is_final && self.is_pending(store).await?) {
                return Err(error.kind.error(format!("can't set up keylane's tables: {}", error.message)));
            }
        }
        Ok(())
    }

    /// Whether the step has anything to do, now or after the steps before it.
    async fn is_pending(self, store: &mut GuardStore<'_>) -> DbResult<bool> {
        Ok(match self {
            Self::CreateFirstTables => schema::format(store).await?.is_none(),
            Self::AddColumn { table, column } => {
                let columns = column_names(store, table).await?;
                !columns.is_empty() && !columns.iter().any(|name| name == column)
            }
            Self::CreateTable { table } => column_names(store, table).await?.is_empty(),
            Self::SetFormat => schema::format(store).await? != Some(FORMAT),
            Self::StopFormat1 => {
                let columns = column_names(store, "keylane_pipelines").await?;
                if columns.iter().any(|name| name == "real_epoch") {
                    let sql = "SELECT 1 FROM keylane_pipelines WHERE real_epoch IS NULL LIMIT 1";
                    privileges::query_row(store, sql, Row::new()).await?.is_some()
                } else {
                    !columns.is_empty()
                }
            }
        })
    }

    /// The privilege that the step needs, if the user lacks it.
    async fn missing_privilege(self, store: &mut GuardStore<'_>) -> DbResult<Option<String>> {
        let (privilege, table) = match self {
            Self::AddColumn { table, .. } => {
                return store.sql.accounts.missing_to_alter(store.session, table).await;
            }
            Self::CreateFirstTables => (Privilege::Create, "keylane_schema"),
            Self::CreateTable { table } => (Privilege::Create, table),
            Self::SetFormat => (Privilege::Insert, "keylane_schema"),
            Self::StopFormat1 => (Privilege::Update, "keylane_pipelines"),
        };
        privileges::missing(store, &[privilege], table).await
    }
}
