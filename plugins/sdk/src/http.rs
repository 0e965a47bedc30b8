//! HTTP for external plugins, to the hosts that their contracts name.
//!
//! ```no_run
//! # use keylane_sdk::{Failure, Record, http};
//! # fn notify(record: &Record) -> Result<(), Failure> {
//! let request = http::Request::post("https://api.example.com/shipments")
//!     .header("Idempotency-Key", &record.token)
//!     .body(record.bytes());
//! http::check(&http::send(request, std::time::Duration::from_secs(10))?)
//! # }
//! ```

use std::time::Duration;

use http::HeaderMap;
pub use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};

use crate::Failure;
use crate::bindings::keylane::sink1_0_0::http as host;

/// Sends a request, and returns its response whatever the status, with the first 8 MiB of its body.
/// It follows no redirect.
///
/// If the server can't be reached, the whole pipeline waits. After any other network error, only this key
/// waits. A malformed request rejects its record.
pub fn send(
    request: http::Result<Request<impl AsRef<[u8]>>>,
    timeout: Duration,
) -> Result<Response<Vec<u8>>, Failure> {
    exchange(request, timeout, Vec::new())
}

/// As [`send`], but `timeout` limits the wait for the response to start, and then again the wait for its body.
pub fn send_in_stages(
    request: http::Result<Request<impl AsRef<[u8]>>>,
    timeout: Duration,
) -> Result<Response<Vec<u8>>, Failure> {
    exchange(request, timeout, vec![("body-timeout-ms".into(), timeout.as_millis().to_string())])
}

fn exchange(
    request: http::Result<Request<impl AsRef<[u8]>>>,
    timeout: Duration,
    extensions: Vec<(String, String)>,
) -> Result<Response<Vec<u8>>, Failure> {
    let request = request.map_err(|error| format!("the request is malformed: {error}"))?;
    let host::Response { status, headers, body, .. } = host::send(&host::Request {
        method: request.method().to_string(),
        url: request.uri().to_string(),
        headers: pairs(request.headers()),
        // As text, a large body would be checked for UTF-8 here, and again by the host.
        body: host::Body::Bytes(request.body().as_ref().to_vec()),
        timeout_ms: timeout.as_millis().try_into().ok(),
        extensions,
    })?;
    let body = match body {
        host::Body::Text(text) => text.into_bytes(),
        host::Body::Bytes(bytes) => bytes,
    };
    let response =
        headers.into_iter().fold(Response::builder(), |response, (name, value)| response.header(name, value));
    response
        .status(status)
        .body(body)
        .map_err(|error| Failure::retry(format!("the response is malformed: {error}")))
}

/// The usual meaning of a status:
///
/// | status | means |
/// | --- | --- |
/// | 2xx | done |
/// | 404, 408, 425, 5xx, and 403 with `Retry-After` | this key retries, after `Retry-After` if there is one |
/// | 429 | the whole pipeline waits, and then retries |
/// | 409 | the record is rejected; if the plugin returns that failure, the host first retries the record |
/// | 3xx, 401, 405, 407, other 403 | the set-up is wrong: the pipeline stops, and nothing is held |
/// | other 4xx | the record is rejected |
pub fn check(response: &Response<Vec<u8>>) -> Result<(), Failure> {
    ask_host(response, Vec::new())
}

/// What a status means to one API, in place of its usual meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// This key retries, after `Retry-After` if there is one. After a 429, the whole pipeline waits.
    Retry,
    /// The record is rejected. After a 409, the host first retries the record.
    Reject,
    /// The pipeline stops.
    Fatal,
}

/// As [`check`], but the response is a failure with this `meaning`, whatever its status.
pub fn check_as(response: &Response<Vec<u8>>, meaning: Meaning) -> Result<(), Failure> {
    let word = match meaning {
        Meaning::Retry => "retry",
        Meaning::Reject => "reject",
        Meaning::Fatal => "fatal",
    };
    ask_host(response, vec![("means".into(), word.into())])
}

fn ask_host(response: &Response<Vec<u8>>, extensions: Vec<(String, String)>) -> Result<(), Failure> {
    host::check(&host::Response {
        status: response.status().as_u16(),
        headers: pairs(response.headers()),
        body: body_of(response.body()),
        extensions,
    })
}

fn pairs(headers: &HeaderMap) -> Vec<(String, String)> {
    headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect()
}

fn body_of(bytes: &[u8]) -> host::Body {
    str::from_utf8(bytes)
        .map_or_else(|_| host::Body::Bytes(bytes.to_vec()), |text| host::Body::Text(text.to_owned()))
}
