//! Runs statements on an open connection.

use std::collections::HashMap;
use std::pin::pin;

use async_trait::async_trait;
use futures_util::TryStreamExt;
use keylane_core::sql::{Row, Table, Value};
use tokio::task::JoinHandle;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Statement};

use super::values::{Cell, Parameter};
use super::{errors, placeholders, shape};
use crate::error::{DbResult, Kind};
use crate::session::{Answer, Driver, Privilege, QuotedTable};

/// When the cache has this many prepared statements, it is emptied.
const CACHED_STATEMENTS: usize = 128;

/// A longer statement repeats a clause for each row, so it is unlikely to be run again.
const MAX_CACHED_BYTES: usize = 16 << 10;

pub(super) struct Postgres {
    client: Client,
    socket_task: JoinHandle<()>,
    /// Prepared statements, by their text and their parameters' types.
    statements: HashMap<(String, Vec<Type>), Statement>,
}

impl Postgres {
    pub fn new(client: Client, socket_task: JoinHandle<()>) -> Self {
        Self { client, socket_task, statements: HashMap::new() }
    }

    async fn run(&mut self, sql: String, parameters: Vec<Parameter>) -> DbResult<Answer> {
        let key = (sql, parameters.iter().map(|parameter| parameter.kind.clone()).collect());
        let statement = match self.statements.remove(&key) {
            Some(statement) => statement,
            None => self.client.prepare_typed(&placeholders::numbered(&key.0), &key.1).await?,
        };
        let wanted = statement.params().len();
        let given = parameters.len();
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
                .map_err(errors::from_execution)?
        );
        while let Some(row) = rows.try_next().await.map_err(errors::from_execution)? {
            let cells = (0..row.len()).map(|index| row.try_get(index).map(|Cell(value)| value));
            answer.push(cells.collect::<Result<_, _>>()?)?;
        }
        answer.matched = rows.rows_affected().unwrap_or(0);

        // A statement that failed is not put back in the cache, because its table may have changed.
        if self.statements.len() >= CACHED_STATEMENTS {
            self.statements.clear();
        }
        if key.0.len() <= MAX_CACHED_BYTES {
            self.statements.insert(key, statement);
        }
        Ok(answer)
    }
}

/// Closing the socket rolls the transaction back, even while a statement is running.
impl Drop for Postgres {
    fn drop(&mut self) {
        self.socket_task.abort();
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

    async fn call_with_arrays(&mut self, sql: &str, shared: &[Value], rows: Vec<Row>) -> DbResult<Answer> {
        let shared = shared.iter().cloned().map(Parameter::one);
        self.run(sql.to_owned(), shared.chain(Parameter::arrays(rows)).collect()).await
    }

    async fn definition(&mut self, table: &QuotedTable) -> DbResult<String> {
        shape::definition(self, table).await
    }

    async fn describe(&mut self, table: &QuotedTable, _definition: &str) -> DbResult<Table> {
        shape::describe(self, table).await
    }

    async fn permits(&mut self, table: &QuotedTable, privilege: Privilege) -> DbResult<bool> {
        shape::permits(self, table, privilege).await
    }
}
