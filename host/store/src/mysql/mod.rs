//! The driver for MySQL and MariaDB.

mod errors;
mod inline;
mod shape;
mod values;

use std::time::Duration;

use async_trait::async_trait;
use keylane_core::sql::{Row, Table};
use mysql_async::prelude::{Protocol, Queryable};
use mysql_async::{ClientIdentity, Conn, DriverError, Error, Opts, OptsBuilder, QueryResult, SslOpts};

use crate::connection::LOCK_WAIT;
use crate::dialect::Dialect;
use crate::driver::{Answer, Driver, Privilege};
use crate::error::{DbResult, Kind};
use crate::statement::{PieceLimits, Template, size};
use crate::table_name::TableName;
use crate::tls::{self, Mode, Tls};

/// Enough for the statements of a batch, and few enough that large ones don't fill memory.
const CACHED_STATEMENTS: usize = 16;

/// Bad values are errors and never truncated. An id of 0 is an id, and `0000-00-00` is a value, which sources have.
const SQL_MODE: &str =
    "STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION";

pub(crate) struct Mysql {
    conn: Conn,
    max_packet: usize,
}

impl Mysql {
    pub async fn open(options: Opts, tls: &Tls, patience: Duration) -> DbResult<Self> {
        let options = OptsBuilder::from_opts(options)
            .prefer_socket(false)
            .client_found_rows(true)
            .stmt_cache_size(CACHED_STATEMENTS)
            .tcp_keepalive(Some(patience));
        let mut conn = match Conn::new(options.clone().ssl_opts(ssl_options(tls)?)).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) if tls.mode == Mode::Prefer => {
                Conn::new(options).await?
            }
            connected => connected?,
        };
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

    fn max_statement_bytes(&self) -> usize {
        self.max_packet.saturating_sub(1_024)
    }
}

fn ssl_options(tls: &Tls) -> DbResult<Option<SslOpts>> {
    if tls.mode == Mode::Disable {
        return Ok(None);
    }
    let keylane_tls::Tls { trust, verification, identity } = tls.load()?;
    let archive = identity.map(|identity| identity.to_pkcs12()).transpose().map_err(tls::setup_error)?;
    let options = SslOpts::default()
        .with_disable_built_in_roots(!trust.includes_system())
        .with_root_certs(trust.added_authorities().iter().cloned().map(Into::into).collect())
        .with_client_identity(archive.map(|archive| ClientIdentity::new(archive.into())))
        .with_danger_accept_invalid_certs(!verification.checks_authority())
        .with_danger_skip_domain_validation(!verification.checks_host_name());
    Ok(Some(options))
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

    async fn call_for_rows(&mut self, template: &Template, rows: Vec<Row>) -> DbResult<Answer> {
        let (sql, parameters) = template.render(rows);
        let may_inline =
            !template.is_on_target && size(&parameters) <= inline::MAX_BYTES.min(self.max_packet / 4);
        match may_inline.then(|| inline::inline(&sql, &parameters)).flatten() {
            Some(text) => answer(self.conn.query_iter(text).await?).await,
            None => self.call(&sql, parameters).await,
        }
    }

    fn piece_limits(&self, template: &Template) -> PieceLimits {
        let limits = template.limits();
        PieceLimits { bytes: limits.bytes.min(self.max_statement_bytes()), ..limits }
    }

    async fn definition(&mut self, table: &TableName) -> DbResult<String> {
        shape::definition(&mut self.conn, table).await
    }

    async fn describe(&mut self, table: &TableName, definition: &str) -> DbResult<Table> {
        shape::describe(&mut self.conn, table, definition).await
    }

    /// The server checks privileges first of all when it prepares a statement, and this one is never run.
    async fn permits(&mut self, table: &TableName, privilege: Privilege) -> DbResult<bool> {
        let table = table.quoted(Dialect::Mysql);
        let sql = match privilege {
            Privilege::Select => format!("SELECT 1 FROM {table}"),
            Privilege::Insert => format!("INSERT INTO {table} () VALUES ()"),
            Privilege::Update => format!("UPDATE {table} SET keylane_no_column = 1"),
            Privilege::Delete => format!("DELETE FROM {table}"),
            Privilege::UseSequences => return Ok(true),
            Privilege::Create => format!("CREATE TABLE {table} (keylane_no_column INT)"),
        };
        match self.conn.prep(sql).await {
            Ok(_) => Ok(true),
            Err(Error::Server(error)) => Ok(error.code != errors::TABLE_ACCESS_DENIED),
            Err(error) => Err(error.into()),
        }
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
