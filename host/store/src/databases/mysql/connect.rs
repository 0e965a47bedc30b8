//! Parses a URL, and opens a connection with the session settings that keylane relies on.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, Error, Opts, OptsBuilder, SslOpts, UrlError};

use super::driver::Mysql;
use crate::database::ParsedUrl;
use crate::error::{DbError, DbResult};
use crate::session::{Access, Driver, Endpoint, LOCK_TIMEOUT, ServerUrl, suggest_tls};
use crate::tls::{self, Mode, Tls};

pub(super) const EXAMPLE_URL: &str = "mysql://user:password@host:3306/database";

/// Enough for the statements of a search for bad records, and few enough that large statements don't fill memory.
const CACHED_STATEMENTS: usize = 24;

/// A bad value is an error, and is never truncated. An id of 0 and the date `0000-00-00` are stored as they are,
/// because source databases have such values.
const SQL_MODE: &str =
    "STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION";

/// Errors that may mean that the server requires TLS. MariaDB, and a MySQL user with REQUIRE SSL, give the same error
/// as for a wrong password.
fn may_require_tls(error: &DbError) -> bool {
    matches!(error.number, Some(3_159 | 1_045))
}

#[derive(PartialEq, Eq)]
struct Server {
    options: Opts,
    tls: Tls,
}

pub(super) fn parse_url(rest: &str, folder: &Path) -> ParsedUrl {
    let ServerUrl { url, tls } = ServerUrl::parse(&format!("mysql://{rest}"), folder, EXAMPLE_URL)?;
    let options = Opts::from_url(url.as_str()).map_err(|error| match error {
        UrlError::UnknownParameter { param } => format!("`{param}` is not a parameter of a MySQL URL"),
        UrlError::InvalidParamValue { param, .. } => format!("the parameter `{param}` has a wrong value"),
        _ => format!("not a MySQL URL; write {EXAMPLE_URL}"),
    })?;
    Ok(Arc::new(Server { options, tls }))
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let database = self.options.db_name().unwrap_or_default();
        write!(f, "mysql://{}:{}/{database}", self.options.ip_or_hostname(), self.options.tcp_port())
    }
}

#[async_trait]
impl Endpoint for Server {
    async fn connect(&self, _: Access, timeout: Duration) -> DbResult<Box<dyn Driver>> {
        match self.open(timeout).await {
            Ok(driver) => Ok(Box::new(driver)),
            Err(error) => Err(suggest_tls(error, &self.tls, may_require_tls)),
        }
    }
}

impl Server {
    async fn open(&self, timeout: Duration) -> DbResult<Mysql> {
        let options = OptsBuilder::from_opts(self.options.clone())
            .prefer_socket(false)
            .client_found_rows(true)
            .stmt_cache_size(CACHED_STATEMENTS)
            .tcp_keepalive(Some(timeout));
        let mut conn = match Conn::new(options.clone().ssl_opts(ssl_options(&self.tls)?)).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer)) if self.tls.mode == Mode::Prefer => {
                Conn::new(options).await?
            }
            connected => connected?,
        };
        let timeout = timeout.as_secs();
        let lock_timeout = LOCK_TIMEOUT.as_secs();
        conn.query_drop(format!(
            "SET NAMES utf8mb4;
             SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
             SET SESSION autocommit = 1, completion_type = 'NO_CHAIN', sql_select_limit = 18446744073709551615,
                 sql_safe_updates = 0, sql_mode = '{SQL_MODE}', time_zone = '+00:00',
                 wait_timeout = {timeout}, net_read_timeout = {timeout}, net_write_timeout = {timeout},
                 innodb_lock_wait_timeout = {lock_timeout}, lock_wait_timeout = {lock_timeout}"
        ))
        .await?;
        let max_packet = conn.query_first("SELECT @@max_allowed_packet").await?.unwrap_or(usize::MAX);
        Ok(Mysql { conn, max_packet })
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
