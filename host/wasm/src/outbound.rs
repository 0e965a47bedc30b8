//! A plugin's HTTP requests: only to granted hosts, only during `write`, over shared connections.
//!
//! The client follows no redirect and uses no proxy, so every request that leaves is one that was
//! checked here.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use http::uri::Scheme;
use http_body_util::BodyExt;
use hyper_tls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use keylane_core::contract::{Effect, Grants};
use keylane_core::text::quote;
use keylane_core::{Contract, Failure};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody, WasiHttpHooks};

use crate::Tls;
use crate::bindings::log::Level;
use crate::log::PluginLog;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Below the minute after which load balancers commonly close a quiet connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// How many of an instance's requests may await their responses at once.
const MAX_PENDING: usize = 64;

type Pending<T> = Box<dyn Future<Output = Result<T, HttpError>> + Send>;

/// What all instances of an external plugin share.
pub(crate) struct Client {
    pool: hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, WasiBody>,
    grants: Grants,
    log: Arc<PluginLog>,
}

impl Client {
    /// A request can't be rolled back, so a transactional plugin gets no client.
    pub fn for_contract(
        contract: &Contract,
        tls: &Tls,
        log: &Arc<PluginLog>,
    ) -> native_tls::Result<Option<Arc<Self>>> {
        if contract.effect == Effect::Transactional {
            return Ok(None);
        }
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(HttpsConnector::from((tcp, tls.connector()?.into())));
        Ok(Some(Arc::new(Self { pool, grants: contract.needs.clone(), log: Arc::clone(log) })))
    }

    /// `wasi:http`'s codes have no room for the cause of a failed connection, so it is logged.
    fn explain(&self, server: &str, error: &hyper_util::client::legacy::Error) -> HttpError {
        let causes = || std::iter::successors(error.source(), |cause| (*cause).source());
        let is_tls = causes().any(|cause| cause.is::<native_tls::Error>());
        let cause = causes().find(|cause| cause.is::<native_tls::Error>()).or(causes().last());
        let cause = cause.map(ToString::to_string).unwrap_or_default();
        if error.is_connect() {
            self.log.write(Level::Warn, &format!("can't connect to {server}: {cause}"));
        } else if cause.contains("alert") {
            // In TLS 1.3 a server turns a client's certificate down only after the handshake.
            self.log.write(Level::Warn, &format!("{server} ended the TLS session: {cause}"));
        }
        match error.is_connect() {
            true if is_tls => HttpError::TlsProtocolError,
            true => HttpError::DestinationUnavailable,
            false => HttpError::ConnectionTerminated,
        }
    }
}

/// One instance's side.
pub(crate) struct Outbound {
    /// During a `write` of an external plugin: the client, and what ends the requests that it leaves behind.
    call: Option<(Arc<Client>, CancellationToken)>,
    pending: Arc<Semaphore>,
    /// The first request that was denied. No retry could cure that, whatever the plugin makes of it.
    pub refusal: Option<Failure>,
}

impl Outbound {
    pub fn new() -> Self {
        Self { call: None, pending: Arc::new(Semaphore::new(MAX_PENDING)), refusal: None }
    }

    /// Allows requests until the guard is dropped, and then ends those that are left.
    pub fn allow(&mut self, client: Option<&Arc<Client>>) -> impl Drop + use<> {
        let ended = CancellationToken::new();
        self.call = client.map(|client| (Arc::clone(client), ended.clone()));
        ended.drop_guard()
    }
}

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        let uri = request.uri();
        let port = uri.port_u16().unwrap_or(if uri.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 });
        let server = format!("{}:{port}", uri.host().unwrap_or_default());
        let Some((client, ended)) = self.call.clone().filter(|(client, _)| client.grants.reach(&server))
        else {
            let why = match self.call {
                Some(_) => "which is not among its contract's needs",
                None => "but only an external plugin's `write` may use HTTP",
            };
            self.refusal.get_or_insert(Failure::Fatal(format!("the plugin calls {}, {why}", quote(&server))));
            return Box::new(async { Err(HttpError::HttpRequestDenied) });
        };
        let permit = Arc::clone(&self.pending).try_acquire_owned();
        let patience = options.and_then(|options| options.first_byte_timeout).unwrap_or(Duration::MAX);
        Box::new(async move {
            let _permit = permit.map_err(|_| HttpError::ConnectionLimitReached)?;
            let sent =
                ended.run_until_cancelled(tokio::time::timeout(patience, client.pool.request(request))).await;
            let answered =
                sent.ok_or(HttpError::ConnectionTerminated)?.map_err(|_| HttpError::HttpResponseTimeout)?;
            let response = answered.map_err(|error| client.explain(&server, &error))?;
            let done: Pending<()> = Box::new(async { Ok(()) });
            Ok((response.map(|body| body.map_err(HttpError::Hyper).boxed_unsync()), done))
        })
    }
}
