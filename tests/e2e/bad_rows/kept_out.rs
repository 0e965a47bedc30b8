//! Records that the target's version column keeps out.

use keylane_harness::{Event, Server, Topic, on_servers};
use serde_json::json;

use super::with_released_plugin;
use crate::{COLUMNS, record, table};

on_servers!(all: a_record_below_the_version_column_is_stale);

fn a_record_below_the_version_column_is_stale(server: Server) {
    // With the second, an upsert takes several statements.
    for rule in ["", ", other INT, CONSTRAINT positive CHECK (other > 0)"] {
        let (database, pipeline) = table(server, &format!("{COLUMNS}{rule}"));
        database.run(
            "INSERT INTO t (id, v, x) VALUES (1, 9, 'ahead'), (2, 1, 'old'), (3, 2, 'new'), (5, 9, 'ahead')",
        );
        let new = |id: u64, v: u64| json!({ "id": id, "v": v, "x": "new" });
        assert_eq!(
            pipeline.feed(&[new(1, 1), new(1, 2), new(2, 2), new(3, 2), new(4, 2)]),
            "3 applied, 2 stale"
        );
        assert_eq!(pipeline.feed(&[new(5, 2)]), "1 stale");
        let rows = ["1|9|ahead", "2|2|new", "3|2|new", "4|2|new", "5|9|ahead"];
        assert_eq!(database.rows("SELECT id, v, x FROM t ORDER BY id"), rows);

        let explain = || pipeline.command("explain {} 1").expect(0, "").stdout;
        let explained = explain();
        assert!(explained.contains("did not change the row") && !explained.contains("set by"), "{explained}");
        assert_eq!(pipeline.feed(&[new(1, 10)]), "1 applied");
        assert!(explain().contains("is at version 10, set by"));
    }
}

on_servers!(all: a_delete_below_the_version_column_is_stale);

fn a_delete_below_the_version_column_is_stale(server: Server) {
    let (database, pipeline) = table(server, COLUMNS);
    let topic = Topic::new(1);
    let pipeline = pipeline
        .reading(&topic)
        .config("key", ["key"])
        .config("version", ["header.v"])
        .config("columns", json!({ "id": "key", "v": "header.v" }));
    database.run("INSERT INTO t (id, v) VALUES (1, 9), (2, 1)");
    topic.send([1, 2, 3].map(|id| Event::tombstone(id).header("v", 2)));
    assert_eq!(pipeline.catch_up(), "2 applied, 1 stale");
    assert_eq!(database.rows("SELECT id, v FROM t"), ["1|9"]);
}

#[test]
fn a_plugin_that_does_not_name_its_records_has_them_counted_as_stale_too() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    database.run("INSERT INTO t (id, v) VALUES (2, 9)");
    assert_eq!(with_released_plugin(pipeline).feed(&[1, 2, 3].map(|id| record(id, 1))), "2 applied, 1 stale");
}
