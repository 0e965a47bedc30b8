//! Mode `every`: receipts, their pruning, and late events.

use keylane_harness::{Event, Server, Topic, on_servers, until};

use crate::{appended, appending, records};

fn a_late_event_is_held_until_it_is_forced(server: Server) {
    let (database, pipeline) = appending(server, "every");
    assert_eq!(pipeline.feed(&records("a1 a5 a3 a1 a3 a5other")), "2 applied, 2 duplicate, 2 held");
    assert_eq!(pipeline.feed(&records("a1 a3 a5other")), "3 duplicate");
    pipeline.expect_held(&[("conflict a", "other content"), ("late a", "version 5 was applied before it")]);
    assert!(pipeline.command("held retry {} --all").expect(0, "").stdout.contains("add --force"));
    assert_eq!(pipeline.command("held retry {} --reason late --force --json").json()[0]["retried"], 1);
    assert_eq!(pipeline.command("held skip {} --reason conflict --json").json()[0]["skipped"], 1);

    assert_eq!(pipeline.feed(&records("a3 a4")), "1 applied, 1 duplicate, 1 held");
    assert_eq!(appended(&database), "a1 a5 a3");
    let rows = database
        .rows("SELECT state, CASE WHEN kafka_value IS NULL THEN 1 ELSE 0 END FROM keylane_held ORDER BY id");
    assert_eq!(rows, ["released|1", "skipped|1", "open|0"]);
}

fn what_is_at_or_below_a_pruned_receipt_is_stale(server: Server) {
    let (database, pipeline) = appending(server, "every");
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("store/keep_receipts", "1s");
    topic.send(records("a1 a3 a5 b1").into_iter().map(Event::new));
    let instance = pipeline.start();
    topic.await_committed();
    until("the receipts are pruned", || {
        database.rows("SELECT written_at FROM keylane_receipts") == ["NULL", "NULL"]
    });
    instance.terminate().expect(0, "");

    let pipeline = pipeline.set("store/keep_receipts", "14d");
    assert_eq!(pipeline.feed(&records("a1 a4 a5 a9 a7")), "1 applied, 1 duplicate, 2 stale, 1 held");
    pipeline.expect_held(&[("late a", "version 9")]);
}

fn an_id_makes_a_resent_event_a_duplicate_permanently(server: Server) {
    let (database, pipeline) = appending(server, "every");
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).config("version", "offset").config("id", "value.v");
    topic.send(records("a7 a2 a7 b7 a").into_iter().map(Event::new));
    assert_eq!(pipeline.catch_up(), "3 applied, 1 duplicate, 1 held");
    topic.send(records("a2 a4").into_iter().map(Event::new));
    assert_eq!(pipeline.catch_up(), "1 applied, 1 duplicate");
    assert_eq!(appended(&database), "a7 a2 a4 b7");
    assert_eq!(database.number("SELECT COUNT(written_at) FROM keylane_receipts"), 0);
    pipeline.expect_held(&[("invalid a", "no id at `value.v`")]);
    pipeline.config("id", "value.x").command("validate {}").expect(2, "id: was value.v, is now value.x");
}

on_servers!(all:
    a_late_event_is_held_until_it_is_forced,
    what_is_at_or_below_a_pruned_receipt_is_stale,
    an_id_makes_a_resent_event_a_duplicate_permanently,
);
