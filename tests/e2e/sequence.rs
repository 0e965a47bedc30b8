//! Mode `sequence`: disorder is repaired, across partitions, instances and crashes.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use keylane_harness::{Database, Event, Pipeline, Server, Topic, history, on_servers, until};
use serde_json::json;

use crate::disorder::{SetOnDrop, await_more, send_disorder};
use crate::{BINARY, appended, appending, record, records, repository};

#[test]
fn a_topic_that_grows_under_load_is_appended_once_and_in_order() {
    const KEYS: u64 = 200;
    let (database, pipeline) = appending(Server::usual(), "sequence");
    let topic = Topic::new(6);
    let send = |topic: &Topic, version: u64| {
        let partition = |key: u64| (key % topic.partitions() as u64) as i32;
        topic.send((0..KEYS).map(|key| Event::new(record(key, version)).on(partition(key))));
    };
    (1..=60).for_each(|version| send(&topic, version));
    // The rate keeps a backlog on the old partitions until the new ones are being read.
    let pipeline = (pipeline.reading(&topic).set("limits/rate", 400).set("limits/buffer", "1MiB"))
        .set("source/kafka/topic.metadata.refresh.interval.ms", 500);
    let instances = [pipeline.start(), pipeline.start()];
    until("both have partitions", || instances.iter().all(|instance| instance.partitions() == 3));
    await_more(&database, "t", KEYS);

    topic.grow_to(10);
    let mut last = 60;
    until("the new partitions are ahead of the old", || {
        if last < 70 {
            last += 1;
            send(&topic, last);
        }
        database.number("SELECT COUNT(*) FROM keylane_held WHERE reason = 'early'") >= KEYS
    });
    pipeline.set("limits/rate", json!(null));
    (last + 1..=75).for_each(|version| send(&topic, version));
    topic.await_committed();
    until("nothing stays held", || database.number("SELECT COUNT(*) FROM keylane_held") == 0);

    let sent = (0..KEYS).flat_map(|key| (1..=75).map(move |version| (key.to_string(), version))).collect();
    assert_eq!(
        history::check_every(&sent, &history::parse(database.rows("SELECT id, v FROM t ORDER BY n"))),
        []
    );
    for instance in instances {
        assert_ne!(instance.terminate().json()[0]["applied"], 0);
    }
}

