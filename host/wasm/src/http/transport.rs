//! The pool of connections that a plugin's requests, and the requests for its token, go through.
//!
//! It follows no redirect, so a request goes only to the server that it names.

use std::error::Error as _;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::PROXY_AUTHORIZATION;
use http::uri::Scheme;
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::{self as pooled};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use keylane_core::Failure;
use wasmtime_wasi_http::{Error as HttpError, WasiBody};

use super::connector::{Connector, Route, refusal};
use super::settings::HttpSettings;
use crate::bindings::log::Level;
use crate::log::PluginLog;

/// Shorter than the 60 s after which load balancers commonly close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) enum SendError {
    Exchange(HttpError),
    /// The request has not reached its server, because of the proxy or the token. `wasi:http` has no code for that.
    Setup(Failure),
}

impl From<HttpError> for SendError {
    fn from(error: HttpError) -> Self {
        Self::Exchange(error)
    }
}

/// An extension of a response: when its request started, after any wait for a token.
#[derive(Clone, Copy)]
pub(super) struct StartedAt(pub Instant);

pub(super) struct Transport {
    pub route: Route,
    pool: pooled::Client<Connector, WasiBody>,
    log: Arc<PluginLog>,
}

impl Transport {
    pub fn new(settings: &HttpSettings, log: &Arc<PluginLog>) -> native_tls::Result<Self> {
        let route = Route::new(settings.proxy.clone());
        let pool = pooled::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(Connector::new(route.clone(), settings.tls.connector()?));
        Ok(Self { route, pool, log: Arc::clone(log) })
    }

    /// `timeout` limits the wait for the response's head, from the start of connecting.
    pub async fn send(
        &self,
        server: &str,
        mut request: http::Request<WasiBody>,
        timeout: Duration,
    ) -> Result<http::Response<WasiBody>, SendError> {
        // In a tunnel, the header would reach the server.
        let proxy = self.route.proxy.as_ref().filter(|_| request.uri().scheme() != Some(&Scheme::HTTPS));
        if let Some(value) = proxy.and_then(|proxy| proxy.authorization.as_ref()) {
            let value = HeaderValue::from_str(value).map_err(|_| HttpError::ConfigurationError)?;
            let inserted = request.headers_mut().try_insert(PROXY_AUTHORIZATION, value);
            inserted.map_err(|_| HttpError::HttpRequestHeaderSectionSize(None))?;
        }
        let started_at = StartedAt(Instant::now());
        let answered = tokio::time::timeout(timeout, self.pool.request(request)).await;
        let mut response = answered
            .map_err(|_| HttpError::HttpResponseTimeout)?
            .map_err(|error| self.explain(server, &error))?;
        response.extensions_mut().insert(started_at);
        match proxy {
            Some(proxy) if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                Err(SendError::Setup(refusal(proxy, server, 407)))
            }
            _ => Ok(response.map(|body| body.map_err(HttpError::Hyper).boxed_unsync())),
        }
    }

    /// The codes of `wasi:http` can't say why a connection failed, so the cause is logged.
    fn explain(&self, server: &str, error: &pooled::Error) -> SendError {
        let causes = || std::iter::successors(error.source(), |cause| (*cause).source());
        if let Some(failure) = causes().find_map(|cause| cause.downcast_ref::<Failure>()) {
            return SendError::Setup(failure.clone());
        }
        let is_tls = causes().any(|cause| cause.is::<native_tls::Error>());
        let cause = causes().find(|cause| cause.is::<native_tls::Error>()).or(causes().last());
        let cause = cause.map(ToString::to_string).unwrap_or_default();
        if error.is_connect() {
            self.log.write(Level::Warn, &format!("can't connect to {server}: {cause}"));
        } else if cause.contains("alert") {
            // In TLS 1.3 a server rejects a client's certificate only after the handshake.
            self.log.write(Level::Warn, &format!("{server} ended the TLS session: {cause}"));
        }
        SendError::Exchange(match error.is_connect() {
            true if is_tls => HttpError::TlsProtocolError,
            true => HttpError::DestinationUnavailable,
            false => HttpError::ConnectionTerminated,
        })
    }
}
