//! The connections that all instances of an external plugin share.
//!
//! The client follows no redirect and uses no proxy, so a request goes only to the server that it names.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use hyper_tls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{self as pooled};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use keylane_tls::Tls;
use wasmtime_wasi_http::{Error as HttpError, WasiBody};

use super::Recorder;
use crate::bindings::log::Level;
use crate::log::PluginLog;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Shorter than the 60 s after which load balancers commonly close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) enum Client {
    Network(Arc<pooled::Client<HttpsConnector<HttpConnector>, WasiBody>>, Arc<PluginLog>),
    Recorded(Recorder),
}

impl Client {
    pub fn new(tls: &Tls, log: &Arc<PluginLog>) -> native_tls::Result<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let pool = pooled::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(HttpsConnector::from((tcp, tls.connector()?.into())));
        Ok(Self::Network(Arc::new(pool), Arc::clone(log)))
    }

    pub(super) async fn send(
        &self,
        server: &str,
        request: http::Request<WasiBody>,
    ) -> Result<http::Response<WasiBody>, HttpError> {
        match self {
            Self::Network(pool, log) => {
                let response = pool.request(request).await.map_err(|error| explain(server, &error, log))?;
                Ok(response.map(|body| body.map_err(HttpError::Hyper).boxed_unsync()))
            }
            Self::Recorded(recorder) => recorder.answer(request).await,
        }
    }
}

/// Converts the error for `wasi:http`. Its codes can't say why a connection failed, so the cause is logged.
fn explain(server: &str, error: &pooled::Error, log: &PluginLog) -> HttpError {
    let causes = || std::iter::successors(error.source(), |cause| (*cause).source());
    let is_tls = causes().any(|cause| cause.is::<native_tls::Error>());
    let cause = causes().find(|cause| cause.is::<native_tls::Error>()).or(causes().last());
    let cause = cause.map(ToString::to_string).unwrap_or_default();
    if error.is_connect() {
        log.write(Level::Warn, &format!("can't connect to {server}: {cause}"));
    } else if cause.contains("alert") {
        // In TLS 1.3 a server rejects a client's certificate only after the handshake.
        log.write(Level::Warn, &format!("{server} ended the TLS session: {cause}"));
    }
    match error.is_connect() {
        true if is_tls => HttpError::TlsProtocolError,
        true => HttpError::DestinationUnavailable,
        false => HttpError::ConnectionTerminated,
    }
}
