//! Parses `store.url`, whose scheme selects the database.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::database::Database;
use crate::databases;
use crate::session::Endpoint;

/// A valid `store.url`. It is displayed without its password.
#[derive(Clone)]
pub struct Address {
    pub(crate) database: &'static Database,
    pub(crate) endpoint: Arc<dyn Endpoint>,
}

impl Address {
    /// Relative paths start at `folder`. The error never quotes `url`, which may contain a password.
    pub fn parse(url: &str, folder: &Path) -> Result<Self, String> {
        let (scheme, rest) =
            url.trim().split_once("://").ok_or_else(|| format!("not a URL; write {}", example_urls()))?;
        let scheme = scheme.to_ascii_lowercase();
        let database = databases::ALL
            .iter()
            .find(|database| database.schemes.contains(&scheme.as_str()))
            .ok_or_else(|| format!("not a database that keylane knows; write {}", example_urls()))?;
        Ok(Self { database, endpoint: (database.parse_url)(rest, folder)? })
    }

    /// The most transactions that can write at once.
    pub fn max_writers(&self) -> usize {
        self.database.max_writers
    }
}

fn example_urls() -> String {
    let urls: Vec<_> = databases::ALL.iter().map(|database| database.example_url).collect();
    match urls.split_last() {
        Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
        _ => urls.concat(),
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.endpoint.as_ref().equals(other.endpoint.as_ref())
    }
}

impl Eq for Address {}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoint.fmt(f)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
