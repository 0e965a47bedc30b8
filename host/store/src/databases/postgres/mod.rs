//! PostgreSQL.

mod accounts;
mod checks;
mod compare;
mod connect;
mod ddl;
mod driver;
mod errors;
mod fit;
mod guard;
mod placeholders;
mod shape;
mod statements;
mod target;
mod types;
mod values;

use crate::database::Database;
use crate::session::Dialect;

pub(super) static DATABASE: Database = Database {
    schemes: &["postgres", "postgresql"],
    example_url: connect::EXAMPLE_URL,
    parse_url: connect::parse_url,
    max_writers: usize::MAX,
    dialect: &DIALECT,
    guard: &guard::SQL,
    target: &target::PostgresTarget,
    ddl: &ddl::PostgresDdl,
};

static DIALECT: Dialect = Dialect {
    begin_writing: "BEGIN",
    // In an aborted transaction, COMMIT rolls back and reports success. The SELECT fails in that case.
    commit: "SELECT; COMMIT",
    quote: "\"",
};
