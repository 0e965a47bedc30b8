//! Everything that a database must provide.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use crate::ddl::DdlSql;
use crate::guard::sql::GuardSql;
use crate::session::{Dialect, Endpoint};
use crate::target::TargetSql;

/// An error says what is wrong with a URL. It must not quote the URL, which may contain a password.
pub(crate) type ParsedUrl = Result<Arc<dyn Endpoint>, String>;

pub(crate) struct Database {
    /// The URL schemes that select this database, in lower case.
    pub schemes: &'static [&'static str],
    /// A URL to show in error messages.
    pub example_url: &'static str,
    /// Parses the part of a URL after `://`. Relative paths start at `folder`.
    pub parse_url: fn(rest: &str, folder: &Path) -> ParsedUrl,
    /// The most transactions that can write at once.
    pub max_writers: usize,
    pub dialect: &'static Dialect,
    /// The statements on keylane's own tables.
    pub guard: &'static LazyLock<GuardSql>,
    /// The statements on the user's tables.
    pub target: &'static dyn TargetSql,
    /// The statements that create and alter the user's tables.
    pub ddl: &'static dyn DdlSql,
}
