//! A database of a test's own.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, Row};
use rusqlite::types::ValueRef;
use tempfile::TempDir;
use url::Url;

use crate::{block_on, service, unique_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Mysql,
    Mariadb,
    Sqlite,
}

impl Server {
    /// The type of a primary key that counts up.
    pub fn serial(self) -> &'static str {
        if self == Self::Sqlite { "INTEGER PRIMARY KEY" } else { "BIGINT AUTO_INCREMENT PRIMARY KEY" }
    }
}

/// Makes a test for each server out of functions that take one.
#[macro_export]
macro_rules! on_servers {
    (all: $($test:ident),+ $(,)?) => {
        $($crate::on_servers!(@each $test: mysql Mysql, mariadb Mariadb, sqlite Sqlite);)+
    };
    (mysql: $($test:ident),+ $(,)?) => {
        $($crate::on_servers!(@each $test: mysql Mysql, mariadb Mariadb);)+
    };
    (@each $test:ident: $($name:ident $server:ident),+) => {
        mod $test {
            $(#[test] fn $name() { super::$test($crate::Server::$server) })+
        }
    };
}

/// It is dropped with the test.
pub struct Database {
    pub server: Server,
    pub name: String,
    pub url: String,
    folder: TempDir,
}

impl Database {
    pub fn new(server: Server) -> Self {
        let (name, folder) = (unique_name(), tempfile::tempdir().unwrap());
        let url = match server {
            Server::Sqlite => format!("sqlite://{}/{name}.db", folder.path().display()),
            Server::Mysql | Server::Mariadb => {
                let mut url =
                    Url::parse(&service(if server == Server::Mysql { "MYSQL_URL" } else { "MARIADB_URL" }))
                        .unwrap();
                Session::open(url.as_str()).run(&format!("CREATE DATABASE {name} CHARACTER SET utf8mb4"));
                url.set_path(&name);
                url.into()
            }
        };
        Self { server, name, url, folder }
    }

    /// A folder for the test's files.
    pub fn folder(&self) -> &std::path::Path {
        self.folder.path()
    }

    pub fn session(&self) -> Session {
        Session::open(&self.url)
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.session().run(sql);
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        self.session().rows(sql)
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> u64 {
        self.rows(sql)[0].parse().unwrap()
    }

    /// Whether a statement that is `like` this is under way here.
    pub fn is_running(&self, like: &str) -> bool {
        let sql = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE";
        self.number(&format!("{sql} '{like}'")) > 0
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if self.server != Server::Sqlite && !std::thread::panicking() {
            self.run(&format!("DROP DATABASE {}", self.name));
        }
    }
}

fn connect(url: &str) -> mysql_async::Result<Conn> {
    let options = OptsBuilder::from_opts(Opts::from_url(url)?).prefer_socket(false);
    block_on(Conn::new(options.init(vec!["SET time_zone = '+00:00'"])))
}

pub enum Session {
    Mysql(Conn),
    Sqlite(rusqlite::Connection),
}

impl Session {
    fn open(url: &str) -> Self {
        if let Some(path) = url.strip_prefix("sqlite://") {
            return Self::Sqlite(rusqlite::Connection::open(path).unwrap());
        }
        Self::Mysql(connect(url).unwrap())
    }

    /// For a MySQL that may be down.
    pub fn try_open(url: &str) -> Option<Self> {
        connect(url).ok().map(Self::Mysql)
    }

    /// Returns whether MySQL took it.
    pub fn try_run(&mut self, sql: &str) -> bool {
        let Self::Mysql(conn) = self else { panic!("SQLite is never down") };
        block_on(conn.query_drop(sql)).is_ok()
    }

    /// Runs statements separated by semicolons.
    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        match self {
            Self::Mysql(conn) => block_on(conn.query_drop(sql)).unwrap(),
            Self::Sqlite(database) => database.execute_batch(sql).unwrap(),
        }
    }

    /// Each row as its cells joined by `|`.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match self {
            Self::Mysql(conn) => {
                let cell = |value| {
                    mysql_async::from_value::<Option<Vec<u8>>>(value)
                        .map_or("NULL".into(), |bytes| text(&bytes))
                };
                let rows: Vec<Row> = block_on(conn.query(sql)).unwrap();
                rows.into_iter()
                    .map(|row| row.unwrap().into_iter().map(cell).collect::<Vec<_>>().join("|"))
                    .collect()
            }
            Self::Sqlite(database) => {
                let mut statement = database.prepare(sql).unwrap();
                let width = statement.column_count();
                let cell = |value: ValueRef<'_>| match value {
                    ValueRef::Null => "NULL".to_owned(),
                    ValueRef::Integer(number) => number.to_string(),
                    ValueRef::Real(number) => number.to_string(),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => text(bytes),
                };
                let row = |row: &rusqlite::Row<'_>| {
                    Ok((0..width).map(|index| cell(row.get_ref_unwrap(index))).collect::<Vec<_>>().join("|"))
                };
                statement.query_map([], row).unwrap().map(Result::unwrap).collect()
            }
        }
    }
}
