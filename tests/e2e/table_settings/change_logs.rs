//! `keyless: log`: a source table that has no primary key.

use keylane_harness::{Event, Server, on_servers};
use serde_json::{Value, json};

use super::{NONE, Setup, change, local_type};

fn with_log(server: Server, format: &str) -> Setup {
    let setup = Setup::new(server, "id INT PRIMARY KEY, x VARCHAR(9)").replicating(format);
    setup.database.run(&format!(
        "CREATE TABLE visits (_topic VARCHAR(249), _partition INT, _offset BIGINT, _row INT, _operation VARCHAR(8),
         _time {}, _before JSON, x VARCHAR(9), PRIMARY KEY (_topic, _partition, _offset, _row))",
        local_type(server)
    ));
    setup
}

fn log(setup: &Setup) -> Vec<String> {
    let rows = setup
        .database
        .rows("SELECT _offset, _row, _operation, x, _before FROM visits ORDER BY _offset, _row");
    rows.iter().map(|row| row.replace(' ', "")).collect()
}

fn visit(x: &str) -> Value {
    json!({ "x": x })
}

on_servers!(all: each_change_of_a_keyless_table_is_a_row_of_its_log);

fn each_change_of_a_keyless_table_is_a_row_of_its_log(server: Server) {
    let setup = with_log(server, "debezium");
    let first =
        [change("visits", "r", NONE, visit("a")), change("t", "c", NONE, json!({ "id": 1, "x": "keyed" }))];
    assert_eq!(setup.apply(first), "1 applied, 1 held");
    setup.pipeline.expect_held(&[("invalid -", "`keyless: log`")]);

    let setup = setup.config("keyless", "log");
    setup.topic.send([
        change("visits", "c", NONE, visit("a")),
        change("visits", "u", visit("a"), visit("b")),
        change("visits", "d", visit("b"), NONE),
        Event::default(),
    ]);
    assert_eq!(setup.retry("invalid"), "4 applied, 1 ignored");
    let expected =
        ["0|0|snapshot|a|NULL", "2|0|create|a|NULL", r#"3|0|update|b|{"x":"a"}"#, "4|0|delete|b|NULL"];
    assert_eq!(log(&setup), expected);
    assert_eq!(setup.database.rows("SELECT DISTINCT _time FROM visits"), ["2026-03-01 10:00:00"]);
    assert_eq!(setup.verify(""), "5 keys");

    setup.database.run("DELETE FROM visits WHERE _offset = 3");
    assert_eq!(setup.verify(" --repair --yes"), "5 keys, 1 missing, 1 repaired");
    assert_eq!(log(&setup), expected);
}

#[test]
fn each_row_of_a_canal_message_is_logged_once() {
    let setup = with_log(Server::usual(), "canal").config("keyless", "log");
    let message = |kind: &str, data: Value, old: Value| {
        Event::new(json!({
            "database": "shop", "table": "visits", "type": kind, "isDdl": false, "pkNames": null,
            "mysqlType": { "x": "varchar(9)" }, "data": data, "old": old,
        }))
    };
    setup.apply([
        message("INSERT", json!([visit("a"), visit("a")]), NONE),
        message("UPDATE", json!([visit("b")]), json!([visit("a")])),
        message("DELETE", json!([visit("a"), visit("b")]), NONE),
    ]);
    setup.topic.rewind();
    assert_eq!(setup.pipeline.catch_up(), "5 duplicate");
    let expected = [
        "0|0|create|a|NULL",
        "0|1|create|a|NULL",
        r#"1|0|update|b|{"x":"a"}"#,
        "2|0|delete|a|NULL",
        "2|1|delete|b|NULL",
    ];
    assert_eq!(log(&setup), expected);
    assert_eq!(setup.verify(""), "5 keys");
}

#[test]
fn only_a_table_that_is_known_to_have_no_key_is_logged_and_no_field_is_lost() {
    let setup = with_log(Server::Sqlite, "maxwell").config("keyless", "log");
    let event = |table: &str, kind: &str, data: Value| {
        Event::new(json!({ "database": "shop", "table": table, "type": kind, "data": data }))
    };
    let random = json!({ "database": "shop", "table": "visits", "_uuid": "0" });
    setup.apply([
        event("visits", "insert", visit("a")).key(&random),
        event("visits", "delete", visit("a")).key(json!(["shop", "visits", []])),
        event("visits", "insert", visit("no key")),
        event("t", "insert", json!({ "id": 1 })).key(&random),
        event("visits", "insert", json!({ "_offset": 1 })).key(&random),
    ]);
    assert_eq!(log(&setup), ["0|0|create|a|NULL", "1|0|delete|a|NULL"]);
    let held = setup.pipeline.held().join("\n");
    for error in
        ["output_primary_key_columns", "`t` is a change log, and needs a column", "uses the name \"_offset\""]
    {
        assert!(held.contains(error), "{held}");
    }
}
