//! Keys and versions.

use keylane_harness::{Event, Server, Topic, on_servers};
use serde_json::json;

use crate::{COLUMNS, effects, probe, record, table};

fn versions_in_strings_compare_as_numbers(server: Server) {
    let (database, pipeline) = probe(server);
    assert_eq!(pipeline.feed(&[record(1, "1040"), record("1", "950")]), "1 applied, 1 stale");
    assert_eq!(effects(&database), ["1|1040"]);
}

fn no_number_passes_through_a_float(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let low = 9_007_199_254_740_992_i64;
    let high = 9_007_199_254_740_993_i64;
    assert_eq!(pipeline.feed(&[record(low, low), record(high, high)]), "2 applied");
    assert_eq!(pipeline.feed(&[record(low, high), record(high, low)]), "1 applied, 1 stale");
    assert_eq!(
        database.rows("SELECT id, v FROM t ORDER BY id"),
        [format!("{low}|{high}"), format!("{high}|{high}")]
    );
}

fn key_parts_are_never_confused(server: Server) {
    let (database, pipeline) = table(server, "a VARCHAR(9), b VARCHAR(9), v INT, PRIMARY KEY (a, b)");
    let lines = [json!({ "a": "a:b", "b": "c", "v": 2 }), json!({ "a": "a", "b": "b:c", "v": 1 })];
    assert_eq!(pipeline.config("key", ["value.a", "value.b"]).feed(&lines), "2 applied");
    assert_eq!(database.rows("SELECT * FROM t ORDER BY v"), ["a|b:c|1", "a:b|c|2"]);
}

fn keys_that_share_a_row_get_a_warning_and_its_version_never_goes_down(server: Server) {
    let (collation, kind) = match server {
        Server::Sqlite => ("NOCASE", "VARCHAR(9) COLLATE NOCASE"),
        Server::Postgres => ("citext", "citext"),
        _ => ("utf8mb4_general_ci", "VARCHAR(9) COLLATE utf8mb4_general_ci"),
    };
    for more in ["", ", other INT UNIQUE CHECK (other > 0)"] {
        let (database, pipeline) = table(server, "id INT");
        let extension = if server == Server::Postgres { "CREATE EXTENSION citext;" } else { "" };
        database
            .run(&format!("{extension} DROP TABLE t; CREATE TABLE t (id {kind} PRIMARY KEY, v INT{more})"));
        let run = pipeline.start_on(&[record("Mika", 5)]).wait();
        assert_eq!(run.expect(0, &format!("has the collation {collation}")).outcomes(), "1 applied");
        assert_eq!(pipeline.feed(&[record("mika", 3)]), "1 stale");
        assert_eq!(database.rows("SELECT v FROM t"), ["5"]);
        // Whether version 6 is applied depends on which key is written first.
        let outcomes = pipeline.feed(&[record("MIKA", 4), record("mika", 7), record("Mika", 6)]);
        assert!(["2 applied, 1 stale", "1 applied, 2 stale"].contains(&outcomes.as_str()), "{outcomes}");
        assert_eq!(database.rows("SELECT v FROM t"), ["7"]);
    }
}

fn timestamp_versions_compare_as_instants(server: Server) {
    let (database, pipeline) = table(server, "id INT PRIMARY KEY, v DATETIME");
    let pipeline = pipeline.config("version", ["value.v as timestamp"]);
    assert_eq!(pipeline.feed(&[record(1, "2026-03-01T10:00:00+08:00")]), "1 applied");
    assert_eq!(
        pipeline.feed(&[record(1, "2026-03-01T03:00:00Z"), record(1, "2026-03-01T10:30:00+08:00")]),
        "1 applied, 1 stale"
    );
    assert_eq!(database.rows("SELECT v FROM t"), ["2026-03-01 03:00:00"]);
}

fn a_deleted_row_stays_deleted(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic);
    let fives = || [1, 2].map(|id| Event::new(record(id, 5)));
    topic.send(
        fives().into_iter().chain([Event::tombstone(record(1, 5)), Event::tombstone(json!({ "id": 2 }))]),
    );
    assert_eq!(pipeline.catch_up(), "4 applied");
    topic.send(fives());
    assert_eq!(pipeline.catch_up(), "2 stale");
    assert_eq!(database.number("SELECT COUNT(*) FROM t"), 0);

    topic.send([Event::new(record(1, 6)), Event::new(record(2, 6))]);
    assert_eq!(pipeline.catch_up(), "2 applied");
    topic.send([Event::tombstone(json!({ "id": 1 }))]);
    assert_eq!(pipeline.catch_up(), "1 applied");
    topic.send([Event::tombstone(json!({ "id": 2 }))]);
    assert_eq!(pipeline.set("source/tombstones", "ignore").catch_up(), "1 ignored");
    assert_eq!(database.rows("SELECT id, v FROM t"), ["2|6"]);
}

on_servers!(all:
    versions_in_strings_compare_as_numbers,
    no_number_passes_through_a_float,
    key_parts_are_never_confused,
    keys_that_share_a_row_get_a_warning_and_its_version_never_goes_down,
    timestamp_versions_compare_as_instants,
    a_deleted_row_stays_deleted,
);

#[test]
fn a_key_that_moves_to_a_lower_offset_of_another_partition_is_applied() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let topic = Topic::new(8);
    let pipeline = pipeline.reading(&topic).config("version", ["offset"]);
    let fill = |partition, count| {
        (0..count).map(move |id| Event::new(json!({ "id": 1_000 * partition + id })).on(partition))
    };
    let event = |x: &str| Event::new(json!({ "id": 1, "x": x }));
    topic.send(fill(3, 900).chain([event("old").on(3).at(1_000_000)]));
    assert_eq!(pipeline.catch_up(), "901 applied");
    topic.send(fill(7, 2).chain([event("new").on(7).at(1_001_000)]));
    assert_eq!(pipeline.catch_up(), "3 applied");
    topic.rewind();
    assert_eq!(pipeline.catch_up(), "903 duplicate, 1 stale");
    assert_eq!(database.rows("SELECT x FROM t WHERE id = 1"), ["new"]);
}

#[test]
fn a_replay_from_the_start_writes_nothing_and_holds_nothing_new() {
    let (database, pipeline) = probe(Server::usual());
    let topic = Topic::new(2);
    let pipeline = pipeline.reading(&topic);
    let conflict = json!({ "id": 1, "v": 2, "x": 0 });
    let rejected = json!({ "id": 2, "v": 1, "act": "reject" });
    topic.send(
        [record(1, 2), record(1, 1), conflict, rejected, json!({ "id": 3 }), record(4, 1)].map(Event::new),
    );
    topic.send([Event::tombstone(json!({ "id": 4 })), Event::new("not JSON").on(1)]);
    assert_eq!(pipeline.catch_up(), "3 applied, 1 stale, 4 held");

    let everything = || {
        (
            effects(&database),
            database.rows("SELECT * FROM keylane_held"),
            database.rows("SELECT * FROM keylane_guard"),
        )
    };
    let before = everything();
    topic.rewind();
    assert_eq!(pipeline.catch_up(), "6 duplicate, 2 stale");
    assert_eq!(everything(), before);
}
