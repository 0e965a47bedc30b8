//! Reaches a server and signs in.

use std::net::IpAddr;

use native_tls::TlsConnector;
use postgres_native_tls::MakeTlsConnector;
use tokio::task::JoinHandle;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, NoTls, Socket};

use crate::error::{DbError, DbResult, Kind};
use crate::tls::{self, Mode, Tls};

/// The task owns the socket.
pub(super) async fn connect(mut config: Config, tls: &Tls) -> DbResult<(Client, JoinHandle<()>)> {
    config.ssl_mode(match tls.mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        Mode::Require | Mode::VerifyCa | Mode::VerifyFull => SslMode::Require,
    });
    let addresses = match (config.get_hosts(), config.get_hostaddrs()) {
        ([Host::Tcp(name)], []) => resolve(name).await?,
        _ => Vec::new(),
    };
    let at = |address| config.clone().hostaddr(address).clone();
    let configs = if addresses.is_empty() { vec![config] } else { addresses.into_iter().map(at).collect() };
    match tls.mode {
        // Making a connector parses all the system's authorities, which costs more than the rest of a connection.
        Mode::Disable => first_to_answer(configs, NoTls).await,
        _ => first_to_answer(configs, MakeTlsConnector::new(connector(tls)?)).await,
    }
}

async fn resolve(name: &str) -> DbResult<Vec<IpAddr>> {
    let found = tokio::net::lookup_host((name, 0)).await;
    Ok(found.map_err(|error| Kind::Unavailable.error(error.to_string()))?.map(|at| at.ip()).collect())
}

/// The driver would go on to a name's next address after a refusal, and report only its last error. A wrong
/// password over IPv4 would then pass for an outage of IPv6.
async fn first_to_answer<T>(configs: Vec<Config>, tls: T) -> DbResult<(Client, JoinHandle<()>)>
where
    T: MakeTlsConnect<Socket, Stream: Send + 'static> + Clone,
{
    let mut outage = Kind::Unavailable.error("its name has no address");
    for config in configs {
        match config.connect(tls.clone()).await.map_err(DbError::from) {
            Ok((client, connection)) => return Ok((client, tokio::spawn(async { drop(connection.await) }))),
            Err(error) if error.kind == Kind::Unavailable => outage = error,
            Err(refusal) => return Err(refusal),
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
    async fn a_refusal_is_reported_although_other_addresses_are_dead() {
        let mut refused: Config = keylane_harness::service("POSTGRES_URL").parse().unwrap();
        refused.password("wrong");
        let dead = Config::new().user("nobody").host_path("/nonexistent").clone();
        let error = first_to_answer(vec![dead.clone(), refused, dead], NoTls).await.unwrap_err();
        assert_eq!(error.kind, Kind::AccessDenied);
        assert!(error.message.contains("28P01"), "{}", error.message);
    }
}
