//! What all instances of an external plugin share to send their requests: the connections and the OAuth token.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{Method, StatusCode};
use keylane_core::contract::Grants;
use keylane_core::{Cause, Failure};
use tokio::time::Instant;
use wasmtime_wasi_http::{Error as HttpError, WasiBody};

use super::oauth::Tokens;
use super::settings::HttpSettings;
use super::token::Token;
use super::transport::{SendError, Transport};
use super::{Recorder, body};
use crate::log::PluginLog;

/// A request with a token is kept in memory, in case it must be sent again.
const MAX_KEPT_BODY_BYTES: usize = 128 << 20;

type Sent = Result<http::Response<WasiBody>, SendError>;

#[derive(Clone)]
pub(crate) enum Client {
    Network(Arc<Network>),
    Recorded(Recorder),
}

pub(crate) struct Network {
    transport: Arc<Transport>,
    tokens: Option<Arc<Tokens>>,
}

#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// For the response's head. The wait for a token doesn't count, and a request that is sent again starts anew.
    pub timeout: Duration,
    /// When the call's time is up.
    pub deadline: Instant,
}

impl Client {
    pub fn new(settings: &HttpSettings, needs: &Grants, log: &Arc<PluginLog>) -> Result<Self, String> {
        let transport =
            Transport::new(settings, log).map_err(|error| format!("can't set up TLS: {error}"))?;
        let transport = Arc::new(transport);
        let tokens =
            settings.oauth.as_ref().map(|oauth| Tokens::new(oauth, needs, &transport)).transpose()?;
        Ok(Self::Network(Arc::new(Network { transport, tokens: tokens.map(Arc::new) })))
    }

    /// `host` is a `host` or `host:port` that the plugin may call.
    pub async fn check_proxy(&self, host: &str) -> Result<(), Failure> {
        let Self::Network(network) = self else { return Ok(()) };
        let Ok(uri) = format!("https://{host}").parse() else { return Ok(()) };
        network.transport.route.check_proxy(&super::connector::server_of(&uri)).await
    }

    pub async fn check_token(&self) -> Result<(), Failure> {
        match self {
            Self::Network(network) if let Some(tokens) = &network.tokens => tokens.get().await.map(drop),
            _ => Ok(()),
        }
    }

    pub(super) async fn send(&self, server: &str, request: http::Request<WasiBody>, timing: Timing) -> Sent {
        match self {
            Self::Network(network) => network.send(server, request, timing).await,
            Self::Recorded(recorder) => {
                let answered = tokio::time::timeout(timing.timeout, recorder.answer(request)).await;
                Ok(answered.map_err(|_| HttpError::HttpResponseTimeout)??)
            }
        }
    }
}

impl Network {
    async fn send(&self, server: &str, request: http::Request<WasiBody>, timing: Timing) -> Sent {
        // TRACE would show the plugin the credentials that are added here, and CONNECT would be a request to the proxy.
        let adds_credentials = self.tokens.is_some() || self.transport.route.proxy.is_some();
        if adds_credentials && [Method::TRACE, Method::CONNECT].contains(request.method()) {
            let message =
                format!("a request can't use {} with `http.oauth` or `http.proxy`", request.method());
            return Err(SendError::Setup(Failure::new(Cause::PluginBrokeContract, message)));
        }
        let Some(tokens) = self.tokens.as_ref().filter(|tokens| tokens.are_for(server)) else {
            return self.transport.send(server, request, timing.timeout).await;
        };
        let (head, content) = request.into_parts();
        let request = http::Request::from_parts(head, body::read_whole(content, MAX_KEPT_BODY_BYTES).await?);
        let (response, _) = self.send_with_token(server, &request, tokens, timing).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        drop(response);
        let (response, token) = self.send_with_token(server, &request, tokens, timing).await?;
        // If the new token works for another call, it was revoked meanwhile, and the set-up is not wrong.
        let may_have_worked = token.unrefused_requests.load(Ordering::Relaxed) > 0;
        if response.status() == StatusCode::UNAUTHORIZED && may_have_worked {
            let message = format!("{server} answered 401 Unauthorized to a new token too");
            return Err(SendError::Setup(Failure::new(Cause::HttpRetryLater { after: None }, message)));
        }
        Ok(response)
    }

    /// Discards the token if the server refuses it.
    async fn send_with_token(
        &self,
        server: &str,
        request: &http::Request<Bytes>,
        tokens: &Arc<Tokens>,
        timing: Timing,
    ) -> Result<(http::Response<WasiBody>, Arc<Token>), SendError> {
        let token = tokio::time::timeout_at(timing.deadline, tokens.get()).await.unwrap_or_else(|_| {
            let message = "the token endpoint sent no token within limits.call_timeout";
            Err(Failure::new(Cause::TokenUnavailable { after: None }, message))
        });
        let token = token.map_err(SendError::Setup)?;
        let mut request = request.clone().map(super::full_body);
        let inserted = request.headers_mut().try_insert(AUTHORIZATION, token.header.clone());
        inserted.map_err(|_| HttpError::HttpRequestHeaderSectionSize(None))?;
        token.unrefused_requests.fetch_add(1, Ordering::Relaxed);
        let response = self.transport.send(server, request, timing.timeout).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            token.unrefused_requests.fetch_sub(1, Ordering::Relaxed);
            tokens.discard(&token);
        }
        Ok((body::masked(response, &token.text), token))
    }
}
