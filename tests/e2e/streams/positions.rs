//! Positions in a source's log that are not in the order of its changes.

use keylane_harness::{Endpoint, Event, Reply};
use serde_json::json;

use super::{NONE, Stream, binlog, envelope, envelope_of, maxwell, row, wal};

fn debezium() -> Stream {
    Stream::new("debezium", "source.position")
}

#[test]
fn an_insert_that_waited_for_a_delete_is_newer_despite_its_lower_lsn() {
    let stream = debezium();
    let events = [
        envelope(wal(1, 10, 100), NONE, row(1, "old")),
        envelope(wal(2, 150, 300), row(1, ""), NONE),
        envelope(wal(3, 350, 200), NONE, row(1, "new")),
    ];
    assert_eq!(stream.apply(events.clone()), "3 applied");
    assert_eq!(stream.apply(events), "1 duplicate, 2 stale");
    stream.expect_rows("x", &["new"]);
}

#[test]
fn an_update_of_the_primary_key_keeps_the_row_in_either_order() {
    for source in [wal(2, 150, 300), binlog(1, 300, 0, 1)] {
        let stream = debezium();
        let halves = |id| {
            [envelope(source.clone(), row(id, "old"), NONE), envelope(source.clone(), NONE, row(id, "new"))]
        };
        let events = halves(1).into_iter().chain(halves(2).into_iter().rev());
        assert_eq!(stream.apply(events), "3 applied, 1 stale");
        stream.expect_rows("id, x", &["1|new", "2|new"]);
        stream.expect_a_replay_to_change_nothing();
    }
}

#[test]
fn an_update_of_another_part_of_the_primary_key_keeps_toasted_values() {
    let stream = debezium();
    let [old_key, new_key] = [1, 2].map(|v| json!({ "id": 1, "v": v }));
    let moved = json!({ "id": 1, "v": 2, "x": "__debezium_unavailable_value" });
    let events = [
        envelope(wal(1, 10, 100), NONE, json!({ "id": 1, "v": 1, "x": "long" })).key(&old_key),
        envelope(wal(2, 150, 300), old_key.clone(), NONE).key(&old_key).header("__debezium.newkey", &new_key),
        envelope(wal(2, 150, 300), NONE, moved).key(&new_key).header("__debezium.oldkey", &old_key),
    ];
    assert_eq!(stream.apply(events), "2 applied, 1 ignored");
    stream.expect_rows("id, v, x", &["1|2|long"]);

    let leaves = envelope(wal(3, 350, 400), new_key.clone(), NONE).key(&new_key);
    assert_eq!(stream.apply([leaves.header("__debezium.newkey", json!({ "id": 7, "v": 2 }))]), "1 applied");
    stream.expect_rows("id", &[]);
}

/// The changes of a compressed transaction share one byte position, and each statement numbers its rows from
/// zero.
fn compressed_transaction() -> [Event; 6] {
    let at = |row| binlog(1, 500, row, 1);
    [
        envelope(at(0), NONE, row(1, "a")),
        envelope(at(3), row(1, "a"), row(1, "b")),
        envelope(at(0), row(1, "b"), row(1, "c")),
        envelope(at(0), row(1, "c"), NONE),
        envelope(at(0), NONE, row(1, "d")),
        envelope(at(0), row(1, "d"), row(1, "e")),
    ]
}

#[test]
fn the_changes_of_a_compressed_transaction_are_ordered_by_their_before_images() {
    let stream = debezium();
    assert_eq!(stream.apply(compressed_transaction()), "6 applied");
    stream.expect_rows("x", &["e"]);
    stream.expect_a_replay_to_change_nothing();

    assert_eq!(stream.apply([envelope(binlog(1, 500, 0, 1), row(1, "other"), row(1, "f"))]), "1 held");
    stream.pipeline.expect_held(&[("conflict 1", "binlog_transaction_compression")]);
}

#[test]
fn each_call_for_a_compressed_transaction_has_a_token_of_its_own() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let stream = debezium().set("plugin/config/mode", "every");
    let stream = Stream { pipeline: stream.pipeline.calling(&endpoint.url), ..stream };
    assert_eq!(stream.apply(compressed_transaction()), "6 applied");
    assert_eq!(endpoint.count(|call| call.repeats == 0), 6);
    stream.expect_a_replay_to_change_nothing();
}

