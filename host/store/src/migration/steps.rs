//! The steps that lead from an empty database, or from format 1, to the present format.

use keylane_core::sql::Row;

use super::FORMAT;
use crate::Connection;
use crate::cells::Cells;
use crate::dialect::Dialect;
use crate::error::DbResult;

/// The last 8 bytes of `keylane_pipelines.epoch` from format 2 on. An instance of format 1 checks nothing but that
/// column in its transactions, so this is what stops it. The whole epoch is in `real_epoch`.
pub(crate) const RELEASE_STOPPER: [u8; 8] = *b"format 2";

/// What running instances don't notice comes first, so they run on for as long as a lock or a privilege holds it up.
/// A step that changes existing data belongs after `StopFormat1`. A new column goes into each `schema.sql` as well,
/// since creating a store must not need the ALTER privilege.
pub(super) const STEPS: [Step; 7] = [
    Step::CreateFirstTables,
    Step::AddColumn {
        table: "keylane_pipelines",
        column: "real_epoch",
        definition: Sql { mysql: "BINARY(16)", postgres: "BYTEA", sqlite: "BLOB" },
    },
    Step::AddColumn {
        table: "keylane_pipelines",
        column: "min_writer",
        definition: Sql::same("INTEGER NOT NULL DEFAULT 2"),
    },
    Step::AddColumn {
        table: "keylane_pipelines",
        column: "created_in_format",
        definition: Sql::same("INTEGER NOT NULL DEFAULT 1"),
    },
    Step::CreateTable {
        table: "keylane_offsets",
        statement: Sql {
            mysql: include_str!("../mysql/offsets.sql"),
            postgres: include_str!("../postgres/offsets.sql"),
            sqlite: include_str!("../sqlite/offsets.sql"),
        },
    },
    Step::SetFormat,
    Step::StopFormat1,
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// `schema.sql`, for a database without keylane's tables.
    CreateFirstTables,
    AddColumn {
        table: &'static str,
        column: &'static str,
        definition: Sql,
    },
    CreateTable {
        table: &'static str,
        statement: Sql,
    },
    /// From now on no earlier release starts.
    SetFormat,
    /// Waits for the transactions of the running instances of format 1, and makes their next ones fail.
    StopFormat1,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Sql {
    mysql: &'static str,
    postgres: &'static str,
    sqlite: &'static str,
}

impl Sql {
    const fn same(sql: &'static str) -> Self {
        Self { mysql: sql, postgres: sql, sqlite: sql }
    }

    fn of(self, dialect: Dialect) -> &'static str {
        match dialect {
            Dialect::Mysql => self.mysql,
            Dialect::Postgres => self.postgres,
            Dialect::Sqlite => self.sqlite,
        }
    }
}

impl Step {
    /// Without a semicolon at its end.
    pub fn statement(self, dialect: Dialect) -> String {
        let trimmed = |sql: &str| sql.trim_end().trim_end_matches(';').to_owned();
        match self {
            Self::CreateFirstTables => trimmed(dialect.schema()),
            Self::AddColumn { table, column, definition } => {
                let if_missing = if dialect == Dialect::Postgres { "IF NOT EXISTS " } else { "" };
                format!("ALTER TABLE {table} ADD COLUMN {if_missing}{column} {}", definition.of(dialect))
            }
            Self::CreateTable { statement, .. } => trimmed(statement.of(dialect)),
            Self::SetFormat => format!("INSERT INTO keylane_schema (version) VALUES ({FORMAT})"),
            Self::StopFormat1 => stop_format_1(dialect),
        }
    }
}

fn stop_format_1(dialect: Dialect) -> String {
    let stopper = hex::encode(RELEASE_STOPPER);
    let epoch = match dialect {
        Dialect::Mysql => format!("CONCAT(LEFT(epoch, 8), X'{stopper}')"),
        Dialect::Postgres => format!("substr(epoch, 1, 8) || decode('{stopper}', 'hex')"),
        Dialect::Sqlite => format!("CAST(substr(epoch, 1, 8) || X'{stopper}' AS BLOB)"),
    };
    // In PostgreSQL a transaction holds the lock of `Transaction::lock_pipeline`, and not its pipeline's row.
    let locked = match dialect {
        Dialect::Postgres => {
            " AND name IN (\n  SELECT name FROM (\n    \
             SELECT name, pg_advisory_xact_lock(hashtextextended(name, tableoid::bigint))\n    \
             FROM keylane_pipelines WHERE real_epoch IS NULL ORDER BY name\n  ) AS locked\n)"
        }
        Dialect::Mysql | Dialect::Sqlite => "",
    };
    format!(
        "UPDATE keylane_pipelines SET real_epoch = epoch, epoch = {epoch}\nWHERE real_epoch IS NULL{locked}"
    )
}

impl Connection {
    /// Whether `step` has anything to do, now or once the steps before it are taken.
    pub(super) async fn is_pending(&mut self, step: Step) -> DbResult<bool> {
        Ok(match step {
            Step::CreateFirstTables => self.format().await?.is_none(),
            Step::AddColumn { table, column, .. } => {
                let columns = self.columns(table).await?;
                !columns.is_empty() && !columns.iter().any(|name| name == column)
            }
            Step::CreateTable { table, .. } => self.columns(table).await?.is_empty(),
            Step::SetFormat => self.format().await? != Some(FORMAT),
            Step::StopFormat1 => {
                let columns = self.columns("keylane_pipelines").await?;
                let sql = "SELECT 1 FROM keylane_pipelines WHERE real_epoch IS NULL LIMIT 1";
                match columns.iter().any(|name| name == "real_epoch") {
                    true => !self.query(sql, Row::new()).await?.is_empty(),
                    false => !columns.is_empty(),
                }
            }
        })
    }

    /// None if the table is missing. MySQL also hides a table on which the user has no privilege.
    pub(super) async fn columns(&mut self, table: &str) -> DbResult<Vec<String>> {
        let sql = Sql {
            mysql: "SELECT column_name FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?",
            postgres: "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(?::text) AND attnum > 0",
            sqlite: "SELECT name FROM pragma_table_info(?)",
        };
        let rows = self.query(sql.of(self.dialect()), vec![table.into()]).await?;
        rows.into_iter().map(|row| Cells::new(row).text()).collect()
    }
}
