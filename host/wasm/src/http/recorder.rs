//! Records requests in place of sending them, so that a plugin can be tested with no server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use wasmtime_wasi_http::{Error as HttpError, WasiBody};

const MAX_BODY_BYTES: usize = 128 << 20;

/// A request that a plugin made. A command to Redis has its name as the method, and its arguments as the body.
#[derive(Clone, Debug)]
pub struct Sent {
    pub method: String,
    /// Whether HTTP defines the request's method as idempotent.
    pub is_idempotent: bool,
    pub url: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// The status of the answer.
    pub status: u16,
}

impl Sent {
    /// Whether the URL, a header or the body contains `text`.
    pub fn mentions(&self, text: &str) -> bool {
        self.url.contains(text)
            || self.headers.iter().any(|(_, value)| value.contains(text))
            || String::from_utf8_lossy(&self.body).contains(text)
    }
}

type Responder = dyn Fn(&http::Request<Bytes>) -> http::Response<Bytes> + Send;

/// Answers each request as its responder says, or with 503 while it is set to be down.
#[derive(Clone, Default)]
pub struct Recorder {
    responder: Arc<Mutex<Option<Box<Responder>>>>,
    sent: Arc<Mutex<Vec<Sent>>>,
    is_down: Arc<AtomicBool>,
}

impl Recorder {
    /// Until this is called, every answer is an empty 200.
    pub fn respond_with(
        &self,
        responder: impl Fn(&http::Request<Bytes>) -> http::Response<Bytes> + Send + 'static,
    ) {
        *self.responder.lock() = Some(Box::new(responder));
    }

    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::Relaxed);
    }

    /// Returns the requests that were recorded since the last call.
    pub fn take(&self) -> Vec<Sent> {
        std::mem::take(&mut self.sent.lock())
    }

    pub(crate) fn is_down(&self) -> bool {
        self.is_down.load(Ordering::Relaxed)
    }

    pub(crate) fn add(&self, sent: Sent) {
        self.sent.lock().push(sent);
    }

    pub(super) async fn answer(
        &self,
        request: http::Request<WasiBody>,
    ) -> Result<http::Response<WasiBody>, HttpError> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_BODY_BYTES)
            .collect()
            .await
            .map_err(|_| HttpError::ConnectionTerminated)?;
        let request = http::Request::from_parts(head, body.to_bytes());
        let mut response = http::Response::new(Bytes::new());
        if self.is_down() {
            *response.status_mut() = http::StatusCode::SERVICE_UNAVAILABLE;
            *response.body_mut() = "{}".into();
        } else if let Some(responder) = &*self.responder.lock() {
            response = responder(&request);
        }
        self.add(Sent {
            method: request.method().to_string(),
            is_idempotent: request.method().is_idempotent(),
            url: request.uri().to_string(),
            headers: super::pairs(request.headers()),
            body: request.into_body(),
            status: response.status().as_u16(),
        });
        Ok(response.map(super::full_body))
    }
}
