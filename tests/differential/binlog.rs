//! What connectors that are older than MySQL 8.4 need to read its binary log.

use keylane_harness::Database;
use url::Url;

/// The end of the binary log, as `file:position`. These connectors would ask for it with a statement that
/// MySQL has removed.
pub fn end(source: &Database) -> String {
    let status = source.rows("show binary log status").remove(0);
    status.split('|').take(2).collect::<Vec<_>>().join(":")
}

/// The source's URL, for a new user with the only password plugin that these connectors support. The user
/// can't see other tests' tables, because Maxwell reads the schema of every visible table and stops at a type
/// that it doesn't know.
pub fn reader_url(source: &Database, other_databases: &[&Database]) -> Url {
    let mut url = Url::parse(&source.url).unwrap();
    let user = &source.name;
    source.run(&format!(
        "create user {user} identified with mysql_native_password by '{}';
         grant replication slave, replication client on *.* to {user}",
        url.password().unwrap()
    ));
    for database in [source].iter().chain(other_databases) {
        source.run(&format!("grant all on {}.* to {user}", database.name));
    }
    url.set_username(user).unwrap();
    url
}
