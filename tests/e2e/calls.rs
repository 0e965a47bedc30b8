//! External effects: order, repeats, failing keys and dying instances, against a real HTTP server.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use keylane_harness::history::{self, Effect};
use keylane_harness::{Endpoint, Event, Reply, Server, Topic, on_servers, until};
use serde_json::json;

use crate::{calling, record, records};

fn all(keys: u64, versions: u64) -> BTreeSet<Effect> {
    (0..keys).flat_map(|key| (1..=versions).map(move |version| (key.to_string(), version))).collect()
}

#[track_caller]
fn expect_in_order(endpoint: &Endpoint, sent: &BTreeSet<Effect>) {
    assert_eq!(history::check_every(sent, &endpoint.history()), []);
    assert_eq!(&endpoint.accepted().into_iter().collect::<BTreeSet<_>>(), sent);
    assert_eq!(endpoint.overlaps(), 0);
}

fn calls_arrive_in_order_one_at_a_time_through_delays_and_failures(server: Server) {
    let endpoint = Endpoint::new(|call| {
        let seed = u64::from_str_radix(&call.token[..8], 16).unwrap();
        let mut random = fastrand::Rng::with_seed(seed + call.repeats as u64);
        std::thread::sleep(Duration::from_millis(random.u64(..20)));
        match random.u8(..25) {
            0 => Reply::HangUp,
            1 => Reply::status(503),
            2 => Reply::status(408),
            _ => Reply::status(200),
        }
    });
    let (database, pipeline) = calling(server, &endpoint);
    let topic = Topic::new(4);
    // At this concurrency the pipeline has two workers.
    let pipeline = pipeline.reading(&topic).config("mode", "sequence").set("limits/concurrency", 130);
    let instances = [pipeline.start(), pipeline.start()];
    until("both have partitions", || instances.iter().all(|instance| instance.partitions() == 2));

    let sent = all(60, 12);
    let mut random = fastrand::Rng::with_seed(3);
    let mut events: Vec<&Effect> = sent.iter().chain(sent.iter().step_by(5)).collect();
    events.sort_by_cached_key(|(_, version)| version + random.u64(..4));
    topic.send(
        events
            .into_iter()
            .map(|(key, version)| Event::new(record(key.as_str(), *version)).on(random.i32(0..4))),
    );
    topic.await_committed();
    until("nothing stays held", || database.number("SELECT COUNT(*) FROM keylane_held") == 0);

    expect_in_order(&endpoint, &sent);
    assert_eq!(endpoint.accepted().len(), sent.len(), "nothing that was answered is sent again");
    assert!(endpoint.count(|call| call.repeats > 0) > 0 && endpoint.connections() < sent.len() / 2);
}

on_servers!(all: calls_arrive_in_order_one_at_a_time_through_delays_and_failures);

#[test]
fn one_key_that_fails_for_an_hour_delays_no_other_and_memory_stays_bounded() {
    const VERSIONS: u64 = 450;
    const MORE_THAN_ATTEMPTS: usize = 6;
    let fixed = Arc::new(AtomicBool::new(false));
    let is_fixed = Arc::clone(&fixed);
    let endpoint = Endpoint::new(move |call| {
        Reply::status(if call.key != "0" || is_fixed.load(Ordering::Relaxed) { 200 } else { 503 })
    });
    let (database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let mut instance =
        pipeline.reading(&topic).set("limits/buffer", "2MiB").set("limits/concurrency", 4).start();
    let padding = "x".repeat(200_000);
    let mut sent = all(1, VERSIONS);
    let mut peak_before = 0;

    // 90 MB of the failing key's records pass through a buffer of 2 MB, mixed with the other keys' records.
    for round in 1..=VERSIONS / 30 {
        let big = (round * 30 - 29..=round * 30).map(|v| json!({ "id": 0, "v": v, "padding": padding }));
        topic.send(big.chain((1..=10).map(|key| record(key, round))).map(Event::new));
        sent.extend((1..=10).map(|key| (key.to_string(), round)));
        topic.await_committed();
        assert_eq!(endpoint.accepted().len() as u64, 10 * round);
        peak_before = if round <= 3 { instance.peak_megabytes() } else { peak_before };
    }
    assert!(
        instance.peak_megabytes() < peak_before + 30,
        "from {peak_before} to {} MB",
        instance.peak_megabytes()
    );
    // A waiting record's age is in the store, so the test adds an hour there.
    database.run("UPDATE keylane_held SET held_at = held_at - 3600000");
    let tries = || endpoint.count(|call| call.key == "0");
    let wanted = (tries() + 2).max(MORE_THAN_ATTEMPTS);
    until("it is still tried", || tries() >= wanted);
    assert_eq!(database.rows("SELECT DISTINCT reason FROM keylane_held"), ["waiting"]);

    fixed.store(true, Ordering::Relaxed);
    for held in (0..VERSIONS).rev().filter(|held| held % 30 == 0) {
        until("the queue shrinks", || database.number("SELECT COUNT(*) FROM keylane_held") <= held);
    }
    expect_in_order(&endpoint, &sent);
}

/// The instance that confirms v2 is limited to one call a minute, so it can't send the next record itself.
#[test]
fn when_an_instance_dies_after_confirming_another_sends_the_held_record() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).config("mode", "sequence");
    topic.send(records("a1 a3").into_iter().map(Event::new));
    assert_eq!(pipeline.catch_up(), "1 applied, 1 held");

    let pipeline = pipeline.set("limits/rate", "1/min");
    let doomed = pipeline.start();
    topic.send(records("a2").into_iter().map(Event::new));
    topic.await_committed();
    doomed.signal("KILL");
    assert_eq!(
        (endpoint.accepted().len(), database.rows("SELECT state FROM keylane_held")),
        (2, vec!["open".into()])
    );

    let _heir = pipeline.start();
    until("the held record is sent", || endpoint.accepted().len() == 3);
    expect_in_order(&endpoint, &(1..=3).map(|version| ("a".to_owned(), version)).collect());
}

