//! Where a store is: `store.url`, checked.

use std::fmt;
use std::path::{Path, PathBuf};

use mysql_async::{Opts, UrlError};
use url::Url;

use crate::driver::Dialect;

const FORMS: &str = "write mysql://user:password@host:3306/database or sqlite://state.db";

/// It prints without its password.
#[derive(Clone, PartialEq, Eq)]
pub struct Address(pub(crate) Place);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Place {
    Mysql(Opts),
    Sqlite(PathBuf),
}

impl Address {
    /// A relative SQLite path starts at `folder`. The error never quotes `url`, which may hold a password.
    pub fn parse(url: &str, folder: &Path) -> Result<Self, String> {
        let (scheme, rest) = url.trim().split_once("://").ok_or_else(|| format!("not a URL; {FORMS}"))?;
        match scheme.to_ascii_lowercase().as_str() {
            "mysql" | "mariadb" => mysql(rest).map(|options| Self(Place::Mysql(options))),
            "sqlite" if rest.is_empty() || rest.starts_with(":memory:") => {
                Err("a SQLite store is a file, such as sqlite://state.db".into())
            }
            "sqlite" => Ok(Self(Place::Sqlite(folder.join(rest)))),
            "postgres" | "postgresql" => Err(format!("PostgreSQL is not in this build; {FORMS}")),
            _ => Err(format!("not a database that keylane knows; {FORMS}")),
        }
    }

    /// The most transactions that can write at once.
    pub fn max_writers(&self) -> usize {
        match self.0 {
            Place::Mysql(_) => usize::MAX,
            Place::Sqlite(_) => 1,
        }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        match self.0 {
            Place::Mysql(_) => Dialect::Mysql,
            Place::Sqlite(_) => Dialect::Sqlite,
        }
    }
}

fn mysql(rest: &str) -> Result<Opts, String> {
    const ESCAPE: &str = "in a password, write / as %2F, ? as %3F and # as %23";
    let url =
        Url::parse(&format!("mysql://{rest}")).map_err(|error| format!("{error}; {FORMS}; {ESCAPE}"))?;
    // An unescaped character ends the authority early, and the password would then show as a database.
    if url[url::Position::BeforePath..].contains('@') {
        return Err(format!("there is an @ after the host; {ESCAPE}"));
    }
    let options = Opts::from_url(url.as_str()).map_err(|error| match error {
        UrlError::UnknownParameter { param } => format!("`{param}` is not a parameter of a MySQL URL"),
        UrlError::InvalidParamValue { param, .. } => format!("the parameter `{param}` has a wrong value"),
        _ => format!("not a MySQL URL; {FORMS}"),
    })?;
    if options.ssl_opts().is_some() {
        return Err("TLS to the store is not in this build".into());
    }
    match options.db_name() {
        None | Some("") => Err(format!("the URL names no database; {FORMS}")),
        Some(_) => Ok(options),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Mysql(options) => {
                let database = options.db_name().unwrap_or_default();
                write!(f, "mysql://{}:{}/{database}", options.ip_or_hostname(), options.tcp_port())
            }
            Place::Sqlite(path) => write!(f, "sqlite://{}", path.display()),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MARKS: &str = r"[1a/?#@:%=&\[\]\\é ]{0,4}";

    fn shown(url: &str) -> Result<String, String> {
        Address::parse(url, Path::new("/etc/pipelines")).map(|address| address.to_string())
    }

    #[test]
    fn addresses_are_read_as_people_write_them() {
        assert_eq!(shown("MariaDB://app:hunter2@db/shop\n").unwrap(), "mysql://db:3306/shop");
        assert_eq!(shown("sqlite://state.db").unwrap(), "sqlite:///etc/pipelines/state.db");
        assert_eq!(shown("sqlite:///var/state.db").unwrap(), "sqlite:///var/state.db");
    }

    #[test]
    fn no_refusal_shows_the_password() {
        for url in [
            "app:hunter2@db/shop",
            "jdbc:mysql://app:hunter2@db/shop",
            "mysql://app:hunter2@db",
            "mysql://app:12/hunter2@db/shop",
            "mysql://app:hunter2#1@db/shop",
            "mysql://db/shop?password=hunter2",
            "mysql://app:hunter2@db/shop?require_ssl=true",
        ] {
            assert!(!shown(url).unwrap_err().contains("hunter2"), "{url}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_password_is_shown_whatever_it_has_unescaped(before in MARKS, after in MARKS) {
            let (Ok(text) | Err(text)) = shown(&format!("mysql://app:{before}hunter2{after}@db/shop"));
            prop_assert!(!text.contains("hunter2"), "{}", text);
        }
    }
}
