//! Records requests in place of sending them, so that a plugin can be tested with no server.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use wasmtime_wasi_http::{Error as HttpError, WasiBody};

const MAX_BODY_BYTES: usize = 128 << 20;

/// A request that a plugin made.
#[derive(Clone, Debug)]
pub struct Sent {
    pub method: String,
    /// Whether HTTP defines the request's method as idempotent.
    pub is_idempotent: bool,
    pub url: String,
    /// The names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

/// Answers each request with 200 and `{}`, or with 503 while it is set to be down.
#[derive(Clone, Default)]
pub struct Recorder {
    sent: Arc<Mutex<Vec<Sent>>>,
    is_down: Arc<AtomicBool>,
}

impl Recorder {
    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Ordering::Relaxed);
    }

    /// Returns the requests that were recorded since the last call.
    pub fn take(&self) -> Vec<Sent> {
        std::mem::take(&mut self.sent.lock())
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
        self.sent.lock().push(Sent {
            method: head.method.to_string(),
            is_idempotent: head.method.is_idempotent(),
            url: head.uri.to_string(),
            headers: super::pairs(&head.headers),
            body: body.to_bytes(),
        });
        let mut response = http::Response::new(super::full_body("{}".into()));
        if self.is_down.load(Ordering::Relaxed) {
            *response.status_mut() = http::StatusCode::SERVICE_UNAVAILABLE;
        }
        Ok(response)
    }
}
