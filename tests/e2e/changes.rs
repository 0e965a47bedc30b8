//! Change streams: positions, deletes, types without a schema, many tables, and the filter.

use keylane_harness::{Database, Event, Pipeline, Server, Topic, on_servers, until};
use serde_json::{Value, json};

use crate::{COLUMNS, appended, appending, records, table};

on_servers!(all:
    a_change_stream_ends_the_same_in_any_order_and_with_repeats,
    values_without_a_schema_are_typed_by_their_columns_and_are_never_guessed,
    records_reach_only_the_tables_that_the_pattern_allows,
);

/// A Debezium event of the table `t`, at a binary log position such as `(3, 40, 0)`, on server 1 in the first
/// second.
fn event(op: &str, (file, pos, row): (u32, u32, u32), image: Value) -> Value {
    let source = json!({ "db": "shop", "table": "t", "server_id": 1, "ts_ms": 1_000,
        "file": format!("bin.{file:06}"), "pos": pos, "row": row });
    json!({ "op": op, if op == "d" { "before" } else { "after" }: image, "source": source, "ts_ms": 1_500 })
}

fn with(mut event: Value, changes: &[(&str, Value)]) -> Value {
    changes.iter().for_each(|(pointer, value)| *event.pointer_mut(pointer).unwrap() = value.clone());
    event
}

fn captured(server: Server, columns: &str) -> (Database, Pipeline) {
    let (database, pipeline) = table(server, columns);
    (database, pipeline.set("source/format", "debezium").config("version", "source.position"))
}

fn a_change_stream_ends_the_same_in_any_order_and_with_repeats(server: Server) {
    let row = |id: u32, x: &str| json!({ "id": id, "x": x });
    let snapshot =
        |id| with(event("r", (999_999, 4, 0), row(id, "read")), &[("/source/server_id", 0.into())]);
    let failover =
        [("/source/server_id", 2.into()), ("/source/ts_ms", 9_000.into()), ("/ts_ms", 9_500.into())];
    let mut moved = event("u", (1_000_000, 9, 0), row(5, "moved"));
    moved["before"] = row(4, "read");
    let mut events: Vec<Value> = (1..=4).map(snapshot).collect();
    events.extend([
        event("u", (999_999, 900, 0), row(1, "old file")),
        event("u", (1_000_000, 4, 0), row(1, "first row")),
        event("u", (1_000_000, 4, 1), row(1, "second row")),
        event("u", (1_000_000, 6, 0), row(2, "old server")),
        event("d", (1_000_000, 8, 0), row(3, "read")),
        moved,
        with(event("u", (3, 4, 0), row(2, "new server")), &failover),
    ]);
    let sent_again: Vec<Value> =
        events[4..].iter().map(|event| with(event.clone(), &[("/ts_ms", 99_000.into())])).collect();
    events.extend(sent_again);

    let (database, mut pipeline) = captured(server, COLUMNS);
    for seed in 0..4 {
        pipeline = pipeline.set("name", format!("order-{seed}"));
        assert!(!pipeline.feed(&events).contains("held"));
        assert_eq!(
            database.rows("SELECT id, x FROM t ORDER BY id"),
            ["1|second row", "2|new server", "5|moved"]
        );
        database.run("DELETE FROM t");
        fastrand::Rng::with_seed(seed).shuffle(&mut events);
    }
}

#[test]
fn a_delete_counts_once_and_an_event_that_is_sent_again_is_a_duplicate() {
    let topic = Topic::new(1);
    let (database, pipeline) = captured(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic).config("key", "source.key");
    let key = |id| json!({ "id": id });
    let kept = event("c", (3, 1, 0), json!({ "id": 1, "v": 1, "x": "long" }));
    let partial = event("u", (3, 2, 0), json!({ "id": 1, "v": 2, "x": "__debezium_unavailable_value" }));
    topic.send([
        Event::new(kept).key(key(1)),
        Event::new(&partial).key(key(1)),
        Event::new(with(partial, &[("/ts_ms", 7_000.into())])).key(key(1)),
        Event::new(event("c", (3, 3, 0), key(2))).key(key(2)),
        Event::new(event("d", (3, 4, 0), key(2))).key(key(2)),
        Event::tombstone(key(2)),
        Event::new(event("t", (3, 5, 0), Value::Null)),
    ]);
    assert_eq!(pipeline.catch_up(), "4 applied, 1 duplicate, 1 ignored, 1 held");
    assert_eq!(database.rows("SELECT * FROM t"), ["1|2|long"]);
    pipeline.expect_held(&[("invalid -", "TRUNCATE")]);
}

#[test]
fn one_bad_row_of_nine_is_held_alone_and_the_offset_waits_for_all() {
    let topic = Topic::new(1);
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let pipeline = pipeline.reading(&topic).set("source/format", "canal").config("version", "offset");
    let rows: Value = (1..=9)
        .map(|id| json!({ "id": id.to_string(), "x": "x".repeat(if id == 5 { 21 } else { 1 }) }))
        .collect();
    let mut locker = database.session();
    locker.run("BEGIN; INSERT INTO t (id) VALUES (9)");
    topic.send([Event::new(json!({ "type": "INSERT", "isDdl": false, "table": "t", "data": rows }))]);
    let running = pipeline.start();
    until("some rows are written", || database.number("SELECT COUNT(*) FROM t") >= 4);
    assert_eq!(topic.committed(), [0]);
    locker.run("ROLLBACK");
    topic.await_committed();
    assert_eq!(running.terminate().outcomes(), "8 applied, 1 held");

    database.run("ALTER TABLE t MODIFY x TEXT");
    pipeline.command("held retry {} --key 5").expect(0, "");
    assert_eq!(pipeline.catch_up(), "1 applied");
    assert_eq!(database.number("SELECT COUNT(*) FROM t"), 9);
    pipeline.config("version", "source.position").command("run {}").expect(2, "use `offset`");
}

