//! Every HTTP request of an instance passes here. It is allowed only to a granted host, and only during
//! `write` or the check of the target.

use std::sync::Arc;
use std::time::Duration;

use keylane_core::text::quote;
use keylane_core::{Cause, Contract, Failure};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody, WasiHttpHooks};

use super::client::{Client, Timing};
use super::connector::server_of;
use super::transport::SendError;

/// How many of an instance's requests may await their responses at once.
const MAX_PENDING: usize = 64;

/// Requests end up to this long before their call's time limit, so that the plugin can still say which records are done.
const MAX_TIME_TO_RETURN: Duration = Duration::from_millis(100);

type Pending<T> = Box<dyn Future<Output = Result<T, HttpError>> + Send>;

pub(crate) struct Outbound {
    /// Present during the `write` of an external plugin, and during the `open` that checks its target.
    permission: Option<Permission>,
    pending: Arc<Semaphore>,
    /// The failure of the first denied request. It stops the pipeline even if the plugin catches the error,
    /// because no retry can fix it.
    pub violation: Option<Failure>,
}

#[derive(Clone)]
struct Permission {
    client: Client,
    contract: Arc<Contract>,
    /// Cancels the requests that are still running when the call ends.
    call_ended: CancellationToken,
    call_timeout: Duration,
    deadline: Instant,
    /// The first failure of the proxy or the token that `wasi:http` could not describe to the plugin.
    untold_failure: Arc<Mutex<Option<Failure>>>,
}

impl Outbound {
    pub fn new() -> Self {
        Self { permission: None, pending: Arc::new(Semaphore::new(MAX_PENDING)), violation: None }
    }

    /// Allows requests until the returned value is dropped, which cancels the unfinished requests.
    pub fn allow(
        &mut self,
        client: Option<Client>,
        contract: &Arc<Contract>,
        call_timeout: Duration,
    ) -> impl Drop + use<> {
        let call_ended = CancellationToken::new();
        self.permission = client.map(|client| Permission {
            client,
            contract: Arc::clone(contract),
            call_ended: call_ended.clone(),
            call_timeout,
            deadline: Instant::now() + (call_timeout - (call_timeout / 20).min(MAX_TIME_TO_RETURN)),
            untold_failure: Arc::default(),
        });
        call_ended.drop_guard()
    }

    /// A failure that overrides whatever the plugin made of its `wasi:http` error.
    pub fn take_untold_failure(&self) -> Option<Failure> {
        self.permission.as_ref()?.untold_failure.lock().take()
    }

    /// When the call's requests must end, and the call's own time limit.
    pub fn deadline(&self) -> Option<(Instant, Duration)> {
        self.permission.as_ref().map(|permission| (permission.deadline, permission.call_timeout))
    }

    /// `timeout` limits the wait for the response's headers.
    pub(super) fn send(
        &mut self,
        request: http::Request<WasiBody>,
        timeout: Duration,
    ) -> impl Future<Output = Result<http::Response<WasiBody>, SendError>> + use<> {
        let server = server_of(request.uri());
        let permission = self.permission_for(&server);
        let permit = Arc::clone(&self.pending).try_acquire_owned();
        async move {
            let Permission { client, call_ended, deadline, .. } =
                permission.ok_or(HttpError::HttpRequestDenied)?;
            let _permit = permit.map_err(|_| HttpError::ConnectionLimitReached)?;
            let sending = client.send(&server, request, Timing { timeout, deadline });
            call_ended.run_until_cancelled(sending).await.ok_or(HttpError::ConnectionTerminated)?
        }
    }

    fn permission_for(&mut self, server: &str) -> Option<Permission> {
        let message = match &self.permission {
            Some(permission) if permission.contract.needs.allows_host(server) => {
                return Some(permission.clone());
            }
            Some(_) => "which is not among its contract's needs",
            None => "but only an external plugin's `write` may use HTTP",
        };
        self.violation.get_or_insert(Failure::new(
            Cause::PluginBrokeContract,
            format!("the plugin calls {}, {message}", quote(server)),
        ));
        None
    }
}

impl WasiHttpHooks for Outbound {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Pending<()>,
    ) -> Pending<(http::Response<WasiBody>, Pending<()>)> {
        let timeout = options.as_ref().and_then(|options| options.first_byte_timeout);
        let idle_timeout = options.as_ref().and_then(|options| options.between_bytes_timeout);
        let sending = self.send(request, timeout.unwrap_or(Duration::MAX));
        let untold_failure =
            self.permission.as_ref().map(|permission| Arc::clone(&permission.untold_failure));
        let done: Pending<()> = Box::new(async { Ok(()) });
        Box::new(async move {
            match (sending.await, idle_timeout) {
                (Ok(response), None) => Ok((response, done)),
                (Ok(response), Some(limit)) => {
                    Ok((response.map(|body| super::body::with_idle_timeout(body, limit)), done))
                }
                (Err(SendError::Exchange(error)), _) => Err(error),
                (Err(SendError::Setup(failure)), _) => {
                    untold_failure.unwrap_or_default().lock().get_or_insert(failure);
                    Err(HttpError::DestinationUnavailable)
                }
            }
        })
    }
}
