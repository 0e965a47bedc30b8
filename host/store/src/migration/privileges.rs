//! What the store's user needs on keylane's tables, and what an administrator must grant.

use keylane_core::Failure;
use keylane_core::sql::Row;

use super::Migration;
use super::steps::Step;
use crate::Connection;
use crate::cells::Cells;
use crate::dialect::Dialect;
use crate::driver::Privilege;
use crate::error::{DbResult, Kind};
use crate::table_name::TableName;

/// Each of keylane's tables, the format that added it, and what a running pipeline does with it.
const TABLES: [(&str, i64, &[Privilege]); 8] = [
    ("keylane_schema", 1, &[Privilege::Select]),
    ("keylane_pipelines", 1, &Privilege::ON_ROWS),
    ("keylane_resets", 1, &Privilege::ON_ROWS),
    ("keylane_seeds", 1, &Privilege::ON_ROWS),
    ("keylane_guard", 1, &Privilege::ON_ROWS),
    ("keylane_receipts", 1, &Privilege::ON_ROWS),
    ("keylane_held", 1, &Privilege::ON_ROWS),
    ("keylane_offsets", 2, &Privilege::ON_ROWS),
];

impl Connection {
    /// Fails unless the user may use the tables of the store's format, and create them if there are none.
    /// This writes nothing.
    pub(crate) async fn check_privileges(&mut self) -> Result<(), Failure> {
        let format = self.format().await?;
        for (table, since, privileges) in TABLES {
            let privileges = match format {
                None => [&[Privilege::Create], privileges].concat(),
                Some(format) if since <= format => privileges.to_vec(),
                Some(_) => continue,
            };
            self.require(&privileges, &TableName::new(table)).await?;
        }
        Ok(())
    }

    /// The privilege that `step` needs, if the user lacks it.
    pub(super) async fn denied(&mut self, step: Step) -> DbResult<Option<String>> {
        let (privilege, table) = match step {
            Step::AddColumn { table, .. } => return self.denied_altering(table).await,
            Step::CreateFirstTables => (Privilege::Create, "keylane_schema"),
            Step::CreateTable { table, .. } => (Privilege::Create, table),
            Step::SetFormat => (Privilege::Insert, "keylane_schema"),
            Step::StopFormat1 => (Privilege::Update, "keylane_pipelines"),
        };
        let missing = self.missing(&[privilege], &TableName::new(table)).await?;
        Ok(missing.map(|privilege| format!("{privilege} for {table}")))
    }

    async fn denied_altering(&mut self, table: &str) -> DbResult<Option<String>> {
        match self.dialect() {
            // MySQL checks this privilege only when it runs the statement. There is no such column, so nothing changes.
            Dialect::Mysql => match self.script(&format!("ALTER TABLE {table} DROP keylane_no_column")).await
            {
                Err(error) if error.kind == Kind::AccessDenied => Ok(Some(format!("ALTER for {table}"))),
                Err(error) if error.kind == Kind::Unavailable => Err(error),
                _ => Ok(None),
            },
            Dialect::Postgres => {
                let sql = "SELECT 1 FROM pg_class WHERE oid = to_regclass(?::text) AND pg_has_role(relowner, 'USAGE')";
                let is_owner = !self.query(sql, vec![table.into()]).await?.is_empty();
                Ok((!is_owner).then(|| format!("ownership of {table}")))
            }
            Dialect::Sqlite => Ok(None),
        }
    }

    /// Adds a GRANT for each table that the user can't use, or couldn't once an administrator has created it.
    pub(super) async fn plan_grants(&mut self, migration: &mut Migration) -> DbResult<()> {
        for (table, _, privileges) in TABLES {
            let missing = self.missing(privileges, &TableName::new(table)).await?;
            // In PostgreSQL a table belongs to whoever creates it.
            let will_be_foreign =
                self.dialect() == Dialect::Postgres && self.columns(table).await?.is_empty();
            if missing.is_some() || will_be_foreign {
                let names: Vec<_> = privileges.iter().map(|privilege| privilege.name()).collect();
                let user = self.user().await?;
                migration.statements.push(format!("GRANT {} ON {table} TO {user}", names.join(", ")));
            }
            migration.denied.extend(missing.map(|privileges| format!("{privileges} for {table}")));
        }
        Ok(())
    }

    /// As GRANT takes it.
    async fn user(&mut self) -> DbResult<String> {
        let dialect = self.dialect();
        if dialect == Dialect::Postgres {
            return Ok(dialect.quoted(&self.text("SELECT current_user::text").await?));
        }
        let account = self.text("SELECT CURRENT_USER()").await?;
        let (name, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        Ok(format!("{}@{}", dialect.quoted(name), dialect.quoted(host)))
    }

    /// The statement after which an administrator's session finds keylane's tables by their names.
    pub(super) async fn choose_namespace(&mut self) -> DbResult<Option<String>> {
        let dialect = self.dialect();
        let (command, sql) = match dialect {
            Dialect::Mysql => ("USE", "SELECT DATABASE()"),
            Dialect::Postgres => (
                "SET search_path =",
                "SELECT COALESCE((SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
                                  WHERE pg_class.oid = to_regclass('keylane_schema')), current_schema())::text",
            ),
            Dialect::Sqlite => return Ok(None),
        };
        Ok(Some(format!("{command} {}", dialect.quoted(&self.text(sql).await?))))
    }

    async fn text(&mut self, sql: &str) -> DbResult<String> {
        Cells::new(self.query(sql, Row::new()).await?.pop().unwrap_or_default()).text()
    }
}