fn values_without_a_schema_are_typed_by_their_columns_and_are_never_guessed(server: Server) {
    let columns = "id BIGINT PRIMARY KEY, price DECIMAL(9,2), day DATE, doc JSON, seal BLOB";
    let (database, pipeline) = captured(server, columns);
    let rows = [
        json!({ "id": 1, "price": "12.25", "doc": "[1]", "seal": "aGk=" }),
        json!({ "id": 2, "price": "+DE=" }),
        json!({ "id": 3, "price": "1234" }),
        json!({ "id": 4, "day": 20_412 }),
    ];
    assert_eq!(pipeline.feed(&rows.map(|row| event("c", (3, 1, 0), row))), "1 applied, 3 held");
    assert_eq!(database.rows("SELECT id, price, doc, seal FROM t"), ["1|12.25|[1]|hi"]);
    let as_string = "decimal.handling.mode=string";
    let with_schema = "value.converter.schemas.enable=true";
    pipeline.expect_held(&[("failed 2", as_string), ("failed 3", as_string), ("failed 4", with_schema)]);
}

#[test]
fn maxwells_sets_and_bytes_are_typed_by_their_columns() {
    let (database, pipeline) = table(Server::Mysql, "id INT PRIMARY KEY, s SET('a', 'b'), b BLOB, j JSON");
    let event = json!({ "database": "d", "table": "t", "type": "insert", "data": { "id": 1, "s": ["a", "b"], "b": "aGk=", "j": "x" } });
    assert_eq!(
        pipeline.set("source/format", "maxwell").config("version", "offset").feed(&[event]),
        "1 applied"
    );
    assert_eq!(database.rows("SELECT * FROM t"), [r#"1|a,b|hi|"x""#]);
}

fn records_reach_only_the_tables_that_the_pattern_allows(server: Server) {
    let (database, pipeline) = captured(server, COLUMNS);
    database.run(&format!(
        "CREATE TABLE r_a ({COLUMNS}); CREATE TABLE r_b ({COLUMNS}); CREATE TABLE r_keyless (id INT)"
    ));
    let of = |table: &str| {
        with(event("c", (3, 1, 0), json!({ "id": 1, "x": table })), &[("/source/table", table.into())])
    };
    let pipeline = pipeline.config("table", "r_{source.table}");
    assert_eq!(
        pipeline.feed(&["a", "b", "keyless", "new", "x.t", "';--", "`a`"].map(of)),
        "2 applied, 5 held"
    );
    assert_eq!(
        database.rows("SELECT x FROM r_a UNION ALL SELECT x FROM r_b UNION ALL SELECT x FROM t"),
        ["a", "b"]
    );
    pipeline.expect_held(&[
        (r#"failed ["';--","1"]"#, "create it first"),
        (r#"failed ["`a`","1"]"#, "can't be part of a table's name"),
        (r#"failed ["keyless","1"]"#, "no unique index"),
        (r#"failed ["new","1"]"#, "create it first"),
        (r#"failed ["x.t","1"]"#, "can't be part of a table's name"),
    ]);

    database.run(&format!("CREATE TABLE r_new ({COLUMNS})"));
    pipeline.command("held retry {} --all").expect(0, "");
    let pipeline = pipeline.config("table", "r_{source.table}");
    assert_eq!(pipeline.feed(&[""]), "1 applied, 4 held");
    assert_eq!(pipeline.config("table", "{source.table}").feed(&[of("KEYLANE_guard")]), "1 held");
}

#[test]
fn a_pattern_picks_up_new_topics_and_each_goes_to_its_own_table() {
    let (database, pipeline) = table(Server::usual(), COLUMNS);
    let prefix = &database.name;
    let pipeline =
        (pipeline.set("source/topics", Value::Null).set("source/topic_pattern", format!(r"{prefix}\.[ab]")))
            .set("source/kafka/topic.metadata.refresh.interval.ms", 200)
            .config("table", "{topic}");
    pipeline.command("validate {}").expect(2, "whose whole name matches");
    let running = pipeline.start();
    let topics = ["ab", "a", "b"].map(|name| {
        database.run(&format!("CREATE TABLE {prefix}_{name} ({COLUMNS})"));
        let topic = Topic::named(format!("{prefix}.{name}"), 1, &[]);
        topic.send([Event::new(json!({ "id": 1, "v": 1, "x": name }))]);
        until("it is applied", || {
            name == "ab" || database.rows(&format!("SELECT x FROM {prefix}_{name}")) == [name]
        });
        topic
    });
    assert!(running.terminate().outcomes().starts_with("2 applied"));
    pipeline
        .set("errors/dead_letter_topic", topics[1].name.as_str())
        .command("validate {}")
        .expect(2, "its own dead letters");
}

#[test]
fn a_filtered_record_is_ignored_and_still_advances_its_sequence() {
    let (database, pipeline) = appending(Server::usual(), "sequence");
    let pipeline = pipeline.set("source/filter", json!({ "value.x": { "not": ["-", "+"] } }));
    assert_eq!(pipeline.feed(&records("a3 a2- b1+ b2")), "1 applied, 1 ignored, 2 held");
    assert_eq!(pipeline.feed(&records("a1 a4+ a5")), "3 applied, 2 ignored, 2 held");
    assert_eq!((appended(&database).as_str(), pipeline.held().len()), ("a1 a3 a5 b2", 0));
    assert_eq!(pipeline.feed(&records("a2- a3")), "1 duplicate, 1 ignored");
    pipeline
        .set("source/filter", json!({ "x": 1 }))
        .command("validate {}")
        .expect(2, "did you mean `value.x`?");
}
