//! What connectors that are older than MySQL 8.4 need to read its binary log.

use keylane_harness::Database;
use url::Url;

/// As `file:position`. They would ask with a statement that MySQL no longer has.
pub fn end(source: &Database) -> String {
    let status = source.rows("show binary log status").remove(0);
    status.split('|').take(2).collect::<Vec<_>>().join(":")
}

/// The source's URL, for a user with the one kind of password that they know.
pub fn reader_url(source: &Database) -> Url {
    let mut url = Url::parse(&source.url).unwrap();
    source.run(&format!(
        "create user if not exists binlog_reader identified with mysql_native_password by '{}';
         grant all on *.* to binlog_reader",
        url.password().unwrap()
    ));
    url.set_username("binlog_reader").unwrap();
    url
}
