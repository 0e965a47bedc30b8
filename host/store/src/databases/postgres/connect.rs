//! Parses a URL, and opens a connection with the session settings that keylane relies on.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use keylane_core::sql::Row;
use native_tls::TlsConnector;
use postgres_native_tls::MakeTlsConnector;
use tokio::task::JoinHandle;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, NoTls, Socket};

use super::driver::Postgres;
use crate::database::ParsedUrl;
use crate::error::{DbError, DbResult, Kind};
use crate::session::{Access, Driver, ESCAPE_ADVICE, Endpoint, LOCK_TIMEOUT, ServerUrl, suggest_tls};
use crate::tls::{self, Mode, Tls};

pub(super) const EXAMPLE_URL: &str = "postgres://user:password@host:5432/database";

const DEFAULT_PORT: u16 = 5_432;

/// How PostgreSQL and PgBouncer say that they require TLS.
/// No error code says this, so only the server's message can.
fn may_require_tls(error: &DbError) -> bool {
    ["no encryption", "SSL off", "SSL required"].iter().any(|sign| error.message.contains(sign))
}

#[derive(PartialEq, Eq)]
struct Server {
    /// It has at least one host.
    config: Config,
    tls: Tls,
}

pub(super) fn parse_url(rest: &str, folder: &Path) -> ParsedUrl {
    let ServerUrl { url, tls } = ServerUrl::parse(&format!("postgres://{rest}"), folder, EXAMPLE_URL)?;
    let config: Config = url.as_str().parse().map_err(|error: tokio_postgres::Error| {
        // The client's errors name a parameter and never a value. But an unescaped & makes part of a password a name.
        if url.query_pairs().any(|(name, _)| name == "password") {
            return format!("a parameter is unknown or has a wrong value; {ESCAPE_ADVICE}");
        }
        format!("not a PostgreSQL URL: {}", std::error::Error::source(&error).unwrap_or(&error))
    })?;
    if config.get_hosts().is_empty() {
        return Err(format!("the URL names no host; write {EXAMPLE_URL}"));
    }
    Ok(Arc::new(Server { config, tls }))
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match &self.config.get_hosts()[0] {
            Host::Tcp(name) => name.into(),
            Host::Unix(folder) => folder.to_string_lossy(),
        };
        let port = self.config.get_ports().first().unwrap_or(&DEFAULT_PORT);
        write!(f, "postgres://{host}:{port}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

#[async_trait]
impl Endpoint for Server {
    async fn connect(&self, _: Access, timeout: Duration) -> DbResult<Box<dyn Driver>> {
        let mut config = self.config.clone();
        if config.get_application_name().is_none() {
            config.application_name("keylane");
        }
        config.keepalives_idle(timeout);
        let (client, socket_task) = sign_in(config, &self.tls)
            .await
            .map_err(|error| suggest_tls(error, &self.tls, may_require_tls))?;
        let mut driver = Postgres::new(client, socket_task);
        configure(&mut driver, timeout).await?;
        Ok(Box::new(driver))
    }
}

/// Plans are not cached, because a plan that was made while one of keylane's tables was empty would keep scanning it.
/// Commits are synchronous, because a batch must be on disk before its offsets are committed.
async fn configure(driver: &mut Postgres, timeout: Duration) -> DbResult<()> {
    let timeout = timeout.as_millis();
    let lock_timeout = LOCK_TIMEOUT.as_millis();
    let settings = format!(
            "SET default_transaction_isolation = 'read committed'; SET standard_conforming_strings = on;
         SET TimeZone = 'UTC'; SET DateStyle = 'ISO, YMD'; SET plan_cache_mode = force_custom_plan; SET jit = off;
         SET idle_in_transaction_session_timeout = {timeout}; SET tcp_user_timeout = {timeout};
         SET statement_timeout = {timeout}; SET lock_timeout = {lock_timeout};
         SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"
        );
    driver.script(&settings).await?;
    let encoding = "SELECT 1 WHERE current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')";
    if driver.call(encoding, Row::new()).await?.matched == 0 {
        return Err(Kind::Setup
            .error("the database's encoding can't store all text; use a database with ENCODING 'UTF8'"));
    }
    Ok(())
}

/// Returns the client, and the task that owns its socket.
async fn sign_in(mut config: Config, tls: &Tls) -> DbResult<(Client, JoinHandle<()>)> {
    config.ssl_mode(match tls.mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
    });
    let addresses = match (config.get_hosts(), config.get_hostaddrs()) {
        ([Host::Tcp(name)], []) => resolve(name).await?,
        _ => Vec::new(),
    };
    let at_address = |address| config.clone().hostaddr(address).clone();
    let configs =
        if addresses.is_empty() { vec![config] } else { addresses.into_iter().map(at_address).collect() };
    match tls.mode {
        // Building a TLS connector parses all of the system's certificate authorities, which costs more than the rest of a connection.
        Mode::Disable => first_to_answer(configs, NoTls).await,
        _ => first_to_answer(configs, MakeTlsConnector::new(connector(tls)?)).await,
    }
}

async fn resolve(name: &str) -> DbResult<Vec<IpAddr>> {
    let found = tokio::net::lookup_host((name, 0)).await;
    Ok(found.map_err(|error| Kind::Unavailable.error(error.to_string()))?.map(|at| at.ip()).collect())
}

/// Tries each address until a server answers, even with an error. The client library would go on to the next address
/// and report only its last error. A wrong password over IPv4 would then look like an outage over IPv6.
async fn first_to_answer<T>(configs: Vec<Config>, tls: T) -> DbResult<(Client, JoinHandle<()>)>
where
    T: MakeTlsConnect<Socket, Stream: Send + 'static> + Clone,
{
    let mut outage = Kind::Unavailable.error("the host name has no address");
    for config in configs {
        match config.connect(tls.clone()).await.map_err(DbError::from) {
            Ok((client, connection)) => return Ok((client, tokio::spawn(async { drop(connection.await) }))),
            Err(error) if error.kind == Kind::Unavailable => outage = error,
            Err(error) => return Err(error),
        }
    }
    Err(outage)
}

fn connector(tls: &Tls) -> DbResult<TlsConnector> {
    let mut builder = tls.load()?.builder().map_err(tls::setup_error)?;
    postgres_native_tls::set_postgresql_alpn(&mut builder);
    builder.build().map_err(tls::setup_error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_wrong_password_is_reported_although_other_addresses_are_dead() {
        let mut refused: Config = keylane_harness::service("POSTGRES_URL").parse().unwrap();
        refused.password("wrong");
        let dead = Config::new().user("nobody").host_path("/nonexistent").clone();
        let error = first_to_answer(vec![dead.clone(), refused, dead], NoTls).await.unwrap_err();
        assert_eq!(error.kind, Kind::AccessDenied);
        assert!(error.message.contains("28P01"), "{}", error.message);
    }
}
