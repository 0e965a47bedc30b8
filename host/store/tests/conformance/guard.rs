//! Guard rows, held records, the saved contract and the epoch.

use std::sync::Arc;

use keylane_core::Outcome::{Applied, Duplicate, Held, Stale};
use keylane_core::contract::Declaration;
use keylane_core::contract::identify::Decoded;
use keylane_core::failure::Action;
use keylane_core::guard::held::{Owner, Reason};
use keylane_core::guard::{Disposition, Entry, OnConflict, Rules, judge};
use keylane_core::record::message::Header;
use keylane_core::value::json::Json;
use keylane_core::{Contract, Failure, Key, Log, Message, Offset, Outcome, Record, fixtures};
use keylane_harness::{Database, Server, block_on, on_servers, until};
use keylane_store::{Access, Connection, HeldFilter, Registration};

use crate::connect;

fn contract() -> Contract {
    Contract::new(Declaration::new(&["value.k"], &["value.v"])).unwrap()
}

fn rules() -> Rules {
    Rules::new(&contract(), OnConflict::Hold, Owner(1), Default::default())
}

/// A batch of one record for each JSON value, at offsets from `first`.
fn batch(first: i64, values: &[&str]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (offset, value) in (first..).map(Offset).zip(values) {
        let headers = vec![Header { name: b"\xff".as_slice().into(), value: None }];
        let message = Message {
            log: Log::new("t", 1, 0),
            offset,
            timestamp: Some(7),
            key: Some("key".into()),
            value: Some(value.to_string().into()),
            headers,
        };
        let json = Json::parse(value.as_bytes()).unwrap();
        let reading = Decoded::Json(&json, value.to_string().into()).into();
        entries.push(fixtures::entry(Record::identify(
            &contract(),
            &Default::default(),
            &Arc::new(message),
            reading,
        )));
    }
    entries
}

struct Store {
    connection: Connection,
    pipeline: Registration,
}

impl Store {
    fn new(database: &Database, name: &str) -> Self {
        let mut connection = connect(database, Access::Write);
        Self {
            pipeline: block_on(connection.pipelines().register(name, &contract().to_stored())).unwrap(),
            connection,
        }
    }

    fn commit(&mut self, entries: &[Entry]) -> Result<Vec<Outcome>, Failure> {
        block_on(async {
            let mut transaction = self.connection.begin().await?;
            let judgement = judge(entries, transaction.lock(&self.pipeline, entries).await?, &rules());
            transaction.write(&self.pipeline, &judgement.writes).await?;
            let outcome =
                |disposition| if let Disposition::Done(outcome) = disposition { Some(outcome) } else { None };
            transaction
                .commit()
                .await
                .map(|()| judgement.dispositions.into_iter().filter_map(outcome).collect())
        })
    }

    fn run(&mut self, first: i64, values: &[&str]) -> Vec<Outcome> {
        self.commit(batch(first, values).as_slice()).unwrap()
    }

    fn reject(&mut self, offset: i64, value: &str) -> Vec<Outcome> {
        self.commit(&[fixtures::rejected(batch(offset, &[value]).remove(0), "no 💥\0")]).unwrap()
    }

    fn held(&mut self, filter: HeldFilter) -> Vec<(i64, Reason)> {
        let rows = block_on(self.connection.held_rows().list(&self.pipeline.name, &filter, None)).unwrap();
        rows.into_iter().map(|row| (row.address.offset.0, row.reason)).collect()
    }
}

