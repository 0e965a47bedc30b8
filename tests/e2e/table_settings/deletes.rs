//! `soft_delete` and `source.deletes: ignore`.

use keylane_harness::{Event, Server, Topic, on_servers};
use serde_json::{Value, json};

use super::{HOUR, NONE, Setup, TEN, change, local_type, tombstone, upsert};
use crate::{COLUMNS, table};

on_servers!(all: a_soft_delete_marks_its_row_with_the_records_time);

fn a_soft_delete_marks_its_row_with_the_records_time(server: Server) {
    let setup =
        Setup::new(server, &format!("{COLUMNS}, gone {}", local_type(server))).config("soft_delete", "gone");
    setup.database.run("INSERT INTO t (id, v, x) VALUES (5, 9, 'newer')");
    let outcomes = setup.apply([
        upsert(1, 1, "deleted"),
        tombstone(1).at(TEN),
        tombstone(1).at(TEN + HOUR),
        upsert(2, 1, "old"),
        tombstone(2).at(TEN),
        upsert(2, 2, "back"),
        tombstone(3).at(TEN),
        upsert(4, 1, "live"),
    ]);
    assert_eq!(outcomes, "7 applied, 1 duplicate");
    let expected = ["1|1|deleted|2026-03-01 10:00:00", "2|2|back|NULL", "4|1|live|NULL", "5|9|newer|NULL"];
    assert_eq!(setup.rows("*"), expected);
    assert_eq!(setup.verify(""), "4 keys, 1 unknown_rows");
    setup.pipeline.command("replay {} --from 2020-01-01").expect(0, "");
    assert_eq!(setup.rows("*"), expected);

    setup.database.run("UPDATE t SET gone = '2020-01-01 00:00:00' WHERE id = 1");
    setup.database.run("UPDATE t SET gone = '2020-01-01 00:00:00' WHERE id = 2");
    assert_eq!(setup.verify(" --repair --yes"), "4 keys, 2 different, 1 unknown_rows, 2 repaired");
    assert_eq!(setup.rows("*"), expected);

    let versioned = |id: u32, version: u32| Event::tombstone(json!({ "id": id, "v": version })).at(TEN);
    assert_eq!(setup.apply([versioned(4, 2), versioned(5, 8)]), "1 applied, 1 stale");
    assert_eq!(setup.rows("id, v, gone")[2..], ["4|1|2026-03-01 10:00:00", "5|9|NULL"]);
}

#[test]
fn a_repair_restores_a_soft_deleted_row_and_never_removes_one() {
    let setup = Setup::new(Server::usual(), &format!("{COLUMNS}, gone BOOLEAN NOT NULL"))
        .config("soft_delete", "gone");
    setup.apply([upsert(1, 1, "a"), tombstone(1), upsert(2, 1, "b")]);
    setup.database.run("DELETE FROM t WHERE id = 1");
    assert_eq!(setup.verify(" --repair --yes"), "2 keys, 1 missing, 1 repaired");
    assert_eq!(setup.database.rows("SELECT id, x FROM t WHERE gone"), ["1|a"]);

    // The topic now has the key's upsert, but not its delete.
    let other = Topic::new(1);
    let setup = setup.set("source/topics", json!([other.name]));
    other.send([upsert(1, 1, "a")]);
    assert_eq!(setup.verify(" --repair --yes"), "1 keys, 1 unverified, 2 unknown_rows");
    assert_eq!(setup.rows("id"), ["1", "2"]);
}

#[test]
fn captured_deletes_are_marked_with_the_sources_time_and_keep_their_children() {
    let server = Server::usual();
    let setup = Setup::new(server, &format!("id INT PRIMARY KEY, gone {}", local_type(server)));
    setup.database.run("CREATE TABLE child (id INT PRIMARY KEY, parent INT, gone BOOLEAN, FOREIGN KEY (parent) REFERENCES t (id))");
    let setup = setup.replicating("debezium").config("soft_delete", "gone");
    let outcomes = setup.apply([
        change("t", "c", NONE, json!({ "id": 1 })),
        change("child", "c", NONE, json!({ "id": 7, "parent": 1 })),
        change("t", "d", json!({ "id": 1 }), NONE),
        tombstone(1),
        change("t", "c", NONE, json!({ "id": 2, "gone": "2020-02-02 02:02:02" })),
    ]);
    assert_eq!(outcomes, "4 applied, 1 ignored");
    assert_eq!(setup.rows("*"), ["1|2026-03-01 10:00:00", "2|2020-02-02 02:02:02"]);
    assert_eq!(setup.database.rows("SELECT id FROM child WHERE NOT gone"), ["7"]);
    assert_eq!(setup.verify(""), "3 keys");
}

const NARROW: &str = "id INT PRIMARY KEY, v INT, x VARCHAR(3), gone BOOLEAN";

/// Gives [`NARROW`]'s text one more character.
fn widen(setup: &Setup) {
    setup.database.run(match Server::usual() {
        Server::Postgres => "ALTER TABLE t ALTER x TYPE VARCHAR(4)",
        _ => "ALTER TABLE t MODIFY x VARCHAR(4)",
    });
}

