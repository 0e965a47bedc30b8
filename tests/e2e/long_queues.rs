//! Keys with many records behind them, many receipts, and a stop in the middle of each kind of incident.
//!
//! `Process::wait` fails if a stop runs into its deadline.

use keylane_harness::{Endpoint, Event, Reply, Server, Topic, on_servers, until};
use serde_json::json;

use crate::{COLUMNS, appending, calling, record, table};

fn a_run_prunes_every_expired_receipt_before_it_ends(server: Server) {
    // More than one round of pruning.
    const RECORDS: u64 = 4_500;
    let (database, pipeline) = appending(server, "every");
    let events = Vec::from_iter((0..RECORDS).map(|index| record((index % 50).to_string(), index)));
    assert_eq!(pipeline.feed(&events), format!("{RECORDS} applied"));
    database.run("UPDATE keylane_receipts SET written_at = 1");

    assert_eq!(pipeline.feed(&[record("new", 1)]), "1 applied");
    assert_eq!(database.number("SELECT COUNT(written_at) FROM keylane_receipts"), 1);
    assert_eq!(pipeline.feed(&[record("0", 0)]), "1 stale");
}

on_servers!(all: a_run_prunes_every_expired_receipt_before_it_ends);

#[test]
fn a_stop_leaves_the_long_lane_of_a_failing_key_to_the_next_run() {
    let endpoint = Endpoint::new(|call| Reply::status(if call.version == "1" { 500 } else { 200 }));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let mut instance = pipeline.start_on(&Vec::from_iter((1..=5_000).map(|version| record(0, version))));
    instance.await_log("will be tried again");
    assert_eq!(instance.terminate().outcomes(), "");
}

#[test]
fn a_stop_interrupts_the_release_of_a_long_queue_and_the_next_run_goes_on() {
    const RECORDS: usize = 100;
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let pipeline = pipeline.config("mode", "sequence");
    let events = Vec::from_iter((1..=RECORDS).rev().map(|index| record(0, 2 * index)));
    assert_eq!(pipeline.feed(&events), format!("{RECORDS} held"));
    assert_eq!(pipeline.command("held skip {} --gap --key 0 --json").json()[0]["released"], RECORDS);

    let pipeline = pipeline.set("limits/rate", "10/s");
    let instance = pipeline.start_on(&[record(1, 1)]);
    until("the release has begun", || endpoint.arrivals() > 2);
    instance.terminate().expect(0, "");
    pipeline.set("limits/rate", json!(null)).feed(&[record(1, 1)]);
    let versions = endpoint.accepted().into_iter().filter(|(key, _)| key == "0").map(|(_, version)| version);
    assert!(versions.eq((1..=RECORDS as u64).map(|index| 2 * index)));
}

#[test]
fn a_stop_does_not_wait_for_locked_rows_or_for_the_search_for_bad_ones() {
    const KEYS: u64 = 500;
    let (database, pipeline) = table(Server::usual(), &format!("{COLUMNS}, CHECK (x <> 'bad')"));
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("limits/call_timeout", "6s");
    topic.send((0..KEYS).map(|key| Event::new(record(key, 1))));
    pipeline.catch_up();

    let mut blocker = database.session();
    blocker.run("BEGIN");
    blocker.rows("SELECT id FROM t FOR UPDATE");
    let x = |key| if key % 10 == 0 { "bad" } else { "good" };
    topic.send((0..KEYS).map(|key| Event::new(json!({ "id": key, "v": 2, "x": x(key) }))));
    let instance = pipeline.start();
    until("it waits for a lock", || database.queued() > 0);
    instance.terminate().expect(0, "");
    blocker.run("COMMIT");

    pipeline.catch_up();
    assert_eq!(database.number("SELECT COUNT(*) FROM t WHERE v = 2"), KEYS / 10 * 9);
}