#[test]
fn two_rows_of_one_key_in_an_ordinary_event_are_not_repeated_when_it_is_sent_again() {
    let stream = debezium();
    let events = [
        envelope(binlog(1, 500, 0, 1), row(2, "leaves"), NONE),
        envelope(binlog(1, 500, 1, 1), NONE, row(2, "arrives")),
    ];
    assert_eq!(stream.apply(events.clone()), "2 applied");
    assert_eq!(stream.apply(events), "1 duplicate, 1 stale");
}

#[test]
fn changes_with_no_byte_position_are_applied_in_order_or_held() {
    let stream = debezium();
    let in_gtid = |number: u32, pos| {
        let mut source = binlog(1, pos, 0, 1);
        source["gtid"] = format!("0-1-{number}").into();
        source
    };
    let events = [
        envelope(in_gtid(7, -41), NONE, row(1, "a")),
        envelope(in_gtid(7, -50), row(1, "a"), row(1, "b")),
        envelope(in_gtid(8, -60), row(1, "b"), row(1, "c")),
    ];
    assert_eq!(stream.apply(events), "3 applied");
    stream.expect_rows("x", &["c"]);
    stream.expect_a_replay_to_change_nothing();

    let stream = Stream::new("maxwell", "source.position");
    let update =
        |seconds, old, new| maxwell("update", "bin.000001:-50", seconds, row(1, new), json!({ "x": old }));
    let events =
        [maxwell("insert", "bin.000001:-41", 5, row(1, "a"), NONE), update(5, "a", "b"), update(9, "b", "c")];
    assert_eq!(stream.apply(events.clone()), "3 applied");
    assert_eq!(stream.apply(events), "1 duplicate, 2 stale");
    assert_eq!(stream.apply([update(9, "other", "d")]), "1 held");
    stream.pipeline.expect_held(&[("conflict 1", "binlog_legacy_event_pos=ON")]);
    stream.expect_rows("x", &["c"]);
    stream.expect_a_replay_to_change_nothing();
}

#[test]
fn after_a_failover_that_maxwell_does_not_name_the_new_log_is_applied_or_is_held() {
    let stream = Stream::new("maxwell", "source.position");
    let before = [1, 2].map(|id| maxwell("insert", "bin.000900:400", 10, row(id, "a"), NONE));
    let update = |position, id, old, new| maxwell("update", position, 20, row(id, new), json!({ "x": old }));
    let after = [
        update("bin.000003:80", 1, "a", "b"),
        update("bin.000003:90", 1, "b", "c"),
        update("bin.000003:99", 2, "lost", "d"),
    ];
    assert_eq!(stream.apply(before.into_iter().chain(after)), "4 applied, 1 held");
    stream.expect_rows("x", &["c", "a"]);
    stream.expect_a_replay_to_change_nothing();

    stream.pipeline.expect_held(&[("conflict 2", "`keylane guard reset`")]);
    stream.pipeline.command("guard reset {} --yes").expect(0, "");
    assert_eq!(stream.pipeline.catch_up(), "");
    stream.pipeline.command("held retry {} --all").expect(0, "");
    assert_eq!(stream.pipeline.catch_up(), "1 applied");
    stream.expect_rows("x", &["c", "d"]);
}

#[test]
fn a_log_that_was_reset_or_restored_is_not_mistaken_for_stale() {
    let stream = debezium();
    let events = [
        envelope(binlog(900, 40, 0, 10), NONE, row(1, "a")),
        envelope(binlog(1, 40, 0, 4_000), row(1, "a"), row(1, "b")),
        envelope(wal(1, 800, 900), NONE, row(2, "a")),
        envelope_of("u", wal(4_000_000, 10, 20), NONE, row(2, "b")),
    ];
    assert_eq!(stream.apply(events), "3 applied, 1 held");
    stream.expect_rows("x", &["b", "a"]);
    stream.pipeline.expect_held(&[("conflict 2", "a restore")]);
}

