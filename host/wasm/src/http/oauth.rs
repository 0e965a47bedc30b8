//! `http.oauth`: the token that all instances of a plugin share. One request for a token runs at a time.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use keylane_core::contract::Grants;
use keylane_core::{Cause, Failure};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;
use tracing::Instrument;

use super::connector::server_of;
use super::settings::OAuth;
use super::token::Token;
use super::transport::{SendError, Transport};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// The least time between two attempts to replace a token that still works.
const EARLY_REFRESH_INTERVAL: Duration = Duration::from_secs(1);

type Fetched = Result<Arc<Token>, Failure>;

pub(super) struct Tokens {
    settings: OAuth,
    recipients: Grants,
    transport: Arc<Transport>,
    current: Mutex<Option<Arc<Token>>>,
    /// Locked while a request for a token runs.
    last_fetch: Arc<tokio::sync::Mutex<Option<Fetch>>>,
}

struct Fetch {
    ended_at: Instant,
    result: Fetched,
}

impl Tokens {
    /// Fails unless it is clear which of the servers that the plugin `needs` get the token.
    pub fn new(settings: &OAuth, needs: &Grants, transport: &Arc<Transport>) -> Result<Self, String> {
        let hosts = if settings.hosts.is_empty() { &needs.hosts } else { &settings.hosts };
        let recipients = Grants { hosts: hosts.clone(), ..Grants::default() };
        let servers = needs.hosts.join(", ");
        if settings.hosts.is_empty() && needs.hosts.len() > 1 {
            return Err(format!(
                "it calls several servers, so list in `http.oauth.hosts` those that get the token: {servers}"
            ));
        }
        let is_called = |host: &String| {
            let alone = Grants { hosts: vec![host.clone()], ..Grants::default() };
            needs.allows_host(host) || needs.hosts.iter().any(|needed| alone.allows_host(needed))
        };
        if !settings.hosts.iter().all(is_called) {
            return Err(format!("`http.oauth.hosts` can name only the servers that it calls: {servers}"));
        }
        Ok(Self {
            settings: settings.clone(),
            recipients,
            transport: Arc::clone(transport),
            current: Mutex::default(),
            last_fetch: Arc::default(),
        })
    }

    pub fn are_for(&self, server: &str) -> bool {
        self.recipients.allows_host(server)
    }

    /// All who wait for one request share its result, even if that is a failure.
    pub async fn get(self: &Arc<Self>) -> Fetched {
        let asked_at = Instant::now();
        let usable = self.current.lock().clone().filter(|token| asked_at < token.usable_until);
        if let Some(token) = usable {
            if asked_at >= token.refresh_at {
                self.refresh_early(asked_at);
            }
            return Ok(token);
        }
        let last_fetch = Arc::clone(&self.last_fetch).lock_owned().await;
        if let Some(fetch) = last_fetch.as_ref().filter(|fetch| fetch.ended_at > asked_at) {
            return fetch.result.clone();
        }
        // The request has a task of its own, so that it goes on if this call ends.
        let fetching = tokio::spawn(Arc::clone(self).fetch(last_fetch).in_current_span());
        fetching.await.map_err(|error| Failure::new(Cause::Internal, error.to_string()))?
    }

    /// A server has refused `token`. Another call may have replaced it already.
    pub fn discard(&self, token: &Arc<Token>) {
        self.current.lock().take_if(|current| Arc::ptr_eq(current, token));
    }

    fn refresh_early(self: &Arc<Self>, now: Instant) {
        let Ok(last_fetch) = Arc::clone(&self.last_fetch).try_lock_owned() else { return };
        if last_fetch.as_ref().is_some_and(|fetch| now < fetch.ended_at + EARLY_REFRESH_INTERVAL) {
            return;
        }
        let is_first_attempt = last_fetch.as_ref().is_none_or(|fetch| fetch.result.is_ok());
        let fetching = Arc::clone(self).fetch(last_fetch);
        let refresh = async move {
            if let Some(failure) = fetching.await.err().filter(|_| is_first_attempt) {
                tracing::warn!("the OAuth token will soon expire, and can't be replaced yet: {failure}");
            }
        };
        tokio::spawn(refresh.in_current_span());
    }

    async fn fetch(self: Arc<Self>, mut last_fetch: OwnedMutexGuard<Option<Fetch>>) -> Fetched {
        let result = self.request().await.map(Arc::new);
        if let Ok(token) = &result {
            *self.current.lock() = Some(Arc::clone(token));
        }
        *last_fetch = Some(Fetch { ended_at: Instant::now(), result: result.clone() });
        result
    }

    async fn request(&self) -> Result<Token, Failure> {
        let OAuth { token_url, authorization, form, .. } = &self.settings;
        let mut request = http::Request::post(token_url)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json")
            .header(USER_AGENT, "keylane");
        if let Some(value) = authorization {
            request = request.header(AUTHORIZATION, value);
        }
        let request = request.body(super::full_body(form.clone().into())).map_err(|error| {
            Failure::new(Cause::TokenRefused, format!("the request for a token is malformed: {error}"))
        })?;
        let server = server_of(request.uri());
        let unavailable = |what: &str| {
            Failure::new(
                Cause::TokenUnavailable { after: None },
                format!("the token endpoint {server} {what}"),
            )
        };
        let asked_at = Instant::now();
        let response =
            self.transport.send(&server, request, FETCH_TIMEOUT).await.map_err(|error| match error {
                SendError::Setup(failure) => failure,
                SendError::Exchange(error) => unavailable(&super::describe(&error, FETCH_TIMEOUT).0),
            })?;
        let (head, body) = response.into_parts();
        let reading = super::body::read_whole(body, MAX_ANSWER_BYTES);
        let body = tokio::time::timeout_at(asked_at + FETCH_TIMEOUT, reading).await.ok().and_then(Result::ok);
        let body =
            body.ok_or_else(|| unavailable("sent an answer that is incomplete, or longer than 1 MiB"))?;
        Token::from_answer(&server, &http::Response::from_parts(head, &body[..]), asked_at)
    }
}
