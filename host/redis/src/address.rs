//! Reads a URL such as `rediss://user:password@a:6379,b:6379/0`. No error quotes the URL, which may have a password.

use std::fmt;
use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

const DEFAULT_PORT: u16 = 6379;

/// Each scheme, and whether it uses TLS.
const SCHEMES: [(&str, bool); 4] = [("redis", false), ("rediss", true), ("valkey", false), ("valkeys", true)];

/// A server, or some nodes of a cluster. It is displayed as a URL with no credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// At least one.
    pub(crate) nodes: Vec<Node>,
    pub(crate) database: u32,
    pub(crate) uses_tls: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
}

/// This type has no `Debug`, so that no log can show it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Credentials {
    pub username: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
}

impl Address {
    /// Whether `text` starts as a URL of Redis does.
    pub fn is_url(text: &str) -> bool {
        split_scheme(text).is_some()
    }

    /// The error follows the words "the URL".
    pub fn parse(url: &str) -> Result<(Self, Credentials), &'static str> {
        let (uses_tls, rest) =
            split_scheme(url).ok_or("must start with redis://, or with rediss:// for TLS")?;
        // The last `@` ends the credentials, so a password works even if its `@` or `/` is not encoded.
        let (user_info, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (username, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let decode = |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).collect());
        if rest.contains(['?', '#']) {
            return Err("takes no parameters. Write it as redis://user:password@host:6379/0");
        }
        let (nodes, path) = rest.split_once('/').unwrap_or((rest, ""));
        let database = match path.trim_end_matches('/') {
            "" => 0,
            number => {
                number.parse().map_err(|_| "can have only a database's number as its path, such as /0")?
            }
        };
        let nodes = nodes.split(',').map(|node| Node::parse(node.trim())).collect::<Option<_>>();
        let nodes = nodes.ok_or("needs a host and an optional port, as in redis://localhost:6379")?;
        let credentials = Credentials { username: decode(username), password: decode(password) };
        Ok((Self { nodes, database, uses_tls }, credentials))
    }

    /// Each node as `host:port`.
    pub fn servers(&self) -> impl Iterator<Item = String> {
        self.nodes.iter().map(Node::to_string)
    }

    pub fn uses_tls(&self) -> bool {
        self.uses_tls
    }
}

fn split_scheme(url: &str) -> Option<(bool, &str)> {
    let (scheme, rest) = url.trim().split_once("://")?;
    SCHEMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(scheme)).map(|(_, uses_tls)| (*uses_tls, rest))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.uses_tls { "rediss" } else { "redis" };
        write!(f, "{scheme}://{}/{}", Vec::from_iter(self.servers()).join(","), self.database)
    }
}

impl Node {
    fn parse(text: &str) -> Option<Self> {
        let (host, port) = match text.strip_prefix('[') {
            Some(rest) => rest.split_once(']').filter(|(host, _)| host.parse::<Ipv6Addr>().is_ok())?,
            None => {
                let (host, port) = text.split_at(text.find(':').unwrap_or(text.len()));
                let is_allowed =
                    |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
                (!host.is_empty() && host.chars().all(is_allowed)).then_some((host, port))?
            }
        };
        let port = match port {
            "" => DEFAULT_PORT,
            port => port.strip_prefix(':')?.parse().ok().filter(|port| *port != 0)?,
        };
        Some(Self { host: host.to_ascii_lowercase(), port })
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

impl Credentials {
    /// Takes from `other` what this lacks.
    pub fn or(self, other: Self) -> Self {
        Self { username: self.username.or(other.username), password: self.password.or(other.password) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_split_into_its_address_and_its_credentials() {
        for (url, shown, username, password) in [
            ("redis://cache", "redis://cache:6379/0", "", ""),
            (" REDISS://Cache:1/3/\r\n", "rediss://cache:1/3", "", ""),
            ("valkey://:p@a:1, b", "redis://a:1,b:6379/0", "", "p"),
            ("valkeys://u@[::1]/", "rediss://[::1]:6379/0", "u", ""),
            ("redis://u%40x:p%2F%25@h", "redis://h:6379/0", "u@x", "p/%"),
            ("redis://u:a@b/c?d#e:f@h/1", "redis://h:6379/1", "u", "a@b/c?d#e:f"),
        ] {
            let (address, credentials) = Address::parse(url).unwrap();
            assert_eq!(address.to_string(), shown);
            assert_eq!(Address::parse(shown).unwrap().0, address);
            assert_eq!(credentials.username.unwrap_or_default(), username.as_bytes(), "{url}");
            assert_eq!(credentials.password.unwrap_or_default(), password.as_bytes(), "{url}");
        }
    }

    #[test]
    fn a_malformed_url_is_explained() {
        for (url, reason) in [
            ("localhost:6379", "must start with"),
            ("http://localhost", "must start with"),
            ("redis://h?password=x", "no parameters"),
            ("redis://h/one", "database's number"),
            ("redis://h/-1", "database's number"),
            ("redis://", "needs a host"),
            ("redis://user:secret", "needs a host"),
            ("redis://h:0", "needs a host"),
            ("redis://h:65536", "needs a host"),
            ("redis://a,", "needs a host"),
            ("redis://[h]:1", "needs a host"),
        ] {
            let error = Address::parse(url).err().unwrap();
            assert!(error.contains(reason), "{url}: {error}");
        }
    }
}
