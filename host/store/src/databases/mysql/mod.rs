//! MySQL and MariaDB.

mod accounts;
mod compare;
mod connect;
mod ddl;
mod driver;
mod errors;
mod fit;
mod guard;
mod inline;
mod raw;
mod shape;
mod target;
mod values;

use crate::database::Database;
use crate::session::Dialect;

pub(super) static DATABASE: Database = Database {
    schemes: &["mysql", "mariadb"],
    example_url: connect::EXAMPLE_URL,
    parse_url: connect::parse_url,
    max_writers: usize::MAX,
    dialect: &DIALECT,
    guard: &guard::SQL,
    target: &target::MysqlTarget,
    ddl: &ddl::MysqlDdl,
};

static DIALECT: Dialect = Dialect { begin_writing: "BEGIN", commit: "COMMIT", quote: "`" };
