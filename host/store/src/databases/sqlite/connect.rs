//! Parses a URL, and opens the database file.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use keylane_core::secret::has_credentials;

use super::driver::{Sqlite, blocking};
use crate::database::ParsedUrl;
use crate::error::DbResult;
use crate::session::{Access, Driver, Endpoint, LOCK_TIMEOUT};

pub(super) const EXAMPLE_URL: &str = "sqlite://state.db";

#[derive(PartialEq, Eq)]
struct File(PathBuf);

pub(super) fn parse_url(rest: &str, folder: &Path) -> ParsedUrl {
    if rest.is_empty() || rest.starts_with(":memory:") {
        return Err(format!("a SQLite store is a file, such as {EXAMPLE_URL}"));
    }
    let has_user = rest.split_once('@').is_some_and(|(user, _)| user.contains(':') && !user.contains('/'));
    if has_user || has_credentials(rest) {
        return Err(format!("a SQLite store has no user and no password; write {EXAMPLE_URL}"));
    }
    Ok(Arc::new(File(folder.join(rest))))
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sqlite://{}", self.0.display())
    }
}

#[async_trait]
impl Endpoint for File {
    async fn connect(&self, access: Access, _: Duration) -> DbResult<Box<dyn Driver>> {
        let path = self.0.clone();
        Ok(Box::new(Sqlite::new(blocking(move || open(&path, access)).await??)))
    }
}

fn open(path: &Path, access: Access) -> DbResult<rusqlite::Connection> {
    let database = match access {
        Access::Inspect if !path.exists() => rusqlite::Connection::open_in_memory()?,
        _ => rusqlite::Connection::open(path)?,
    };
    database.busy_timeout(LOCK_TIMEOUT)?;
    database.execute_batch(match access {
        Access::Inspect => "",
        Access::Scratch => "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON",
        Access::Write => "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON",
    })?;
    Ok(database)
}
