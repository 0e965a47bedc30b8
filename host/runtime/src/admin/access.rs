//! Who may ask, and for how much. A page of another site can make a browser send requests here, so
//! being on loopback is not enough.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use super::{MAX_HEAD_BYTES, Problem, Shared, Site};

pub const VARIABLE: &str = "KEYLANE_ADMIN_TOKEN";

/// No route reads a body, but clients of Kafka Connect may send a small one.
const MAX_BODY_BYTES: u64 = 16 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

const HEADERS: [(&str, &str); 5] = [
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

/// Its hash, so that the time that a comparison takes tells nothing of it.
#[derive(PartialEq, Eq)]
pub(super) struct Token([u8; 32]);

impl Token {
    pub fn from_environment() -> Result<Option<Self>, String> {
        match std::env::var(VARIABLE).as_deref().map(str::trim) {
            Ok("") => Err(format!("{VARIABLE} is empty")),
            token => Ok(token.ok().map(Self::of)),
        }
    }

    fn of(text: &str) -> Self {
        Self(Sha256::digest(text).into())
    }

    /// A bearer token or, as a browser sends it, the password of any user.
    fn given(authorization: &str) -> Option<Self> {
        let (scheme, credentials) = authorization.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("basic") {
            return scheme.eq_ignore_ascii_case("bearer").then(|| Self::of(credentials.trim()));
        }
        Some(Self::of(String::from_utf8(BASE64_STANDARD.decode(credentials).ok()?).ok()?.split_once(':')?.1))
    }
}

pub(super) async fn guard(site: Shared, request: Request, next: Next) -> Response {
    let mut response = match objection(&site, &request) {
        Some((status, why)) => Problem(status, why.into()).into_response(),
        None => (tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await).unwrap_or_else(|_| {
            Problem(StatusCode::GATEWAY_TIMEOUT, "the store is slow to answer".into()).into_response()
        }),
    };
    let challenge = (response.status() == StatusCode::UNAUTHORIZED)
        .then_some(("www-authenticate", r#"Basic realm="keylane""#));
    for (name, value) in HEADERS.into_iter().chain(challenge) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn objection(site: &Site, request: &Request) -> Option<(StatusCode, &'static str)> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let (host, path) = (header("host").unwrap_or_default(), request.uri().path());
    // A link may lead to the page, which by itself shows nothing.
    let is_link =
        request.method() == Method::GET && path == "/" && header("sec-fetch-dest") == Some("document");
    let is_foreign = header("sec-fetch-site")
        .is_some_and(|site| !matches!(site, "same-origin" | "none") && !is_link)
        || header("origin")
            .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, theirs)| theirs != host));
    let length = header("content-length").map_or(0, |length| length.parse().unwrap_or(u64::MAX));
    let head_bytes: usize = request.headers().values().map(HeaderValue::len).sum();
    Some(match &site.token {
        _ if is_foreign => (StatusCode::FORBIDDEN, "another site's page may not ask this server"),
        // Another site can point its own name at loopback, and would then be the same origin.
        None if !is_loopback(host) => {
            (StatusCode::FORBIDDEN, "without a token, this server answers only to localhost")
        }
        Some(token)
            if !matches!(path, "/healthz" | "/readyz")
                && header("authorization").and_then(Token::given).as_ref() != Some(token) =>
        {
            (StatusCode::UNAUTHORIZED, "give the admin token, as a bearer token or as a password")
        }
        _ if head_bytes > MAX_HEAD_BYTES => {
            (StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "the headers are too large")
        }
        _ if length > MAX_BODY_BYTES || header("transfer-encoding").is_some() => {
            (StatusCode::PAYLOAD_TOO_LARGE, "no route takes a body")
        }
        _ => return None,
    })
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}