#[test]
fn wallet_balances_are_exact_after_disorder_duplicates_kills_and_a_replay() {
    const WALLETS: u64 = 40;
    // The first balance is so large that a float could not add a cent to it.
    let cents = |key: u64, version: u64| match version {
        1 => 900_719_925_474_099_301,
        _ => i128::from((key * 31 + version * 17) % 2_000) - 990,
    };
    let decimal = |cents: i128| {
        format!("{}{}.{:02}", if cents < 0 { "-" } else { "" }, cents.abs() / 100, cents.abs() % 100)
    };
    let database = Database::new(Server::usual());
    let topic = Topic::new(4);
    database.run(&std::fs::read_to_string(repository("examples/wallet/schema.sql")).unwrap());
    database.run("CREATE TABLE history (n INT)");
    database.after_each("UPDATE", "wallet", "INSERT INTO history VALUES (1)");
    let pipeline = (Pipeline::new(BINARY, &database).reading(&topic).set("allow/raw_sql", true))
        .set("plugin", json!({ "use": repository("examples/wallet/wallet.wasm") }));

    let done = AtomicBool::new(false);
    let (sent, instances) = std::thread::scope(|scope| {
        let event = |key, seq| {
            Event::new(format!(r#"{{"wallet":{key},"seq":{seq},"amount":{}}}"#, decimal(cents(key, seq))))
        };
        let topic = &topic;
        let done = &done;
        let producer = scope.spawn(move || send_disorder(topic, WALLETS, done, event));
        let stop_producer = SetOnDrop(done);
        let mut instances = [pipeline.start(), pipeline.start()];
        for victim in [0, 1, 0] {
            until("both have partitions", || instances.iter().all(|instance| instance.partitions() == 2));
            await_more(&database, "history", 5 * WALLETS);
            instances[victim].signal("KILL");
            instances[victim] = pipeline.start();
        }
        drop(stop_producer);
        (producer.join().unwrap(), instances)
    });
    topic.await_committed();
    until("nothing stays held", || database.number("SELECT COUNT(*) FROM keylane_held") == 0);
    for instance in instances {
        instance.terminate().expect(0, "");
    }

    let balance = |key: u64| {
        let versions = sent.iter().filter(|(wallet, _)| *wallet == key.to_string());
        format!("{key}|{}", decimal(versions.map(|(_, version)| cents(key, *version)).sum()))
    };
    let expected: BTreeSet<String> = (0..WALLETS).map(balance).collect();
    let balances = || database.rows("SELECT id, balance FROM wallet").into_iter().collect::<BTreeSet<_>>();
    assert_eq!(balances(), expected);
    topic.rewind();
    assert_eq!(pipeline.catch_up(), format!("{} duplicate", topic.ends().iter().sum::<i64>()));
    assert_eq!(balances(), expected);
}

fn a_gap_is_shown_with_its_age_and_fix_until_it_fills_or_is_skipped(server: Server) {
    let (database, pipeline) = appending(server, "sequence");
    let run =
        pipeline.start_on(&records("a1 a3 a4 b3 b5 b0 c1")).wait().expect(0, "at a gap in its sequence");
    assert!(run.stderr.contains("--gap --key a"), "{}", run.stderr);
    let list = pipeline.command("held list {}").expect(0, "").stdout;
    assert!(list.contains("4 early, the oldest held for ") && list.contains("keylane held skip "), "{list}");
    pipeline.expect_held(&[
        ("early a", "is behind"),
        ("early a", "version 2 has not arrived"),
        ("early b", "is behind"),
        ("early b", "version 1 has not arrived"),
        ("invalid b", "below the sequence's `first`, 1"),
    ]);

    assert_eq!(pipeline.command("held skip {} --gap --key b --json").json()[0]["released"], 2);
    assert_eq!(pipeline.feed(&records("a2")), "5 applied");
    assert_eq!(pipeline.feed(&records("b4 b6")), "1 applied, 1 duplicate");
    assert_eq!(appended(&database), "a1 a2 a3 a4 b3 b5 b6 c1");
    assert_eq!(database.rows("SELECT reason FROM keylane_held"), ["invalid"]);
}

fn skipping_a_gap_leaves_the_gap_before_a_later_skipped_record(server: Server) {
    let (database, pipeline) = appending(server, "sequence");
    assert_eq!(pipeline.feed(&records("a2 a7")), "2 held");
    assert_eq!(pipeline.command("held skip {} --key a --json").json()[0]["skipped"], 2);
    assert_eq!(pipeline.feed(&records("a4")), "1 held");
    assert_eq!(pipeline.command("held skip {} --gap --key a --json").json()[0]["released"], 1);
    pipeline.feed(&records("b1"));
    assert_eq!(appended(&database), "a4 b1");
    pipeline.feed(&records("a5 a6 a8"));
    assert_eq!(appended(&database), "a4 a5 a6 a8 b1");
}

fn a_long_queue_drains_in_order(server: Server) {
    let (database, pipeline) = appending(server, "sequence");
    let backward: Vec<_> = (2..=1_500).rev().map(|version| record("a", version)).collect();
    assert_eq!(pipeline.feed(&backward), "1499 held");
    assert_eq!(pipeline.feed(&backward), "1499 duplicate");
    assert_eq!(pipeline.feed(&[record("a", 1)]), "1500 applied");
    assert_eq!(
        appended(&database),
        (1..=1_500).map(|version| format!("a{version}")).collect::<Vec<_>>().join(" ")
    );
}

on_servers!(all:
    a_gap_is_shown_with_its_age_and_fix_until_it_fills_or_is_skipped,
    skipping_a_gap_leaves_the_gap_before_a_later_skipped_record,
    a_long_queue_drains_in_order,
);

#[test]
fn a_running_instance_reports_a_gap_and_obeys_the_command_that_it_names() {
    let (database, pipeline) = appending(Server::usual(), "sequence");
    let topic = Topic::new(1);
    let pipeline = pipeline.reading(&topic).config("first", 0).with_short_waits();
    topic.send(records("a0 a2").into_iter().map(Event::new).chain([Event::tombstone(r#"{"id":"b"}"#)]));
    let mut instance = pipeline.start();
    instance.await_log("at a gap in its sequence");
    topic.await_committed();
    pipeline
        .expect_held(&[("early a", "version 1 has not arrived"), ("invalid b", "source.tombstones: ignore")]);
    let log = instance.log();
    let command = log.lines().find_map(|line| line.split_once("missing versions: keylane ")).unwrap().1;
    pipeline.command(command).expect(0, "");
    until("the key goes on", || appended(&database) == "a0 a2");
}

#[test]
fn rows_that_set_other_columns_are_appended_in_order_too() {
    let (database, pipeline) = appending(Server::usual(), "sequence");
    let event =
        |v: u64| if v.is_multiple_of(3) { json!({ "id": "a", "v": v, "x": "x" }) } else { record("a", v) };
    assert_eq!(pipeline.feed(&(1..=7).map(event).collect::<Vec<_>>()), "7 applied");
    assert_eq!(appended(&database), "a1 a2 a3 a4 a5 a6 a7");
}

#[test]
fn a_retry_does_not_wait_again_for_a_gap_that_was_skipped() {
    for server in [Server::usual(), Server::Sqlite] {
        let (database, pipeline) = appending(server, "sequence");
        pipeline.feed(&records("a4!"));
        pipeline.command("held skip {} --all --gap").expect(0, "");
        pipeline.feed(&records("b1"));
        pipeline.feed(&records("a2"));
        pipeline.expect_held(&[("early a", "version 1 has not arrived"), ("failed a", "")]);
        pipeline.command("held retry {} --reason failed").expect(0, "");
        pipeline.feed(&records("b2"));
        assert_eq!(appended(&database), "a2 b1 b2");
        pipeline.expect_held(&[("failed a", "")]);
    }
}
