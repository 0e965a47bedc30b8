//! The host's side of the interface `http`. Its requests and those of `wasi:http` all go through
//! [`Outbound`].

mod checked;
mod client;
mod outbound;
mod recorder;
mod status;

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http_body_util::{BodyExt, Full};
use keylane_core::{Cause, Failure};
use wasmtime_wasi_http::{DEFAULT_FORBIDDEN_HEADERS, Error as HttpError, WasiBody};

pub(crate) use self::checked::CheckedStatuses;
pub(crate) use self::client::Client;
pub(crate) use self::outbound::Outbound;
pub use self::recorder::{Recorder, Sent};
use crate::bindings::http::{Body, Request, Response};
use crate::bindings::types;
use crate::required;

/// A longer response body is truncated to this size.
const MAX_RESPONSE_BYTES: usize = 8 << 20;

/// Sends a request of the interface `http`, and reads the whole response.
pub(crate) async fn send(outbound: &mut Outbound, request: Request) -> Result<Response, types::Failure> {
    required::check(&request.extensions, required::KNOWN_IN_REQUEST).map_err(|message| {
        Failure::new(Cause::PluginBrokeContract, format!("the plugin's request can't be sent: {message}"))
    })?;
    let timeout = request.timeout_ms.map_or(Duration::MAX, |ms| Duration::from_millis(ms.into()));
    let request = outgoing(request).map_err(|message| {
        Failure::new(Cause::HttpRequestMalformed, format!("the request is malformed: {message}"))
    })?;
    let host = request.uri().host().unwrap_or_default().to_owned();
    let sending = outbound.send(request, Duration::MAX);
    let answered = tokio::time::timeout(timeout, async { incoming(sending.await?).await }).await;
    answered.unwrap_or(Err(HttpError::HttpResponseTimeout)).map_err(|error| {
        let (message, cause) = match error {
            HttpError::DestinationUnavailable => ("can't be reached".to_owned(), Cause::HttpUnreachable),
            HttpError::TlsProtocolError => ("failed the TLS handshake".to_owned(), Cause::HttpUnreachable),
            HttpError::HttpResponseTimeout => {
                (format!("sent no response in {timeout:?}"), Cause::HttpNoResponse)
            }
            HttpError::ConnectionTerminated => {
                ("closed the connection without a response".to_owned(), Cause::HttpNoResponse)
            }
            other => (format!("sent an incomplete response: {other}"), Cause::HttpNoResponse),
        };
        Failure::new(cause, format!("{host} {message}")).into()
    })
}

pub(crate) fn check(checked: &mut CheckedStatuses, response: &Response) -> Result<(), types::Failure> {
    status::check(response, SystemTime::now()).map_err(|failure| checked.give(failure))
}

/// Builds the request. No error quotes the URL or a header's value, because either may be a secret.
fn outgoing(Request { method, url, headers, body, .. }: Request) -> Result<http::Request<WasiBody>, String> {
    let request = http::Request::builder().method(method.as_str()).uri(url);
    let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
    let body = match body {
        Body::Text(text) => text.into_bytes(),
        Body::Bytes(bytes) => bytes,
    };
    let length = body.len();
    let mut request = request.body(full_body(body.into())).map_err(|error| error.to_string())?;
    if !matches!(request.uri().scheme_str(), Some("http" | "https")) {
        return Err("its URL doesn't start with http:// or https://".into());
    }
    for name in DEFAULT_FORBIDDEN_HEADERS.iter().chain([&HOST]) {
        request.headers_mut().remove(name);
    }
    request.headers_mut().try_insert(CONTENT_LENGTH, length.into()).map_err(|error| error.to_string())?;
    Ok(request)
}

async fn incoming(response: http::Response<WasiBody>) -> Result<Response, HttpError> {
    let (head, mut frames) = response.into_parts();
    let mut body = Vec::new();
    while body.len() < MAX_RESPONSE_BYTES
        && let Some(frame) = frames.frame().await
    {
        body.extend(frame?.into_data().unwrap_or_default());
    }
    body.truncate(MAX_RESPONSE_BYTES);
    let body = String::from_utf8(body).map_or_else(|error| Body::Bytes(error.into_bytes()), Body::Text);
    Ok(Response { status: head.status.as_u16(), headers: pairs(&head.headers), body, extensions: Vec::new() })
}

fn full_body(body: Bytes) -> WasiBody {
    Full::new(body).map_err(|never| match never {}).boxed_unsync()
}

fn pairs(headers: &http::HeaderMap) -> Vec<(String, String)> {
    headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect()
}
