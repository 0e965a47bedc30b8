//! The words of SQL that differ between databases.

use crate::statement::Template;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// MariaDB speaks it too.
    Mysql,
    Postgres,
    Sqlite,
}

/// The most rows that one statement of a long change touches.
const ROWS_AT_A_TIME: usize = 10_000;

impl Dialect {
    pub fn schema(self) -> &'static str {
        match self {
            Self::Mysql => include_str!("mysql/schema.sql"),
            Self::Postgres => include_str!("postgres/schema.sql"),
            Self::Sqlite => include_str!("sqlite/schema.sql"),
        }
    }

    /// SQLite has no row locks, so a transaction takes the one write lock at once.
    pub fn begin(self) -> &'static str {
        if self == Self::Sqlite { "BEGIN IMMEDIATE" } else { "BEGIN" }
    }

    /// After an error PostgreSQL takes COMMIT for ROLLBACK and reports success. It does refuse a SELECT.
    pub fn commit(self) -> &'static str {
        if self == Self::Postgres { "SELECT; COMMIT" } else { "COMMIT" }
    }

    pub fn for_update(self) -> &'static str {
        if self == Self::Sqlite { "" } else { "FOR UPDATE" }
    }

    /// The store's clock, in milliseconds since 1970.
    pub fn now(self) -> &'static str {
        match self {
            Self::Mysql => "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
            Self::Postgres => "CAST(EXTRACT(EPOCH FROM statement_timestamp()) * 1000 AS BIGINT)",
            Self::Sqlite => "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
        }
    }

    /// SQLite would read an unknown name in double quotes as a string.
    pub fn quoted(self, identifier: &str) -> String {
        let mark = if self == Self::Postgres { "\"" } else { "`" };
        format!("{mark}{}{mark}", identifier.replace(mark, &mark.repeat(2)))
    }

    /// The hint to use an index of keylane's own tables, which fill and empty too fast for statistics.
    pub fn index(self, name: &str) -> String {
        match self {
            Self::Mysql => format!("FORCE INDEX ({name})"),
            Self::Sqlite if name != "PRIMARY" => format!("INDEXED BY keylane_{name}"),
            Self::Sqlite | Self::Postgres => String::new(),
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
            Self::Postgres | Self::Sqlite => format!("DELETE FROM {table}"),
        }
    }

    /// Writes whole rows of keylane's own over any that have the same `key`. Both lists have commas.
    pub fn replacing(self, table: &str, key: &str, others: &str) -> Template {
        let width = key.split(',').chain(others.split(',')).count();
        if self != Self::Postgres {
            return Template::values(&format!("REPLACE INTO {table} ({key}, {others})"), width);
        }
        let changes: Vec<_> =
            others.split(',').map(|name| format!("{name} = EXCLUDED.{}", name.trim())).collect();
        Template::values(&format!("INSERT INTO {table} ({key}, {others})"), width)
            .tail(format!(" ON CONFLICT ({key}) DO UPDATE SET {}", changes.join(",")))
    }

    /// A WHERE clause for a change that is repeated until no row meets `condition`.
    pub fn where_some(self, table: &str, condition: &str) -> String {
        match self {
            Self::Mysql => format!("WHERE {condition} LIMIT {ROWS_AT_A_TIME}"),
            Self::Postgres => {
                format!(
                    "WHERE ctid = ANY(ARRAY(SELECT ctid FROM {table} WHERE {condition} LIMIT {ROWS_AT_A_TIME}))"
                )
            }
            Self::Sqlite => format!("WHERE {condition}"),
        }
    }
}
