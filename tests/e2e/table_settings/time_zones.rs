//! `source.time_zone` and `store.time_zone`.

use keylane_harness::{Event, Server, on_servers};
use serde_json::{Value, json};

use super::{NONE, Setup, TEN, local_type};

/// The tests' sessions show an instant in UTC.
fn with_times(server: Server) -> Setup {
    let instant = if server == Server::Postgres { "TIMESTAMPTZ" } else { "TIMESTAMP NULL" };
    Setup::new(server, &format!("id INT PRIMARY KEY, wall {}, instant {instant}", local_type(server)))
}

fn times(setup: &Setup) -> Vec<String> {
    setup.rows("*").iter().map(|row| row.replace("+00", "")).collect()
}

fn both(id: u32, time: &str) -> Event {
    Event::new(json!({ "id": id, "wall": time, "instant": time }))
}

on_servers!(remote: a_local_time_is_read_in_the_sources_zone, a_local_column_is_written_in_the_stores_zone);

fn a_local_time_is_read_in_the_sources_zone(server: Server) {
    let setup = with_times(server).config("version", "offset").set("source/time_zone", "Europe/Berlin");
    let outcomes = setup.apply([
        both(1, "2026-01-15 12:00:00"),
        both(2, "2026-07-15T12:00:00"),
        both(3, "2026-07-15T12:00:00+08:00"),
        both(4, "2026-03-29 02:30:00"),
        both(5, "2026-10-25 02:30:00"),
    ]);
    assert_eq!(outcomes, "3 applied, 2 held");
    setup.pipeline.expect_held(&[
        ("failed 4", "doesn't exist in Europe/Berlin"),
        ("failed 5", "`source.ambiguous_times`"),
    ]);

    let setup = setup.set("source/ambiguous_times", "later");
    assert_eq!(setup.retry("failed"), "2 applied");
    let in_utc = ["01-15 11:00", "07-15 10:00", "07-15 04:00", "03-29 01:30", "10-25 01:30"];
    let expected = (1..).zip(in_utc).map(|(id, time)| format!("{id}|2026-{time}:00|2026-{time}:00"));
    assert_eq!(times(&setup), Vec::from_iter(expected));
    assert_eq!(setup.verify(""), "5 keys");
}

fn a_local_column_is_written_in_the_stores_zone(server: Server) {
    let setup = with_times(server).config("version", "value.wall as timestamp");
    let setup = setup.set("store/time_zone", "Europe/Berlin");
    assert_eq!(setup.apply([both(1, "2026-10-25T00:50:00Z"), both(2, "2026-07-15 12:00:00")]), "2 applied");
    // The clocks have gone back, so the newer version has the lower local time.
    assert_eq!(
        setup.apply([both(1, "2026-10-25T01:10:00Z"), both(2, "2026-07-15T09:59:59Z")]),
        "1 applied, 1 stale"
    );
    let expected = ["1|2026-10-25 02:10:00|2026-10-25 01:10:00", "2|2026-07-15 12:00:00|2026-07-15 10:00:00"];
    assert_eq!(times(&setup), expected);
    assert_eq!(setup.verify(""), "2 keys");

    let moved = setup.set("source/time_zone", "+08:00");
    moved
        .pipeline
        .command("run {} --until-caught-up")
        .expect(2, "is now [value.wall as timestamp in +08:00]");
}

#[test]
fn only_the_zoneless_types_of_a_schema_are_local_times() {
    let setup = with_times(Server::usual()).set("source/format", "connect-json").config("version", "offset");
    let typed = |id: u32, name: &str| {
        let field = |field: &str| json!({ "field": field, "type": "int64", "name": name });
        let fields = [json!({ "field": "id", "type": "int32" }), field("wall"), field("instant")];
        let payload = json!({ "id": id, "wall": TEN, "instant": TEN });
        Event::new(json!({ "schema": { "type": "struct", "fields": fields }, "payload": payload }))
    };
    let zoneless = "io.debezium.time.Timestamp";
    assert_eq!(setup.apply([typed(1, zoneless)]), "1 applied");

    let setup = setup.set("store/time_zone", "+08:00");
    setup.topic.rewind();
    let outcomes = setup.apply([typed(2, zoneless), typed(3, "org.apache.kafka.connect.data.Timestamp")]);
    assert_eq!(outcomes, "2 applied, 1 duplicate");
    let expected = [
        "1|2026-03-01 10:00:00|2026-03-01 10:00:00",
        "2|2026-03-01 10:00:00|2026-03-01 02:00:00",
        "3|2026-03-01 18:00:00|2026-03-01 10:00:00",
    ];
    assert_eq!(times(&setup), expected);
}

#[test]
fn canals_times_and_versions_are_all_local() {
    let setup =
        with_times(Server::usual()).replicating("canal").config("version", "value.instant as timestamp");
    let setup = setup.set("source/time_zone", "Asia/Shanghai");
    let message = |kind: &str, id: &str| {
        let data: Value =
            json!([{ "id": id, "wall": "2026-03-01 18:00:00", "instant": "2026-03-01 18:00:00" }]);
        Event::new(json!({
            "database": "shop", "table": "t", "type": kind, "isDdl": false, "pkNames": ["id"], "data": data, "old": NONE,
            "mysqlType": { "id": "int", "wall": "datetime", "instant": "timestamp" },
        }))
    };
    assert_eq!(setup.apply([message("INSERT", "1"), message("INSERT", "2")]), "2 applied");
    assert_eq!(setup.apply([message("DELETE", "2")]), "1 applied");
    assert_eq!(times(&setup), ["1|2026-03-01 10:00:00|2026-03-01 10:00:00"]);
    assert_eq!(
        setup.pipeline.command("explain {} shop.t:1 --json").json()[0]["version"][0],
        "2026-03-01T10:00:00Z"
    );
}