#[test]
fn a_soft_delete_waits_for_a_failed_upsert_of_its_row() {
    let setup = Setup::new(Server::usual(), NARROW).config("soft_delete", "gone");
    assert_eq!(setup.apply([upsert(1, 1, "a"), upsert(2, 1, "b")]), "2 applied");
    assert_eq!(setup.apply([upsert(1, 2, "last"), upsert(2, 2, "too long")]), "2 held");
    let versioned = Event::tombstone(json!({ "id": 1, "v": 3 }));
    assert_eq!(setup.apply([versioned, tombstone(2), upsert(3, 1, "only"), tombstone(3)]), "4 held");
    assert_eq!(setup.verify(""), "3 keys");

    widen(&setup);
    assert_eq!(setup.retry("failed"), "4 applied, 2 held");
    setup.pipeline.command("held skip {} --reason failed --error column").expect(0, "");
    assert_eq!(setup.retry("failed"), "1 applied");
    assert_eq!(
        setup.database.rows("SELECT id, x FROM t WHERE gone ORDER BY id"),
        ["1|last", "2|b", "3|only"]
    );
}

#[test]
fn a_row_that_is_created_again_replaces_the_marked_row_although_its_version_starts_over() {
    let setup =
        Setup::new(Server::usual(), NARROW).set("source/format", "debezium").config("soft_delete", "gone");
    // PostgreSQL's default replica identity gives the deleted row only placeholders.
    let from_postgres = |operation: &str, before: Value, after: Value| {
        let source = json!({ "db": "shop", "table": "t", "lsn": 1 });
        Event::new(json!({ "op": operation, "before": before, "after": after, "source": source }))
            .key(json!({ "id": 1 }))
    };
    let outcomes = setup.apply([
        from_postgres("c", NONE, json!({ "id": 1, "v": 5, "x": "old" })),
        from_postgres("d", json!({ "id": 1, "v": 0, "x": null }), NONE),
        from_postgres("c", NONE, json!({ "id": 1, "v": 1, "x": "new" })),
    ]);
    assert_eq!(outcomes, "3 applied");
    assert_eq!(setup.database.rows("SELECT v, x FROM t WHERE NOT gone"), ["1|new"]);
    assert_eq!(setup.verify(""), "1 keys");

    // The same again, while the delete is held behind a failed update.
    let outcomes = setup.apply([
        from_postgres("u", json!({ "id": 1, "v": 1, "x": "new" }), json!({ "id": 1, "v": 2, "x": "last" })),
        from_postgres("d", json!({ "id": 1, "v": 0, "x": null }), NONE),
        from_postgres("c", NONE, json!({ "id": 1, "v": 1, "x": "3rd" })),
    ]);
    assert_eq!(outcomes, "3 held");
    widen(&setup);
    assert_eq!(setup.retry("failed"), "2 applied");
    assert_eq!(setup.retry("invalid"), "1 applied");
    assert_eq!(setup.database.rows("SELECT v, x FROM t WHERE NOT gone"), ["1|3rd"]);
}

#[test]
fn a_delete_that_is_written_as_a_row_is_marked() {
    let columns = "id INT PRIMARY KEY, x VARCHAR(9), gone BOOLEAN";
    let setup = Setup::new(Server::Sqlite, columns).replicating("debezium");
    let setup = setup.set("source/deletes", "rewrite").config("soft_delete", "gone");
    setup.apply([
        change("t", "d", json!({ "id": 1, "x": "unseen" }), NONE),
        change("t", "d", json!({ "id": 2, "x": "own", "gone": false }), NONE),
        change("t", "c", NONE, json!({ "id": 3, "x": "live" })),
    ]);
    assert_eq!(setup.rows("*"), ["1|unseen|1", "2|own|1", "3|live|0"]);
    assert_eq!(setup.verify(""), "3 keys");
}

#[test]
fn a_column_that_cannot_mark_a_row_is_refused() {
    let (_database, mut pipeline) = table(Server::Sqlite, &format!("{COLUMNS}, at DATETIME NOT NULL"));
    for (column, error) in [("gone", "needs a column `gone`"), ("v", "don't use"), ("at", "accepts NULL")] {
        pipeline = pipeline.config("soft_delete", column);
        pipeline.start_on(&[json!({ "id": 1, "v": 1 })]).wait().expect(2, error);
    }
}

#[test]
fn ignored_deletes_leave_every_row_at_its_last_state() {
    let setup = Setup::new(Server::usual(), "id INT PRIMARY KEY, x VARCHAR(9), op VARCHAR(9)")
        .replicating("debezium");
    let setup = setup.set("source/deletes", "ignore").config("columns", json!({ "op": "source.operation" }));
    let row = |id: u32, x: &str| json!({ "id": id, "x": x });
    let outcomes = setup.apply([
        change("t", "r", NONE, row(1, "kept")),
        change("t", "d", row(1, "kept"), NONE),
        tombstone(1),
        change("t", "c", NONE, row(2, "old key")),
        change("t", "u", row(2, "old key"), row(3, "new key")),
        change("t", "t", NONE, NONE),
    ]);
    assert_eq!(outcomes, "3 applied, 3 ignored");
    assert_eq!(setup.rows("*"), ["1|kept|snapshot", "2|old key|create", "3|new key|update"]);
    assert_eq!(setup.verify(""), "3 keys");
}

#[test]
fn an_ignored_delete_takes_its_number_in_a_sequence() {
    let setup =
        Setup::new(Server::Sqlite, COLUMNS).config("mode", "sequence").set("source/deletes", "ignore");
    let second = Event::tombstone(json!({ "id": 1, "v": 2 }));
    assert_eq!(
        setup.apply([upsert(1, 1, "a"), second, tombstone(1), upsert(1, 3, "c")]),
        "2 applied, 2 ignored"
    );
    assert_eq!(setup.rows("*"), ["1|3|c"]);
}
