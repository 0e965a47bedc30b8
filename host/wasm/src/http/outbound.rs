//! Every HTTP request of an instance passes here. It is allowed only to a granted host, and only during
//! `write`.

use std::sync::Arc;
use std::time::Duration;

use http::uri::Scheme;
use keylane_core::text::quote;
use keylane_core::{Cause, Contract, Failure};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use wasmtime_wasi_http::{Error as HttpError, RequestOptions, WasiBody, WasiHttpHooks};

use super::Client;

/// How many of an instance's requests may await their responses at once.
const MAX_PENDING: usize = 64;

type Pending<T> = Box<dyn Future<Output = Result<T, HttpError>> + Send>;

pub(crate) struct Outbound {
    /// Present during the `write` of an external plugin.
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
}

impl Outbound {
    pub fn new() -> Self {
        Self { permission: None, pending: Arc::new(Semaphore::new(MAX_PENDING)), violation: None }
    }

    /// Allows requests until the returned value is dropped, which cancels the unfinished requests.
    pub fn allow(&mut self, client: Option<Client>, contract: &Arc<Contract>) -> impl Drop + use<> {
        let call_ended = CancellationToken::new();
        self.permission = client.map(|client| Permission {
            client,
            contract: Arc::clone(contract),
            call_ended: call_ended.clone(),
        });
        call_ended.drop_guard()
    }

    /// `timeout` limits the wait for the response's headers.
    pub(super) fn send(
        &mut self,
        request: http::Request<WasiBody>,
        timeout: Duration,
    ) -> impl Future<Output = Result<http::Response<WasiBody>, HttpError>> + use<> {
        let uri = request.uri();
        let port = uri.port_u16().unwrap_or(if uri.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 });
        let server = format!("{}:{port}", uri.host().unwrap_or_default());
        let permission = self.permission_for(&server);
        let permit = Arc::clone(&self.pending).try_acquire_owned();
        async move {
            let Permission { client, call_ended, .. } = permission.ok_or(HttpError::HttpRequestDenied)?;
            let _permit = permit.map_err(|_| HttpError::ConnectionLimitReached)?;
            let sent = call_ended
                .run_until_cancelled(tokio::time::timeout(timeout, client.send(&server, request)))
                .await;
            sent.ok_or(HttpError::ConnectionTerminated)?.map_err(|_| HttpError::HttpResponseTimeout)?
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
        let timeout = options.and_then(|options| options.first_byte_timeout);
        let sending = self.send(request, timeout.unwrap_or(Duration::MAX));
        let done: Pending<()> = Box::new(async { Ok(()) });
        Box::new(async move { Ok((sending.await?, done)) })
    }
}
