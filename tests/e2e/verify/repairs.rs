//! Differences that are found, and what `--repair` does about them.

use keylane_harness::{Event, Pipeline, Server, Topic, on_servers};
use serde_json::json;

use super::{Setup, counts, delete, set_x, set_y};
use crate::BINARY;
use crate::compatibility::restore;

on_servers!(all: rows_that_were_changed_deleted_or_revived_are_found_and_repaired);

fn rows_that_were_changed_deleted_or_revived_are_found_and_repaired(server: Server) {
    let setup = Setup::new(server);
    let Setup { database, pipeline, .. } = &setup;
    let first = (1..=300).map(|id| set_x(id, 1, "first"));
    let later = [set_y(2, 3, "y"), set_x(2, 2, "stale"), set_y(3, 2, "y"), delete(5), delete(6)];
    setup.apply(first.chain(later).chain([set_x(7, 2, "refused")]));
    assert_eq!(setup.verify(0), "300 keys, 1 held");

    database.run(
        "UPDATE t SET x = 'FIRST', note = 'mine' WHERE id IN (1, 2, 7); DELETE FROM t WHERE id = 3;
         UPDATE t SET v = 999 WHERE id = 4; INSERT INTO t (id, v) VALUES (5, 999), (1000, 1)",
    );
    database.create_log("written");
    let log = "INSERT INTO written_log (id, n) VALUES (NEW.id, NEW.v)";
    database.after_each(
        "UPDATE",
        "t",
        &if server == Server::Sqlite { format!("BEGIN {log}; END") } else { log.into() },
    );
    let state = || {
        let guard = "SELECT guard_key, version, HEX(details) FROM keylane_guard ORDER BY guard_key";
        (setup.rows("*"), database.rows(guard), pipeline.held(), database.rows("SELECT * FROM written_log"))
    };
    let before = state();
    let result = setup.result("", 1);
    assert_eq!(counts(&result), "300 keys, 1 missing, 1 extra, 4 different, 1 unknown_rows");
    assert_eq!(result["pipeline"], pipeline.name());
    assert_eq!(
        result["examples"][2],
        json!({ "key": "1", "kind": "different", "table": "t", "error": null,
                "columns": [{ "column": "x", "expected": "first", "found": "FIRST" }] })
    );
    let declined = pipeline.spawn("verify {} --repair", "n\n").wait().expect(2, "nothing was repaired");
    assert!(
        declined.stdout.contains(r#"key "4" in `t`: `v` is "999", and should be "1""#),
        "{}",
        declined.stdout
    );
    assert_eq!(state(), before);

    let repaired = pipeline.spawn("verify {} --repair", "y\n").wait().expect(0, "the rows of 6 keys");
    assert!(repaired.stdout.contains("Repaired 6 rows."), "{}", repaired.stdout);
    assert_eq!(
        database.rows("SELECT * FROM t WHERE id NOT BETWEEN 8 AND 300 ORDER BY id").join(" "),
        "1|1|first|NULL|mine 2|3|first|y|mine 3|2|first|y|NULL 4|1|first|NULL|NULL 7|1|first|NULL|mine \
         1000|1|NULL|NULL|NULL"
    );
    assert_eq!(setup.verify(0), "300 keys, 1 held, 1 unknown_rows");
}

#[test]
fn records_that_the_group_has_passed_are_applied_through_the_guard() {
    let setup = Setup::new(Server::usual());
    setup.apply([set_x(1, 1, "a"), set_x(2, 1, "a")]);
    setup.topic.send([set_y(1, 2, "b"), delete(2), set_x(3, 1, "b"), set_x(4, 1, "refused")]);
    assert_eq!(setup.verify(0), "4 keys, 4 pending");

    setup.topic.reset_to(6, &setup.topic.commit_metadata());
    let result = setup.result(" --repair --yes", 1);
    assert_eq!(counts(&result), "4 keys, 2 missing, 1 extra, 1 different, 3 repaired, 1 remaining");
    assert_eq!(result["failures"][0]["key"], "4");
    assert_eq!(setup.rows("id, v, x, y"), "1|2|a|b 3|1|b|NULL");
    assert_eq!(setup.database.number("SELECT COUNT(*) FROM keylane_guard"), 3);
    assert_eq!(setup.pipeline.feed(&[json!({ "id": 1, "v": 2, "y": "b" })]), "1 duplicate");
}

#[test]
fn a_row_that_has_kept_newer_records_out_is_repaired() {
    let setup = Setup::new(Server::usual());
    setup.apply([set_x(1, 1, "a")]);
    setup.database.run("UPDATE t SET v = 999");
    setup.apply([set_y(1, 2, "b")]);
    assert_eq!(setup.repair(0), "1 keys, 1 different, 1 repaired");
    assert_eq!((setup.rows("v, x, y").as_str(), setup.verify(0).as_str()), ("2|a|b", "1 keys"));
}

#[test]
fn forgotten_versions_are_repaired_while_the_fleet_is_paused() {
    let setup = Setup::new(Server::usual());
    setup.apply([set_x(1, 1, "a"), set_x(1, 999, "poison"), set_x(1, 2, "b"), set_x(2, 1, "a")]);
    assert_eq!(setup.verify(0), "2 keys");
    setup.pipeline.command("pause {}").expect(0, "");
    setup.pipeline.command("guard forget {} --above 100 --yes").expect(0, "");
    assert_eq!(setup.repair(0), "2 keys, 1 different, 1 repaired");
    assert_eq!((setup.rows("v, x").as_str(), setup.verify(0).as_str()), ("2|b 1|a", "2 keys"));
}

#[test]
fn an_unread_record_neither_hides_a_difference_nor_is_written() {
    let setup = Setup::new(Server::Sqlite);
    setup.apply([set_x(1, 1, "a")]);
    setup.topic.send([set_x(1, 2, "unread")]);
    setup.database.run("UPDATE t SET v = 999");
    assert_eq!(setup.repair(0), "1 keys, 1 different, 1 repaired");
    assert_eq!((setup.rows("v, x").as_str(), setup.pipeline.catch_up().as_str()), ("1|a", "1 applied"));
}

#[test]
fn a_store_of_format_1_is_repaired_and_not_migrated() {
    let database = restore("1", Server::usual());
    let topic = Topic::new(1);
    let pipeline = Pipeline::new(BINARY, &database).set("name", "latest").config("table", "profiles");
    topic.send([Event::new(json!({ "id": "a", "v": 2, "x": "é" }))]);
    database.run("DELETE FROM profiles WHERE id = 'a'");
    assert_eq!(pipeline.reading(&topic).command("verify {} --repair --yes --json").json()[0]["repaired"], 1);
    assert_eq!(database.rows("SELECT v, x FROM profiles WHERE id = 'a'"), ["2|é"]);
    assert_eq!(database.rows("SELECT version FROM keylane_schema"), ["1"]);
}

#[test]
fn a_child_row_is_repaired_after_its_parent() {
    let columns = "id BIGINT PRIMARY KEY, v BIGINT, parent BIGINT, FOREIGN KEY (parent) REFERENCES t (id)";
    let setup = Setup::with(Server::usual(), columns, 1);
    setup.apply([Event::new(json!({ "id": 2, "v": 1, "parent": null }))]);
    setup.apply([Event::new(json!({ "id": 1, "v": 1, "parent": 2 }))]);
    setup.database.run("DELETE FROM t WHERE id = 1; DELETE FROM t");
    assert_eq!(setup.repair(0), "2 keys, 2 missing, 2 repaired");
    assert_eq!(setup.rows("id, parent"), "1|2 2|NULL");
}

#[test]
fn a_change_stream_is_repaired_in_each_of_its_tables_with_its_toasted_values() {
    let setup = Setup::new(Server::usual()).set("source/format", "debezium").set(
        "plugin/config",
        json!({ "table": "{source.table}", "key": "source.key", "version": "source.position" }),
    );
    setup.database.run("CREATE TABLE u (id BIGINT PRIMARY KEY, x VARCHAR(40), y VARCHAR(40))");
    let change = |lsn: u64, table: &str, op: &str, id: u64, x: &str| {
        let row = json!({ "id": id, "x": x, "y": format!("y{lsn}") });
        let [before, after] = if op == "d" { [row, json!(null)] } else { [json!(null), row] };
        let source = json!({ "name": "shop", "table": table, "ts_ms": lsn, "txId": lsn, "lsn": lsn });
        Event::new(json!({ "op": op, "before": before, "after": after, "source": source }))
            .key(json!({ "id": id }))
    };
    setup.apply([
        change(1, "t", "c", 1, "in t"),
        change(2, "u", "c", 1, "toasted"),
        change(3, "u", "u", 1, "__debezium_unavailable_value"),
        change(4, "u", "c", 2, "gone"),
        change(5, "u", "d", 2, "gone"),
        delete(2),
        change(6, "absent", "c", 1, "held"),
    ]);
    assert_eq!(setup.verify(0), "4 keys, 1 held");
    setup.database.run("UPDATE t SET x = 'other'; UPDATE u SET id = 2");
    assert_eq!(setup.repair(0), "4 keys, 1 missing, 1 extra, 1 different, 1 held, 3 repaired");
    assert_eq!(setup.database.rows("SELECT * FROM u"), ["1|toasted|y3"]);
    assert_eq!(setup.rows("id, x"), "1|in t");
}

#[test]
fn a_key_with_more_records_than_fit_in_memory_is_repaired() {
    let setup = Setup::new(Server::Sqlite);
    let padding = "p".repeat(600_000);
    let update = |version: u64| set_y(1, version, &format!("y{version}")).header("padding", &padding);
    setup.apply([set_x(1, 1, "first")].into_iter().chain((2..=40).map(update)));
    setup.database.run("DELETE FROM t");
    assert_eq!(setup.repair(0), "1 keys, 1 missing, 1 repaired, 1 incomplete");
    assert_eq!(setup.rows("v, x, y"), "40|first|y40");
}
