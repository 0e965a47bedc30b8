//! The driver for MySQL and MariaDB.

mod errors;
mod inline;
mod shape;
mod values;

use std::time::Duration;

use async_trait::async_trait;
use keylane_core::sql::{Row, Table};
use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{Conn, Opts, OptsBuilder, QueryResult};

use crate::connection::LOCK_WAIT;
use crate::driver::{Answer, Driver, TableName};
use crate::error::{DbResult, Kind};
use crate::statement::size;

/// Enough for the statements of a batch, and few enough that large ones don't fill memory.
const CACHED_STATEMENTS: usize = 16;

/// Bad values are errors and never truncated, and an id of 0 is an id.
const SQL_MODE: &str = "STRICT_ALL_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION";

pub(crate) struct Mysql {
    conn: Conn,
    max_packet: usize,
}

impl Mysql {
    pub async fn open(options: Opts, patience: Duration) -> DbResult<Self> {
        let options = OptsBuilder::from_opts(options)
            .prefer_socket(false)
            .client_found_rows(true)
            .stmt_cache_size(CACHED_STATEMENTS)
            .tcp_keepalive(Some(patience));
        let mut conn = Conn::new(options).await?;
        let (silence, lock_wait) = (patience.as_secs(), LOCK_WAIT.as_secs());
        conn.query_drop(format!(
            "SET NAMES utf8mb4;
             SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
             SET SESSION autocommit = 1, completion_type = 'NO_CHAIN', sql_select_limit = 18446744073709551615,
                 sql_safe_updates = 0, sql_mode = '{SQL_MODE}', time_zone = '+00:00',
                 wait_timeout = {silence}, net_read_timeout = {silence}, net_write_timeout = {silence},
                 innodb_lock_wait_timeout = {lock_wait}, lock_wait_timeout = {lock_wait}"
        ))
        .await?;
        let max_packet = conn.query_first("SELECT @@max_allowed_packet").await?.unwrap_or(usize::MAX);
        Ok(Self { conn, max_packet })
    }
}

#[async_trait]
impl Driver for Mysql {
    async fn script(&mut self, sql: &str) -> DbResult<()> {
        Ok(self.conn.query_drop(sql).await?)
    }

    async fn call(&mut self, sql: &str, parameters: Row) -> DbResult<Answer> {
        // The server would only hang up, which looks like an outage.
        let bytes = size(&parameters);
        if bytes > self.max_statement_bytes() {
            let limit = self.max_packet;
            return Err(
                Kind::Data.error(format!("a row of {bytes} bytes needs a max_allowed_packet above {limit}"))
            );
        }
        let parameters: Vec<_> = parameters.into_iter().map(values::to_mysql).collect();
        answer(self.conn.exec_iter(sql, parameters).await?).await
    }

    async fn call_own(&mut self, sql: &str, parameters: Row) -> DbResult<Answer> {
        let is_small = size(&parameters) <= inline::MAX_BYTES.min(self.max_packet / 4);
        match is_small.then(|| inline::inline(sql, &parameters)).flatten() {
            Some(text) => answer(self.conn.query_iter(text).await?).await,
            None => self.call(sql, parameters).await,
        }
    }

    async fn definition(&mut self, table: &TableName) -> DbResult<String> {
        shape::definition(&mut self.conn, table).await
    }

    async fn describe(&mut self, table: &TableName, definition: &str) -> DbResult<Table> {
        shape::describe(&mut self.conn, table, definition).await
    }

    fn max_statement_bytes(&self) -> usize {
        self.max_packet.saturating_sub(1_024)
    }
}

async fn answer(mut result: QueryResult<'_, '_, impl Protocol>) -> DbResult<Answer> {
    let columns = result.columns().unwrap_or_default();
    let mut answer = Answer::default();
    answer.rows.columns = columns.iter().map(|column| column.name_str().into_owned()).collect();
    answer.matched = result.affected_rows();
    while let Some(row) = result.next().await? {
        answer.push(row.unwrap().into_iter().zip(columns.iter()).map(values::from_mysql).collect())?;
    }
    Ok(answer)
}
