//! The driver for PostgreSQL.

mod arrays;
mod connect;
mod errors;
mod placeholders;
mod shape;
mod values;

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use keylane_core::sql::{Row, Table};
use tokio::task::JoinHandle;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, Statement};

pub(crate) use self::shape::{exact_type, kind as column_kind};
use self::values::{Cell, Parameter};
use crate::connection::LOCK_WAIT;
use crate::driver::{Answer, Driver, Privilege};
use crate::error::{DbResult, Kind};
use crate::statement::{PieceLimits, Template};
use crate::table_name::TableName;
use crate::tls::Tls;

/// Past so many, all are prepared anew.
const CACHED_STATEMENTS: usize = 128;

/// A longer statement repeats a clause for each row, so it is unlikely to come again.
const MAX_CACHED_BYTES: usize = 16 << 10;

pub(crate) struct Postgres {
    client: Client,
    /// It owns the socket.
    connection: JoinHandle<()>,
    statements: HashMap<(String, Vec<Type>), Statement>,
}

impl Postgres {
    pub async fn open(mut config: Config, tls: &Tls, patience: Duration) -> DbResult<Self> {
        if config.get_application_name().is_none() {
            config.application_name("keylane");
        }
        config.keepalives_idle(patience);
        let (client, connection) = connect::connect(config, tls).await?;
        let mut driver = Self { client, connection, statements: HashMap::new() };

        // A plan that was made while one of keylane's tables was empty would go on scanning it. A commit
        // must be on disk before its offsets are committed.
        let (silence, lock_wait) = (patience.as_millis(), LOCK_WAIT.as_millis());
        let settings = format!(
            "SET default_transaction_isolation = 'read committed'; SET standard_conforming_strings = on;
             SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET plan_cache_mode = force_custom_plan; SET jit = off;
             SET idle_in_transaction_session_timeout = {silence}; SET tcp_user_timeout = {silence};
             SET statement_timeout = {silence}; SET lock_timeout = {lock_wait};
             SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        );
        driver.script(&settings).await?;
        let encoding = "SELECT 1 WHERE current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')";
        if driver.call(encoding, Row::new()).await?.matched == 0 {
            return Err(Kind::Setup.error("the database can't hold all text; use one with ENCODING 'UTF8'"));
        }
        Ok(driver)
    }

    async fn run(&mut self, sql: String, parameters: Vec<Parameter>) -> DbResult<Answer> {
        let key = (sql, parameters.iter().map(|parameter| parameter.kind.clone()).collect());
        let statement = match self.statements.remove(&key) {
            Some(statement) => statement,
            None => self.client.prepare_typed(&placeholders::numbered(&key.0), &key.1).await?,
        };
        let (wanted, given) = (statement.params().len(), parameters.len());
        if wanted != given {
            return Err(
                Kind::Setup.error(format!("a statement takes {wanted} parameters, and was given {given}"))
            );
        }
        let mut answer = Answer::default();
        answer.rows.columns = statement.columns().iter().map(|column| column.name().to_owned()).collect();
        let mut rows = pin!(
            self.client
                .query_raw(&statement, parameters.into_iter().map(|given| given.value))
                .await
                .map_err(errors::of_running)?
        );
        while let Some(row) = rows.try_next().await.map_err(errors::of_running)? {
            let cells = (0..row.len()).map(|place| row.try_get(place).map(|Cell(value)| value));
            answer.push(cells.collect::<Result<_, _>>()?)?;
        }
        answer.matched = rows.rows_affected().unwrap_or(0);

        // One that has failed is not kept, since its table may have changed.
        if self.statements.len() >= CACHED_STATEMENTS {
            self.statements.clear();
        }
        if key.0.len() <= MAX_CACHED_BYTES {
            self.statements.insert(key, statement);
        }
        Ok(answer)
    }
}

/// Closing the socket rolls back, even if an answer is still awaited.
impl Drop for Postgres {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

#[async_trait]
impl Driver for Postgres {
    async fn script(&mut self, sql: &str) -> DbResult<()> {
        Ok(self.client.batch_execute(sql).await?)
    }

    async fn call(&mut self, sql: &str, parameters: Row) -> DbResult<Answer> {
        self.run(sql.to_owned(), parameters.into_iter().map(Parameter::one).collect()).await
    }

    async fn call_for_rows(&mut self, template: &Template, rows: Vec<Row>) -> DbResult<Answer> {
        let (sql, parameters) = arrays::render(template, rows);
        self.run(sql, parameters).await
    }

    fn piece_limits(&self, template: &Template) -> PieceLimits {
        arrays::limits(template)
    }

    async fn definition(&mut self, table: &TableName) -> DbResult<String> {
        shape::definition(self, table).await
    }

    async fn describe(&mut self, table: &TableName, _definition: &str) -> DbResult<Table> {
        shape::describe(self, table).await
    }

    async fn permits(&mut self, table: &TableName, privilege: Privilege) -> DbResult<bool> {
        shape::permits(self, table, privilege).await
    }
}
