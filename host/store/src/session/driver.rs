//! What a database's client code must do.

use std::any::Any;
use std::fmt::Display;
use std::time::Duration;

use async_trait::async_trait;
use keylane_core::sql::{Row, Rows, Table, Value};

use super::bulk::{Template, size};
use super::dialect::QuotedTable;
use crate::error::{DbResult, Kind};

/// How long a statement waits for another writer's lock.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// The most that one statement may return.
const MAX_RESULT_BYTES: usize = 64 << 20;

/// What a connection will be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Only reads. It creates nothing, not even an empty database file.
    Inspect,
    Write,
    /// Writes to a database file that will be thrown away, so nothing waits for the disk.
    Scratch,
}

/// A parsed URL. It must be displayed without its password.
#[async_trait]
pub(crate) trait Endpoint: Display + DynEq + Send + Sync {
    /// Opens a connection that reads committed data, commits durably, and waits for a lock for at most
    /// [`LOCK_TIMEOUT`]. The server should end a transaction that is idle for longer than `timeout`.
    async fn connect(&self, access: Access, timeout: Duration) -> DbResult<Box<dyn Driver>>;
}

/// Equality for trait objects. Every type that has `Eq` has it.
pub(crate) trait DynEq: Any {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + Eq> DynEq for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

/// One open connection. Dropping it must roll back its transaction.
#[async_trait]
pub(crate) trait Driver: Send {
    /// Runs one or more statements that keylane wrote, which have no parameters and no result.
    async fn script(&mut self, sql: &str) -> DbResult<()>;

    /// Prepares and runs exactly one statement, which has a `?` for each parameter.
    async fn call(&mut self, sql: &str, parameters: Row) -> DbResult<Answer>;

    /// Runs one chunk of a `BulkSql::Repeated`.
    async fn call_repeated(
        &mut self,
        template: &Template,
        shared: &[Value],
        rows: Vec<Row>,
    ) -> DbResult<Answer> {
        let (sql, parameters) = template.render(shared, rows);
        self.call(&sql, parameters).await
    }

    /// Runs one chunk of a `BulkSql::Arrays`. Only a database that writes such statements needs this method.
    async fn call_with_arrays(&mut self, _sql: &str, _shared: &[Value], _rows: Vec<Row>) -> DbResult<Answer> {
        Err(Kind::Setup.error("this database takes no arrays as parameters"))
    }

    /// The server's limit on the size of one statement's parameters.
    fn max_statement_bytes(&self) -> usize {
        usize::MAX
    }

    /// Text that changes whenever the table's shape changes. Each transaction reads it, so it must be cheap.
    async fn definition(&mut self, table: &QuotedTable) -> DbResult<String>;

    /// The table's columns and unique indexes. It is called only when the `definition` has changed.
    async fn describe(&mut self, table: &QuotedTable, definition: &str) -> DbResult<Table>;

    /// Whether the user has `privilege`, or would have it once the table exists. It changes nothing.
    async fn permits(&mut self, table: &QuotedTable, privilege: Privilege) -> DbResult<bool>;
}

/// The result of one statement.
#[derive(Debug, Default)]
pub(crate) struct Answer {
    pub rows: Rows,
    /// How many rows the statement matched, whether or not their values changed.
    pub matched: u64,
    /// How many rows of an upsert already existed, if the database says.
    pub duplicates: Option<u64>,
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
pub(crate) enum Privilege {
    Select,
    Insert,
    Update,
    Delete,
    Create,
    /// To use the sequences that fill the table's columns, in a database where that needs a grant.
    UseSequences,
}

impl Privilege {
    pub const ON_ROWS: [Self; 4] = [Self::Select, Self::Insert, Self::Update, Self::Delete];

    pub fn name(self) -> &'static str {
        match self {
            Self::Select => "SELECT",
            Self::Insert => "INSERT",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Create => "CREATE",
            Self::UseSequences => "USAGE on the sequences",
        }
    }

    /// The names, separated by commas.
    pub fn list(privileges: &[Self]) -> String {
        privileges.iter().map(|privilege| privilege.name()).collect::<Vec<_>>().join(", ")
    }
}
