//! One connection to one node: opening it, and exchanging commands for replies.

use std::io;
use std::net::IpAddr;

use futures_util::FutureExt;
use keylane_core::{Cause, Failure};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_native_tls::TlsConnector;

use crate::address::{Address, Credentials, Node};
use crate::errors::{code_of, failure_of};
use crate::resp::{self, ReadError, Reply, encode, error_of};

/// The most memory that a node's replies to one request may need.
const MAX_REPLY_BYTES: usize = 64 << 20;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) struct Connection(BufReader<Box<dyn Stream>>);

pub(crate) struct Connector {
    pub address: Address,
    pub credentials: Credentials,
    /// Present if the address uses TLS.
    pub tls: Option<TlsConnector>,
}

impl Connector {
    /// After a failure here, none of the plugin's commands has been sent.
    pub async fn connect(&self, node: &Node) -> Result<Connection, Failure> {
        let unreachable = |error: io::Error| unavailable(node, format!("can't be reached: {error}"));
        let tcp = TcpStream::connect((node.host.as_str(), node.port)).await.map_err(unreachable)?;
        tcp.set_nodelay(true).map_err(unreachable)?;
        let stream: Box<dyn Stream> = match &self.tls {
            None => Box::new(tcp),
            Some(tls) => {
                Box::new(tls.connect(self.name_in_certificate(node), tcp).await.map_err(|error| {
                    let advice = "If its certificate has a private authority, set `redis.ca`";
                    unavailable(node, format!("failed the TLS handshake: {error}. {advice}"))
                })?)
            }
        };
        let mut connection = Connection(BufReader::new(stream));
        self.log_in(&mut connection, node).await?;
        Ok(connection)
    }

    /// A managed cluster may announce its nodes by their IP addresses, and have one certificate for the URL's name.
    fn name_in_certificate<'a>(&'a self, node: &'a Node) -> &'a str {
        let is_announced_ip = node.host.parse::<IpAddr>().is_ok() && !self.address.nodes.contains(node);
        let named =
            self.address.nodes.iter().find(|given| is_announced_ip && given.host.parse::<IpAddr>().is_err());
        &named.unwrap_or(node).host
    }

    /// Sends a command even if there are no credentials, so that a server which turns the client away is noticed now.
    async fn log_in(&self, connection: &mut Connection, node: &Node) -> Result<(), Failure> {
        let mut request = Vec::new();
        match (self.credentials.username.as_deref(), self.credentials.password.as_deref()) {
            (None, None) => encode(&["PING"], &mut request),
            (None, Some(password)) => encode(&[b"AUTH".as_slice(), password], &mut request),
            (Some(user), password) => {
                encode(&[b"AUTH".as_slice(), user, password.unwrap_or_default()], &mut request)
            }
        }
        let greeted = self.first_exchange(connection, &request, node).await?;
        // A user may lack the permission for PING, which no plugin needs.
        if let Some(error) = greeted.filter(|error| code_of(error) != "NOPERM") {
            return Err(refusal(&error, node, "refused the connection", Cause::RedisUnavailable));
        }
        if self.address.database != 0 {
            request.clear();
            encode(&["SELECT", &self.address.database.to_string()], &mut request);
            if let Some(error) = self.first_exchange(connection, &request, node).await? {
                let what = format!("refused the database {}", self.address.database);
                return Err(refusal(&error, node, &what, Cause::RedisMisconfigured));
            }
        }
        Ok(())
    }

    /// Returns the reply's error, if it is one.
    async fn first_exchange(
        &self,
        connection: &mut Connection,
        request: &[u8],
        node: &Node,
    ) -> Result<Option<String>, Failure> {
        let advice = match self.tls {
            Some(_) => "If it wants a client certificate, set `redis.certificate` and `redis.key`",
            None => "If it uses TLS, start its URL with rediss://",
        };
        match connection.exchange(request, 1).await {
            Ok(replies) => Ok(replies.first().and_then(|reply| error_of(reply)).map(str::to_owned)),
            Err(ReadError::Io(error)) => {
                Err(unavailable(node, format!("closed the new connection: {error}. {advice}")))
            }
            Err(ReadError::Malformed | ReadError::TooLarge) => {
                Err(Failure::new(Cause::RedisMisconfigured, format!("{node} doesn't answer as Redis does")))
            }
        }
    }
}

/// No record is the cause of an error while connecting, so an unknown one has the cause `otherwise`.
fn refusal(error: &str, node: &Node, what: &str, otherwise: Cause) -> Failure {
    let Failure { cause, message, .. } = failure_of(error);
    let cause = if cause == Cause::PluginRejectedRecord { otherwise } else { cause };
    Failure::new(cause, format!("{node} {what}. {message}"))
}

pub(crate) fn unavailable(node: &Node, what: String) -> Failure {
    Failure::new(Cause::RedisUnavailable, format!("Redis at {node} {what}"))
}

/// The commands may have run, or may still run.
pub(crate) fn no_reply(node: &Node, error: ReadError) -> Failure {
    let (cause, what) = match error {
        ReadError::Io(error) => (Cause::RedisNoResponse, format!("did not reply: {error}")),
        ReadError::Malformed => (Cause::RedisNoResponse, "sent a malformed reply".to_owned()),
        ReadError::TooLarge => {
            (Cause::PluginRejectedRecord, format!("replied with more than {} MiB", MAX_REPLY_BYTES >> 20))
        }
    };
    Failure::new(cause, format!("Redis at {node} {what}"))
}

impl Connection {
    /// Sends `count` encoded commands. If this fails or is cancelled, the connection must be dropped.
    pub async fn exchange(&mut self, request: &[u8], count: usize) -> Result<Vec<Reply>, ReadError> {
        self.0.write_all(request).await?;
        self.0.flush().await?;
        let mut budget = MAX_REPLY_BYTES;
        let mut replies = Vec::with_capacity(count);
        for _ in 0..count {
            replies.push(resp::read(&mut self.0, &mut budget).await?);
        }
        Ok(replies)
    }

    /// Whether the server has neither closed the idle connection, nor sent anything on it.
    pub fn is_quiet(&mut self) -> bool {
        self.0.fill_buf().now_or_never().is_none()
    }
}
