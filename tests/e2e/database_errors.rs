//! Database errors that one record causes. Each error holds only that record.

use keylane_harness::{Server, on_servers};
use serde_json::json;

use crate::{record, table};

on_servers!(remote: whatever_code_a_trigger_raises_only_its_record_is_held);

fn whatever_code_a_trigger_raises_only_its_record_is_held(server: Server) {
    let (database, pipeline) = table(server, "id BIGINT PRIMARY KEY, v BIGINT");
    // From the server itself, these codes would mean an outage, a deadlock, a configuration error or an
    // unknown error.
    let codes: &[&str] = match server {
        Server::Postgres => {
            &["P0001", "U0001", "42501", "42P01", "0A000", "55000", "53100", "40001", "XX000"]
        }
        _ => &[
            "45000' 30001",
            "45000' 1213",
            "45000' 1146",
            "42000' 5001",
            "08S01' 1644",
            "HY000' 4999",
            "99001' 1105",
            "23000' 9001",
            "HY000' 2001",
            "42000' 4001",
        ],
    };
    let raise = |(id, code): (usize, &&str)| match code.split_once(' ') {
        Some((state, number)) => format!(
            "IF NEW.id = {id} THEN SIGNAL SQLSTATE '{state} SET MESSAGE_TEXT = 'refused', MYSQL_ERRNO = {number}; END IF;"
        ),
        None => format!("IF NEW.id = {id} THEN RAISE ''refused'' USING ERRCODE = ''{code}''; END IF;"),
    };
    let raises: String = codes.iter().enumerate().map(raise).collect();
    database.after_each("INSERT", "t", &format!("BEGIN {raises} END"));

    let records: Vec<_> = (0..20).map(|id| record(id, 1)).collect();
    let pipeline = pipeline.set("errors/attempts", 2);
    assert_eq!(pipeline.feed(&records), format!("{} applied, {} held", 20 - codes.len(), codes.len()));
    let keys: Vec<_> = (0..codes.len()).map(|id| format!("failed {id}")).collect();
    pipeline.expect_held(&keys.iter().map(|key| (key.as_str(), "refused")).collect::<Vec<_>>());
}

#[test]
fn a_value_that_an_index_or_a_generated_column_of_mysql_refuses_holds_its_record() {
    let columns =
        "id BIGINT PRIMARY KEY, v BIGINT, tags JSON, size JSON, pattern VARCHAR(9), path VARCHAR(9),
        matches BOOLEAN AS ('a' REGEXP pattern) STORED, part JSON AS (JSON_EXTRACT('{}', path)) STORED,
        INDEX by_tag ((CAST(tags AS UNSIGNED ARRAY))), INDEX by_size ((CAST(size->>'$' AS UNSIGNED)))";
    let (database, pipeline) = table(Server::Mysql, columns);
    let records = [
        json!({ "id": 1, "v": 1, "tags": [1, 2], "size": 3, "pattern": "a", "path": "$.a" }),
        json!({ "id": 2, "v": 1, "tags": [{ "a": 1 }] }),
        json!({ "id": 3, "v": 1, "tags": (0..9_000).collect::<Vec<_>>() }),
        json!({ "id": 4, "v": 1, "size": "large" }),
        json!({ "id": 5, "v": 1, "pattern": "(" }),
        json!({ "id": 6, "v": 1, "path": "a" }),
    ];
    assert_eq!(pipeline.set("errors/attempts", 2).feed(&records), "1 applied, 5 held");
    assert_eq!(database.rows("SELECT id FROM t"), ["1"]);
}

#[test]
fn a_mysql_trigger_that_can_never_run_stops_the_pipeline() {
    let (database, pipeline) = table(Server::Mysql, "id BIGINT PRIMARY KEY, v BIGINT");
    database.after_each("INSERT", "t", "UPDATE t SET v = 0");
    pipeline.start_on(&[record(1, 1)]).wait().expect(1, "error 1442");
    pipeline.expect_held(&[]);
}
