//! Opens connections, directly or through `http.proxy`.
//!
//! A proxy gets a plain HTTP request with its whole URL. For HTTPS, it is asked for a tunnel, and sees only the server's
//! name.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_tls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use keylane_core::{Cause, Failure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower_service::Service;

use super::settings::Proxy;
use super::status;

/// For the name's lookup, the connection, the proxy's tunnel and the TLS handshake together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The longest answer to a request for a tunnel.
const MAX_HEAD_BYTES: usize = 16 << 10;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Connecting<T> = Pin<Box<dyn Future<Output = Result<T, BoxError>> + Send>>;

/// The `host:port` that a URL names.
pub(super) fn server_of(uri: &Uri) -> String {
    let port = uri.port_u16().unwrap_or(if uri.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 });
    format!("{}:{port}", uri.host().unwrap_or_default())
}

/// An error that is the proxy's is a [`Failure`].
#[derive(Clone)]
pub(super) struct Connector(HttpsConnector<Route>);

impl Connector {
    pub fn new(route: Route, tls: native_tls::TlsConnector) -> Self {
        Self(HttpsConnector::from((route, tls.into())))
    }
}

impl Service<Uri> for Connector {
    type Response = MaybeHttpsStream<Stream>;
    type Error = BoxError;
    type Future = Connecting<Self::Response>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, self.0.call(uri));
        Box::pin(async move {
            connecting.await.unwrap_or_else(|_| Err(format!("no connection in {CONNECT_TIMEOUT:?}").into()))
        })
    }
}

/// The way to a server, below TLS.
#[derive(Clone)]
pub(super) struct Route {
    tcp: HttpConnector,
    pub proxy: Option<Proxy>,
}

impl Route {
    pub fn new(proxy: Option<Proxy>) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // This shares the time among a name's addresses.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        Self { tcp, proxy }
    }

    /// Checks that the proxy can be reached, and takes the credentials. Many proxies refuse a tunnel to a port that they
    /// forward plain requests to, so no other answer is a failure.
    pub async fn check_proxy(&self, server: &str) -> Result<(), Failure> {
        let Some(proxy) = &self.proxy else { return Ok(()) };
        let mut stream = self.connect_to(proxy).await?;
        match tokio::time::timeout(CONNECT_TIMEOUT, ask_for_tunnel(&mut stream, proxy, server)).await {
            // Some proxies answer a wrong password with 401.
            Ok(Ok(status @ (401 | 407))) => Err(refusal(proxy, server, status)),
            _ => Ok(()),
        }
    }

    async fn connect(mut self, uri: Uri) -> Result<Stream, BoxError> {
        let Some(proxy) = &self.proxy else {
            return Ok(Stream { io: self.tcp.call(uri).await?, is_to_proxy: false });
        };
        let mut stream = self.connect_to(proxy).await?;
        let is_tunnel = uri.scheme() == Some(&Scheme::HTTPS);
        if is_tunnel {
            let server = server_of(&uri);
            let status = ask_for_tunnel(&mut stream, proxy, &server).await.map_err(|error| {
                let message = format!("the proxy {} opened no tunnel to {server}: {error}", proxy.server);
                Failure::new(Cause::HttpUnreachable, message)
            })?;
            if !(200..300).contains(&status) {
                return Err(refusal(proxy, &server, status).into());
            }
        }
        Ok(Stream { io: TokioIo::new(stream), is_to_proxy: !is_tunnel })
    }

    async fn connect_to(&self, proxy: &Proxy) -> Result<TcpStream, Failure> {
        let unreachable = |error: &dyn std::error::Error| {
            let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            Failure::new(
                Cause::HttpUnreachable,
                format!("the proxy {} can't be reached: {cause}", proxy.server),
            )
        };
        let uri: Uri = format!("http://{}", proxy.server).parse().map_err(|error| unreachable(&error))?;
        let mut tcp = self.tcp.clone();
        let connected = tcp.call(uri).await;
        connected.map(TokioIo::into_inner).map_err(|error| unreachable(&error))
    }
}

impl Service<Uri> for Route {
    type Response = Stream;
    type Error = BoxError;
    type Future = Connecting<Stream>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}

/// Returns the status of the proxy's answer. In TLS the client speaks first, so nothing follows that answer.
async fn ask_for_tunnel(stream: &mut TcpStream, proxy: &Proxy, server: &str) -> io::Result<u16> {
    let credentials = proxy.authorization.as_ref().map(|value| format!("Proxy-Authorization: {value}\r\n"));
    let request =
        format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n{}\r\n", credentials.unwrap_or_default());
    stream.write_all(request.as_bytes()).await?;
    let mut head = Vec::new();
    while head.len() < MAX_HEAD_BYTES {
        if stream.read_buf(&mut head).await? == 0 {
            return Err(io::Error::other("it closed the connection"));
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        if response.parse(&head).map_err(|_| io::Error::other("its answer is not HTTP"))?.is_complete() {
            return Ok(response.code.unwrap_or_default());
        }
    }
    Err(io::Error::other("its answer is too long"))
}

/// The proxy has answered a request for `server` with `status`, and passed nothing on.
pub(super) fn refusal(proxy: &Proxy, server: &str, status: u16) -> Failure {
    let cause = match status {
        // Some proxies answer 404 if they can't look up the server's name.
        404 | 408 | 429 | 500.. => Cause::HttpUnreachable,
        _ => Cause::ProxyRefused,
    };
    Failure::new(cause, format!("the proxy {} answered {} for {server}", proxy.server, status::name(status)))
}

pub(super) struct Stream {
    io: TokioIo<TcpStream>,
    /// Whether the proxy reads the requests, which must then have whole URLs.
    is_to_proxy: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_to_proxy)
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
