//! The host's side of the interface `http`. Its requests and those of `wasi:http` all go through
//! [`Outbound`].

mod body;
mod checked;
mod client;
mod connector;
mod oauth;
mod outbound;
mod recorder;
mod settings;
mod status;
mod token;
mod transport;

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http_body_util::{BodyExt, Full};
use keylane_core::{Cause, Failure};
use tokio::time::Instant;
use wasmtime_wasi_http::{DEFAULT_FORBIDDEN_HEADERS, Error as HttpError, WasiBody};

pub(crate) use self::checked::CheckedStatuses;
pub(crate) use self::client::Client;
pub(crate) use self::outbound::Outbound;
pub use self::recorder::{Recorder, Sent};
pub use self::settings::{HttpSettings, OAuth, Proxy};
use self::transport::{SendError, StartedAt};
use crate::bindings::http::{Body, Request, Response};
use crate::bindings::types;
use crate::{extensions, required};

/// A longer response body is truncated to this size.
const MAX_RESPONSE_BYTES: usize = 8 << 20;

/// Sends a request of the interface `http`, and reads the whole response.
pub(crate) async fn send(outbound: &mut Outbound, request: Request) -> Result<Response, Failure> {
    required::check(&request.extensions, required::KNOWN_IN_REQUEST).map_err(|message| {
        Failure::new(Cause::PluginBrokeContract, format!("the plugin's request can't be sent: {message}"))
    })?;
    let timeout = request.timeout_ms.map_or(Duration::MAX, |ms| Duration::from_millis(ms.into()));
    let body_timeout = extensions::find(&request.extensions, "body-timeout-ms")
        .map(|ms| ms.parse().map_or(Duration::MAX, Duration::from_millis));
    let request = outgoing(request).map_err(|message| {
        Failure::new(Cause::HttpRequestMalformed, format!("the request is malformed: {message}"))
    })?;
    let host = request.uri().host().unwrap_or_default().to_owned();
    let failure = |(what, cause): (String, Cause)| Failure::new(cause, format!("{host} {what}"));
    let sending = outbound.send(request, timeout);
    let exchange = async {
        let response = sending.await.map_err(|error| match error {
            SendError::Exchange(error) => failure(describe(&error, timeout)),
            SendError::Setup(failure) => failure,
        })?;
        let used = response.extensions().get::<StartedAt>().map_or(Duration::ZERO, |at| at.0.elapsed());
        let reading =
            tokio::time::timeout(body_timeout.unwrap_or(timeout.saturating_sub(used)), incoming(response));
        let read = reading.await.unwrap_or(Err(HttpError::ConnectionReadTimeout));
        read.map_err(|error| failure(describe(&error, body_timeout.unwrap_or(timeout))))
    };
    let Some((deadline, call_timeout)) = outbound.deadline() else { return exchange.await };
    let out_of_time =
        |what| failure((format!("{what} limits.call_timeout, {call_timeout:?}"), Cause::HttpNoResponse));
    if Instant::now() >= deadline {
        return Err(out_of_time("was not called, because the call had used up"));
    }
    let answered = tokio::time::timeout_at(deadline, exchange).await;
    answered.unwrap_or_else(|_| Err(out_of_time("sent no whole response within")))
}

/// What a server did, to follow its name, and the cause of that failure.
fn describe(error: &HttpError, timeout: Duration) -> (String, Cause) {
    let no_response = |what: String| (what, Cause::HttpNoResponse);
    match error {
        HttpError::DestinationUnavailable => ("can't be reached".to_owned(), Cause::HttpUnreachable),
        HttpError::TlsProtocolError => ("failed the TLS handshake".to_owned(), Cause::HttpUnreachable),
        HttpError::HttpResponseTimeout => no_response(format!("sent no response in {timeout:?}")),
        HttpError::ConnectionReadTimeout => {
            no_response(format!("did not finish its response in {timeout:?}"))
        }
        HttpError::ConnectionTerminated => no_response("closed the connection without a response".to_owned()),
        other => no_response(format!("sent an incomplete response: {other}")),
    }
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
        match frame {
            Ok(frame) => body.extend_from_slice(&frame.into_data().unwrap_or_default()),
            // A proxy that denies a request may reset the connection without reading it. A retry would never end.
            Err(_) if matches!(head.status.as_u16(), 401 | 403) => break,
            Err(error) => return Err(error),
        }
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
