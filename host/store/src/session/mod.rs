//! Runs SQL on one connection. The connection opens when it is needed, and every call has a timeout.

mod bulk;
mod cells;
mod dialect;
mod driver;
mod lexer;
mod savepoint;
mod server_url;
mod transaction;

use std::sync::Arc;
use std::time::Duration;

use keylane_core::sql::{Row, Table, Value};

pub(crate) use self::bulk::{BulkSql, Clause, Template, size};
pub(crate) use self::cells::{Cells, damaged};
pub(crate) use self::dialect::{Dialect, QuotedTable};
pub use self::driver::Access;
pub(crate) use self::driver::{Answer, Driver, Endpoint, LOCK_TIMEOUT, Privilege};
pub(crate) use self::lexer::Syntax;
pub(crate) use self::server_url::{ESCAPE_ADVICE, ServerUrl, suggest_tls};
pub(crate) use self::transaction::OpenTransaction;
use crate::error::{DbError, DbResult, Kind};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Session {
    endpoint: Arc<dyn Endpoint>,
    pub dialect: &'static Dialect,
    access: Access,
    /// The longest that one call to the driver may take.
    timeout: Duration,
    /// Each call takes the driver out and puts it back, so a cancelled call closes the connection.
    driver: Option<Box<dyn Driver>>,
    /// Whether the open transaction has a savepoint. See `savepoint.rs`.
    has_savepoint: bool,
}

/// Calls one method of the driver, within the session's timeout.
macro_rules! call_driver {
    ($self:ident, $method:ident($($argument:expr),*)) => {{
        let mut driver = $self.driver.take().ok_or_else(|| $self.unavailable("the connection was lost"))?;
        let result = tokio::time::timeout($self.timeout, driver.$method($($argument),*)).await;
        $self.finish_call(driver, result.ok())
    }};
}

impl Session {
    pub fn new(
        endpoint: Arc<dyn Endpoint>,
        dialect: &'static Dialect,
        access: Access,
        call_timeout: Duration,
    ) -> Self {
        Self {
            endpoint,
            dialect,
            access,
            timeout: call_timeout + LOCK_TIMEOUT,
            driver: None,
            has_savepoint: false,
        }
    }

    /// A session with the same settings, and a connection of its own.
    pub fn another(&self) -> Self {
        Self { endpoint: Arc::clone(&self.endpoint), driver: None, has_savepoint: false, ..*self }
    }

    /// Changes how long one call may take. An open connection keeps the server's limits on being idle.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    /// Makes sure that the connection is open, before statements that run outside a transaction.
    pub async fn connect(&mut self) -> DbResult<()> {
        self.start("SELECT 1").await
    }

    /// Runs the first statement of some work, on a new connection if the old connection was lost.
    async fn start(&mut self, sql: &str) -> DbResult<()> {
        self.has_savepoint = false;
        if self.driver.is_some() && self.script(sql).await.is_ok() {
            return Ok(());
        }
        self.close();
        let endpoint = Arc::clone(&self.endpoint);
        let driver = tokio::time::timeout(CONNECT_TIMEOUT, endpoint.connect(self.access, self.timeout))
            .await
            .unwrap_or_else(|_| Err(Kind::Unavailable.error("no answer")))
            .map_err(|error| {
                error.kind.error(format!("can't connect to the store at {endpoint}: {}", error.message))
            })?;
        self.driver = Some(driver);
        self.script(sql).await
    }

    /// Closing the connection rolls back its transaction.
    pub fn close(&mut self) {
        self.driver = None;
    }

    /// Runs statements that have no parameters and no result.
    pub async fn script(&mut self, sql: &str) -> DbResult<()> {
        call_driver!(self, script(sql))
    }

    pub async fn call(&mut self, sql: &str, parameters: Row) -> DbResult<Answer> {
        call_driver!(self, call(sql, parameters))
    }

    pub async fn query(&mut self, sql: &str, parameters: Row) -> DbResult<Vec<Row>> {
        Ok(self.call(sql, parameters).await?.rows.rows)
    }

    /// Runs a query that returns at most one row.
    pub async fn query_row(&mut self, sql: &str, parameters: Row) -> DbResult<Option<Cells>> {
        Ok(self.query(sql, parameters).await?.pop().map(Cells::new))
    }

    /// Runs a query that returns exactly one row.
    pub async fn query_one(&mut self, sql: &str, parameters: Row) -> DbResult<Cells> {
        Ok(self.query_row(sql, parameters).await?.unwrap_or_default())
    }

    /// Runs `sql` for all `rows`, in as many statements as the limits require, and returns all result rows.
    /// Every statement gets the `shared` parameters. With no rows, it sends nothing.
    pub async fn for_rows(&mut self, sql: &BulkSql, shared: &[Value], rows: Vec<Row>) -> DbResult<Vec<Row>> {
        let answers = self.answers(sql, shared, rows).await?;
        Ok(answers.into_iter().flat_map(|(_, answer)| answer.rows.rows).collect())
    }

    /// Like [`for_rows`](Self::for_rows), but returns each statement's number of given rows, and its answer.
    pub async fn answers(
        &mut self,
        sql: &BulkSql,
        shared: &[Value],
        rows: Vec<Row>,
    ) -> DbResult<Vec<(u64, Answer)>> {
        let max_bytes = self.driver.as_ref().map_or(usize::MAX, |driver| driver.max_statement_bytes());
        let mut results = Vec::new();
        for chunk in sql.chunks(rows, max_bytes) {
            let row_count = chunk.len() as u64;
            let answer = match sql {
                BulkSql::Repeated(template) => call_driver!(self, call_repeated(template, shared, chunk))?,
                BulkSql::Arrays(sql) => call_driver!(self, call_with_arrays(sql, shared, chunk))?,
            };
            results.push((row_count, answer));
        }
        Ok(results)
    }

    /// See [`Driver::definition`].
    pub async fn definition(&mut self, table: &QuotedTable) -> DbResult<String> {
        call_driver!(self, definition(table))
    }

    pub async fn describe(&mut self, table: &QuotedTable, definition: &str) -> DbResult<Table> {
        call_driver!(self, describe(table, definition))
    }

    /// Which of `privileges` the user lacks on `table`.
    pub async fn missing_privileges(
        &mut self,
        privileges: &[Privilege],
        table: &QuotedTable,
    ) -> DbResult<Vec<Privilege>> {
        let mut missing = Vec::new();
        for &privilege in privileges {
            if !call_driver!(self, permits(table, privilege))? {
                missing.push(privilege);
            }
        }
        Ok(missing)
    }

    /// Keeps the connection, unless the database is unavailable: after a failover, its host name may lead to
    /// another server. `result` is `None` after a timeout.
    fn finish_call<T>(&mut self, driver: Box<dyn Driver>, result: Option<DbResult<T>>) -> DbResult<T> {
        match result {
            None => Err(self.unavailable(&format!("no answer in {} s", self.timeout.as_secs()))),
            Some(Err(error)) if error.kind == Kind::Unavailable => Err(self.unavailable(&error.message)),
            Some(result) => {
                self.driver = Some(driver);
                result
            }
        }
    }

    fn unavailable(&self, reason: &str) -> DbError {
        Kind::Unavailable.error(format!("the store at {} is unavailable: {reason}", self.endpoint))
    }
}
