//! Reads a body, or changes a response while the plugin reads it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use tokio::time::Sleep;
use wasmtime_wasi_http::{Error as HttpError, WasiBody};

/// Shorter text would be found by chance.
const MIN_SECRET_BYTES: usize = 8;

type Polled = Poll<Option<Result<Frame<Bytes>, HttpError>>>;

/// Fails if the body has more than `limit` bytes.
pub(super) async fn read_whole(mut body: WasiBody, limit: usize) -> Result<Bytes, HttpError> {
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        whole.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if whole.len() > limit {
            return Err(HttpError::HttpRequestBodySize(None));
        }
    }
    Ok(whole.into())
}

/// Overwrites `secret` in the headers and the body. Some servers quote a token that they refuse, and the plugin
/// would put that in an error.
pub(super) fn masked(mut response: http::Response<WasiBody>, secret: &str) -> http::Response<WasiBody> {
    if secret.len() < MIN_SECRET_BYTES {
        return response;
    }
    for value in response.headers_mut().values_mut().filter(|value| value.len() >= secret.len()) {
        let mut bytes = value.as_bytes().to_vec();
        overwrite(&mut bytes, secret.as_bytes());
        *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
    }
    response
        .map(|inner| Masked { inner: Some(inner), secret: secret.into(), unsent: Vec::new() }.boxed_unsync())
}

fn overwrite(text: &mut [u8], secret: &[u8]) {
    for start in 0..text.len() {
        if text[start] == secret[0] && text[start..].starts_with(secret) {
            text[start..start + secret.len()].fill(b'*');
        }
    }
}

struct Masked {
    /// `None` after its end.
    inner: Option<WasiBody>,
    secret: Vec<u8>,
    /// The last bytes so far, which may be the start of the secret.
    unsent: Vec<u8>,
}

impl Body for Masked {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Self { inner, secret, unsent } = self.get_mut();
        while let Some(body) = inner {
            let kept = match ready!(Pin::new(body).poll_frame(cx)) {
                Some(Ok(frame)) => {
                    unsent.extend_from_slice(&frame.into_data().unwrap_or_default());
                    overwrite(unsent, secret);
                    unsent.len().min(secret.len() - 1)
                }
                Some(Err(error)) => return Poll::Ready(Some(Err(error))),
                None => {
                    *inner = None;
                    0
                }
            };
            if unsent.len() > kept {
                let rest = unsent.split_off(unsent.len() - kept);
                return Poll::Ready(Some(Ok(Frame::data(std::mem::replace(unsent, rest).into()))));
            }
        }
        Poll::Ready(None)
    }
}

/// Fails the body if its reader waits longer than `limit` for the next bytes.
pub(super) fn with_idle_timeout(inner: WasiBody, limit: Duration) -> WasiBody {
    IdleTimeout { inner, limit, waiting: None }.boxed_unsync()
}

struct IdleTimeout {
    inner: WasiBody,
    limit: Duration,
    waiting: Option<Pin<Box<Sleep>>>,
}

impl Body for IdleTimeout {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled {
        let Self { inner, limit, waiting } = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(inner).poll_frame(cx) {
            *waiting = None;
            return Poll::Ready(frame);
        }
        ready!(waiting.get_or_insert_with(|| Box::pin(tokio::time::sleep(*limit))).as_mut().poll(cx));
        Poll::Ready(Some(Err(HttpError::ConnectionReadTimeout)))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Gives these frames, and then ends or stays silent.
    struct Frames(VecDeque<Bytes>, bool);

    impl Body for Frames {
        type Data = Bytes;
        type Error = HttpError;

        fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Polled {
            match self.0.pop_front() {
                None if !self.1 => Poll::Pending,
                frame => Poll::Ready(frame.map(|bytes| Ok(Frame::data(bytes)))),
            }
        }
    }

    #[tokio::test]
    async fn a_secret_is_masked_wherever_the_frames_divide_it() {
        let text = "bad token 12345678, 12345678 and 1234";
        for size in 1..=text.len() {
            let frames = Frames(text.as_bytes().chunks(size).map(Bytes::from_static).collect(), true);
            let response =
                http::Response::builder().header("echo", "Bearer 12345678").body(frames.boxed_unsync());
            let response = masked(response.unwrap(), "12345678");
            assert_eq!(response.headers()["echo"], "Bearer ********");
            let body = response.into_body().collect().await.unwrap().to_bytes();
            assert_eq!(body, "bad token ********, ******** and 1234");
        }
    }

    #[tokio::test]
    async fn a_silent_body_fails_after_its_last_bytes() {
        let silent = Frames([Bytes::from_static(b"a")].into(), false).boxed_unsync();
        let mut body = with_idle_timeout(silent, Duration::from_millis(1));
        assert!(matches!(body.frame().await, Some(Ok(_))));
        assert!(matches!(body.frame().await, Some(Err(HttpError::ConnectionReadTimeout))));
    }
}
