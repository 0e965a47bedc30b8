//! Reads a token endpoint's answer (RFC 6749, section 5). No message quotes the answer, except for a standard error code.

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use http::HeaderValue;
use keylane_core::{Cause, Failure};
use serde_json::Value;
use tokio::time::Instant;

use super::status;

/// A token with no lifetime is used until a server refuses it, or for this long.
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3_600);

/// The next token is fetched in the last quarter of a token's life, but no more than this long before its end.
const MAX_REFRESH_LEAD: Duration = Duration::from_secs(300);

/// A token is not sent in the last tenth of its life, up to this long, because it might expire on its way.
const MAX_EXPIRY_MARGIN: Duration = Duration::from_secs(10);

const ERROR_CODES: &[&str] = &[
    "access_denied",
    "invalid_client",
    "invalid_grant",
    "invalid_request",
    "invalid_resource",
    "invalid_scope",
    "invalid_target",
    "server_error",
    "temporarily_unavailable",
    "unauthorized_client",
    "unsupported_grant_type",
];

pub(super) struct Token {
    pub text: String,
    /// The value of the `Authorization` header.
    pub header: HeaderValue,
    pub refresh_at: Instant,
    pub usable_until: Instant,
    /// How many requests have carried it and got no 401. Those that still await their answers count too, because a
    /// server often refuses a request sooner than it finishes an earlier one.
    pub unrefused_requests: AtomicUsize,
}

impl Token {
    /// `asked_at` is when the request started, which is the earliest that the token's life can have begun.
    pub fn from_answer(
        server: &str,
        response: &http::Response<&[u8]>,
        asked_at: Instant,
    ) -> Result<Self, Failure> {
        let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let status = response.status().as_u16();
        let text =
            answer["access_token"].as_str().filter(|text| !text.is_empty() && response.status().is_success());
        let header = text.and_then(|text| HeaderValue::from_str(&format!("Bearer {text}")).ok());
        let Some((text, mut header)) = text.zip(header) else {
            let code = answer["error"].as_str().filter(|code| ERROR_CODES.contains(code));
            let is_outage = matches!(status, 408 | 425 | 429 | 500..)
                || matches!(code, Some("server_error" | "temporarily_unavailable"));
            let after = response.headers().get("retry-after").and_then(|value| value.to_str().ok());
            let after = after.and_then(|text| status::retry_after(text, std::time::SystemTime::now()));
            let detail = match code {
                Some(code) => format!(": {code}"),
                None if response.status().is_success() => ", with no usable `access_token`".to_owned(),
                None => String::new(),
            };
            return Err(Failure::new(
                if is_outage { Cause::TokenUnavailable { after } } else { Cause::TokenRefused },
                format!("the token endpoint {server} answered {}{detail}", status::name(status)),
            ));
        };
        header.set_sensitive(true);
        // Some servers send the number as text.
        let seconds = answer["expires_in"].as_f64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        let lifetime = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let lifetime =
            lifetime.filter(|lifetime| !lifetime.is_zero()).unwrap_or(MAX_LIFETIME).min(MAX_LIFETIME);
        Ok(Self {
            text: text.to_owned(),
            header,
            refresh_at: asked_at + (lifetime - (lifetime / 4).min(MAX_REFRESH_LEAD)),
            usable_until: asked_at + (lifetime - (lifetime / 10).min(MAX_EXPIRY_MARGIN)),
            unrefused_requests: AtomicUsize::new(0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(status: u16, body: &str, asked_at: Instant) -> Result<Token, Failure> {
        Token::from_answer(
            "s",
            &http::Response::builder().status(status).body(body.as_bytes()).unwrap(),
            asked_at,
        )
    }

    #[test]
    fn a_token_is_replaced_before_it_expires() {
        let now = Instant::now();
        let year = MAX_LIFETIME.as_secs();
        for (expires_in, expected) in [
            ("20", [15, 18]),
            ("\"3600\"", [3_300, 3_590]),
            ("null", [year - 300, year - 10]),
            ("1e300", [year - 300, year - 10]),
        ] {
            let token =
                read(200, &format!(r#"{{"access_token":"a","expires_in":{expires_in}}}"#), now).unwrap();
            assert_eq!([token.refresh_at, token.usable_until].map(|time| (time - now).as_secs()), expected);
        }
    }

    #[test]
    fn an_outage_is_told_from_a_refusal_and_the_answer_is_not_quoted() {
        let outage = || Cause::TokenUnavailable { after: None };
        for (status, body, cause, end) in [
            (
                401,
                r#"{"error":"invalid_client","error_description":"hunter2"}"#,
                Cause::TokenRefused,
                "invalid_client",
            ),
            (400, r#"{"error":"hunter2"}"#, Cause::TokenRefused, "400 Bad Request"),
            (200, r#"{"access_token":"hunter2\n"}"#, Cause::TokenRefused, "no usable `access_token`"),
            (302, "", Cause::TokenRefused, "302 Found"),
            (400, r#"{"error":"temporarily_unavailable"}"#, outage(), "temporarily_unavailable"),
            (503, r#"{"access_token":"hunter2"}"#, outage(), "503 Service Unavailable"),
        ] {
            let failure = read(status, body, Instant::now()).err().unwrap();
            assert_eq!(failure.cause, cause);
            assert!(failure.message.ends_with(end) && !failure.message.contains("hunter2"), "{failure}");
        }
    }
}
