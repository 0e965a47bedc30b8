//! Targets that are right, although they differ from a naive reading of the topics.

use std::sync::atomic::{AtomicBool, Ordering};

use keylane_harness::{Event, Server, on_servers};
use serde_json::json;

use super::{COLUMNS, Setup, delete, set_x, set_y};

on_servers!(all: a_live_pipeline_raises_no_alarm);

fn a_live_pipeline_raises_no_alarm(server: Server) {
    let setup = Setup::with(server, COLUMNS, 2);
    setup.apply([set_x(0, 1, "a")]);
    let running = setup.pipeline.start();
    let is_done = AtomicBool::new(false);
    let finished = std::thread::scope(|scope| {
        scope.spawn(|| {
            for version in (2..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                let event = |id: u64| match (id + version) % 3 {
                    0 => set_x(id, version, &version.to_string()),
                    1 => set_y(id, version, &version.to_string()),
                    _ => delete(id),
                };
                setup.topic.send((version..version + 10).map(|id| event(id).on((id % 2) as i32)));
                if version % 20 == 0 {
                    setup.topic.await_committed();
                }
            }
        });
        setup.topic.await_committed_past(&setup.topic.ends());
        let finished =
            ["verify {}", "verify {} --repair --yes", "verify {}"].map(|words| setup.pipeline.command(words));
        is_done.store(true, Ordering::Relaxed);
        finished
    });
    for verification in finished {
        assert!(verification.stdout.contains("0 missing, 0 extra, 0 different"), "{verification:?}");
    }
    setup.topic.await_committed();
    running.terminate().expect(0, "");
    assert!(setup.verify(0).ends_with(" keys"));
}

on_servers!(remote: a_suspect_is_checked_again_under_its_lock);

/// The test plays a worker that has locked a guard row, and is about to commit the row that the guard names.
fn a_suspect_is_checked_again_under_its_lock(server: Server) {
    let setup = Setup::new(server);
    setup.apply([set_x(1, 1, "a")]);
    setup.database.run("UPDATE t SET x = 'in between'");
    let mut worker = setup.database.session();
    worker.run("BEGIN; SELECT * FROM keylane_guard FOR UPDATE; UPDATE t SET x = 'a'");
    let mut verifying = setup.pipeline.spawn("verify {}", "");
    verifying.await_log("under the guard's locks");
    worker.run("COMMIT");
    verifying.wait().expect(0, "");
}

#[test]
fn held_skipped_forced_and_filtered_records_raise_no_alarm() {
    let setup = Setup::new(Server::usual()).set("source/filter", json!({ "value.x": { "not": "filtered" } }));
    let too_long = "x".repeat(21);
    setup.apply((1..=6).map(|id| set_x(id, 1, "a")).chain([
        set_x(1, 2, "refused"),
        set_x(2, 2, "refused"),
        set_x(3, 1, "forced"),
        set_x(4, 1, "conflict"),
        set_x(5, 2, "filtered"),
        set_x(6, 2, &too_long),
        set_x(7, 1, &too_long),
        Event::new("not JSON"),
    ]));
    setup.pipeline.command("held skip {} --key 2").expect(0, "");
    setup.pipeline.command("held retry {} --key 3 --force").expect(0, "");
    setup.apply([set_y(6, 3, "overtakes")]);
    assert_eq!(setup.verify(0), "7 keys, 4 held");

    let rows = setup.rows("*");
    setup.database.run("DELETE FROM t");
    assert_eq!(setup.repair(0), "7 keys, 6 missing, 1 held, 6 repaired");
    assert_eq!(setup.rows("*"), rows);
}

#[test]
fn what_retention_has_removed_raises_no_alarm_and_is_never_deleted() {
    let setup = Setup::new(Server::usual());
    let removed =
        [set_x(1, 1, "a"), set_x(2, 5, "a"), set_x(3, 5, "a"), set_x(4, 5, "a"), delete(4), set_x(5, 1, "a")];
    let kept = [
        set_x(2, 3, "stale"),
        set_y(3, 3, "stale"),
        set_x(3, 6, "b"),
        set_x(4, 3, "stale"),
        set_y(5, 2, "b"),
    ];
    setup.apply(removed.into_iter().chain(kept));
    setup.topic.delete_before(6);
    assert_eq!(setup.repair(0), "4 keys, 2 unverified, 1 unknown_rows");

    setup.database.run("DELETE FROM t WHERE id IN (2, 5); INSERT INTO t (id, v) VALUES (4, 3)");
    assert_eq!(
        setup.repair(1),
        "4 keys, 2 missing, 1 extra, 1 unverified, 1 unknown_rows, 2 repaired, 1 incomplete, 1 remaining"
    );
    assert_eq!(setup.rows("id, v, x, y"), "1|1|a|NULL 3|6|b|NULL 5|2|NULL|b");
}

#[test]
fn seeded_keys_raise_no_alarm() {
    let setup = Setup::new(Server::usual());
    setup
        .database
        .run("INSERT INTO t (id, v, x) VALUES (1, 5, 'old'), (2, 5, 'old'), (3, 5, 'old'), (4, 5, 'old')");
    setup.pipeline.command("guard seed {}").expect(0, "");
    setup.apply([set_x(1, 3, "stale"), set_x(2, 5, "old"), set_x(3, 3, "stale"), set_y(3, 6, "new")]);
    assert_eq!(setup.repair(0), "3 keys, 2 unverified, 1 unknown_rows");
    assert_eq!(setup.rows("v, x"), "5|old 5|old 6|old 5|old");
}

#[test]
fn a_target_that_is_ahead_of_a_new_guard_raises_no_alarm() {
    let setup = Setup::new(Server::usual());
    setup.apply([set_x(1, 1, "a"), set_x(1, 2, "b")]);
    setup.pipeline.command("guard reset {} --yes").expect(0, "");
    setup.topic.rewind();
    setup.pipeline.feed(&[json!({ "id": 1, "v": 1, "x": "a" })]);
    assert_eq!(setup.repair(0), "1 keys, 1 pending");
    assert_eq!(setup.rows("v, x"), "2|b");
}

#[test]
fn keys_that_share_a_row_raise_no_alarm() {
    let setup =
        Setup::with(Server::Mysql, "id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v BIGINT", 1);
    for (id, version) in [("bob", 1), ("BOB", 2)] {
        setup.apply([Event::new(json!({ "id": id, "v": version }))]);
    }
    assert_eq!(setup.repair(0), "2 keys, 1 unverified");
    assert_eq!(setup.rows("*"), "bob|2");
}
