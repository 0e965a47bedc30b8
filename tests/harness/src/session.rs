//! A test's own connection to a database.

use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, OptsBuilder, Row};
use rusqlite::types::ValueRef;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::block_on;

/// Tests write MySQL's SQL. These are the words that PostgreSQL has otherwise.
const POSTGRES_WORDS: [(&str, &str); 8] = [
    ("``", "\0"),
    ("`", "\""),
    ("\0", "`"),
    (" DATETIME", " TIMESTAMP"),
    (" DOUBLE", " FLOAT8"),
    (" LONGTEXT", " TEXT"),
    (" BLOB", " BYTEA"),
    (" VARBINARY(9)", " BYTEA"),
];

pub enum Session {
    Mysql(Conn),
    Postgres(Client),
    Sqlite(rusqlite::Connection),
}

fn for_postgres(sql: &str) -> String {
    POSTGRES_WORDS.iter().fold(sql.to_owned(), |sql, (theirs, ours)| sql.replace(theirs, ours))
}

impl Session {
    #[track_caller]
    pub fn open(url: &str) -> Self {
        Self::try_open(url).unwrap()
    }

    pub fn try_open(url: &str) -> Result<Self, Box<dyn std::error::Error>> {
        if let Some(path) = url.strip_prefix("sqlite://") {
            return Ok(Self::Sqlite(rusqlite::Connection::open(path)?));
        }
        if url.starts_with("mysql") {
            let options = OptsBuilder::from_opts(Opts::from_url(url)?).prefer_socket(false);
            return Ok(Self::Mysql(block_on(Conn::new(options.init(vec!["SET time_zone = '+00:00'"])))?));
        }
        block_on(async {
            let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
            tokio::spawn(connection);
            client.batch_execute("SET TimeZone = 'UTC'; SET bytea_output = 'escape'").await?;
            Ok(Self::Postgres(client))
        })
    }

    /// Runs statements separated by semicolons.
    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.try_run(sql).unwrap();
    }

    pub fn try_run(&mut self, sql: &str) -> Result<(), Box<dyn std::error::Error>> {
        match self {
            Self::Mysql(conn) => block_on(conn.query_drop(sql))?,
            Self::Postgres(client) => block_on(client.batch_execute(&for_postgres(sql)))?,
            Self::Sqlite(database) => database.execute_batch(sql)?,
        }
        Ok(())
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
            Self::Postgres(client) => {
                let joined = |message| {
                    let SimpleQueryMessage::Row(row) = message else { return None };
                    Some(
                        (0..row.len())
                            .map(|place| row.get(place).unwrap_or("NULL"))
                            .collect::<Vec<_>>()
                            .join("|"),
                    )
                };
                block_on(client.simple_query(&for_postgres(sql)))
                    .unwrap()
                    .into_iter()
                    .filter_map(joined)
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
