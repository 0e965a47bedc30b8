//! The one way out for an instance's requests: only to granted hosts, and only during `write`.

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
    /// During a `write` of an external plugin.
    leave: Option<Leave>,
    pending: Arc<Semaphore>,
    /// The first request that was denied. No retry could cure that, whatever the plugin makes of it.
    pub refusal: Option<Failure>,
}

#[derive(Clone)]
struct Leave {
    client: Client,
    contract: Arc<Contract>,
    /// Ends the requests that the call leaves behind.
    ended: CancellationToken,
}

impl Outbound {
    pub fn new() -> Self {
        Self { leave: None, pending: Arc::new(Semaphore::new(MAX_PENDING)), refusal: None }
    }

    /// Allows requests until the guard is dropped, and then ends those that are left.
    pub fn allow(&mut self, client: Option<Client>, contract: &Arc<Contract>) -> impl Drop + use<> {
        let ended = CancellationToken::new();
        self.leave =
            client.map(|client| Leave { client, contract: Arc::clone(contract), ended: ended.clone() });
        ended.drop_guard()
    }

    /// `patience` is for the response to start.
    pub(super) fn send(
        &mut self,
        request: http::Request<WasiBody>,
        patience: Duration,
    ) -> impl Future<Output = Result<http::Response<WasiBody>, HttpError>> + use<> {
        let uri = request.uri();
        let port = uri.port_u16().unwrap_or(if uri.scheme() == Some(&Scheme::HTTP) { 80 } else { 443 });
        let server = format!("{}:{port}", uri.host().unwrap_or_default());
        let (leave, permit) = (self.leave_for(&server), Arc::clone(&self.pending).try_acquire_owned());
        async move {
            let Leave { client, ended, .. } = leave.ok_or(HttpError::HttpRequestDenied)?;
            let _permit = permit.map_err(|_| HttpError::ConnectionLimitReached)?;
            let sent = ended
                .run_until_cancelled(tokio::time::timeout(patience, client.send(&server, request)))
                .await;
            sent.ok_or(HttpError::ConnectionTerminated)?.map_err(|_| HttpError::HttpResponseTimeout)?
        }
    }

    fn leave_for(&mut self, server: &str) -> Option<Leave> {
        let why = match &self.leave {
            Some(leave) if leave.contract.needs.allows_host(server) => return Some(leave.clone()),
            Some(_) => "which is not among its contract's needs",
            None => "but only an external plugin's `write` may use HTTP",
        };
        self.refusal.get_or_insert(Failure::new(
            Cause::PluginBrokeContract,
            format!("the plugin calls {}, {why}", quote(server)),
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
        let patience = options.and_then(|options| options.first_byte_timeout);
        let sending = self.send(request, patience.unwrap_or(Duration::MAX));
        let done: Pending<()> = Box::new(async { Ok(()) });
        Box::new(async move { Ok((sending.await?, done)) })
    }
}
