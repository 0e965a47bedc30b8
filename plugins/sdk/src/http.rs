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

use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
pub use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri};
use wasip2::http::outgoing_handler::{self, ErrorCode, OutgoingRequest, RequestOptions};
use wasip2::http::types::{self, Fields, IncomingResponse, OutgoingBody, Scheme};
use wasip2::io::streams::{OutputStream, StreamError};

use crate::{Failure, Retry};

/// A longer body is cut here.
pub const MAX_RESPONSE_BYTES: usize = 8 << 20;

/// How much of a response's body goes into the message of a failure.
const QUOTED_CHARACTERS: usize = 300;

/// Sends a request, and returns its response whatever the status. It follows no redirect. `timeout`
/// is for the response to start, and again for its body.
///
/// A server that can't be reached makes the whole pipeline wait, and any other network error this key.
/// A request that is malformed rejects its record.
pub fn send(
    request: http::Result<Request<impl AsRef<[u8]>>>,
    timeout: Duration,
) -> Result<Response<Vec<u8>>, Failure> {
    let request = request.map_err(|error| format!("the request is malformed: {error}"))?;
    let outgoing = outgoing(&request).ok_or("the request has a method, URL or header that can't be sent")?;
    let nanoseconds = timeout.as_nanos().try_into().unwrap_or(u64::MAX);
    exchange(outgoing, request.body().as_ref(), nanoseconds).map_err(|code| {
        let (why, all) = match code {
            ErrorCode::DestinationUnavailable => ("can't be reached".to_owned(), true),
            ErrorCode::TlsProtocolError => ("fails the TLS handshake".to_owned(), true),
            ErrorCode::HttpResponseTimeout => (format!("gave no answer in {timeout:?}"), false),
            ErrorCode::ConnectionTerminated => ("closed the connection without an answer".to_owned(), false),
            other => (format!("gave no whole answer: {other}"), false),
        };
        let message = format!("{} {why}", request.uri().host().unwrap_or_default());
        Failure::Retry(Retry { message, after_ms: None, all })
    })
}

/// The usual meaning of a status:
///
/// | status | means |
/// | --- | --- |
/// | 2xx | done |
/// | 408, 5xx | this key retries, after `Retry-After` if there is one |
/// | 429 | the whole pipeline does |
/// | 3xx, 401, 403, 404, 405, 407 | the set-up is wrong: the pipeline stops, and nothing is held |
/// | other 4xx | the record is rejected |
pub fn check(response: &Response<Vec<u8>>) -> Result<(), Failure> {
    let message = format!("the server answered {}", response.status());
    let set_up = |hint: &str| Err(Failure::Fatal(format!("{message}; {hint}")));
    match response.status().as_u16() {
        200..=299 => Ok(()),
        300..=399 => set_up("redirects are not followed, so use the URL that it leads to"),
        401 | 403 | 407 => set_up("check the credentials"),
        404 | 405 => set_up("check the URL and the method"),
        status @ (..200 | 408 | 429 | 500..) => {
            let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
            let after_ms = asked
                .and_then(|text| retry_after(text, now))
                .map(|wait| wait.as_millis().min(u64::MAX.into()) as u64);
            Err(Failure::Retry(Retry { message, after_ms, all: status == 429 }))
        }
        _ => {
            let body: String =
                String::from_utf8_lossy(response.body()).trim().chars().take(QUOTED_CHARACTERS).collect();
            Err(Failure::Reject(if body.is_empty() { message } else { format!("{message}: {body}") }))
        }
    }
}

/// Seconds, or a date. A wait of nothing is left to the host's backoff.
fn retry_after(text: &str, now: impl FnOnce() -> SystemTime) -> Option<Duration> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(now()).ok())
        .filter(|wait| !wait.is_zero())
}

fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(wasip2::clocks::wall_clock::now().seconds)
}

fn outgoing(request: &Request<impl AsRef<[u8]>>) -> Option<OutgoingRequest> {
    let (headers, uri) = (Fields::new(), request.uri());
    for (name, value) in request.headers() {
        headers.append(name.as_str(), value.as_bytes()).ok()?;
    }
    headers.set("content-length", &[request.body().as_ref().len().to_string().into_bytes()]).ok()?;
    let outgoing = OutgoingRequest::new(headers);
    outgoing.set_method(&types::Method::Other(request.method().to_string())).ok()?;
    outgoing.set_scheme(Some(&Scheme::Other(uri.scheme_str()?.to_owned()))).ok()?;
    outgoing.set_authority(Some(uri.authority()?.as_str())).ok()?;
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    outgoing.set_path_with_query(Some(&format!("{}{query}", uri.path()))).ok()?;
    Some(outgoing)
}

fn exchange(request: OutgoingRequest, bytes: &[u8], timeout: u64) -> Result<Response<Vec<u8>>, ErrorCode> {
    let broken = || ErrorCode::HttpProtocolError;
    let (body, options) = (request.body().map_err(|()| broken())?, RequestOptions::new());
    options.set_first_byte_timeout(Some(timeout)).map_err(|()| broken())?;
    let pending = outgoing_handler::handle(request, Some(options))?;
    // A server may answer before it has read everything, so the response decides.
    let written = write_all(body.write().map_err(|()| broken())?, bytes);
    let _ = written.map(|()| OutgoingBody::finish(body, None));
    pending.subscribe().block();
    read_response(&pending.get().and_then(Result::ok).ok_or_else(broken)??, timeout)
}

fn write_all(stream: OutputStream, mut bytes: &[u8]) -> Result<(), StreamError> {
    while !bytes.is_empty() {
        stream.subscribe().block();
        let (now, later) = bytes.split_at(bytes.len().min(stream.check_write()? as usize));
        stream.write(now)?;
        bytes = later;
    }
    Ok(())
}

fn read_response(incoming: &IncomingResponse, timeout: u64) -> Result<Response<Vec<u8>>, ErrorCode> {
    let body = incoming.consume().map_err(|()| ErrorCode::HttpProtocolError)?;
    let stream = body.stream().map_err(|()| ErrorCode::HttpProtocolError)?;
    let (more, overdue) = (stream.subscribe(), wasip2::clocks::monotonic_clock::subscribe_duration(timeout));
    let mut bytes = Vec::new();
    while bytes.len() < MAX_RESPONSE_BYTES {
        if wasip2::io::poll::poll(&[&more, &overdue]).contains(&1) {
            return Err(ErrorCode::HttpResponseTimeout);
        }
        match stream.read((MAX_RESPONSE_BYTES - bytes.len()) as u64) {
            Ok(piece) => bytes.extend(piece),
            Err(StreamError::Closed) => break,
            Err(StreamError::LastOperationFailed(_)) => return Err(ErrorCode::HttpResponseIncomplete),
        }
    }
    let headers = incoming.headers().entries().into_iter();
    let response = headers.fold(Response::builder(), |response, (name, value)| response.header(name, value));
    response.status(incoming.status()).body(bytes).map_err(|_| ErrorCode::HttpProtocolError)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = || httpdate::parse_http_date("Sun, 01 Mar 2026 10:00:00 GMT").unwrap();
        let seconds = |text| retry_after(text, now).map(|wait| wait.as_secs_f64());
        assert_eq!(
            ["120", " 0.5 ", "Sun, 01 Mar 2026 10:01:00 GMT"].map(seconds),
            [120.0, 0.5, 60.0].map(Some)
        );
        assert_eq!(
            ["0", "-1", "soon", "1e99", "NaN", "Sun, 01 Mar 2026 09:00:00 GMT"].map(seconds),
            [None; 6]
        );
    }
}
