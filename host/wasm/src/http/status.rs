//! Translates a response's status into the cause of a failure.

use std::time::{Duration, SystemTime};

use http::StatusCode;
use keylane_core::text::clip;
use keylane_core::{Cause, Failure};

use crate::bindings::http::{Body, Response};
use crate::extensions;

/// How much of a response's body goes into the message of a rejection.
const QUOTED_BYTES: usize = 300;

pub(super) fn check(
    Response { status, headers, body, extensions }: &Response,
    now: SystemTime,
) -> Result<(), Failure> {
    let meaning = extensions::find(extensions, "means");
    let header = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("retry-after"));
    let after = || retry_after(&header?.1, now);
    let cause = match status {
        _ if meaning == Some("fatal") => Cause::PluginAskedToStop,
        // A 409 keeps its rule, because an earlier request may still be running. A 429 is still about every key.
        _ if meaning == Some("reject") && *status != 409 => Cause::HttpClientError,
        _ if meaning == Some("retry") && *status != 429 => Cause::HttpRetryLater { after: after() },
        200..=299 => return Ok(()),
        300..=399 => Cause::HttpRedirect,
        403 if header.is_some() => Cause::HttpRetryLater { after: after() },
        401 | 403 | 407 => Cause::HttpAccessDenied,
        404 => Cause::HttpNotFound,
        405 => Cause::HttpWrongUrl,
        409 => Cause::HttpConflict,
        425 => Cause::HttpRetryLater { after: after() },
        429 => Cause::HttpRateLimited { after: after() },
        ..200 | 408 | 500.. => Cause::HttpServerError { after: after() },
        _ => Cause::HttpClientError,
    };
    let mut message = format!("the server answered {}", name(*status));
    if cause == Cause::PluginAskedToStop {
        message += ", which is set to stop the pipeline";
    }
    let is_about_the_record = matches!(cause, Cause::HttpClientError | Cause::HttpConflict);
    let message = match body {
        Body::Text(text) if is_about_the_record && !text.trim().is_empty() => {
            format!("{message}: {}", clip(text.trim(), QUOTED_BYTES))
        }
        _ => message,
    };
    Err(Failure::new(cause, message))
}

/// Such as `404 Not Found`.
pub(super) fn name(status: u16) -> String {
    let reason = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
    format!("{status} {}", reason.unwrap_or_default()).trim_end().to_owned()
}

/// Parses `Retry-After`, which is in seconds or a date. For a wait of zero, the host's backoff applies.
pub(super) fn retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(now).ok())
        .filter(|wait| !wait.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_can_give_a_status_another_meaning() {
        let after = Some(Duration::from_secs(7));
        for (status, meaning, cause) in [
            (202, "retry", Cause::HttpRetryLater { after }),
            (409, "retry", Cause::HttpRetryLater { after }),
            (429, "retry", Cause::HttpRateLimited { after }),
            (404, "reject", Cause::HttpClientError),
            (409, "reject", Cause::HttpConflict),
            (503, "fatal", Cause::PluginAskedToStop),
        ] {
            let response = Response {
                status,
                headers: vec![("retry-after".into(), "7".into())],
                body: Body::Text(String::new()),
                extensions: vec![("means".into(), meaning.into())],
            };
            assert_eq!(check(&response, SystemTime::now()).unwrap_err().cause, cause);
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Sun, 01 Mar 2026 10:00:00 GMT").unwrap();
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
