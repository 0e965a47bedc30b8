//! The idle connections of each node. A request has its connection to itself, so a slow request delays no other.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use keylane_core::Failure;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::address::Node;
use crate::connection::{Connection, Connector, no_reply, unavailable};
use crate::errors::code_of;
use crate::resp::{Part, Reply};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Shorter than the 60 s after which load balancers commonly close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

const MAX_IDLE_PER_NODE: usize = 64;

pub(crate) struct Pool {
    connector: Connector,
    /// Each connection with the time of its last use, the latest last.
    idle: Mutex<HashMap<Node, Vec<(Connection, Instant)>>>,
}

impl Pool {
    pub fn new(connector: Connector) -> Self {
        Self { connector, idle: Mutex::default() }
    }

    /// The nodes in the URL.
    pub fn seeds(&self) -> &[Node] {
        &self.connector.address.nodes
    }

    /// Sends `count` encoded commands to `node`, once.
    pub async fn exchange(
        &self,
        node: &Node,
        request: &[u8],
        count: usize,
        deadline: Instant,
    ) -> Result<Vec<Reply>, Failure> {
        let mut connection = match self.take(node) {
            Some(connection) => connection,
            None => self.connect(node, deadline).await?,
        };
        // A timeout polls its future once, and nothing may be sent after the deadline.
        if Instant::now() >= deadline {
            return Err(unavailable(
                node,
                "was not called, because the call had used up limits.call_timeout".into(),
            ));
        }
        let timed_out = || io::Error::other("the call has reached limits.call_timeout").into();
        let exchanged = timeout_at(deadline, connection.exchange(request, count)).await;
        let replies =
            exchanged.unwrap_or_else(|_| Err(timed_out())).map_err(|error| no_reply(node, error))?;
        if has_error(&replies, "READONLY") {
            // After a failover, the node's name may lead to the new primary.
            self.idle.lock().remove(node);
        } else {
            self.put(node, connection);
        }
        Ok(replies)
    }

    async fn connect(&self, node: &Node, deadline: Instant) -> Result<Connection, Failure> {
        let deadline = deadline.min(Instant::now() + CONNECT_TIMEOUT);
        timeout_at(deadline, self.connector.connect(node)).await.unwrap_or_else(|_| {
            let advice = if self.connector.tls.is_some() {
                ". If it has no TLS, start its URL with redis://"
            } else {
                ""
            };
            Err(unavailable(node, format!("did not accept a connection in time{advice}")))
        })
    }

    fn take(&self, node: &Node) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|_, connections| {
            connections.retain(|(_, used_at)| used_at.elapsed() < IDLE_TIMEOUT);
            !connections.is_empty()
        });
        let connections = idle.get_mut(node)?;
        std::iter::from_fn(|| connections.pop())
            .find_map(|(mut connection, _)| connection.is_quiet().then_some(connection))
    }

    fn put(&self, node: &Node, connection: Connection) {
        let mut idle = self.idle.lock();
        let connections = idle.entry(node.clone()).or_default();
        if connections.len() < MAX_IDLE_PER_NODE {
            connections.push((connection, Instant::now()));
        }
    }
}

/// Whether any part is an error with this code. A script may return the errors of its commands inside a list.
pub(crate) fn has_error(replies: &[Reply], code: &str) -> bool {
    replies.iter().flatten().any(|part| matches!(part, Part::Error(error) if code_of(error) == code))
}
