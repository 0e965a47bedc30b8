//! What every store must do, run against MySQL, MariaDB, PostgreSQL and SQLite.

mod calls;
mod floor;
mod guard;
mod postgres;
mod script;
mod target;
mod tickets;

use std::path::Path;
use std::time::Duration;

use keylane_harness::Database;
use keylane_store::{Access, Address, Connection};

fn connect(database: &Database, access: Access) -> Connection {
    Connection::new(Address::parse(&database.url, Path::new("")).unwrap(), access, Duration::from_secs(30))
}