#[test]
fn a_call_that_an_instance_died_in_is_repeated_with_its_token_before_the_next() {
    let killed = Arc::new(AtomicBool::new(false));
    let is_killed = Arc::clone(&killed);
    let endpoint = Endpoint::new(move |_| {
        until("the instance is killed", || is_killed.load(Ordering::Relaxed));
        Reply::status(200)
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("limits/call_timeout", "5s");
    topic.send((1..=3).map(|version| Event::new(record(0, version))));
    let doomed = pipeline.start();
    until("the first call has arrived", || endpoint.count(|_| true) > 0);
    doomed.signal("KILL");
    drop(doomed);
    killed.store(true, Ordering::Relaxed);

    pipeline.catch_up();
    expect_in_order(&endpoint, &all(1, 3));
    assert!(endpoint.calls()[1].repeats == 1 && pipeline.held().is_empty());
}

#[test]
fn a_stop_confirms_the_running_calls_and_leaves_no_lease_to_wait_for() {
    let stopping = Arc::new(AtomicBool::new(false));
    let is_stopping = Arc::clone(&stopping);
    let endpoint = Endpoint::new(move |_| {
        until("the instance is stopping", || is_stopping.load(Ordering::Relaxed));
        Reply::status(200)
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = pipeline
        .reading(&topic)
        .set("limits/concurrency", 4)
        .set("limits/call_timeout", "1h")
        .config("timeout", "1h");
    topic.send((0..20).map(|key| Event::new(record(key, 1))));
    let mut instance = pipeline.start();
    until("every caller is busy", || endpoint.count(|_| true) == 4);
    instance.signal("TERM");
    instance.await_log("stopping once");
    stopping.store(true, Ordering::Relaxed);
    assert_eq!(instance.wait().outcomes(), "4 applied");

    pipeline.catch_up();
    expect_in_order(&endpoint, &all(20, 1));
    assert_eq!(endpoint.calls().len(), 20);
}

/// At this concurrency there are two workers. The idle one exits at once, while the other still commits a claim.
#[test]
fn a_stop_during_a_claim_transaction_ends_before_its_deadline() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (database, pipeline) = calling(Server::usual(), &endpoint);
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).set("limits/concurrency", 129);
    let mut instance = pipeline.start();
    topic.send([Event::new(record(0, 1))]);
    topic.await_committed();

    let mut blocker = database.session();
    blocker.run("BEGIN");
    blocker.rows("SELECT 1 FROM keylane_guard FOR UPDATE");
    topic.send([Event::new(record(0, 2))]);
    until("the claim waits for the lock", || database.is_running("%keylane_guard%"));
    instance.signal("TERM");
    instance.await_log("stopping once");
    blocker.run("COMMIT");
    assert_eq!(instance.wait().outcomes(), "1 applied");

    pipeline.catch_up();
    expect_in_order(&endpoint, &all(1, 2));
    assert_eq!(endpoint.calls().len(), 2);
}

#[test]
fn a_call_that_runs_out_of_time_is_repeated_and_never_held_as_failed() {
    for (setting, words) in
        [("plugin/config/timeout", "sent no response"), ("limits/call_timeout", "limits.call_timeout")]
    {
        let endpoint = Endpoint::new(|call| {
            if call.repeats < 2 {
                std::thread::park_timeout(Duration::from_secs(60));
            }
            Reply::status(200)
        });
        let (_database, pipeline) = calling(Server::usual(), &endpoint);
        let run = pipeline.set(setting, "2s").set("errors/attempts", 1).start_on(&[record(0, 1)]).wait();
        assert_eq!(run.expect(0, words).outcomes(), "1 applied");
    }
}

#[test]
fn in_latest_a_slow_target_gets_the_newest_and_never_an_older_one() {
    let endpoint = Endpoint::new(|_| {
        std::thread::sleep(Duration::from_millis(50));
        Reply::status(200)
    });
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let events: Vec<_> = (1..=500).flat_map(|version| [record(0, version), record(1, version)]).collect();
    assert_eq!(pipeline.config("mode", "latest").feed(&events), "1000 applied");
    assert_eq!(history::check_latest(&all(2, 500), &endpoint.accepted()), []);
    assert!(endpoint.calls().len() < 500);
}

#[test]
fn the_rate_is_never_exceeded() {
    let endpoint = Endpoint::new(|_| Reply::status(200));
    let (_database, pipeline) = calling(Server::usual(), &endpoint);
    let started = Instant::now();
    let events: Vec<_> = (0..50).map(|key| record(key, 1)).collect();
    assert_eq!(pipeline.set("limits/rate", "10/s").feed(&events), "50 applied");
    for (earlier, call) in (0_u32..).zip(endpoint.calls()) {
        assert!(call.arrived >= started + Duration::from_millis(100) * earlier.saturating_sub(1));
    }
}
