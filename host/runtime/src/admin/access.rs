//! Authentication, cross-site protection and size limits for every request.
//!
//! Listening on loopback is not enough protection, since another site's page can make a browser send requests there.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use super::{ApiError, MAX_HEAD_BYTES, Server, Shared};

pub const TOKEN_VARIABLE: &str = "KEYLANE_ADMIN_TOKEN";

/// Only `PATCH` reads a body, and that route has its own limit. Clients of Kafka Connect may send others a small body.
const MAX_BODY_BYTES: u64 = 16 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cache-control", "no-store"),
];

/// The hash of a token. Hashes are compared, so that the time of a comparison reveals nothing about the token.
#[derive(PartialEq, Eq)]
pub(super) struct Token([u8; 32]);

impl Token {
    pub fn from_environment() -> Result<Option<Self>, String> {
        match std::env::var(TOKEN_VARIABLE).as_deref().map(str::trim) {
            Ok("") => Err(format!("{TOKEN_VARIABLE} is empty")),
            token => Ok(token.ok().map(Self::of)),
        }
    }

    fn of(text: &str) -> Self {
        Self(Sha256::digest(text).into())
    }

    /// Reads a bearer token, or the password of basic authentication with any user name, which is what a browser sends.
    fn from_header(authorization: &str) -> Option<Self> {
        let (scheme, credentials) = authorization.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("basic") {
            return scheme.eq_ignore_ascii_case("bearer").then(|| Self::of(credentials.trim()));
        }
        Some(Self::of(String::from_utf8(BASE64_STANDARD.decode(credentials).ok()?).ok()?.split_once(':')?.1))
    }
}

pub(super) async fn check(server: Shared, request: Request, next: Next) -> Response {
    let mut response = match rejection(&server, &request) {
        Some((status, message)) => ApiError(status, message.into()).into_response(),
        None => (tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await).unwrap_or_else(|_| {
            ApiError(StatusCode::GATEWAY_TIMEOUT, "the store did not answer in time".into()).into_response()
        }),
    };
    let challenge = (response.status() == StatusCode::UNAUTHORIZED)
        .then_some(("www-authenticate", r#"Basic realm="keylane""#));
    for (name, value) in SECURITY_HEADERS.into_iter().chain(challenge) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn rejection(server: &Server, request: &Request) -> Option<(StatusCode, &'static str)> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header("host").unwrap_or_default();
    let path = request.uri().path();
    // Another site may link to the page, since the page's HTML contains no data.
    let is_link =
        request.method() == Method::GET && path == "/" && header("sec-fetch-dest") == Some("document");
    let is_cross_site = header("sec-fetch-site")
        .is_some_and(|site| !matches!(site, "same-origin" | "none") && !is_link)
        || header("origin").is_some_and(|origin| {
            origin.split_once("://").is_none_or(|(_, origin_host)| origin_host != host)
        });
    let length = header("content-length").map_or(0, |length| length.parse().unwrap_or(u64::MAX));
    let head_bytes: usize = request.headers().values().map(HeaderValue::len).sum();
    Some(match &server.token {
        _ if is_cross_site => {
            (StatusCode::FORBIDDEN, "this server doesn't accept requests from another site's page")
        }
        // With DNS rebinding, another site points its own name at loopback, and then has the same origin.
        None if !is_loopback(host) => (
            StatusCode::FORBIDDEN,
            "without a token, this server accepts only requests whose Host is localhost or a loopback address",
        ),
        _ if !matches!(path, "/healthz" | "/readyz") && !is_authorized(server, request.headers()) => (
            StatusCode::UNAUTHORIZED,
            "send the admin token as a bearer token, or as the password of basic authentication",
        ),
        _ if head_bytes > MAX_HEAD_BYTES => {
            (StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "the headers are too large")
        }
        _ if request.method() != Method::PATCH
            && (length > MAX_BODY_BYTES || header("transfer-encoding").is_some()) =>
        {
            (StatusCode::PAYLOAD_TOO_LARGE, "the request body is too large; this route reads no body")
        }
        _ => return None,
    })
}

/// Whether the request has the token, or the server needs none.
pub(super) fn is_authorized(server: &Server, headers: &HeaderMap) -> bool {
    let sent = || Token::from_header(headers.get("authorization")?.to_str().ok()?);
    server.token.is_none() || server.token == sent()
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
