//! `--admin`: metrics, health, Kafka Connect's REST shapes, and the page. All of it is about this instance.

mod access;
mod connect;
mod health;
mod page;
mod watched;

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, middleware};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use keylane_config::StartupError;
use keylane_core::Failure;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::access::Token;
use self::watched::Watched;
use crate::pipeline::Pipeline;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 32 << 10;

/// For a request's head to arrive. A connection carries one request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);

/// For a whole connection, so that a client which reads slowly can't keep one.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);

/// A port that is open, and not yet served.
pub struct Admin {
    listener: TcpListener,
    pub address: SocketAddr,
    token: Option<Token>,
}

/// What the routes share.
struct Site {
    pipelines: BTreeMap<String, Arc<Watched>>,
    address: SocketAddr,
    token: Option<Token>,
}

type Shared = axum::extract::State<Arc<Site>>;

impl Admin {
    /// A port alone is on loopback.
    pub fn bind(text: &str) -> Result<Self, StartupError> {
        let refuse = |why: &dyn std::fmt::Display| StartupError::Setup(format!("--admin {text}: {why}"));
        let whole = text
            .trim_start_matches(':')
            .parse::<u16>()
            .map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
        let address = whole.to_socket_addrs().ok().and_then(Iterator::min);
        let address = address.ok_or_else(|| refuse(&"write a port, or an address such as 127.0.0.1:8083"))?;
        let token = Token::from_environment().map_err(|why| refuse(&why))?;
        if token.is_none() && !address.ip().is_loopback() {
            return Err(refuse(&format!(
                "an address beyond loopback needs a token; set {}",
                access::VARIABLE
            )));
        }
        let open = || {
            let listener = std::net::TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener: TcpListener::from_std(listener)?, token })
        };
        open().map_err(|error: std::io::Error| refuse(&error))
    }

    /// Until the process ends.
    pub fn serve(self, pipelines: Vec<Arc<Pipeline>>, reads_kafka: bool) {
        let Self { listener, address, token } = self;
        let watch =
            |pipeline: Arc<Pipeline>| (pipeline.settings.name.clone(), Watched::start(pipeline, reads_kafka));
        let site = Arc::new(Site { pipelines: pipelines.into_iter().map(watch).collect(), address, token });
        let routes = Router::new()
            .merge(health::routes())
            .merge(connect::routes())
            .merge(page::routes())
            .fallback(async || Problem(StatusCode::NOT_FOUND, "there is no such route".into()))
            .layer(middleware::from_fn_with_state(Arc::clone(&site), access::guard))
            .with_state(site);
        tracing::info!("the admin server is at http://{address}/");
        tokio::spawn(accept(listener, routes));
    }
}

async fn accept(listener: TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Such as being out of file descriptors.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(2 * MAX_HEAD_BYTES)
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
            drop(place);
        });
    }
}

impl Site {
    fn find(&self, name: &str) -> Result<&Watched, Problem> {
        let found = self.pipelines.get(name).map(Arc::as_ref);
        found.ok_or_else(|| Problem(StatusCode::NOT_FOUND, format!("this instance has no pipeline {name:?}")))
    }
}

/// An error, in Kafka Connect's shape.
struct Problem(StatusCode, String);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error_code": self.0.as_u16(), "message": self.1 }))).into_response()
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, failure.to_string())
    }
}
