//! `write: update`.

use keylane_harness::{Server, on_servers};
use serde_json::json;

use super::{NONE, Setup, change, tombstone, upsert};
use crate::COLUMNS;

on_servers!(all: an_update_of_a_missing_row_is_held_until_the_row_exists);

fn an_update_of_a_missing_row_is_held_until_the_row_exists(server: Server) {
    let setup = Setup::new(server, &format!("{COLUMNS}, own INT NOT NULL")).config("write", "update");
    setup.database.run("INSERT INTO t VALUES (1, 0, 'old', 7), (2, 9, 'newer', 7), (3, 0, 'old', 7)");
    let events = [upsert(1, 1, "a"), upsert(2, 1, "b"), tombstone(3), upsert(4, 1, "d"), upsert(5, 1, "e")];
    assert_eq!(setup.apply(events), "2 applied, 1 stale, 2 held");
    assert_eq!(setup.rows("*"), ["1|1|a|7", "2|9|newer|7"]);

    setup.database.run("INSERT INTO t (id, own) VALUES (4, 8)");
    setup.retry("failed");
    setup.pipeline.expect_held(&[("failed 5", "has no row with this key")]);

    setup.database.run("DELETE FROM t WHERE id = 1");
    setup.database.run("UPDATE t SET x = 'wrong' WHERE id = 4");
    assert_eq!(setup.verify(" --repair --yes"), "5 keys, 1 missing, 2 different, 2 repaired, 1 remaining");
    assert_eq!(setup.rows("*"), ["2|1|b|7", "4|1|d|8"]);
}

#[test]
fn a_change_log_is_the_only_table_that_updates_create() {
    let setup = Setup::new(Server::Sqlite, COLUMNS).replicating("debezium");
    let setup = setup.config("write", "update").config("schema", "create");
    let events =
        [change("log", "c", NONE, json!({ "n": 7 })), change("other", "c", NONE, json!({ "id": 1 }))];
    assert_eq!(setup.apply(events), "1 applied, 1 held");
    assert_eq!(setup.database.rows("SELECT n, _operation FROM log"), ["7|create"]);
}
