//! The admin server of one instance: metrics, health checks, Kafka Connect's REST API, and the web page.

mod access;
mod connect;
mod fleet;
mod health;
mod page;
mod view;
mod worker;

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, Request, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use keylane_config::StartupError;
use keylane_core::Failure;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::access::Token;
use self::view::PipelineView;
use crate::pipeline::Pipeline;

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 32 << 10;

/// The time for a request's headers to arrive. Each connection carries one request.
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);

/// The lifetime of a connection, so that a client that reads slowly can't keep it open.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);

/// A port that is bound, but not served yet.
pub struct Admin {
    listener: TcpListener,
    pub address: SocketAddr,
    token: Option<Token>,
}

/// The state that all routes share.
struct Server {
    pipelines: BTreeMap<String, Arc<PipelineView>>,
    address: SocketAddr,
    token: Option<Token>,
}

type Shared = axum::extract::State<Arc<Server>>;

impl Admin {
    /// `text` is an address, or a port on 127.0.0.1.
    pub fn bind(text: &str) -> Result<Self, StartupError> {
        let setup_error =
            |reason: &dyn std::fmt::Display| StartupError::Setup(format!("--admin {text}: {reason}"));
        let host_and_port = text
            .trim_start_matches(':')
            .parse::<u16>()
            .map_or(text.to_owned(), |port| format!("127.0.0.1:{port}"));
        let address = host_and_port.to_socket_addrs().ok().and_then(Iterator::min);
        let address =
            address.ok_or_else(|| setup_error(&"expected a port, or an address such as 127.0.0.1:8083"))?;
        let token = Token::from_environment().map_err(|reason| setup_error(&reason))?;
        if token.is_none() && !address.ip().is_loopback() {
            return Err(setup_error(&format!(
                "an address that is not loopback needs a token; set {}",
                access::TOKEN_VARIABLE
            )));
        }
        let open = || {
            let listener = std::net::TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener: TcpListener::from_std(listener)?, token })
        };
        open().map_err(|error: std::io::Error| setup_error(&error))
    }

    /// Serves in the background until the process ends.
    pub fn serve(self, pipelines: Vec<Arc<Pipeline>>, reads_kafka: bool) {
        let Self { listener, address, token } = self;
        let start_view = |pipeline: Arc<Pipeline>| {
            (pipeline.settings.name.clone(), PipelineView::start(pipeline, reads_kafka))
        };
        let server =
            Arc::new(Server { pipelines: pipelines.into_iter().map(start_view).collect(), address, token });
        let routes = Router::new()
            .merge(health::routes())
            .merge(connect::routes())
            .merge(worker::routes())
            .merge(page::routes())
            .route("/", get(root))
            .method_not_allowed_fallback(async || {
                ApiError(StatusCode::METHOD_NOT_ALLOWED, "this route doesn't take that method".into())
            })
            .fallback(async || ApiError(StatusCode::NOT_FOUND, "there is no such route".into()))
            .layer(middleware::from_fn_with_state(Arc::clone(&server), access::check))
            .with_state(server);
        tracing::info!("the admin server is at http://{address}/");
        tokio::spawn(accept(listener, routes));
    }
}

async fn root(server: Shared, headers: HeaderMap) -> impl IntoResponse {
    let body = match worker::asks_for_json(&headers) {
        true => worker::info(&server).into_response(),
        false => Html(page::HTML).into_response(),
    };
    ([(header::VARY, "accept")], body)
}

/// Kafka Connect ignores a slash at the end of a path, and some of its clients send one.
fn without_trailing_slash<B>(mut request: Request<B>) -> Request<B> {
    let uri = request.uri();
    if let Some(path) = uri.path().strip_suffix('/').filter(|path| path.starts_with('/')) {
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        if let Ok(trimmed) = format!("{path}{query}").parse() {
            *request.uri_mut() = trimmed;
        }
    }
    request
}

async fn accept(listener: TcpListener, routes: Router) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = Arc::clone(&permits).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // The process may be out of file descriptors, so wait before trying again.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let service = TowerToHyperService::new(routes.clone());
        let service =
            service_fn(move |request: Request<Incoming>| service.call(without_trailing_slash(request)));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(2 * MAX_HEAD_BYTES)
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
            drop(permit);
        });
    }
}

impl Server {
    fn find(&self, name: &str) -> Result<&PipelineView, ApiError> {
        let found = self.pipelines.get(name).map(Arc::as_ref);
        found
            .ok_or_else(|| ApiError(StatusCode::NOT_FOUND, format!("this instance has no pipeline {name:?}")))
    }
}

/// An error response, in Kafka Connect's JSON format.
struct ApiError(StatusCode, String);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error_code": self.0.as_u16(), "message": self.1 }))).into_response()
    }
}

impl From<Failure> for ApiError {
    fn from(failure: Failure) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, failure.to_string())
    }
}
