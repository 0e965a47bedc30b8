//! What connectors that are older than MySQL 8.4 need to read its binary log.

use keylane_harness::Database;
use url::Url;

/// As `file:position`. They would ask with a statement that MySQL no longer has.
pub fn end(source: &Database) -> String {
    let status = source.rows("show binary log status").remove(0);
    status.split('|').take(2).collect::<Vec<_>>().join(":")
}

/// The source's URL, for a new user with the one kind of password that they know. It sees no other test's tables, since
/// Maxwell reads the schema of all that it sees, and stops at a type that is newer than it.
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