fn guard_rows_outlive_their_connection_and_belong_to_one_pipeline(server: Server) {
    let database = Database::new(server);
    let [a, b] = ["a", "b"].map(|end| format!(r#"{{"k":"{}{end}","v":5}}"#, "é".repeat(5_000)));
    let values = [
        r#"{"k":"Mika","v":5}"#,
        r#"{"k":"mika","v":4}"#,
        r#"{"k":"mika ","v":3}"#,
        r#"{"k":"","v":1}"#,
        &a,
        &b,
    ];
    assert_eq!(Store::new(&database, "p").run(0, &values), [Applied; 6]);

    let mut again = Store::new(&database, "p");
    assert_eq!(again.run(0, &values), [Duplicate; 6]);
    assert_eq!(again.run(9, &[r#"{"k":"Mika","v":4}"#, r#"{"k":"mika","v":5}"#]), [Stale, Applied]);
    assert_eq!(again.run(11, &[r#"{"k":"mika","v":4}"#]), [Stale]);
    assert_eq!(Store::new(&database, "P").run(0, &values), [Applied; 6]);
}

fn a_transaction_that_does_not_commit_leaves_nothing(server: Server) {
    let database = Database::new(server);
    let mut store = Store::new(&database, "p");
    let values = [r#"{"k":1,"v":1}"#, "{}"];
    let batch = batch(0, &values);
    let entries = batch.as_slice();
    for explicitly in [true, false] {
        block_on(async {
            let mut transaction = store.connection.begin().await.unwrap();
            let judgement =
                judge(entries, transaction.lock(&store.pipeline, entries).await.unwrap(), &rules());
            transaction.write(&store.pipeline, &judgement.writes).await.unwrap();
            if explicitly {
                transaction.rollback().await;
            }
        });
    }
    assert_eq!(store.run(0, &values), [Applied, Held(Reason::Invalid)]);
}

/// Both writers find no row, so neither has a lock.
fn of_two_writers_of_a_first_guard_row_only_one_wins(server: Server) {
    let database = Database::new(server);
    for (value, outcome) in [(r#"{"k":1,"v":1}"#, Applied), ("{}", Held(Reason::Invalid))] {
        let mut slow = Store::new(&database, "p");
        let mut quick = Store::new(&database, "p");
        let batch = batch(0, &[value]);
        let entries = batch.as_slice();
        let mut transaction = block_on(slow.connection.begin()).unwrap();
        let judgement =
            judge(entries, block_on(transaction.lock(&slow.pipeline, entries)).unwrap(), &rules());
        assert_eq!(
            (judgement.dispositions, quick.run(0, &[value])),
            (vec![Disposition::Done(outcome)], vec![outcome])
        );

        assert!(matches!(
            block_on(transaction.write(&slow.pipeline, &judgement.writes)),
            Err(ref failure) if failure.action() == Action::RunAgain
        ));
        block_on(transaction.rollback());
        assert_eq!(slow.run(0, &[value]), [Duplicate]);
    }
}

fn a_wrong_guess_that_keys_are_new_applies_nothing_twice(server: Server) {
    let database = Database::new(server);
    let mut store = Store::new(&database, "p");
    let values: Vec<String> = (0..5_001).map(|key| format!(r#"{{"k":{key},"v":2}}"#)).collect();
    let values: Vec<&str> = values.iter().map(String::as_str).collect();
    assert_eq!(store.run(0, &values[..5_000]), [Applied; 5_000]);

    let mixed = batch(5_000, &[r#"{"k":7,"v":1}"#, values[8], values[5_000]]);
    assert!(
        matches!(store.commit(mixed.as_slice()), Err(ref failure) if failure.action() == Action::RunAgain)
    );
    assert_eq!(store.commit(mixed.as_slice()), Ok(vec![Stale, Duplicate, Applied]));
}

/// Each batch begins before the previous batch has ended.
fn an_operator_is_not_starved_by_batches(server: Server) {
    let database = Database::new(server);
    let mut first = Store::new(&database, "p");
    let mut second = Store::new(&database, "p");
    let mut running = block_on(first.connection.begin()).unwrap();
    block_on(running.lock(&first.pipeline, &[])).unwrap();
    std::thread::scope(|scope| {
        let reset = scope.spawn(|| block_on(connect(&database, Access::Write).pipelines().reset("p")));
        until("the reset waits", || database.queued() == 1);
        let next = scope.spawn(|| second.commit(&[]));
        until("the next batch waits", || database.queued() == 2);
        block_on(running.commit()).unwrap();
        assert_eq!(reset.join().unwrap(), Ok(0));
        assert!(matches!(next.join().unwrap(), Err(ref failure) if failure.action() == Action::Stop));
    });
}

fn racing_writers_apply_each_version_once(server: Server) {
    let database = Database::new(server);
    let stores = [(); 4].map(|()| Store::new(&database, "p"));
    let write = |mut store: Store| {
        let mut applied = Vec::new();
        for version in 0..10 {
            let values: Vec<String> = (0..50).map(|key| format!(r#"{{"k":{key},"v":{version}}}"#)).collect();
            let batch = batch(version * 50, &values.iter().map(String::as_str).collect::<Vec<_>>());
            let outcomes = loop {
                match store.commit(batch.as_slice()) {
                    Err(failure) if failure.is_transient() => {}
                    result => break result.unwrap(),
                }
            };
            applied.extend(
                (0..).zip(outcomes).filter(|(_, outcome)| *outcome == Applied).map(|(key, _)| (version, key)),
            );
        }
        applied
    };
    let mut applied = std::thread::scope(|scope| {
        stores.map(|store| scope.spawn(move || write(store))).map(|writer| writer.join().unwrap())
    })
    .concat();
    applied.sort_unstable();
    assert_eq!(
        applied,
        (0..10).flat_map(|version| (0..50).map(move |key| (version, key))).collect::<Vec<_>>()
    );
}

fn held_records_are_stored_whole_listed_and_not_held_twice(server: Server) {
    let database = Database::new(server);
    let mut store = Store::new(&database, "p");
    let values = [r#"{"k":1,"v":1}"#, r#"{"k":1,"v":1,"x":1}"#, r#"{"k":2}"#];
    assert_eq!(store.run(0, &values), [Applied, Held(Reason::Conflict), Held(Reason::Invalid)]);
    assert_eq!(store.run(0, &values), [Duplicate; 3]);
    assert_eq!(block_on(store.connection.held_rows().count_needing_operator("p")), Ok(2));
    assert_eq!(
        store.held(HeldFilter { key: Some(Key::new(&["2"])), reason: None, row: None }),
        [(2, Reason::Invalid)]
    );
    assert_eq!(
        store.held(HeldFilter { key: None, reason: Some(Reason::Conflict), row: None }),
        [(1, Reason::Conflict)]
    );
    let saved = database.rows(
        "SELECT kafka_key, kafka_value, kafka_headers, kafka_time FROM keylane_held WHERE kafka_offset = 2",
    );
    assert_eq!(saved, [r#"key|{"k":2}|[["ff",null]]|7"#]);
}

fn a_newer_version_releases_a_failed_record(server: Server) {
    let database = Database::new(server);
    let mut store = Store::new(&database, "p");
    assert_eq!(store.reject(0, r#"{"k":1,"v":5}"#), [Held(Reason::Failed)]);
    assert_eq!(store.run(1, &[r#"{"k":1,"v":4}"#]), [Applied]);
    assert_eq!(store.held(HeldFilter::default()), [(0, Reason::Failed)]);
    assert_eq!(store.run(2, &[r#"{"k":1,"v":6}"#]), [Applied]);
    assert_eq!(
        database.rows("SELECT state, error, kafka_value FROM keylane_held"),
        [r"released|no 💥\0|NULL"]
    );
}

fn a_reset_ends_the_epoch_and_keeps_open_held_records(server: Server) {
    let database = Database::new(server);
    let mut old = Store::new(&database, "p");
    let mut other = Store::new(&database, "q");
    let values = [r#"{"k":1,"v":1}"#, "{}"];
    old.run(0, &values);
    other.run(0, &values);
    assert_eq!(block_on(connect(&database, Access::Write).pipelines().reset("p")), Ok(1));
    assert!(
        matches!(old.commit(batch(0, &values).as_slice()), Err(ref failure) if failure.action() == Action::Stop)
    );

    let mut new = Store::new(&database, "p");
    assert_ne!(new.pipeline.epoch, old.pipeline.epoch);
    assert_eq!(new.held(HeldFilter::default()), [(1, Reason::Invalid)]);
    assert_eq!(new.run(0, &values), [Applied, Held(Reason::Invalid)]);
    assert_eq!(new.held(HeldFilter::default()), [(1, Reason::Invalid)]);
    assert_eq!(other.run(0, &values), [Duplicate; 2]);
}

fn the_first_contract_is_the_one_that_is_saved(server: Server) {
    let database = Database::new(server);
    assert_eq!(block_on(connect(&database, Access::Inspect).pipelines().registration("p")), Ok(None));
    let mut store = Store::new(&database, "p");
    let other = Contract::new(Declaration::new(&["key"], &["offset"])).unwrap().to_stored();
    assert_eq!(block_on(store.connection.pipelines().register("p", &other)), Ok(store.pipeline));
}

fn the_tables_of_a_later_release_are_refused(server: Server) {
    let database = Database::new(server);
    let mut store = Store::new(&database, "p");
    database.run("INSERT INTO keylane_schema VALUES (3)");
    assert!(
        matches!(block_on(store.connection.pipelines().registration("p")), Err(failure) if failure.action() == Action::Stop && failure.message.contains("upgrade keylane"))
    );
}

on_servers!(all:
    guard_rows_outlive_their_connection_and_belong_to_one_pipeline,
    a_transaction_that_does_not_commit_leaves_nothing,
    racing_writers_apply_each_version_once,
    held_records_are_stored_whole_listed_and_not_held_twice,
    a_newer_version_releases_a_failed_record,
    a_reset_ends_the_epoch_and_keeps_open_held_records,
    the_first_contract_is_the_one_that_is_saved,
    the_tables_of_a_later_release_are_refused,
);
on_servers!(remote: a_wrong_guess_that_keys_are_new_applies_nothing_twice, an_operator_is_not_starved_by_batches, of_two_writers_of_a_first_guard_row_only_one_wins);