#[test]
fn snapshot_rows_that_name_no_file_are_ordered_by_when_they_were_sent() {
    let stream = debezium();
    let read = |id, x, sent: i64| {
        let source = json!({ "table": "t", "server_id": 0, "file": "", "pos": 0, "row": 0, "ts_ms": 0 });
        Event::new(json!({ "op": "r", "after": row(id, x), "source": source, "ts_ms": sent }))
    };
    let update = envelope(binlog(3, 40, 0, 2), row(1, "read"), row(1, "updated"));
    assert_eq!(
        stream.apply([read(1, "read", 1_000), read(2, "read", 1_000), update, read(2, "again", 3_000)]),
        "4 applied"
    );
    stream.expect_rows("x", &["updated", "again"]);
    stream.expect_a_replay_to_change_nothing();
}

#[test]
fn a_row_whose_new_primary_key_leaves_the_filter_is_deleted() {
    let stream = debezium().set("source/filter", json!({ "value.x": "ours" }));
    let [old, new] = ["ours", "theirs"].map(|x| row(1, x));
    let events = [
        envelope(wal(1, 10, 100), NONE, old.clone()).key(&old),
        envelope(wal(2, 150, 300), old.clone(), NONE).key(&old).header("__debezium.newkey", &new),
        envelope(wal(2, 150, 300), NONE, new.clone()).key(&new),
    ];
    assert_eq!(stream.apply(events), "2 applied, 1 ignored");
    stream.expect_rows("id", &[]);
}

#[test]
fn a_change_that_may_follow_a_filtered_one_in_its_compressed_transaction_is_held() {
    let stream = debezium().set("source/filter", json!({ "value.x": { "not": "hidden" } }));
    let events = [
        envelope(binlog(1, 500, 3, 1), NONE, row(1, "a")),
        envelope(binlog(1, 500, 0, 1), row(1, "a"), row(1, "hidden")),
        envelope(binlog(1, 500, 0, 1), row(1, "hidden"), row(1, "b")),
    ];
    assert_eq!(stream.apply(events), "1 applied, 1 ignored, 1 held");
}

#[test]
fn a_lower_position_with_a_slightly_later_time_is_newer_only_if_it_starts_from_the_applied_row() {
    let stream = debezium();
    let events = [
        envelope(binlog(9, 40, 0, 10), NONE, row(1, "a")),
        envelope(binlog(1, 40, 0, 30), row(1, "older"), row(1, "old")),
        envelope(binlog(1, 40, 0, 30), row(1, "a"), row(1, "b")),
    ];
    assert_eq!(stream.apply(events), "2 applied, 1 stale");
    stream.expect_rows("x", &["b"]);
}

#[test]
fn an_old_insert_with_no_byte_position_does_not_bring_its_row_back() {
    let stream = Stream::new("maxwell", "source.position");
    let [insert, delete] = [("insert", 5), ("delete", 4_000)]
        .map(|(kind, seconds)| maxwell(kind, "bin.000001:-41", seconds, row(1, "a"), NONE));
    assert_eq!(stream.apply([insert.clone(), delete, insert]), "2 applied, 1 stale");
    stream.expect_rows("id", &[]);
}

#[test]
fn in_every_an_insert_with_no_byte_position_is_not_applied_twice() {
    let stream = Stream::new("maxwell", "source.position").set("plugin/config/mode", "every");
    let [insert, delete] = [("insert", "bin.000001:-41"), ("delete", "bin.000001:-45")]
        .map(|(kind, position)| maxwell(kind, position, 5, row(1, "a"), NONE));
    assert_eq!(stream.apply([insert.clone(), delete, insert]), "2 applied, 1 held");
    stream.pipeline.expect_held(&[("conflict 1", "may be a copy")]);
}

#[test]
fn a_failover_within_a_second_that_maxwell_does_not_name_holds_the_next_change() {
    let stream = Stream::new("maxwell", "source.position");
    let update = |position, old, new| maxwell("update", position, 5, row(1, new), json!({ "x": old }));
    let events = [update("bin.000900:40", "a", "b"), update("bin.000900:80", "b", "c")];
    assert_eq!(stream.apply(events.clone()), "2 applied");
    assert_eq!(stream.apply(events), "1 duplicate, 1 stale");
    assert_eq!(stream.apply([update("bin.000003:40", "c", "d")]), "1 held");
    stream.pipeline.expect_held(&[("conflict 1", "output_server_id=true")]);
}
