//! Stands in for every server, so that a plugin can be tried with none.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use wasmtime_wasi_http::{Error as HttpError, WasiBody};

const MAX_BODY_BYTES: usize = 128 << 20;

/// A request that a plugin made.
#[derive(Clone, Debug)]
pub struct Sent {
    pub method: String,
    /// Whether HTTP defines a repeat of its method to change nothing.
    pub is_idempotent: bool,
    pub url: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

/// It answers each request with 200 and `{}`.
#[derive(Clone, Default)]
pub struct Recorder(Arc<Mutex<Vec<Sent>>>);

impl Recorder {
    /// The requests since the last time.
    pub fn take(&self) -> Vec<Sent> {
        std::mem::take(&mut self.0.lock())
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
        self.0.lock().push(Sent {
            method: head.method.to_string(),
            is_idempotent: head.method.is_idempotent(),
            url: head.uri.to_string(),
            headers: super::pairs(&head.headers),
            body: body.to_bytes(),
        });
        Ok(http::Response::new(super::whole("{}".into())))
    }
}
