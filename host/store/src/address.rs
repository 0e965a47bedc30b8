//! Where a store is: `store.url`, checked.

use std::fmt;
use std::path::{Path, PathBuf};

use mysql_async::{Opts, UrlError};
use tokio_postgres::config::{Config, Host};
use url::Url;

use crate::dialect::Dialect;
use crate::tls::{Mode, Tls};

const FORMS: &str = "write mysql://user:password@host:3306/database, postgres://user:password@host:5432/database or sqlite://state.db";
const ESCAPE: &str = "in a password, write / as %2F, ? as %3F, # as %23, @ as %40 and & as %26";

/// It prints without its password.
#[derive(Clone, PartialEq, Eq)]
pub struct Address(pub(crate) Place);

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Place {
    Mysql(Opts, Tls),
    Postgres(Box<Config>, Tls),
    Sqlite(PathBuf),
}

impl Address {
    /// A relative path starts at `folder`. The error never quotes `url`, which may hold a password.
    pub fn parse(url: &str, folder: &Path) -> Result<Self, String> {
        let (scheme, rest) = url.trim().split_once("://").ok_or_else(|| format!("not a URL; {FORMS}"))?;
        match scheme.to_ascii_lowercase().as_str() {
            "mysql" | "mariadb" => mysql(rest, folder).map(Self),
            "postgres" | "postgresql" => postgres(rest, folder).map(Self),
            "sqlite" if rest.is_empty() || rest.starts_with(":memory:") => {
                Err("a SQLite store is a file, such as sqlite://state.db".into())
            }
            "sqlite" => Ok(Self(Place::Sqlite(folder.join(rest)))),
            _ => Err(format!("not a database that keylane knows; {FORMS}")),
        }
    }

    /// The most transactions that can write at once.
    pub fn max_writers(&self) -> usize {
        match self.0 {
            Place::Mysql(..) | Place::Postgres(..) => usize::MAX,
            Place::Sqlite(_) => 1,
        }
    }

    pub(crate) fn is_plain(&self) -> bool {
        matches!(&self.0, Place::Mysql(_, tls) | Place::Postgres(_, tls) if tls.mode == Mode::Disable)
    }

    pub(crate) fn dialect(&self) -> Dialect {
        match self.0 {
            Place::Mysql(..) => Dialect::Mysql,
            Place::Postgres(..) => Dialect::Postgres,
            Place::Sqlite(_) => Dialect::Sqlite,
        }
    }
}

/// The URL of a server, without what it says of TLS.
fn server(scheme: &str, rest: &str, folder: &Path) -> Result<(Url, Tls), String> {
    let mut url =
        Url::parse(&format!("{scheme}://{rest}")).map_err(|error| format!("{error}; {FORMS}; {ESCAPE}"))?;
    // An unescaped character ends the authority early, and the password would then show as a database.
    if url[url::Position::BeforePath..].contains('@') {
        return Err(format!("there is an @ after the host; {ESCAPE}"));
    }
    // What follows it would be dropped, an `sslmode` too.
    if url.fragment().is_some() {
        return Err(format!("there is a # in the URL; {ESCAPE}"));
    }
    if url.path().contains('=') {
        return Err("there is an = in the database's name; a ? goes before the parameters".into());
    }
    if url.path().len() <= 1 {
        return Err(format!("the URL names no database; {FORMS}"));
    }
    // A plus is itself, as in libpq, and not a space.
    let query = url.query().unwrap_or_default().replace('+', "%2B");
    let mut parameters = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let tls = Tls::take(
        &mut parameters,
        folder,
        matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")),
    )?;
    let others = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
    url.set_query(Some(others.replace('+', "%20").as_str()).filter(|others| !others.is_empty()));
    Ok((url, tls))
}

fn mysql(rest: &str, folder: &Path) -> Result<Place, String> {
    let (url, tls) = server("mysql", rest, folder)?;
    let options = Opts::from_url(url.as_str()).map_err(|error| match error {
        UrlError::UnknownParameter { param } => format!("`{param}` is not a parameter of a MySQL URL"),
        UrlError::InvalidParamValue { param, .. } => format!("the parameter `{param}` has a wrong value"),
        _ => format!("not a MySQL URL; {FORMS}"),
    })?;
    Ok(Place::Mysql(options, tls))
}

fn postgres(rest: &str, folder: &Path) -> Result<Place, String> {
    let (url, tls) = server("postgres", rest, folder)?;
    // Its errors name an option and never a value, but the option may be the rest of a password.
    let config: Config = url.as_str().parse().map_err(|error: tokio_postgres::Error| {
        if url.query_pairs().any(|(name, _)| name == "password") {
            return format!("a parameter is unknown or has a wrong value; {ESCAPE}");
        }
        format!("not a PostgreSQL URL: {}", std::error::Error::source(&error).unwrap_or(&error))
    })?;
    if config.get_hosts().is_empty() {
        return Err(format!("the URL names no host; {FORMS}"));
    }
    Ok(Place::Postgres(Box::new(config), tls))
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Mysql(options, _) => {
                let database = options.db_name().unwrap_or_default();
                write!(f, "mysql://{}:{}/{database}", options.ip_or_hostname(), options.tcp_port())
            }
            Place::Postgres(config, _) => {
                let host = match &config.get_hosts()[0] {
                    Host::Tcp(name) => name.into(),
                    Host::Unix(folder) => folder.to_string_lossy(),
                };
                let port = config.get_ports().first().unwrap_or(&5_432);
                write!(f, "postgres://{host}:{port}/{}", config.get_dbname().unwrap_or_default())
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
        assert_eq!(
            shown("PostgreSQL://app:a@b@db/shop?sslmode=verify-full").unwrap(),
            "postgres://db:5432/shop"
        );
        assert_eq!(
            shown("postgres:///shop?host=/run/pg&options=-c%20a=b").unwrap(),
            "postgres:///run/pg:5432/shop"
        );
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
            "mysql://app:hunter2@db/shop?ssl-mode=hunter2",
            "postgres://app:12/hunter2@db/shop",
            "postgres://db/shop?passwd=hunter2",
            "postgres://db/shop&password=hunter2",
            "postgres://db/shop?password=a#hunter2&sslmode=require",
            "postgres://db/shop?password=hunter2&port=hunter2",
        ] {
            assert!(!shown(url).unwrap_err().contains("hunter2"), "{url}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_password_is_shown_whatever_it_has_unescaped(scheme in "mysql|postgres", before in MARKS, after in MARKS) {
            let password = format!("{before}hunter2{after}");
            for rest in [format!("app:{password}@db/shop"), format!("db/shop?password={password}")] {
                let (Ok(text) | Err(text)) = shown(&format!("{scheme}://{rest}"));
                prop_assert!(!text.contains("hunter2"), "{}", text);
            }
        }
    }
}
