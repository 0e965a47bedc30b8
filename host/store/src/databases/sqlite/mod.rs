//! SQLite.

mod accounts;
mod compare;
mod connect;
mod ddl;
mod driver;
mod errors;
mod guard;
mod shape;
mod target;

use crate::database::Database;
use crate::session::Dialect;

pub(super) static DATABASE: Database = Database {
    schemes: &["sqlite"],
    example_url: connect::EXAMPLE_URL,
    parse_url: connect::parse_url,
    max_writers: 1,
    dialect: &DIALECT,
    guard: &guard::SQL,
    target: &target::SqliteTarget,
    ddl: &ddl::SqliteDdl,
};

static DIALECT: Dialect = Dialect {
    // SQLite has no row locks, so a writer takes the database's one write lock at the start.
    begin_writing: "BEGIN IMMEDIATE",
    commit: "COMMIT",
    // SQLite would read an unknown name in double quotes as a string.
    quote: "`",
};
