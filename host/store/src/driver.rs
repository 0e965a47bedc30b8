//! What differs between databases: how to talk to one, and a few words of SQL.

use async_trait::async_trait;
use keylane_core::sql::{Row, Rows, Table};

use crate::error::{DbResult, Kind};
use crate::statement::{Template, size};

/// The most that one statement may return.
const MAX_RESULT_BYTES: usize = 64 << 20;

/// One open connection.
#[async_trait]
pub(crate) trait Driver: Send {
    /// Runs statements of keylane's own that have no parameters and no result.
    async fn script(&mut self, sql: &str) -> DbResult<()>;

    /// Prepares and runs exactly one statement.
    async fn call(&mut self, sql: &str, parameters: Row) -> DbResult<Answer>;

    /// The same for a statement on keylane's own tables, whose values are integers, bytes and text.
    async fn call_own(&mut self, sql: &str, parameters: Row) -> DbResult<Answer> {
        self.call(sql, parameters).await
    }

    /// Text that changes whenever the table's shape does, at the cost of one statement.
    async fn definition(&mut self, table: &TableName) -> DbResult<String>;

    async fn describe(&mut self, table: &TableName, definition: &str) -> DbResult<Table>;

    /// The most bytes of parameters that the database takes in one statement.
    fn max_statement_bytes(&self) -> usize;
}

#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub rows: Rows,
    pub matched: u64,
    bytes: usize,
}

impl Answer {
    pub fn push(&mut self, row: Row) -> DbResult<()> {
        self.bytes += size(&row);
        if self.bytes > MAX_RESULT_BYTES {
            return Err(
                Kind::Data.error(format!("a query returned more than {} MiB", MAX_RESULT_BYTES >> 20))
            );
        }
        self.rows.rows.push(row);
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// MariaDB speaks it too.
    Mysql,
    Sqlite,
}

impl Dialect {
    pub fn schema(self) -> &'static str {
        match self {
            Self::Mysql => include_str!("mysql/schema.sql"),
            Self::Sqlite => include_str!("sqlite/schema.sql"),
        }
    }

    /// SQLite has no row locks, so a transaction takes the one write lock at once.
    pub fn begin(self) -> &'static str {
        match self {
            Self::Mysql => "BEGIN",
            Self::Sqlite => "BEGIN IMMEDIATE",
        }
    }

    /// The store's clock, in milliseconds since 1970.
    pub fn now(self) -> &'static str {
        match self {
            Self::Mysql => "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
            Self::Sqlite => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        }
    }

    /// What lets a query in brackets, with a limit of its own, be a part of a UNION.
    pub fn before_subquery(self) -> &'static str {
        if self == Self::Sqlite { "SELECT * FROM " } else { "" }
    }

    /// On a small table MySQL would rather scan, and so wait for the locks on other keys' rows.
    pub fn delete_by_primary_key(self, table: &str) -> String {
        match self {
            Self::Mysql => format!("DELETE {table} FROM {table} FORCE INDEX (PRIMARY)"),
            Self::Sqlite => format!("DELETE FROM {table}"),
        }
    }

    /// Writes whole rows of keylane's own over any that have the same `key`. Both lists have commas.
    pub fn replacing(self, table: &str, key: &str, others: &str) -> Template {
        let width = key.split(',').chain(others.split(',')).count();
        Template::values(&format!("REPLACE INTO {table} ({key}, {others})"), width)
    }

    /// `words` for MySQL, and nothing for SQLite: row locks, and limits on changes.
    pub fn mysql_only(self, words: &str) -> &str {
        if self == Self::Mysql { words } else { "" }
    }
}

/// `name` or `schema.name`.
pub(crate) struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    pub fn new(text: &str) -> Self {
        let (schema, name) = text.split_once('.').map_or((None, text), |(schema, name)| (Some(schema), name));
        Self { schema: schema.map(str::to_owned), name: name.to_owned() }
    }

    /// `name` in the same schema, quoted.
    pub fn sibling(&self, name: &str) -> String {
        self.schema.iter().map(|schema| quoted(schema) + ".").chain([quoted(name)]).collect()
    }

    pub fn quoted(&self) -> String {
        self.sibling(&self.name)
    }
}

/// Both dialects take backticks, and SQLite would read an unknown name in double quotes as a string.
pub(crate) fn quoted(identifier: &str) -> String {
    format!("`{}`", identifier.replace('`', "``"))
}
