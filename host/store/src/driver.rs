//! How to talk to a database.

use async_trait::async_trait;
use keylane_core::sql::{Row, Rows, Table};

use crate::error::{DbResult, Kind};
use crate::statement::{PieceLimits, Template, size};
use crate::table_name::TableName;

/// The most that one statement may return.
const MAX_RESULT_BYTES: usize = 64 << 20;

/// One open connection.
#[async_trait]
pub(crate) trait Driver: Send {
    /// Runs statements of keylane's own that have no parameters and no result.
    async fn script(&mut self, sql: &str) -> DbResult<()>;

    /// Prepares and runs exactly one statement, which has a `?` for each parameter.
    async fn call(&mut self, sql: &str, parameters: Row) -> DbResult<Answer>;

    /// Runs `template` over rows that are within its [`Driver::piece_limits`].
    async fn call_for_rows(&mut self, template: &Template, rows: Vec<Row>) -> DbResult<Answer> {
        let (sql, parameters) = template.render(rows);
        self.call(&sql, parameters).await
    }

    fn piece_limits(&self, template: &Template) -> PieceLimits {
        template.limits()
    }

    /// Text that changes whenever the table's shape does, at the cost of one statement.
    async fn definition(&mut self, table: &TableName) -> DbResult<String>;

    async fn describe(&mut self, table: &TableName, definition: &str) -> DbResult<Table>;

    /// Whether the user has `privilege`, or would have once the table exists. It changes nothing.
    async fn permits(&mut self, table: &TableName, privilege: Privilege) -> DbResult<bool>;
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
pub(crate) enum Privilege {
    Select,
    Insert,
    Update,
    Delete,
    Create,
    /// Those that fill its `serial` columns. Only PostgreSQL has this.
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
}
