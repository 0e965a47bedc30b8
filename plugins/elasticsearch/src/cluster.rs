//! The cluster's nodes and credentials, and what the status of a whole request means.
//!
//! No message quotes a URL or a credential.

use std::cell::Cell;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use keylane_parts::http::{basic_authorization, refuse_host_settings, server_of, timeout};
use keylane_sdk::http::{self, HeaderValue, Request};
use keylane_sdk::{Failure, Retry, Settings};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::errors::{ServerError, wait};

/// The host cuts the body of a response at this size.
pub const MAX_RESPONSE_BYTES: usize = 8 << 20;

const MAX_NODES: usize = 64;

/// A node that has failed is the last choice for this many calls. The plugin has no clock.
const CALLS_TO_AVOID: u64 = 1_000;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub type Response = http::Response<Vec<u8>>;

/// What a request sends. `None` makes it a `GET`.
pub type Body<'a> = Option<(&'static str, &'a [u8])>;

pub struct Cluster {
    pub nodes: Vec<Node>,
    authorization: Option<String>,
    pub timeout: Duration,
    calls: Cell<u64>,
}

pub struct Node {
    /// Without a slash at its end.
    url: String,
    /// `host` or `host:port`.
    pub server: String,
    /// The number of the first call that may choose this node.
    avoided_until: Cell<u64>,
}

impl Cluster {
    pub fn read(settings: &mut Settings) -> Self {
        let is_given = settings.has("url");
        settings.require("url", "http://localhost:9200");
        let texts = settings.list("url");
        let urls = texts.iter().flat_map(|text| text.split(',')).map(str::trim).filter(|url| !url.is_empty());
        let nodes = match urls.map(Node::new).collect::<Result<Vec<_>, _>>() {
            Ok(nodes) if is_given && !(1..=MAX_NODES).contains(&nodes.len()) => {
                Err("must have 1 to 64 nodes")
            }
            other => other,
        };
        let nodes =
            nodes.map_err(|reason| settings.problem("url", format!("`url` {reason}"))).unwrap_or_default();
        let basic = settings.section("basic_auth", basic_authorization);
        let api_key = settings.parse("api_key", api_key_authorization);
        if basic.is_some() && api_key.is_some() {
            settings.problem("api_key", "set either `basic_auth` or `api_key`, but not both");
        }
        refuse_host_settings(settings);
        Self { nodes, authorization: basic.or(api_key), timeout: timeout(settings), calls: Cell::new(0) }
    }

    pub fn servers(&self) -> Vec<String> {
        let mut servers = Vec::from_iter(self.nodes.iter().map(|node| node.server.clone()));
        servers.sort();
        servers.dedup();
        servers
    }

    /// Sends a request to one node after another, until one answers. Any request may be repeated, since writes are fenced.
    pub fn send(&self, path: &str, body: Body<'_>) -> Result<Response, Failure> {
        let mut failure = wait("`url` has no node".into());
        for node in self.order() {
            match self.send_to(node, path, body) {
                Err(retry @ Failure::Retry(_)) => failure = retry,
                answered => return answered,
            }
        }
        Err(failure)
    }

    /// Fails with `retry` if the node, or a proxy in front of it, says that it is down.
    pub fn send_to(&self, node: &Node, path: &str, body: Body<'_>) -> Result<Response, Failure> {
        let url = format!("{}{path}", node.url);
        let mut request = match body {
            Some((media_type, _)) => Request::post(url).header("content-type", media_type),
            None => Request::get(url),
        };
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let request = request.body(body.map(|(_, bytes)| bytes).unwrap_or_default());
        let response = http::send_in_stages(request, self.timeout).and_then(|response| {
            match response.status().as_u16() {
                502..=504 => Err(failure_of(&response)),
                _ => Ok(response),
            }
        });
        node.avoided_until.set(if response.is_ok() { 0 } else { self.calls.get() + CALLS_TO_AVOID });
        response
    }

    /// Gives the next node its turn.
    pub fn start_call(&self) {
        self.calls.set(self.calls.get() + 1);
    }

    /// The node whose turn it is comes first. Those that have failed come last.
    fn order(&self) -> Vec<&Node> {
        let call = self.calls.get();
        let (mut working, mut avoided): (Vec<_>, Vec<_>) =
            self.nodes.iter().partition(|node| node.avoided_until.get() <= call);
        let turn = call.checked_rem(working.len() as u64).unwrap_or(0);
        working.rotate_left(turn as usize);
        avoided.sort_by_key(|node| node.avoided_until.get());
        [working, avoided].concat()
    }
}

impl Node {
    fn new(url: &str) -> Result<Self, &'static str> {
        if url.contains(['?', '#', '{']) {
            return Err("can't have a query or a selector");
        }
        Ok(Self {
            server: server_of(url)?,
            url: url.trim_end_matches('/').to_owned(),
            avoided_until: Cell::new(0),
        })
    }
}

/// The server shows a new key in two forms: encoded, and as its id and its secret.
fn api_key_authorization(key: &str) -> Result<String, &'static str> {
    let encoded = if key.contains(':') { BASE64_STANDARD.encode(key) } else { key.to_owned() };
    if encoded.is_empty() || encoded.contains(' ') || encoded.parse::<HeaderValue>().is_err() {
        return Err("must be the encoded key, or `id:key`");
    }
    Ok(format!("ApiKey {encoded}"))
}

/// A name as one segment of a path, or as a parameter's value.
pub fn encoded(name: &str) -> String {
    utf8_percent_encode(name, ENCODED).to_string()
}

/// The failure of a whole request whose response is no success. It never holds a record.
pub fn failure_of(response: &Response) -> Failure {
    let status = response.status();
    let error = ServerError::in_body(response.body());
    let message = match &error {
        // The reason would name the user.
        _ if status == 401 => format!("the server answered {status}; check `basic_auth` or `api_key`"),
        Some(error) => format!("the server answered {status}: {error}"),
        None if status == 403 => {
            format!("the server answered {status}; check the credentials and their privileges")
        }
        None => format!("the server answered {status}"),
    };
    match http::check(response) {
        Err(Failure::Retry(retry)) => Failure::Retry(Retry { message, all: true, ..retry }),
        _ if error.is_some_and(|error| error.is_outage()) => wait(message),
        _ => Failure::Fatal(message),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_take_turns_and_one_that_failed_comes_last_for_a_while() {
        let nodes = ["http://a", "http://b/", "https://c:1/prefix"].map(|url| Node::new(url).unwrap()).into();
        let cluster = Cluster { nodes, authorization: None, timeout: Duration::ZERO, calls: Cell::new(0) };
        let order = || {
            let servers = Vec::from_iter(cluster.order().iter().map(|node| node.server.as_str()));
            cluster.start_call();
            servers.join(" ")
        };
        assert_eq!([order(), order()], ["a b c:1", "b c:1 a"]);
        cluster.nodes[0].avoided_until.set(6);
        assert_eq!([order(), order(), order(), order()], ["b c:1 a", "c:1 b a", "b c:1 a", "c:1 b a"]);
        assert_eq!(order(), "a b c:1");
    }

    #[test]
    fn an_api_key_is_read_in_both_forms() {
        for key in ["id:key", "aWQ6a2V5"] {
            assert_eq!(api_key_authorization(key).unwrap(), "ApiKey aWQ6a2V5");
        }
        for key in ["", "ApiKey aWQ6a2V5", "a\nb"] {
            assert!(api_key_authorization(key).is_err(), "{key}");
        }
    }
}
